package listed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/drain"
	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// backupDir outlives a reset.
const backupDir = "/var/backups/lazuli"

// snapshot saves etcd's data on a control plane, unless the upgrade is under way already.
func (s *Site) snapshot(ctx context.Context, late seats) error {
	planes := s.seats.listed().of(spec.RoleControlPlane).joined()
	if len(late) == 0 || len(planes) == 0 || slices.ContainsFunc(planes, func(plane *seat) bool { return plane.machine.Member.Reached() == plane.machine.Version() }) {
		return nil
	}
	m := planes[0].machine
	path := fmt.Sprintf("%s/etcd-%s-%s.db", backupDir, m.Member.Version, time.Now().UTC().Format("20060102T150405Z"))
	s.Log.Change(report.Change{Where: m.Name, What: "save a snapshot of etcd as " + path})
	if s.DryRun {
		return nil
	}
	if err := s.validate(ctx); err != nil {
		return fmt.Errorf("the upgrade has not begun: %w", err)
	}
	return s.each(ctx, planes[:1], step{name: "save a snapshot of etcd", do: func(m *bootstrap.Machine, ctx context.Context) error {
		return saveSnapshot(ctx, m, path)
	}})
}

func saveSnapshot(ctx context.Context, m *bootstrap.Machine, path string) error {
	client, err := m.Etcd(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.Members(ctx)
	if err != nil {
		return err
	}
	if down := members.Unhealthy(); len(down) > 0 {
		return fmt.Errorf("etcd's member %s does not answer; repair that, or take it out of the spec", strings.Join(down, " and "))
	}
	from, to := io.Pipe()
	taken := make(chan error, 1)
	go func() {
		taken <- client.Snapshot(ctx, to)
		to.Close()
	}()
	const receive = `umask 077; mkdir -p "${1%/*}"; cat >"$1.part"; sync "$1.part"`
	err = m.Host.Exec(ctx, host.Command{Args: host.Script("save", receive, path), Stdin: from})
	from.Close()
	if err := errors.Join(err, <-taken); err != nil {
		return errors.Join(err, host.Run(ctx, m.Host, "rm", "-f", path+".part"))
	}
	return host.Run(ctx, m.Host, "mv", path+".part", path)
}

// upgrade moves every control plane to the spec's release, and only then the kubelets, so that none is ahead of an API server.
func (s *Site) upgrade(ctx context.Context) error {
	members := s.seats.listed().joined()
	planes := members.of(spec.RoleControlPlane)
	old := planes.where(func(plane *seat) bool { return plane.machine.Member.Version != plane.machine.Version() })
	err := s.each(ctx, old, step{name: "upgrade the control plane", inOrder: true, do: func(m *bootstrap.Machine, ctx context.Context) error {
		return m.UpgradeControlPlane(ctx, len(old) == len(planes) && m == old[0].machine)
	}})
	if err != nil {
		return err
	}
	err = s.each(ctx, members.of(spec.RoleEtcd), step{name: "upgrade the kubelet", inOrder: true, quiet: true, do: (*bootstrap.Machine).UpgradeKubelet})
	if err != nil {
		return err
	}
	due := batches(s.Cluster, members)
	// A run that stopped at a validation must not get past it by being run again.
	if len(due) > 0 && !s.DryRun && !due[0][0].machine.Member.Cordoned {
		if err := s.validate(ctx); err != nil {
			return err
		}
	}
	for _, batch := range due {
		if err := together(batch, func(target *seat) error { return s.upgradeNode(ctx, target) }); err != nil {
			return err
		}
		if err := s.rest(ctx, batch[0].role()); err != nil {
			return err
		}
	}
	return nil
}

// batches orders the nodes whose kubelets are to be upgraded. The first worker of each group goes alone.
func batches(cluster *spec.Cluster, members seats) []seats {
	due := members.where(func(s *seat) bool {
		return s.machine.Member.Kubelet != s.machine.Version() || s.machine.Member.Cordoned
	})
	all := slices.Collect(slices.Chunk(due.of(spec.RoleControlPlane), 1))
	for _, group := range cluster.GroupsOf(spec.RoleWorker) {
		workers := due.where(func(s *seat) bool { return s.Group == group })
		if len(workers) == 0 {
			continue
		}
		bound := group.RollingUpdate.MaxUnavailable
		if bound == nil {
			bound = cluster.Spec.RollingUpdate.MaxUnavailable
		}
		width, _ := intstr.GetScaledValueFromIntOrPercent(bound, len(group.Hosts), false) // 0 if there is none
		all = slices.AppendSeq(append(all, workers[:1]), slices.Chunk(workers[1:], max(width, 1)))
	}
	return all
}

func (s *Site) upgradeNode(ctx context.Context, target *seat) error {
	m := target.machine
	if m.Member.Kubelet != m.Version() {
		s.Log.Change(report.Change{Where: target.Name, What: "drain its Node"})
		if err := s.vacate(ctx, target); err != nil {
			return fmt.Errorf("%s: %w", target.Name, err)
		}
		if err := s.each(ctx, seats{target}, step{name: "upgrade the kubelet", do: (*bootstrap.Machine).UpgradeKubelet}); err != nil {
			return err
		}
	} else {
		s.Log.Change(report.Change{Where: target.Name, What: "uncordon its Node"})
	}
	if s.DryRun {
		return nil
	}
	err := bootstrap.Await(ctx, nodeTimeout, func(ctx context.Context) error {
		nodes, err := s.nodes(ctx)
		if n := nodes[target.Name]; err == nil && (!bootstrap.IsReady(n) || bootstrap.Release(n.Status.NodeInfo.KubeletVersion) != m.Version()) {
			return fmt.Errorf("its Node is not Ready at %s", m.Version())
		}
		return err
	})
	if err == nil && m.Member.Cordoned {
		err = bootstrap.Await(ctx, nodeTimeout, func(ctx context.Context) error { return s.uncordon(ctx, target) })
	}
	if err != nil {
		return fmt.Errorf("%s: %w", target.Name, err)
	}
	return nil
}

// vacate drains a node, having noted whether the cordon is Lazuli's to lift.
func (s *Site) vacate(ctx context.Context, target *seat) error {
	if s.DryRun {
		return nil
	}
	var nodes map[string]*corev1.Node
	err := bootstrap.Await(ctx, time.Minute, func(ctx context.Context) (err error) {
		nodes, err = s.nodes(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if len(nodes) == 1 {
		s.Log.Step(target.Name, "not drained, as its pods have nowhere to go")
		return nil
	}
	n := nodes[target.Name]
	// A budget may hold the pods of a dead machine for ever.
	if n == nil || target.machine == nil && !bootstrap.IsReady(n) {
		return nil
	}
	if target.machine != nil && !n.Spec.Unschedulable {
		if err := target.machine.Record(ctx, func(member *bootstrap.Member) { member.Cordoned = true }); err != nil {
			return err
		}
	}
	return s.drain(ctx, target)
}

func (s *Site) uncordon(ctx context.Context, target *seat) error {
	client, err := s.client()
	if err == nil {
		err = drain.Uncordon(ctx, client, target.Name)
	}
	if err != nil {
		return err
	}
	return target.machine.Record(ctx, func(member *bootstrap.Member) { member.Cordoned = false })
}

func (s *Site) drain(ctx context.Context, target *seat) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	settings := s.Cluster.Spec.RollingUpdate
	if err := drain.Node(ctx, client, target.Name, settings.DrainTimeout.Duration, s.Log); err != nil {
		if *settings.FailOnDrainError || ctx.Err() != nil {
			return err
		}
		s.Log.Warn(target.Name, "%v", err)
	}
	return pause(ctx, settings.PostDrainDelay.Duration)
}

// rest waits after a node's upgrade, and sees that the cluster is healthy again.
func (s *Site) rest(ctx context.Context, role spec.Role) error {
	if s.DryRun {
		return nil
	}
	interval := s.Cluster.Spec.RollingUpdate.WorkerInterval
	if role == spec.RoleControlPlane {
		interval = s.Cluster.Spec.RollingUpdate.ControlPlaneInterval
	}
	if err := pause(ctx, interval.Duration); err != nil {
		return err
	}
	return s.validate(ctx)
}

// validate waits for the members that there are to be healthy.
func (s *Site) validate(ctx context.Context) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	expect := func(context.Context) (health.Expected, error) {
		return expected(s.Cluster, s.seats.listed().joined()), nil
	}
	_, err = health.Wait(ctx, client, expect, s.Cluster.Spec.Validation, s.Log)
	if errors.Is(err, health.ErrUnhealthy) && !*s.Cluster.Spec.RollingUpdate.FailOnValidate {
		s.Log.Warn("cluster", "%v", err)
		return nil
	}
	return err
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
