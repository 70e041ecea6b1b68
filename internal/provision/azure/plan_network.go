package azure

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// attachments is what the cluster's subnets should have. An ID is "" if none is needed.
type attachments struct {
	// routeTable is another's if the subnets already have that.
	routeTable string
	natGateway string
}

func subnetsOf(network *armnetwork.VirtualNetwork) []*armnetwork.Subnet {
	return arm.Or(arm.Or(network).Properties).Subnets
}

func findSubnet(network *armnetwork.VirtualNetwork, name string) *armnetwork.Subnet {
	for _, subnet := range subnetsOf(network) {
		if arm.Is(arm.Or(subnet).Name, name) {
			return subnet
		}
	}
	return nil
}

// attachmentsFor takes the network as it is, or nil. What others have attached to a subnet stays, and is used.
func (l *layout) attachmentsFor(network *armnetwork.VirtualNetwork) (attachments, error) {
	var want attachments
	var tables []string
	for _, subnet := range l.azure.Network.Subnets {
		have := arm.Or(arm.Or(findSubnet(network, subnet.Name)).Properties)
		if l.azure.Network.Outbound == spec.OutboundNATGateway && (have.NatGateway == nil || arm.Is(have.NatGateway.ID, l.natGatewayID())) {
			want.natGateway = l.natGatewayID()
		}
		table := l.routeTableID()
		if have.RouteTable != nil && !arm.Is(have.RouteTable.ID, table) {
			table = arm.Value(have.RouteTable.ID)
		}
		if !containsFold(tables, table) {
			tables = append(tables, table)
		}
	}
	if l.cluster.Spec.Network.Routes != spec.RoutesCloud || len(tables) == 0 {
		return want, nil
	}
	if len(tables) > 1 {
		return want, errors.New("spec.azure.network.subnets: they do not all have the same route table, and pods' routes go into one; attach one table to all of them, or to none")
	}
	want.routeTable = tables[0]
	return want, nil
}

