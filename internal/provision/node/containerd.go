package node

import (
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// stopContainers ends what would outlive containerd. Other namespaces are not Kubernetes'.
const stopContainers = `systemctl --quiet is-active containerd.service || exit 0
for id in $(ctr -n k8s.io tasks list --quiet); do ctr -n k8s.io tasks delete --force "$id" || true; done
for id in $(ctr -n k8s.io containers list --quiet); do ctr -n k8s.io containers delete "$id" || true; done`

func containerd(m *machine) {
	if m.node.Containerd.From == spec.FromRelease {
		containerdRelease(m)
	}
	if setting := m.proxySetting(); setting != nil {
		m.add(dropIn(containerdUnit, "20-lazuli-proxy", append([]string{"[Service]"}, setting...)...))
	}
	containerdConfig(m)
	registries(m)
	m.add(
		task.Unit{Name: containerdUnit},
		task.Command{Name: "the containers of Kubernetes", Undo: []string{"sh", "-c", stopContainers}},
	)
}

func containerdRelease(m *machine) {
	daemon := m.programs(spec.AssetContainerd, BinDir, "containerd", "containerd-shim-runc-v2", "ctr")
	daemon.Triggers = []string{containerdUnit}
	m.add(daemon, m.programs(spec.AssetRunc, "/usr/local/sbin"), unitFile(containerdUnit,
		"[Unit]",
		"Description=containerd",
		"After=network.target dbus.service",
		"",
		"[Service]",
		"Type=notify",
		"ExecStart="+BinDir+"/containerd",
		"Restart=always",
		"RestartSec=2",
		"# Containers run on while it restarts.",
		"Delegate=yes",
		"KillMode=process",
		"TasksMax=infinity",
		"LimitNPROC=infinity",
		"LimitNOFILE=1048576",
		"OOMScoreAdjust=-999",
		"",
		"[Install]",
		"WantedBy=multi-user.target",
	))
}

func (m *machine) hasRegistryLogins() bool {
	return slices.ContainsFunc(m.node.Containerd.Registries, func(r spec.Registry) bool { return r.Password != nil })
}
