//go:build linux

package tofu

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	gotText, err := json.Marshal(got)
	must(t, err)
	wantText, err := json.Marshal(json.RawMessage(want))
	must(t, err)
	if string(gotText) != string(wantText) {
		t.Errorf("got\n%s, want\n%s", gotText, wantText)
	}
}

// Users' modules depend on these names.
func TestTheVariables(t *testing.T) {
	c := newCluster()
	c.Spec.API.Address = "api.example.com"
	c.Group("w").Machines = &spec.Machines{
		Size: "large", Image: "debian", Architecture: spec.ARM64, Min: new(int32(2)), Max: new(int32(3)), Zones: []string{"a"}, Subnet: "s", Spot: &spec.Spot{MaxPrice: "0.1"},
		RootDisk: spec.Disk{SizeGiB: 50, Type: "gp3"}, DataDisks: []spec.Disk{{SizeGiB: 9}}, Tags: map[string]string{"k": "v"},
		UserData: []spec.UserData{{Name: "n", Type: "text/cloud-config", Content: spec.Source{Inline: "c"}}},
	}
	v, err := newVariables(c, "uid")
	must(t, err)
	wantJSON(t, v.all, `{
	"cluster": {"uid": "uid", "kubernetes_version": "1.34.3", "api_address": "api.example.com", "api_port": 6443,
		"pod_cidr": "10.244.0.0/16", "service_cidr": "10.96.0.0/12", "ssh_user": "root", "ssh_port": 22},
	"cluster_name": "demo",
	"node_groups": {
		"cp": {"role": "ControlPlane", "min": 1, "max": 1, "size": "", "image": "", "architecture": "amd64", "zones": [], "subnet": "", "spot": false, "spot_max_price": "",
			"root_disk": {"size_gib": 0, "type": ""}, "data_disks": [], "tags": {}, "user_data": []},
		"w": {"role": "Worker", "min": 2, "max": 3, "size": "large", "image": "debian", "architecture": "arm64", "zones": ["a"], "subnet": "s", "spot": true, "spot_max_price": "0.1",
			"root_disk": {"size_gib": 50, "type": "gp3"}, "data_disks": [{"size_gib": 9, "type": ""}], "tags": {"k": "v"}, "user_data": [{"name": "n", "type": "text/cloud-config", "content": "c"}]}
	}}`)
}

func TestValuesKeepTheirMeaning(t *testing.T) {
	for text, want := range map[string]string{
		"account: 012345678901\nmode: 0644\nday: 2026-01-02\ncountry: no": `{"account": "012345678901", "country": "no", "day": "2026-01-02", "mode": "0644"}`,
		"big: 12345678901234567890123\nlist: [1.10, null, True, '1']":     `{"big": 12345678901234567890123, "list": [1.10, null, true, "1"]}`,
		"---\n---\na: &a {1: x}\nb: {<<: *a, y: ~}\nc: *a":                `{"a": {"1": "x"}, "b": {"1": "x", "y": null}, "c": {"1": "x"}}`,
		"{\n\t// why\n\t\"url\": \"a\\/b\", \"none\": null,\n}":           `{"none": null, "url": "a\/b"}`,
	} {
		values, err := parseValues(text)
		must(t, err)
		wantJSON(t, values, want)
	}
}

func TestTheHostsOutputIsChecked(t *testing.T) {
	const first = `"a": {"group": "cp", "id": 1, "address": "192.0.2.1"}`
	second := func(more string) string {
		return `{` + first + `, "b": {"group": "w", "id": "2", "address": "192.0.2.2", ` + more + `}}`
	}
	parsed, err := parseMachines([]byte(second(`"port": "2222", "user": "admin", "ssh_address": "B.example.com", "host_key": null`)), nil, newCluster())
	must(t, err)
	if got := fmt.Sprint(parsed.listIn(newCluster(), nil).Group("w").Hosts); got != "[{b 192.0.2.2 B.example.com 2222 admin }]" {
		t.Errorf("got %s", got)
	}
	for output, want := range map[string]string{
		`null`:                              "must be a map",
		`[{"name": "a"}]`:                   "must be a map",
		`{}`:                                "no host is in a group with the role ControlPlane",
		`{"a": "192.0.2.1"}`:                `hosts["a"] must be an object`,
		`{"A_1": {}}`:                       "cannot name a Node",
		second(`"id": null`):                `hosts["b"] has no id`,
		second(`"id": "1"`):                 "shares the id 1 with a",
		second(`"address": "192.0.2.1"`):    "shares the address",
		second(`"ssh_address":"192.0.2.1"`): "shares the SSH address",
		second(`"address": "2001:db8::1"`):  "wrong address",
		second(`"address": "10.244.0.9"`):   "outside the ranges",
		second(`"address": ["192.0.2.2"]`):  "neither a string nor a number",
		second(`"ssh_address": "b:22"`):     "without a port",
		second(`"port": 65536`):             "wrong port",
		second(`"user": "a b"`):             "wrong user",
		second(`"host_key": "AAAA"`):        "wrong host_key",
		second(`"group": "workers"`):        "give one of cp, w",
	} {
		_, err := parseMachines([]byte(output), nil, newCluster())
		wantError(t, err, want)
	}
}

