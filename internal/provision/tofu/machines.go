package tofu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	gossh "golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
)

const (
	// unknown stands for a value that a plan cannot tell yet.
	unknown = "(known after apply)"
	shape   = `a map from each host's name to { group = ..., id = ..., address = ... }`
)

// machine is one entry of the module's hosts output.
type machine struct {
	Group      string `json:"group"`
	ID         string `json:"id"`
	Address    string `json:"address"`
	SSHAddress string `json:"sshAddress,omitempty"`
	Port       string `json:"port,omitempty"`
	User       string `json:"user,omitempty"`
	HostKey    string `json:"hostKey,omitempty"`
	// Leaving is set from when it has left the cluster until an apply succeeds. It may no longer exist.
	Leaving bool `json:"leaving,omitempty"`
}

// machines is the hosts output, by name.
type machines map[string]machine

func (m *machine) attributes() map[string]*string {
	return map[string]*string{
		"group": &m.Group, "id": &m.ID, "address": &m.Address, "ssh_address": &m.SSHAddress, "port": &m.Port, "user": &m.User, "host_key": &m.HostKey,
	}
}

// parseMachines reads the output. In a plan, pending has true in the place of each value that is not known yet.
func parseMachines(output, pending json.RawMessage, cluster *spec.Cluster) (machines, error) {
	var entries, pendingEntries map[string]json.RawMessage
	if json.Unmarshal(output, &entries) != nil || entries == nil {
		return nil, errors.New("the module's output hosts must be " + shape)
	}
	_ = json.Unmarshal(pending, &pendingEntries) // It is false if all is known.
	for name := range pendingEntries {
		if entries[name] == nil {
			entries[name] = json.RawMessage("{}")
		}
	}
	parsed, taken := machines{}, map[string]string{}
	var problems []string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		m, found := parseMachine(entries[name], pendingEntries[name])
		if found == nil {
			found = m.problems(name, cluster)
		}
		if found == nil {
			found = m.claim(name, cluster, taken)
		}
		for _, problem := range found {
			problems = append(problems, fmt.Sprintf("hosts[%q] %s", name, problem))
		}
		parsed[name] = m
	}
	groupsKnown := !slices.ContainsFunc(slices.Collect(maps.Values(parsed)), func(m machine) bool { return m.Group == unknown })
	if role := missingRole(parsed.listIn(cluster, nil)); problems == nil && groupsKnown && role != "" {
		problems = append(problems, fmt.Sprintf("no host is in a group with the role %s; make one for each machine that node_groups asks for", role))
	}
	if problems != nil {
		return nil, errors.New("the module's output hosts is wrong:\n  " + strings.Join(problems, "\n  "))
	}
	return parsed, nil
}

func parseMachine(entry, pending json.RawMessage) (m machine, problems []string) {
	var values, pendingValues map[string]json.RawMessage
	if json.Unmarshal(entry, &values) != nil {
		return m, []string{"must be an object with group, id and address"}
	}
	_ = json.Unmarshal(pending, &pendingValues) // It is true or false for the entry as a whole.
	attributes := m.attributes()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var number json.Number
		switch into := attributes[name]; {
		case into == nil:
			problems = append(problems, fmt.Sprintf("has the attribute %q; the known ones are %s", name, strings.Join(slices.Sorted(maps.Keys(attributes)), ", ")))
		case json.Unmarshal(values[name], into) == nil:
			*into = strings.TrimSpace(*into)
		case json.Unmarshal(values[name], &number) == nil:
			*into = number.String()
		default:
			problems = append(problems, fmt.Sprintf("has a %s that is neither a string nor a number", name))
		}
	}
	for name, into := range attributes {
		if string(pending) == "true" || string(pendingValues[name]) == "true" {
			*into = unknown
		}
	}
	return m, problems
}

