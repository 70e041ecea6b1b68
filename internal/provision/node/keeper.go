package node

import (
	_ "embed"

	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

var (
	//go:embed scripts/routes.sh
	routesScript string
	//go:embed scripts/firewall.sh
	firewallScript string
	//go:embed scripts/keeper.sh
	keeperScript string
)

// keeper adds a service that holds some of the kernel's state to the file configDir/NAME. Applying it once at boot
// would not do: systemd-networkd drops routes that it did not make, and a firewall that reloads drops rules.
func (m *machine) keeper(name, description, functions string, state []string) {
	script, unit := "/usr/local/lib/lazuli/"+name, "lazuli-"+name+".service"
	run := func(verb string) []string { return []string{"sh", script, verb} }
	m.add(
		task.File{Path: configDir + "/" + name, Content: lines(state...), Triggers: []string{description}},
		task.File{Path: script, Content: heading + functions + keeperScript, Triggers: []string{description, unit}},
		unitFile(unit,
			"[Unit]",
			"Description=Keep "+description,
			"Wants=network-online.target",
			"After=network-online.target firewalld.service ufw.service iptables.service nftables.service netfilter-persistent.service",
			"Before="+kubeletUnit,
			"",
			"[Service]",
			"ExecStartPre=-/bin/sh "+script+" apply",
			"ExecStart=/bin/sh "+script+" keep",
			"Restart=always",
			"RestartSec=5",
			"",
			"[Install]",
			"WantedBy=multi-user.target",
		),
		task.Command{Name: description, What: "set " + description, Run: run("apply"), Check: run("check"), Undo: undoScript(script)},
		task.Unit{Name: unit},
	)
}

// undoScript allows for a run that was cut off before it wrote the script.
func undoScript(script string) []string {
	return []string{"sh", "-c", `[ ! -e "$0" ] || sh "$0" remove`, script}
}
