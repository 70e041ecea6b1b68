//go:build unix

package tofu

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// interruptGently has tofu get one interrupt, from us. With the terminal's as a second, it would exit without writing its state.
func interruptGently(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
}

// outliveTerminal keeps a closed terminal, or the tee that Ctrl-C has ended, from killing us before the state
// is stored. A hang-up becomes an interrupt, unless nohup has been used.
func outliveTerminal(ctx context.Context) (_ context.Context, release func()) {
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	stop := func() {}
	if !signal.Ignored(syscall.SIGHUP) {
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	return ctx, func() {
		stop()
		signal.Stop(brokenPipes)
	}
}
