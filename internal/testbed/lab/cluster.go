//go:build linux

package lab

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

// Cluster drives the built lazuli program for one cluster, as its user would.
type Cluster struct {
	// Spec is written to a file before each command, so a test edits it in place.
	Spec *spec.Cluster
	// Home is the user's home and working folder. State is the store's location, a folder in it unless changed.
	Home, State string
	// Env holds NAME=value pairs to add to a minimal environment.
	Env []string

	lab     *Lab
	program string
}

// Result is the outcome of a command. Output has both of its streams.
type Result struct {
	Code           int
	Stdout, Output string
}

// Cluster returns a driver for a spec. It runs nothing yet.
func (l *Lab) Cluster(c *spec.Cluster) *Cluster {
	l.t.Helper()
	program, err := testbed.ProgramPath(l.t.Context(), "lazuli")
	l.Must(err)
	home := l.t.TempDir()
	return &Cluster{Spec: c, Home: home, State: filepath.Join(home, "state"), lab: l, program: program}
}

// Command returns 'lazuli cluster ARGS -f SPEC --state STATE', for a test that starts or interrupts it itself.
func (c *Cluster) Command(ctx context.Context, args ...string) *exec.Cmd {
	c.lab.t.Helper()
	text, err := yaml.Marshal(c.Spec)
	c.lab.Must(err)
	file := filepath.Join(c.Home, "cluster.yaml")
	c.lab.Must(os.WriteFile(file, text, 0o600))
	return c.command(ctx, c.program, slices.Concat([]string{"cluster"}, args, []string{"-f", file, "--state", c.State})...)
}

func (c *Cluster) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = c.Home
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir(), "HOME=" + c.Home}, c.Env...)
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Try runs a Command, whatever its exit code. Its progress goes to the test's log.
func (c *Cluster) Try(args ...string) Result {
	t := c.lab.t
	t.Helper()
	cmd := c.Command(t.Context(), args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, t.Output()), io.MultiWriter(&stderr, t.Output())
	if args[0] == "kubeconfig" {
		cmd.Stdout = &stdout
	}
	t.Logf("$ lazuli cluster %s", strings.Join(args, " "))
	start := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	t.Logf("%s after %s", cmd.ProcessState, time.Since(start).Round(100*time.Millisecond))
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Output: stdout.String() + stderr.String()}
}

// Run is Try for a command that has to exit with 0.
func (c *Cluster) Run(args ...string) Result {
	c.lab.t.Helper()
	result := c.Try(args...)
	if result.Code != 0 {
		c.lab.t.Fatalf("lazuli cluster %s exited with %d", strings.Join(args, " "), result.Code)
	}
	return result
}

// Admin is a way into a cluster's API, with its administrator's rights.
type Admin struct {
	kubernetes.Interface
	KubeconfigFile string

	cluster *Cluster
}

// Admin returns a way in by what 'lazuli cluster kubeconfig ARGS' prints.
func (c *Cluster) Admin(args ...string) *Admin {
	c.lab.t.Helper()
	kubeconfig := []byte(c.Run(append([]string{"kubeconfig"}, args...)...).Stdout)
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	c.lab.Must(err)
	config.Timeout, config.QPS = 20*time.Second, -1
	a := &Admin{KubeconfigFile: filepath.Join(c.lab.t.TempDir(), "kubeconfig"), cluster: c}
	a.Interface, err = kubernetes.NewForConfig(config)
	c.lab.Must(err)
	c.lab.Must(os.WriteFile(a.KubeconfigFile, kubeconfig, 0o600))
	return a
}

// Kubectl runs kubectl and returns its standard output.
func (a *Admin) Kubectl(ctx context.Context, args ...string) (string, error) {
	return output(a.kubectl(ctx, args...), "kubectl "+strings.Join(args, " "))
}

// Apply applies a manifest.
func (a *Admin) Apply(ctx context.Context, manifest string) error {
	cmd := a.kubectl(ctx, "apply", "--filename", "-")
	cmd.Stdin = strings.NewReader(manifest)
	_, err := output(cmd, fmt.Sprintf("applying\n%s", manifest))
	return err
}

func (a *Admin) kubectl(ctx context.Context, args ...string) *exec.Cmd {
	program := filepath.Join(a.cluster.lab.Assets, "dl.k8s.io/release", Kubernetes, "bin/linux/amd64/kubectl")
	return a.cluster.command(ctx, program, append([]string{"--kubeconfig", a.KubeconfigFile}, args...)...)
}
