package azure

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/join"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

func wantEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

func (r *rig) publicAPI() netip.Addr {
	return arm.Address(read[armnetwork.PublicIPAddress](r, r.layout().apiIPID()).Properties.IPAddress)
}

func (r *rig) reaches(from string, to netip.Addr, port int) bool {
	return r.Azure.Reach(azsim.Packet{Source: netip.MustParseAddr(from), Address: to, Port: port}).Reached()
}

func TestApplyMakesAClusterAndThenNothing(t *testing.T) {
	r := newRig(t)
	r.spec.Spec.Node.Files = []spec.File{{Path: "/etc/token", Secret: true, Content: spec.Source{Inline: "hush-hush"}}}
	previewed := r.preview((*session).apply)
	r.apply()
	output := r.output
	if failed := r.Azure.Calls().Writes().Failed(); len(failed) > 0 {
		t.Errorf("refused writes:\n%s", failed)
	}
	if len(r.changes) != len(previewed)+1 {
		t.Errorf("beside the bundle's second write, the preview differs from the apply:\n%s", cmp.Diff(sorted(previewed), sorted(r.changes)))
	}
	record := r.record()
	wantEqual(t, "machines", r.machineNames(""), []string{"shop-control-0", "shop-control-1", "shop-control-2", "shop-jump-0", "shop-workers-000000", "shop-workers-000001"})
	wantEqual(t, "zones", []string{r.machine("shop-control-0").Zone, r.machine("shop-control-1").Zone, r.machine("shop-control-2").Zone}, []string{"eastus-1", "eastus-2", "eastus-3"})
	wantEqual(t, "server", record.Server, "https://"+r.publicAPI().String()+":6443")
	if !record.Founded || r.bundle().Founder != "" {
		t.Errorf("founded is %t, and the bundle's founder %q", record.Founded, r.bundle().Founder)
	}
	_, err := r.Client.AppsV1().Deployments(metav1.NamespaceSystem).Get(t.Context(), "cloud-controller-manager", metav1.GetOptions{})
	must(t, err)

	internal := netip.MustParseAddr(record.Azure.APIAddress)
	wantEqual(t, "the API from apiAccess and elsewhere, joins from outside and inside",
		[]bool{r.reaches("203.0.113.9", r.publicAPI(), 6443), r.reaches("198.51.100.1", r.publicAPI(), 6443), r.reaches("203.0.113.9", r.publicAPI(), join.Port), r.reaches("10.0.3.3", internal, join.Port)},
		[]bool{true, false, false, true})

	secrets := []string{"hush-hush", azsim.ClientSecret, "PRIVATE KEY", r.Azure.AccountKey(arm.Name(r.layout().storageAccountID()))}
	for _, m := range r.Azure.Machines() {
		if len(m.CustomData) == 0 || len(m.CustomData) > join.MaxCustomData {
			t.Errorf("%s has %d bytes of custom data", m.Name, len(m.CustomData))
		}
		for _, secret := range secrets {
			if bytes.Contains(m.CustomData, []byte(secret)) || strings.Contains(output, secret) {
				t.Errorf("%q is in the custom data of %s, or in the output", secret, m.Name)
			}
		}
	}
	if !bytes.Contains(r.machine("shop-workers-000000").CustomData, []byte("echo hello")) {
		t.Error("the workers lack their user data")
	}

	r.wantSettled()
	wantEqual(t, "the record after a second apply", r.record(), record)
	wantEqual(t, "a second preview", r.preview((*session).apply), nil)
}

// provision is an apply without its work in Kubernetes.
func provision(s *session, ctx context.Context) error { //nolint:revive // The form of a method expression.
	return inTurn(ctx, s.converge, s.sweep)
}

