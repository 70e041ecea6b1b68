package azure

import (
	"bytes"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/loadbalancer/ipplan"
	"github.com/lazuli-k8s/lazuli/internal/loadbalancer/lbplan"
	"github.com/lazuli-k8s/lazuli/internal/loadbalancer/linkplan"
	"github.com/lazuli-k8s/lazuli/internal/loadbalancer/names"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
	"github.com/lazuli-k8s/lazuli/pkg/provider/config"
)

// services is what the controller has made, and the addresses that it has opened.
type services struct {
	settings       *config.Config
	ids, addresses []string
}

// noteServices records them, since each deletion takes away the way to the next.
func (s *session) noteServices(ctx context.Context) error {
	// No controller has run before that, so what looks like its work is another's.
	if !s.founded() {
		return nil
	}
	found := &services{settings: &config.Config{}}
	// A config that no longer parses must not prevent a deletion.
	if text, err := s.controllerConfig(s.client.login, principal{clientID: notYetKnown}, ""); err == nil {
		if settings, err := config.Parse(bytes.NewReader(text)); err == nil {
			found.settings = settings
		}
	}
	for _, look := range []func(context.Context, *services) error{s.findServiceBalancers, s.findServiceIPs, s.findServiceLinks, s.findNodeAddresses} {
		if err := look(ctx, found); err != nil {
			return err
		}
	}
	return s.remember(ctx, func(m *store.Azure) {
		m.ServiceResources, m.ServiceAddresses = union(m.ServiceResources, found.ids), union(m.ServiceAddresses, found.addresses)
	})
}

// groupOr returns the ID of the named resource group, or without a name the cluster's.
func (l *layout) groupOr(name string) string {
	if name == "" {
		return l.groupID()
	}
	return l.subscriptionID() + "/resourceGroups/" + name
}

