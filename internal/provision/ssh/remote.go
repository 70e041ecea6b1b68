package ssh

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// A command is started in two stages. The login shell, which may be csh or fish, sees only a fixed line that
// starts sh as root. That says when it is ready, and then reads the real command from its input. So nothing that
// login scripts print is taken for output, and the password is sent only if sudo asks for it.
//
// The markers are spelled differently from what they print, in case a login script echoes the command.
const (
	readyMarker    = "lazuli-ready\n"
	passwordMarker = "lazuli%password"
	passwordPrompt = "lazuli%%password"
	firstStage     = `LC_ALL=C; echo lazuli-"ready"; echo lazuli-"ready" >&2; IFS= read -r line && eval "$line"`
)

// supervisor runs a command and ends its process group if we go away, which sshd does not do without a terminal.
//
// The command's input comes in chunks, each after a line with its length, and 0 ends it. Our side stays open
// after that, so the real end of input always means "stop", and input that was cut short never looks whole.
// feed is stuck while a command leaves its input unread. Then beat notices, by writing to a pipe that sshd has closed.
const supervisor = `stop() { kill -0 $$ || exit; trap '' TERM; kill -TERM 0; sleep 5; kill -KILL 0; }
feed() {
	while read -r size; do
		[ "$size" -gt 0 ] && dd bs="$size" count=1 iflag=fullblock && continue
		exec >/dev/null; cat; break
	done
	stop
}
beat() { trap '' PIPE; while sleep 1 4>&-; do printf '\0' >&4 || stop; done; }
exec 3<&0 </dev/null
beating=
if [ "$1" = input ]; then beat 3<&- 4>&2 >/dev/null 2>&1 & beating=$!; fi
shift
trap : TERM
{ feed <&3 & } 2>/dev/null | /usr/bin/env "$@" 3<&-
status=$?
[ -z "$beating" ] || kill "$beating" 2>/dev/null
exit "$status"`

const chunkSize = 1 << 20

// loginLine is what the login shell runs.
func loginLine(path string, sudo, hasPassword bool) string {
	words := []string{"exec", "/usr/bin/env", "PATH=" + path, "LC_ALL=C"}
	switch {
	case sudo && hasPassword:
		words = append(words, "sudo", "-S", "-p", passwordPrompt, "--")
	case sudo:
		words = append(words, "sudo", "-n", "--")
	}
	return shellescape.QuoteCommand(append(words, "/bin/sh", "-c", firstStage))
}

// commandLine is the one line that the first stage reads. The supervisor gets a process group of its own.
func commandLine(path string, args []string, hasInput bool) (string, error) {
	if len(args) == 0 {
		return "", errors.New("a command needs a program")
	}
	input := "none"
	if hasInput {
		input = "input"
	}
	words := shellescape.QuoteCommand(append([]string{"setsid", "/bin/sh", "-c", supervisor, "lazuli", input}, args...))
	if strings.Contains(words, "\x00") {
		return "", fmt.Errorf("an argument of %s holds a NUL character, which no program can be given", args[0])
	}
	// Every newline is inside single quotes.
	words = strings.ReplaceAll(words, "\n", `'"$nl"'`)
	return `nl=$(printf '\n.'); nl=${nl%.}; export LC_ALL PATH=` + shellescape.Quote(path) + "; cd /; " + words + "; exit $?\n", nil
}

// sendInput writes the supervisor's chunks. Only a failure to read is an error, since a command may end without reading.
func sendInput(to io.Writer, input io.Reader) error {
	for chunk := []byte(nil); input != nil; {
		if chunk == nil {
			chunk = make([]byte, chunkSize)
		}
		n, err := input.Read(chunk)
		if n > 0 {
			_, _ = fmt.Fprintf(to, "%d\n", n)
			if _, err := to.Write(chunk[:n]); err != nil {
				return nil //nolint:nilerr // The command's status tells the rest.
			}
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("reading its input: %w", err)
		}
	}
	_, _ = io.WriteString(to, "0\n")
	return nil
}
