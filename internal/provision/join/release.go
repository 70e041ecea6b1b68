package join

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// maxEarlier allows for several applies with no rolling update between them.
const maxEarlier = 8

// release is the settings that belong to one Kubernetes version: a kubelet refuses the flags and feature
// gates of a later one, and an asset's URL and checksum are those of one build.
type release struct {
	Version string      `json:"version"`
	Assets  spec.Assets `json:"assets"`
	// Kubelet is the cluster's, and Kubelets each group's.
	Kubelet  spec.Kubelet            `json:"kubelet"`
	Kubelets map[string]spec.Kubelet `json:"kubelets"`
}

func releaseOf(c *spec.Cluster) release {
	r := release{Version: c.Spec.KubernetesVersion, Assets: c.Spec.Assets, Kubelet: c.Spec.Node.Kubelet, Kubelets: map[string]spec.Kubelet{}}
	for _, group := range c.Spec.InstanceGroups {
		r.Kubelets[group.Name] = group.Node.Kubelet
	}
	return r
}

func earlierReleases(previous *stored, current string) []release {
	all := append([]release{releaseOf(previous.Cluster)}, previous.Earlier...)
	all = slices.DeleteFunc(all, func(r release) bool { return !isNewer(current, r.Version) })
	return all[:min(len(all), maxEarlier)]
}

// clusterFor returns the newest settings whose kubelet is no newer than the oldest API server. Between an apply
// that raises the version and the rolling update, those are the present ones with an earlier release's laid over them.
func (s *stored) clusterFor(oldestServer string) *spec.Cluster {
	if !isNewer(s.Cluster.Spec.KubernetesVersion, oldestServer) {
		return s.Cluster
	}
	var held release
	if i := slices.IndexFunc(s.Earlier, func(r release) bool { return !isNewer(r.Version, oldestServer) }); i >= 0 {
		held = s.Earlier[i]
	} else {
		// The blob was lost and written anew.
		held = releaseOf(s.Cluster)
		held.Version = oldestServer
		held.Assets.Overrides = slices.DeleteFunc(slices.Clone(held.Assets.Overrides), func(o spec.AssetOverride) bool {
			return o.Name == spec.AssetKubelet || o.Name == spec.AssetKubeadm || o.Name == spec.AssetKubectl
		})
	}
	c := *s.Cluster
	c.Spec.KubernetesVersion, c.Spec.Assets, c.Spec.Node.Kubelet = held.Version, held.Assets, held.Kubelet
	c.Spec.InstanceGroups = slices.Clone(c.Spec.InstanceGroups)
	for i, group := range c.Spec.InstanceGroups {
		if kubelet, existed := held.Kubelets[group.Name]; existed {
			c.Spec.InstanceGroups[i].Node.Kubelet = kubelet
		}
	}
	return &c
}

// isNewer compares major, minor and patch. It is false unless both are versions.
func isNewer(a, b string) bool {
	first, errA := version.ParseGeneric(a)
	second, errB := version.ParseGeneric(b)
	return errA == nil && errB == nil && first.GreaterThan(second)
}
