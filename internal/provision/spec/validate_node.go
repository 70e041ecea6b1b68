package spec

import (
	"slices"
	"strings"
)

var (
	packageName  = newForm(`[A-Za-z0-9][\w.+:=~-]*`, "one package's name")
	fileMode     = newForm(`(0o?)?[0-7]{3,4}`, `an octal mode, such as "0644"`)
	unitName     = newForm(`\w[\w:.@\\-]*\.(service|socket|target|mount|automount|device|swap|path|timer|slice)`, "a systemd unit's whole name, such as kubelet.service")
	sysctlName   = newForm(`[a-z]\w*([./][\w:@*-]+)+`, "a kernel setting's name, such as net.core.somaxconn")
	moduleName   = newForm(`\w[\w-]*`, "a kernel module's name")
	mountOption  = newForm(`[^\s,]+`, "one mount option; give each as an entry of its own")
	registryName = newForm(`[a-z0-9]([a-z0-9.-]*[a-z0-9])?(:\d{1,5})?|_default`, "a registry's host, such as docker.io, with no scheme or path")
)

// node checks the cluster's settings, or a group's.
func (ps *Problems) node(at fieldPath, n *Node, s *ClusterSpec) {
	ps.args(at.child("kubelet.extraArgs"), n.Kubelet.ExtraArgs)
	if login := n.Kubelet.ACRLogin; login != nil && *login && s.CloudProvider == nil {
		ps.add(at.child("kubelet.acrLogin"), "needs a cloudProvider, whose cloud config it logs in with; add one, or remove this")
	}
	ps.registries(at.child("containerd.registries"), n.Containerd.Registries)
	ps.matchAll(at.child("packages"), n.Packages, packageName)
	ps.matchAll(at.child("kernelModules"), n.KernelModules, moduleName)
	ps.matchAll(at.child("warmImages"), n.WarmImages, imageName)
	if n.NVIDIA != nil {
		ps.match(at.child("nvidia.driverPackage"), n.NVIDIA.DriverPackage, packageName)
	}
	ps.filesAndVolumes(at, n)
	ps.hooks(at.child("hooks"), n, &s.Node)
	pods, sysctls := taken{}, taken{}
	for i, pod := range n.StaticPods {
		ps.match(at.item("staticPods", i).child("name"), pod.Name, shortName)
		ps.unique(pods, at.item("staticPods", i).child("name"), pod.Name)
	}
	for i, sysctl := range n.Sysctls {
		ps.match(at.item("sysctls", i).child("name"), sysctl.Name, sysctlName)
		ps.unique(sysctls, at.item("sysctls", i).child("name"), sysctl.Name)
		ps.singleLine(at.item("sysctls", i).child("value"), sysctl.Value)
	}
	for i, alias := range n.HostAliases {
		if !isAddress(alias.Address) {
			ps.add(at.item("hostAliases", i).child("address"), "%s is not an IP address", quoted(alias.Address))
		}
		for j, name := range alias.Names {
			if !isDNSName(name) {
				ps.add(at.item("hostAliases", i).item("names", j), "%s is not one DNS name", quoted(name))
			}
		}
	}
	for i, server := range n.NTP.Servers {
		ps.nameOrAddress(at.item("ntp.servers", i), server)
	}
	managed := n.NTP.Managed
	fill(&managed, s.Node.NTP.Managed)
	ps.useless(at.child("ntp.servers"), len(n.NTP.Servers) > 0 && managed != nil && !*managed, "with managed: false")
}

func (ps *Problems) registries(at fieldPath, registries []Registry) {
	seen := taken{}
	for i, registry := range registries {
		ps.match(at.index(i).child("name"), registry.Name, registryName)
		ps.unique(seen, at.index(i).child("name"), registry.Name)
		for j, mirror := range registry.Mirrors {
			ps.baseURL(at.index(i).item("mirrors", j), mirror)
		}
		ps.singleLine(at.index(i).child("username"), registry.Username)
		if (registry.Username == "") != (registry.Password == nil) {
			ps.add(at.index(i), "has only one of username and password; give both")
		}
	}
}

func (ps *Problems) filesAndVolumes(at fieldPath, n *Node) {
	paths, mounts, devices := taken{}, taken{}, taken{}
	entry := func(at fieldPath, path, mode string) {
		ps.hostPath(at.child("path"), path)
		ps.unique(paths, at.child("path"), path)
		ps.match(at.child("mode"), mode, fileMode)
	}
	for i, directory := range n.Directories {
		entry(at.item("directories", i), directory.Path, directory.Mode)
	}
	for i, file := range n.Files {
		entry(at.item("files", i), file.Path, file.Mode)
	}
	for i, volume := range n.Volumes {
		at := at.item("volumes", i)
		ps.hostPath(at.child("path"), volume.Path)
		ps.unique(mounts, at.child("path"), volume.Path)
		ps.hostPath(at.child("device"), volume.Device)
		ps.unique(devices, at.child("device"), volume.Device)
		ps.matchAll(at.child("options"), volume.Options, mountOption)
	}
}

func (ps *Problems) hooks(at fieldPath, n, clusters *Node) {
	seen := taken{}
	for i, hook := range n.Hooks {
		at := at.index(i)
		ps.match(at.child("name"), hook.Name, shortName)
		ps.unique(seen, at.child("name"), hook.Name)
		ps.variables(at.child("env"), hook.Env, envName)
		ps.matchAll(at.child("before"), hook.Before, unitName)
		ps.matchAll(at.child("requires"), hook.Requires, unitName)
		switch {
		case hook.Disabled && (n == clusters || !slices.ContainsFunc(clusters.Hooks, func(h Hook) bool { return h.Name == hook.Name })):
			ps.add(at.child("disabled"), "has no effect but in a group, on a hook of spec.node; correct the name, or remove the hook")
		case hook.Disabled:
		case len(hook.Command) == 0 || strings.TrimSpace(hook.Command[0]) == "":
			ps.add(at.child("command"), "is missing; give the program and its arguments as a list")
		case slices.ContainsFunc(hook.Before, func(unit string) bool { return slices.Contains(hook.Requires, unit) }):
			ps.add(at.child("before"), "names a unit that is in requires too, so each would wait for the other; remove one")
		}
	}
}
