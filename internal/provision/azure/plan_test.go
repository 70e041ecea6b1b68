package azure

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
	"github.com/lazuli-k8s/lazuli/internal/testbed/golden"
	"github.com/lazuli-k8s/lazuli/pkg/provider/config"
)

func testLayout(t *testing.T) *layout {
	t.Helper()
	c := testCluster(t)
	return &layout{cluster: c, azure: c.Spec.Azure, uid: "11111111-2222-3333-4444-555555555555"}
}

func pin[T any](t *testing.T, l *layout, into document, g goal[T]) {
	t.Helper()
	c, err := g.decide(l, nil)
	must(t, err)
	doc := toDocument(c.planned)
	if c.tags != nil {
		doc["tags"] = c.tags
	}
	into[g.id] = doc
}

func planned[T any](model *T, err error) func(*T) (*T, error) {
	return func(*T) (*T, error) { return model, err }
}

func goalOf[T any](id string, tags map[string]string, plan func(*T) (*T, error)) goal[T] {
	return goal[T]{id: id, tags: tags, plan: plan}
}

// A running cluster is found by these names and tags, and by what its record holds.
func TestNamesTagsAndBodiesArePinned(t *testing.T) {
	l, all := testLayout(t), document{}
	l.azure.DNSZone, l.cluster.Spec.API.Address = l.id(publicZones, "shop.invalid"), "API.shop.invalid"
	control, workers, jump := l.cluster.Group("control"), l.cluster.Group("workers"), l.cluster.Group("jump")
	attached, err := l.attachmentsFor(nil)
	must(t, err)
	rules, err := l.securityRules()
	must(t, err)
	record, err := l.recordID()
	must(t, err)

	pin(t, l, all, goalOf(l.groupID(), nil, planned(&unread{}, nil)))
	pin(t, l, all, goalOf(l.networkID(), nil, l.planNetwork))
	pin(t, l, all, goalOf(l.subnetID("nodes"), nil, planned(l.planSubnet(nil, l.azure.Network.Subnets[0], attached, true))))
	pin(t, l, all, goalOf(l.routeTableID(), nil, l.planRouteTable))
	pin(t, l, all, goalOf(l.natGatewayID(), nil, l.planNATGateway))
	pin(t, l, all, goalOf(l.securityGroupID(), nil, planned(l.planSecurityGroup(nil, rules))))
	pin(t, l, all, goalOf(l.apiIPID(), nil, l.planPublicIP(l.frontendZones())))
	pin(t, l, all, goalOf(l.publicBalancerID(), nil, planned(l.planPublicBalancer(nil, false), nil)))
	pin(t, l, all, goalOf(l.internalBalancerID(), nil, planned(l.planInternalBalancer(nil, "", false))))
	pin(t, l, all, goalOf(record, nil, planned[armdns.RecordSet](l.planPublicRecord(nil, "192.0.2.1"))))
	pin(t, l, all, goalOf(l.storageAccountID(), nil, l.planStorageAccount))
	pin(t, l, all, goalOf(l.identityID(spec.RoleWorker), nil, l.planIdentity))
	for _, g := range l.grants(attached.routeTable) {
		pin(t, l, all, l.assignment(g, "principal"))
	}
	for _, group := range []*spec.Group{control, jump} {
		name := l.vmName(group, 0)
		pin(t, l, all, goalOf(l.id(interfaces, name), groupTags(group), planned(l.planInterface(nil, group, name, false, false), nil)))
	}
	pin(t, l, all, goalOf(l.id(virtualMachines, "shop-control-0"), groupTags(control), planned(l.newVM(control, "shop-control-0", "1"))))
	pin(t, l, all, goalOf(l.scaleSetID(workers), l.scaleSetTags(workers, machineInputs{fingerprint: "f"}), planned(l.planScaleSet(nil, workers, "f", 2))))
	all["other tags"] = []string{tagWithdrawn}
	all["record"] = store.Azure{
		APIAddress: "10.0.0.4", Untagged: []string{"id"}, Tags: []string{"team"}, VMs: []string{"vm"},
		Instances: map[string]map[string]string{"group": {"vmId": "f"}}, ServiceResources: []string{"id"}, ServiceAddresses: []string{"192.0.2.1"},
	}

	golden.Check(t, "resources.json", strings.ReplaceAll(indented(all), l.groupID(), "GROUP"))
}

func TestOverlay(t *testing.T) {
	for _, c := range []struct{ name, have, want, result string }{
		{"other fields stay", `{"a":1,"o":{"x":1}}`, `{"o":{"y":2}}`, `{"a":1,"o":{"x":1,"y":2}}`},
		{"case is no difference", `{"m":{"/A":{"id":"/B"}}}`, `{"m":{"/a":{"id":"/b"}}}`, `{"m":{"/A":{"id":"/B"}}}`},
		{"other names stay", `{"l":[{"name":"x"},{"name":"A","v":1}]}`, `{"l":[{"name":"a","v":2},{"name":"b"}]}`, `{"l":[{"name":"x"},{"name":"A","v":2},{"name":"b"}]}`},
		{"other references stay", `{"l":[{"id":"x"}]}`, `{"l":[{"id":"y"}]}`, `{"l":[{"id":"x"},{"id":"y"}]}`},
		{"order is no difference", `{"l":["2","1"]}`, `{"l":["1","2"]}`, `{"l":["2","1"]}`},
		{"a plain list is replaced", `{"l":["1","2"]}`, `{"l":["1","3"]}`, `{"l":["1","3"]}`},
		{"nameless entries keep defaults", `{"l":[{"lun":0,"caching":"None"}]}`, `{"l":[{"lun":0}]}`, `{"l":[{"caching":"None","lun":0}]}`},
		{"empty is absent", `{}`, `{"l":[]}`, `{}`},
		{"empty empties", `{"l":[{"lun":0}]}`, `{"l":[]}`, `{"l":[]}`},
	} {
		parse := func(text string) (doc document) {
			convert(json.RawMessage(text), &doc)
			return doc
		}
		wantEqual(t, c.name, overlayObject(parse(c.have), parse(c.want)), parse(c.result))
	}
}

