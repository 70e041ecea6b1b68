package spec

import "strings"

// ValidateChange reports what cannot change in a cluster that runs as previous says. Both are defaulted; previous may be nil.
// It leaves kubernetesVersion to the machines, which know the release that they have reached.
func (c *Cluster) ValidateChange(previous *Cluster) error {
	if previous == nil {
		return nil
	}
	var ps Problems
	now, was := &c.Spec, &previous.Spec
	unchanged(&ps, "metadata.name", c.Name, previous.Name)
	unchanged(&ps, "spec.api.port", now.API.Port, was.API.Port)
	unchanged(&ps, "spec.network.podCIDR", now.Network.PodCIDR, was.Network.PodCIDR)
	unchanged(&ps, "spec.network.nodePrefixLength", now.Network.NodePrefixLength, was.Network.NodePrefixLength)
	unchanged(&ps, "spec.network.serviceCIDR", now.Network.ServiceCIDR, was.Network.ServiceCIDR)
	unchanged(&ps, "spec.network.dnsDomain", now.Network.DNSDomain, was.Network.DNSDomain)
	unchanged(&ps, "spec.certificates.authorityValidity", now.Certificates.AuthorityValidity.Duration, was.Certificates.AuthorityValidity.Duration)
	ps.stillSet("spec.azure", now.Azure != nil, was.Azure != nil)
	ps.stillSet("spec.openTofu", now.OpenTofu != nil, was.OpenTofu != nil)
	ps.stillSet("spec.cloudProvider", now.CloudProvider != nil, was.CloudProvider != nil)
	ps.stillSet("spec.network.manifest", now.Network.Manifest != nil, was.Network.Manifest != nil)
	if now.Network.Routes != "" && was.Network.Routes != "" {
		unchanged(&ps, "spec.network.routes", now.Network.Routes, was.Network.Routes)
	}
	if was.APIServer.EncryptionConfig != nil && now.APIServer.EncryptionConfig == nil {
		ps.add("spec.apiServer.encryptionConfig", "cannot be removed, since Secrets that it encrypted could not be read; keep it, with the identity provider first")
	}
	if c.DedicatedEtcd() != previous.DedicatedEtcd() {
		ps.add(groupsPath, "etcd cannot move between the control planes and Etcd groups; %s", undo)
	}
	if now.Azure != nil && was.Azure != nil {
		ps.azureChange(now.Azure, was.Azure)
	}
	ps.groupChanges(c, previous)
	return ps.orNil()
}

const undo = "put it back, or make a new cluster"

func unchanged[T comparable](ps *Problems, at fieldPath, now, was T) {
	if now != was {
		ps.add(at, "cannot change from %v to %v in a running cluster; %s", was, now, undo)
	}
}

func (ps *Problems) stillSet(at fieldPath, now, was bool) {
	switch {
	case now && !was:
		ps.add(at, "cannot be added to a running cluster; remove it, or make a new cluster")
	case was && !now:
		ps.add(at, "cannot be removed from a running cluster; %s", undo)
	}
}

func (ps *Problems) azureChange(now, was *Azure) {
	sameName := func(at fieldPath, now, was string) {
		if !strings.EqualFold(now, was) {
			unchanged(ps, at, quoted(now), quoted(was))
		}
	}
	sameName("spec.azure.subscriptionID", now.SubscriptionID, was.SubscriptionID)
	sameName("spec.azure.location", now.Location, was.Location)
	sameName("spec.azure.resourceGroup", now.ResourceGroup, was.ResourceGroup)
	sameName("spec.azure.network.id", now.Network.ID, was.Network.ID)
	sameName("spec.azure.network.securityGroupID", now.Network.SecurityGroupID, was.Network.SecurityGroupID)
	unchanged(ps, "spec.azure.adminUser", now.AdminUser, was.AdminUser)
	unchanged(ps, "spec.azure.apiExposure", now.APIExposure, was.APIExposure)
	for i, subnet := range now.Network.Subnets {
		for _, old := range was.Network.Subnets {
			if strings.EqualFold(subnet.Name, old.Name) {
				sameName(specPath.item("azure.network.subnets", i).child("cidr"), subnet.CIDR, old.CIDR)
			}
		}
	}
}

func (ps *Problems) groupChanges(c, previous *Cluster) {
	type member struct {
		address string
		role    Role
	}
	members := map[string]member{}
	for _, group := range previous.Spec.InstanceGroups {
		for _, host := range group.Hosts {
			members[host.Name] = member{host.Address, group.Role}
		}
	}
	for i, group := range c.Spec.InstanceGroups {
		at := groupsPath.index(i)
		if old := previous.Group(group.Name); old != nil && old.Role != group.Role {
			ps.add(at.child("role"), "cannot change from %s to %s; add a group with a new name, and remove this one", old.Role, group.Role)
			continue
		}
		for j, host := range group.Hosts {
			if old, known := members[host.Name]; known && old != (member{host.Address, group.Role}) {
				ps.add(at.item("hosts", j), "%s has the role %s and the address %s, and neither can change; remove the host, apply, and add it again", host.Name, old.role, old.address)
			}
		}
	}
}
