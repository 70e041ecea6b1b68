// Package listed builds and looks after a cluster on hosts that exist already.
package listed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/fleet"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// Site is a cluster's hosts, as one command has found them.
type Site struct {
	*run.Run
	runner *fleet.Runner
	hangUp func()
	// seats has the spec's hosts in its order, and then those that have left it.
	seats seats
	// ranges has the pods' range of each Node, as far as the API server has told.
	ranges map[string]string
	// through is the only machine at hand, in a run on the host itself.
	through *bootstrap.Machine
}

// seat is one host.
type seat struct {
	*fleet.Member
	// leaving says that only the state lists it.
	leaving bool
	// machine is nil if the host could not be looked at, and fault says why.
	machine *bootstrap.Machine
	fault   error
	// founder starts the cluster, or etcd, in this run.
	founder bool
}

type seats []*seat

func (s *seat) role() spec.Role { return s.Group.Role }
func (s *seat) isNode() bool    { return s.role() == spec.RoleControlPlane || s.role() == spec.RoleWorker }
func (s *seat) isListed() bool  { return !s.leaving }
func (s *seat) isLeaving() bool { return s.leaving }

// inCluster reports whether the host is there, and has joined under this name.
func (s *seat) inCluster() bool {
	return s.machine != nil && s.machine.Member.InCluster() && s.machine.Member.Name == s.Name
}

func (ss seats) where(keep func(*seat) bool) seats {
	return slices.DeleteFunc(slices.Clone(ss), func(s *seat) bool { return !keep(s) })
}

func (ss seats) of(roles ...spec.Role) seats {
	return ss.where(func(s *seat) bool { return slices.Contains(roles, s.role()) })
}

func (ss seats) listed() seats { return ss.where((*seat).isListed) }
func (ss seats) joined() seats { return ss.where((*seat).inCluster) }

// faults returns why each host that could not be looked at could not.
func (ss seats) faults() error {
	var failures fleet.Failures
	for _, s := range ss {
		if s.fault != nil {
			failures = append(failures, fleet.Failure{Host: s.Name, Err: s.fault})
		}
	}
	if failures == nil {
		return nil
	}
	return failures
}

func seatsOf(cluster *spec.Cluster, recorded []store.Host) seats {
	var all seats
	for _, member := range fleet.List(cluster) {
		all = append(all, &seat{Member: member})
	}
	for _, old := range recorded {
		if !slices.ContainsFunc(all, func(s *seat) bool { return s.is(old) }) {
			all = append(all, &seat{Member: &fleet.Member{Host: old.Host, Group: &spec.Group{Name: old.Group, GroupSpec: spec.GroupSpec{Role: old.Role}}}, leaving: true})
		}
	}
	return all
}

func (s *seat) is(recorded store.Host) bool {
	return s.Name == recorded.Name && s.Address == recorded.Address && s.role() == recorded.Role
}

func (s *seat) stored() store.Host {
	return store.Host{Host: s.Host, Group: s.Group.Name, Role: s.role()}
}

// Open connects to every host and looks at it. It changes none. A host that does not answer is no error yet.
func Open(ctx context.Context, r *run.Run) (*Site, error) { return open(ctx, r, false) }

