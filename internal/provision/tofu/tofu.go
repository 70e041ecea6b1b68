// Package tofu has an OpenTofu module make a cluster's machines, and lists the hosts that it outputs.
package tofu

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// where is the module's name in the log.
const where = "module"

// Leaving takes out of a running cluster the hosts that remaining does not list. Their machines are destroyed next.
type Leaving = func(ctx context.Context, remaining *spec.Cluster) error

// Apply brings the machines up to the spec, and returns a copy of the cluster whose groups list them, once the
// new ones answer over SSH. A preview calls leaving too, and returns the hosts that exist and stay, or nil.
func Apply(ctx context.Context, r *run.Run, leaving Leaving) (*spec.Cluster, error) {
	cluster, err := converge(ctx, r, leaving)
	if err != nil || r.DryRun {
		return cluster, err
	}
	if err := awaitNewHosts(ctx, r, cluster); err != nil {
		return nil, err
	}
	return cluster, nil
}

func converge(ctx context.Context, r *run.Run, leaving Leaving) (*spec.Cluster, error) {
	w, err := openWorkspace(ctx, r)
	if err != nil {
		return nil, err
	}
	defer w.close()
	p, err := w.plan(ctx)
	if err != nil {
		return nil, err
	}
	before := w.stored.Machines
	staying, err := p.review(r.Cluster, w.variables, before)
	if err != nil {
		return nil, w.secrets.hideIn(err)
	}
	remaining := staying.listIn(r.Cluster, before)
	gone := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool { return staying[name].ID != "" })
	if len(gone) > 0 && r.State.Record().Founded {
		if role := missingRole(remaining); role != "" {
			return nil, fmt.Errorf("the module would destroy or replace %s, which leaves no %s host and loses the cluster's data. Nothing was changed. "+
				"Add a group with the new machines and apply, then remove the old group; or delete the cluster", strings.Join(gone, ", "), role)
		}
		if err := leaving(ctx, remaining); err != nil {
			return nil, fmt.Errorf("no machine was changed, since %s could not leave the cluster: %w", strings.Join(gone, ", "), err)
		}
	}
	if r.DryRun {
		w.report(p, func(string) bool { return true })
		if missingRole(remaining) != "" {
			return nil, nil
		}
		return remaining, nil
	}

	if err := w.store(ctx, func(s *stored, _ *store.Record) { s.Machines.markLeaving(gone) }); err != nil {
		return nil, err
	}
	if err := w.apply(ctx, p); err != nil {
		return nil, err
	}
	after, err := w.outputMachines(ctx)
	if err == nil {
		err = w.store(ctx, func(s *stored, record *store.Record) { s.replaceMachines(after, r.Cluster, record) })
	}
	if err != nil {
		return nil, err
	}
	warnOfCounts(r, after)
	return after.listIn(r.Cluster, after), nil
}

// Hosts returns a copy of the cluster whose groups list the hosts of the last apply, or nil if there are none.
// It runs nothing and changes nothing.
func Hosts(_ context.Context, r *run.Run) (*spec.Cluster, error) {
	s, err := load(r.State.Record())
	if err != nil || len(s.Machines) == 0 {
		return nil, err
	}
	present := maps.Clone(s.Machines)
	maps.DeleteFunc(present, func(_ string, m machine) bool { return m.Leaving })
	return present.listIn(r.Cluster, s.Machines), nil
}

// Destroy destroys all that the module has made.
func Destroy(ctx context.Context, r *run.Run) error {
	if len(r.State.Record().Module) == 0 {
		return nil // Apply stores something before it makes anything.
	}
	w, err := openWorkspace(ctx, r)
	if err != nil {
		return err
	}
	defer w.close()
	p, err := w.plan(ctx, "-destroy")
	if err != nil {
		return err
	}
	if r.DryRun {
		w.report(p, func(string) bool { return true })
		return nil
	}
	if err := w.apply(ctx, p); err != nil {
		return err
	}
	return w.store(ctx, func(s *stored, record *store.Record) { s.replaceMachines(nil, r.Cluster, record) })
}

// apply carries out a plan, and stores the state however that ends.
func (w *workspace) apply(ctx context.Context, p *plan) error {
	ctx, release := outliveTerminal(ctx)
	defer release()
	stopSaving := w.keepSaving(ctx)
	finished, err := w.follow(ctx, "apply", "-input=false", w.planFile())
	stopSaving()
	w.report(p, func(address string) bool { return err == nil || finished[address] })
	return errors.Join(err, w.saveState(ctx))
}

func warnOfCounts(r *run.Run, made machines) {
	for _, group := range r.Cluster.Spec.InstanceGroups {
		if count := int32(len(made.hostsOf(group.Name, r.Cluster))); count < *group.Machines.Min || count > *group.Machines.Max {
			r.Log.Warn(where, "the group %s asks for %d to %d machines, and the module outputs %d", group.Name, *group.Machines.Min, *group.Machines.Max, count)
		}
	}
}
