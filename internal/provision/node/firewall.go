package node

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const (
	firewalldUnit = "firewalld.service"

	etcdPorts           = "2379-2380"
	joinPort            = "6444"
	kubeletPort         = "10250"
	kubeProxyHealthPort = "10256"
)

var portRange = regexp.MustCompile(`^\d+-\d+$`)

// opening is a port, or a range such as 30000-32767, that anyone may reach.
type opening struct{ protocol, ports string }

// firewall only ever lets packets through. It also masquerades for the bridge, whose plugin would do so
// for packets to other nodes' pods too.
func firewall(m *machine) {
	managed, pods := *m.node.Firewall.Managed, m.podRange()
	if !managed && !m.hasBridge() {
		return
	}
	rules := []string{"*filter", ":LAZULI-INPUT - [0:0]", ":LAZULI-FORWARD - [0:0]"}
	if managed {
		for _, source := range m.trustedRanges() {
			rules = append(rules, "-A LAZULI-INPUT -s "+source+" -j ACCEPT")
		}
		for _, open := range m.openings() {
			rules = append(rules, fmt.Sprintf("-A LAZULI-INPUT -p %[1]s -m %[1]s --dport %[2]s -j ACCEPT", open.protocol, strings.Replace(open.ports, "-", ":", 1)))
		}
		if m.isNode() {
			rules = append(rules, "-A LAZULI-FORWARD -s "+pods+" -j ACCEPT", "-A LAZULI-FORWARD -d "+pods+" -j ACCEPT")
		}
	}
	rules = append(rules, "COMMIT", "*nat", ":LAZULI-POSTROUTING - [0:0]")
	if m.hasBridge() {
		rules = append(rules, "-A LAZULI-POSTROUTING -d 224.0.0.0/4 -j RETURN", "-A LAZULI-POSTROUTING -s "+pods+" ! -d "+pods+" -j MASQUERADE")
	}
	if managed && slices.Contains(m.facts.Enabled, firewalldUnit) {
		firewalld(m)
	}
	m.keeper("firewall", "the cluster's firewall rules", firewallScript, append(rules, "COMMIT"))
}

// firewalld has tables of its own, which refuse what iptables accepts.
func firewalld(m *machine) {
	const (
		reload     = "firewalld's settings"
		zoneFile   = "/etc/firewalld/zones/lazuli.xml"
		policyFile = "/etc/firewalld/policies/lazuli-ports.xml"
		// firewalld would go on trusting the cluster until its next reload.
		forget = `rm -f "$@"; ! systemctl --quiet is-active "$0" || systemctl reload "$0"`
	)
	zone := []string{`<zone target="ACCEPT">`, "  <short>Lazuli</short>"}
	for _, source := range m.trustedRanges() {
		zone = append(zone, fmt.Sprintf(`  <source address="%s"/>`, source))
	}
	policy := []string{`<policy target="CONTINUE">`, `  <ingress-zone name="ANY"/>`, `  <egress-zone name="HOST"/>`}
	for _, open := range m.openings() {
		policy = append(policy, fmt.Sprintf(`  <port port="%s" protocol="%s"/>`, open.ports, open.protocol))
	}
	m.add(
		task.File{Path: zoneFile, Content: lines(append(zone, "  <forward/>", "</zone>")...), Triggers: []string{reload}},
		task.File{Path: policyFile, Content: lines(append(policy, "</policy>")...), Triggers: []string{reload}},
		task.Command{
			Name: reload, What: "reload firewalld", Run: []string{"systemctl", "try-reload-or-restart", firewalldUnit},
			Undo: []string{"sh", "-c", forget, firewalldUnit, zoneFile, policyFile},
		},
	)
}

func (m *machine) podRange() string { return canonicalRange(m.Cluster.Spec.Network.PodCIDR) }

// canonicalRange returns an IPv4 address or range as iptables prints it, and "" for anything else.
func canonicalRange(text string) string {
	if !strings.Contains(text, "/") {
		text += "/32"
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || !prefix.Addr().Is4() || prefix.Bits() == 0 {
		return ""
	}
	return prefix.Masked().String()
}

// trustedRanges may reach every port, since a pod network of the user's own could use any.
func (m *machine) trustedRanges() []string {
	var sources []string
	for _, peer := range m.Peers {
		sources = append(sources, peer.Address)
	}
	if m.isNode() {
		sources = append(sources, m.podRange())
	}
	if m.Cluster.Spec.CloudProvider != nil {
		sources = append(sources, azurePlatformAddress)
	}
	if azure := m.Cluster.Spec.Azure; azure != nil {
		sources = append(sources, azure.Network.CIDRs...)
		// An existing network's ranges are not in the spec.
		own, _ := netip.ParseAddr(m.Address)
		if i := slices.IndexFunc(m.facts.OnLink, func(p netip.Prefix) bool { return p.Contains(own) }); i >= 0 && len(azure.Network.CIDRs) == 0 {
			sources = append(sources, m.facts.OnLink[i].String())
		}
	}
	for i, source := range sources {
		sources[i] = canonicalRange(source)
	}
	slices.Sort(sources)
	return slices.DeleteFunc(slices.Compact(sources), func(source string) bool { return source == "" })
}

func (m *machine) openings() []opening {
	var open []opening
	if m.Group.Role == spec.RoleControlPlane {
		open = append(open, opening{"tcp", strconv.Itoa(int(m.Cluster.Spec.API.Port))})
	}
	if !m.isNode() {
		return open
	}
	if azure := m.Cluster.Spec.Azure; azure != nil && len(azure.Network.CIDRs) == 0 {
		// The ranges of the other subnets are not known. These ports check their callers, and the security group guards them.
		open = append(open, opening{"tcp", kubeletPort})
		if m.Group.Role == spec.RoleControlPlane {
			open = append(open, opening{"tcp", etcdPorts}, opening{"tcp", joinPort})
		}
	}
	nodePorts := "30000-32767"
	for _, arg := range m.Cluster.Spec.APIServer.ExtraArgs {
		if arg.Name == "service-node-port-range" && portRange.MatchString(arg.Value) {
			nodePorts = arg.Value
		}
	}
	return append(open, opening{"tcp", kubeProxyHealthPort}, opening{"tcp", nodePorts}, opening{"udp", nodePorts})
}
