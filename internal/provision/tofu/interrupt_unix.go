//go:build unix

package tofu

import (
	"os"
	"os/exec"
	"syscall"
)

// interruptGently has tofu get one interrupt, from us. With the terminal's as a second, it would exit without writing its state.
func interruptGently(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
}
