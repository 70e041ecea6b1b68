package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lazuli-k8s/lazuli/internal/provision/drain"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// retire drains and deletes machines side by side. One that fails stops none of the others.
func (r *roller) retire(ctx context.Context, machines []Machine, describe func(Machine) report.Change) error {
	for _, machine := range machines {
		if err := r.checkQuorumWithout(ctx, machine); err != nil {
			return err
		}
	}
	err := r.save(ctx, func(s *state) {
		for _, machine := range machines {
			s.setDeparture(machine, machine.Deleting)
		}
	})
	if err != nil {
		return err
	}
	// All are cordoned first, so that no pod moves from one of them to another.
	for _, machine := range machines {
		if err := r.cordon(ctx, machine.Name); err != nil {
			return err
		}
	}
	failures := make([]error, len(machines))
	var running sync.WaitGroup
	for i, machine := range machines {
		running.Go(func() {
			if failures[i] = r.drain(ctx, machine); failures[i] == nil {
				failures[i] = r.dispose(ctx, machine)
			}
			if failures[i] == nil {
				r.log.Change(describe(machine))
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

func (r *roller) drain(ctx context.Context, machine Machine) error {
	settings := r.cluster.Spec.RollingUpdate
	if !machine.Deleting {
		err := drain.Node(ctx, r.client, machine.Name, settings.DrainTimeout.Duration, r.log)
		if err != nil && (*settings.FailOnDrainError || ctx.Err() != nil) {
			return err
		}
		if err != nil {
			r.log.Warn(machine.Name, "going on, as rollingUpdate.failOnDrainError is false: %v", err)
		}
	}
	return r.save(ctx, func(s *state) { s.setDeparture(machine, true) })
}

// dispose deletes a drained machine. Each step may be taken again.
func (r *roller) dispose(ctx context.Context, machine Machine) error {
	if err := r.excludeFromLoadBalancers(ctx, machine.Name); err != nil {
		return err
	}
	if err := r.cloud.Withdraw(ctx, machine); err != nil {
		return fmt.Errorf("taking %s out of the load balancers: %w", machine.Name, err)
	}
	role := roleOf(r.cluster, machine)
	if role != spec.RoleBastion {
		if err := pause(ctx, r.cluster.Spec.RollingUpdate.PostDrainDelay.Duration); err != nil {
			return err
		}
	}
	if role == spec.RoleControlPlane {
		// A load balancer leaves open connections where they are, and ours may end at this machine.
		r.close()
		if err := r.removeMember(ctx, machine); err != nil {
			return err
		}
	}
	r.log.Step(machine.Name, "deleting the machine")
	if err := r.cloud.Delete(ctx, machine); err != nil {
		return fmt.Errorf("deleting %s: %w", machine.Name, err)
	}
	// Any sooner, a kubelet that restarts would make its Node again.
	if err := r.deleteNode(ctx, machine.Name); err != nil {
		return err
	}
	return r.save(ctx, func(s *state) { s.dropDeparture(machine.ID) })
}

// finishRemovals completes the departures that are past their point of no return, or whose machine has gone.
func (r *roller) finishRemovals(ctx context.Context) error {
	if len(r.state.Departures) == 0 {
		return nil
	}
	machines, err := r.machines(ctx)
	if err != nil {
		return err
	}
	for _, d := range slices.Clone(r.state.Departures) {
		// The cloud lists only the spec's groups.
		exists := has(machines, d.ID) || r.cluster.Group(d.Group) == nil
		switch {
		case !has(machines, d.ID) && slices.ContainsFunc(machines, func(m Machine) bool { return m.Name == d.Name }):
			err = r.reprieve(ctx, d.machine()) // The Node of that name is a new machine's now.
		case exists && d.Drained:
			err = r.dispose(ctx, d.machine())
		case exists:
			continue
		default:
			if err = r.deleteNode(ctx, d.Name); err == nil {
				err = r.save(ctx, func(s *state) { s.dropDeparture(d.ID) })
			}
		}
		if err != nil {
			return err
		}
		r.log.Change(report.Change{Where: d.Name, What: "finish removing this machine of group " + d.Group})
	}
	return nil
}

// reprieve takes back what a departure has done to a Node.
func (r *roller) reprieve(ctx context.Context, machine Machine) error {
	if err := r.readmit(ctx, machine.Name); err != nil {
		return err
	}
	return r.save(ctx, func(s *state) { s.dropDeparture(machine.ID) })
}
