package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/pelletier/go-toml/v2"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
	"github.com/lazuli-k8s/lazuli/internal/testbed/golden"
)

var distributions = map[string]Distribution{
	"debian":     {ID: "debian", Version: "12"},
	"ubuntu":     {ID: "ubuntu", Version: "24.04", Like: []string{"debian"}},
	"rocky":      {ID: "rocky", Version: "9.4", Like: []string{"rhel", "centos", "fedora"}},
	"azurelinux": {ID: "azurelinux", Version: "3.0"},
}

func factsOf(distribution string) Facts {
	f := Facts{
		Architecture: spec.AMD64, Distribution: distributions[distribution], Systemd: true, Libc: "2.36", CPUs: 2, MemoryMiB: 2048,
		CgroupV2: true, Controllers: []string{"cpuset", "cpu", "memory", "pids"},
		Addresses: []string{"10.0.0.4"}, OnLink: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")},
	}
	switch distribution {
	case "ubuntu":
		f.Architecture, f.Enabled, f.HostsTemplate = spec.ARM64, []string{timesyncdUnit, networkdUnit}, "/etc/cloud/templates/hosts.debian.tmpl"
	case "azurelinux":
		f.SELinux, f.Enabled = true, []string{networkdUnit}
	case "rocky":
		f.Libc, f.SELinux, f.Enabled, f.MTUs = "2.34", true, []string{"chronyd.service", firewalldUnit}, map[string]int{"10.0.0.4": 1450}
	}
	return f
}

// configOf returns a machine of testdata/NAME.yaml.
func configOf(t *testing.T, name string, role spec.Role) Config {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	c, err := spec.Parse(name, text, "testdata")
	if err == nil {
		c, err = c.Resolve("")
	}
	if err != nil {
		t.Fatal(err)
	}
	config := Config{
		Cluster: c, Group: &spec.Group{Name: "it", GroupSpec: spec.GroupSpec{Role: role}}, Name: "me", Address: "10.0.0.4",
		APIAddresses: []string{"10.0.0.5"}, Peers: []Peer{{"cp1", "10.0.0.5", "10.244.0.0/24"}},
	}
	if c.Spec.CloudProvider != nil {
		config.CloudConfig = []byte(c.Spec.CloudProvider.Config.Text())
	}
	return config
}

func tasksOf(t *testing.T, config Config, facts Facts, options Options) []task.Task {
	t.Helper()
	m := newMachine(config, facts, options)
	tasks, err := m.build(m.builders()...)
	if err != nil {
		t.Fatal(err)
	}
	return tasks
}

// describe shows each task's fields that are set, and a file's content beneath. The scripts are left out.
func describe(tasks []task.Task) string {
	var text strings.Builder
	for _, each := range tasks {
		var fields map[string]any
		encoded, _ := json.Marshal(each)
		_ = json.Unmarshal(encoded, &fields)
		fmt.Fprint(&text, strings.TrimPrefix(fmt.Sprintf("%T", each), "task."))
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if value := fields[key]; key != "Content" && value != nil && !slices.Contains([]string{"", "false", "0", "[]"}, fmt.Sprint(value)) {
				fmt.Fprintf(&text, " %s=%s", key, strings.ReplaceAll(fmt.Sprint(value), "\n", `\n`))
			}
		}
		text.WriteString("\n")
		if file, ok := each.(task.File); ok && !strings.HasSuffix(file.Content, keeperScript) {
			for line := range strings.Lines(strings.TrimPrefix(file.Content, heading)) {
				text.WriteString(strings.TrimRight("    "+line, " \n") + "\n")
			}
		}
	}
	return text.String()
}

func fileAt(t *testing.T, tasks []task.Task, path string) task.File {
	t.Helper()
	for _, each := range tasks {
		if file, ok := each.(task.File); ok && file.Path == path {
			return file
		}
	}
	t.Fatalf("no task writes %s", path)
	return task.File{}
}

func TestTasksOfEachRoleAndDistribution(t *testing.T) {
	for distribution := range distributions {
		for _, role := range []spec.Role{spec.RoleControlPlane, spec.RoleWorker, spec.RoleEtcd, spec.RoleBastion} {
			tasks := tasksOf(t, configOf(t, "plain", role), factsOf(distribution), Options{})
			golden.Check(t, "plain/"+distribution+"-"+strings.ToLower(string(role))+".txt", describe(tasks))
		}
		tasks := tasksOf(t, configOf(t, "everything", spec.RoleWorker), factsOf(distribution), Options{})
		golden.Check(t, "everything/"+distribution+"-worker.txt", describe(tasks))
	}
}

