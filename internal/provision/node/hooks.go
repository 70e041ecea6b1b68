package node

import (
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

func hookUnit(hook spec.Hook) string { return "lazuli-hook-" + hook.Name + ".service" }

// earlyHooks are those that containerd waits for.
func earlyHooks(m *machine) {
	for _, hook := range m.orderedHooks(true) {
		m.hook(hook, false)
	}
}

// hooks run once containerd does. Those that need the kubelet, or a hook that does, run after it has started.
func hooks(m *machine) {
	late := []string{kubeletUnit}
	for _, hook := range m.orderedHooks(false) {
		isLate := slices.ContainsFunc(hook.Requires, func(unit string) bool { return slices.Contains(late, unit) })
		if isLate {
			late = append(late, hookUnit(hook))
		}
		m.hook(hook, isLate)
	}
}

// orderedHooks returns the hooks that come before containerd, or the others, each after those that it waits for.
func (m *machine) orderedHooks(early bool) []spec.Hook {
	var ordered []spec.Hook
	seen := map[string]bool{}
	var visit func(spec.Hook)
	visit = func(hook spec.Hook) {
		if seen[hook.Name] {
			return
		}
		seen[hook.Name] = true
		for _, other := range m.node.Hooks {
			if slices.Contains(hook.Requires, hookUnit(other)) || slices.Contains(other.Before, hookUnit(hook)) {
				visit(other)
			}
		}
		ordered = append(ordered, hook)
	}
	for _, hook := range m.node.Hooks {
		if slices.Contains(hook.Before, containerdUnit) {
			visit(hook)
		}
	}
	if early {
		return ordered
	}
	ordered = nil
	for _, hook := range m.node.Hooks {
		visit(hook)
	}
	return ordered
}

func (m *machine) hook(hook spec.Hook, late bool) {
	name := hookUnit(hook)
	text := []string{"[Unit]", "Description=Lazuli's hook " + hook.Name, "Wants=network-online.target", "After=network-online.target"}
	if len(hook.Before) > 0 {
		text = append(text, "Before="+strings.Join(hook.Before, " "))
	}
	if len(hook.Requires) > 0 {
		text = append(text, "Requires="+strings.Join(hook.Requires, " "), "After="+strings.Join(hook.Requires, " "))
	}
	for _, volume := range m.node.Volumes {
		text = append(text, "RequiresMountsFor="+quoteWord(volume.Path))
	}
	text = slices.Concat(text, []string{"", "[Service]", "Type=oneshot", "RemainAfterExit=yes"}, m.proxySetting())
	if len(hook.Env) > 0 {
		// Any user may read a unit's Environment.
		environment := task.File{Path: configDir + "/hooks/" + hook.Name + ".env", Content: heading, Secret: true, Triggers: []string{name}}
		for _, v := range hook.Env {
			environment.Content += lines(variable(v.Name, v.Value.Text()))
		}
		m.add(environment)
		text = append(text, "EnvironmentFile="+environment.Path)
	}
	// systemd would give a meaning to the program's first character, such as - or +.
	text = append(text, "ExecStart=/usr/bin/env --"+quoteArgs(hook.Command), "", "[Install]", "WantedBy=multi-user.target")

	unit := task.Unit{Name: name, OneShot: true, Late: late}
	if late && m.warm {
		unit.State = task.Enabled
	}
	m.add(unitFile(name, text...), unit)
}
