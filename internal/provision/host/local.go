package host

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Local is the machine that this program runs on, with this program's rights.
type Local struct{}

// Exec runs a command. If the context ends, its children are ended with it.
func (Local) Exec(ctx context.Context, command Command) error {
	if len(command.Args) == 0 {
		return errors.New("a command needs a program")
	}
	var tail Tail
	// env looks the program up in Path, as it does over SSH.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", command.Args...) //nolint:gosec // Running commands is the job.
	cmd.Env = append(os.Environ(), "PATH="+Path, "LC_ALL=C")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = command.Stdin, command.Stdout, &tail
	if command.Stdout == nil {
		cmd.Stdout = &tail
	}
	ownGroup(cmd)
	cmd.Cancel = func() error { return signalGroup(cmd.Process, syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	err := cmd.Run()
	if err != nil && ctx.Err() != nil {
		if cmd.Process != nil {
			_ = signalGroup(cmd.Process, syscall.SIGKILL) // whatever ignored the first signal
		}
		return Stopped(command.Args, context.Cause(ctx), tail.String())
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &ExitError{Args: command.Args, Code: exit.ExitCode(), Output: tail.String()}
	}
	return err
}

// DialContext opens a connection.
func (Local) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}