func TestSecretsAreOnlyInSecretFiles(t *testing.T) {
	var paths []string
	for _, each := range tasksOf(t, configOf(t, "everything", spec.RoleWorker), factsOf("debian"), Options{}) {
		if described := describe([]task.Task{each}); strings.Contains(described, "hush") {
			file, _ := each.(task.File)
			if paths = append(paths, file.Path); !file.Secret || (file.Mode != "" && file.Mode != "0600") {
				t.Errorf("a secret is in %s", described)
			}
		}
	}
	want := []string{proxyFile, "/etc/token", "/etc/containerd/config.toml", CloudConfigPath, "/etc/lazuli/hooks/awkward.env"}
	if diff := cmp.Diff(want, paths); diff != "" {
		t.Error(diff)
	}
}

func TestANewPeerRestartsNothing(t *testing.T) {
	config := configOf(t, "everything", spec.RoleWorker)
	before := tasksOf(t, config, factsOf("debian"), Options{})
	config.Peers = append(config.Peers, Peer{"new", "10.0.0.9", "10.244.9.0/24"})
	var changed []string
	for _, each := range tasksOf(t, config, factsOf("debian"), Options{}) {
		if file, ok := each.(task.File); ok && file.Content != fileAt(t, before, file.Path).Content {
			changed = append(changed, file.Triggers...)
		}
	}
	if diff := cmp.Diff([]string{"the cluster's firewall rules", "the routes to other nodes' pods"}, changed); diff != "" {
		t.Error(diff)
	}
}

func TestVariations(t *testing.T) {
	for name, c := range map[string]struct {
		change      func(*Config, *Facts, *Options)
		has, hasNot string
	}{
		"a kubelet that is held back": {func(c *Config, _ *Facts, _ *Options) { c.KubeletVersion = "v1.33.4" },
			"AnyPin=true Dir=/usr/local/bin Name=kubelet Triggers=[kubelet.service] Version=1.33.4", "Name=kubeadm Version=1.33.4"},
		"warm": {func(_ *Config, _ *Facts, o *Options) { o.Warm = true }, "Name=kubelet.service Needs=/var/lib/kubelet/config.yaml State=1", "Name=containerd.service State"},
		"a pod network of one's own": {func(c *Config, _ *Facts, _ *Options) { c.Cluster.Spec.Network.Manifest = &spec.Source{} },
			"Name=cni-plugins Shared=true", "MASQUERADE|conf_template|lazuli-routes"},
		"routes of the cloud": {func(c *Config, _ *Facts, _ *Options) { c.Cluster.Spec.Network.Routes = spec.RoutesCloud }, "MASQUERADE", "lazuli-routes"},
		"a range that is not known": {func(c *Config, f *Facts, _ *Options) {
			c.Peers = append(c.Peers, Peer{Name: "kept", Address: "10.0.0.6"}, Peer{Name: "rebuilt", Address: "10.0.0.7"})
			f.Routes = map[string]string{"10.0.0.6": "10.244.6.0/24", "10.0.0.7": "10.244.0.0/24", "10.0.0.8": "10.244.8.0/24"}
		}, "10.244.6.0/24 10.0.0.6", "/24 10.0.0.7|/24 10.0.0.8"},
		"kubeadm's sandbox": {func(c *Config, _ *Facts, _ *Options) {
			c.Images = []string{"r.example/not-pause:1", "r.example/pause:9"}
		}, "sandbox = 'r.example/pause:9'", "pause:3"},
		"an existing virtual network": {func(c *Config, _ *Facts, _ *Options) { c.Cluster.Spec.Azure, c.Peers = &spec.Azure{}, nil },
			"-s 10.0.0.0/24 -j ACCEPT|--dport 10250", "--dport 2379"},
		"nothing managed": {func(c *Config, _ *Facts, _ *Options) {
			c.Group.Node = spec.Node{Firewall: spec.Firewall{Managed: new(false)}, NTP: spec.NTP{Managed: new(false)}, Logrotate: new(false)}
		}, "MASQUERADE", "ACCEPT|chrony|logrotate"},
		"no updates on the RPM family": {func(c *Config, f *Facts, _ *Options) { c.Group.Node.Updates, *f = spec.UpdatesOff, factsOf("rocky") },
			"Name=dnf-automatic.timer State=2", "automatic.conf"},
	} {
		config, facts, options := configOf(t, "plain", spec.RoleWorker), factsOf("debian"), Options{}
		c.change(&config, &facts, &options)
		described := describe(tasksOf(t, config, facts, options))
		for words := range strings.SplitSeq(c.has, "|") {
			if !strings.Contains(described, words) {
				t.Errorf("%s: the tasks lack %q", name, words)
			}
		}
		for words := range strings.SplitSeq(c.hasNot, "|") {
			if strings.Contains(described, words) {
				t.Errorf("%s: the tasks have %q", name, words)
			}
		}
	}
}