func TestKilledAtEveryWrite(t *testing.T) {
	// Writes take time here, so each run meets the last one's operation.
	profile := azsim.EachWrite(100 * time.Millisecond)
	// A subnet that is being deleted is out of sight, so the next run gets well ahead of that one.
	profile.Writes = map[azsim.Work]azsim.Timing{{Type: azsim.Subnets, Verb: azsim.Delete}: {Takes: time.Second}}
	r := newUnansweringRig(t, azsim.Options{Profile: profile})
	r.answer()
	r.addZone(azsim.DNSZones)
	before := r.dump()
	made := len(r.preview((*session).apply))
	// The bundle is written twice, and needs its container.
	wantEqual(t, "writes", r.killAtEveryWrite(provision), made+2)
	r.wantSettled()
	wantEqual(t, "machines", len(r.Azure.Machines()), 6)

	deleted := len(r.preview((*session).delete))
	wantEqual(t, "deletions", r.killAtEveryWrite((*session).delete), deleted)
	wantEqual(t, "what is left", r.dump(), before)
}

func TestOnlyOneFounderEverExists(t *testing.T) {
	r := newUnansweringRig(t, azsim.Options{})
	r.spec.Spec.Validation.Timeout.Duration = time.Millisecond
	r.wantError(r.tryApply(), "no control plane's Node", "apiAccess", "shop-control-0")
	wantEqual(t, "control planes", r.machineNames("shop-control"), []string{"shop-control-0"})
	wantEqual(t, "founder", r.bundle().Founder, "shop-control-0")
	wantEqual(t, "server", r.record().Server, "")

	// The URL was wrong, so no machine could boot.
	r.spec.Spec.Assets.Overrides[0].URL = "https://downloads.invalid/corrected"
	r.spec.Spec.Validation.Timeout.Duration = 20 * time.Second
	r.answer()
	r.apply()
	for _, m := range r.Azure.Machines() {
		if !bytes.Contains(m.CustomData, []byte("corrected")) {
			t.Errorf("%s was not made again", m.Name)
		}
	}

	destroyed := r.machine("shop-control-0")
	must(t, r.Azure.DeleteNode("shop-control-0"))
	r.apply()
	if again := r.machine("shop-control-0"); again.VMID == destroyed.VMID || again.Zone != destroyed.Zone || r.bundle().Founder != "" {
		t.Errorf("it came back as %s in %s, with the founder %q", again.VMID, again.Zone, r.bundle().Founder)
	}

	for _, name := range r.machineNames("shop-control") {
		must(t, r.Azure.DeleteNode(name))
	}
	r.wantError(r.tryApply(), "nothing to join")
	r.wantNoWrites()
}

func TestP07RepairsWhatHasFailed(t *testing.T) {
	r := newRig(t)
	r.Azure.Inject(azsim.Fault{Kind: azsim.WriteCall, Type: azsim.VMs, Name: "shop-control-1", Times: 1, Effect: azsim.FailOperation("AllocationFailed")})
	r.wantError(r.tryApply(), "shop-control-1", "AllocationFailed")
	r.apply()
	wantEqual(t, "deletions", len(r.Azure.Calls().Deletes()), 0)
	wantEqual(t, "control planes", len(r.machineNames("shop-control")), 3)
	r.wantSettled()

	l := r.layout()
	failed := []string{
		l.networkID(), l.securityGroupID(), l.routeTableID(), l.natGatewayID(), l.apiIPID(), l.publicBalancerID(), l.internalBalancerID(),
		l.id(interfaces, "shop-control-2"), l.id(virtualMachines, "shop-jump-0"), l.named(scaleSets, "workers"),
	}
	for _, id := range failed {
		must(t, r.Azure.SetProvisioningState(id, "Failed"))
	}
	r.apply()
	wantEqual(t, "writes", len(r.Azure.Calls().Writes()), len(failed))
	for _, id := range failed {
		wantEqual(t, id, read[header](r, id).Properties.ProvisioningState, "Succeeded")
	}
	r.wantSettled()
}

