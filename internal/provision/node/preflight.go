package node

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// kubeadm refuses a smaller control plane, but only once all is installed.
	minControlPlaneCPUs      = 2
	minControlPlaneMemoryMiB = 1700

	maxClockSkew = time.Minute

	usualContainerdRoot = "/var/lib/containerd"
)

// Preflight returns all the reasons why a machine cannot be what the config says.
func Preflight(config Config, facts Facts) error {
	m := newMachine(config, facts, Options{})
	if _, err := m.build(checkSystem); err != nil {
		// The other checks would only guess.
		return err
	}
	checks := []builder{checkAddress, checkClock}
	if m.runsKubelet() {
		checks = append(checks, checkSize, checkSwap, checkCgroups, checkContainerd, checkPodNetwork)
	}
	// Builders find what is wrong with the settings on this very machine.
	_, err := m.build(append(checks, m.builders()...)...)
	return err
}

func checkSystem(m *machine) {
	d := m.facts.Distribution
	if oldest, old := d.tooOld(); old {
		m.fail(fmt.Errorf("%s is too old; use %s %s or later", d, d.ID, oldest))
	} else if d.manager() == "" {
		m.fail(fmt.Errorf("the distribution %q is not supported; use Debian, Ubuntu, Azure Linux, or one of the Red Hat family", d))
	}
	if arch := m.facts.Architecture; arch != spec.AMD64 && arch != spec.ARM64 {
		m.fail(fmt.Errorf("the architecture %q is not supported; use an amd64 or arm64 machine", arch))
	}
	if !m.facts.Systemd {
		m.fail(errors.New("systemd is not running; use a machine that boots with it"))
	}
}

func checkAddress(m *machine) {
	if m.Address != "" && !slices.Contains(m.facts.Addresses, m.Address) {
		m.fail(fmt.Errorf("the address %s is on no interface of the host, which has %s; give one of those as address, and the one for SSH as sshAddress",
			m.Address, cmp.Or(strings.Join(m.facts.Addresses, ", "), "none")))
	}
}

func checkClock(m *machine) {
	if skew := m.facts.ClockSkew; skew.Abs() > maxClockSkew {
		side := "ahead of"
		if skew < 0 {
			side = "behind"
		}
		m.fail(fmt.Errorf("the host's clock is %s %s the one where lazuli runs, so new certificates would be refused; set the wrong one, such as with 'chronyc makestep' or 'date -s'",
			skew.Abs().Round(time.Second), side))
	}
}

func checkSize(m *machine) {
	if m.Group.Role != spec.RoleControlPlane {
		return
	}
	if m.facts.CPUs < minControlPlaneCPUs {
		m.fail(fmt.Errorf("a control plane needs %d CPUs, and the host has %d; use a larger machine", minControlPlaneCPUs, m.facts.CPUs))
	}
	if m.facts.MemoryMiB < minControlPlaneMemoryMiB {
		m.fail(fmt.Errorf("a control plane needs %d MiB of memory, and the host has %d; use a larger machine", minControlPlaneMemoryMiB, m.facts.MemoryMiB))
	}
}

func checkSwap(m *machine) {
	if len(m.facts.Swap) > 0 && !m.kubeletTurnsOff("failSwapOn", "fail-swap-on") {
		m.fail(fmt.Errorf("swap is on (%s), so the kubelet would not start; run 'swapoff -a' and take it out of /etc/fstab, or set failSwapOn: false in node.kubelet.config",
			strings.Join(m.facts.Swap, ", ")))
	}
}

func checkCgroups(m *machine) {
	for _, controller := range []string{"cpu", "cpuset", "memory", "pids"} {
		if !slices.Contains(m.facts.Controllers, controller) {
			m.fail(fmt.Errorf("the cgroup controller %[1]s is off; boot with cgroup_enable=%[1]s, or delegate it to this container", controller))
		}
	}
	if m.facts.CgroupV2 || !atLeast(m.Cluster.Spec.KubernetesVersion, "1.35") {
		return
	}
	kubeadmAllows := slices.ContainsFunc(m.Cluster.Spec.IgnorePreflightErrors, func(check string) bool {
		return strings.EqualFold(check, "SystemVerification") || strings.EqualFold(check, "all")
	})
	if !kubeadmAllows || !m.kubeletTurnsOff("failCgroupV1", "fail-cgroupv1") {
		m.fail(errors.New("the host uses cgroup v1, which kubeadm and the kubelet refuse from 1.35 on; boot with systemd.unified_cgroup_hierarchy=1, " +
			"or both set failCgroupV1: false in node.kubelet.config and list SystemVerification in ignorePreflightErrors"))
	}
}

// checkContainerd looks after those who use the host's containerd already.
func checkContainerd(m *machine) {
	if !m.facts.ContainerdUntouched {
		return
	}
	if m.node.Containerd.From == spec.FromRelease && slices.Contains(m.facts.Installed, "docker.service") {
		m.fail(errors.New("the host has Docker, whose containerd and runc would be replaced; set node.containerd.from: Package to share them, or uninstall Docker"))
	}
	if root := m.facts.ContainerdRoot; root != "" && root != usualContainerdRoot && containerdRoot(m.node.Containerd.Config.Text()) == "" {
		m.fail(fmt.Errorf("/etc/containerd/config.toml keeps images and containers in %[1]s, and Lazuli's config would lose sight of them; put root = %[1]q in node.containerd.config, or move that file away", root))
	}
}

func checkPodNetwork(m *machine) {
	if m.hasBridge() && len(m.facts.CNIConfigs) > 0 && !slices.Contains(m.facts.CNIConfigs, bridgeConfig) {
		// containerd fills in the template only while it has no network.
		m.fail(fmt.Errorf("%s would be used in place of the pod bridge; move it away, or give your own pod network as spec.network.manifest",
			strings.Join(m.facts.CNIConfigs, ", ")))
	}
	if !m.hasStaticRoutes() || len(m.facts.OnLink) == 0 {
		return
	}
	for _, peer := range m.Peers {
		address, err := netip.ParseAddr(peer.Address)
		if err == nil && !m.isEtcdHost(peer.Name) && !slices.ContainsFunc(m.facts.OnLink, func(p netip.Prefix) bool { return p.Contains(address) }) {
			m.fail(fmt.Errorf("%s (%s) is behind a router, which would not know the way to its pods; put all nodes on one network, or give an overlay network as spec.network.manifest",
				peer.Name, peer.Address))
		}
	}
}

func (m *machine) isEtcdHost(name string) bool {
	return slices.ContainsFunc(m.Cluster.GroupsOf(spec.RoleEtcd), func(group *spec.Group) bool {
		return slices.ContainsFunc(group.Hosts, func(h spec.Host) bool { return h.Name == name })
	})
}
