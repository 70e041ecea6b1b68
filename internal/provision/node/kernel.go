package node

import (
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// sysctlFile sorts after 99-sysctl.conf, where hardened images turn forwarding off.
const sysctlFile = "/etc/sysctl.d/99-zz-lazuli.conf"

func modules(m *machine) {
	var names []string
	if m.runsKubelet() {
		names = append(names, "overlay")
	}
	if m.isNode() {
		names = append(names, "br_netfilter")
	}
	for _, name := range m.node.KernelModules {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return
	}
	m.add(task.File{Path: "/etc/modules-load.d/lazuli.conf", Content: heading + lines(names...)})
	for _, name := range names {
		m.add(task.Module{Name: name})
	}
}

func sysctls(m *machine) {
	var settings []task.Sysctl
	if m.isNode() {
		for _, name := range []string{"net.ipv4.ip_forward", "net.bridge.bridge-nf-call-iptables"} {
			if !slices.ContainsFunc(m.node.Sysctls, func(s spec.Sysctl) bool { return s.Name == name }) {
				settings = append(settings, task.Sysctl{Name: name, Value: "1"})
			}
		}
	}
	for _, setting := range m.node.Sysctls {
		settings = append(settings, task.Sysctl{Name: setting.Name, Value: setting.Value, Restore: true})
	}
	if len(settings) == 0 {
		return
	}
	var content []string
	for _, setting := range settings {
		content = append(content, setting.Name+" = "+setting.Value)
		m.add(setting)
	}
	m.add(task.File{Path: sysctlFile, Content: heading + lines(content...)})
}
