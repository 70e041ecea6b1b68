package tofu

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lazuli-k8s/lazuli/internal/provision/fleet"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
)

// awaitNewHosts waits for those that have never let us in. A cloud calls a machine created long before it has booted.
func awaitNewHosts(ctx context.Context, r *run.Run, cluster *spec.Cluster) error {
	keys := r.State.Record().HostKeys
	members := slices.DeleteFunc(fleet.List(cluster), func(m *fleet.Member) bool { return keys[ssh.Address(m.Host)] != "" })
	if len(members) == 0 && slices.ContainsFunc(cluster.Spec.SSH.Bastions, func(b spec.Bastion) bool {
		return keys[ssh.Address(spec.Host{Address: b.Address, Port: b.Port})] == ""
	}) {
		members = fleet.List(cluster).Of(spec.RoleControlPlane)[:1] // which is reached through the new bastion
	}
	if len(members) == 0 {
		return nil
	}
	dialer, err := ssh.NewDialer(cluster.Spec.SSH, r.State)
	if err != nil {
		return err
	}
	defer dialer.Close()
	failures := make(fleet.Failures, len(members))
	var waiting errgroup.Group
	waiting.SetLimit(int(cluster.Spec.SSH.Parallel))
	limit := cluster.Spec.SSH.StepTimeout.Duration
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no login succeeded in %s (spec.ssh.stepTimeout)", limit))
	defer cancel()
	for i, member := range members {
		waiting.Go(func() error {
			r.Log.Step(member.Name, "waiting for SSH")
			failures[i] = fleet.Failure{Host: member.Name, Err: dialer.Await(ctx, member.Host, func(err error) { r.Log.Step(member.Name, "still waiting: %v", err) })}
			return nil
		})
	}
	_ = waiting.Wait()
	if failures = slices.DeleteFunc(failures, func(f fleet.Failure) bool { return f.Err == nil }); len(failures) > 0 {
		return failures
	}
	return nil
}
