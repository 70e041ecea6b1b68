package rollout

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// directTimeout is short, since from outside the virtual network nothing answers at all.
const directTimeout = 3 * time.Second

// etcdView is the members and the control planes at one time.
type etcdView struct {
	client        *etcd.Client
	members       etcd.Members
	controlPlanes []Machine
}

// withEtcd calls use if etcd runs on the control planes. It tries their private addresses and the API
// server's port-forward, first the way that worked last. also are machines that the cloud may not list.
func (r *roller) withEtcd(ctx context.Context, use func(etcdView) error, also ...Machine) error {
	if r.cluster.DedicatedEtcd() {
		return nil
	}
	if r.authorities == nil {
		return errors.New("etcd cannot be reached without the cluster's authorities")
	}
	machines, err := r.machines(ctx)
	if err != nil {
		return err
	}
	view := etcdView{controlPlanes: r.controlPlanes(append(machines, filter(also, func(m Machine) bool { return !has(machines, m.ID) })...))}
	var addresses []string
	for _, machine := range filter(view.controlPlanes, func(m Machine) bool { return m.Address != "" }) {
		addresses = append(addresses, machine.Address)
	}
	var failures []error
	for _, forward := range []bool{r.forwardEtcd, !r.forwardEtcd} {
		dial, way := r.dialDirectly, "at the control planes' addresses"
		if forward {
			dial, way = r.dialThroughAPI(view.controlPlanes), "through the API server"
		}
		if view.client, err = etcd.Connect(ctx, dial, addresses, r.authorities.Etcd); err != nil {
			return err
		}
		if view.members, err = view.client.Members(ctx); err == nil {
			r.forwardEtcd = forward
			return errors.Join(use(view), view.client.Close())
		}
		failures = append(failures, fmt.Errorf("%s: %w", way, err), view.client.Close())
	}
	return fmt.Errorf("etcd cannot be reached\n%w", errors.Join(failures...))
}

func (r *roller) controlPlanes(machines []Machine) []Machine {
	return filter(machines, func(m Machine) bool { return roleOf(r.cluster, m) == spec.RoleControlPlane })
}

func (r *roller) dialDirectly(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, directTimeout)
	defer cancel()
	return r.config.Dial(ctx, "tcp", address)
}

// awaitMembers waits until each control plane that counts has a member that votes. No setting skips it.
func (r *roller) awaitMembers(ctx context.Context, machines []Machine, broken map[string]bool) error {
	return r.await(ctx, func() error {
		return r.withEtcd(ctx, func(view etcdView) error {
			var missing []string
			for _, machine := range r.controlPlanes(machines) {
				if member, _ := view.members.Find(machine.Name, machine.Address); !member.Healthy && !machine.Deleting && !broken[machine.Name] {
					missing = append(missing, machine.Name)
				}
			}
			if len(missing) > 0 {
				return fmt.Errorf("etcd has no working member on %s; see the log of the etcd pod there", strings.Join(missing, " or "))
			}
			return nil
		})
	})
}

// awaitSuccessors keeps a working member until the control planes that stay all vote, or etcd could dwindle to one.
func (r *roller) awaitSuccessors(ctx context.Context, leaving Machine, staying []Machine) error {
	if roleOf(r.cluster, leaving) != spec.RoleControlPlane {
		return nil
	}
	if err := r.checkQuorumWithout(ctx, leaving); err != nil {
		return err
	}
	if dead, err := r.withDeadMember(ctx, []Machine{leaving}); err != nil || len(dead) > 0 {
		return err
	}
	return r.awaitMembers(ctx, staying, nil)
}

// withDeadMember returns one of the control planes whose member does not work, if there is one.
func (r *roller) withDeadMember(ctx context.Context, broken []Machine) (dead []Machine, err error) {
	if len(broken) == 0 {
		return nil, nil
	}
	err = r.withEtcd(ctx, func(view etcdView) error {
		dead = filter(broken, func(m Machine) bool {
			member, _ := view.members.Find(m.Name, m.Address)
			return !member.Healthy
		})
		return nil
	}, broken...)
	return dead[:min(len(dead), 1)], err
}

// checkQuorumWithout refuses a control plane's departure before anything is done to it.
func (r *roller) checkQuorumWithout(ctx context.Context, machine Machine) error {
	if roleOf(r.cluster, machine) != spec.RoleControlPlane {
		return nil
	}
	return r.withEtcd(ctx, func(view etcdView) error {
		if member, found := view.members.Find(machine.Name, machine.Address); found {
			return view.members.CanLose(member)
		}
		return nil
	}, machine)
}

func (r *roller) removeMember(ctx context.Context, machine Machine) error {
	return r.await(ctx, func() error {
		return r.withEtcd(ctx, func(view etcdView) error {
			member, found := view.members.Find(machine.Name, machine.Address)
			// If the machine has gone already, its address may be another's.
			taken := slices.ContainsFunc(view.controlPlanes, func(m Machine) bool { return m.ID != machine.ID && m.Address == member.Address })
			if !found || taken {
				return nil
			}
			r.log.Step(machine.Name, "removing the etcd member")
			return view.client.Remove(ctx, "", member.Address)
		}, machine)
	})
}

// removeLostMembers takes out the dead members that have no machine. Each lowers etcd's margin, and blocks new members.
func (r *roller) removeLostMembers(ctx context.Context) error {
	return r.withEtcd(ctx, func(view etcdView) error {
		for _, member := range view.members {
			owned := slices.ContainsFunc(view.controlPlanes, func(m Machine) bool { return m.Address == member.Address || m.Name == member.Name })
			if member.Healthy || owned {
				continue
			}
			if err := view.client.Remove(ctx, "", member.Address); err != nil {
				return err
			}
			r.log.Change(report.Change{Where: whereCluster, What: fmt.Sprintf("remove the etcd member %s, whose machine has gone", member)})
		}
		return nil
	})
}
