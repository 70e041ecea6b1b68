package listed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/fleet"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// Local says which of a spec's hosts this machine is.
type Local struct {
	Name string
	// Access lets a worker join where the state has no authorities.
	Access pki.Access
	// Warm installs and pulls, and joins nothing.
	Warm bool
}

type localConn struct{ host.Local }

func (localConn) Close() error { return nil }

// Up does for this machine what Apply does for each, and touches no other.
func Up(ctx context.Context, r *run.Run, local Local) error {
	connect := func(context.Context, spec.Host) (fleet.Conn, error) { return localConn{}, nil }
	s := &Site{Run: r, hangUp: func() {}, seats: seatsOf(r.Cluster, nil), runner: fleet.New(connect, fleet.Options{Timeout: r.Cluster.Spec.SSH.StepTimeout.Duration, Log: r.Log})}
	defer s.Close()
	here := s.seats.where(func(target *seat) bool { return strings.EqualFold(target.Name, local.Name) })
	if len(here) == 0 {
		return fmt.Errorf("the spec lists no host named %s; pass --name with the name that it has there", local.Name)
	}
	if err := errors.Join(s.survey(ctx, here, false), here.faults()); err != nil {
		return err
	}
	target, m := here[0], here[0].machine
	m.Access, m.Options.Warm = local.Access, local.Warm
	if err := m.Preflight(); err != nil {
		return err
	}
	if local.Warm {
		return s.each(ctx, here, prepare)
	}
	if _, err := behind(here.joined().where((*seat).isNode), m.Version(), false); err != nil {
		return err
	}
	if err := s.checkAdopted(ctx); err != nil {
		return err
	}
	if err := s.enrol(ctx, target); err != nil {
		return err
	}
	s.configure()
	for _, work := range []step{prepare, join} {
		if err := s.each(ctx, here, work); err != nil {
			return err
		}
	}
	if !target.inCluster() {
		return nil
	}
	return s.finishLocally(ctx, target)
}

// enrol decides whether a host starts the cluster, sees that it can join otherwise, and notes it in the state.
func (s *Site) enrol(ctx context.Context, target *seat) error {
	record := s.State.Record()
	target.founder = !target.inCluster() && target.role() != spec.RoleWorker && s.seats.of(target.role())[0] == target && !record.Founded && !s.othersServe(ctx, target)
	switch {
	case record.Authorities != nil || target.founder && target.role() == s.etcdRole() || s.DryRun:
	case target.role() == spec.RoleWorker && (target.inCluster() || target.machine.Access.Client.Key != ""):
		return nil
	case target.role() == spec.RoleWorker:
		return fmt.Errorf("there is nothing to join with; where the cluster's state is, run `lazuli cluster kubeconfig --node %s`, and pass that file as --credentials", target.Name)
	default:
		return fmt.Errorf("the state does not know this cluster; run this on %s first, and then pass --state with its state, or a copy of it", s.seats.of(s.etcdRole())[0].Name)
	}
	if s.DryRun && !target.founder {
		return nil
	}
	if _, err := s.Authorities(ctx); err != nil {
		return err
	}
	if err := s.Accept(ctx); err != nil {
		return err
	}
	return s.State.Update(ctx, func(record *store.Record) {
		if !slices.ContainsFunc(record.Hosts, target.is) {
			record.Hosts = append(record.Hosts, target.stored())
		}
	})
}

// othersServe keeps a rebuilt first host, which has lost the state, from starting a second cluster.
func (s *Site) othersServe(ctx context.Context, target *seat) bool {
	port := strconv.Itoa(int(s.Cluster.Spec.API.Port))
	if target.role() == spec.RoleEtcd {
		port = etcd.ClientPort
	}
	return together(s.seats.of(target.role())[1:], func(other *seat) error {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		conn, err := target.machine.Host.DialContext(ctx, "tcp", net.JoinHostPort(other.Address, port))
		if err != nil {
			return nil // Silence is the hoped-for answer.
		}
		conn.Close()
		return errors.New("it serves")
	}) != nil
}

func (s *Site) finishLocally(ctx context.Context, target *seat) error {
	m, here := target.machine, seats{target}
	if !target.isNode() && m.Authorities != nil {
		return errors.Join(s.each(ctx, here, reconfigure), m.Settle(ctx))
	}
	if m.Authorities == nil {
		if s.Cluster.Spec.Network.Routes == spec.RoutesStatic {
			s.Log.Warn(target.Name, "routes between nodes' pods are set by `lazuli cluster apply`")
		}
		return m.Settle(ctx)
	}
	s.through = m
	if err := s.each(ctx, here.of(spec.RoleControlPlane), reconfigure); err != nil {
		return err
	}
	if err := s.learnRanges(ctx, here); err != nil {
		return err
	}
	s.configure()
	if err := s.each(ctx, here, step{name: "update routes and names", quiet: true, do: (*bootstrap.Machine).Settle}); err != nil {
		return err
	}
	if target.role() == spec.RoleWorker {
		return s.mark(ctx)
	}
	return s.furnish(ctx)
}
