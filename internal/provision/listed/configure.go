package listed

import (
	"hash/crc32"
	"net"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// configure tells each machine what it needs to know of the others, as they are now.
func (s *Site) configure() {
	authorities := s.State.Record().Authorities
	// A host that is leaving serves until it has left.
	present := s.seats.where(func(other *seat) bool { return other.isListed() || other.inCluster() })
	var leavingEtcd []string
	for _, other := range s.seats.where((*seat).isLeaving).of(s.etcdRole()) {
		leavingEtcd = append(leavingEtcd, other.Address)
	}
	planes := present.of(spec.RoleControlPlane)
	for _, target := range s.seats {
		m := target.machine
		if m == nil {
			continue
		}
		m.Authorities, m.Found, m.EtcdAddresses, m.Peers = authorities, target.founder, leavingEtcd, nil
		m.APIAddresses = apiAddresses(target, planes, s.Cluster.Spec.API.Address)
		m.CloudConfig = cloudConfig(s.Cluster, target.Group)
		for _, other := range present {
			if other.Name != target.Name && other.Address != target.Address {
				m.Peers = append(m.Peers, node.Peer{Name: other.Name, Address: other.Address, PodCIDR: s.ranges[other.Name]})
			}
		}
	}
}

// cloudConfig may hold a login, so it goes only where something reads it.
func cloudConfig(cluster *spec.Cluster, group *spec.Group) []byte {
	provider, acr := cluster.Spec.CloudProvider, cluster.NodeOf(group).Kubelet.ACRLogin
	if provider == nil || group.Role != spec.RoleControlPlane && (group.Role != spec.RoleWorker || acr == nil || !*acr) {
		return nil
	}
	return []byte(provider.Config.Text())
}

func (s *Site) etcdRole() spec.Role {
	if s.Cluster.DedicatedEtcd() {
		return spec.RoleEtcd
	}
	return spec.RoleControlPlane
}

// apiAddresses returns the order in which a host tries the control planes: those that serve, from a start
// that differs between hosts, then those that are leaving, then those that are still to join.
func apiAddresses(target *seat, planes seats, shared string) []string {
	var serving, leaving, coming []string
	for _, plane := range planes {
		switch {
		case plane.leaving:
			leaving = append(leaving, plane.Address)
		case plane.inCluster() || plane.founder:
			serving = append(serving, plane.Address)
		default:
			coming = append(coming, plane.Address)
		}
	}
	if len(serving) > 0 {
		start := crc32.ChecksumIEEE([]byte(target.Name)) % uint32(len(serving))
		serving = slices.Concat(serving[start:], serving[:start])
	}
	addresses := slices.Concat(serving, leaving, coming)
	if target.role() == spec.RoleWorker && net.ParseIP(shared) != nil && !slices.Contains(addresses, shared) {
		return append([]string{shared}, addresses...)
	}
	return addresses
}
