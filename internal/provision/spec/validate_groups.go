package spec

import (
	"net"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
)

// mostInGroup is the most that a scale set holds.
const mostInGroup = 1000

// mostMachines counts the hosts of a role, or the machines that there may come to be.
func (c *Cluster) mostMachines(role Role) int {
	count := 0
	for _, group := range c.GroupsOf(role) {
		if m := group.Machines; len(group.Hosts) == 0 && m != nil && m.Max != nil {
			count += int(*m.Max)
		}
		count += len(group.Hosts)
	}
	return count
}

// hostsSeen is what no two hosts may share.
type hostsSeen struct{ names, addresses, logins taken }

func (ps *Problems) groups(c *Cluster, ranges []namedRange) {
	s := &c.Spec
	switch {
	case len(c.GroupsOf(RoleControlPlane)) == 0:
		ps.add(groupsPath, "has no control plane; add a group with role: ControlPlane")
	case c.mostMachines(RoleControlPlane) == 0:
		ps.add(groupsPath, "has no machine with the role ControlPlane; list a host, or give azure or openTofu and a machines.min of 1 or more")
	case c.DedicatedEtcd() && c.mostMachines(RoleEtcd) == 0:
		ps.add(groupsPath, "has no machine with the role Etcd; add one, or remove the Etcd groups")
	}
	names, hosts := taken{}, hostsSeen{taken{}, taken{}, taken{}}
	for i := range s.InstanceGroups {
		group, at := &s.InstanceGroups[i], groupsPath.index(i)
		ps.match(at.child("name"), group.Name, shortName)
		ps.unique(names, at.child("name"), group.Name)
		ps.role(at, group, s)
		ps.labelsAndTaints(at, group)
		ps.node(at.child("node"), &group.Node, s)
		if s.Azure == nil && s.OpenTofu == nil {
			ps.useless(at.child("machines"), group.Machines != nil, "without azure or openTofu")
			for j := range group.Hosts {
				ps.host(at.item("hosts", j), &group.Hosts[j], hosts, ranges)
			}
			continue
		}
		ps.useless(at.child("hosts"), len(group.Hosts) > 0, "with azure or openTofu, which make the machines")
		if group.Machines != nil {
			ps.machines(at.child("machines"), group, s)
		}
	}
}

// role refuses what a group's role has no use for.
func (ps *Problems) role(at fieldPath, g *Group, s *ClusterSpec) {
	switch g.Role {
	case RoleControlPlane, RoleWorker:
	case RoleEtcd:
		if s.Azure != nil {
			ps.add(at.child("role"), "Etcd is not offered with azure, where etcd runs on the control planes; remove the group")
		}
	case RoleBastion:
		if s.OpenTofu != nil {
			ps.useless(at.child("node"), !reflect.ValueOf(g.Node).IsZero(), "on a module's bastion, where nothing is installed")
			break
		}
		if s.Azure == nil {
			ps.add(at.child("role"), "Bastion needs azure or openTofu; name an existing jump host in ssh.bastions")
		}
		const why = "on a bastion, which runs no containers"
		ps.useless(at.child("node.kubelet"), !reflect.ValueOf(g.Node.Kubelet).IsZero(), why)
		ps.useless(at.child("node.containerd"), !reflect.ValueOf(g.Node.Containerd).IsZero(), why)
		ps.useless(at.child("node.tools"), len(g.Node.Tools) > 0, why)
		ps.useless(at.child("node.staticPods"), len(g.Node.StaticPods) > 0, why)
		ps.useless(at.child("node.nvidia"), g.Node.NVIDIA != nil, why)
		ps.useless(at.child("node.warmImages"), len(g.Node.WarmImages) > 0, why)
	default:
		return
	}
	why, isNode := "with the role "+string(g.Role), g.Role == RoleControlPlane || g.Role == RoleWorker
	ps.useless(at.child("labels"), !isNode && len(g.Labels) > 0, why)
	ps.useless(at.child("taints"), !isNode && len(g.Taints) > 0, why)
	ps.useless(at.child("schedulable"), g.Role != RoleControlPlane && g.Schedulable, why)
	ps.useless(at.child("rollingUpdate"), g.Role != RoleWorker && g.RollingUpdate != Bounds{}, why)
	ps.bounds(at.child("rollingUpdate"), g.RollingUpdate, s.RollingUpdate.Bounds, s)
}

func (ps *Problems) labelsAndTaints(at fieldPath, g *Group) {
	for _, key := range sortedKeys(g.Labels) {
		if key == "" {
			ps.add(at.child("labels").key(key), "has no key; give one")
		}
		ps.explained(at.child("labels").key(key), key, content.IsLabelKey)
		ps.explained(at.child("labels").key(key), g.Labels[key], content.IsLabelValue)
	}
	seen := taken{}
	for i, taint := range g.Taints {
		ps.explained(at.item("taints", i).child("key"), taint.Key, content.IsLabelKey)
		ps.explained(at.item("taints", i).child("value"), taint.Value, content.IsLabelValue)
		ps.unique(seen, at.item("taints", i), taint.Key+":"+string(taint.Effect))
	}
}