// serve has the real controller give a public and an internal Service their addresses, and the nodes their routes.
func (r *rig) serve() (public, internal netip.Addr) {
	r.t.Helper()
	controller := r.startController()
	services := []*corev1.Service{
		testbed.Service("web", testbed.TCP(80), testbed.SourceRanges("192.0.2.0/24")),
		testbed.Service("inner", testbed.TCP(81), testbed.Internal()),
		testbed.Service("direct", testbed.TCP(82), testbed.Annotation("service.beta.kubernetes.io/azure-disable-load-balancer-floating-ip", "true")),
	}
	r.CreateServices(services...)
	r.WaitForAddresses(services...)
	r.Eventually("routes for both workers", func() error {
		if routes := r.Azure.Forwarding().Routes; len(routes) != 2 {
			return fmt.Errorf("there are %d", len(routes))
		}
		return nil
	})
	must(r.t, controller.Stop())
	if refused := r.Azure.Calls().Status(http.StatusForbidden); len(refused) > 0 {
		r.t.Errorf("the controller lacks rights:\n%s", refused)
	}
	return testbed.Addresses(services[0])[0], testbed.Addresses(services[1])[0]
}

func TestP08KeepsWhatTheControllerAdded(t *testing.T) {
	r := newRig(t)
	empty := r.dump()
	r.apply()
	public, internal := r.serve()
	wantServed := func(nodes int) {
		t.Helper()
		outer := r.Azure.Reach(azsim.Packet{Source: netip.MustParseAddr("192.0.2.1"), Address: public, Port: 80})
		inner := r.Azure.Reach(azsim.Packet{Source: netip.MustParseAddr("10.0.3.3"), Address: internal, Port: 81})
		wantEqual(t, "nodes behind the Services, and routes", []int{len(outer.Nodes), len(inner.Nodes), len(r.Azure.Forwarding().Routes)}, []int{nodes, nodes, 2})
	}
	wantServed(2)
	r.wantSettled()
	r.wantOutdated()

	// Each resource that the controller has changed is now written, while another writer is at it too.
	r.resize("workers", 3, 5)
	r.spec.Spec.Azure.Tags = map[string]string{"owner": "sales"}
	r.spec.Spec.Azure.SSHAccess = nil
	r.Azure.Inject(azsim.Fault{Kind: azsim.WriteCall, Type: azsim.SecurityGroups, Times: 1, Effect: azsim.AnotherWriter(func() {
		if err := azsim.Edit(r.Azure, r.layout().securityGroupID(), func(nsg *armnetwork.SecurityGroup) { nsg.Tags["audit"] = new("yes") }); err != nil {
			t.Error(err)
		}
	})})
	r.apply()
	wantServed(3)
	wantEqual(t, "the security group's tags", slices.Sorted(maps.Keys(read[header](r, r.layout().securityGroupID()).Tags)), []string{"audit", tagCluster, tagUID, "owner"})
	r.wantSettled()
	r.wantOutdated()

	r.delete()
	wantEqual(t, "what is left", r.dump(), empty)
}

func TestP09TouchesNothingThatWasThere(t *testing.T) {
	r := newRig(t)
	r.borrowEverything()
	r.spec.Spec.Azure.Network.Subnets = append(r.spec.Spec.Azure.Network.Subnets, spec.Subnet{Name: azsim.OtherSubnet})
	_, err := r.Azure.AddVM(azsim.VM{Name: "shop-control-1"})
	must(t, err)
	before := r.dump()

	r.apply()
	wantEqual(t, "control planes, and the VM of that name", r.machineNames("shop-control"), []string{"shop-control-0", "shop-control-1", "shop-control-2", "shop-control-3"})
	if slices.ContainsFunc(r.bundle().Groups[0].VMIDs, func(id string) bool { return arm.Name(id) == "shop-control-1" }) {
		t.Error("the bundle counts another's VM as a control plane")
	}
	r.serve()
	r.wantSettled()

	previewed := r.preview((*session).delete)
	r.delete()
	wantEqual(t, "the preview", sorted(previewed), sorted(r.changes))
	for _, call := range r.Azure.Calls().Deletes() {
		if before[strings.ToLower(call.Path)] != nil {
			t.Errorf("attempted: %s", call)
		}
	}
	wantEqual(t, "what is left", r.dump(), before)
	r.delete()
	r.wantNoWrites()
}

