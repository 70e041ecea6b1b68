package testbed

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

const isolatedVariable = "LAZULI_ISOLATED_TEST"

// Isolate runs the calling test again, in a new network namespace that has only loopback. It
// returns true in that run, and false in the original once it has taken over the outcome:
//
//	if !testbed.Isolate(t) {
//		return
//	}
//
// Call it before starting anything. It needs Linux, and root or unprivileged user namespaces.
func Isolate(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		if err := enableLoopback(); err != nil {
			t.Fatalf("bringing loopback up: %v", err)
		}
		return true
	}

	cmd, err := isolatedSelf(t.Context(), RerunArguments(t))
	if err != nil {
		t.Fatal(err)
	}
	var captured bytes.Buffer
	cmd.Stdout = &captured
	// A long run shows nothing until it ends, so it can be followed in a file.
	if path := os.Getenv("LAZULI_ISOLATED_LOG"); path != "" {
		file, err := os.Create(path) //nolint:gosec // Whoever runs the test names the file.
		if err != nil {
			t.Fatalf("LAZULI_ISOLATED_LOG: %v", err)
		}
		defer file.Close()
		cmd.Stdout = io.MultiWriter(&captured, file)
	}
	cmd.Stderr = cmd.Stdout
	err = cmd.Run()
	// Indented and prefixed, so that tools do not take these lines for this run's own.
	report := "\n| " + strings.ReplaceAll(strings.TrimSpace(captured.String()), "\n", "\n| ")
	switch {
	case cmd.ProcessState == nil:
		t.Fatalf("cannot create a network namespace (run as root, or allow unprivileged user namespaces): %v", err)
	case err != nil:
		t.Fatalf("in its network namespace: %v%s", err, report)
	case strings.Contains(report, "--- SKIP: "+t.Name()+" "):
		t.Skip(report)
	case !strings.Contains(report, "--- PASS: "+t.Name()+" "):
		t.Fatalf("the test did not run in its network namespace%s", report)
	}
	t.Log(report)
	return false
}

// RerunArguments returns the flags with which this test binary runs the calling test alone.
func RerunArguments(t *testing.T) []string {
	t.Helper()
	args := []string{"-test.v", "-test.run=" + runPattern(t.Name(), flag.Lookup("test.run").Value.String())}
	if deadline, ok := t.Deadline(); ok {
		// A little early, so that its stack dump is the one reported.
		args = append(args, "-test.timeout="+(time.Until(deadline)*19/20).String())
	}
	if testing.Short() {
		args = append(args, "-test.short")
	}
	return args
}

// IsolateProgram is Isolate for a program: it runs it again with the same arguments.
func IsolateProgram(ctx context.Context) (inside bool, err error) {
	if os.Getenv(isolatedVariable) != "" {
		return true, enableLoopback()
	}
	cmd, err := isolatedSelf(ctx, os.Args[1:])
	if err != nil {
		return false, err
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Run(); err != nil {
		return false, fmt.Errorf("in a network namespace, which needs root or unprivileged user namespaces: %w", err)
	}
	return false, nil
}

func isolatedSelf(ctx context.Context, args []string) (*exec.Cmd, error) {
	// Nothing can be downloaded from inside.
	programs, err := ControlPlanePrograms(ctx)
	if err != nil {
		return nil, err
	}
	controller, err := controllerProgram(ctx)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", controlPlaneVariable+"="+programs, controllerVariable+"="+controller)
	cmd.SysProcAttr, err = newNetworkNamespace()
	return cmd, err
}

// runPattern matches exactly the named test, and those of its subtests that the -run flag selects.
func runPattern(name, selected string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	if deeper := strings.Split(selected, "/"); len(deeper) > len(levels) && !strings.Contains(selected, "|") {
		levels = append(levels, deeper[len(levels):]...)
	}
	return strings.Join(levels, "/")
}

// refuseForeignProgram keeps a controller that is not ours off the network: given one wrong
// setting, it would call the real Azure.
func refuseForeignProgram(path string, interfaces []net.Interface) error {
	if info, err := buildinfo.ReadFile(path); err == nil && info.Main.Path == modulePath {
		return nil
	}
	for _, link := range interfaces {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("%s is not a Lazuli program and could reach the network through %s; "+
				"call testbed.Isolate first, to run it with loopback only", path, link.Name)
		}
	}
	return nil
}
