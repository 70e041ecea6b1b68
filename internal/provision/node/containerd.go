package node

import (
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// stopContainers ends what would outlive containerd. Other namespaces are not Kubernetes'. containerd clears up
// after a task that has ended; 'tasks delete --force' would wait for ever on one that it fails to end.
// A shim that lost the race with that clearing up would stay for ever, with nothing to look after.
const stopContainers = `systemctl --quiet is-active containerd.service || exit 0
k8s() { timeout 10 ctr --namespace k8s.io "$@"; }
for id in $(k8s tasks list --quiet); do k8s tasks kill --signal KILL "$id"; done
for _ in $(seq 50); do [ -n "$(k8s tasks list --quiet)" ] || break; sleep 0.2; done
for id in $(k8s containers list --quiet); do k8s containers delete "$id"; done
group=$(systemctl show --property ControlGroup --value containerd.service)
for file in $(grep -ls ":$group\$" /proc/[0-9]*/cgroup); do
	process=${file%/*}
	if tr '\0' ' ' <"$process/cmdline" | grep -qF ' -namespace k8s.io '; then kill -KILL "${process##*/}"; fi
done
exit 0`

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
