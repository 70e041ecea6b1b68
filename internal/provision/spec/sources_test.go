package spec

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// fillAll gives every pointer a value and every list an entry, and collects the paths of the Sources.
func fillAll(at fieldPath, v reflect.Value, sources *[]string) {
	switch {
	case v.Type() == sourceType:
		*sources = append(*sources, string(at))
	case v.Type() == durationType || v.Type() == amountType:
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillAll(at, v.Elem(), sources)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillAll(at.index(0), v.Index(0), sources)
	case v.Kind() == reflect.String:
		v.SetString("a")
	case v.Kind() == reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			fillAll(at.child(f.key), v.FieldByIndex(f.Index), sources)
		}
	}
}

func TestSourcesMissesNoField(t *testing.T) {
	var c Cluster
	var got, want []string
	fillAll(specPath, reflect.ValueOf(&c.Spec).Elem(), &want)
	for at := range c.Sources() {
		got = append(got, at)
	}
	slices.Sort(got)
	slices.Sort(want)
	wantEqual(t, got, want)
}

func TestNodeOfMissesNoField(t *testing.T) {
	var c Cluster
	fillAll(specPath, reflect.ValueOf(&c.Spec.Node).Elem(), new([]string))
	want := c.Spec.Node.DeepCopy()
	want.setDefaults()
	wantEqual(t, c.NodeOf(&Group{}), *want)
}

func TestAGroupsSettingsAreLaidOverTheClusters(t *testing.T) {
	c := must(onHosts(`node: {packages: [jq], logrotate: false, hooks: [{name: a, command: [a]}], kubelet: {config: {inline: "{maxPods: 1, evictionHard: {a: b}}"}},
		files: [{path: /a, content: {inline: old}}, {path: /b, mode: "755", content: {inline: b}}]}`))
	before := c.DeepCopy()
	n := c.NodeOf(&Group{GroupSpec: GroupSpec{Node: Node{
		Packages: []string{"git", "jq"}, Hooks: []Hook{{Name: "a", Disabled: true}}, Files: []File{{Path: "/a", Content: Source{Env: "A"}}},
		Kubelet: Kubelet{Config: &Source{Inline: "evictionHard: {c: d}"}},
	}}})
	wantEqual(t, n.Packages, []string{"jq", "git"})
	wantEqual(t, len(n.Hooks), 0)
	wantEqual(t, *n.Logrotate, false)
	wantEqual(t, n.Files, []File{{Path: "/b", Mode: "0755", Content: Source{Inline: "b"}}, {Path: "/a", Mode: "0600", Secret: true, Content: Source{Env: "A"}}})
	wantEqual(t, n.Kubelet.Config.Text(), `{"evictionHard":{"a":"b","c":"d"},"maxPods":1}`)
	wantEqual(t, c, before)
}

func TestResolve(t *testing.T) {
	secrets := t.TempDir()
	c := must(onHosts("ssh: {sudoPassword: {secretRef: {name: ssh, key: sudo}}}, node: {files: [{path: /a, content: {env: SPEC_TEST}}]}"))
	_, err := c.Resolve("")
	wantProblems(t, err, "give --secrets-dir", "SPEC_TEST is not set")

	t.Setenv("SPEC_TEST", "a\r\n")
	write(t, filepath.Join(secrets, "ssh/sudo"), "hunter2\nmore\n")
	_, err = c.Resolve(secrets)
	wantProblems(t, err, "has several lines")

	write(t, filepath.Join(secrets, "ssh/sudo"), "\ufeffhunter2\r\n")
	resolved := must(c.Resolve(secrets))
	wantEqual(t, *resolved.Spec.SSH.SudoPassword, Source{Inline: "hunter2", Sensitive: true})
	wantEqual(t, resolved.Spec.Node.Files[0].Content, Source{Inline: "a\r\n", Sensitive: true})
	wantEqual(t, c.Spec.SSH.SudoPassword.Text(), "")
	wantProblems(t, resolved.Validate())
}

func TestARedactedSpecShowsNoSecretAndCannotBeApplied(t *testing.T) {
	c := must(onOpenTofu(`openTofu: {module: "git::https://me:hunter2@a.example/m?ref=v1&sshkey=hunter2"}, ssh: {sudoPassword: {inline: hunter2}},
		images: {archives: [{url: "https://a.example/i?sig=hunter2", sha256: ` + strings.Repeat("a", 64) + `}]},
		node: {files: [{path: /a, secret: true, content: {inline: hunter2}}, {path: /b, content: {inline: harmless}}]}`))
	printed := string(must(json.Marshal(c.Redacted())))
	if strings.Contains(printed, "hunter2") || !strings.Contains(printed, "harmless") || !strings.Contains(printed, "ref=v1") {
		t.Errorf("printed %s", printed)
	}
	wantEqual(t, c.Spec.SSH.SudoPassword.Text(), "hunter2")
	_, err := parse(printed)
	wantProblems(t, err, wasHidden, wasHidden, wasHidden, wasHidden)
}

func TestAddGroupsAddsAllOrNone(t *testing.T) {
	c := must(onHosts(""))
	more, again := InstanceGroup{}, InstanceGroup{}
	more.Name, again.Name = "more", "workers"
	wantProblems(t, c.AddGroups(more, again), `already has a group "workers"`)
	wantProblems(t, c.AddGroups(more))
	wantEqual(t, len(c.Spec.InstanceGroups), 3)
}
