//go:build linux

package lab

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Command returns a command that runs as root in the host, without SSH.
func (h *Host) Command(ctx context.Context, argv ...string) *exec.Cmd {
	pid, err := h.pid()
	cmd := stage(ctx, enterStage, append([]string{strconv.Itoa(pid)}, argv...)...)
	cmd.Err = err
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Run runs a Command and returns its standard output. An error wraps the *exec.ExitError, and has all that was printed.
func (h *Host) Run(ctx context.Context, argv ...string) (string, error) {
	return output(h.Command(ctx, argv...), "on "+h.Name+": "+strings.Join(argv, " "))
}

// ReadFile returns a file of the host's. If there is none, the error wraps os.ErrNotExist.
func (h *Host) ReadFile(ctx context.Context, path string) ([]byte, error) {
	const absent = 44
	cmd := h.Command(ctx, "sh", "-c", `[ -e "$1" ] || exit $2; exec cat -- "$1"`, "sh", path, strconv.Itoa(absent))
	content, err := output(cmd, "on "+h.Name+": reading "+path)
	if cmd.ProcessState.ExitCode() == absent {
		return nil, fmt.Errorf("on %s: %s: %w", h.Name, path, os.ErrNotExist)
	}
	return []byte(content), err
}

// WriteFile puts a file on the host, with its folders.
func (h *Host) WriteFile(ctx context.Context, path string, content []byte, mode os.FileMode) error {
	cmd := h.Command(ctx, "sh", "-c", `mkdir -p -- "${1%/*}/" && cat >"$1" && chmod "$2" -- "$1"`, "sh", path, fmt.Sprintf("%o", mode.Perm()))
	cmd.Stdin = bytes.NewReader(content)
	_, err := output(cmd, "on "+h.Name+": writing "+path)
	return err
}

// SSH returns a command that runs a shell script as User, through the system's ssh client and none of its settings.
func (h *Host) SSH(ctx context.Context, script string) *exec.Cmd {
	return exec.CommandContext(ctx, "ssh", "-F", "none", "-i", h.site.KeyFile, "-o", "BatchMode=yes", "-o", "IdentitiesOnly=yes",
		"-o", "UserKnownHostsFile="+h.site.KnownHostsFile, "-o", "StrictHostKeyChecking=yes", "-o", "UpdateHostKeys=no", User+"@"+h.Address, script)
}