func TestANetworkInAnotherGroup(t *testing.T) {
	r := newUnansweringRig(t, azsim.Options{PrincipalDelay: 300 * time.Millisecond})
	r.answer()
	r.borrowEverything()
	azure := r.spec.Spec.Azure
	azure.ResourceGroup, azure.APIExposure, azure.Network.Outbound = "shop", spec.Private, spec.OutboundExisting
	azure.Network.Subnets[0] = spec.Subnet{Name: "shop", CIDR: "10.225.8.0/24"}
	r.widenNetwork()
	for _, group := range r.spec.Spec.InstanceGroups {
		group.Machines.Subnet = "shop"
	}
	r.addZone(azsim.PrivateDNSZones)
	before := r.dump()
	r.apply()
	wantEqual(t, "server", r.record().Server, "https://api.shop.invalid:6443")
	wantEqual(t, "gateways, load balancers and records", []int{len(r.Azure.List(azsim.NATGateways)), len(r.Azure.List(azsim.LoadBalancers)), len(r.Azure.List(azsim.PrivateDNSRecords))}, []int{0, 1, 1})
	r.serve()
	r.wantSettled()
	r.delete()
	wantEqual(t, "what is left", r.dump(), before)
}

// widenNetwork makes room for subnets in 10.225.0.0/16.
func (r *rig) widenNetwork() {
	r.t.Helper()
	must(r.t, azsim.Edit(r.Azure, r.spec.Spec.Azure.Network.ID, func(network *armnetwork.VirtualNetwork) {
		network.Properties.AddressSpace.AddressPrefixes = arm.Pointers([]string{"10.224.0.0/15"})
	}))
}

func (r *rig) addZone(kind azsim.Type) {
	r.t.Helper()
	id := azsim.ID(kind, "shop.invalid")
	must(r.t, r.Azure.Put(id, json.RawMessage(`{"location": "global"}`)))
	r.spec.Spec.Azure.DNSZone, r.spec.Spec.API.Address = id, "api.shop.invalid"
}

func TestRefusesBeforeTheFirstWrite(t *testing.T) {
	r := newRig(t)
	original := r.spec
	must(t, r.Azure.AddGroup("taken"))
	must(t, r.Azure.Put(azsim.IDIn("taken", azsim.RouteTables, "shop-routes"), json.RawMessage(`{"location": "eastus"}`)))
	must(t, r.Azure.AddGroup("namesake"))
	must(t, r.Azure.Put(azsim.IDIn("namesake", azsim.LoadBalancers, "shop"), json.RawMessage(`{"location": "eastus"}`)))
	withConfig := func(text string) func(*spec.Azure) {
		return func(*spec.Azure) { r.spec.Spec.CloudProvider.Config = &spec.Source{Inline: text} }
	}
	for want, change := range map[string]func(*spec.Azure){
		"shop-routes exists and was not made": func(a *spec.Azure) { a.ResourceGroup = "taken" },
		"controller would give its own":       func(a *spec.Azure) { a.ResourceGroup = "namesake" },
		"network.id":                          func(a *spec.Azure) { r.borrowEverything(); a.Network.ID += "x" },
		"securityGroupID":                     func(a *spec.Azure) { r.borrowEverything(); a.Network.SecurityGroupID += "x" },
		"exists with the range":               func(a *spec.Azure) { r.borrowEverything(); a.Network.Subnets[0].CIDR = "10.224.0.0/24" },
		"podCIDR: 10.224.0.0/16 overlaps":     func(*spec.Azure) { r.borrowEverything(); r.spec.Spec.Network.PodCIDR = "10.224.0.0/16" },
		"10.9.0.0/24 of new is outside": func(a *spec.Azure) {
			r.borrowEverything()
			a.Network.Subnets = append(a.Network.Subnets, spec.Subnet{Name: "new", CIDR: "10.9.0.0/24"})
		},
		"10.224.0.0/28 of new overlaps": func(a *spec.Azure) {
			r.borrowEverything()
			a.Network.Subnets = append(a.Network.Subnets, spec.Subnet{Name: "new", CIDR: "10.224.0.0/28"})
		},
		"same route table": func(a *spec.Azure) {
			r.borrowEverything()
			r.widenNetwork()
			a.Network.Subnets = append(a.Network.Subnets, spec.Subnet{Name: "new", CIDR: "10.225.8.0/24"})
		},
		"dnsZone": func(a *spec.Azure) {
			a.DNSZone, r.spec.Spec.API.Address = azsim.ID(azsim.DNSZones, "missing.invalid"), "api.missing.invalid"
		},
		"has a DNS record that was not made": func(a *spec.Azure) {
			r.addZone(azsim.DNSZones)
			must(t, r.Azure.Put(a.DNSZone+"/A/api", armdns.RecordSet{Properties: &armdns.RecordSetProperties{TTL: new(int64(60)), ARecords: []*armdns.ARecord{{IPv4Address: new("192.0.2.1")}}}}))
		},
		"nobody could reach":                func(a *spec.Azure) { a.APIAccess = nil },
		"mark what is the cluster's":        func(a *spec.Azure) { a.Tags["Lazuli-Cluster-UID"] = "mine" },
		"excludeMasterFromStandardLB":       withConfig("excludeMasterFromStandardLB: false"),
		"systemTags would have the control": withConfig("systemTags: team"),
	} {
		r.spec = original.DeepCopy()
		change(r.spec.Spec.Azure)
		r.wantError(r.tryApply(), want)
		r.wantNoWrites()
	}
}

