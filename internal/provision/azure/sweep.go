package azure

import (
	"context"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/arm"
)

// sweep deletes what is the cluster's and is not kept, each thing before what it refers to.
func (s *session) sweep(ctx context.Context) error {
	var g graph
	kinds := func(kinds ...kind) func(context.Context) error {
		return func(ctx context.Context) error { return each(ctx, s, kinds, s.sweepKind) }
	}
	machines := g.add(kinds(scaleSets))
	nics := g.add(kinds(interfaces))
	records := g.add(func(ctx context.Context) error { return s.sweepUntagged(ctx, publicRecords, privateRecords) })
	lbs := g.add(kinds(balancers), machines, nics, records)
	subnets := g.add(s.sweepSubnets, lbs)
	attached := g.add(kinds(natGateways, routeTables, securityGroups), subnets)
	g.add(kinds(publicIPs, applicationGroups), attached)
	assignments := g.add(func(ctx context.Context) error { return s.sweepUntagged(ctx, roleAssignments) }, machines)
	g.add(kinds(identities, storageAccounts), assignments)
	return g.run(ctx, s.preview)
}

func (s *session) sweepKind(ctx context.Context, k kind) error {
	own, err := s.listOwn(ctx, k)
	if err != nil {
		return err
	}
	return each(ctx, s, own, func(ctx context.Context, r *resource[unread]) error {
		if s.kept.has(r.ID) || s.dry && s.gone.has(r.ID) {
			return nil
		}
		return s.remove(ctx, r.ID, s.owns)
	})
}

// sweepUntagged deletes one at a time, which is all that a network takes of subnets.
func (s *session) sweepUntagged(ctx context.Context, kinds ...kind) error {
	for _, id := range s.recall().Untagged {
		k := kindOf(id)
		if s.kept.has(id) || !slices.Contains(kinds, k) {
			continue
		}
		mayGo := always
		if k == publicRecords || k == privateRecords {
			mayGo = s.owns
		}
		if err := s.remove(ctx, id, mayGo); err != nil {
			return err
		}
		if err := s.disclaim(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

// sweepSubnets deletes the cluster's own, and takes its attachments off the others.
func (s *session) sweepSubnets(ctx context.Context) error {
	if err := s.sweepUntagged(ctx, subnets); err != nil {
		return err
	}
	// A subnet that an interrupted run was changing or deleting holds its attachments until that has ended.
	network, err := getSettled[armnetwork.VirtualNetwork](ctx, s, s.networkID())
	if err != nil {
		return err
	}
	for _, subnet := range subnetsOf(arm.Or(network).body) {
		id, p := arm.Value(arm.Or(subnet).ID), arm.Or(arm.Or(subnet).Properties)
		if s.kept.has(id) || s.gone.has(id) || !s.detach(p, attachments{}) {
			continue
		}
		err := edit(ctx, s, id, func(have *armnetwork.Subnet) (*armnetwork.Subnet, error) {
			s.detach(arm.Or(have.Properties), attachments{})
			return have, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
