//go:build linux

package tofu

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/fleet"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

func TestMain(m *testing.M) {
	install := exec.CommandContext(context.Background(), "../../../hack/install-tool.sh", "opentofu")
	install.Stderr = os.Stderr
	dir, err := install.Output()
	if err != nil {
		panic(err)
	}
	cache, err := os.MkdirTemp("", "cache")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(cache)
	os.Setenv("PATH", strings.TrimSpace(string(dir))+":"+os.Getenv("PATH"))
	os.Setenv("XDG_CACHE_HOME", cache)
	os.Setenv("TF_CLI_ARGS_plan", "-destroy") // as a user's shell may have, for other work
	os.Setenv("TF_WORKSPACE", "other")
	m.Run()
}

// bed is a cluster of one control plane and one worker, made by a copy of testdata/folders.
type bed struct {
	t       *testing.T
	cluster *spec.Cluster
	values  map[string]any
	store   *store.Store
	// module is the user's folder, and dir holds the machines.
	module, dir string

	// These are of the last run.
	log     strings.Builder
	changes []string
	// left has, for each call of leaving, the remaining hosts and the machines that existed.
	left []string
}

func newBed(t *testing.T) *bed {
	t.Helper()
	t.Parallel()
	b := &bed{t: t, module: filepath.Join(t.TempDir(), "the module"), dir: t.TempDir()}
	must(t, os.CopyFS(b.module, os.DirFS("testdata/folders")))
	b.values = map[string]any{"dir": b.dir}
	b.cluster = newCluster()
	b.cluster.Spec.OpenTofu.Module = b.module
	var err error
	b.store, err = store.Open(t.Context(), t.TempDir(), store.Options{})
	must(t, err)
	b.update(func(record *store.Record) { record.Founded = true })
	return b
}

func newCluster() *spec.Cluster {
	c := &spec.Cluster{Spec: spec.ClusterSpec{KubernetesVersion: "1.34.3", OpenTofu: &spec.OpenTofu{}, InstanceGroups: []spec.Group{
		{Name: "cp", GroupSpec: spec.GroupSpec{Role: spec.RoleControlPlane}}, {Name: "w", GroupSpec: spec.GroupSpec{Role: spec.RoleWorker}},
	}}}
	c.Name = "demo"
	c.Default()
	return c
}

func (b *bed) workers(n int32) {
	m := b.cluster.Group("w").Machines
	m.Min, m.Max = &n, &n
}

func (b *bed) update(change func(*store.Record)) {
	b.t.Helper()
	must(b.t, b.with(false, func(r *run.Run) error { return r.State.Update(b.t.Context(), change) }))
}

func (b *bed) record() *store.Record {
	b.t.Helper()
	record, err := b.store.Get(b.t.Context(), "demo")
	must(b.t, err)
	return record
}

// with is one command, and checks that it leaves no workspace but for a state that could not be stored.
func (b *bed) with(dryRun bool, do func(*run.Run) error) error {
	b.t.Helper()
	open := b.store.Lock
	if dryRun {
		open = b.store.Preview
	}
	session, err := open(b.t.Context(), "demo")
	must(b.t, err)
	defer session.Close()
	if b.values != nil {
		text, err := json.Marshal(b.values)
		must(b.t, err)
		b.cluster.Spec.OpenTofu.Values = &spec.Source{Inline: string(text)}
	}
	b.log.Reset()
	b.changes, b.left = nil, nil
	r := &run.Run{Cluster: b.cluster, State: session, DryRun: dryRun, Log: report.New(&b.log)}
	err = do(r)
	for _, change := range r.Log.Changes() {
		b.changes = append(b.changes, strings.NewReplacer("terraform_data.", "", `"`, "").Replace(change.What))
	}
	if left := filesIn(workspaceOf(session.Record())); left != "" && left != stateFile {
		b.t.Errorf("the workspace still holds %s", left)
	}
	return err
}

func workspaceOf(record *store.Record) string {
	return filepath.Join(os.Getenv("XDG_CACHE_HOME"), "lazuli", "opentofu", record.UID)
}

func (b *bed) leaving(_ context.Context, remaining *spec.Cluster) error {
	b.left = append(b.left, names(remaining)+" of "+filesIn(b.dir))
	return nil
}

// try is Apply without the wait for SSH.
func (b *bed) try(ctx context.Context, dryRun bool) (cluster *spec.Cluster, err error) {
	b.t.Helper()
	err = b.with(dryRun, func(r *run.Run) error {
		cluster, err = converge(ctx, r, b.leaving)
		return err
	})
	return cluster, err
}

func (b *bed) apply() *spec.Cluster {
	b.t.Helper()
	cluster, err := b.try(b.t.Context(), false)
	must(b.t, err)
	return cluster
}

func (b *bed) refused(parts ...string) (message string) {
	b.t.Helper()
	_, err := b.try(b.t.Context(), false)
	wantError(b.t, err, parts...)
	return err.Error()
}

func (b *bed) destroy(dryRun bool) error {
	b.t.Helper()
	return b.with(dryRun, func(r *run.Run) error { return Destroy(b.t.Context(), r) })
}

func (b *bed) hosts() (listed string) {
	b.t.Helper()
	must(b.t, b.with(true, func(r *run.Run) error {
		cluster, err := Hosts(b.t.Context(), r)
		listed = names(cluster)
		return err
	}))
	return listed
}

// edit changes the module.
func (b *bed) edit(old, replacement string) {
	b.t.Helper()
	text, err := os.ReadFile(b.module + "/main.tf")
	must(b.t, err)
	if !strings.Contains(string(text), old) {
		b.t.Fatalf("the module has no %q", old)
	}
	write(b.t, b.module+"/main.tf", strings.Replace(string(text), old, replacement, 1))
}

func (b *bed) want(what string, got any, want string) {
	b.t.Helper()
	if fmt.Sprint(got) != want {
		b.t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func names(cluster *spec.Cluster) string {
	if cluster == nil {
		return "nil"
	}
	var all []string
	for _, member := range fleet.List(cluster) {
		all = append(all, member.Name)
	}
	return strings.Join(all, " ")
}

func filesIn(dir string) string {
	all, _ := fs.Glob(os.DirFS(dir), "*")
	return strings.Join(all, " ")
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}
