package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const timesyncdUnit = "systemd-timesyncd.service"

func (m *machine) chronyUnit() string { return m.byFamily("chrony.service", "chronyd.service") }

// timeService returns the unit that keeps the clock, or the one that could, or else chrony's.
func (m *machine) timeService() string {
	candidates := []string{m.chronyUnit(), "ntpsec.service", "ntp.service", "ntpd.service", timesyncdUnit}
	for _, found := range [][]string{m.facts.Enabled, m.facts.Installed} {
		if i := slices.IndexFunc(candidates, func(unit string) bool { return slices.Contains(found, unit) }); i >= 0 {
			return candidates[i]
		}
	}
	return m.chronyUnit()
}

func ntp(m *machine) {
	if !*m.node.NTP.Managed {
		return
	}
	unit, servers := m.timeService(), m.node.NTP.Servers
	switch {
	case len(servers) == 0:
	case unit == timesyncdUnit:
		// The empty line forgets the servers of other files.
		content := lines("[Time]", "NTP=", "NTP="+strings.Join(servers, " "), "FallbackNTP=")
		m.add(task.File{Path: "/etc/systemd/timesyncd.conf.d/lazuli.conf", Content: heading + content, Triggers: []string{unit}})
	case unit == m.chronyUnit():
		var sources []string
		for _, server := range servers {
			sources = append(sources, "server "+server+" iburst")
		}
		content := heading + lines(sources...) + lines("driftfile /var/lib/chrony/"+m.byFamily("chrony.drift", "drift"), "makestep 1 3", "rtcsync")
		m.add(task.File{Path: m.byFamily("/etc/chrony/chrony.conf", "/etc/chrony.conf"), Content: content, Triggers: []string{unit}})
	default:
		m.fail(fmt.Errorf("the clock is kept by %s, whose servers Lazuli does not set; install chrony in its place, or remove node.ntp.servers", unit))
	}
	m.add(task.Unit{Name: unit, System: true})
}
