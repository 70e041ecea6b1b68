package node

import (
	"cmp"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func (m *machine) hasStaticRoutes() bool {
	return m.hasBridge() && m.Cluster.Spec.Network.Routes == spec.RoutesStatic
}

func routes(m *machine) {
	if !m.hasStaticRoutes() {
		return
	}
	var wanted []string
	for _, peer := range m.Peers {
		// A range that the cluster has since given to another host is not kept.
		kept := m.facts.Routes[peer.Address]
		if slices.ContainsFunc(m.Peers, func(other Peer) bool { return other.PodCIDR == kept }) {
			kept = ""
		}
		if pods := cmp.Or(peer.PodCIDR, kept); pods != "" && peer.Address != m.Address {
			wanted = append(wanted, pods+" "+peer.Address)
		}
	}
	slices.Sort(wanted)
	m.keeper("routes", "the routes to other nodes' pods", routesScript, wanted)
}
