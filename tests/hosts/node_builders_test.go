//go:build hosts && linux

package hosts

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

const (
	awkwardText = "it's \"quoted\" \\n 100%h $HOME ${HOME} $(touch /tmp/ran) `touch /tmp/ran` ;\n# second line\\"
	nodeSecret  = "s3cret-of-the-test"

	// Stands in for kubeadm, so that the kubelet runs static pods with no API server.
	standInKubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /etc/kubernetes/manifests
podCIDR: 10.244.1.0/24
address: 127.0.0.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
`
	webPod = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"},
"spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "web", "image": "localhost/workload:1"}]}}`
)

// everything turns on each builder that a lab's host can run.
func (r *nodeRig) everything() (peer string) {
	peer = netip.MustParseAddr(r.machine.Address).Next().String()
	r.config.APIAddresses, r.config.Peers = []string{peer}, []node.Peer{{Name: "other", Address: peer, PodCIDR: "10.244.2.0/24"}}
	r.config.CloudConfig = []byte(`{"aadClientId": "id", "aadClientSecret": "` + nodeSecret + `"}`)

	s := &r.spec.Spec
	s.CloudProvider = &spec.CloudProvider{
		Image: "localhost/never-pulled:1", Config: &spec.Source{Inline: string(r.config.CloudConfig)}, MetadataEndpoint: "http://127.0.0.1:9",
	}
	s.Network.Routes, s.Node.Kubelet.ACRLogin = spec.RoutesStatic, new(true)
	r.Must(r.PublishProgram(r.t.Context(), r.spec, spec.AssetACR))
	r.UseReleases(r.spec, r.Versions.Containerd2)
	s.Assets.Overrides = append(s.Assets.Overrides,
		spec.AssetOverride{Name: spec.AssetCrictl, Version: r.Versions.Crictl}, spec.AssetOverride{Name: spec.AssetNerdctl, Version: r.Versions.Nerdctl})
	n := &s.Node
	n.Kubelet.ExtraArgs = []spec.Arg{{Name: "kubeconfig"}, {Name: "bootstrap-kubeconfig"}, {Name: "provider-id", Value: awkwardLine}}
	n.Kubelet.Config.Inline += "maxPods: 42\n"
	n.Tools = []spec.Tool{spec.ToolCrictl, spec.ToolNerdctl, spec.ToolKubectl}
	n.Packages = []string{"jq"}
	n.Directories = []spec.Directory{{Path: "/srv/made/deep", Mode: "2750"}}
	n.Files = []spec.File{
		{Path: "/etc/demo/it's $(here)", Content: spec.Source{Inline: awkwardText}},
		{Path: "/etc/demo/secret", Content: spec.Source{Inline: nodeSecret}, Secret: true},
		{Path: "/etc/issue", Content: spec.Source{Inline: "ours\n"}},
		{Path: "/usr/local/bin/note", Mode: "0755", Content: spec.Source{Inline: "#!/bin/sh\nprintf %s \"$1\" >/run/arg\nprintf %s \"$VALUE\" >/run/env\necho >>/run/runs\n"}},
	}
	n.Hooks = []spec.Hook{
		{Name: "note", Command: []string{"/usr/local/bin/note", awkwardText}, Before: []string{"kubelet.service"},
			Env: []spec.EnvVar{{Name: "VALUE", Value: spec.Source{Inline: awkwardText + nodeSecret}}}},
		{Name: "first", Command: []string{"sh", "-c", "! systemctl --quiet is-active containerd"}, Before: []string{"containerd.service"}},
	}
	n.StaticPods = []spec.StaticPod{{Name: "web", Manifest: spec.Source{Inline: webPod}}}
	n.HostAliases = []spec.HostAlias{{Address: "192.0.2.7", Names: []string{"db.example", "db"}}}
	n.Sysctls = []spec.Sysctl{{Name: "net.core.somaxconn", Value: "1234"}, {Name: "net.ipv4.ip_local_port_range", Value: "20000 29999"}}
	n.KernelModules = []string{"nf_conntrack"}
	n.NTP.Servers = []string{peer}
	n.Updates = spec.UpdatesSecurity
	return peer
}

