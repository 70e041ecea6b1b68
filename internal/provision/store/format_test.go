package store

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func fullRecord() *Record {
	cluster := &spec.Cluster{Spec: spec.ClusterSpec{
		KubernetesVersion: "1.34.3",
		SSH:               spec.SSH{SudoPassword: &spec.Source{Inline: "private password"}},
		InstanceGroups:    []spec.Group{{Name: "control", GroupSpec: spec.GroupSpec{Role: spec.RoleControlPlane, Hosts: []spec.Host{{Name: "cp-1", Address: "192.0.2.1"}}}}},
	}}
	cluster.Name = "demo"
	cluster.Default()
	pair := pki.Pair{Cert: "certificate", Key: "private key"}
	return &Record{
		Format: format, UID: "uid", Cluster: cluster, Server: "https://192.0.2.1:6443", Founded: true,
		Authorities: &pki.Authorities{Kubernetes: pair, FrontProxy: pair, Etcd: pair, ServiceAccounts: pair},
		HostKeys:    map[string]string{"192.0.2.1:22": "ssh-ed25519 AAAA"},
		Hosts:       []Host{{Host: cluster.Spec.InstanceGroups[0].Hosts[0], Group: "control", Role: spec.RoleControlPlane}},
		Module:      []byte("private state"),
	}
}

// Users have records like this file, so it is never rewritten: a new format gets a new one.
func TestFormatOneIsPinned(t *testing.T) {
	pinned := string(must(os.ReadFile("testdata/format-1.json")))
	got, want := must(decode([]byte(pinned))), fullRecord()
	wantEqual(t, string(must(encode(got))), pinned)
	// A later release may have more defaults.
	got.Cluster.Default()
	wantEqual(t, got, want)
	wantEqual(t, string(must(encode(must(decode([]byte("\ufeff"+strings.ReplaceAll(pinned, "\n", "\r\n"))))))), pinned)
}

func TestTheLocksFormatIsPinned(t *testing.T) {
	const pinned = `{"user":"me","host":"here","pid":7,"since":"2026-01-02T03:04:05Z","id":"a","beat":2,"milliseconds":30000}`
	wantEqual(t, string(must(json.Marshal(parseLease([]byte(pinned))))), pinned)
}

func TestNothingSecretIsPrinted(t *testing.T) {
	record, session := fullRecord(), newFolder(t).lock(t, "demo")
	succeed(t, session.Update(t.Context(), func(r *Record) { *r = *record }))
	printed := fmt.Sprintf("%v %+[1]v %#[1]v %+v %#[2]v %+v %#[3]v %s", record, *record, session, must(json.Marshal(record.Public())))
	if strings.Contains(printed, "private") || strings.Contains(printed, "module") || !strings.Contains(printed, "certificate") {
		t.Errorf("printed %s", printed)
	}
}
