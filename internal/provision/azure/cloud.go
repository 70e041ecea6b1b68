package azure

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// Cloud is a cluster's machines, for validation and rolling updates.
type Cloud struct{ s *session }

var _ rollout.Cloud = (*Cloud)(nil)

// Machines lists those of the spec's groups.
func (c *Cloud) Machines(ctx context.Context) ([]rollout.Machine, error) {
	inv, err := c.s.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	var machines []rollout.Machine
	for _, m := range inv.machines {
		if c.s.cluster.Group(m.Group) != nil {
			machines = append(machines, m.Machine)
		}
	}
	return machines, nil
}

// Expected returns what a healthy cluster has now.
func (c *Cloud) Expected(ctx context.Context) (health.Expected, error) {
	machines, err := c.Machines(ctx)
	return expected(c.s.cluster, machines), err
}

func expected(cluster *spec.Cluster, machines []rollout.Machine) health.Expected {
	want := health.Expected{Cluster: cluster, Minimum: map[string]int{}}
	for _, group := range cluster.Spec.InstanceGroups {
		want.Minimum[group.Name] = int(*group.Machines.Min)
	}
	for _, m := range machines {
		if !m.Deleting {
			want.Machines = append(want.Machines, health.Machine{Name: m.Name, Group: m.Group, Role: cluster.Group(m.Group).Role})
		}
	}
	return want
}

// Grow makes up-to-date machines until the group has size of them.
func (c *Cloud) Grow(ctx context.Context, groupName string, size int, leaving []rollout.Machine) error {
	group := c.s.cluster.Group(groupName)
	if group == nil {
		return fmt.Errorf("the spec has no group %s", groupName)
	}
	s := c.s
	if err := s.learnFacts(ctx); err != nil {
		return err
	}
	// A file or secret that the spec names may have changed since the last apply, and the fingerprint with it.
	if err := s.publishBundle(ctx); err != nil {
		return err
	}
	if group.Role == spec.RoleWorker {
		return s.ensureScaleSet(ctx, group, size)
	}
	have := len(s.inventory.of(group))
	all := s.placeVMs(group, size, func(m machine) bool {
		return slices.ContainsFunc(leaving, func(l rollout.Machine) bool { return l.ID == m.ID })
	})
	if len(all) < size {
		return fmt.Errorf("group %s has names for %d machines, not %d; lower its maxSurge", group.Name, len(all), size)
	}
	return each(ctx, s, all[have:], s.ensureVM)
}

// learnFacts only reads what machines are made from.
func (s *session) learnFacts(ctx context.Context) error {
	look := s.rehearsal()
	var g graph
	look.addInfrastructure(&g)
	if err := g.run(ctx, false); err != nil {
		return err
	}
	if !s.founded() || slices.Contains([]string{look.internalAddress, look.publicAddress, look.blobEndpoint, look.controlPlanes.id, look.workers.id}, notYetKnown) {
		return errors.New("some of what the cluster's machines need has not been made; run lazuli cluster apply --yes first")
	}
	look.api = s.api
	s.facts = look.facts
	return nil
}

// Withdraw takes a control plane out of the API's load balancers. Other machines are in none of them.
func (c *Cloud) Withdraw(ctx context.Context, m rollout.Machine) error {
	if m.Address == "" {
		return nil
	}
	s := c.s
	if replaced, err := s.replaced(ctx, m); err != nil || replaced {
		return err
	}
	return edit(ctx, s, s.id(interfaces, m.Name), func(have *armnetwork.Interface) (*armnetwork.Interface, error) { return s.planWithdrawal(have), nil })
}

// Delete removes a machine and its parts.
func (c *Cloud) Delete(ctx context.Context, m rollout.Machine) error {
	if err := c.s.removeMachine(ctx, machine{Machine: m}); err != nil {
		return err
	}
	return c.s.remember(ctx, func(memory *store.Azure) {
		memory.VMs = slices.DeleteFunc(slices.Clone(memory.VMs), func(name string) bool { return name == m.Name })
	})
}