func TestContainerdConfigFollowsTheReleaseAndTheOverlay(t *testing.T) {
	const old, recent = `[plugins."io.containerd.grpc.v1.cri".cni]`, `[plugins."io.containerd.cri.v1.runtime".cni]`
	for _, c := range []struct {
		release, overlay string
		version          int
	}{{"1.6.20", "", 2}, {"2.0.0", "", 3}, {"", "", 2}, {"2.1.0", old, 2}, {"", recent, 3}, {"2.1.0", "version = 2", 2}, {"2.3.0", "version = 4", 4}} {
		config := configOf(t, "plain", spec.RoleWorker)
		config.Cluster.Spec.Assets.Overrides = []spec.AssetOverride{{Name: spec.AssetContainerd, Version: c.release}}
		if c.release == "" {
			config.Group.Node.Containerd.From = spec.FromPackage
		}
		overlaid := strings.HasPrefix(c.overlay, "[")
		if overlaid {
			c.overlay += "\nconf_dir = '/theirs'"
		}
		config.Group.Node.Containerd.Config = &spec.Source{Inline: c.overlay}
		text := fileAt(t, tasksOf(t, config, factsOf("debian"), Options{}), "/etc/containerd/config.toml").Content
		var got struct{ Version int }
		if err := toml.Unmarshal([]byte(text), &got); err != nil || got.Version != c.version ||
			!strings.Contains(text, bridgeTemplate) || strings.Contains(text, cniConfigDir) == overlaid {
			t.Errorf("%+v gives %v and\n%s", c, err, text)
		}
	}
}

func TestPreflight(t *testing.T) {
	kubelet := func(c *Config, keys string) { c.Group.Node.Kubelet.Config = &spec.Source{Inline: keys} }
	cgroupV1 := func(keys string, ignored ...string) func(*Config, *Facts) {
		return func(c *Config, f *Facts) {
			c.Cluster.Spec.KubernetesVersion, c.Cluster.Spec.IgnorePreflightErrors, f.CgroupV2 = "1.35.0", ignored, false
			kubelet(c, keys)
		}
	}
	for _, c := range []struct {
		want   string
		change func(*Config, *Facts)
	}{
		{"", func(*Config, *Facts) {}},
		{`"alpine 3.20" is not supported`, func(_ *Config, f *Facts) { f.Distribution = Distribution{ID: "alpine", Version: "3.20"} }},
		{"use centos 8 or later", func(_ *Config, f *Facts) { f.Distribution = Distribution{ID: "centos", Version: "7"} }},
		{"use ubuntu 20.04 or later", func(_ *Config, f *Facts) { f.Distribution = Distribution{ID: "ubuntu", Version: "18.04"} }},
		{"", func(_ *Config, f *Facts) { f.Distribution = Distribution{ID: "debian"} }},
		{`"riscv64" is not supported|systemd is not running`, func(_ *Config, f *Facts) { f.Architecture, f.Systemd = "riscv64", false }},
		{"which has 10.0.0.4", func(c *Config, _ *Facts) { c.Address = "203.0.113.4" }},
		{"is 5m0s behind", func(_ *Config, f *Facts) { f.ClockSkew = -5 * time.Minute }},
		{"needs 2 CPUs|needs 1700 MiB", func(_ *Config, f *Facts) { f.CPUs, f.MemoryMiB = 1, 900 }},
		{"", func(c *Config, f *Facts) { c.Group.Role, f.CPUs, f.MemoryMiB = spec.RoleWorker, 1, 900 }},
		{"swap is on (/swap.img)", func(_ *Config, f *Facts) { f.Swap = []string{"/swap.img"} }},
		{"", func(c *Config, f *Facts) { f.Swap = []string{"/swap.img"}; kubelet(c, "failSwapOn: false") }},
		{"", func(c *Config, f *Facts) {
			c.Group.Role, f.Swap, f.Controllers = spec.RoleBastion, []string{"/swap.img"}, nil
		}},
		{"cgroup_enable=memory", func(_ *Config, f *Facts) { f.Controllers = []string{"cpu", "cpuset", "pids"} }},
		{"", func(_ *Config, f *Facts) { f.CgroupV2 = false }},
		{"uses cgroup v1", cgroupV1("failCgroupV1: true", "SystemVerification")},
		{"list SystemVerification", cgroupV1("failCgroupV1: false")},
		{"", cgroupV1("failCgroupV1: false", "systemverification")},
		{"87-podman.conflist would be used", func(_ *Config, f *Facts) { f.CNIConfigs = []string{cniConfigDir + "/87-podman.conflist"} }},
		{"", func(_ *Config, f *Facts) { f.CNIConfigs = []string{bridgeConfig, cniConfigDir + "/87-podman.conflist"} }},
		{"far (10.9.0.1) is behind a router", func(c *Config, _ *Facts) { c.Peers = []Peer{{Name: "far", Address: "10.9.0.1"}} }},
		{"has Docker", func(_ *Config, f *Facts) { f.ContainerdUntouched, f.Installed = true, []string{"docker.service"} }},
		{"", func(_ *Config, f *Facts) { f.Installed = []string{"docker.service"} }},
		{"", func(c *Config, f *Facts) {
			c.Group.Node.Containerd.From = spec.FromPackage
			f.ContainerdUntouched, f.Installed, f.ContainerdRoot = true, []string{"docker.service"}, usualContainerdRoot
		}},
		{`put root = "/data" in`, func(_ *Config, f *Facts) { f.ContainerdUntouched, f.ContainerdRoot = true, "/data" }},
		{"", func(c *Config, f *Facts) {
			c.Group.Node.Containerd.Config = &spec.Source{Inline: "root = '/data'"}
			f.ContainerdUntouched, f.ContainerdRoot = true, "/data"
		}},
		{"the volume at /var/lib/etcd holds", func(_ *Config, f *Facts) { f.VitalVolumes = []string{"/var/lib/etcd"} }},
		{"", func(c *Config, f *Facts) {
			c.Group.Node.Volumes, f.VitalVolumes = []spec.Volume{{Path: "/var/lib/etcd", Device: "/dev/sdb"}}, []string{"/var/lib/etcd"}
		}},
		{"needs containerd 2.3, and the release is 2.2.0", func(c *Config, _ *Facts) {
			c.Group.Node.Containerd.Config = &spec.Source{Inline: "version = 4"}
			c.Cluster.Spec.Assets.Overrides = []spec.AssetOverride{{Name: spec.AssetContainerd, Version: "2.2.0"}}
		}},
		{"kept by ntpsec.service", func(c *Config, f *Facts) {
			c.Group.Node.NTP.Servers, f.Enabled = []string{"a"}, []string{"ntpsec.service"}
		}},
		{"acr-credential-provider has no usual URL", func(c *Config, _ *Facts) { c.Group.Node.Kubelet.ACRLogin = new(true) }},
		{"is for containerd 2, and the release is 1.7.0", func(c *Config, _ *Facts) {
			c.Group.Node.Containerd.Config = &spec.Source{Inline: "version = 3"}
			c.Cluster.Spec.Assets.Overrides = []spec.AssetOverride{{Name: spec.AssetContainerd, Version: "1.7.0"}}
		}},
	} {
		config, facts := configOf(t, "plain", spec.RoleControlPlane), factsOf("debian")
		c.change(&config, &facts)
		err := Preflight(config, facts)
		for words := range strings.SplitSeq(c.want, "|") {
			if (err == nil) != (words == "") || !strings.Contains(fmt.Sprint(err), words) {
				t.Errorf("got %v, want %q", err, words)
			}
		}
	}
}

