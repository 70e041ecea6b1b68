package task

import (
	"slices"
	"strings"
)

// Module is a kernel module that is loaded now. It stays loaded when the task goes.
type Module struct{ Name string }

func (m Module) probe() call { return call{"probe_module", m.Name} }

func (m Module) decide(found string, p *plan) error { //nolint:unparam // The signature is Task's.
	if found == absent {
		p.add(step{stage: stageWrite, what: "load the kernel module " + m.Name, call: call{"modprobe", "--", m.Name}})
	}
	return nil
}

// Sysctl is the present value of a kernel setting.
type Sysctl struct {
	Name, Value string
	// Restore sets the earlier value again when the task goes.
	Restore bool
}

// sysctlPath follows sysctl(8): in a name whose first separator is a dot, a slash stands for a dot.
func sysctlPath(name string) string {
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
		name = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	return "/proc/sys/" + name
}

func (s Sysctl) probe() call { return call{"probe_sysctl", sysctlPath(s.Name)} }

func (s Sysctl) decide(found string, p *plan) error {
	differs := !slices.Equal(strings.Fields(found), strings.Fields(s.Value))
	if _, known := p.previous(kindSysctl, s.Name); known || (differs && s.Restore) {
		p.keep(entry{Kind: kindSysctl, Name: s.Name, Before: strings.Join(strings.Fields(found), " ")})
	}
	if differs {
		p.add(step{stage: stageWrite, what: "set " + s.Name + " to " + s.Value, call: call{"set_sysctl", sysctlPath(s.Name), s.Value}})
	}
	return nil
}
