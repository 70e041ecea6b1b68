package join

import (
	"encoding/json"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// settingsOf returns a cluster of one group, with only what that group's machines act on. It names what
// to keep, so that a new field of the spec reaches no worker until someone decides that it should.
func settingsOf(c *spec.Cluster, group *spec.Group) *spec.Cluster {
	all := &c.Spec
	out := &spec.Cluster{TypeMeta: c.TypeMeta, Spec: spec.ClusterSpec{
		InstanceGroups: []spec.Group{{Name: group.Name, GroupSpec: spec.GroupSpec{Role: group.Role}}},
		API:            spec.API{Port: all.API.Port},
		Network:        all.Network,
		Proxy:          all.Proxy,
		Node:           c.NodeOf(group),
		Azure:          &spec.Azure{},
	}}
	out.Name = c.Name
	own := &out.Spec
	if all.Network.Manifest != nil {
		// That there is one matters to a node. What it holds does not, and may be secret.
		own.Network.Manifest = &spec.Source{Inline: "# applied by lazuli cluster apply\n"}
	}
	if all.Azure != nil {
		// For the host's firewall and the proxy's exceptions. Without the ID, the defaults would make up a range.
		own.Azure.Network = spec.AzureNetwork{ID: all.Azure.Network.ID, CIDRs: all.Azure.Network.CIDRs}
	}
	if all.CloudProvider != nil {
		own.CloudProvider = &spec.CloudProvider{MetadataEndpoint: all.CloudProvider.MetadataEndpoint}
	}
	if group.Role == spec.RoleBastion {
		node := &own.Node
		node.Kubelet, node.Containerd, node.NVIDIA = spec.Kubelet{ACRLogin: new(false)}, spec.Containerd{}, nil
		node.StaticPods, node.WarmImages, node.Tools = nil, nil, nil
		own.Network.Manifest = nil
		return out
	}

	own.KubernetesVersion, own.KubeProxy.Mode = all.KubernetesVersion, all.KubeProxy.Mode
	// For the host's firewall.
	own.APIServer.ExtraArgs = slices.DeleteFunc(slices.Clone(all.APIServer.ExtraArgs), func(a spec.Arg) bool { return a.Name != "service-node-port-range" })
	own.InstanceGroups[0].Labels, own.InstanceGroups[0].Taints, own.InstanceGroups[0].Schedulable = group.Labels, group.Taints, group.Schedulable
	own.Assets = spec.Assets{Mirror: all.Assets.Mirror, Overrides: slices.DeleteFunc(slices.Clone(all.Assets.Overrides), func(o spec.AssetOverride) bool {
		return o.Name == spec.AssetLazuli || isForOtherMachines(o, group)
	})}
	own.Images = spec.Images{Remap: all.Images.Remap, Archives: slices.DeleteFunc(slices.Clone(all.Images.Archives), func(a spec.ImageArchive) bool {
		return len(a.Roles) > 0 && !slices.Contains(a.Roles, group.Role)
	})}
	return out
}

func isForOtherMachines(o spec.AssetOverride, group *spec.Group) bool {
	return o.Version == "" && o.Architecture != "" && group.Machines != nil && o.Architecture != group.Machines.Architecture
}

// Fingerprint changes exactly when a group's machines must be replaced: with what they are made of, or with what they
// are given when they boot. Counts, tags, access ranges, add-ons and other groups play no part.
func Fingerprint(c *spec.Cluster, group *spec.Group) string {
	settings := settingsOf(c, group)
	own, all := &settings.Spec, &c.Spec
	if group.Machines != nil {
		machines := *group.Machines
		machines.Min, machines.Max, machines.Tags = nil, nil, nil
		machines.Zones = slices.Sorted(slices.Values(machines.Zones))
		own.InstanceGroups[0].Machines = &machines
	}
	if all.Azure != nil {
		own.Azure.AdminUser, own.Azure.AdminKey = all.Azure.AdminUser, all.Azure.AdminKey
	}
	for _, override := range all.Assets.Overrides {
		if override.Name == spec.AssetLazuli && !isForOtherMachines(override, group) {
			own.Assets.Overrides = append(own.Assets.Overrides, override)
		}
	}
	if group.Role == spec.RoleControlPlane {
		own.API, own.APIServer, own.ControllerManager, own.Scheduler = all.API, all.APIServer, all.ControllerManager, all.Scheduler
		own.KubeProxy, own.Etcd, own.DNS, own.Patches = all.KubeProxy, all.Etcd, all.DNS, all.Patches
		own.Certificates.Validity = all.Certificates.Validity
	}
	if all.CloudProvider != nil && group.Role == spec.RoleControlPlane {
		own.CloudProvider.Config = all.CloudProvider.Config
	}
	return host.Digest(canonical(own))[:16]
}

// canonical encodes an empty list like none, as a spec has them once it has been stored.
func canonical(settings *spec.ClusterSpec) []byte {
	// A spec is plain data, so none of this fails.
	var reread spec.ClusterSpec
	content, _ := json.Marshal(settings)
	_ = json.Unmarshal(content, &reread)
	content, _ = json.Marshal(reread)
	return content
}