func (ps *Problems) host(at fieldPath, h *Host, seen hostsSeen, ranges []namedRange) {
	ps.explained(at.child("name"), h.Name, validation.IsDNS1123Subdomain)
	// The kubelet puts it in a label.
	ps.explained(at.child("name"), h.Name, content.IsLabelValue)
	ps.unique(seen.names, at.child("name"), h.Name)
	if address, err := netip.ParseAddr(h.Address); err != nil || !address.Is4() || !address.IsGlobalUnicast() {
		ps.add(at.child("address"), "%s is not an IPv4 address that other hosts can reach; give one here, and any other way in as sshAddress", quoted(h.Address))
	} else {
		ps.apart(at.child("address"), netip.PrefixFrom(address, address.BitLen()), ranges)
	}
	if h.SSHAddress != h.Address {
		ps.nameOrAddress(at.child("sshAddress"), h.SSHAddress)
	}
	if h.SSHAddress != "" && !seen.addresses[h.Address] {
		ps.unique(seen.logins, at.child("sshAddress"), net.JoinHostPort(strings.ToLower(h.SSHAddress), strconv.Itoa(int(h.Port))))
	}
	ps.unique(seen.addresses, at.child("address"), h.Address)
	ps.login(at, h.Port, h.User, h.HostKey)
}

var fingerprint = newForm(`SHA256:[A-Za-z0-9+/]{43}`, "")

func (ps *Problems) login(at fieldPath, port int32, user, hostKey string) {
	ps.port(at.child("port"), port)
	ps.match(at.child("user"), user, userName)
	if hostKey = strings.TrimSpace(hostKey); hostKey != "" && !fingerprint.pattern.MatchString(hostKey) && checkPublicKey(hostKey) != nil {
		ps.add(at.child("hostKey"), "is not a public SSH key or a SHA256: fingerprint; give the line of the host's /etc/ssh/ssh_host_ed25519_key.pub")
	}
}

func (ps *Problems) ssh(s *SSH) {
	ps.login("spec.ssh", s.Port, s.User, "")
	ps.useless("spec.ssh.passphrase", s.Passphrase != nil && s.PrivateKey == nil, "without privateKey")
	ps.between("spec.ssh.parallel", s.Parallel, 1, 1000)
	ps.atLeast("spec.ssh.stepTimeout", s.StepTimeout, time.Millisecond)
	for i, bastion := range s.Bastions {
		at := specPath.item("ssh.bastions", i)
		ps.nameOrAddress(at.child("address"), bastion.Address)
		ps.login(at, bastion.Port, bastion.User, bastion.HostKey)
	}
}

var (
	price    = newForm(`\d*[1-9]\d*(\.\d{1,5})?|0\.\d{0,4}[1-9]0*`, `a price above 0 with up to five decimals, such as "0.05"`)
	fileName = newForm(`\w[\w.-]{0,127}`, "a file name of letters, digits, dots, dashes and _")
	mimeType = newForm(`text/[a-z0-9][a-z0-9.+-]*`, "a type that cloud-init reads, such as text/cloud-config or text/x-shellscript")
)

func (ps *Problems) machines(at fieldPath, g *Group, s *ClusterSpec) {
	m := g.Machines
	if m.Min != nil && m.Max != nil {
		ps.between(at.child("min"), *m.Min, 0, mostInGroup)
		if *m.Max != *m.Min {
			ps.useless(at.child("max"), g.Role != RoleWorker, "on any but workers, which alone are scaled")
			ps.between(at.child("max"), *m.Max, *m.Min, mostInGroup)
		}
	}
	if m.Spot != nil {
		ps.match(at.child("spot.maxPrice"), m.Spot.MaxPrice, price)
		if g.Role == RoleControlPlane || g.Role == RoleEtcd {
			ps.add(at.child("spot"), "could evict every member of etcd at once; remove it")
		}
	}
	zones, parts := taken{}, taken{}
	for i, zone := range m.Zones {
		ps.unique(zones, at.item("zones", i), zone)
	}
	ps.between(at.child("rootDisk.sizeGiB"), m.RootDisk.SizeGiB, 0, 4095)
	for i, disk := range m.DataDisks {
		ps.between(at.item("dataDisks", i).child("sizeGiB"), disk.SizeGiB, 1, 65536)
	}
	for i, part := range m.UserData {
		ps.match(at.item("userData", i).child("name"), part.Name, fileName)
		ps.unique(parts, at.item("userData", i).child("name"), part.Name)
		ps.match(at.item("userData", i).child("type"), part.Type, mimeType)
		if part.Content.Secret() {
			ps.add(at.item("userData", i).child("content"), "is a secret, which user data would not keep; write it with node.files")
		}
	}
	if s.Azure != nil {
		ps.azureMachines(at, m, s.Azure)
	}
}
