package azsim_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/dns/armdns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/privatedns/armprivatedns"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources/v3"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
)

func TestAGroupListsItsResourcesAndTakesThemAlong(t *testing.T) {
	r, ctx := start(t, azsim.Options{PageSize: 2}), t.Context()
	factory := sdkClient(r, armresources.NewClientFactory)
	groups := factory.NewResourceGroupsClient()
	r.machineWithIdentity()
	r.write(setID, with(wholeSet(nil), doc{"tags": doc{"Cluster": "it's"}}))
	r.write(roleID(groupID, firstGUID), customRole("ours", "*/read"))
	r.write(assignmentID(groupID, secondGUID), assigning(firstGUID, azsim.PrincipalID))
	list := func(filter string) (names string, tags int) {
		for _, page := range pages(r, factory.NewClient().NewListByResourceGroupPager("RG", &armresources.ClientListByResourceGroupOptions{Filter: &filter})) {
			for _, item := range page.Value {
				names, tags = names+strings.Split(*item.Name, "_1_")[0]+" ", tags+len(item.Tags)
			}
		}
		return names, tags
	}
	names, tags := list("")
	equal(t, "all", names, "nsg routes vnet nodes nic vm vm_OsDisk set ")
	equal(t, "tags", tags, 1)
	names, tags = list("tagName eq 'cluster' and tagValue eq 'it''s'")
	equal(t, "by tag", names, "set ")
	equal(t, "tags when filtered by one", tags, 0)
	names, _ = list("resourceType eq 'microsoft.compute/virtualmachines'")
	equal(t, "by type", names, "vm ")
	r.want(r.get(groupID+"/resources?api-version=2021-04-01&$filter=nonsense"), http.StatusBadRequest, "BadRequest")
	equal(t, "groups", len(pages(r, groups.NewListPager(nil))[0].Value), 1)

	exists := func() bool {
		answer, err := groups.CheckExistence(ctx, azsim.Group, nil)
		r.must(err)
		return answer.Success
	}
	equal(t, "exists", exists(), true)
	finish[armresources.ResourceGroupsClientDeleteResponse](r)(groups.BeginDelete(ctx, azsim.Group, nil))
	equal(t, "exists after its delete", exists(), false)
	equal(t, "machines", len(r.Machines()), 0)
	equal(t, "assignments", len(r.List(azsim.RoleAssignments)), 0)
	equal(t, "roles, which are the subscription's", len(r.List(azsim.RoleDefinitions)), 1)
	r.want(r.remove(groupID), http.StatusNotFound, "ResourceGroupNotFound")
	r.want(r.put(azsim.IDIn("dot.", azsim.ResourceGroups), resource(nil)), http.StatusBadRequest, "InvalidResourceGroup")
}

func TestAGroupStaysWhileAnotherUsesIt(t *testing.T) {
	r := start(t, azsim.Options{})
	r.vm(azsim.VM{Name: "guest", Group: "other"})
	equal(t, "outcome", r.poll(r.remove(groupID)).code(), "ResourceGroupDeletionBlocked")
	equal(t, "the network stays", r.Exists(networkID), true)

	r.hold(azsim.ResourceGroups)
	r.want(r.remove(azsim.IDIn("other", azsim.ResourceGroups)), http.StatusAccepted, "")
	r.want(r.put(azsim.IDIn("other", azsim.PublicIPs, "late"), staticIP()), http.StatusConflict, "ResourceGroupBeingDeleted")
}

