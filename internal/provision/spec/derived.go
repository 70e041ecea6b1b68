package spec

import (
	"net"
	"slices"
	"strconv"
	"strings"
)

// GroupsOf returns the groups of one role, in the spec's order.
func (c *Cluster) GroupsOf(role Role) []*Group {
	var groups []*Group
	for i := range c.Spec.InstanceGroups {
		if group := &c.Spec.InstanceGroups[i]; group.Role == role {
			groups = append(groups, group)
		}
	}
	return groups
}

// Group returns the group of that name, or nil.
func (c *Cluster) Group(name string) *Group {
	i := slices.IndexFunc(c.Spec.InstanceGroups, func(g Group) bool { return g.Name == name })
	if i < 0 {
		return nil
	}
	return &c.Spec.InstanceGroups[i]
}

// DedicatedEtcd reports whether etcd has hosts of its own.
func (c *Cluster) DedicatedEtcd() bool { return len(c.GroupsOf(RoleEtcd)) > 0 }

// InternalAPIName is what the cluster's own machines call the API server. It is in their /etc/hosts
// and in no DNS, so a control plane can lead it to itself first, and a worker to every control plane.
func (c *Cluster) InternalAPIName() string { return "api." + c.Name + ".lazuli.internal" }

// InternalAPIEndpoint is that name with its port.
func (c *Cluster) InternalAPIEndpoint() string {
	return net.JoinHostPort(c.InternalAPIName(), strconv.Itoa(int(c.Spec.API.Port)))
}

// Remapped returns the name under which an image, or a repository, is to be pulled.
func (i Images) Remapped(image string) string {
	for _, remap := range i.Remap {
		// Only whole parts match: registry.k8s.io is not the start of registry.k8s.io.example.com.
		rest, found := strings.CutPrefix(image, remap.From)
		isTag := strings.Contains(remap.From, "/") && strings.IndexAny(rest, ":@") == 0
		if found && (rest == "" || rest[0] == '/' || isTag) {
			return remap.To + rest
		}
	}
	return image
}
