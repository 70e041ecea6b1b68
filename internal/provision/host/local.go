package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Local is the machine that this program runs on, with this program's rights.
type Local struct{}

// Exec runs a command.
func (Local) Exec(ctx context.Context, command Command) error {
	var tail Tail
	// env looks the program up in Path, as it does over SSH.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", command.Args...) //nolint:gosec // Running commands is the job.
	cmd.Env = append(os.Environ(), "PATH="+Path, "LC_ALL=C")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = command.Stdin, command.Stdout, &tail
	if command.Stdout == nil {
		cmd.Stdout = &tail
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	err := cmd.Run()
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("%s: %w", command.Args[0], context.Cause(ctx))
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
