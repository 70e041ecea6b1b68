package join

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lazuli-k8s/lazuli/internal/identity"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/golden"
)

func indented(t *testing.T, content []byte) string {
	t.Helper()
	var out bytes.Buffer
	check(t, json.Indent(&out, content, "", "  "))
	return out.String() + "\n"
}

func TestCustomDataFormat(t *testing.T) {
	c := testCluster()
	c.Spec.Proxy = &spec.Proxy{URL: spec.Source{Inline: "http://proxy.example.com:3128"}, Except: []string{".blob.example.com"}}
	for _, group := range []string{"control", "web"} {
		golden.Check(t, group+".mime", string(must(CustomData(must(NewBoot(c, c.Group(group), testSources)), []spec.UserData{script("own.sh", "#!/bin/sh\n")}))))
	}
}

func TestBundleFormat(t *testing.T) {
	bundle := Bundle{
		Cluster: testCluster(), Authorities: &pki.Authorities{Kubernetes: pki.Pair{Cert: "certificate", Key: "key"}},
		Cloud: identity.Cloud{ResourceManager: "https://manager.example.com", Audience: "audience"}, SANs: []string{"api.example.com"},
		APIAddress: balancerAddress, Founder: "control-1",
		Groups: []Group{{Name: "control", VMIDs: []string{"vm"}, CloudConfig: []byte("{}")}, {Name: "web", ScaleSetID: "set"}},
	}
	first := must(bundle.Encode(nil))
	bundle.Cluster.Spec.KubernetesVersion = "1.35.0"
	second := must(bundle.Encode(first))
	golden.Check(t, "bundle.json", indented(t, second))

	read := must(decodeBundle(must(os.ReadFile("testdata/bundle.json"))))
	if again := must(read.Encode(second)); !bytes.Equal(again, second) {
		t.Errorf("a bundle that is read and written again differs:\n%s", cmp.Diff(string(second), string(again)))
	}
	if bytes.Contains(second, []byte("secret-operator")) {
		t.Errorf("the bundle holds %v", secretsIn(second))
	}
}

func TestProtocolFormat(t *testing.T) {
	c := testCluster()
	golden.Check(t, "protocol.json", indented(t, must(json.Marshal(map[string]any{
		"GET " + noncePath: challenge{Nonce: "1234567890"},
		"POST " + joinPath: application{Group: "web", Document: []byte("document"), Issuers: [][]byte{[]byte("issuer")}},
		"answer":           grant{Name: "web000000", Settings: settingsOf(c, c.Group("web")), CloudConfig: []byte("{}"), Certificate: "certificate"},
		"server":           fmt.Sprintf("%s:%d", serverName(c.Name), Port),
	}))))
}

// If these change, the next rolling update replaces every machine of every cluster.
func TestFingerprintFormat(t *testing.T) {
	c := testCluster()
	var lines strings.Builder
	for _, group := range c.Spec.InstanceGroups {
		fmt.Fprintln(&lines, group.Name, Fingerprint(c, &group))
	}
	golden.Check(t, "fingerprints.txt", lines.String())
}

func TestFingerprintChangesOnlyForThoseAffected(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*spec.Cluster)
		want   []string
	}{
		"counts and tags": {func(c *spec.Cluster) {
			c.Group("web").Machines.Min, c.Group("web").Machines.Tags, c.Spec.Azure.Tags = new(int32(9)), map[string]string{"a": "b"}, map[string]string{"a": "b"}
		}, nil},
		"access and add-ons": {func(c *spec.Cluster) { c.Spec.Azure.APIAccess, c.Spec.Addons = []string{"192.0.2.0/24"}, nil }, nil},
		"size":               {func(c *spec.Cluster) { c.Group("web").Machines.Size = "Standard_D4s_v5" }, []string{"web"}},
		"labels":             {func(c *spec.Cluster) { c.Group("payments").Labels = nil }, []string{"payments"}},
		"API server":         {func(c *spec.Cluster) { c.Spec.APIServer.ExtraArgs = nil }, []string{"control"}},
		"empty lists": {func(c *spec.Cluster) {
			c.Spec.Images.Archives, c.Spec.Scheduler.ExtraArgs = []spec.ImageArchive{}, []spec.Arg{}
		}, nil},
		"node ports": {func(c *spec.Cluster) {
			c.Spec.APIServer.ExtraArgs = append(c.Spec.APIServer.ExtraArgs, spec.Arg{Name: "service-node-port-range", Value: "20000-22767"})
		}, []string{"control", "web", "payments"}},
		"version":         {func(c *spec.Cluster) { c.Spec.KubernetesVersion = "1.35.0" }, []string{"control", "web", "payments"}},
		"everyone's file": {func(c *spec.Cluster) { c.Spec.Node.Files[0].Content.Inline = "new" }, []string{"control", "web", "payments", "jump"}},
	} {
		before, after := testCluster(), testCluster()
		c.change(after)
		var got []string
		for _, group := range before.Spec.InstanceGroups {
			if Fingerprint(before, &group) != Fingerprint(after, after.Group(group.Name)) {
				got = append(got, group.Name)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("a change of %s replaces %v, want %v", name, got, c.want)
		}
	}
}
