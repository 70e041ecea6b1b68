package spec

import (
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/yaml"
)

// NodeOf returns the cluster's settings with the group's laid over them, defaulted, and without disabled hooks.
// The result shares no memory with either.
func (c *Cluster) NodeOf(group *Group) Node {
	n, base := *group.Node.DeepCopy(), c.Spec.Node.DeepCopy()

	n.Kubelet.Config = overlayKeys(base.Kubelet.Config, n.Kubelet.Config)
	n.Kubelet.ExtraArgs = overlay(base.Kubelet.ExtraArgs, n.Kubelet.ExtraArgs, func(a Arg) string { return a.Name })
	fill(&n.Kubelet.ACRLogin, base.Kubelet.ACRLogin)
	fill(&n.Containerd.From, base.Containerd.From)
	fill(&n.Containerd.Config, base.Containerd.Config)
	n.Containerd.Registries = overlay(base.Containerd.Registries, n.Containerd.Registries, func(r Registry) string { return r.Name })
	n.Tools = union(base.Tools, n.Tools)
	n.Packages = union(base.Packages, n.Packages)
	n.Directories = overlay(base.Directories, n.Directories, func(d Directory) string { return d.Path })
	n.Files = overlay(base.Files, n.Files, func(f File) string { return f.Path })
	n.Hooks = overlay(base.Hooks, n.Hooks, func(h Hook) string { return h.Name })
	n.Hooks = slices.DeleteFunc(n.Hooks, func(h Hook) bool { return h.Disabled })
	n.StaticPods = overlay(base.StaticPods, n.StaticPods, func(p StaticPod) string { return p.Name })
	n.HostAliases = append(base.HostAliases, n.HostAliases...)
	n.Sysctls = overlay(base.Sysctls, n.Sysctls, func(s Sysctl) string { return s.Name })
	n.KernelModules = union(base.KernelModules, n.KernelModules)
	fill(&n.Firewall.Managed, base.Firewall.Managed)
	fill(&n.NTP.Managed, base.NTP.Managed)
	n.NTP.Servers = union(base.NTP.Servers, n.NTP.Servers)
	fill(&n.Logrotate, base.Logrotate)
	fill(&n.Updates, base.Updates)
	n.Volumes = overlay(base.Volumes, n.Volumes, func(v Volume) string { return v.Path })
	fill(&n.NVIDIA, base.NVIDIA)
	n.WarmImages = union(base.WarmImages, n.WarmImages)

	n.setDefaults()
	return n
}

func (n *Node) setSwitches() {
	fill(&n.Kubelet.ACRLogin, new(false))
	fill(&n.Firewall.Managed, new(true))
	fill(&n.NTP.Managed, new(true))
	fill(&n.Logrotate, new(true))
}

func (n *Node) setDefaults() {
	n.setSwitches()
	fill(&n.Containerd.From, FromRelease)
	fill(&n.Updates, UpdatesUnmanaged)
	for i := range n.Directories {
		fillMode(&n.Directories[i].Mode, "0755")
	}
	for i := range n.Files {
		file := &n.Files[i]
		file.Secret = file.Secret || file.Content.Secret()
		if file.Secret {
			fillMode(&file.Mode, "0600")
		}
		fillMode(&file.Mode, "0644")
	}
	for i := range n.Volumes {
		fill(&n.Volumes[i].Filesystem, Ext4)
	}
}

// fillMode also brings 644 and 0o644 to the form 0644.
func fillMode(mode *string, value string) {
	fill(mode, value)
	if *mode = strings.TrimLeft(*mode, "0o"); len(*mode) < 4 {
		*mode = strings.Repeat("0", 4-len(*mode)) + *mode
	}
}

// overlay returns the entries of base that over does not replace, and then those of over.
func overlay[T any, K comparable](base, over []T, key func(T) K) []T {
	replaced := map[K]bool{}
	for _, entry := range over {
		replaced[key(entry)] = true
	}
	return append(slices.DeleteFunc(base, func(entry T) bool { return replaced[key(entry)] }), over...)
}

func union[T comparable](base, over []T) []T {
	return append(base, slices.DeleteFunc(over, func(entry T) bool { return slices.Contains(base, entry) })...)
}

// overlayKeys merges two YAML objects at every depth. Resolve has checked both; before that, over stands alone.
func overlayKeys(base, over *Source) *Source {
	if over == nil {
		return base
	}
	under, baseErr := yaml.YAMLToJSON([]byte(base.Text()))
	above, overErr := yaml.YAMLToJSON([]byte(over.Text()))
	if baseErr != nil || overErr != nil || under[0] != '{' || above[0] != '{' {
		return over
	}
	merged, err := jsonpatch.MergePatch(under, above)
	if err != nil {
		return over
	}
	return &Source{Inline: string(merged), Sensitive: base.Secret() || over.Secret()}
}
