package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

const demoSpec = `apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  kubernetesVersion: 1.34.3
  ssh: {sudoPassword: {inline: open-sesame}}
  instanceGroups: [{name: control, role: ControlPlane, hosts: [{name: cp1, address: 192.0.2.1, sshAddress: 127.0.0.1, port: 1}]}]
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inFolder runs the test in an empty folder, with a state that knows the cluster demo.
func inFolder(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("LAZULI_STATE", "state")
	states, err := store.Open(t.Context(), "", store.Options{})
	must(t, err)
	session, err := states.Lock(t.Context(), "demo")
	must(t, err)
	defer session.Close()
	cluster, err := spec.Parse("demo", []byte(demoSpec), "")
	must(t, err)
	authorities, err := pki.NewAuthorities(time.Hour)
	must(t, err)
	must(t, session.Update(t.Context(), func(r *store.Record) {
		r.Cluster, r.Authorities, r.Server, r.Founded = cluster, authorities, "https://192.0.2.1:6443", true
	}))
}

func wantRun(t *testing.T, input, line string, code int, part string) string {
	t.Helper()
	var out strings.Builder
	got := Run(t.Context(), strings.Fields("lazuli "+line), Streams{In: strings.NewReader(input), Out: &out, Err: &out})
	if got != code || !strings.Contains(out.String(), part) {
		t.Errorf("%s exited with %d, want %d and %q:\n%s", line, got, code, part, out.String())
	}
	return out.String()
}

func TestClusterCommandsRefuseBeforeTheyReachAHost(t *testing.T) {
	inFolder(t)
	for _, test := range []struct{ more, line, want string }{
		{"", "cluster apply", "-f"},
		{"", "cluster aply", `no command "aply"`},
		{"", "cluster apply other -f -", "not other"},
		{"", "cluster status missing", "missing"},
		{"  kubernetesVersoin: 1", "cluster apply -f -", "kubernetesVersion"},
		{"  network: {podCIDR: 10.200.0.0/16}", "cluster apply -f - --yes", "spec.network.podCIDR"},
		{"  paused: true", "cluster apply -f - --yes", "spec.paused"},
		{"  paused: true", "cluster delete -f - --yes", "spec.paused"},
		{"  deletionProtection: true", "cluster delete -f - --yes", "spec.deletionProtection"},
		{"  addons: [{name: a, manifest: {file: absent.yaml}}]", "cluster apply -f - --yes", "absent.yaml"},
		{"", "cluster rolling-update demo", "only machines on Azure"},
		{"", "cluster validate demo --count 0", "--count"},
	} {
		wantRun(t, demoSpec+test.more, test.line, exitError, test.want)
	}
	if stored := wantRun(t, "", "cluster get demo", exitNothing, "podCIDR: 10.244.0.0/16"); strings.Contains(stored, "open-sesame") || strings.Contains(stored, "paused") {
		t.Errorf("the stored spec shows a secret, or took a refused change:\n%s", stored)
	}
}

func TestAnOrphanKeepsItsState(t *testing.T) {
	inFolder(t)
	wantRun(t, demoSpec+"  deletionPolicy: Orphan", "cluster delete -f - --yes", exitNothing, "keeps running")
	wantRun(t, "", "cluster get", exitNothing, "demo  hosts  1.34.3")
	wantRun(t, demoSpec, "cluster delete -f - --yes --state elsewhere", exitNothing, "check --state")
	wantRun(t, "", "cluster get --state elsewhere", exitNothing, "No cluster is stored")
}

func TestInitAndKubeconfigReplaceNoOtherFile(t *testing.T) {
	inFolder(t)
	wantRun(t, "", "cluster init next --on Hosts -f next.yaml", exitNothing, "apply -f next.yaml")
	wantRun(t, "", "cluster init other -f next.yaml", exitError, "exists")
	wantRun(t, "", "cluster init other --on moon", exitError, "hosts")
	wantRun(t, "", "cluster kubeconfig demo --file next.yaml", exitError, "something other")
	wantRun(t, "", "cluster apply -f next.yaml", exitError, "CHANGE-ME")

	for range 2 {
		if printed := wantRun(t, "", "cluster kubeconfig demo --node w1 --file join.conf", exitNothing, ""); printed != "" {
			t.Errorf("it printed %s", printed)
		}
	}
	info, err := os.Stat("join.conf")
	must(t, err)
	if drafts, _ := filepath.Glob(".lazuli-*"); info.Mode().Perm() != 0o600 || len(drafts) > 0 {
		t.Errorf("the file has mode %v, and these are left: %v", info.Mode(), drafts)
	}
	access, err := readCredentials("join.conf", "W1")
	must(t, err)
	if certificate, _ := access.Client.Certificate(); time.Until(certificate.NotAfter) > time.Hour {
		t.Errorf("it lasts until %s", certificate.NotAfter)
	}
	if _, err := readCredentials("join.conf", "w2"); err == nil || !strings.Contains(err.Error(), "system:node:w1") {
		t.Errorf("for another node, got %v", err)
	}
}
