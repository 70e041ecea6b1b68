package listed

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

var (
	join = step{name: "join", do: (*bootstrap.Machine).Join}
	// etcd takes one new member at a time.
	joinInOrder = step{name: "join", inOrder: true, do: (*bootstrap.Machine).Join}
)

func isNew(s *seat) bool     { return !s.inCluster() }
func isFounder(s *seat) bool { return s.founder }

func founderFirst(ss seats) seats {
	return slices.Concat(ss.where(isFounder), ss.where(func(s *seat) bool { return !s.founder }))
}

// prepared prepares hosts, and returns those that it could.
func (s *Site) prepared(ctx context.Context, targets seats) (seats, error) {
	err := together(targets, func(target *seat) error {
		target.fault = s.each(ctx, seats{target}, prepare)
		return target.fault
	})
	return targets.where(func(target *seat) bool { return target.fault == nil }), err
}

// clearWay removes what destroyed machines have left under the names of new ones.
func (s *Site) clearWay(ctx context.Context, targets seats) error {
	if slices.ContainsFunc(s.seats, func(other *seat) bool { return other.founder && !other.inCluster() }) {
		return nil
	}
	return s.each(ctx, targets, step{name: "look for a predecessor", inOrder: true, quiet: true, do: (*bootstrap.Machine).ForgetPredecessor})
}

// admit brings in hosts that hold etcd.
func (s *Site) admit(ctx context.Context, targets seats) error {
	if err := s.clearWay(ctx, targets); err != nil {
		return err
	}
	ready, err := s.prepared(ctx, founderFirst(targets))
	if len(ready.where(isFounder)) < len(targets.where(isFounder)) {
		return err
	}
	return errors.Join(err, s.each(ctx, ready, joinInOrder))
}

// grow brings in the new nodes. One that fails keeps no worker out.
func (s *Site) grow(ctx context.Context) error {
	fresh := s.seats.listed().where(isNew)
	planes, workers := fresh.of(spec.RoleControlPlane), fresh.of(spec.RoleWorker)
	if founders := planes.where(isFounder); len(founders) > 0 && !s.DryRun {
		err := s.found(ctx, founders[0], slices.DeleteFunc(planes, isFounder), workers)
		if !founders[0].inCluster() {
			return err
		}
		return errors.Join(err, s.settle(ctx))
	}
	// Where pods run, a new node should not wait for its routes until others have joined.
	planesErr := errors.Join(s.admit(ctx, planes), s.settle(ctx))
	if len(workers) == 0 {
		return planesErr
	}
	if s.DryRun { // Otherwise Join does so, for each worker by itself.
		planesErr = errors.Join(planesErr, s.clearWay(ctx, workers))
	}
	ready, err := s.prepared(ctx, workers)
	return errors.Join(planesErr, err, s.each(ctx, ready, join), s.settle(ctx))
}

// found starts a cluster, with all that need not wait done meanwhile.
func (s *Site) found(ctx context.Context, founder *seat, planes, workers seats) error {
	if err := s.each(ctx, seats{founder}, prepare); err != nil {
		_, others := s.prepared(ctx, slices.Concat(planes, workers))
		return errors.Join(err, others)
	}
	var startErr, planesErr, workersErr error
	started := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		planes, planesErr = s.prepared(ctx, planes)
		if <-started; startErr == nil {
			planesErr = errors.Join(planesErr, s.each(ctx, planes, joinInOrder))
		}
	})
	running.Go(func() {
		workers, workersErr = s.prepared(ctx, workers)
		if <-started; startErr == nil {
			workersErr = errors.Join(workersErr, s.each(ctx, workers, join), founder.machine.Share(ctx))
		}
	})
	if startErr = s.each(ctx, seats{founder}, step{name: "start the cluster", do: (*bootstrap.Machine).Join}); startErr == nil {
		startErr = s.recordServer(ctx, founder.Address)
	}
	close(started)
	running.Wait()
	return errors.Join(startErr, planesErr, workersErr)
}
