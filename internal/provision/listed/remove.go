package listed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

var reset = step{name: "reset", do: (*bootstrap.Machine).Reset}

func (s *Site) leavingFirst() seats {
	listed := s.seats.listed()
	return s.seats.where(func(target *seat) bool { return target.leaving && goesFirst(target, listed) })
}

// Retire takes out of the cluster the hosts that have left the spec, and does nothing else.
func (s *Site) Retire(ctx context.Context) error {
	if _, err := s.check(ctx, true); err != nil {
		return err
	}
	s.configure()
	if err := s.remove(ctx, s.leavingFirst()); err != nil {
		return err
	}
	return s.remove(ctx, s.seats.where((*seat).isLeaving))
}

// remove takes hosts out one at a time, workers first.
func (s *Site) remove(ctx context.Context, targets seats) error {
	for _, target := range slices.Concat(targets.of(spec.RoleWorker), targets.of(spec.RoleControlPlane), targets.of(spec.RoleEtcd)) {
		if err := s.removeOne(ctx, target); err != nil {
			return fmt.Errorf("removing %s: %w", target.Name, err)
		}
		s.seats = s.seats.where(func(other *seat) bool { return other != target })
	}
	return nil
}

func (s *Site) removeOne(ctx context.Context, target *seat) error {
	// A listed host may have taken its address or name before it had joined.
	heirs := s.seats.listed().where(func(other *seat) bool { return other.Address == target.Address || other.Name == target.Name })
	replaced := len(heirs.joined()) > 0
	hasNode := !replaced && target.isNode() && s.gateway() != nil
	if !replaced {
		s.Log.Change(report.Change{Where: target.Name, What: "take it out of the cluster"})
	}
	if !replaced && !s.DryRun {
		if err := s.release(ctx, target, hasNode); err != nil {
			return err
		}
	}
	switch {
	case slices.ContainsFunc(heirs, func(heir *seat) bool { return heir.Address == target.Address }):
	case target.machine != nil:
		if err := s.each(ctx, seats{target}, reset); err != nil {
			return err
		}
	default:
		s.Log.Warn(target.Name, "it is gone or does not answer, so it is not reset; if it comes back, run `kubeadm reset` on it and remove %s", kubeadm.Dir)
	}
	// The Node goes last, or a running kubelet could make it again.
	if hasNode && !s.DryRun {
		client, err := s.client()
		if err == nil {
			err = bootstrap.Await(ctx, time.Minute, func(ctx context.Context) error { return bootstrap.DeleteNode(ctx, client, target.Name) })
		}
		if err != nil {
			return err
		}
	}
	return s.forget(ctx, target, len(heirs) == 0)
}

// release moves a host's work elsewhere: its pods, and its vote in etcd.
func (s *Site) release(ctx context.Context, target *seat, hasNode bool) error {
	if hasNode && s.gateway() == target.machine {
		return errors.New("it is the only control plane that works; add another first")
	}
	var votes *etcd.Client
	if holder := s.etcdHolder(); holder != nil && target.role() == s.etcdRole() {
		var err error
		if votes, err = holder.Etcd(ctx); err != nil {
			return err
		}
		defer votes.Close()
		if err := canLose(ctx, votes, target.Address); err != nil {
			return err
		}
	}
	if hasNode {
		if err := s.vacate(ctx, target); err != nil {
			return err
		}
	}
	// Up to here, putting it back in the spec undoes all.
	if target.machine != nil {
		if err := target.machine.Record(ctx, func(member *bootstrap.Member) { member.Stage = bootstrap.Leaving }); err != nil {
			return err
		}
	}
	if votes == nil {
		return nil
	}
	s.Log.Step(target.Name, "leave etcd")
	return votes.Remove(ctx, "", target.Address)
}

func canLose(ctx context.Context, votes *etcd.Client, address string) error {
	members, err := votes.Members(ctx)
	if member, found := members.Find("", address); found {
		return members.CanLose(member)
	}
	return err
}

func (s *Site) forget(ctx context.Context, target *seat, withKey bool) error {
	return s.State.Update(ctx, func(record *store.Record) {
		record.Hosts = slices.DeleteFunc(record.Hosts, target.is)
		if withKey {
			delete(record.HostKeys, ssh.Address(target.Host))
		}
	})
}
