package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/privatedns/armprivatedns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
	"github.com/lazuli-k8s/lazuli/pkg/retry"
)

// reach is ensure for a resource that no later step reads.
func reach[T any](ctx context.Context, s *session, g goal[T]) error {
	_, err := ensure(ctx, s, g)
	return err
}

func (s *session) ensureGroup(ctx context.Context) error {
	if s.group != nil && !s.owns(&s.group.header) {
		return nil
	}
	err := reach(ctx, s, goal[armresources.ResourceGroup]{id: s.groupID(), plan: func(have *armresources.ResourceGroup) (*armresources.ResourceGroup, error) {
		return overlay(have, &armresources.ResourceGroup{Location: location(s.layout, have)}), nil
	}})
	s.groupExists.Store(s.group != nil || !s.dry)
	return err
}

func (s *session) ensureNetwork(ctx context.Context) error {
	if s.azure.Network.ID != "" {
		return nil
	}
	return reach(ctx, s, goal[armnetwork.VirtualNetwork]{id: s.networkID(), plan: s.planNetwork})
}

func (s *session) ensureRouteTable(ctx context.Context) error {
	if s.attached.routeTable != s.routeTableID() {
		return nil
	}
	return reach(ctx, s, goal[armnetwork.RouteTable]{id: s.routeTableID(), plan: s.planRouteTable})
}

func (s *session) ensureNATGateway(ctx context.Context) error {
	if s.attached.natGateway == "" {
		return nil
	}
	if err := reach(ctx, s, goal[armnetwork.PublicIPAddress]{id: s.outboundIPID(), plan: s.planPublicIP(nil)}); err != nil {
		return err
	}
	return reach(ctx, s, goal[armnetwork.NatGateway]{id: s.natGatewayID(), plan: s.planNATGateway})
}

// ensureSubnets writes one at a time, which is all that a network takes.
func (s *session) ensureSubnets(ctx context.Context) error {
	for _, subnet := range s.azure.Network.Subnets {
		id := s.subnetID(subnet.Name)
		own := containsFold(s.recall().Untagged, id)
		g := goal[armnetwork.Subnet]{
			id: id, borrowed: !own, note: subnet.CIDR,
			plan: func(have *armnetwork.Subnet) (*armnetwork.Subnet, error) {
				return s.planSubnet(have, subnet, s.attached, own)
			},
			send: func(ctx context.Context, have *resource[armnetwork.Subnet], planned *armnetwork.Subnet) (*armnetwork.Subnet, error) {
				if have != nil {
					return planned, nil
				}
				return planned, s.claim(ctx, id)
			},
		}
		if subnet.CIDR == "" {
			g.note = "for every machine in it"
		}
		if err := reach(ctx, s, g); err != nil {
			return errors.Join(err, s.disclaimRefused(ctx, id, err))
		}
	}
	return nil
}

// disclaimRefused forgets a subnet that Azure would not make, since the network's owner may now make it instead.
func (s *session) disclaimRefused(ctx context.Context, id string, cause error) error {
	if answer, ok := retry.AsError(cause); !ok || answer.StatusCode != http.StatusBadRequest && answer.StatusCode != http.StatusForbidden {
		return nil
	}
	if found, err := get[unread](ctx, s, id); err != nil || found != nil {
		return err
	}
	return s.disclaim(ctx, id)
}

func (s *session) ensureSecurityGroup(ctx context.Context) error {
	rules, err := s.securityRules()
	if err != nil {
		return err
	}
	err = each(ctx, s, s.roles(spec.RoleControlPlane, spec.RoleWorker, spec.RoleBastion), func(ctx context.Context, role spec.Role) error {
		type group = armnetwork.ApplicationSecurityGroup
		return reach(ctx, s, goal[group]{id: s.applicationGroupID(role), plan: func(have *group) (*group, error) {
			return overlay(have, &group{Location: location(s.layout, have)}), nil
		}})
	})
	if err != nil {
		return err
	}
	return reach(ctx, s, goal[armnetwork.SecurityGroup]{
		id: s.securityGroupID(), borrowed: s.azure.Network.SecurityGroupID != "",
		plan: func(have *armnetwork.SecurityGroup) (*armnetwork.SecurityGroup, error) {
			return s.planSecurityGroup(have, rules)
		},
	})
}