func TestTheUsersKeysGoOverTheCloudConfig(t *testing.T) {
	l := testLayout(t)
	for _, text := range []string{
		"\ufeff{\r\n// why\r\n\"SUBNETNAME\": \"lbs\", \"vnetName\": null, \"disableOutboundSNAT\": true,}",
		"subnetname: lbs\ndisableOutboundSNAT: true\nsystemTags: team, lazuli\n",
	} {
		l.cluster.Spec.CloudProvider.Config = &spec.Source{Inline: text}
		merged, err := l.controllerConfig(&config.Config{}, principal{clientID: "client"}, l.routeTableID())
		must(t, err)
		c, err := config.Parse(strings.NewReader(string(merged)))
		must(t, err)
		wantEqual(t, text, []string{c.SubnetName, c.VnetName, c.RouteTableName, c.UserAssignedIdentityID}, []string{"lbs", "shop-vnet", "shop-routes", "client"})
		wantEqual(t, text, c.DisableOutboundSNAT, true)
	}
	l.cluster.Spec.CloudProvider.Config = &spec.Source{Inline: `{"aadClientSecret": "hush" "x"}`}
	if _, err := l.controllerConfig(&config.Config{}, principal{}, ""); err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("a syntax error must be reported without the secret: %v", err)
	}
}

func TestSurplus(t *testing.T) {
	l := testLayout(t)
	l.cluster.Group("workers").Machines.Max = new(int32(2))
	worker := func(name, zone, outdated string) machine {
		return machine{Machine: rollout.Machine{Name: name, Group: "workers", Outdated: outdated}, zone: zone}
	}
	going := worker("going", "1", "")
	going.Deleting = true
	var names []string
	for _, m := range l.surplus(&inventory{machines: []machine{
		worker("old", "2", "yes"), worker("a", "1", ""), worker("b", "1", ""), worker("c", "2", ""), going, {Machine: rollout.Machine{Name: "orphan", Group: "gone"}},
	}}) {
		names = append(names, m.Name)
	}
	wantEqual(t, "leaving", names, []string{"orphan", "old", "b"})
}

func TestLeavingWhatIsShared(t *testing.T) {
	l := testLayout(t)
	l.cluster.Spec.Network.PodCIDR = "10.244.0.0/16"
	rule := func(name string, destinations ...string) *armnetwork.SecurityRule {
		return &armnetwork.SecurityRule{Name: &name, Properties: &armnetwork.SecurityRulePropertiesFormat{DestinationAddressPrefixes: arm.Pointers(destinations)}}
	}
	group := l.planLeftSecurityGroup(&armnetwork.SecurityGroup{Properties: &armnetwork.SecurityGroupPropertiesFormat{SecurityRules: []*armnetwork.SecurityRule{
		rule(l.rulePrefix() + "api"), rule("lazuli-000000000000-api"), rule("admin", "192.0.2.1"),
		rule("k8s-azure-lb_allow_IPv4_a", "192.0.2.1"), rule("k8s-azure-lb_allow_IPv4_b", "192.0.2.1", "192.0.2.10"),
	}}}, []string{"", "192.0.2.1"})
	wantEqual(t, "rules", group.Properties.SecurityRules, []*armnetwork.SecurityRule{
		rule("lazuli-000000000000-api"), rule("admin", "192.0.2.1"), rule("k8s-azure-lb_allow_IPv4_b", "192.0.2.10"),
	})

	route := func(name, prefix string) *armnetwork.Route {
		return &armnetwork.Route{Name: &name, Properties: &armnetwork.RoutePropertiesFormat{AddressPrefix: &prefix}}
	}
	others := []*armnetwork.Route{route("shop-firewall", "10.244.9.0/24"), route("shop-eu-w-0____102450024", "10.245.0.0/24"), route("blog-w-0____102441024", "10.244.1.0/24")}
	table := l.planLeftRouteTable(&armnetwork.RouteTable{Properties: &armnetwork.RouteTablePropertiesFormat{
		Routes: append([]*armnetwork.Route{route("shop-w-0____102440024", "10.244.0.0/24")}, others...),
	}})
	wantEqual(t, "routes", table.Properties.Routes, others)
}

func TestAFailureHoldsBackOnlyWhatNeedsIt(t *testing.T) {
	var g graph
	broken, meet := errors.New("broken"), make(chan struct{})
	// These two can only finish side by side.
	first := g.add(func(context.Context) error { meet <- struct{}{}; return broken })
	second := g.add(func(context.Context) error { <-meet; return nil })
	pass := func(context.Context) error { return nil }
	held, free := g.add(pass, g.add(pass, first, second)), g.add(pass, second)
	if err := g.run(t.Context(), false); !errors.Is(err, broken) || held.succeeded || !free.succeeded {
		t.Errorf("error %v; the held step ran: %t; the free one: %t", err, held.succeeded, free.succeeded)
	}
}