// open stops at a listed host with the wrong key, unless it is to pass over such hosts.
func open(ctx context.Context, r *run.Run, passOver bool) (*Site, error) {
	settings := r.Cluster.Spec.SSH
	dialer, err := ssh.NewDialer(settings, r.State)
	if err != nil {
		return nil, err
	}
	connect := func(ctx context.Context, listed spec.Host) (fleet.Conn, error) { return dialer.Connect(ctx, listed) }
	s := &Site{
		Run: r, hangUp: dialer.Close, seats: seatsOf(r.Cluster, r.State.Record().Hosts),
		runner: fleet.New(connect, fleet.Options{Parallel: int(settings.Parallel), Timeout: settings.StepTimeout.Duration, Log: r.Log}),
	}
	if err := s.survey(ctx, s.seats, passOver); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the connections.
func (s *Site) Close() {
	s.runner.Close()
	s.hangUp()
}

func (s *Site) survey(ctx context.Context, targets seats, passOver bool) error {
	// No host is sent a command before every listed one has proved who it is.
	s.noteFaults(ctx, targets, "connect", func(context.Context, *seat, host.Host) error { return nil })
	impostors := targets.listed().where(func(target *seat) bool { return isWrongKey(target.fault) })
	if err := impostors.faults(); err != nil && !passOver {
		return err
	}
	s.noteFaults(ctx, targets.where(func(target *seat) bool { return target.fault == nil }), "inspect", func(ctx context.Context, target *seat, h host.Host) (err error) {
		request := bootstrap.Request{Config: node.Config{Cluster: s.Cluster, Group: target.Group, Name: target.Name, Address: target.Address}}
		target.machine, err = bootstrap.Inspect(ctx, h, request, node.Options{Assets: s.Assets, DryRun: s.DryRun, Log: s.Log})
		return err
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := s.adopt(ctx); err != nil {
		return err
	}
	s.configure()
	return nil
}

func isWrongKey(err error) bool {
	_, is := errors.AsType[*ssh.HostKeyError](err)
	return is
}

func (s *Site) noteFaults(ctx context.Context, targets seats, name string, do func(context.Context, *seat, host.Host) error) {
	_ = together(targets, func(target *seat) error {
		err := s.runner.Run(ctx, fleet.Members{target.Member}, fleet.Step{Name: name, Quiet: true, Do: func(ctx context.Context, _ *fleet.Member, h host.Host) error {
			return do(ctx, target, h)
		}})
		if failures, ok := errors.AsType[fleet.Failures](err); ok {
			target.fault = failures[0].Err
		}
		return nil
	})
}

// together does something for all hosts at once, and returns every failure.
func together(targets seats, do func(*seat) error) error {
	errs := make([]error, len(targets))
	var running sync.WaitGroup
	for i, target := range targets {
		running.Go(func() { errs[i] = do(target) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// adopt recovers a state that was lost from a control plane of the cluster.
func (s *Site) adopt(ctx context.Context) error {
	if s.State.Record().Authorities != nil {
		return nil
	}
	for _, target := range s.seats.of(spec.RoleControlPlane).joined() {
		if target.machine.Member.Cluster != s.Cluster.Name {
			continue
		}
		authorities, err := bootstrap.ReadAuthorities(ctx, target.machine.Host)
		if err != nil {
			return fmt.Errorf("%s: %w", target.Name, err)
		}
		s.Log.Warn(target.Name, "the state does not know this cluster, so its authorities are read from here; if there is a state elsewhere, use that with --state")
		return s.State.Update(ctx, func(record *store.Record) { record.Authorities, record.Founded = authorities, true })
	}
	return nil
}

// step is work for each host, through its Machine.
type step struct {
	name           string
	inOrder, quiet bool
	do             func(*bootstrap.Machine, context.Context) error
}

func (s *Site) each(ctx context.Context, targets seats, work step) error {
	members, machines := make(fleet.Members, len(targets)), map[*fleet.Member]*bootstrap.Machine{}
	for i, target := range targets {
		members[i], machines[target.Member] = target.Member, target.machine
	}
	return s.runner.Run(ctx, members, fleet.Step{
		Name: work.name, InOrder: work.inOrder, Quiet: work.quiet || s.DryRun,
		Do: func(ctx context.Context, member *fleet.Member, _ host.Host) error {
			return work.do(machines[member], ctx)
		},
	})
}

// gateway returns the control plane through which the cluster is reached, or nil if there is none yet.
func (s *Site) gateway() *bootstrap.Machine {
	for _, target := range s.seats.of(spec.RoleControlPlane).joined() {
		if s.owns(target) {
			return target.machine
		}
	}
	return s.through
}

// etcdHolder returns a machine through which etcd is reached, or nil.
func (s *Site) etcdHolder() *bootstrap.Machine {
	if holders := s.seats.of(s.etcdRole()).joined().where(s.owns); len(holders) > 0 {
		return holders[0].machine
	}
	return nil
}

// owns reports whether the machine at a seat is the one that this cluster has changed.
func (s *Site) owns(target *seat) bool {
	if target.machine == nil || target.machine.Authorities == nil {
		return false
	}
	member := target.machine.Member
	return member.Of(s.Cluster.Name, target.machine.Authorities.Kubernetes.Cert) && member.Name == target.Name
}

// API returns an administrator's way to the API server, through SSH.
func (s *Site) API() (*rest.Config, error) {
	gateway := s.gateway()
	if gateway == nil {
		return nil, errors.Join(errors.New("no control plane that can be reached has joined the cluster"), s.seats.of(spec.RoleControlPlane).faults())
	}
	return gateway.API()
}

func (s *Site) client() (kubernetes.Interface, error) {
	config, err := s.API()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}
