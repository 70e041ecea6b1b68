//go:build unix

package host

import (
	"os"
	"os/exec"
	"syscall"
)

// ownGroup also takes the terminal away, as over SSH, so that a command that would ask something fails.
func ownGroup(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

func signalGroup(leader *os.Process, signal syscall.Signal) error {
	return syscall.Kill(-leader.Pid, signal)
}
