package task

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

// rig applies tasks to a temporary folder, through the real shell. Its tests use no task that needs root.
type rig struct {
	host.Local
	t          *testing.T
	dir, state string
	// tamper may change a command before it runs. The first has the number 1.
	tamper func(number int, command *host.Command)

	mu        sync.Mutex
	arguments []string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	if _, err := os.Stat("/proc/self/mountinfo"); err != nil {
		t.Skip("the scripts are for Linux")
	}
	t.Parallel()
	return &rig{t: t, dir: t.TempDir(), state: filepath.Join(t.TempDir(), "lazuli", "node")}
}

func (r *rig) Exec(ctx context.Context, command host.Command) error {
	r.mu.Lock()
	r.arguments = append(r.arguments, strings.Join(command.Args, " "))
	if r.tamper != nil {
		r.tamper(len(r.arguments), &command)
	}
	r.mu.Unlock()
	return r.Local.Exec(ctx, command)
}

func (r *rig) try(options Options, tasks ...Task) ([]report.Change, error) {
	r.arguments = nil
	options.Log, options.StateDir = report.New(io.Discard), r.state
	err := Apply(r.t.Context(), r, tasks, options)
	return options.Log.Changes(), err
}

// apply returns the changes, with the folder's name left out.
func (r *rig) apply(tasks ...Task) string {
	r.t.Helper()
	changes, err := r.try(Options{}, tasks...)
	if err != nil {
		r.t.Fatal(err)
	}
	var all []string
	for _, change := range changes {
		all = append(all, strings.ReplaceAll(change.What, r.dir+"/", ""))
	}
	return strings.Join(all, "; ")
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, content string, mode os.FileMode) {
	r.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(r.path(name)), 0o755), os.WriteFile(r.path(name), []byte(content), mode), os.Chmod(r.path(name), mode)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) read(name string) string {
	content, err := os.ReadFile(r.path(name))
	if err != nil {
		return absent
	}
	return string(content)
}

// tree lists all that is in the folder, with modes.
func (r *rig) tree() string {
	r.t.Helper()
	listed, err := host.Output(r.t.Context(), r.Local, "find", r.dir, "-mindepth", "1", "-printf", "%P:%m\n")
	if err != nil {
		r.t.Fatal(err)
	}
	return strings.Join(slices.Sorted(strings.FieldsSeq(listed)), " ")
}

// counter is a command that adds an x to the file "runs".
func (r *rig) counter() Command {
	return Command{Name: "counter", What: "count", Run: []string{"sh", "-c", `printf x >>"$0"`, r.path("runs")}}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func refused(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one with %q", err, words)
	}
}
