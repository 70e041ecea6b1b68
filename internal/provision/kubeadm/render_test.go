package kubeadm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/golden"
)

const base = `{apiVersion: cluster.lazuli.io/v1alpha1, kind: Cluster, metadata: {name: demo}, spec: {kubernetesVersion: 1.34.3, instanceGroups: [
  {name: control, role: ControlPlane, hosts: [{name: cp1, address: 192.0.2.1}]},
  {name: workers, role: Worker, hosts: [{name: w1, address: 192.0.2.2}], taints: [{key: gpu, effect: NoSchedule}],
   labels: {team: a, node-role.kubernetes.io/worker: "", node.kubernetes.io/pool: b, example.k8s.io/tier: c}}]}}`

func cluster(t *testing.T, edit func(*spec.ClusterSpec)) *spec.Cluster {
	t.Helper()
	c, err := spec.Parse("test", []byte(base), "")
	if err != nil {
		t.Fatal(err)
	}
	edit(&c.Spec)
	return c
}

func render(t *testing.T, c *spec.Cluster, group string) Rendered {
	t.Helper()
	g := c.Group(group)
	r, err := Machine{Cluster: c, Group: g, Name: g.Hosts[0].Name, Address: g.Hosts[0].Address}.Render()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func text(s string) *spec.Source { return &spec.Source{Inline: s} }

func withEtcd(s *spec.ClusterSpec) {
	s.InstanceGroups = append(s.InstanceGroups, spec.Group{Name: "etcd", GroupSpec: spec.GroupSpec{Role: spec.RoleEtcd, Hosts: []spec.Host{{Name: "e1", Address: "192.0.2.3"}}}})
}

func withEverything(s *spec.ClusterSpec) {
	withEtcd(s)
	s.API = spec.API{Address: "k8s.example.com", Port: 443, AdditionalSANs: []string{"198.51.100.1"}}
	s.APIServer.EncryptionConfig, s.APIServer.AuthenticationConfig, s.APIServer.AuditPolicy = text("kind: Encryption\n"), text("kind: Authentication\n"), text("kind: Policy\n")
	s.APIServer.ExtraArgs = []spec.Arg{{Name: "audit-log-maxsize", Value: "5"}}
	s.APIServer.ExtraVolumes = []spec.HostPath{{Path: "/srv/kms", Writable: true}}
	s.Scheduler.Config, s.KubeProxy.Config = text("clientConnection: {qps: 9}"), text("conntrack: {maxPerCore: 0}")
	s.Etcd.ImageTag, s.DNS.ImageTag = "3.6.5-0", "v1.12.1"
	s.Patches = []spec.Patch{{Target: spec.TargetEtcd, Patch: *text("spec: {priority: 1}\n")}}
	s.Images.Remap = []spec.Remap{{From: "registry.k8s.io", To: "mirror.example.com/k8s"}}
	s.IgnorePreflightErrors = []string{"NumCPU"}
}

// A digest that changes restarts the static pods of every cluster at its next apply.
func TestFilesOfEachRole(t *testing.T) {
	for name, edit := range map[string]func(*spec.ClusterSpec){"plain": func(*spec.ClusterSpec) {}, "full": withEverything} {
		c := cluster(t, edit)
		for _, group := range c.Spec.InstanceGroups {
			var all strings.Builder
			r := render(t, c, group.Name)
			for _, file := range r.Files {
				fmt.Fprintf(&all, "==> %s\n%s", file.Path, file.Content)
			}
			golden.Check(t, name+"-"+group.Name+".txt", fmt.Sprintf("%s==> shared\n%+v\n", all.String(), r.Shared))
		}
	}
}

func TestAChangeTouchesOnlyWhatReadsIt(t *testing.T) {
	args := []spec.Arg{{Name: "v", Value: "4"}}
	for name, test := range map[string]struct {
		edit func(*spec.ClusterSpec)
		want string
	}{
		"a worker":     {func(s *spec.ClusterSpec) { s.InstanceGroups[1].Hosts[0].Address = "192.0.2.9" }, ""},
		"the version":  {func(s *spec.ClusterSpec) { s.KubernetesVersion = "1.35.0" }, "config dns proxy"},
		"a name":       {func(s *spec.ClusterSpec) { s.API.AdditionalSANs = []string{"a.example.com"} }, "config"},
		"etcd's flags": {func(s *spec.ClusterSpec) { s.Etcd.ExtraArgs = args }, "config etcd"},
		"a policy":     {func(s *spec.ClusterSpec) { s.APIServer.AuditPolicy = text("a: b") }, "config kube-apiserver"},
		"flags":        {func(s *spec.ClusterSpec) { s.ControllerManager.ExtraArgs = args }, "config kube-controller-manager"},
		"a patch": {func(s *spec.ClusterSpec) {
			s.Patches = []spec.Patch{{Target: spec.TargetScheduler, Patch: *text("{}")}}
		}, "kube-scheduler"},
		"the mode": {func(s *spec.ClusterSpec) { s.KubeProxy.Mode = spec.ProxyNFTables }, "proxy"},
		"no DNS":   {func(s *spec.ClusterSpec) { s.DNS.Disabled = true }, "config dns"},
	} {
		before, after := render(t, cluster(t, func(*spec.ClusterSpec) {}), "control"), render(t, cluster(t, test.edit), "control")
		var changed []string
		for part, differs := range map[string]bool{"config": before.Shared.Config != after.Shared.Config, "proxy": before.Shared.Proxy != after.Shared.Proxy, "dns": before.Shared.DNS != after.Shared.DNS} {
			if differs {
				changed = append(changed, part)
			}
		}
		for target, digest := range after.Settings {
			if before.Settings[target] != digest {
				changed = append(changed, string(target))
			}
		}
		if slices.Sort(changed); strings.Join(changed, " ") != test.want {
			t.Errorf("%s changes %v, want %q", name, changed, test.want)
		}
	}
}

func TestOnlyStackedEtcdOnListedHostsIsSharedByName(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*spec.ClusterSpec)
		want bool
	}{
		"stacked":   {func(*spec.ClusterSpec) {}, true},
		"dedicated": {withEtcd, false},
		"on Azure":  {func(s *spec.ClusterSpec) { s.Azure = &spec.Azure{} }, false},
	} {
		config := render(t, cluster(t, test.edit), "control").Config
		for _, part := range []string{"https://127.0.0.1:2379,https://api.demo.lazuli.internal:2379", "serverCertSANs:\n    - api.demo.lazuli.internal"} {
			if strings.Contains(config, part) != test.want {
				t.Errorf("%s: having %q should be %t, in:\n%s", name, part, test.want, config)
			}
		}
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const awkward = "it's \"$(id)\"\n---\nkind: Other"
	r := render(t, cluster(t, func(s *spec.ClusterSpec) { s.Scheduler.ExtraArgs = []spec.Arg{{Name: "v", Value: awkward}} }), "control")
	parts := strings.Split(r.Config, "\n---\n")
	var got clusterConfiguration
	if err := yaml.Unmarshal([]byte(parts[1]+"\n"), &got); err != nil || len(parts) != 3 || got.Scheduler.ExtraArgs[0].Value != awkward {
		t.Errorf("got %+v, %v, from:\n%s", got.Scheduler, err, r.Config)
	}
}

