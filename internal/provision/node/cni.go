package node

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const (
	cniBinDir      = "/opt/cni/bin"
	cniConfigDir   = "/etc/cni/net.d"
	bridgeTemplate = configDir + "/pod-bridge.tmpl"
	// bridgeConfig is what containerd makes of the template, once the kubelet tells it the Node's range.
	bridgeConfig = cniConfigDir + "/10-containerd-net.conflist"
	defaultMTU   = 1500

	bridgeNetwork = `{
  "cniVersion": "1.0.0",
  "name": "lazuli",
  "plugins": [
    {
      "type": "bridge",
      "bridge": "cni0",
      "mtu": %d,
      "isGateway": true,
      "hairpinMode": true,
      "ipMasq": false,
      "ipam": {"type": "host-local", "ranges": [[{"subnet": "{{.PodCIDR}}"}]], "routes": [{"dst": "0.0.0.0/0"}]}
    },
    {"type": "portmap", "capabilities": {"portMappings": true}}
  ]
}
`
	// Only a config that came from the template is Lazuli's to delete.
	forgetBridge = `! grep -qs '"name": "lazuli"' "$0" || rm -f "$0"`
	removeBridge = `grep -qs '"name": "lazuli"' "$0" || exit 0; ip link delete cni0 2>/dev/null; rm -rf /var/lib/cni/networks/lazuli "$0"`
)

func podBridge(m *machine) {
	if !m.hasBridge() {
		return
	}
	const name = "the pod bridge"
	m.add(
		task.File{
			Path: bridgeTemplate, Content: fmt.Sprintf(bridgeNetwork, cmp.Or(m.facts.MTUs[m.Address], defaultMTU)),
			Triggers: []string{name, containerdUnit, kubeletUnit},
		},
		task.Command{
			Name: name, What: "have containerd configure the pod bridge",
			Run: []string{"sh", "-c", forgetBridge, bridgeConfig}, Undo: []string{"sh", "-c", removeBridge, bridgeConfig},
		},
	)
}

func cniPlugins(m *machine) {
	switch {
	case m.hasBridge() && !slices.Contains(m.node.Tools, spec.ToolNerdctl):
		m.add(m.programs(spec.AssetCNI, cniBinDir, "bridge", "host-local", "loopback", "portmap"))
	case m.isNode():
		// A pod network may need any of them, and some replace a few with their own builds.
		plugins := m.programs(spec.AssetCNI, cniBinDir)
		plugins.Shared = !m.hasBridge()
		m.add(plugins)
	}
}
