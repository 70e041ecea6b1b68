package azure

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// finishRemovals comes before any machine is made, since it takes a destroyed control plane out of etcd.
// It stops nothing: this apply may be the one that repairs the cluster, or lets this machine in.
func (s *session) finishRemovals(ctx context.Context) {
	api, err := s.awaitAPI(ctx, 0, answers)
	if err == nil {
		err = rollout.Remove(ctx, &Cloud{s}, api, s.cluster, nil, rollout.Options{Authorities: s.authorities, Log: s.log})
	}
	if s.removalsFinished = err == nil; err != nil {
		s.log.Warn(where, "%v", err)
	}
}

// shrink drains and deletes the machines that the spec has no room for.
func (s *session) shrink(ctx context.Context) error {
	leaving, err := s.chooseLeaving(ctx)
	if err != nil || len(leaving) == 0 && s.removalsFinished {
		return err
	}
	if s.dry {
		// Their parts go with them.
		for _, m := range leaving {
			for _, k := range []kind{virtualMachines, interfaces, publicIPs} {
				s.kept.add(s.id(k, m.Name))
			}
		}
	} else if err := s.awaitSuccessors(ctx, leaving); err != nil {
		return err
	}
	return rollout.Remove(ctx, &Cloud{s}, s.api, s.cluster, leaving, rollout.Options{Authorities: s.authorities, DryRun: s.dry, Log: s.log})
}

func (s *session) chooseLeaving(ctx context.Context) (leaving []rollout.Machine, err error) {
	surplus := s.surplus(s.inventory)
	var rolling []string
	if len(surplus) > 0 && s.api != nil {
		if rolling, err = rollout.Unfinished(ctx, s.api); err != nil {
			return nil, err
		}
	}
	for _, m := range surplus {
		if slices.Contains(rolling, m.Group) && s.cluster.Group(m.Group) != nil {
			s.log.Warn(where, "%s stays, since group %s is in the middle of a rolling update; run lazuli cluster rolling-update to finish it", m.Name, m.Group)
		} else {
			leaving = append(leaving, m.Machine)
		}
	}
	return leaving, nil
}

// awaitSuccessors waits for the machines that stay, if they may be new ones that take over from a whole group or a control plane.
func (s *session) awaitSuccessors(ctx context.Context, leaving []rollout.Machine) error {
	isLeaving := func(m rollout.Machine) bool {
		return slices.ContainsFunc(leaving, func(l rollout.Machine) bool { return l.ID == m.ID })
	}
	if !slices.ContainsFunc(s.inventory.machines, func(m machine) bool {
		return isLeaving(m.Machine) && (m.role == spec.RoleControlPlane || m.role == spec.RoleWorker && s.cluster.Group(m.Group) == nil)
	}) {
		return nil
	}
	client, err := kubernetes.NewForConfig(s.api)
	if err != nil {
		return err
	}
	_, err = health.Wait(ctx, client, func(ctx context.Context) (health.Expected, error) {
		machines, err := (&Cloud{s}).Machines(ctx)
		return expected(s.cluster, slices.DeleteFunc(machines, isLeaving)), err
	}, s.cluster.Spec.Validation, s.log)
	switch {
	case err == nil:
	case *s.cluster.Spec.RollingUpdate.FailOnValidate || ctx.Err() != nil:
		return fmt.Errorf("no machine is removed until those that stay are healthy, or rollingUpdate.failOnValidate is false: %w", err)
	default:
		s.log.Warn(where, "%v", err)
	}
	return nil
}

// checkNoneIsLeft keeps a scale set that has left the spec from going with machines that were never drained.
// An autoscaler makes them just then, for the pods that the drains have evicted.
func (s *session) checkNoneIsLeft(ctx context.Context) error {
	isFormer := func(m machine) bool { return m.inScaleSet && !m.Deleting && s.cluster.Group(m.Group) == nil }
	if s.dry {
		return nil
	}
	machines, err := s.listInstances(ctx)
	if i := slices.IndexFunc(machines, isFormer); i >= 0 {
		return fmt.Errorf("group %s gained %s while it was being removed; keep the autoscaler away from it, and apply again", machines[i].Group, machines[i].Name)
	}
	return err
}