// No provider-free module can lose a machine behind tofu's back, or read an id late, so these plans are written out.
func TestWhichMachinesAPlanLeavesInPlace(t *testing.T) {
	const (
		lateID  = `"after": {"a": {"group": "cp", "address": "192.0.2.1"}}, "after_unknown": {"a": {"id": true}}`
		deleted = `[{"change": {"actions": ["delete"]}}]`
	)
	for _, c := range []struct {
		drift, output string
		leaving       bool
		want          int
	}{
		{"[]", lateID, false, 1},
		{"[]", lateID, true, 0},
		{deleted, lateID, false, 0},
		{deleted, `"after": {}, "after_unknown": {"a": true}`, false, 0},
		{deleted, `"after": {"a": {"group": "cp", "id": "1"}}, "after_unknown": {"a": {"address": true}}`, true, 1},
		{"[]", `"after": {"a": {"group": "cp", "id": "1", "address": "192.0.2.9"}}, "after_unknown": false`, false, 0},
	} {
		var p plan
		must(t, json.Unmarshal(fmt.Appendf(nil, `{"configuration": {"root_module": {"outputs": {"hosts": {}}}}, "resource_drift": %s, "output_changes": {"hosts": {%s}}}`, c.drift, c.output), &p))
		staying, err := p.review(newCluster(), &variables{}, machines{"a": {Group: "cp", ID: "1", Address: "192.0.2.1", Leaving: c.leaving}})
		if err != nil || len(staying) != c.want {
			t.Errorf("%+v: got %v and %v", c, staying, err)
		}
	}
}

func TestTheStoredFormat(t *testing.T) {
	const first = `{"format": 1, "state": {"serial": 1}, "hosts": {"a": {"group": "cp", "id": "1", "address": "192.0.2.1",
		"sshAddress": "a.example.com", "port": "22", "user": "u", "hostKey": "SHA256:x", "leaving": true}}}`
	s, err := load(&store.Record{Module: []byte(first)})
	must(t, err)
	wantJSON(t, s, first)
	for text, want := range map[string]string{`{"format": 2}`: "upgrade lazuli", `{"form`: "damaged", `{"version": 4, "serial": 1}`: "damaged"} {
		_, err := load(&store.Record{Module: []byte(text)})
		wantError(t, err, want)
	}
}

func TestWhatIsHidden(t *testing.T) {
	c := newCluster()
	c.Spec.OpenTofu = &spec.OpenTofu{
		Values:  &spec.Source{Inline: "login: {password: from-a-secret, enabled: 'true'}", Sensitive: true},
		Secrets: []spec.EnvVar{{Name: "a", Value: spec.Source{Inline: "p/w"}}, {Name: "b", Value: spec.Source{Inline: "p/w2"}}, {Name: "empty"}},
		Env:     []spec.EnvVar{{Name: "DEBUG", Value: spec.Source{Inline: "1"}}, {Name: "PIN", Value: spec.Source{Inline: "4711", Sensitive: true}}},
	}
	v, err := newVariables(c, "")
	must(t, err)
	got := newRedactor(c.Spec.OpenTofu, v).hide("true 1 from-a-secret p/w2 ?k=p%2Fw 4711 https://me:token@example.com/a@b?ref=v1&sshkey=abc")
	if want := "true 1 (hidden) (hidden) ?k=(hidden) (hidden) https://(hidden)@example.com/a@b?ref=v1&sshkey=(hidden)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAKeyFollowsItsMachineToAnotherAddress(t *testing.T) {
	s := stored{Machines: machines{"a": {ID: "1", Address: "192.0.2.1", SSHAddress: "x"}, "b": {ID: "2", Address: "192.0.2.2", SSHAddress: "y"}}}
	record := &store.Record{HostKeys: map[string]string{"x:22": "of a", "y:22": "of b"}}
	s.replaceMachines(machines{"a": {ID: "1", Address: "192.0.2.1", SSHAddress: "y"}, "b": {ID: "3", Address: "192.0.2.2", SSHAddress: "x"}}, newCluster(), record)
	wantJSON(t, record.HostKeys, `{"y:22": "of a"}`)
}

func TestThePagesExamplesAreValid(t *testing.T) {
	page, err := os.ReadFile("../../../docs/opentofu.md")
	must(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	for _, example := range examples {
		cluster, err := spec.Parse("the example", example[1], t.TempDir())
		must(t, err)
		_, err = newVariables(cluster, "")
		must(t, err)
	}
	if len(examples) != 2 {
		t.Errorf("found %d examples, want those of AWS and GCP", len(examples))
	}
}
