//go:build linux

package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Namespaces are set up between fork and exec, where Go runs no code of ours. So the program that
// uses this package starts itself again under one of these names.
const (
	supervisorStage = "lazuli-lab-supervisor"
	labInitStage    = "lazuli-lab-init"
	hostInitStage   = "lazuli-lab-host"
	enterStage      = "lazuli-lab-enter"
)

// errReported is a failure whose cause has been printed already.
var errReported = errors.New("failed")

func init() {
	var run func(ctx context.Context, args []string) error
	switch os.Args[0] {
	case supervisorStage:
		run = supervise
	case labInitStage:
		run = initLab
	case hostInitStage:
		run = initHost
	case enterStage:
		run = enterHost
	default:
		return
	}
	// Namespaces, capabilities and the parent-death signal all belong to a thread.
	runtime.LockOSThread()
	err := run(context.Background(), os.Args[1:])
	if err == nil {
		os.Exit(0)
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
	}
	os.Exit(1)
}

func stage(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Args[0] = name
	return cmd
}

// output runs cmd and returns its standard output. A failure is reported with all that it printed.
func output(cmd *exec.Cmd, what string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s", what, err, strings.TrimSpace(stdout.String()+stderr.String()))
	}
	return stdout.String(), nil
}

// ip runs ip(8) commands in the caller's network.
func ip(ctx context.Context, commands ...string) error {
	cmd := exec.CommandContext(ctx, "ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := output(cmd, "ip "+strings.Join(commands, "; "))
	return err
}
