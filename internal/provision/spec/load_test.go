package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const head = "apiVersion: cluster.lazuli.io/v1alpha1\nkind: Cluster\nmetadata: {name: demo}\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sample() string { return string(must(os.ReadFile("testdata/hosts.yaml"))) }

func parse(text string) (*Cluster, error) { return Parse("c.yaml", []byte(text), "") }

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// wantProblems wants exactly one problem for each of wanted, in order, that holds that text.
func wantProblems(t *testing.T, err error, wanted ...string) {
	t.Helper()
	problems, _ := errors.AsType[Problems](err)
	if len(problems) != len(wanted) {
		t.Fatalf("got %v\nwant %q", err, wanted)
	}
	for i, want := range wanted {
		if !strings.Contains(problems[i].String(), want) {
			t.Errorf("got %q, want it to hold %q", problems[i], want)
		}
	}
}

func TestValuesKeepTheirText(t *testing.T) {
	c := must(parse(sample()))
	wantEqual(t, c.Group("control").Labels["release"], "1.30")
	wantEqual(t, c.Spec.Node.Updates, UpdatesOff)
	wantEqual(t, c.Spec.Node.Files, []File{{Path: "/etc/motd", Mode: "0644", Content: Source{Inline: "Grüße from \"demo\" $(hostname)\n"}}})
	wantEqual(t, c.Group("workers").Hosts, []Host{{Name: "w-1", Address: "192.0.2.2", SSHAddress: "192.0.2.2", Port: 2222, User: "ops"}})
}

func TestASpecReadsTheSameHoweverItIsSaved(t *testing.T) {
	clean := sample()
	want := must(parse(clean))
	asJSON := string(must(json.MarshalIndent(want, "", "\t")))
	for name, text := range map[string]string{
		"BOM and CRLF":       "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":             must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"empty documents":    "---\n# nothing\n---\n" + clean + "---\n",
		"letter case":        strings.NewReplacer("kind: Cluster", "Kind: cluster", "stepTimeout", "step_timeout", "ControlPlane", "control-plane", "true", "Yes").Replace(clean),
		"quotes and a v":     strings.NewReplacer("2222", `"2222"`, "1.34.3", "v1.34.3").Replace(clean),
		"merge key":          strings.Replace(clean, "user: ops", "<<: [{user: ops, port: 1}, {user: other}]", 1),
		"JSON":               asJSON,
		"JSON with comments": "// demo\n" + strings.ReplaceAll(asJSON, "/etc/", `\/etc\/`),
		"JSON array":         "[" + asJSON + "]",
		"kubectl get":        `{"kind": "List", "items": [` + strings.Replace(asJSON, `"metadata": {`, `"status": {"new": 1}, "metadata": {"uid": "u", "generation": 2, "managedFields": [{}],`, 1) + "]}",
	} {
		t.Run(name, func(t *testing.T) {
			got, err := parse(text)
			if err != nil {
				t.Fatal(err)
			}
			wantEqual(t, got, want)
		})
	}
}

func TestMistakesOfWriting(t *testing.T) {
	for _, test := range []struct{ old, new, want string }{
		{"kubernetesVersion", "kubernetesVerison", "c.yaml:6: spec.kubernetesVerison: is not a field; did you mean kubernetesVersion?"},
		{"1.34.3", "1.40", `c.yaml:6: spec.kubernetesVersion: "1.40" has no patch number`},
		{"user: ops", "Port: 22", "c.yaml:9: spec.ssh.port: is given twice, here and at line 8"},
		{"user: ops", "colour: red", "c.yaml:8: spec.ssh.colour: is not a field here"},
		{"user: ops", "user: [ops]", "c.yaml:8: spec.ssh.user: must be a single value"},
		{"user: ops", "user: !ops x", "spec.ssh.user: has a YAML tag"},
		{"user: ops", "sudoPassword: hunter2", "spec.ssh.sudoPassword: must say where its text is"},
		{"user: ops", "sudoPassword: {inline: a,hunter2}", "spec.ssh.sudoPassword: has a key other than"},
		{"user: ops", "sudoPassword: {inline: *hunter2}", "put quotes around a value that starts with *"},
		{"user: ops", "bastions: jump", "spec.ssh.bastions: must be a list"},
		{"user: ops", "bastions: [~]", "spec.ssh.bastions[0]: is empty"},
		{"    user: ops", "\tuser: ops", "near its line 8: indent with spaces"},
		{"10m", "600", `c.yaml:10: spec.ssh.stepTimeout: "600" is not a duration`},
		{"updates: Off", "nvidia:", "spec.node.nvidia: has no value; write {}"},
		{"true", "ture", `spec.instanceGroups[0].schedulable: "ture" is not true or false`},
		{"role: Worker", "role: Wroker", `c.yaml:34: InstanceGroup "workers": spec.role: "Wroker" is not known; did you mean Worker?`},
		{"role: Worker", "role: Worker\n  cluster: other", `c.yaml:35: InstanceGroup "workers": spec.cluster: is "other"`},
		{"name: workers", "name: control", `c.yaml:32: InstanceGroup "control": metadata.name: "control" is given twice`},
		{"kind: InstanceGroup", "kind: Secret", `c.yaml:29: this document is of the kind "Secret"`},
		{"kind: InstanceGroup", "kind: Cluster", "c.yaml:29: this is a second Cluster"},
		{"lazuli.io/v1alpha1", "lazuli.io/v2", `c.yaml:1: apiVersion is "cluster.lazuli.io/v2"`},
		{"ssh:", "ssh: &a\n    <<: *a", "none refers to itself"},
	} {
		t.Run(test.new, func(t *testing.T) {
			_, err := parse(strings.Replace(sample(), test.old, test.new, 1))
			wantProblems(t, err, test.want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q shows the password", err)
			}
		})
	}
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	_, err := parse(strings.NewReplacer("user:", "usr:", "1.34.3", "1.29.0", "192.0.2.2", "192.0.2.1", "0644", "rw").Replace(sample()))
	wantProblems(t, err, ":6: spec.kubernetesVersion", ":8: spec.ssh.usr", ":15: spec.node.files[0].mode", `:37: InstanceGroup "workers": spec.hosts[0].address`)
}

