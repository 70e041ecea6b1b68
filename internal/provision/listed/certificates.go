package listed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// RenewCertificates renews those of every member that answers, and restarts what uses them.
func (s *Site) RenewCertificates(ctx context.Context) error {
	members := s.seats.joined().where(s.owns)
	if len(members) == 0 {
		return errors.Join(errors.New("no host that can be reached has joined the cluster"), s.seats.faults())
	}
	// etcd takes up a renewed certificate by itself, so it is asked first.
	votes, quorumErr := s.Etcd(ctx)
	if err := s.each(ctx, members, step{name: "renew certificates", do: (*bootstrap.Machine).Renew}); err != nil || s.DryRun {
		return errors.Join(err, s.seats.faults())
	}
	holders := slices.Concat(members.of(spec.RoleEtcd), members.of(spec.RoleControlPlane))
	if quorumErr != nil {
		// No member of etcd is healthy before most are back.
		s.Log.Step("cluster", "etcd has no quorum, so all static pods restart at once")
		return errors.Join(s.restartAtOnce(ctx, holders), s.seats.faults())
	}
	// A member that is down may be so for its certificate, and no other may restart until it is back.
	down := func(holder *seat) bool { return slices.Contains(votes.Unhealthy(), holder.Name) }
	holders = slices.Concat(holders.where(down), slices.DeleteFunc(slices.Clone(holders), down))
	return errors.Join(s.each(ctx, holders, step{name: "restart static pods", inOrder: true, do: (*bootstrap.Machine).RestartInTurn}), s.seats.faults())
}

// restartAtOnce starts each kind of pod on all hosts before it waits for any.
func (s *Site) restartAtOnce(ctx context.Context, holders seats) error {
	stages := [][]spec.PatchTarget{{spec.TargetEtcd}, {spec.TargetAPIServer, spec.TargetControllerManager, spec.TargetScheduler}}
	for _, stage := range stages {
		err := together(holders, func(holder *seat) error {
			targets := slices.DeleteFunc(holder.machine.Components(), func(target spec.PatchTarget) bool { return !slices.Contains(stage, target) })
			if err := holder.machine.Restart(ctx, targets...); err != nil {
				return fmt.Errorf("%s: %w", holder.Name, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
