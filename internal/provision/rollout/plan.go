package rollout

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// removedAtOnce is how many workers of a group that shrinks are drained together.
const removedAtOnce = 10

// bounds is how far a group may be above its size, and how far below it in machines that serve. Their sum is at least 1.
type bounds struct{ surge, unavailable int }

// boundsOf rounds as a Deployment does: surge up, and unavailability down.
func boundsOf(cluster *spec.Cluster, group *spec.Group, size int) bounds {
	if group.Role != spec.RoleWorker {
		return bounds{surge: 1}
	}
	scale := func(own, common *intstr.IntOrString, otherwise int, up bool) int {
		value, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(own, common, new(intstr.FromInt(otherwise))), size, up) // The spec is valid.
		return max(value, 0)
	}
	own, common := group.RollingUpdate, cluster.Spec.RollingUpdate.Bounds
	b := bounds{scale(own.MaxSurge, common.MaxSurge, 1, true), scale(own.MaxUnavailable, common.MaxUnavailable, 0, false)}
	if b.surge == 0 {
		b.unavailable = max(b.unavailable, 1)
	}
	return b
}

// first is for the wave that proves that a new machine works.
func (b bounds) first() bounds {
	if b.surge > 0 {
		return bounds{surge: 1}
	}
	return bounds{unavailable: 1}
}

// total is how many machines a group needs before a wave, with this many old ones left.
func (b bounds) total(size, old int) int { return size + min(b.surge, old) }

// width is how many of the old machines may go, from a group that has this total.
func (b bounds) width(size, total, old int) int {
	return max(0, min(old, total-size+b.unavailable, b.surge+b.unavailable))
}

// within keeps a size inside the group's limits, which may have changed since it was recorded.
func within(group *spec.Group, size int) int {
	if m := group.Machines; m != nil && m.Min != nil && m.Max != nil {
		return max(int(*m.Min), min(size, int(*m.Max)))
	}
	return size
}

func lacksControlPlane(cluster *spec.Cluster, machines []Machine) bool {
	return slices.ContainsFunc(cluster.GroupsOf(spec.RoleControlPlane), func(g *spec.Group) bool {
		return len(inGroup(machines, g.Name)) < within(g, 0)
	})
}

// inOrderOfLeaving puts first the machines that serve nothing already, as their going costs nothing.
func inOrderOfLeaving(old []Machine, s *state, broken map[string]bool) []Machine {
	rank := func(m Machine) int {
		switch {
		case s.departure(m.ID).ID != "":
			return 0
		case broken[m.Name]:
			return 1
		}
		return 2
	}
	return slices.SortedFunc(slices.Values(old), func(a, b Machine) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Name, b.Name))
	})
}

// removalWaves puts workers first, while the whole control plane is there to move their pods.
func removalWaves(cluster *spec.Cluster, leaving []Machine) [][]Machine {
	isControlPlane := func(m Machine) bool { return roleOf(cluster, m) == spec.RoleControlPlane }
	others := filter(leaving, func(m Machine) bool { return !isControlPlane(m) })
	return slices.AppendSeq(slices.Collect(slices.Chunk(others, removedAtOnce)), slices.Chunk(filter(leaving, isControlPlane), 1))
}

// roleOf takes a bastion whose group has left the spec for a worker that has no Node.
func roleOf(cluster *spec.Cluster, machine Machine) spec.Role {
	if group := cluster.Group(machine.Group); group != nil {
		return group.Role
	}
	if machine.Address != "" {
		return spec.RoleControlPlane
	}
	return spec.RoleWorker
}

func inGroup(machines []Machine, group string) []Machine {
	return filter(machines, func(m Machine) bool { return m.Group == group })
}

func filter(machines []Machine, keep func(Machine) bool) []Machine {
	return slices.DeleteFunc(slices.Clone(machines), func(m Machine) bool { return !keep(m) })
}

func has(machines []Machine, id string) bool {
	return slices.ContainsFunc(machines, func(m Machine) bool { return m.ID == id })
}