// checkNetwork judges an existing network that the spec names.
func (l *layout) checkNetwork(network *armnetwork.VirtualNetwork) error {
	if network == nil {
		return fmt.Errorf("spec.azure.network.id: %s does not exist; correct the ID, or leave it out to have a network made", l.networkID())
	}
	if arm.Region(network.Location) != l.azure.Location || !within(l.networkID(), l.subscriptionID()) {
		return fmt.Errorf("spec.azure.network.id: machines can only join a network of their own region and subscription, and this one is in %s of %s",
			arm.Region(network.Location), arm.Segment(l.networkID(), "subscriptions"))
	}
	for _, text := range arm.Values(arm.Or(arm.Or(network.Properties).AddressSpace).AddressPrefixes) {
		for _, own := range [][2]string{{"podCIDR", l.cluster.Spec.Network.PodCIDR}, {"serviceCIDR", l.cluster.Spec.Network.ServiceCIDR}} {
			space, _ := netip.ParsePrefix(text)
			if inner, _ := netip.ParsePrefix(own[1]); inner.Overlaps(space) {
				return fmt.Errorf("spec.network.%s: %s overlaps %s of the virtual network; choose a range outside it", own[0], own[1], text)
			}
		}
	}
	for _, subnet := range l.azure.Network.Subnets {
		if subnet.CIDR != "" && findSubnet(network, subnet.Name) == nil {
			if err := checkRoom(network, subnet); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkRoom refuses the range of a new subnet while the spec can still be corrected.
func checkRoom(network *armnetwork.VirtualNetwork, subnet spec.Subnet) error {
	wanted, _ := netip.ParsePrefix(subnet.CIDR)
	spaces := arm.Values(arm.Or(arm.Or(network.Properties).AddressSpace).AddressPrefixes)
	if !slices.ContainsFunc(spaces, func(text string) bool {
		space, _ := netip.ParsePrefix(text)
		return space.Overlaps(wanted) && space.Bits() <= wanted.Bits()
	}) {
		return fmt.Errorf("spec.azure.network.subnets: %s of %s is outside the virtual network; choose a free range in %s", subnet.CIDR, subnet.Name, strings.Join(spaces, " or "))
	}
	for _, other := range subnetsOf(network) {
		for _, text := range rangesOf(arm.Or(arm.Or(other).Properties)) {
			if taken, _ := netip.ParsePrefix(text); taken.Overlaps(wanted) {
				return fmt.Errorf("spec.azure.network.subnets: %s of %s overlaps %s of the subnet %s; choose a free range", subnet.CIDR, subnet.Name, text, arm.Value(other.Name))
			}
		}
	}
	return nil
}

func rangesOf(p *armnetwork.SubnetPropertiesFormat) []string {
	return arm.Values(append(slices.Clone(p.AddressPrefixes), p.AddressPrefix))
}

// checkRouteTable refuses another's table that the cluster would lose, or in which its controller would do harm.
func (l *layout) checkRouteTable(table *resource[armnetwork.RouteTable]) error {
	if table.tag(tagUID) != "" {
		return fmt.Errorf("spec.azure.network.subnets: their %s belongs to the cluster %s, and is deleted with it; give this cluster subnets of its own", describe(table.ID), table.tag(tagCluster))
	}
	pods, _ := netip.ParsePrefix(l.cluster.Spec.Network.PodCIDR)
	for _, route := range arm.Or(table.body.Properties).Routes {
		prefix, err := netip.ParsePrefix(arm.Value(arm.Or(arm.Or(route).Properties).AddressPrefix))
		if err == nil && pods.Overlaps(prefix) && pods.Bits() < prefix.Bits() {
			return fmt.Errorf("spec.network.podCIDR: %s has the route %s to %s, which would clash with the pods' routes in %s; choose another range, or remove the route",
				describe(table.ID), arm.Value(route.Name), prefix, pods)
		}
	}
	return nil
}

// location is nil for what exists, since it cannot change and Azure may spell it in another way.
func location[T any](l *layout, have *T) *string {
	if have != nil {
		return nil
	}
	return new(l.azure.Location)
}

func (l *layout) planNetwork(have *armnetwork.VirtualNetwork) (*armnetwork.VirtualNetwork, error) {
	// Ranges are only added: one that has left the spec may still hold a subnet.
	ranges := union(l.azure.Network.CIDRs, arm.Values(arm.Or(arm.Or(arm.Or(have).Properties).AddressSpace).AddressPrefixes))
	return overlay(have, &armnetwork.VirtualNetwork{Location: location(l, have), Properties: &armnetwork.VirtualNetworkPropertiesFormat{
		AddressSpace: &armnetwork.AddressSpace{AddressPrefixes: arm.Pointers(ranges)},
	}}), nil
}

// planSubnet changes nothing in an existing subnet but the cluster's own attachments. own says that it was made for the cluster.
func (l *layout) planSubnet(have *armnetwork.Subnet, subnet spec.Subnet, want attachments, own bool) (*armnetwork.Subnet, error) {
	if have == nil && subnet.CIDR == "" {
		return nil, fmt.Errorf("spec.azure.network.subnets: %s has no subnet %s; correct the name, or give a cidr to have it made", describe(l.networkID()), subnet.Name)
	}
	if have == nil {
		have = &armnetwork.Subnet{Properties: &armnetwork.SubnetPropertiesFormat{AddressPrefix: &subnet.CIDR}}
	}
	have.Properties = arm.Or(have.Properties)
	p := have.Properties
	if ranges := rangesOf(p); subnet.CIDR != "" && !slices.Contains(ranges, subnet.CIDR) {
		return nil, fmt.Errorf("spec.azure.network.subnets: %s exists with the range %s, not %s; leave cidr out to use it, or choose another name", subnet.Name, strings.Join(ranges, ", "), subnet.CIDR)
	}
	detached := l.detach(p, want)
	if p.RouteTable == nil && want.routeTable != "" {
		p.RouteTable = &armnetwork.RouteTable{ID: &want.routeTable}
	}
	if p.NatGateway == nil && want.natGateway != "" {
		p.NatGateway = &armnetwork.SubResource{ID: &want.natGateway}
	}
	if !own && !detached && !arm.Is(arm.Or(p.RouteTable).ID, l.routeTableID()) && !arm.Is(arm.Or(p.NatGateway).ID, l.natGatewayID()) {
		return nil, nil
	}
	return have, nil
}

// detach takes off those of the cluster's attachments that are not wanted, and reports whether there were any.
func (l *layout) detach(p *armnetwork.SubnetPropertiesFormat, want attachments) (detached bool) {
	isOurs := func(attached *string, id string) bool {
		return arm.Is(attached, id) && !slices.Contains(l.namesakes, id)
	}
	if want.routeTable == "" && isOurs(arm.Or(p.RouteTable).ID, l.routeTableID()) {
		p.RouteTable, detached = nil, true
	}
	if want.natGateway == "" && isOurs(arm.Or(p.NatGateway).ID, l.natGatewayID()) {
		p.NatGateway, detached = nil, true
	}
	return detached
}

func (l *layout) planRouteTable(have *armnetwork.RouteTable) (*armnetwork.RouteTable, error) {
	return overlay(have, &armnetwork.RouteTable{Location: location(l, have), Properties: &armnetwork.RouteTablePropertiesFormat{}}), nil
}

func (l *layout) planNATGateway(have *armnetwork.NatGateway) (*armnetwork.NatGateway, error) {
	return overlay(have, &armnetwork.NatGateway{
		Location: location(l, have), SKU: &armnetwork.NatGatewaySKU{Name: new(armnetwork.NatGatewaySKUNameStandard)},
		Properties: &armnetwork.NatGatewayPropertiesFormat{PublicIPAddresses: []*armnetwork.SubResource{{ID: new(l.outboundIPID())}}},
	}), nil
}

// planPublicIP gives zones only to a new one, since they cannot change.
func (l *layout) planPublicIP(zones []string) func(*armnetwork.PublicIPAddress) (*armnetwork.PublicIPAddress, error) {
	return func(have *armnetwork.PublicIPAddress) (*armnetwork.PublicIPAddress, error) {
		if have != nil {
			return have, nil
		}
		return &armnetwork.PublicIPAddress{
			Location: new(l.azure.Location), Zones: arm.Pointers(zones), SKU: &armnetwork.PublicIPAddressSKU{Name: new(armnetwork.PublicIPAddressSKUNameStandard)},
			Properties: &armnetwork.PublicIPAddressPropertiesFormat{PublicIPAllocationMethod: new(armnetwork.IPAllocationMethodStatic)},
		}, nil
	}
}

// frontendZones makes the API's addresses zone-redundant where the spec shows that the region has zones.
func (l *layout) frontendZones() []string {
	if slices.ContainsFunc(l.cluster.Spec.InstanceGroups, func(g spec.Group) bool { return len(g.Machines.Zones) > 0 }) {
		return []string{"1", "2", "3"}
	}
	return nil
}

// checkSubnetsInUse refuses to let go of a subnet that a single VM of the spec's groups is still in.
func (l *layout) checkSubnetsInUse(inv *inventory) error {
	for _, nic := range inv.interfaces {
		p := arm.Or(nic.body.Properties)
		if p.VirtualMachine == nil || l.cluster.Group(nic.tag(tagGroup)) == nil {
			continue
		}
		for _, ip := range p.IPConfigurations {
			if subnet := arm.Or(arm.Or(ip).Properties).Subnet; l.lacks(subnet) {
				return fmt.Errorf("spec.azure.network.subnets: %s is still in %s; keep that subnet until lazuli cluster rolling-update has moved the group", nic.Name, arm.Name(*subnet.ID))
			}
		}
	}
	return nil
}

// lacks reports whether a reference is to a subnet that the spec does not name.
func (l *layout) lacks(subnet *armnetwork.Subnet) bool {
	id := arm.Or(subnet).ID
	return id != nil && !slices.ContainsFunc(l.azure.Network.Subnets, func(s spec.Subnet) bool { return arm.Is(id, l.subnetID(s.Name)) })
}
