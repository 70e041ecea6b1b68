// Package azure makes, changes and deletes a cluster's resources on Azure.
//
// The plan_ files are pure: each function takes a resource as it is and returns it as it should be.
// ensure compares the two, and writes only a difference, on the condition that nobody else has written meanwhile.
package azure

import (
	"context"
	"errors"

	"github.com/lazuli-k8s/lazuli/internal/provision/addon"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// Apply brings the cluster's resources and add-ons in line with its spec. It restarts and replaces no machine of a running cluster.
func Apply(ctx context.Context, r *run.Run) error {
	s, err := open(ctx, r, routes{})
	if err != nil {
		return err
	}
	return s.apply(ctx)
}

// Delete removes what was made for the cluster, by Apply or by its controller.
func Delete(ctx context.Context, r *run.Run) error {
	s, err := open(ctx, r, routes{})
	if err != nil {
		return err
	}
	return s.delete(ctx)
}

// Open logs in, and reads nothing yet.
func Open(ctx context.Context, r *run.Run) (*Cloud, error) {
	s, err := open(ctx, r, routes{})
	if err != nil {
		return nil, err
	}
	return &Cloud{s}, nil
}

func (s *session) apply(ctx context.Context) error {
	return inTurn(ctx, s.prepare, s.converge, s.install, s.shrink, s.checkNoneIsLeft, s.sweep, func(ctx context.Context) error {
		return s.remember(ctx, func(m *store.Azure) { m.Tags = s.specTags() })
	})
}

// prepare refuses, before the first write, whatever reading can show to be wrong. A refused spec is not stored.
func (s *session) prepare(ctx context.Context) error {
	if err := errors.Join(s.check(), addon.Check(s.cluster)); err != nil || s.dry {
		return err
	}
	look := s.rehearsal()
	if err := look.converge(ctx); err != nil {
		return err
	}
	if !s.founded() {
		return s.run.Accept(ctx)
	}
	s.internalAddress, s.publicAddress, s.authorities = look.internalAddress, look.publicAddress, look.authorities
	if err := inTurn(ctx, s.checkVersion, s.run.Accept); err != nil {
		return err
	}
	s.finishRemovals(ctx)
	return nil
}

// converge makes and updates all that the spec needs.
func (s *session) converge(ctx context.Context) error {
	var g graph
	bundle, address := s.addInfrastructure(&g)
	for _, group := range s.cluster.GroupsOf(spec.RoleWorker) {
		g.add(func(ctx context.Context) error { return s.ensureScaleSet(ctx, group, int(*group.Machines.Min)) }, bundle)
	}
	for _, group := range s.cluster.GroupsOf(spec.RoleBastion) {
		g.add(func(ctx context.Context) error { return s.ensureVMs(ctx, group) }, bundle)
	}
	// Until the founder has answered there is no other control plane, so a founder that is made again splits nothing.
	founded := g.add(s.found, bundle, address)
	for _, group := range s.cluster.GroupsOf(spec.RoleControlPlane) {
		g.add(func(ctx context.Context) error { return s.ensureVMs(ctx, group) }, founded)
	}
	return g.run(ctx, s.preview)
}

// addInfrastructure adds all that machines need. It returns the last of those steps, and the one that gives the API its name.
func (s *session) addInfrastructure(g *graph) (bundle, address *step) {
	survey := g.add(s.survey)
	// The record ties the cluster to its place, so a region or subscription that Azure refuses can still be corrected.
	group := g.add(func(ctx context.Context) error {
		return s.remember(ctx, func(m *store.Azure) { m.Tags = union(m.Tags, s.specTags()) })
	}, g.add(s.ensureGroup, survey))

	network := g.add(s.ensureNetwork, group)
	table := g.add(s.ensureRouteTable, group)
	gateway := g.add(s.ensureNATGateway, group)
	subnets := g.add(s.ensureSubnets, network, table, gateway)
	security := g.add(s.ensureSecurityGroup, group)

	repaired := g.add(s.repairInterfaces, subnets, security)
	internal := g.add(s.ensureInternalBalancer, repaired)
	public := g.add(s.ensurePublicBalancer, repaired)
	address = g.add(s.ensureRecord, internal, public)

	account := g.add(s.ensureStorageAccount, group)
	identities := g.add(s.ensureIdentities, group)
	roles := g.add(s.ensureRoles, identities, account)

	inputs := g.add(s.prepareMachines, internal, public, roles)
	return g.add(s.publishBundle, g.add(s.chooseFounder, inputs)), address
}
