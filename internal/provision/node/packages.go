package node

import (
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// packages has all concerns' packages in one task, since each run of a package manager takes seconds.
func packages(m *machine) {
	var needed []string
	if m.runsKubelet() {
		needed = m.kubernetesPackages()
	}
	if *m.node.NTP.Managed && m.timeService() == m.chronyUnit() {
		needed = append(needed, "chrony")
	}
	if m.node.Updates == spec.UpdatesSecurity {
		needed = append(needed, m.byFamily("unattended-upgrades", "dnf-automatic"))
	}
	m.add(task.Packages{Manager: m.facts.Distribution.manager(), Needed: needed, Extra: m.node.Packages, Environment: m.proxyEnvironment()})
}

func (m *machine) kubernetesPackages() []string {
	needed := []string{"ca-certificates", "iptables", "kmod", m.byFamily("iproute2", "iproute")}
	if !atLeast(m.Cluster.Spec.KubernetesVersion, "1.32") {
		// Until then kubeadm insists on it.
		needed = append(needed, m.byFamily("conntrack", "conntrack-tools"))
	}
	if m.facts.SELinux && m.facts.Distribution.manager() == task.DNF {
		// Debian and Azure Linux have no such package. Their base policy covers containers.
		needed = append(needed, "container-selinux")
	}
	if m.node.Containerd.From == spec.FromPackage {
		needed = append(needed, "containerd", "runc")
	}
	if *m.node.Logrotate {
		needed = append(needed, "logrotate")
	}
	return append(needed, m.nvidiaPackages()...)
}

func (m *machine) byFamily(debian, rpm string) string {
	if m.facts.Distribution.isDebian() {
		return debian
	}
	return rpm
}
