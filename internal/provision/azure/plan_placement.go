package azure

import (
	"cmp"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// placement is a single VM, made or to be made.
type placement struct {
	group      *spec.Group
	name, zone string
	withdrawn  bool
}

// possibleNames are those that a group's VMs have, or would take even if all were replaced at once.
// Those that it has had come first, so that etcd's member and the Node of a destroyed one are replaced and not left.
func (l *layout) possibleNames(group *spec.Group, inv *inventory, remembered []string) []string {
	var names []string
	add := func(name string) {
		if l.isVMName(group, name) && !containsFold(inv.foreign, name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range remembered {
		add(name)
	}
	for _, m := range inv.of(group) {
		add(m.Name)
	}
	for number, free := 0, 0; free <= 2*int(*group.Machines.Max); number++ {
		if name := l.vmName(group, number); !containsFold(inv.foreign, name) {
			add(name)
			free++
		}
	}
	return names
}

// place returns the VMs that a group has, and then those that bring it to size. Zones are balanced without the leaving.
func place(group *spec.Group, have []machine, names []string, size int, leaving func(machine) bool) []placement {
	var all []placement
	inZone := map[string]int{}
	for _, m := range have {
		all = append(all, placement{group, m.Name, m.zone, m.withdrawn})
		if !leaving(m) {
			inZone[m.zone]++
		}
	}
	for _, name := range names {
		if len(all) >= size || slices.ContainsFunc(all, func(p placement) bool { return p.name == name }) {
			continue
		}
		next := placement{group: group, name: name}
		if zones := group.Machines.Zones; len(zones) > 0 {
			next.zone = slices.MinFunc(zones, func(a, b string) int { return cmp.Compare(inZone[a], inZone[b]) })
		}
		inZone[next.zone]++
		all = append(all, next)
	}
	return all
}

func nobody(machine) bool { return false }

// surplus returns the machines that the spec has no room for. Out-of-date ones go first, then the newest of the fullest zone.
func (l *layout) surplus(inv *inventory) (leaving []machine) {
	for _, m := range inv.machines {
		if l.cluster.Group(m.Group) == nil {
			leaving = append(leaving, m)
		}
	}
	for i := range l.cluster.Spec.InstanceGroups {
		group := &l.cluster.Spec.InstanceGroups[i]
		staying := slices.DeleteFunc(inv.of(group), func(m machine) bool { return m.Deleting })
		slices.Reverse(staying)
		for len(staying) > int(*group.Machines.Max) {
			inZone := map[string]int{}
			for _, m := range staying {
				inZone[m.zone]++
			}
			next := slices.MaxFunc(staying, func(a, b machine) int {
				return cmp.Or(cmp.Compare(urgency(a), urgency(b)), cmp.Compare(inZone[a.zone], inZone[b.zone]))
			})
			leaving, staying = append(leaving, next), slices.DeleteFunc(staying, func(m machine) bool { return m == next })
		}
	}
	return leaving
}

func urgency(m machine) int {
	switch {
	case m.withdrawn:
		return 2
	case m.Outdated != "":
		return 1
	}
	return 0
}
