// Package host runs commands as root on a machine, and reads and writes its files through them.
package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
)

// Host is this machine, or one reached over SSH.
type Host interface {
	// Exec runs a command as root, and ends it if the context ends. A status other than 0 is an *ExitError.
	Exec(ctx context.Context, command Command) error
	// DialContext opens a connection from the host.
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Command is a program and its arguments, which no shell reads. Secrets belong in Stdin.
type Command struct {
	Args  []string
	Stdin io.Reader
	// Stdout takes the output. If it is nil, the output goes with standard error into a failure's message.
	Stdout io.Writer
}

// Path is where every command is looked for. That of sudo on the RPM family leaves out /usr/local.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// ExitError is a command that ran and failed.
type ExitError struct {
	Args []string
	Code int
	// Output is the end of what it printed.
	Output string
}

func (e *ExitError) Error() string {
	message := fmt.Sprintf("%s exited with %d", strings.Join(shown(e.Args), " "), e.Code)
	if output := strings.TrimSpace(e.Output); output != "" {
		message += ": " + output
	}
	return message
}

// Stopped is the error of a command that did not come to its own end. It wraps the cause.
func Stopped(args []string, cause error, output string) error {
	if output = strings.TrimSpace(output); output != "" {
		return fmt.Errorf("%s: %w, after printing: %s", shown(args)[0], cause, output)
	}
	return fmt.Errorf("%s: %w", shown(args)[0], cause)
}

// shown leaves out the text of a Script, whose name says more.
func shown(args []string) []string {
	if len(args) > 3 && args[0] == "sh" {
		return args[3:]
	}
	return args
}

// ExitCode returns the status of a command that ran and failed, and otherwise 0.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Code
	}
	return 0
}

// Run runs a command for its effect.
func Run(ctx context.Context, h Host, args ...string) error {
	return h.Exec(ctx, Command{Args: args})
}

// Output runs a command and returns what it printed.
func Output(ctx context.Context, h Host, args ...string) (string, error) {
	var out bytes.Buffer
	err := h.Exec(ctx, Command{Args: args, Stdout: &out})
	return out.String(), err
}

// Script returns the command for a fixed shell script, which stops at its first failure. Values reach
// it as $1 and on, and never as part of its text. The name stands for it in messages.
func Script(name, text string, values ...string) []string {
	return append([]string{"sh", "-ec", text, name}, values...)
}