func (m *machine) problems(name string, cluster *spec.Cluster) (problems []string) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.LabelValueMaxLength {
		problems = append(problems, "cannot name a Node; use up to 63 lower-case letters, digits, dots and hyphens")
	}
	check := func(attribute string, required, valid bool, want string) {
		switch value := *m.attributes()[attribute]; {
		case value == "" && required:
			problems = append(problems, fmt.Sprintf("has no %s; give %s", attribute, want))
		case value != "" && value != unknown && !valid:
			problems = append(problems, fmt.Sprintf("has a wrong %s; give %s", attribute, want))
		}
	}
	var groups []string
	for _, group := range cluster.Spec.InstanceGroups {
		groups = append(groups, group.Name)
	}
	address, _ := netip.ParseAddr(m.Address)
	inClusterRange := slices.ContainsFunc([]string{cluster.Spec.Network.PodCIDR, cluster.Spec.Network.ServiceCIDR}, func(cidr string) bool {
		prefix, _ := netip.ParsePrefix(cidr)
		return prefix.Contains(address)
	})
	_, notIP := netip.ParseAddr(m.SSHAddress)
	port, notPort := strconv.ParseUint(m.Port, 10, 16)
	_, _, _, _, notKey := gossh.ParseAuthorizedKey([]byte(m.HostKey))

	check("group", true, slices.Contains(groups, m.Group), "one of "+strings.Join(groups, ", "))
	check("id", true, true, "a value that changes when the machine is replaced, such as its instance ID")
	check("address", true, address.Is4() && address.IsGlobalUnicast() && !inClusterRange, "the IPv4 address at which the other hosts reach it, outside the ranges of pods and Services")
	check("ssh_address", false, notIP == nil || len(validation.IsDNS1123Subdomain(strings.ToLower(m.SSHAddress))) == 0, "a DNS name or IP address, without a port")
	check("port", false, notPort == nil && port > 0, "a number from 1 to 65535")
	check("user", false, !strings.ContainsAny(m.User, " \t\r\n:"), "a user's name")
	check("host_key", false, notKey == nil || strings.HasPrefix(m.HostKey, "SHA256:"), "the line of a .pub file, or a SHA256: fingerprint")
	return problems
}

// claim notes in taken what no two hosts may share.
func (m *machine) claim(name string, cluster *spec.Cluster, taken map[string]string) (problems []string) {
	claims := []string{"id " + m.ID, "address " + m.Address}
	if cmp.Or(m.SSHAddress, m.Address) != unknown && m.Port != unknown {
		claims = append(claims, "SSH address "+ssh.Address(m.host(name, cluster)))
	}
	for _, claim := range claims {
		if other := taken[claim]; other != "" && problems == nil && !strings.HasSuffix(claim, unknown) {
			problems = append(problems, fmt.Sprintf("shares the %s with %s; give each host its own", claim, other))
		}
		taken[claim] = name
	}
	return problems
}

func (m *machine) host(name string, cluster *spec.Cluster) spec.Host {
	port, _ := strconv.ParseUint(m.Port, 10, 16) // Without one it is 0.
	return spec.Host{
		Name: name, Address: m.Address, SSHAddress: cmp.Or(m.SSHAddress, m.Address), HostKey: m.HostKey,
		Port: cmp.Or(int32(port), cluster.Spec.SSH.Port), User: cmp.Or(m.User, cluster.Spec.SSH.User),
	}
}

// listIn returns a copy of the cluster whose groups list the machines. Bastions are not listed, since
// nothing is installed on them. The first of them among those that exist becomes the last jump host.
func (ms machines) listIn(cluster *spec.Cluster, existing machines) *spec.Cluster {
	listed := cluster.DeepCopy()
	var bastions []spec.Host
	for i := range listed.Spec.InstanceGroups {
		if group := &listed.Spec.InstanceGroups[i]; group.Role == spec.RoleBastion {
			bastions = append(bastions, existing.hostsOf(group.Name, cluster)...)
		} else {
			group.Hosts = ms.hostsOf(group.Name, cluster)
		}
	}
	if len(bastions) > 0 {
		h := bastions[0]
		listed.Spec.SSH.Bastions = append(listed.Spec.SSH.Bastions, spec.Bastion{Address: h.SSHAddress, Port: h.Port, User: h.User, HostKey: h.HostKey})
	}
	return listed
}

func (ms machines) hostsOf(group string, cluster *spec.Cluster) (hosts []spec.Host) {
	for _, name := range slices.Sorted(maps.Keys(ms)) {
		if m := ms[name]; m.Group == group {
			hosts = append(hosts, m.host(name, cluster))
		}
	}
	return hosts
}

func (ms machines) markLeaving(names []string) {
	for _, name := range names {
		m := ms[name]
		m.Leaving = true
		ms[name] = m
	}
}

// missingRole returns a role that the cluster cannot do without and has no host of, or "".
func missingRole(cluster *spec.Cluster) spec.Role {
	for _, role := range []spec.Role{spec.RoleControlPlane, spec.RoleEtcd} {
		groups := cluster.GroupsOf(role)
		if len(groups) > 0 && !slices.ContainsFunc(groups, func(group *spec.Group) bool { return len(group.Hosts) > 0 }) {
			return role
		}
	}
	return ""
}
