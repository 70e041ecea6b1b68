package node

import (
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

func tools(m *machine) {
	wants := func(tool spec.Tool) bool { return slices.Contains(m.node.Tools, tool) }
	m.add(m.programs(spec.AssetKubeadm, BinDir))
	if m.Group.Role == spec.RoleControlPlane || wants(spec.ToolKubectl) {
		m.add(m.programs(spec.AssetKubectl, BinDir))
	}
	if m.Group.Role == spec.RoleControlPlane {
		m.add(task.Link{Path: "/root/.kube/config", Target: "/etc/kubernetes/admin.conf"})
	}
	// Before 1.31, kubeadm talks to containerd through crictl.
	if wants(spec.ToolCrictl) || m.hasRegistryLogins() || !atLeast(m.Cluster.Spec.KubernetesVersion, "1.31") {
		m.add(
			m.programs(spec.AssetCrictl, BinDir, "crictl"),
			task.File{Path: "/etc/crictl.yaml", Content: heading + lines("runtime-endpoint: unix://"+CRISocket, "image-endpoint: unix://"+CRISocket)},
		)
	}
	if wants(spec.ToolNerdctl) {
		m.add(
			m.programs(spec.AssetNerdctl, BinDir, "nerdctl"),
			task.File{Path: "/etc/nerdctl/nerdctl.toml", Content: heading + lines(`namespace = "k8s.io"`, `cni_netconfpath = "/etc/nerdctl/net.d"`)},
		)
	}
}
