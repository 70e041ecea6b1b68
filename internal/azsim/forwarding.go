package azsim

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

// Forwarding says what forwards where, by the writes that have landed. It ignores
// security groups and the health of machines; Reach knows those.
type Forwarding struct {
	Frontends []Frontend
	PublicIPs []PublicAddress
	Routes    []Route
}

// Frontend is an address of a load balancer.
type Frontend struct {
	// LoadBalancer and Name are names, not IDs.
	LoadBalancer, Name string
	Address            netip.Addr
	Internal           bool
	Rules              []ForwardingRule
}

// ForwardingRule is a balancing rule or an inbound NAT rule.
type ForwardingRule struct {
	Name string
	NAT  bool
	// Protocol is "tcp", "udp" or "all". With "all" and port 0, every port is forwarded.
	Protocol          string
	Port, BackendPort int
	// FloatingIP means that packets arrive with the frontend's address.
	FloatingIP bool
	// Probe is nil if the rule has none.
	Probe *HealthProbe
	// Backends are sorted, and leave out members that no machine has or whose admin state is Down.
	Backends []netip.Addr
}

// HealthProbe is how a rule checks its backends.
type HealthProbe struct {
	// Protocol is "tcp", "http" or "https".
	Protocol        string
	Port            int
	Path            string
	IntervalSeconds int
}

// PublicAddress is a public IP of a machine's own.
type PublicAddress struct{ Public, Private netip.Addr }

// Route is a route to a virtual appliance.
type Route struct {
	Table   string
	Prefix  netip.Prefix
	NextHop netip.Addr
	// Subnets are the ranges that use the table. With none, the route has no effect.
	Subnets []netip.Prefix
}

// Forwarding returns what forwards where now.
func (s *Server) Forwarding() Forwarding {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.forwarding()
}

// landedViews reads what is in force of each resource of some types. The caller holds mu.
func landedViews[T any](s *Server, read func(doc) T, visit func(*state.Resource, T), types ...Type) {
	for _, t := range types {
		for _, r := range s.cloud.OfType(t) {
			if r.Landed != nil {
				visit(r, state.View(r.Landed, read))
			}
		}
	}
}

func (s *Server) forwarding() Forwarding {
	var f Forwarding
	members := map[string][]view.IPConfig{} // by the key of a pool or NAT rule
	landedViews(s, view.ReadNIC, func(r *state.Resource, nic *view.NIC) {
		if machine := s.cloud.MachineOf(r); machine == nil || machine.Landed == nil {
			return
		}
		for _, config := range nic.Configs {
			if public := s.publicAddress(config.PublicIP); public.IsValid() {
				f.PublicIPs = append(f.PublicIPs, PublicAddress{public, config.Address})
			}
			for _, key := range slices.Concat(config.Pools, config.NATRules) {
				members[key] = append(members[key], config)
			}
		}
	}, NICs, ScaleSetNICs)
	landedViews(s, view.ReadLoadBalancer, func(r *state.Resource, lb *view.LoadBalancer) {
		for _, frontend := range lb.Frontends {
			f.Frontends = append(f.Frontends, s.frontend(r.ID.Name(), lb, frontend, members))
		}
	}, LoadBalancers)
	f.Routes = s.routes()
	return f
}

func (s *Server) frontend(balancer string, lb *view.LoadBalancer, f *view.Frontend, members map[string][]view.IPConfig) Frontend {
	out := Frontend{LoadBalancer: balancer, Name: lastSegment(f.ID), Address: f.Address, Internal: f.Subnet != ""}
	if !out.Internal {
		out.Address = s.publicAddress(f.PublicIP)
	}
	for _, rule := range f.Rules {
		forwarded := forwardingRule(rule, rule.FrontendPort, s.poolBackends(lb.PoolByKey[rule.Pool], members))
		if p := lb.ProbeByKey[rule.Probe]; p != nil {
			forwarded.Probe = &HealthProbe{Protocol: p.Protocol, Port: p.Port, Path: p.Path, IntervalSeconds: p.Interval}
		}
		out.Rules = append(out.Rules, forwarded)
	}
	for _, rule := range lb.NATRules {
		if rule.Frontend != f.Key {
			continue
		}
		var backends []netip.Addr
		for _, config := range members[rule.Key] {
			backends = append(backends, config.Address)
		}
		forwarded := forwardingRule(rule, rule.FrontendPort, backends)
		forwarded.NAT = true
		out.Rules = append(out.Rules, forwarded)
	}
	return out
}

func forwardingRule(rule *view.Rule, port int, backends []netip.Addr) ForwardingRule {
	slices.SortFunc(backends, netip.Addr.Compare)
	return ForwardingRule{Name: lastSegment(rule.ID), Protocol: rule.Protocol, Port: port, BackendPort: rule.BackendPort, FloatingIP: rule.FloatingIP, Backends: backends}
}

func (s *Server) poolBackends(pool *view.Pool, members map[string][]view.IPConfig) []netip.Addr {
	if pool == nil {
		return nil
	}
	var backends []netip.Addr
	for _, config := range members[pool.Key] {
		if pool.NICStates[strings.ToLower(config.ID)] != view.Down {
			backends = append(backends, config.Address)
		}
	}
	for _, entry := range pool.Addresses {
		if nic := s.cloud.PrivateOwner(entry.Network, entry.Address); nic != nil && s.cloud.MachineOf(nic) != nil && entry.State != view.Down {
			backends = append(backends, entry.Address)
		}
	}
	return backends
}

func (s *Server) routes() []Route {
	users := map[string][]netip.Prefix{}
	landedViews(s, view.ReadVirtualNetwork, func(_ *state.Resource, network *view.VirtualNetwork) {
		for _, subnet := range network.Subnets {
			users[subnet.RouteTable] = append(users[subnet.RouteTable], subnet.Prefixes...)
		}
	}, VirtualNetworks)
	var routes []Route
	landedViews(s, view.ReadRouteTable, func(r *state.Resource, table *view.RouteTable) {
		for _, route := range table.Routes {
			if route.NextHop.IsValid() {
				routes = append(routes, Route{Table: r.ID.Name(), Prefix: route.Prefix, NextHop: route.NextHop, Subnets: users[r.Key]})
			}
		}
	}, RouteTables)
	return routes
}

func lastSegment(id string) string { return id[strings.LastIndexByte(id, '/')+1:] }