const awkwardLine = `a "b" 'c' %h $HOME $(id) \`

func (r *nodeRig) everythingHolds(peer string) {
	r.t.Helper()
	r.await("curl -sf -m 2 http://$(ls /var/lib/cni/networks/lazuli | grep ^10 | sort -V | tail -n 1):8080 | grep web-")
	r.await("chronyc -n sources | grep " + peer)
	r.holds(
		"systemctl is-active containerd && systemctl is-active kubelet && systemctl is-active lazuli-routes && systemctl is-active lazuli-firewall",
		"ctr version | grep -c "+strings.TrimPrefix(r.Versions.Containerd2, "v")+" | grep 2",
		"kubeadm version && kubectl version --client && jq --version",
		"crictl ps | grep web", "nerdctl ps | grep web",
		"crictl info | grep -i 'SystemdCgroup.*true'",
		"ip route get 10.244.2.9 | grep 'via "+peer+"'", "ip -4 address show cni0 | grep 10.244.1.1/24",
		"iptables -t nat -C POSTROUTING -j LAZULI-POSTROUTING", "iptables -C LAZULI-INPUT -s "+peer+" -j ACCEPT",
		"getent hosts api.demo.lazuli.internal | grep "+peer, "getent hosts db | grep 192.0.2.7", "getent hosts other", "grep localhost /etc/hosts",
		`[ "$(sysctl -n net.core.somaxconn net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables | xargs)" = "1234 1 1" ]`,
		`[ "$(stat -c %a /srv/made/deep /etc/demo/secret /etc/kubernetes/azure.json | xargs)" = "2750 600 600" ]`,
		"grep -x nf_conntrack /etc/modules-load.d/lazuli.conf",
		`apt-config dump | grep 'Unattended-Upgrade "1"'`, `[ "$(apt-config dump | grep -c Origins-Pattern::)" = 1 ]`,
		"systemctl is-active apt-daily-upgrade.timer && systemctl is-active logrotate.timer",
		`[ "$(wc -l </run/runs)" = 1 ]`, "[ ! -e /tmp/ran ]",
		"! journalctl | grep "+nodeSecret, "! systemctl show 'lazuli-*' | grep "+nodeSecret,
	)
	for path, want := range map[string]string{"/etc/demo/it's $(here)": awkwardText, "/run/arg": awkwardText, "/run/env": awkwardText + nodeSecret} {
		if got, err := r.machine.ReadFile(r.t.Context(), path); string(got) != want {
			r.t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
		}
	}
	args := strings.Split(r.sh("cat /proc/$(systemctl show -p MainPID --value kubelet)/cmdline"), "\x00")
	for _, want := range []string{"--provider-id=" + awkwardLine, "--node-ip=" + r.machine.Address, "--cloud-provider=external",
		"--image-credential-provider-config=/etc/lazuli/credential-providers.yaml"} {
		if !slices.Contains(args, want) {
			r.t.Errorf("the kubelet runs as %q, without %q", args, want)
		}
	}
}

func TestNodeBuilders(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	r := newNodeRig(t, l, l.Boot("w1", lab.HostOptions{}))
	peer := r.everything()
	const ownFiles = "cat /etc/issue /etc/hosts; find /usr/local /opt/cni /srv/made /etc/demo /etc/lazuli /etc/systemd/system/{kubelet,containerd,lazuli}* 2>/dev/null || true"
	original, bare := r.Run(r.machine, "bash", "-c", ownFiles), r.snapshot()

	t.Log("a dry run shows diffs, but no secret, and changes nothing")
	preview, err := r.try(node.Converge, node.Options{DryRun: true})
	r.Must(err)
	shown := fmt.Sprint(preview)
	if strings.Contains(shown, nodeSecret) || !strings.Contains(shown, "+ours") || !strings.Contains(shown, "write /etc/demo/secret") {
		t.Errorf("the preview is:\n%s", shown)
	}
	if r.snapshot() != bare {
		t.Error("the dry run changed files")
	}

	t.Log("a warm machine starts no kubelet")
	r.Must(r.machine.WriteFile(t.Context(), "/var/lib/kubelet/config.yaml", []byte(standInKubeletConfig), 0o644))
	r.do(node.Converge, node.Options{Warm: true})
	t.Logf("the first run took %d round trips", r.trips.Load())
	r.holds("! systemctl is-active kubelet", "crictl images | grep workload")
	r.changes("start kubelet.service")
	r.everythingHolds(peer)
	r.holds("echo line >/var/log/kubernetes/a.log; logrotate -f /etc/logrotate.d/lazuli; zgrep line /var/log/kubernetes/a.log.1.gz",
		"curl -sk https://127.0.0.1:10250/configz | grep '\"maxPods\":42'")

	t.Log("a second run changes nothing")
	files, started := r.snapshot(), r.invocations()
	r.changes()
	if r.trips.Load() != 1 || r.snapshot() != files || r.invocations() != started {
		t.Errorf("it took %d round trips, or touched a file or a unit", r.trips.Load())
	}

	t.Log("drift is repaired")
	r.sh(`systemctl stop lazuli-routes lazuli-firewall; ip route delete 10.244.2.0/24; iptables -F LAZULI-INPUT; sysctl -w net.core.somaxconn=9