func TestARemapThatKubeadmCannotFollowIsRefused(t *testing.T) {
	for remap, refused := range map[spec.Remap]bool{
		{From: "registry.k8s.io/etcd", To: "example.com/db/etcd"}:                  false,
		{From: "registry.k8s.io/coredns", To: "example.com"}:                       false,
		{From: "registry.k8s.io/etcd", To: "example.com/store"}:                    true,
		{From: "registry.k8s.io/kube-scheduler", To: "example.com/kube-scheduler"}: true,
	} {
		if err := Check(cluster(t, func(s *spec.ClusterSpec) { s.Images.Remap = []spec.Remap{remap} })); (err != nil) != refused {
			t.Errorf("%+v: got %v", remap, err)
		}
	}
}

func TestEachRolePullsItsOwnImages(t *testing.T) {
	const listed = "r:5000/kube-apiserver:v1\nr:5000/kube-proxy:v1\nr:5000/coredns/coredns:v2\nr:5000/pause:3\nr:5000/etcd:4\n"
	c := cluster(t, withEtcd)
	for group, want := range map[string]string{"control": "r:5000/kube-apiserver:v1 r:5000/kube-proxy:v1", "workers": "r:5000/kube-proxy:v1", "etcd": "r:5000/etcd:4"} {
		if got := strings.Join(Machine{Cluster: c, Group: c.Group(group)}.Needs(listed), " "); got != want {
			t.Errorf("%s needs %q, want %q", group, got, want)
		}
	}
}

func TestWithoutAStoredSpecTheHostsConfigurationBinds(t *testing.T) {
	encrypted := func(s *spec.ClusterSpec) { s.APIServer.EncryptionConfig = text("keys: a") }
	running := render(t, cluster(t, encrypted), "control").Config
	for want, edit := range map[string]func(*spec.ClusterSpec){
		"<nil>":            func(s *spec.ClusterSpec) { s.Etcd.ImageTag = "3.6.5-0" },
		"encryptionConfig": func(s *spec.ClusterSpec) { s.APIServer.EncryptionConfig = nil },
		"serviceCIDR":      func(s *spec.ClusterSpec) { s.Network.ServiceCIDR = "10.0.0.0/16" },
		"api.port":         func(s *spec.ClusterSpec) { s.API.Port = 443 },
		"hosts of its own": withEtcd,
	} {
		c := cluster(t, func(s *spec.ClusterSpec) { encrypted(s); edit(s) })
		if err := (Machine{Cluster: c, Group: c.Group("control")}).CheckChange(running); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestNoPhaseIsSkippedThatKubeadmLacks(t *testing.T) {
	for version, want := range map[string]int{"1.31.9": 0, "1.32.0": 1} {
		c := cluster(t, func(s *spec.ClusterSpec) { s.KubernetesVersion = version })
		if got := (Machine{Cluster: c, Group: c.Group("workers")}).upgradeConfiguration().Node.SkipPhases; len(got) != want {
			t.Errorf("%s skips %v", version, got)
		}
	}
}
