// Package rollout replaces a cluster's out-of-date machines while it keeps serving.
package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Options says what to replace.
type Options struct {
	// Authorities are needed to reach etcd.
	Authorities *pki.Authorities
	// Groups limits it to those of these names.
	Groups []string
	// Force replaces machines that are up to date too.
	Force  bool
	DryRun bool
	Log    *report.Log
}

// Run replaces bastions, then control planes, then workers. After an error or an interruption, another
// Run goes on where it stopped. The caller holds the cluster's lock.
func Run(ctx context.Context, cloud Cloud, config *rest.Config, cluster *spec.Cluster, options Options) error {
	groups, err := chooseGroups(cluster, options.Groups)
	if err != nil {
		return err
	}
	r, err := open(ctx, cloud, config, cluster, options)
	if err != nil {
		return err
	}
	defer r.close()
	machines, _, err := r.survey(ctx)
	if err != nil {
		return err
	}
	if options.Force {
		r.state.force(groups, machines)
	}
	if options.DryRun {
		r.preview(groups, machines)
		return nil
	}
	if err := r.save(ctx, func(*state) {}); err != nil {
		return err
	}
	if err := r.finishRemovals(ctx); err != nil {
		return err
	}
	for _, group := range groups {
		if err := r.rollGroup(ctx, group); err != nil {
			return fmt.Errorf("rolling group %s: %w", group.Name, err)
		}
	}
	return r.save(ctx, func(s *state) { s.forget(groups, cluster) })
}

// Remove takes machines out of the cluster for good, and heeds only Authorities, DryRun and Log. Their group
// need not be in the spec. Even with none, it finishes the removals that were interrupted, and if a control
// plane is missing takes its dead member out of etcd.
func Remove(ctx context.Context, cloud Cloud, config *rest.Config, cluster *spec.Cluster, leaving []Machine, options Options) error {
	if options.DryRun {
		for _, machine := range leaving {
			options.Log.Change(removal(machine))
		}
		return nil
	}
	r, err := open(ctx, cloud, config, cluster, options)
	if err != nil {
		return err
	}
	defer r.close()
	if err := r.finishRemovals(ctx); err != nil {
		return err
	}
	machines, err := r.machines(ctx)
	if err != nil {
		return err
	}
	for _, machine := range r.state.kept(cluster, machines, leaving) {
		if err := r.reprieve(ctx, machine); err != nil {
			return err
		}
		r.log.Change(report.Change{Where: machine.Name, What: "uncordon this machine, which is no longer to go"})
	}
	if lacksControlPlane(cluster, machines) || len(r.controlPlanes(leaving)) > 0 {
		if err := r.removeLostMembers(ctx); err != nil {
			// An apply may be what repairs the cluster, and each control plane's removal makes its own check.
			r.log.Warn(whereCluster, "%v", err)
		}
	}
	staying := filter(machines, func(m Machine) bool { return !has(leaving, m.ID) })
	for _, wave := range removalWaves(cluster, leaving) {
		if err := r.awaitSuccessors(ctx, wave[0], staying); err != nil {
			return err
		}
		if err := r.retire(ctx, wave, removal); err != nil {
			return err
		}
	}
	return nil
}

// Unfinished names the groups in the middle of a rolling update. They may have more machines than their maximum.
func Unfinished(ctx context.Context, config *rest.Config) ([]string, error) {
	api, err := connect(config)
	if err != nil {
		return nil, err
	}
	defer api.close()
	stored, err := loadState(ctx, api.client)
	return slices.Sorted(maps.Keys(stored.Sizes)), err
}

// chooseGroups returns the groups to roll, in their order.
func chooseGroups(cluster *spec.Cluster, names []string) ([]*spec.Group, error) {
	groups := slices.Concat(cluster.GroupsOf(spec.RoleBastion), cluster.GroupsOf(spec.RoleControlPlane), cluster.GroupsOf(spec.RoleWorker))
	var known []string
	for _, group := range groups {
		known = append(known, group.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no group %q to roll; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(groups, func(g *spec.Group) bool { return len(names) > 0 && !slices.Contains(names, g.Name) }), nil
}

func (r *roller) preview(groups []*spec.Group, machines []Machine) {
	for _, d := range r.state.Departures {
		if d.Drained {
			r.log.Change(report.Change{Where: d.Name, What: "finish removing this machine of group " + d.Group})
		}
	}
	for _, group := range groups {
		members := inGroup(machines, group.Name)
		old := r.state.outdated(members)
		for _, machine := range old {
			if !r.state.departure(machine.ID).Drained {
				r.log.Change(replacement(machine))
			}
		}
		if _, begun := r.state.Sizes[group.Name]; begun && len(old) == 0 {
			r.log.Change(report.Change{Where: whereCluster, What: "finish the rolling update of group " + group.Name})
		}
	}
}

func replacement(machine Machine) report.Change {
	if machine.Outdated == "" {
		return report.Change{Where: machine.Name, What: "replace this machine of group " + machine.Group + ", though it is up to date"}
	}
	return report.Change{Where: machine.Name, What: "replace this machine of group " + machine.Group + ", since " + machine.Outdated}
}

func removal(machine Machine) report.Change {
	return report.Change{Where: machine.Name, What: "remove this machine of group " + machine.Group}
}
