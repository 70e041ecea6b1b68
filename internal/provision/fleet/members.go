// Package fleet runs steps on a cluster's hosts: by role, in parallel up to a bound or in order.
package fleet

import (
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Member is a listed host and its group.
type Member struct {
	spec.Host
	Group *spec.Group
}

// Members is hosts in the order in which steps take them.
type Members []*Member

// List returns a cluster's hosts in the spec's order.
func List(cluster *spec.Cluster) Members {
	var members Members
	for i := range cluster.Spec.InstanceGroups {
		group := &cluster.Spec.InstanceGroups[i]
		for _, listed := range group.Hosts {
			members = append(members, &Member{Host: listed, Group: group})
		}
	}
	return members
}

// Of returns those that have one of the roles.
func (m Members) Of(roles ...spec.Role) Members {
	return slices.DeleteFunc(slices.Clone(m), func(member *Member) bool { return !slices.Contains(roles, member.Group.Role) })
}

// Nodes returns the control planes and workers.
func (m Members) Nodes() Members { return m.Of(spec.RoleControlPlane, spec.RoleWorker) }