func TestDeleteKeepsAGroupThatHoldsAnothers(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.apply()
	disk, snapshot, stranger := azsim.IDIn("shop", azsim.Disks, "pvc-1"), azsim.IDIn("shop", azsim.Snapshots, "nightly"), azsim.IDIn("shop", azsim.RouteTables, "stranger")
	wantKept := func(id string) {
		t.Helper()
		if changes := r.preview((*session).delete); slices.Contains(changes, "delete resource group shop") {
			t.Errorf("the preview takes %s along: %q", id, changes)
		}
		if r.delete(); !r.Azure.Exists(id) || !strings.Contains(r.output, "resource group shop is kept, since it holds "+arm.Name(id)) {
			t.Fatalf("%s must stay, with a warning:\n%s", id, r.output)
		}
	}
	must(t, r.Azure.Put(disk, armcompute.Disk{Location: new(azsim.Location), Tags: arm.Tags{tagVolume: new("orders")}, Properties: &armcompute.DiskProperties{
		DiskSizeGB: new(int32(8)), CreationData: &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionEmpty)},
	}}))
	wantKept(disk)
	if !strings.Contains(r.output, "disk pvc-1 is kept, with the data of the PersistentVolume orders") || len(r.Azure.List(azsim.Disks)) != 1 {
		t.Errorf("the volume's disk must be named, and no other left:\n%s", r.output)
	}

	// As a policy would, it gives them the group's tags.
	inherited := read[header](r, r.layout().groupID()).Tags
	must(t, r.Azure.Put(snapshot, armcompute.Snapshot{Location: new(azsim.Location), Tags: inherited, Properties: &armcompute.SnapshotProperties{
		CreationData: &armcompute.CreationData{CreateOption: new(armcompute.DiskCreateOptionCopy), SourceResourceID: &disk},
	}}))
	must(t, r.Azure.Delete(disk))
	wantKept(snapshot)

	must(t, r.Azure.Delete(snapshot))
	must(t, r.Azure.Put(stranger, armnetwork.RouteTable{Location: new(azsim.Location), Tags: inherited}))
	wantKept(stranger)

	must(t, r.Azure.Delete(stranger))
	if r.delete(); r.Azure.Exists(r.layout().groupID()) {
		t.Error("the empty group is still there")
	}
}

func TestALostLoadBalancerComesBackWithItsAddress(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.apply()
	address := netip.MustParseAddr(r.record().Azure.APIAddress)
	must(t, r.Azure.Delete(r.layout().internalBalancerID()))
	r.apply()
	if frontend := frontendOf(read[armnetwork.LoadBalancer](r, r.layout().internalBalancerID())); !arm.Is(frontend.Properties.PrivateIPAllocationMethod, armnetwork.IPAllocationMethodStatic) || !r.reaches("10.0.3.3", address, 6443) {
		t.Errorf("%s was not asked for, or leads nowhere", address)
	}
	r.wantSettled()
}

