package azure

import (
	"context"
	"fmt"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/loadbalancer/ipplan"
	"github.com/lazuli-k8s/lazuli/internal/loadbalancer/names"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// notYetKnown stands, in a dry pass, for what Azure will choose.
const notYetKnown = "not-yet-known.invalid"

// facts is what steps learn for those that follow.
type facts struct {
	// group is nil if the resource group did not exist.
	group     *resource[unread]
	attached  attachments
	inventory *inventory

	internalAddress, publicAddress string
	controlPlanes, workers         principal
	blobEndpoint                   string

	authorities *pki.Authorities
	cloudConfig []byte
	// inputs is by group.
	inputs map[string]machineInputs
	// founder is nil once the cluster has been founded.
	founder *placement
	api     *rest.Config
}

// principal is a managed identity.
type principal struct{ id, clientID, tenantID string }

func (s *session) findGroup(ctx context.Context) (err error) {
	s.group, err = getSettled[unread](ctx, s, s.groupID())
	s.groupExists.Store(s.group != nil && !s.group.deleting())
	return err
}

// survey reads what the plan depends on.
func (s *session) survey(ctx context.Context) error {
	if err := s.findGroup(ctx); err != nil {
		return err
	}
	if s.group != nil && s.group.deleting() {
		return fmt.Errorf("%s is being deleted; run the command again once it is gone", describe(s.groupID()))
	}
	return each(ctx, s, []func(context.Context) error{s.surveyNetwork, s.surveyMachines, s.checkNameIsFree, s.findNamesakes},
		func(ctx context.Context, look func(context.Context) error) error { return look(ctx) })
}

func (s *session) surveyNetwork(ctx context.Context) error {
	found, err := get[armnetwork.VirtualNetwork](ctx, s, s.networkID())
	if err != nil {
		return err
	}
	network := arm.Or(found).body
	if s.azure.Network.ID != "" {
		if err := s.checkNetwork(network); err != nil {
			return err
		}
	}
	for _, subnet := range s.azure.Network.Subnets {
		guard := arm.Or(arm.Or(findSubnet(network, subnet.Name)).Properties).NetworkSecurityGroup
		if guard != nil && !arm.Is(guard.ID, s.securityGroupID()) {
			s.log.Warn(where, "subnet %s has %s, which must also admit the API's and Services' traffic; name it in spec.azure.network.securityGroupID to have that done",
				subnet.Name, describe(arm.Value(guard.ID)))
		}
	}
	if s.attached, err = s.attachmentsFor(network); err != nil {
		return err
	}
	return s.checkBorrowedTable(ctx)
}

// findNamesakes keeps another's attachments from being taken off their subnets.
func (s *session) findNamesakes(ctx context.Context) error {
	for _, id := range []string{s.routeTableID(), s.natGatewayID()} {
		found, err := get[unread](ctx, s, id)
		if err != nil {
			return err
		}
		if found != nil && !s.owns(&found.header) {
			s.namesakes = append(s.namesakes, id)
		}
	}
	return nil
}

// checkBorrowedTable judges the route table that the subnets already have, before any controller has written to it.
func (s *session) checkBorrowedTable(ctx context.Context) error {
	id := s.attached.routeTable
	if id == "" || id == s.routeTableID() || s.founded() {
		return nil
	}
	table, err := get[armnetwork.RouteTable](ctx, s, id)
	if table == nil {
		return err
	}
	return s.checkRouteTable(table)
}

func (s *session) surveyMachines(ctx context.Context) (err error) {
	if s.inventory, err = s.takeInventory(ctx); err != nil {
		return err
	}
	// The name of one that is going is free once it has gone.
	if going := slices.DeleteFunc(slices.Clone(s.inventory.machines), func(m machine) bool { return !m.Deleting || m.inScaleSet }); len(going) > 0 {
		if err := each(ctx, s, going, s.removeMachine); err != nil {
			return err
		}
		s.inventory.drop(going)
	}
	if err := s.checkSubnetsInUse(s.inventory); err != nil {
		return err
	}
	if s.founded() && !slices.ContainsFunc(s.inventory.machines, func(m machine) bool { return m.role == spec.RoleControlPlane }) {
		return fmt.Errorf("all control planes of %s are gone, and etcd's data with them, so a new one would have nothing to join; run lazuli cluster delete, and then apply", s.cluster.Name)
	}
	return nil
}

// checkNameIsFree keeps the controller, which knows its resources by the cluster's name, from taking over another's.
func (s *session) checkNameIsFree(ctx context.Context) error {
	if s.founded() {
		return nil
	}
	taken := func(id string) error {
		return fmt.Errorf("%s has the name or tags that this cluster's controller would give its own; choose another name for the cluster, or another resource group", id)
	}
	lbs, err := list[armnetwork.LoadBalancer](ctx, s, balancers.in(s.groupID()))
	if err != nil {
		return err
	}
	for _, lb := range lbs {
		if !s.owns(&lb.header) && (s.hasClusterPool(lb.body) || containsFold([]string{s.cluster.Name, s.cluster.Name + names.InternalSuffix}, lb.Name)) {
			return taken(lb.ID)
		}
	}
	ips, err := list[armnetwork.PublicIPAddress](ctx, s, publicIPs.in(s.groupID()))
	for _, ip := range ips {
		if s.isServiceIP(ip.body) {
			return taken(ip.ID)
		}
	}
	return err
}

func (l *layout) hasClusterPool(lb *armnetwork.LoadBalancer) bool {
	return slices.ContainsFunc(arm.Or(lb.Properties).BackendAddressPools, func(pool *armnetwork.BackendAddressPool) bool {
		return names.IsClusterPool(l.cluster.Name, arm.Value(arm.Or(pool).Name))
	})
}

// isServiceIP reports whether this cluster's controller made it. One without a cluster's name may be anyone's.
func (l *layout) isServiceIP(ip *armnetwork.PublicIPAddress) bool {
	return ipplan.Cluster(ip) != "" && ipplan.Managed(ip, l.cluster.Name)
}
