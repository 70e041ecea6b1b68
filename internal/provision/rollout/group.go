package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// groupRoll is the rolling of one group.
type groupRoll struct {
	*roller
	group *spec.Group
	size  int
	// old is the machines that were to go at the start. No other goes, so the run has an end.
	old []Machine
}

func (r *roller) rollGroup(ctx context.Context, group *spec.Group) error {
	machines, nodes, err := r.survey(ctx)
	if err != nil {
		return err
	}
	members := filter(inGroup(machines, group.Name), func(m Machine) bool { return !m.Deleting })
	size, begun := r.state.Sizes[group.Name]
	if !begun {
		size = len(members)
	}
	g := &groupRoll{r, group, within(group, size), r.state.outdated(members)}
	if !begun && len(g.old) == 0 {
		return nil
	}
	if err := checkVersionSkew(r.cluster, nodes); err != nil && group.Role == spec.RoleWorker && len(g.old) > 0 {
		return err
	}
	if err := g.begin(ctx, members); err != nil {
		return err
	}
	limits := boundsOf(r.cluster, group, g.size)
	for wave := limits.first(); ; wave = limits {
		done, err := g.wave(ctx, wave)
		if err != nil {
			return err
		}
		if done {
			return r.save(ctx, func(s *state) { delete(s.Sizes, group.Name) })
		}
	}
}

func (g *groupRoll) begin(ctx context.Context, members []Machine) error {
	g.log.Step(g.group.Name, "replacing %d of %d machines", len(g.old), len(members))
	if err := g.save(ctx, func(s *state) { s.Sizes[g.group.Name] = g.size }); err != nil {
		return err
	}
	for _, machine := range members {
		// The spec has been changed back since an earlier run cordoned it.
		if g.state.departure(machine.ID).ID != "" && !has(g.old, machine.ID) {
			if err := g.reprieve(ctx, machine); err != nil {
				return err
			}
		}
	}
	if g.group.Role == spec.RoleControlPlane {
		if err := g.removeLostMembers(ctx); err != nil {
			return err
		}
	}
	return g.markOutdated(ctx, members, g.old)
}

// wave makes the machines that the bounds ask for, validates the cluster, and retires as many as they allow.
// The last one retires none.
func (g *groupRoll) wave(ctx context.Context, b bounds) (done bool, err error) {
	machines, err := g.machines(ctx)
	if err != nil {
		return false, err
	}
	members := inGroup(machines, g.group.Name)
	if deleting := filter(members, func(m Machine) bool { return m.Deleting }); len(deleting) > 0 {
		return false, g.retire(ctx, deleting[:1], removal)
	}
	if i := slices.IndexFunc(members, func(m Machine) bool { return m.Outdated != "" && !has(g.old, m.ID) }); i >= 0 {
		return false, fmt.Errorf("%s is out of date already, since %s; apply the spec, and run this again", members[i].Name, members[i].Outdated)
	}
	broken, err := g.broken(ctx, machines)
	if err != nil {
		return false, err
	}
	old := inOrderOfLeaving(filter(members, func(m Machine) bool { return has(g.old, m.ID) }), &g.state, broken)
	early, err := g.leavingEarly(ctx, b, len(members), old, broken)
	if err != nil {
		return false, err
	}
	if len(early) > 0 {
		return false, g.replace(ctx, early)
	}

	total := b.total(g.size, len(old))
	if err := g.grow(ctx, len(members), total, old[:b.width(g.size, total, len(old))]); err != nil {
		return false, err
	}
	if machines, err = g.validate(ctx, g.group, broken); err != nil {
		return false, err
	}
	members = filter(inGroup(machines, g.group.Name), func(m Machine) bool { return !m.Deleting })
	if len(old) == 0 {
		return len(members) >= g.size, nil
	}
	return false, g.replace(ctx, old[:b.width(g.size, len(members), len(old))])
}

// leavingEarly returns the machines that must go before any is made or the cluster is validated.
func (g *groupRoll) leavingEarly(ctx context.Context, b bounds, total int, old []Machine, broken map[string]bool) ([]Machine, error) {
	if g.group.Role == spec.RoleControlPlane {
		// etcd takes no new member while one of the others is down.
		return g.withDeadMember(ctx, filter(old, func(m Machine) bool { return broken[m.Name] }))
	}
	if b.surge > 0 || total > g.size {
		return nil, nil
	}
	// With no spare machine, the pods of one that an earlier run has cordoned may have no room until it is replaced.
	return filter(old, func(m Machine) bool { return g.state.departure(m.ID).ID != "" }), nil
}

func (g *groupRoll) grow(ctx context.Context, have, total int, leaving []Machine) error {
	if have >= total {
		return nil
	}
	g.log.Step(g.group.Name, "growing from %d to %d machines", have, total)
	if err := g.cloud.Grow(ctx, g.group.Name, total, leaving); err != nil {
		return fmt.Errorf("making machines: %w", err)
	}
	machines, err := g.machines(ctx)
	if now := len(inGroup(machines, g.group.Name)); err == nil && now <= have {
		return fmt.Errorf("it has %d machines after growing to %d; see whether something else deletes them, and run this again", now, total)
	}
	return err
}

func (g *groupRoll) replace(ctx context.Context, machines []Machine) error {
	if len(machines) == 0 {
		return nil
	}
	if err := g.retire(ctx, machines, replacement); err != nil {
		return err
	}
	return pause(ctx, g.interval())
}

func (g *groupRoll) interval() time.Duration {
	switch settings := g.cluster.Spec.RollingUpdate; g.group.Role {
	case spec.RoleBastion:
		return settings.BastionInterval.Duration
	case spec.RoleControlPlane:
		return settings.ControlPlaneInterval.Duration
	default:
		return settings.WorkerInterval.Duration
	}
}
