package azure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

func (s *session) placeVMs(group *spec.Group, size int, leaving func(machine) bool) []placement {
	return place(group, s.inventory.of(group), s.possibleNames(group, s.inventory, s.recall().VMs), size, leaving)
}

func (s *session) ensureVMs(ctx context.Context, group *spec.Group) error {
	// The founder has been seen to.
	rest := slices.DeleteFunc(s.placeVMs(group, int(*group.Machines.Min), nobody), func(p placement) bool { return s.kept.has(s.id(virtualMachines, p.name)) })
	return each(ctx, s, rest, s.ensureVM)
}

// ensureVM changes nothing in an existing VM but its tags.
func (s *session) ensureVM(ctx context.Context, at placement) error {
	if err := s.remember(ctx, func(m *store.Azure) { m.VMs = union(m.VMs, []string{at.name}) }); err != nil {
		return err
	}
	exists := slices.ContainsFunc(s.inventory.machines, func(m machine) bool { return m.Name == at.name })
	if err := s.ensureInterface(ctx, at, exists); err != nil {
		return err
	}
	in, tags := s.inputs[at.group.Name], groupTags(at.group)
	if !exists {
		tags[tagFingerprint] = in.fingerprint
	}
	return reach(ctx, s, goal[armcompute.VirtualMachine]{
		id: s.id(virtualMachines, at.name), tags: tags, patch: true, note: strings.TrimSuffix(at.group.Machines.Size+" in zone "+at.zone, " in zone "),
		plan: func(have *armcompute.VirtualMachine) (*armcompute.VirtualMachine, error) {
			if have != nil || exists {
				return have, nil
			}
			return s.newVM(at.group, at.name, at.zone)
		},
		send: func(_ context.Context, have *resource[armcompute.VirtualMachine], planned *armcompute.VirtualMachine) (*armcompute.VirtualMachine, error) {
			if have != nil {
				return &armcompute.VirtualMachine{}, nil
			}
			planned.Properties.OSProfile.CustomData = in.encoded()
			return planned, nil
		},
	})
}

func (s *session) ensureInterface(ctx context.Context, at placement, inUse bool) error {
	tags := groupTags(at.group)
	if at.group.Role == spec.RoleBastion {
		ip, err := ensure(ctx, s, goal[armnetwork.PublicIPAddress]{id: s.id(publicIPs, at.name), tags: tags, plan: s.planPublicIP(s.frontendZones())})
		if err != nil {
			return err
		}
		if address := arm.Or(ip.Properties).IPAddress; address != nil {
			s.log.Step(where, "bastion %s is at %s", at.name, *address)
		}
	}
	if at.withdrawn {
		tags[tagWithdrawn] = "true"
	}
	return reach(ctx, s, goal[armnetwork.Interface]{id: s.id(interfaces, at.name), tags: tags, plan: func(have *armnetwork.Interface) (*armnetwork.Interface, error) {
		return s.planInterface(have, at.group, at.name, inUse, at.withdrawn), nil
	}})
}

func (s *session) ensureScaleSet(ctx context.Context, group *spec.Group, atLeast int) error {
	type scaleSet = armcompute.VirtualMachineScaleSet
	in := s.inputs[group.Name]
	return reach(ctx, s, goal[scaleSet]{
		id: s.scaleSetID(group), tags: s.scaleSetTags(group, in), note: fmt.Sprintf("%d of %s", atLeast, group.Machines.Size),
		plan: func(have *scaleSet) (*scaleSet, error) { return s.planScaleSet(have, group, in.fingerprint, atLeast) },
		send: func(ctx context.Context, have *resource[scaleSet], planned *scaleSet) (*scaleSet, error) {
			os := planned.Properties.VirtualMachineProfile.OSProfile
			// Azure shows the second, and refuses it from most subscriptions.
			os.CustomData, os.RequireGuestProvisionSignal = in.encoded(), nil
			if have == nil || have.tag(tagFingerprint) == in.fingerprint {
				return planned, nil
			}
			return planned, s.rememberInstances(ctx, group, have.tag(tagFingerprint))
		},
	})
}

// rememberInstances notes what a scale set's instances were made from, before its model changes. Azure cannot tell:
// their tags follow the set's, and the controller's pools also count as a new model. One that an autoscaler
// adds after this changes the set's ETag, so the write fails and this is done again.
func (s *session) rememberInstances(ctx context.Context, group *spec.Group, fingerprint string) error {
	members, err := list[armcompute.VirtualMachineScaleSetVM](ctx, s, s.scaleSetID(group)+"/virtualMachines")
	if err != nil {
		return err
	}
	return s.remember(ctx, func(m *store.Azure) {
		older := map[string]string{}
		for _, member := range members {
			id := arm.Value(arm.Or(member.body.Properties).VMID)
			if older[id] = m.Instances[group.Name][id]; older[id] == "" {
				older[id] = fingerprint
			}
		}
		next := map[string]map[string]string{}
		maps.Copy(next, m.Instances)
		maps.DeleteFunc(next, func(name string, _ map[string]string) bool {
			return !slices.ContainsFunc(s.inventory.machines, func(m machine) bool { return m.Group == name })
		})
		next[group.Name] = older
		m.Instances = next
	})
}

// replaced reports whether another machine has taken this one's name.
func (s *session) replaced(ctx context.Context, m rollout.Machine) (bool, error) {
	type identified struct {
		Properties struct {
			VMID string `json:"vmId"`
		} `json:"properties"`
	}
	id, vmID, _ := strings.Cut(m.ID, idSeparator)
	have, err := get[identified](ctx, s, id)
	return have != nil && vmID != "" && have.body.Properties.VMID != vmID, err
}

// removeMachine deletes a machine and its parts.
func (s *session) removeMachine(ctx context.Context, m machine) error {
	if replaced, err := s.replaced(ctx, m.Machine); err != nil || replaced {
		return err
	}
	id := resourceID(m.Machine)
	if kindOf(id) == instances {
		set, err := get[unread](ctx, s, s.id(scaleSets, arm.Segment(id, "virtualMachineScaleSets")))
		if err != nil || set == nil || !s.owns(&set.header) || !within(id, set.ID) {
			return err
		}
		return s.remove(ctx, id, always)
	}
	for _, part := range []string{id, s.id(interfaces, m.Name), s.id(publicIPs, m.Name)} {
		if err := s.remove(ctx, part, s.owns); err != nil {
			return err
		}
	}
	return nil
}
