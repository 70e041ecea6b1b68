package azure

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"go4.org/netipx"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// The controller's rules start at 500.
const firstPriority, lastPriority = 400, 4096

// roles returns those that the cluster has groups of.
func (l *layout) roles(among ...spec.Role) []spec.Role {
	return slices.DeleteFunc(among, func(role spec.Role) bool { return len(l.cluster.GroupsOf(role)) == 0 })
}

// securityRules lead to application security groups, so they open nothing to others who share the security group.
func (l *layout) securityRules() ([]*armnetwork.SecurityRule, error) {
	nodes := l.roles(spec.RoleControlPlane, spec.RoleWorker)
	entrance := l.roles(spec.RoleBastion)
	if len(entrance) == 0 {
		entrance = nodes
	}
	var rules []*armnetwork.SecurityRule
	for _, opening := range []struct {
		name, field, ports string
		protocol           armnetwork.SecurityRuleProtocol
		from               []string
		to                 []spec.Role
	}{
		{apiName, "apiAccess", strconv.Itoa(int(l.cluster.Spec.API.Port)), armnetwork.SecurityRuleProtocolTCP, l.azure.APIAccess, []spec.Role{spec.RoleControlPlane}},
		{"ssh", "sshAccess", "22", armnetwork.SecurityRuleProtocolTCP, l.azure.SSHAccess, entrance},
		{"node-ports", "nodePortAccess", l.nodePorts(), armnetwork.SecurityRuleProtocolAsterisk, l.azure.NodePortAccess, nodes},
	} {
		if len(opening.from) == 0 {
			continue
		}
		sources, err := mergedRanges(opening.from)
		if err != nil {
			return nil, fmt.Errorf("spec.azure.%s: %w", opening.field, err)
		}
		p := &armnetwork.SecurityRulePropertiesFormat{
			Description: new("spec.azure." + opening.field + " of the Lazuli cluster " + l.cluster.Name),
			Access:      new(armnetwork.SecurityRuleAccessAllow), Direction: new(armnetwork.SecurityRuleDirectionInbound), Protocol: &opening.protocol,
			SourceAddressPrefixes: arm.Pointers(sources), SourcePortRange: new("*"), DestinationPortRange: &opening.ports,
		}
		for _, role := range opening.to {
			p.DestinationApplicationSecurityGroups = append(p.DestinationApplicationSecurityGroups, &armnetwork.ApplicationSecurityGroup{ID: new(l.applicationGroupID(role))})
		}
		rules = append(rules, &armnetwork.SecurityRule{Name: new(l.rulePrefix() + opening.name), Properties: p})
	}
	return rules, nil
}

func (l *layout) nodePorts() string {
	for _, arg := range l.cluster.Spec.APIServer.ExtraArgs {
		if arg.Name == "service-node-port-range" {
			return arg.Value
		}
	}
	return "30000-32767"
}

// mergedRanges is needed because Azure refuses a rule whose ranges overlap.
func mergedRanges(ranges []string) ([]string, error) {
	var builder netipx.IPSetBuilder
	for _, text := range ranges {
		prefix, err := netip.ParsePrefix(text)
		if address, notAddress := netip.ParseAddr(text); notAddress == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil || !prefix.Addr().Is4() {
			return nil, fmt.Errorf("%q is not an IPv4 range; write it like 203.0.113.0/24", text)
		}
		builder.AddPrefix(prefix.Masked())
	}
	set, err := builder.IPSet()
	var merged []string
	for _, prefix := range set.Prefixes() {
		merged = append(merged, prefix.String())
	}
	return merged, err
}

// planSecurityGroup makes want the cluster's rules, and leaves all others as they are.
func (l *layout) planSecurityGroup(have *armnetwork.SecurityGroup, want []*armnetwork.SecurityRule) (*armnetwork.SecurityGroup, error) {
	borrowed := l.azure.Network.SecurityGroupID != ""
	if have == nil && borrowed {
		return nil, fmt.Errorf("spec.azure.network.securityGroupID: %s does not exist; correct the ID, or leave it out to have a group made", l.securityGroupID())
	}
	if have == nil {
		have = &armnetwork.SecurityGroup{Location: new(l.azure.Location)}
	}
	have.Properties = arm.Or(have.Properties)
	rules := have.Properties.SecurityRules
	isOurs := func(rule *armnetwork.SecurityRule) bool {
		return arm.HasPrefix(arm.Value(arm.Or(rule).Name), l.rulePrefix())
	}
	if borrowed && len(want) == 0 && !slices.ContainsFunc(rules, isOurs) {
		return nil, nil
	}
	namedAs := func(a *armnetwork.SecurityRule) func(*armnetwork.SecurityRule) bool {
		return func(b *armnetwork.SecurityRule) bool { return arm.Is(arm.Or(b).Name, arm.Value(a.Name)) }
	}
	rules = slices.DeleteFunc(rules, func(rule *armnetwork.SecurityRule) bool {
		return isOurs(rule) && !slices.ContainsFunc(want, namedAs(rule))
	})
	for _, rule := range want {
		rule = &armnetwork.SecurityRule{Name: rule.Name, Properties: arm.Copy(rule.Properties)}
		at := slices.IndexFunc(rules, namedAs(rule))
		if at < 0 {
			if rule.Properties.Priority = freePriority(rules); rule.Properties.Priority == nil {
				return nil, fmt.Errorf("%s has no free priority from %d on; remove some of its rules", describe(l.securityGroupID()), firstPriority)
			}
			rules = append(rules, rule)
			continue
		}
		present := arm.Or(rules[at].Properties)
		if !satisfies(rules[at], rule) || len(present.DestinationApplicationSecurityGroups) != len(rule.Properties.DestinationApplicationSecurityGroups) {
			rule.Properties.Priority, rules[at] = present.Priority, rule
		}
	}
	have.Properties.SecurityRules = rules
	return have, nil
}

func freePriority(rules []*armnetwork.SecurityRule) *int32 {
	taken := map[int32]bool{}
	for _, rule := range rules {
		taken[arm.Value(arm.Or(arm.Or(rule).Properties).Priority)] = true
	}
	for priority := int32(firstPriority); priority <= lastPriority; priority++ {
		if !taken[priority] {
			return &priority
		}
	}
	return nil
}