func TestANATGatewayHoldsItsAddressAndIsHeldByItsSubnet(t *testing.T) {
	r := start(t, azsim.Options{})
	network, _ := r.sdk()
	r.publicIP("ip")
	r.stage(azsim.ID(azsim.PublicIPs, "basic"), resource(nil))
	gateway := standard(doc{"publicIpAddresses": []doc{ref(ipID)}})
	subnet := with(r.doc(subnetID), doc{"properties": doc{"natGateway": ref(gatewayID)}})
	r.want(r.put(subnetID, subnet), http.StatusBadRequest, "InvalidResourceReference")
	r.want(r.put(gatewayID, resource(nil)), http.StatusBadRequest, "NatGatewayMustHaveStandardSku")
	r.want(r.put(gatewayID, with(gateway, doc{"zones": []string{"1", "2"}})), http.StatusBadRequest, "ResourceCannotHaveMultipleZonesSpecified")
	r.want(r.put(gatewayID, standard(doc{"publicIpAddresses": []doc{ref(azsim.ID(azsim.PublicIPs, "basic"))}})), http.StatusBadRequest, "NatGatewayCannotUsePublicIP")

	held := r.hold(azsim.NATGateways)
	poller, err := network.NewNatGatewaysClient().BeginCreateOrUpdate(t.Context(), azsim.Group, "nat", model[armnetwork.NatGateway](r, gateway), nil)
	equal(t, "using an unfinished gateway", r.put(subnetID, subnet).detail(), "ReferencedResourceNotProvisioned")
	held.Release()
	finish[armnetwork.NatGatewaysClientCreateOrUpdateResponse](r)(poller, err)
	r.write(subnetID, subnet)

	equal(t, "the gateway's subnet", r.doc(gatewayID).Props().Objs("subnets")[0].Str("id"), subnetID)
	equal(t, "the address's gateway", r.doc(ipID).Props().Str("natGateway", "id"), gatewayID)
	r.want(r.put(azsim.ID(azsim.NATGateways, "second"), gateway), http.StatusBadRequest, "PublicIPAddressInUse")
	r.want(r.remove(ipID), http.StatusBadRequest, "PublicIPAddressCannotBeDeleted")
	r.want(r.remove(gatewayID), http.StatusBadRequest, "CannotDeleteNatGatewayAssociatedToSubnet")
	for _, id := range []string{subnetID, gatewayID, ipID} {
		r.want(r.remove(id), http.StatusAccepted, "")
	}
}

func TestPublicDNSRecords(t *testing.T) {
	r, ctx := start(t, azsim.Options{}), t.Context()
	factory := sdkClient(r, armdns.NewClientFactory)
	records := factory.NewRecordSetsClient()
	put := func(address string, options *armdns.RecordSetsClientCreateOrUpdateOptions) (armdns.RecordSetsClientCreateOrUpdateResponse, error) {
		body := doc{"properties": doc{"TTL": 60, "ARecords": []doc{{"ipv4Address": address}}, "metadata": doc{"owner": "us"}}}
		return records.CreateOrUpdate(ctx, azsim.Group, "example.test", "api", armdns.RecordTypeA, model[armdns.RecordSet](r, body), options)
	}
	_, err := put("198.18.0.4", nil)
	wantRefusal(t, err, http.StatusNotFound, "ParentResourceNotFound")
	_, err = factory.NewZonesClient().CreateOrUpdate(ctx, azsim.Group, "example.test", armdns.Zone{Location: new(azsim.Location)}, nil)
	wantRefusal(t, err, http.StatusBadRequest, "LocationNotAvailableForResourceType")
	_, err = factory.NewZonesClient().CreateOrUpdate(ctx, azsim.Group, "example.test", armdns.Zone{Location: new("global")}, nil)
	r.must(err)

	onlyNew := &armdns.RecordSetsClientCreateOrUpdateOptions{IfNoneMatch: new("*")}
	first, err := put("198.18.0.4", onlyNew)
	r.must(err)
	equal(t, "name", *first.Properties.Fqdn, "api.example.test.")
	equal(t, "metadata", *first.Properties.Metadata["owner"], "us")
	_, err = put("198.18.0.5", onlyNew)
	wantRefusal(t, err, http.StatusPreconditionFailed, "PreconditionFailed")
	_, err = put("fd00::1", nil)
	wantRefusal(t, err, http.StatusBadRequest, "BadRequest")
	second, err := put("198.18.0.5", &armdns.RecordSetsClientCreateOrUpdateOptions{IfMatch: first.Etag})
	r.must(err)
	equal(t, "listed", *pages(r, records.NewListByTypePager(azsim.Group, "example.test", armdns.RecordTypeA, nil))[0].Value[0].Properties.ARecords[0].IPv4Address, "198.18.0.5")

	_, err = records.Delete(ctx, azsim.Group, "example.test", "api", armdns.RecordTypeA, &armdns.RecordSetsClientDeleteOptions{IfMatch: first.Etag})
	wantRefusal(t, err, http.StatusPreconditionFailed, "PreconditionFailed")
	_, err = records.Delete(ctx, azsim.Group, "example.test", "api", armdns.RecordTypeA, &armdns.RecordSetsClientDeleteOptions{IfMatch: second.Etag})
	r.must(err)
	_, err = records.Get(ctx, azsim.Group, "example.test", "api", armdns.RecordTypeA, nil)
	wantRefusal(t, err, http.StatusNotFound, "NotFound")
}

