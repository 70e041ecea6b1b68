package node

import (
	"fmt"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// unitFile is the file of a unit, which restarts when it changes.
func unitFile(unit string, content ...string) task.File {
	return task.File{Path: task.UnitDir + "/" + unit, Content: heading + lines(content...), Triggers: []string{unit}}
}

// dropIn adds to a unit, which restarts when it changes.
func dropIn(unit, name string, content ...string) task.File {
	return task.File{Path: task.UnitDir + "/" + unit + ".d/" + name + ".conf", Content: heading + lines(content...), Triggers: []string{unit}}
}

// quoteWord makes systemd read a value as one word, with no specifier filled in.
func quoteWord(value string) string {
	var quoted strings.Builder
	for _, b := range []byte(value) {
		switch {
		case b == '%':
			quoted.WriteString("%%")
		case b == '"' || b == '\\':
			quoted.Write([]byte{'\\', b})
		case b < ' ' || b == 0x7f:
			fmt.Fprintf(&quoted, `\x%02x`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	return `"` + quoted.String() + `"`
}

// quoteArgs continues an ExecStart line, with an argument on each line and no variable filled in.
func quoteArgs(args []string) string {
	var quoted strings.Builder
	for _, arg := range args {
		quoted.WriteString(" \\\n  " + quoteWord(strings.ReplaceAll(arg, "$", "$$")))
	}
	return quoted.String()
}

var variableEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")

// variable is a line that systemd's EnvironmentFile and a shell read alike.
func variable(name, value string) string { return name + `="` + variableEscapes.Replace(value) + `"` }