// repairInterfaces comes before the load balancers, since one failed member blocks every write to them.
func (s *session) repairInterfaces(ctx context.Context) error {
	return each(ctx, s, s.inventory.interfaces, func(ctx context.Context, nic *resource[armnetwork.Interface]) error {
		if !nic.failed() || s.dry {
			return nil
		}
		return edit(ctx, s, nic.ID, func(have *armnetwork.Interface) (*armnetwork.Interface, error) { return have, nil })
	})
}

// keepsOlderControlPlanes is false before the founding, when stale machines are made again.
func (s *session) keepsOlderControlPlanes() bool {
	return s.founded() && s.inventory.hasStaleControlPlane()
}

func (s *session) ensureInternalBalancer(ctx context.Context) error {
	lb, err := ensure(ctx, s, goal[armnetwork.LoadBalancer]{id: s.internalBalancerID(), plan: func(have *armnetwork.LoadBalancer) (*armnetwork.LoadBalancer, error) {
		return s.planInternalBalancer(have, s.recall().APIAddress, s.keepsOlderControlPlanes())
	}})
	if err != nil {
		return err
	}
	if s.internalAddress, err = s.known(arm.Or(arm.Or(frontendOf(lb)).Properties).PrivateIPAddress); err != nil {
		return err
	}
	return s.remember(ctx, func(m *store.Azure) { m.APIAddress = s.internalAddress })
}

func (s *session) ensurePublicBalancer(ctx context.Context) error {
	if s.azure.APIExposure == spec.Private {
		return nil
	}
	ip, err := ensure(ctx, s, goal[armnetwork.PublicIPAddress]{id: s.apiIPID(), plan: s.planPublicIP(s.frontendZones())})
	if err != nil {
		return err
	}
	if s.publicAddress, err = s.known(arm.Or(ip.Properties).IPAddress); err != nil {
		return err
	}
	return reach(ctx, s, goal[armnetwork.LoadBalancer]{id: s.publicBalancerID(), plan: func(have *armnetwork.LoadBalancer) (*armnetwork.LoadBalancer, error) {
		return s.planPublicBalancer(have, s.keepsOlderControlPlanes()), nil
	}})
}

// known returns a value that Azure fills in.
func (s *session) known(value *string) (string, error) {
	if arm.Value(value) == "" && !s.dry {
		return "", errEmptyAnswer
	}
	return cmp.Or(arm.Value(value), notYetKnown), nil
}

// apiAddress is the IP address for users.
func (s *session) apiAddress() string { return cmp.Or(s.publicAddress, s.internalAddress) }

func (s *session) ensureRecord(ctx context.Context) error {
	id, err := s.recordID()
	if id == "" {
		return err
	}
	switch zone, err := get[unread](ctx, s, s.zoneID()); {
	case err != nil:
		return err
	case zone == nil:
		return fmt.Errorf("spec.azure.dnsZone: %s does not exist; make the zone, or correct its ID", s.zoneID())
	}
	// Its metadata still decides whether it may be deleted.
	if err := s.claim(ctx, id); err != nil {
		return err
	}
	if kindOf(id) == privateRecords {
		return reach(ctx, s, goal[armprivatedns.RecordSet]{id: id, plan: func(have *armprivatedns.RecordSet) (*armprivatedns.RecordSet, error) {
			return s.planPrivateRecord(have, s.internalAddress)
		}})
	}
	return reach(ctx, s, goal[armdns.RecordSet]{id: id, plan: func(have *armdns.RecordSet) (*armdns.RecordSet, error) {
		return s.planPublicRecord(have, s.apiAddress())
	}})
}