func TestPrivateDNSRecordsGoWithTheirZone(t *testing.T) {
	r, ctx := start(t, azsim.Options{}), t.Context()
	factory := sdkClient(r, armprivatedns.NewClientFactory)
	zones := factory.NewPrivateZonesClient()
	finish[armprivatedns.PrivateZonesClientCreateOrUpdateResponse](r)(zones.BeginCreateOrUpdate(ctx, azsim.Group, "example.test", armprivatedns.PrivateZone{Location: new("Global")}, nil))
	body := model[armprivatedns.RecordSet](r, doc{"properties": doc{"ttl": 60, "aRecords": []doc{{"ipv4Address": "10.224.0.9"}}}})
	record, err := factory.NewRecordSetsClient().CreateOrUpdate(ctx, azsim.Group, "example.test", armprivatedns.RecordTypeA, "@", body, nil)
	r.must(err)
	equal(t, "name", *record.Properties.Fqdn, "example.test.")
	equal(t, "address", *record.Properties.ARecords[0].IPv4Address, "10.224.0.9")
	finish[armprivatedns.PrivateZonesClientDeleteResponse](r)(zones.BeginDelete(ctx, azsim.Group, "example.test", nil))
	equal(t, "records", len(r.List(azsim.PrivateDNSRecords)), 0)
}

// clusterWrites makes one of each thing that a cluster needs, in order.
var clusterWrites = []struct {
	id   string
	body doc
	// leftFailed is whether a write that fails leaves the resource behind.
	leftFailed bool
}{
	{azsim.IDIn("new", azsim.ResourceGroups), with(resource(nil), doc{"tags": doc{"a": "b"}}), false},
	{ipID, staticIP(), true},
	{gatewayID, standard(doc{"publicIpAddresses": []doc{ref(ipID)}}), true},
	{identityID, resource(nil), false},
	{roleID(groupID, firstGUID), customRole("ours", "*/read"), false},
	{assignmentID(subnetID, secondGUID), assigning(firstGUID, azsim.PrincipalID), false},
	{azsim.ID(azsim.StorageAccounts, "boot"), with(resource(nil), doc{"kind": "StorageV2", "sku": doc{"name": "Standard_LRS"}}), true},
	{azsim.ID(azsim.BlobContainers, "boot", "default", "files"), doc{}, false},
	{azsim.ID(azsim.PrivateDNSZones, "example.test"), doc{"location": "global"}, true},
	{azsim.ID(azsim.PrivateDNSRecords, "example.test", "api"), doc{"properties": doc{"ttl": 60}}, false},
	{vmNICID, resource(plainNIC()), true},
	{vmID, usingIdentity(wholeVM(doc{"storageProfile": doc{"dataDisks": []doc{{"lun": 0, "createOption": "Empty", "diskSizeGB": 8}}}})), true},
	{setID, usingIdentity(wholeSet(nil)), true},
}

func TestEveryWriteOfAClusterCanFailAndBeRepeated(t *testing.T) {
	r := start(t, azsim.Options{})
	landed := 0
	r.AfterWrite(func(azsim.Write) { landed++ })
	for _, w := range clusterWrites {
		r.Inject(azsim.Fault{Kind: azsim.WriteCall, Times: 1, Effect: azsim.FailOperation("InternalOperationError")})
		r.put(w.id, w.body)
		if got := r.get(w.id); w.leftFailed {
			equal(t, w.id, got.state(), "Failed")
		} else {
			equal(t, w.id, got.status, http.StatusNotFound)
		}
		r.write(w.id, w.body)
		r.write(w.id, w.body)
		equal(t, w.id+" is failed after its repair", r.want(r.get(w.id), http.StatusOK, "").state() == "Failed", false)
	}
	equal(t, "writes that changed something", landed, len(clusterWrites))
	equal(t, "logged writes", len(r.Calls().Writes()), 3*len(clusterWrites))
	equal(t, "disks", len(r.List(azsim.Disks)), 2)

	var first, second bytes.Buffer
	r.must(r.Dump(&first))
	loaded := startEmpty(t, azsim.Options{})
	loaded.must(loaded.Load(bytes.NewReader(first.Bytes())))
	loaded.must(loaded.Dump(&second))
	equal(t, "a loaded dump", second.String(), first.String())
	equal(t, "loaded custom data", string(loaded.Machines()[0].CustomData), "first")
}