chmod 644 /etc/demo/secret; echo theirs >/etc/issue; sed -i /db.example/d /etc/hosts; echo '192.0.2.9 kept' >>/etc/hosts
rmdir /srv/made/deep; echo >>/usr/local/bin/crictl; touch /usr/local/bin/kubelet; ctr -n k8s.io images rm localhost/workload:1; dpkg --remove jq`)
	r.changes("start lazuli-routes.service", "start lazuli-firewall.service", "set the routes to other nodes' pods", "set the cluster's firewall rules",
		"set net.core.somaxconn to 1234", "give /etc/demo/secret to root, with the mode 600", "write /etc/issue", "write Lazuli's lines in /etc/hosts",
		"make the folder /srv/made/deep", "install crictl "+strings.TrimPrefix(r.Versions.Crictl, "v"), "load the images of workload.tar", "install the packages jq")
	r.holds("getent hosts kept; sed /kept/d /etc/hosts >/run/hosts; cat /run/hosts >/etc/hosts")
	if r.invocations() != started {
		t.Error("a unit was restarted, though none of its inputs changed")
	}

	t.Log("a restart is made up for after a run that failed before it")
	n := &r.spec.Spec.Node
	n.Kubelet.Config.Inline += "podPidsLimit: 500\n"
	n.Hooks = append(n.Hooks, spec.Hook{Name: "broken", Command: []string{"sh", "-c", "echo the reason; exit 3"}})
	if _, err := r.try(node.Converge, node.Options{}); err == nil || !strings.Contains(err.Error(), "the reason") || r.invocations() != started {
		t.Errorf("a failing hook gives %v, or does not stop the run", err)
	}
	n.Hooks = n.Hooks[:2]
	r.changes("stop and disable lazuli-hook-broken.service", "remove /etc/systemd/system/lazuli-hook-broken.service", "restart kubelet.service")

	t.Log("routes follow the peers, and come back by themselves")
	r.config.Peers[0].PodCIDR = ""
	r.changes()
	r.config.Peers[0].PodCIDR = "10.244.3.0/24"
	r.do(node.ConvergeRoutes, node.Options{})
	r.holds("ip route show 10.244.3.0/24 | grep via", "! ip route show 10.244.2.0/24 | grep via")
	r.config.Peers[0].PodCIDR = "10.244.2.0/24"
	r.do(node.ConvergeRoutes, node.Options{})
	r.sh("ip route delete 10.244.2.0/24; iptables -t nat -F POSTROUTING")
	r.await("ip route show 10.244.2.0/24 | grep via; iptables -t nat -C POSTROUTING -j LAZULI-POSTROUTING")

	t.Log("all of it outlasts a reboot")
	r.Must(r.machine.Reboot(t.Context()))
	r.everythingHolds(peer)
	r.changes()

	t.Log("what leaves the spec leaves the host")
	n.Packages, n.NTP.Servers, n.Sysctls, n.Updates = nil, nil, nil, spec.UpdatesOff
	r.converge()
	r.holds("! command -v jq", "grep ^pool /etc/chrony/chrony.conf", "! chronyc -n sources | grep "+peer,
		`[ "$(sysctl -n net.core.somaxconn)" != 1234 ]`, `apt-config dump | grep 'Unattended-Upgrade "0"'`)

	r.remove()
	r.holds("! pgrep -x kubelet", "! pgrep containerd", "! pgrep httpd", "! ip link show cni0", "! iptables-save | grep LAZULI", "! ip route | grep 10.244",
		"[ ! -e /var/lib/lazuli ]", "! systemctl list-units --all | grep lazuli", "! find /etc/systemd/system -xtype l | grep .", "systemctl is-active chrony")
	if now := r.Run(r.machine, "bash", "-c", ownFiles); now != original {
		t.Errorf("after Remove the host has\n%s\nand at first it had\n%s", now, original)
	}
	if again := r.remove(); len(again) > 0 {
		t.Errorf("a second Remove changed %q", again)
	}
}