func TestFilesThatAreNoSpec(t *testing.T) {
	bomb := head + "spec:\n  node:\n    packages: &a [" + strings.Repeat("a,", 5000) + "]\n  instanceGroups: [" + strings.Repeat("{node: {packages: *a}},", 5000) + "]"
	for want, text := range map[string]string{
		"holds no Cluster":      "# nothing\n",
		"has no kind":           "hello",
		"is not UTF-8":          "a: \xff\xfe\xfd",
		"larger than 1 MiB":     strings.Repeat("#", 1<<20+1),
		"with its aliases expa": bomb,
	} {
		_, err := parse(text)
		wantProblems(t, err, want)
	}
	dir := t.TempDir()
	_, err := Load([]string{dir, filepath.Join(dir, "none.yaml")}, nil)
	wantProblems(t, err, "is a folder", "none.yaml: does not exist")
}

func TestADamagedSpecGivesProblemsOrAValidCluster(t *testing.T) {
	clean := sample()
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(clean)-9).Draw(t, "at")
		piece := rapid.SampledFrom([]string{"", "\n", ": ", "- ", "~", "[]", "{}", "&a ", "*a", "<<: ", "---\n", "? "}).Draw(t, "piece")
		c, err := parse(clean[:at] + piece + clean[at+rapid.IntRange(0, 8).Draw(t, "cut"):])
		if problems, _ := errors.AsType[Problems](err); len(problems) == 0 && (c == nil || c.Validate() != nil) {
			t.Fatalf("got %v and %v", c, err)
		}
	})
}

func TestPathsAreRelativeToTheirOwnFileAndOutlastAMove(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", filepath.Join(dir, "home"))
	group := "apiVersion: cluster.lazuli.io/v1alpha1\nkind: InstanceGroup\nmetadata: {name: %s}\nspec: {role: %s, node: {kubelet: {config: {file: k.yaml}}}}"
	write(t, filepath.Join(dir, "a/c.yaml"), head+"spec: {kubernetesVersion: 1.34.3, openTofu: {module: ./infra}, assets: {folder: ~/assets}, images: {archives: [{file: ../i.tar}]}}")
	write(t, filepath.Join(dir, "b/g.yaml"), fmt.Sprintf(group, "control", RoleControlPlane))
	write(t, filepath.Join(dir, "b/k.yaml"), "\ufeffmaxPods: 1\r\n")
	write(t, filepath.Join(dir, "k.yaml"), "maxPods: 2\n")
	t.Chdir(dir)
	loaded := must(Load([]string{"b/g.yaml", "a/c.yaml", "-"}, strings.NewReader(fmt.Sprintf(group, "workers", RoleWorker))))

	t.Chdir(t.TempDir())
	c := must(loaded.Resolve(""))
	wantEqual(t, []string{c.Spec.OpenTofu.Module, c.Spec.Assets.Folder, c.Spec.Images.Archives[0].File},
		[]string{filepath.Join(dir, "a/infra"), filepath.Join(dir, "home/assets"), filepath.Join(dir, "i.tar")})
	wantEqual(t, c.Group("control").Node.Kubelet.Config.Text()+c.Group("workers").Node.Kubelet.Config.Text(), "maxPods: 1\nmaxPods: 2\n")
	wantEqual(t, must(onOpenTofu("openTofu: {module: acme/hosts/azurerm}")).Spec.OpenTofu.Module, "acme/hosts/azurerm")
}

func TestStartersAreValidOnceFilledIn(t *testing.T) {
	for kind, values := range map[Infrastructure][]string{
		OnAzure:    {subscription, "westeurope", "203.0.113.7/32", "example.com/lazuli:v1", "https://example.com/lazuli", strings.Repeat("a", 64)},
		OnHosts:    {"192.0.2.1", "192.0.2.2"},
		OnOpenTofu: {"./infra"},
	} {
		text := string(must(Starter("007", kind)))
		_, err := parse(text)
		var wanted []string
		for _, value := range values {
			wanted = append(wanted, "is still CHANGE-ME")
			text = strings.Replace(text, placeholder, value, 1)
		}
		wantProblems(t, err, wanted...)
		wantEqual(t, must(parse(text)).Name, "007")
		if _, err := parse(optionalSetting.ReplaceAllString(text, "$1$2")); err != nil {
			t.Errorf("%s with its optional settings: %v", kind, err)
		}
	}
	for name, kind := range map[string]Infrastructure{"demo": "aws", "a\nb": OnHosts} {
		if _, err := Starter(name, kind); err == nil {
			t.Errorf("Starter(%q, %q) succeeded", name, kind)
		}
	}
}

var optionalSetting = regexp.MustCompile(`(?m)^( +)#(\w)`)
