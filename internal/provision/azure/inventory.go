package azure

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/join"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// idSeparator joins a machine's resource ID, which a later machine may have too, and its vmId.
const idSeparator = "#"

// machine is a single VM or an instance of a scale set.
type machine struct {
	rollout.Machine
	role                  spec.Role
	zone                  string
	inScaleSet, withdrawn bool
	// stale says that it was made from other settings, which is one reason to be out of date.
	stale bool
}

func resourceID(m rollout.Machine) string {
	id, _, _ := strings.Cut(m.ID, idSeparator)
	return id
}

// inventory is the cluster's machines, with those of groups that have left the spec.
type inventory struct {
	machines   []machine
	interfaces []*resource[armnetwork.Interface]
	// foreign holds the names of others' VMs and interfaces in the resource group.
	foreign []string
}

func (inv *inventory) of(group *spec.Group) []machine {
	return slices.DeleteFunc(slices.Clone(inv.machines), func(m machine) bool { return m.Group != group.Name })
}

func (inv *inventory) hasStaleControlPlane() bool {
	return slices.ContainsFunc(inv.machines, func(m machine) bool { return m.role == spec.RoleControlPlane && m.stale })
}

func (inv *inventory) drop(gone []machine) {
	inv.machines = slices.DeleteFunc(inv.machines, func(m machine) bool { return slices.Contains(gone, m) })
}

func (s *session) takeInventory(ctx context.Context) (*inventory, error) {
	var (
		vms     []*resource[armcompute.VirtualMachine]
		nics    []*resource[armnetwork.Interface]
		members []machine
		all     errgroup.Group
	)
	all.Go(func() (err error) {
		vms, err = list[armcompute.VirtualMachine](ctx, s, virtualMachines.in(s.groupID()))
		return err
	})
	all.Go(func() (err error) {
		nics, err = list[armnetwork.Interface](ctx, s, interfaces.in(s.groupID()))
		return err
	})
	all.Go(func() (err error) {
		members, err = s.listInstances(ctx)
		return err
	})
	if err := all.Wait(); err != nil {
		return nil, err
	}
	inv := &inventory{machines: members}
	for _, nic := range nics {
		if s.owns(&nic.header) {
			inv.interfaces = append(inv.interfaces, nic)
		} else {
			inv.foreign = append(inv.foreign, nic.Name)
		}
	}
	for _, vm := range vms {
		if s.owns(&vm.header) {
			inv.machines = append(inv.machines, s.describeVM(vm, inv.interfaces))
		} else {
			inv.foreign = append(inv.foreign, vm.Name)
		}
	}
	slices.SortFunc(inv.machines, func(a, b machine) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return inv, nil
}

// listOwn returns the cluster's resources of one kind.
func (s *session) listOwn(ctx context.Context, k kind) ([]*resource[unread], error) {
	all, err := list[unread](ctx, s, k.in(s.groupID()))
	return slices.DeleteFunc(all, func(r *resource[unread]) bool { return !s.owns(&r.header) }), err
}

func (s *session) listInstances(ctx context.Context) (machines []machine, err error) {
	sets, err := s.listOwn(ctx, scaleSets)
	if err != nil {
		return nil, err
	}
	older := s.recall().Instances
	for _, set := range sets {
		members, err := list[armcompute.VirtualMachineScaleSetVM](ctx, s, set.ID+"/virtualMachines")
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			p, group := arm.Or(member.body.Properties), set.tag(tagGroup)
			m := machine{role: spec.RoleWorker, zone: strings.Join(arm.Values(member.body.Zones), ""), inScaleSet: true, Machine: rollout.Machine{
				ID: member.ID + idSeparator + arm.Value(p.VMID), Name: strings.ToLower(cmp.Or(arm.Value(arm.Or(p.OSProfile).ComputerName), member.Name)),
				Group: group, Deleting: member.deleting() || set.deleting(),
			}}
			m.Outdated, m.stale = s.whyOutdated(&member.header, group, cmp.Or(older[group][arm.Value(p.VMID)], set.tag(tagFingerprint)), arm.Value(arm.Or(member.body.SKU).Name))
			machines = append(machines, m)
		}
	}
	return machines, nil
}

func (l *layout) describeVM(vm *resource[armcompute.VirtualMachine], nics []*resource[armnetwork.Interface]) machine {
	p, group := arm.Or(vm.body.Properties), vm.tag(tagGroup)
	m := machine{role: spec.Role(vm.tag(tagRole)), zone: strings.Join(arm.Values(vm.body.Zones), ""), Machine: rollout.Machine{
		ID: vm.ID + idSeparator + arm.Value(p.VMID), Name: strings.ToLower(vm.Name), Group: group, Deleting: vm.deleting(),
	}}
	m.Outdated, m.stale = l.whyOutdated(&vm.header, group, vm.tag(tagFingerprint), string(arm.Value(arm.Or(p.HardwareProfile).VMSize)))
	for _, nic := range nics {
		if ips := arm.Or(nic.body.Properties).IPConfigurations; strings.EqualFold(nic.Name, vm.Name) && m.role == spec.RoleControlPlane && len(ips) > 0 {
			m.Address, m.withdrawn = arm.Value(arm.Or(arm.Or(ips[0]).Properties).PrivateIPAddress), nic.tag(tagWithdrawn) != ""
		}
	}
	if m.withdrawn && m.Outdated == "" {
		m.Outdated = "its removal was interrupted"
	}
	return m
}

func (l *layout) whyOutdated(h *header, groupName, fingerprint, size string) (reason string, stale bool) {
	switch group := l.cluster.Group(groupName); {
	case group == nil:
		return "its group has left the spec", true
	case size != "" && !strings.EqualFold(size, group.Machines.Size):
		return "its size is " + size + ", not " + group.Machines.Size, true
	case fingerprint != join.Fingerprint(l.cluster, group):
		return "its settings have changed", true
	case h.failed():
		return "it is in state " + h.Properties.ProvisioningState, false
	}
	return "", false
}