func TestParseFacts(t *testing.T) {
	got := parseFacts(`clock 1100
hostname me
machine aarch64
release ID="rocky"
release ID_LIKE="rhel fedora"
release VERSION_ID='9.4'
systemd yes
libc glibc 2.34
cpus 4
memory MemTotal:        2097152 kB
swap /dev/dm-1    partition 100 0 -2
cgroup1 cpu,cpuacct
cgroup1 memory
address 127.0.0.1/8 65536
address 10.0.0.4/24 1450
address fd00::4
link 10.0.0.0/24 dev eth0 proto kernel src 10.0.0.4
link default dev tun0
route 10.244.1.0/24 10.0.0.5
enabled chronyd.service
containerd-untouched yes
containerd-root root = '/data/containerd/' # moved
vital-volume /var/lib/etcd
`, time.Unix(990, 0), time.Unix(1000, 0))
	want := Facts{
		Hostname: "me", Architecture: spec.ARM64, Distribution: Distribution{"rocky", "9.4", []string{"rhel", "fedora"}}, Systemd: true, Libc: "2.34",
		CPUs: 4, MemoryMiB: 2048, Swap: []string{"/dev/dm-1"}, Controllers: []string{"cpu", "cpuacct", "memory"}, ClockSkew: 100 * time.Second,
		Addresses: []string{"10.0.0.4"}, MTUs: map[string]int{"10.0.0.4": 1450}, OnLink: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")},
		Routes: map[string]string{"10.0.0.5": "10.244.1.0/24"}, Enabled: []string{"chronyd.service"},
		ContainerdUntouched: true, ContainerdRoot: "/data/containerd", VitalVolumes: []string{"/var/lib/etcd"},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Prefix{})); diff != "" {
		t.Error(diff)
	}
	if slow := parseFacts("clock 1000", time.Unix(900, 0), time.Unix(1100, 0)); slow.ClockSkew != 0 {
		t.Errorf("a slow answer counts as a skew of %s", slow.ClockSkew)
	}
}
