package task

import (
	"bytes"
	"context"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"al.essio.dev/pkg/shellescape"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
)

//go:embed scripts/*.sh
var scripts embed.FS

// library is all the scripts, which only define functions.
var library = sync.OnceValue(func() string {
	var all strings.Builder
	names, _ := fs.Glob(scripts, "scripts/*.sh")
	for _, name := range names {
		text, _ := scripts.ReadFile(name)
		all.Write(text)
	}
	return all.String()
})

// shell runs the library's functions on a host.
type shell struct {
	host     host.Host
	stateDir string
}

func (s shell) preamble() string {
	return "umask 022\nstate=" + shellescape.Quote(s.stateDir) + "\n" + library()
}

// batch makes calls in one round trip, until one fails, and returns what each that succeeded printed.
// The calls travel on standard input, so no process has their values as arguments.
func (s shell) batch(ctx context.Context, name string, calls []call) ([]string, error) {
	var script strings.Builder
	// With the braces, a script that is cut short does not parse, and none of it runs.
	script.WriteString("{\nset +e\n" + s.preamble())
	for _, c := range calls {
		if slices.ContainsFunc(c, func(word string) bool { return strings.ContainsRune(word, 0) }) {
			return nil, errors.New("a path, name or argument in the spec holds a NUL character; take it out")
		}
		script.WriteString("attempt " + name + " " + shellescape.QuoteCommand(c) + "\n")
	}
	script.WriteString("}\n")

	var out bytes.Buffer
	err := s.host.Exec(ctx, host.Command{Args: host.Script(name, `eval "$(cat)"`), Stdin: strings.NewReader(script.String()), Stdout: &out})
	outputs := strings.Split(out.String(), "\x00")
	outputs = outputs[:min(len(outputs)-1, len(calls))]
	if err == nil && len(outputs) < len(calls) {
		err = fmt.Errorf("the host answered %d of %d requests; run this again", len(outputs), len(calls))
	}
	return outputs, err
}

// stream makes one call, which reads the input.
func (s shell) stream(ctx context.Context, c call, input io.Reader) error {
	return s.host.Exec(ctx, host.Command{Args: host.Script(c[0], s.preamble()+`"$@"`, c...), Stdin: input})
}

func encode(content []byte) string { return base64.StdEncoding.EncodeToString(content) }

// explain says what could not be done. The name of a batch would tell the user nothing.
func explain(what string, err error) error {
	if exit, ok := errors.AsType[*host.ExitError](err); ok {
		err = &host.ExitError{Args: []string{"it"}, Code: exit.Code, Output: exit.Output}
	}
	return fmt.Errorf("cannot %s: %w", what, err)
}
