package listed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/lazuli-k8s/lazuli/internal/provision/addon"
	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// Apply makes the hosts the cluster of the spec. It moves members to another release only if it may upgrade.
func (s *Site) Apply(ctx context.Context, mayUpgrade bool) error {
	late, err := s.check(ctx, mayUpgrade)
	if err != nil {
		return fmt.Errorf("%w\nNo host has been changed", err)
	}
	phases := []func(context.Context) error{
		s.begin,
		s.refresh,
		func(ctx context.Context) error { return s.remove(ctx, s.leavingFirst()) },
		func(ctx context.Context) error { return s.snapshot(ctx, late) },
		s.keepEtcd,
		s.upgrade,
		s.grow,
		s.reconfigure,
		s.furnish,
		func(ctx context.Context) error { return s.remove(ctx, s.seats.where((*seat).isLeaving)) },
		s.settle,
	}
	for _, phase := range phases {
		if err := phase(ctx); err != nil {
			return err
		}
	}
	return nil
}

// check finds all that stands in the way, before anything is changed, and returns the members that need an upgrade.
func (s *Site) check(ctx context.Context, mayUpgrade bool) (seats, error) {
	for _, target := range s.seats {
		switch {
		case target.leaving && (ssh.IsUnreachable(target.fault) || isWrongKey(target.fault)):
			target.fault = nil
		case ssh.IsUnreachable(target.fault):
			target.fault = fmt.Errorf("%w; if it is gone for good, take it out of the spec", target.fault)
		case target.isListed() && target.machine != nil:
			target.fault = target.machine.Preflight()
		}
		if target.leaving && !s.owns(target) {
			target.machine = nil // another machine has its place
		}
	}
	if err := s.seats.faults(); err != nil {
		return nil, err
	}
	record := s.State.Record()
	if orphans := s.seats.joined(); record.Authorities == nil && len(orphans) > 0 {
		return nil, fmt.Errorf("%s belongs to a cluster of this name, which neither the state nor a control plane knows; check --state", orphans[0].Name)
	}
	if err := s.checkAdopted(ctx); err != nil {
		return nil, err
	}
	for _, role := range []spec.Role{spec.RoleEtcd, spec.RoleControlPlane} {
		// With an etcd of its own, a cluster outlives its control planes.
		founder, err := chooseFounder(s.seats, role, record.Founded && role == s.etcdRole())
		if err != nil {
			return nil, err
		}
		if founder != nil {
			founder.founder = true
		}
	}
	late, err := behind(s.seats.listed().joined().where((*seat).isNode), kubeadm.Version(s.Cluster.Spec.KubernetesVersion), mayUpgrade)
	if err != nil {
		return nil, err
	}
	if leaving := s.seats.where((*seat).isLeaving).of(spec.RoleControlPlane).joined(); len(late) > 0 && len(leaving) > 0 {
		return nil, fmt.Errorf("%s would stay behind the kubelets; take control planes out in one apply, and upgrade in another", leaving[0].Name)
	}
	return late, context.Cause(ctx)
}

// checkAdopted holds a spec to what runs, where the state has no earlier spec to hold it to.
func (s *Site) checkAdopted(ctx context.Context) error {
	planes := s.seats.listed().of(spec.RoleControlPlane).joined()
	if s.State.Record().Cluster != nil || len(planes) == 0 {
		return nil
	}
	return s.each(ctx, planes[:1], step{name: "compare with the spec", quiet: true, do: (*bootstrap.Machine).CheckChange})
}

// begin stores what is about to be touched, so that a later run, or a deletion, knows of it.
func (s *Site) begin(ctx context.Context) error {
	if _, err := s.Authorities(ctx); err != nil {
		return err
	}
	if err := s.Accept(ctx); err != nil {
		return err
	}
	if s.gateway() != nil {
		if err := s.learnRanges(ctx, nil); err != nil {
			s.Log.Warn("cluster", "%v", err)
		}
	}
	s.configure()
	return s.State.Update(ctx, func(record *store.Record) {
		record.Hosts = nil
		for _, target := range s.seats {
			record.Hosts = append(record.Hosts, target.stored())
		}
	})
}

var prepare = step{name: "prepare", do: (*bootstrap.Machine).Prepare}

// refresh converges the members. A setting that breaks a host stops the run at the first of its group.
func (s *Site) refresh(ctx context.Context) error {
	var careful, rest seats
	for _, target := range s.seats.listed().joined() {
		if !s.DryRun && (target.role() != spec.RoleWorker || !slices.ContainsFunc(careful, func(other *seat) bool { return other.Group == target.Group })) {
			careful = append(careful, target)
		} else {
			rest = append(rest, target)
		}
	}
	inOrder := prepare
	inOrder.inOrder = true
	if err := s.each(ctx, careful, inOrder); err != nil {
		return err
	}
	return s.each(ctx, rest, prepare)
}

var reconfigure = step{name: "check the static pods", inOrder: true, do: (*bootstrap.Machine).Reconfigure}

// keepEtcd brings a dedicated etcd up to the spec.
func (s *Site) keepEtcd(ctx context.Context) error {
	members := s.seats.listed().of(spec.RoleEtcd)
	old := members.joined()
	if err := s.admit(ctx, members.where(isNew)); err != nil {
		return err
	}
	return s.each(ctx, old, reconfigure)
}

func (s *Site) reconfigure(ctx context.Context) error {
	quiet := reconfigure
	quiet.quiet = slices.ContainsFunc(s.seats, isFounder)
	return s.each(ctx, s.seats.listed().of(spec.RoleControlPlane).joined(), quiet)
}

// furnish applies all that lives in the API server.
func (s *Site) furnish(ctx context.Context) error {
	options := addon.Options{ControlPlanes: len(s.seats.listed().of(spec.RoleControlPlane)), DryRun: s.DryRun, Log: s.Log}
	gateway := s.gateway()
	if gateway == nil && s.DryRun {
		s.Log.Change(report.Change{Where: "cluster", What: "apply kubeadm's add-ons"})
		return addon.Apply(ctx, nil, s.Cluster, options)
	}
	config, err := s.API()
	if err != nil {
		return err
	}
	if err := s.recordServer(ctx, gateway.Address); err != nil {
		return err
	}
	// A listed control plane, which has the spec's kubeadm, comes before any that is leaving.
	return errors.Join(s.mark(ctx), gateway.Share(ctx), addon.Apply(ctx, config, s.Cluster, options))
}

// recordServer notes that the cluster runs, and where users reach it unless the spec says.
func (s *Site) recordServer(ctx context.Context, address string) error {
	api := s.Cluster.Spec.API
	server := "https://" + net.JoinHostPort(cmp.Or(api.Address, address), strconv.Itoa(int(api.Port)))
	return s.State.Update(ctx, func(record *store.Record) { record.Founded, record.Server = true, server })
}

// settle tells each member of those that have come or gone.
func (s *Site) settle(ctx context.Context) error {
	if s.DryRun {
		return nil
	}
	members := s.seats.listed().joined()
	rangesErr := s.learnRanges(ctx, members.where((*seat).isNode))
	s.configure()
	return errors.Join(rangesErr, s.each(ctx, members, step{name: "update routes and names", quiet: true, do: (*bootstrap.Machine).Settle}))
}
