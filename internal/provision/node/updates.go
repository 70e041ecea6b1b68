package node

import (
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// aptUpdatesFile sorts after the files of unattended-upgrades.
const aptUpdatesFile = "/etc/apt/apt.conf.d/99lazuli-updates"

func updates(m *machine) {
	debian := m.facts.Distribution.isDebian()
	switch policy := m.node.Updates; {
	case policy == spec.UpdatesOff && debian:
		m.add(task.File{Path: aptUpdatesFile, Content: heading + lines(`APT::Periodic::Unattended-Upgrade "0";`)})
	case policy == spec.UpdatesOff:
		for _, timer := range []string{"dnf-automatic.timer", "dnf-automatic-install.timer", "dnf5-automatic.timer"} {
			m.add(task.Unit{Name: timer, State: task.Stopped})
		}
	case policy == spec.UpdatesSecurity && debian:
		aptSecurityUpdates(m)
	case policy == spec.UpdatesSecurity:
		dnfSecurityUpdates(m)
	}
}

func aptSecurityUpdates(m *machine) {
	settings := []string{
		`APT::Periodic::Enable "1";`,
		`APT::Periodic::Update-Package-Lists "1";`,
		`APT::Periodic::Unattended-Upgrade "1";`,
		`Unattended-Upgrade::Automatic-Reboot "false";`,
	}
	if m.facts.Distribution.ID == "debian" {
		// Unlike Ubuntu's, Debian's default takes point releases too.
		settings = append(settings, "#clear Unattended-Upgrade::Origins-Pattern;",
			`Unattended-Upgrade::Origins-Pattern { "origin=Debian,codename=${distro_codename}-security,label=Debian-Security"; };`)
	}
	m.add(task.File{Path: aptUpdatesFile, Content: heading + lines(settings...)})
	m.updateTimer("apt-daily")
	m.updateTimer("apt-daily-upgrade")
}

func dnfSecurityUpdates(m *machine) {
	d, kind, name := m.facts.Distribution, "security", "dnf-automatic"
	if d.manager() == task.TDNF {
		// Azure Linux does not mark its updates, so "security" would take none.
		kind = "default"
	}
	if d.ID == "fedora" && atLeast(d.Version+".0", "41.0") {
		name = "dnf5-automatic"
	}
	settings := lines("[commands]", "upgrade_type = "+kind, "download_updates = yes", "apply_updates = yes")
	m.add(task.File{Path: "/etc/dnf/automatic.conf", Content: heading + settings})
	m.updateTimer(name)
}

func (m *machine) updateTimer(name string) {
	if setting := m.proxySetting(); setting != nil {
		file := dropIn(name+".service", "lazuli-proxy", append([]string{"[Service]"}, setting...)...)
		// A restart would cut an update short.
		file.Triggers = nil
		m.add(file)
	}
	m.add(task.Unit{Name: name + ".timer", System: m.facts.Distribution.isDebian()})
}
