package node

import (
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const networkdUnit = "systemd-networkd.service"

// networkd keeps systemd-networkd from deleting the pod network's routes and rules when an update restarts it.
// That start reads the file, so none is needed now.
func networkd(m *machine) {
	if m.isNode() && slices.Contains(m.facts.Enabled, networkdUnit) {
		m.add(task.File{
			Path:    "/etc/systemd/networkd.conf.d/lazuli.conf",
			Content: heading + lines("[Network]", "ManageForeignRoutes=no", "ManageForeignRoutingPolicyRules=no"),
		})
	}
}