func (s *session) findServiceBalancers(ctx context.Context, found *services) error {
	lbs, err := list[armnetwork.LoadBalancer](ctx, s, balancers.in(s.groupOr(found.settings.LoadBalancerResourceGroup)))
	if err != nil {
		return err
	}
	for _, lb := range lbs {
		if s.owns(&lb.header) || !s.hasClusterPool(lb.body) {
			continue
		}
		if s.isShared(lb.body, found.settings) {
			if !s.kept.has(lb.ID) {
				s.log.Warn(where, "%s is kept, with its Services' addresses, since it holds what no Service of this cluster made", describe(lb.ID))
			}
			s.kept.add(lb.ID)
			continue
		}
		found.ids = append(found.ids, strings.ToLower(lb.ID))
		for _, frontend := range lb.body.Properties.FrontendIPConfigurations {
			if err := s.noteFrontend(ctx, arm.Or(arm.Or(frontend).Properties), found); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *layout) isShared(lb *armnetwork.LoadBalancer, settings *config.Config) bool {
	if len(settings.MultipleStandardLoadBalancerConfigurations) > 0 {
		// Each Service with local traffic then has a pool of its own.
		lb = &armnetwork.LoadBalancer{Properties: arm.Copy(lb.Properties)}
		lb.Properties.BackendAddressPools = nil
	}
	return settings.PreConfiguredBackendPoolLoadBalancerTypes != "" || lbplan.HoldsForeign(lb, l.cluster.Name)
}

// noteFrontend also finds a public IP that an annotation has put in another group.
func (s *session) noteFrontend(ctx context.Context, frontend *armnetwork.FrontendIPConfigurationPropertiesFormat, found *services) error {
	if frontend.PublicIPAddress == nil {
		found.addresses = append(found.addresses, arm.Value(frontend.PrivateIPAddress))
		return nil
	}
	ip, err := get[armnetwork.PublicIPAddress](ctx, s, arm.Value(frontend.PublicIPAddress.ID))
	if ip == nil {
		return err
	}
	found.addresses = append(found.addresses, arm.Value(arm.Or(ip.body.Properties).IPAddress))
	if s.isServiceIP(ip.body) {
		found.ids = append(found.ids, strings.ToLower(ip.ID))
	}
	return nil
}

// findServiceIPs finds those that are on no load balancer.
func (s *session) findServiceIPs(ctx context.Context, found *services) error {
	ips, err := list[armnetwork.PublicIPAddress](ctx, s, publicIPs.in(s.groupID()))
	for _, ip := range ips {
		if s.isServiceIP(ip.body) && ipplan.Attachment(ip.body) == "" {
			found.ids, found.addresses = append(found.ids, strings.ToLower(ip.ID)), append(found.addresses, arm.Value(arm.Or(ip.body.Properties).IPAddress))
		}
	}
	return err
}

func (s *session) findServiceLinks(ctx context.Context, found *services) error {
	links, err := list[armnetwork.PrivateLinkService](ctx, s, privateLinks.in(s.groupOr(found.settings.PrivateLinkServiceResourceGroup)))
	for _, link := range links {
		onOurs := slices.ContainsFunc(arm.Or(link.body.Properties).LoadBalancerFrontendIPConfigurations, func(f *armnetwork.FrontendIPConfiguration) bool {
			return slices.ContainsFunc(found.ids, func(id string) bool { return within(arm.Value(arm.Or(f).ID), id) })
		})
		if onOurs && linkplan.Managed(link.body, s.cluster.Name) {
			found.ids = append(found.ids, strings.ToLower(link.ID))
		}
	}
	return err
}

// findNodeAddresses is for the rules of Services without floating IPs, in a security group that will stay.
func (s *session) findNodeAddresses(ctx context.Context, found *services) error {
	if s.azure.Network.SecurityGroupID == "" {
		return nil
	}
	sets, err := s.listOwn(ctx, scaleSets)
	if err != nil {
		return err
	}
	for _, set := range sets {
		nics, err := list[armnetwork.Interface](ctx, s, set.ID+"/networkInterfaces")
		if err != nil {
			return err
		}
		for _, nic := range nics {
			for _, ip := range arm.Or(nic.body.Properties).IPConfigurations {
				found.addresses = append(found.addresses, arm.Value(arm.Or(arm.Or(ip).Properties).PrivateIPAddress))
			}
		}
	}
	return nil
}

// deleteServices comes after the security rules, or the addresses' next owners would inherit the openings.
func (s *session) deleteServices(ctx context.Context) error {
	for _, k := range []kind{privateLinks, balancers, publicIPs} {
		ids := slices.DeleteFunc(slices.Clone(s.recall().ServiceResources), func(id string) bool { return kindOf(id) != k || s.kept.has(id) })
		err := each(ctx, s, ids, func(ctx context.Context, id string) error {
			if k == privateLinks {
				if err := s.deleteConnections(ctx, id); err != nil {
					return err
				}
			}
			return s.remove(ctx, id, func(h *header) bool {
				return k != publicIPs || s.isServiceIP(&armnetwork.PublicIPAddress{Tags: h.Tags})
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *session) deleteConnections(ctx context.Context, linkID string) error {
	link, err := get[armnetwork.PrivateLinkService](ctx, s, linkID)
	if link == nil {
		return err
	}
	for _, connection := range arm.Or(link.body.Properties).PrivateEndpointConnections {
		if err := s.remove(ctx, linkID+"/privateEndpointConnections/"+arm.Value(arm.Or(connection).Name), always); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) leaveSecurityGroup(ctx context.Context) error {
	if s.azure.Network.SecurityGroupID == "" {
		return nil
	}
	return edit(ctx, s, s.securityGroupID(), func(have *armnetwork.SecurityGroup) (*armnetwork.SecurityGroup, error) {
		return s.planLeftSecurityGroup(have, s.recall().ServiceAddresses), nil
	})
}

// planLeftSecurityGroup removes the cluster's rules, and its addresses from the rules that controllers share.
func (l *layout) planLeftSecurityGroup(have *armnetwork.SecurityGroup, addresses []string) *armnetwork.SecurityGroup {
	isOurs := func(destination *string) bool {
		return arm.Value(destination) != "" && containsFold(addresses, strings.TrimSuffix(*destination, "/32"))
	}
	changed, p := false, arm.Or(have.Properties)
	p.SecurityRules = slices.DeleteFunc(p.SecurityRules, func(rule *armnetwork.SecurityRule) bool {
		name, r := arm.Value(arm.Or(rule).Name), arm.Or(arm.Or(rule).Properties)
		gone := arm.HasPrefix(name, l.rulePrefix())
		if arm.HasPrefix(name, names.SecurityRulePrefix) && (isOurs(r.DestinationAddressPrefix) || slices.ContainsFunc(r.DestinationAddressPrefixes, isOurs)) {
			r.DestinationAddressPrefixes = slices.DeleteFunc(r.DestinationAddressPrefixes, isOurs)
			changed, gone = true, len(r.DestinationAddressPrefixes) == 0
		}
		changed = changed || gone
		return gone
	})
	if !changed {
		return nil
	}
	return have
}

// leaveRouteTables removes the pods' routes from a table that the subnets already had.
func (s *session) leaveRouteTables(ctx context.Context) error {
	network, err := get[armnetwork.VirtualNetwork](ctx, s, s.networkID())
	if err != nil || !s.founded() {
		return err
	}
	done := []string{s.routeTableID()}
	for _, subnet := range s.azure.Network.Subnets {
		id := arm.Value(arm.Or(arm.Or(arm.Or(findSubnet(arm.Or(network).body, subnet.Name)).Properties).RouteTable).ID)
		if id == "" || containsFold(done, id) {
			continue
		}
		done = append(done, id)
		if err := edit(ctx, s, id, func(have *armnetwork.RouteTable) (*armnetwork.RouteTable, error) {
			return s.planLeftRouteTable(have), nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (l *layout) planLeftRouteTable(have *armnetwork.RouteTable) *armnetwork.RouteTable {
	pods, _ := netip.ParsePrefix(l.cluster.Spec.Network.PodCIDR)
	p := arm.Or(have.Properties)
	before := len(p.Routes)
	p.Routes = slices.DeleteFunc(p.Routes, func(route *armnetwork.Route) bool {
		node, _, isPodRoute := strings.Cut(arm.Value(arm.Or(route).Name), "____")
		prefix, err := netip.ParsePrefix(arm.Value(arm.Or(arm.Or(route).Properties).AddressPrefix))
		return isPodRoute && arm.HasPrefix(node, l.cluster.Name+"-") && err == nil && pods.Contains(prefix.Addr())
	})
	if len(p.Routes) == before {
		return nil
	}
	return have
}