func TestSubnetsComeAndGo(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.borrowEverything()
	// A subnet with no route table or gateway of its own gets the cluster's, for as long as the spec names it.
	bare := azsim.ID(azsim.Subnets, azsim.VirtualNetwork, azsim.OtherSubnet)
	must(t, azsim.Edit(r.Azure, bare, func(subnet *armnetwork.Subnet) { subnet.Properties.RouteTable = nil }))
	network := &r.spec.Spec.Azure.Network
	r.widenNetwork()
	before := r.dump()
	own, jump := spec.Subnet{Name: "own", CIDR: "10.225.8.0/24"}, spec.Subnet{Name: "jump", CIDR: "10.225.9.0/24"}
	network.Subnets = []spec.Subnet{own, jump, {Name: azsim.OtherSubnet}}
	r.group("control").Subnet, r.group("workers").Subnet, r.group("jump").Subnet = "own", "own", "jump"
	r.apply()
	attached := read[armnetwork.Subnet](r, bare).Properties
	wantEqual(t, "attachments", []string{arm.Name(*attached.RouteTable.ID), arm.Name(*attached.NatGateway.ID)}, []string{"shop-routes", "shop-outbound"})

	network.Subnets, r.group("jump").Subnet = []spec.Subnet{own}, "own"
	r.wantError(r.tryApply(), "shop-jump-0 is still in jump")
	r.wantNoWrites()

	r.spec.Spec.InstanceGroups, network.Outbound = r.spec.Spec.InstanceGroups[:2], spec.OutboundExisting
	r.apply()
	attached = read[armnetwork.Subnet](r, bare).Properties
	if attached.RouteTable != nil || attached.NatGateway != nil || r.Azure.Exists(network.ID+"/subnets/jump") || len(r.Azure.List(azsim.NATGateways)) > 0 {
		t.Errorf("something that has left the spec is still there:\n%s", r.output)
	}
	r.wantSettled()
	r.delete()
	wantEqual(t, "what is left", r.dump(), before)
}

func TestALessFriendlyAzure(t *testing.T) {
	r := newUnansweringRig(t, azsim.Options{Profile: azsim.Azure().Faster(200), Casing: azsim.AllUpper, PageSize: 2, Assume: azsim.Assumptions{
		NetworkChecksOnlyStaleETags: true, MembershipChangesETag: true, NewerWriteAlwaysWins: true, FailedWriteReverts: true,
		VMUpdatesNameNoOperation: true, OmittedPoolAddressesAreCleared: true, GuessedCodesDiffer: true, DecimalComputerNames: true,
	}})
	r.answer()
	r.addZone(azsim.DNSZones)
	before := r.dump()
	r.Azure.Inject(azsim.Fault{Kind: azsim.WriteCall, Type: azsim.ResourceGroups, Times: 1, Effect: azsim.Refuse(http.StatusBadRequest, "LocationNotAvailableForResourceGroup")})
	r.wantError(r.tryApply(), "cannot create resource group shop", "LocationNotAvailableForResourceGroup")
	if r.record().Azure != nil {
		t.Error("the record ties the cluster to a region that was refused")
	}
	for _, kind := range []azsim.Type{azsim.Subnets, azsim.ScaleSets, azsim.VMs, azsim.RoleAssignments, azsim.StorageAccounts, azsim.Blobs} {
		r.Azure.Inject(azsim.Fault{Kind: azsim.WriteCall, Type: kind, Times: 1, Effect: azsim.TimeOut()})
	}
	r.apply()
	r.wantSettled()
	r.wantOutdated()

	r.spec.Spec.Azure.Tags["team"] = "Platform"
	r.apply()
	r.wantSettled()
	wantEqual(t, "a machine's tag", r.machine("shop-control-0").Tags["team"], "Platform")
	wantEqual(t, "control planes behind the API", len(r.Azure.Reach(azsim.Packet{Source: netip.MustParseAddr("203.0.113.9"), Address: r.publicAPI(), Port: 6443}).Nodes), 3)
	r.delete()
	wantEqual(t, "what is left", r.dump(), before)
}
