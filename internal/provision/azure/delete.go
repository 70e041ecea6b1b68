package azure

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/arm"
)

// tagVolume is what Kubernetes' disk driver puts on the disk of a PersistentVolume.
const tagVolume = "kubernetes.io-created-for-pv-name"

func (s *session) delete(ctx context.Context) error {
	return inTurn(ctx,
		s.findGroup, s.findNamesakes,
		// Once for the nodes' addresses, and again for what the controller made until its machines went.
		s.noteServices, s.deleteMachines, s.noteServices,
		s.leaveSecurityGroup, s.leaveRouteTables, s.deleteServices,
		s.sweep, s.deleteDisks, s.deleteNetwork, s.deleteRole, s.deleteGroup,
	)
}

func (s *session) deleteMachines(ctx context.Context) error {
	if err := each(ctx, s, []kind{virtualMachines, scaleSets}, s.sweepKind); err != nil {
		return err
	}
	return s.sweepKind(ctx, interfaces)
}

// deleteDisks is for those that a failed VM has left. They have its tags.
func (s *session) deleteDisks(ctx context.Context) error {
	own, err := s.listOwn(ctx, disks)
	if err != nil {
		return err
	}
	return each(ctx, s, own, func(ctx context.Context, disk *resource[unread]) error {
		if s.dry && s.gone.has(disk.ManagedBy) {
			s.gone.add(disk.ID)
			return nil
		}
		return s.remove(ctx, disk.ID, func(h *header) bool { return s.owns(h) && h.ManagedBy == "" && h.tag(tagVolume) == "" })
	})
}

func (s *session) deleteNetwork(ctx context.Context) error {
	network, err := get[armnetwork.VirtualNetwork](ctx, s, s.networkID())
	if err != nil || network == nil || !s.owns(&network.header) {
		return err
	}
	var others []string
	for _, subnet := range subnetsOf(network.body) {
		if id := arm.Value(arm.Or(subnet).ID); !s.gone.has(id) {
			others = append(others, describe(id))
		}
	}
	if len(others) > 0 {
		s.log.Warn(where, "%s is kept, since it holds %s", describe(network.ID), listed(others))
		s.kept.add(network.ID)
		return nil
	}
	return s.remove(ctx, network.ID, s.owns)
}

// deleteRole does not leave that to the group, which a role outlives.
func (s *session) deleteRole(ctx context.Context) error {
	if s.group == nil {
		return s.remove(ctx, s.roleID(s.subscriptionID()), always)
	}
	return s.remove(ctx, s.roleID(s.groupID()), always)
}

// deleteGroup keeps a group that holds anything else, since that would go with it.
func (s *session) deleteGroup(ctx context.Context) error {
	if s.group == nil {
		return nil
	}
	left, err := list[unread](ctx, s, s.groupID()+"/resources")
	if err != nil {
		return err
	}
	var staying []string
	for _, r := range left {
		switch {
		case kindOf(r.ID) == disks && r.tag(tagVolume) != "":
			s.log.Warn(where, "%s is kept, with the data of the PersistentVolume %s; delete it once nothing needs that", describe(r.ID), r.tag(tagVolume))
			staying = append(staying, r.Name)
		// This list is slow to forget what has been deleted.
		case s.gone.covers(r.ID):
		// A kind that is never made here is another's, whatever tags it has inherited.
		case kindOf(r.ID) == resourceGroups || !s.owns(&r.header) || s.kept.has(r.ID) || r.ManagedBy != "" && !s.gone.covers(r.ManagedBy):
			staying = append(staying, r.Name)
		}
	}
	switch {
	case !s.owns(&s.group.header):
		return nil
	case len(staying) > 0:
		s.log.Warn(where, "%s is kept, since it holds %s", describe(s.groupID()), listed(staying))
		return nil
	}
	return s.remove(ctx, s.groupID(), s.owns)
}

func listed(names []string) string {
	const most = 5
	if slices.Sort(names); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
