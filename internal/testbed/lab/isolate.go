//go:build linux

package lab

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

const (
	// folderVariable names the lab's folder, for the processes inside it.
	folderVariable = "LAZULI_LAB_FOLDER"
	kitVariable    = "LAZULI_LAB_KIT"
)

// Isolate runs the calling test again, with a network, mounts and processes of its own. It returns
// true in that run, and false in the original once it has taken over the outcome. Call it first.
//
// Under -short, or with LAZULI_LAB_KIT=short, the lab has only what 'hack/lab/prepare.sh short' makes.
func Isolate(t *testing.T) bool {
	t.Helper()
	if os.Getenv(folderVariable) != "" {
		return true
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(runInLab(t.Context(), testing.Short(), testbed.RerunArguments(t), writer))
	}()

	var passed, skipped bool
	lines := bufio.NewReader(reader)
	for {
		line, err := lines.ReadString('\n')
		if line != "" {
			// Prefixed, so that tools do not take these lines for this run's own.
			fmt.Fprintln(t.Output(), "|", strings.TrimSuffix(line, "\n"))
		}
		passed = passed || strings.Contains(line, "--- PASS: "+t.Name()+" ")
		skipped = skipped || strings.Contains(line, "--- SKIP: "+t.Name()+" ")
		switch {
		case err == nil:
			continue
		case !errors.Is(err, io.EOF):
			t.Fatalf("in its lab: %v", err)
		case skipped:
			t.SkipNow()
		case !passed:
			t.Fatal("the test did not run in its lab")
		}
		return false
	}
}

// IsolateProgram is Isolate for a program: it runs it again with the same arguments.
func IsolateProgram(ctx context.Context) (inside bool, err error) {
	if os.Getenv(folderVariable) != "" {
		return true, nil
	}
	return false, runInLab(ctx, false, os.Args[1:], os.Stdout)
}

// runInLab runs this program again in a new lab, and returns once nothing is left of that.
func runInLab(ctx context.Context, short bool, args []string, output io.Writer) error {
	size := "full"
	if short {
		size = "short"
	}
	kit, err := prepare(ctx, cmp.Or(os.Getenv(kitVariable), size))
	if err != nil {
		return err
	}
	cmd := stage(ctx, supervisorStage, append([]string{kit}, args...)...)
	cmd.Stdout, cmd.Stderr = output, output
	// In a process group of its own the supervisor outlives this process, and tidies up when its input ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	cmd.Cancel = lifeline.Close
	return cmd.Run()
}

// prepare returns the folder that hosts are made from, filling it first if need be.
func prepare(ctx context.Context, size string) (string, error) {
	script, err := testbed.RepositoryPath("hack", "lab", "prepare.sh")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, script, size)
	// A relative LAZULI_TOOL_CACHE starts at the repository, as it does for make.
	if cmd.Dir, err = testbed.RepositoryPath(); err != nil {
		return "", err
	}
	cmd.Stderr = os.Stderr
	cmd.WaitDelay = 5 * time.Second
	kit, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w; see the messages above", script, size, err)
	}
	return strings.TrimSpace(string(kit)), nil
}
