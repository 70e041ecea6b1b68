package azsim_test

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/smallstep/pkcs7"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
)

func TestMachinesThatAzureRefuses(t *testing.T) {
	r := start(t, azsim.Options{})
	r.write(vmNICID, resource(plainNIC()))
	for _, c := range []struct {
		target  string
		changes doc
	}{
		{"customData", doc{"osProfile": doc{"customData": encoded(strings.Repeat("x", 65_536))}}},
		{"customData", doc{"osProfile": doc{"customData": "#cloud-config"}}},
		{"userData", doc{"userData": "not base64"}},
		{"adminUsername", doc{"osProfile": doc{"adminUsername": "admin", "linuxConfiguration": nil}}},
		{"adminPassword", doc{"osProfile": doc{"linuxConfiguration": doc{"disablePasswordAuthentication": false}}}},
		{"linuxConfiguration", doc{"osProfile": doc{"linuxConfiguration": doc{"ssh": nil}}}},
		{"linuxConfiguration.ssh.publicKeys.path", doc{"osProfile": loginWithKey(1, "/root/.ssh/authorized_keys")}},
		{"linuxConfiguration.ssh.publicKeys.keyData", doc{"osProfile": doc{"linuxConfiguration": doc{"ssh": doc{"publicKeys": []doc{{"path": keyPath, "keyData": "ssh-rsa AAAA"}}}}}}},
		{"imageReference", doc{"storageProfile": doc{"imageReference": doc{"version": nil}}}},
		{"osDisk.managedDisk.storageAccountType", doc{"storageProfile": doc{"osDisk": doc{"managedDisk": doc{"storageAccountType": "UltraSSD_LRS"}}}}},
		{"dataDisk.diskSizeGB", doc{"storageProfile": doc{"dataDisks": []doc{{"lun": 0, "createOption": "Empty"}}}}},
		{"priority", doc{"evictionPolicy": "Delete"}},
		{"billingProfile.maxPrice", doc{"priority": "Spot", "billingProfile": doc{"maxPrice": 0}}},
	} {
		for id, body := range map[string]doc{vmID: wholeVM(c.changes), setID: wholeSet(c.changes)} {
			equal(t, id, r.want(r.put(id, body), http.StatusBadRequest, "InvalidParameter").body.Str("error", "target"), c.target)
		}
	}
	for _, disks := range []doc{
		{"osDisk": doc{"deleteOption": "Delete"}},
		{"osDisk": doc{"name": "root"}},
		{"dataDisks": []doc{{"lun": 0, "createOption": "Empty", "diskSizeGB": 8, "deleteOption": "Delete"}}},
	} {
		r.want(r.put(setID, wholeSet(doc{"storageProfile": disks})), http.StatusBadRequest, "InvalidParameter")
	}
	r.want(r.put(vmID, usingIdentity(wholeVM(nil))), http.StatusBadRequest, "FailedIdentityOperation")
	equal(t, "disks of refused machines", len(r.List(azsim.Disks)), 0)
	r.write(vmID, wholeVM(doc{"osProfile": doc{"customData": encoded(strings.Repeat("x", 65_535))}}))
}

func TestWhatIsFixedAtCreation(t *testing.T) {
	r := start(t, azsim.Options{})
	r.write(vmNICID, resource(plainNIC()))
	r.write(vmID, wholeVM(nil))
	r.write(setID, wholeSet(nil))
	for _, c := range []struct {
		changes    doc
		alsoInASet bool
	}{
		{doc{"osProfile": doc{"customData": encoded("second")}}, false},
		{doc{"osProfile": loginWithKey(2, keyPath)}, false},
		{doc{"storageProfile": doc{"imageReference": doc{"sku": "minimal"}}}, false},
		{doc{"storageProfile": doc{"osDisk": doc{"diskSizeGB": 64}}}, false},
		{doc{"storageProfile": doc{"imageReference": doc{"offer": "other"}}}, true},
		{doc{"storageProfile": doc{"osDisk": doc{"managedDisk": doc{"storageAccountType": "Standard_LRS"}}}}, true},
		{doc{"osProfile": doc{"computerName": "other", "computerNamePrefix": "other"}}, true},
		{doc{"priority": "Spot"}, true},
	} {
		r.want(r.put(vmID, wholeVM(c.changes)), http.StatusConflict, "PropertyChangeNotAllowed")
		equal(t, fmt.Sprint("a scale set refuses ", c.changes), r.put(setID, wholeSet(c.changes)).code() == "PropertyChangeNotAllowed", c.alsoInASet)
	}
	r.want(r.put(setID, with(wholeSet(nil), doc{"zones": []string{"1"}})), http.StatusBadRequest, "ResourceAvailabilityZonesCannotBeModified")
	r.write(setID, with(wholeSet(nil), doc{"zones": []string{"1", "2", "3"}}))
	r.write(vmID, r.get(vmID).body)
	equal(t, "custom data after a write of what was read", string(r.Machines()[2].CustomData), "first")
}

func TestAVMLeavesBehindWhatIsNotSetToGoWithIt(t *testing.T) {
	for option, left := range map[string]int{"Delete": 0, "Detach": 3} {
		r := start(t, azsim.Options{})
		_, compute := r.sdk()
		vms := compute.NewVirtualMachinesClient()
		r.write(vmNICID, resource(plainNIC()))
		body := with(wholeVM(doc{
			"networkProfile": doc{"networkInterfaces": []doc{{"id": vmNICID, "properties": doc{"deleteOption": option}}}},
			"storageProfile": doc{
				"osDisk":    doc{"name": "root", "deleteOption": option},
				"dataDisks": []doc{{"lun": 0, "createOption": "Empty", "diskSizeGB": 8, "deleteOption": option}},
			},
		}), doc{"zones": []string{"2"}, "tags": doc{"cluster": "ours"}})
		vm := finish[armcompute.VirtualMachinesClientCreateOrUpdateResponse](r)(vms.BeginCreateOrUpdate(t.Context(), azsim.Group, "vm", model[armcompute.VirtualMachine](r, body), nil))
		disk := r.doc(*vm.Properties.StorageProfile.DataDisks[0].ManagedDisk.ID)
		equal(t, "the data disk", fmt.Sprint(disk.Props().Int("diskSizeGB"), disk.Strs("zones"), disk.Str("tags", "cluster"), disk.Str("managedBy")), "8 [2]ours"+vmID)
		r.want(r.remove(azsim.ID(azsim.Disks, "root")), http.StatusConflict, "OperationNotAllowed")

		finish[armcompute.VirtualMachinesClientDeleteResponse](r)(vms.BeginDelete(t.Context(), azsim.Group, "vm", nil))
		equal(t, option+": disks and NICs left", len(r.List(azsim.Disks))+len(r.List(azsim.NICs)), left)
		if left > 0 {
			r.want(r.put(vmID, body), http.StatusConflict, "ConflictingUserInput")
		}
	}
}

func TestInstancesKeepTheModelOfTheirCreation(t *testing.T) {
	r, ctx := start(t, azsim.Options{}), t.Context()
	_, compute := r.sdk()
	sets, instances := compute.NewVirtualMachineScaleSetsClient(), compute.NewVirtualMachineScaleSetVMsClient()
	var events []string
	stop := r.WatchMachines(func(e azsim.MachineEvent) {
		events = append(events, fmt.Sprintf("%s %s %s %s", e.Change, e.Machine.Name, e.Machine.Zone, e.Machine.CustomData))
	})
	put := func(data string, capacity int) {
		body := with(wholeSet(doc{"priority": "Spot", "userData": encoded(data), "osProfile": doc{"customData": encoded(data)}}), doc{"sku": doc{"capacity": capacity}, "tags": doc{"data": data}})
		finish[armcompute.VirtualMachineScaleSetsClientCreateOrUpdateResponse](r)(sets.BeginCreateOrUpdate(ctx, azsim.Group, "set", model[armcompute.VirtualMachineScaleSet](r, body), nil))
	}
	describe := func() (text string) {
		for _, vm := range pages(r, instances.NewListPager(azsim.Group, "set", nil))[0].Value {
			text += fmt.Sprintf("%s:%t:%s ", *vm.InstanceID, *vm.Properties.LatestModelApplied, *vm.Tags["data"])
		}
		return text
	}
	put("old", 1)
	put("old", 2)
	equal(t, "after scaling", describe(), "0:true:old 1:true:old ")
	put("new", 3)
	equal(t, "after a change of model", describe(), "0:false:new 1:false:new 2:true:new ")
	r.stage(lbID, standard(doc{"backendAddressPools": []doc{{"name": "pool"}}}))
	r.join(r.Nodes()[:1], poolID)
	r.join(r.Nodes()[:1])
	equal(t, "after a write of its network", describe(), "0:false:new 1:false:new 2:true:new ")

	for _, id := range []string{setID, setID + "/virtualMachines"} {
		if raw := string(r.get(id).raw); strings.Contains(raw, encoded("new")) || strings.Contains(raw, "simulated") {
			t.Errorf("%s shows what Azure hides: %s", id, raw)
		}
	}
	first, err := instances.Get(ctx, azsim.Group, "set", "0", &armcompute.VirtualMachineScaleSetVMsClientGetOptions{Expand: new(armcompute.InstanceViewTypesUserData)})
	r.must(err)
	equal(t, "user data", *first.Properties.UserData, encoded("old"))
	equal(t, "priority", r.metadata(r.MetadataURLFor("set000000"), "instance?api-version=2021-10-01").body.Str("compute", "priority"), "Spot")

	_, err = sets.BeginDeleteInstances(ctx, azsim.Group, "set", armcompute.VirtualMachineScaleSetVMInstanceRequiredIDs{InstanceIDs: []*string{new("0"), new("9")}}, nil)
	wantRefusal(t, err, http.StatusBadRequest, "InstanceIdsListInstanceIdNotActiveVM")
	finish[armcompute.VirtualMachineScaleSetsClientDeleteInstancesResponse](r)(sets.BeginDeleteInstances(ctx, azsim.Group, "set",
		armcompute.VirtualMachineScaleSetVMInstanceRequiredIDs{InstanceIDs: []*string{new("0"), new("2")}}, nil))
	equal(t, "capacity", r.doc(setID).Int("sku", "capacity"), 1)
	equal(t, "logged deletes", len(r.Calls().Deletes()), 2)
	put("new", 2)
	stop()
	equal(t, "events", strings.Join(events, "\n"), `created set000000 eastus-1 old
created set000001 eastus-2 old
created set000002 eastus-1 new
deleted set000000 eastus-1 old
deleted set000002 eastus-1 new
created set000003 eastus-1 new`)

	r.SetAssumptions(azsim.Assumptions{InstancesKeepTheirTags: true})
	put("newer", 2)
	equal(t, "if instances keep their tags", describe(), "1:false:new 3:false:new ")
}

func TestForwardingFollowsTheWritesThatLand(t *testing.T) {
	r := start(t, azsim.Options{})
	address := r.publicIP("ip")
	r.write(lbID, withRules(rule(6443, nil)))
	natRuleID := azsim.ID(azsim.NATRules, "lb", "ssh")
	r.write(natRuleID, child("ssh", doc{"protocol": "Tcp", "frontendPort": 2222, "backendPort": 22, "frontendIPConfiguration": ref(lbID + "/frontendIPConfigurations/ip")}))
	var seen []string
	stop := r.WatchForwarding(func(f azsim.Forwarding) {
		frontend := f.Frontends[0]
		seen = append(seen, fmt.Sprint(frontend.Address == address, frontend.Rules[0].Backends, frontend.Rules[1].Backends))
	})
	r.write(vmNICID, resource(doc{"ipConfigurations": []doc{child("main", doc{
		"subnet": ref(subnetID), "loadBalancerBackendAddressPools": []doc{ref(poolID)}, "loadBalancerInboundNatRules": []doc{ref(natRuleID)},
	})}}))
	r.write(vmID, wholeVM(nil))
	r.remove(vmID)
	stop()
	equal(t, "backends", strings.Join(seen, ", "), "true [] [], true [10.224.0.4] [10.224.0.4], true [] []")
}

func TestAttestedDocumentsVerify(t *testing.T) {
	r := start(t, azsim.Options{})
	r.scaleSet(azsim.ScaleSet{Name: "set", Count: 2})
	machine := r.Machines()[1]
	ask := func(nonce string) answer {
		return r.metadata(r.MetadataURLFor(machine.Name), "attested/document?api-version=2021-10-01&nonce="+nonce)
	}
	equal(t, "a long nonce", ask("12345678901").status, http.StatusBadRequest)
	der, err := base64.StdEncoding.DecodeString(ask("1234567890").body.Str("signature"))
	r.must(err)
	signed, err := pkcs7.Parse(der)
	r.must(err)
	r.must(signed.Verify())
	signer := signed.GetOnlySigner()
	issuer, err := x509.ParseCertificate(r.get(signer.IssuingCertificateURL[0]).raw)
	r.must(err)
	trust := x509.VerifyOptions{DNSName: "metadata.azure.com", Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	trust.Roots.AppendCertsFromPEM(r.AttestationRootPEM())
	trust.Intermediates.AddCert(issuer)
	_, err = signer.Verify(trust)
	r.must(err)
	content, err := jsondoc.Parse(signed.Content)
	r.must(err)
	equal(t, "content", content.Str("nonce")+content.Str("vmId")+content.Str("subscriptionId"), "1234567890"+machine.VMID+azsim.Subscription)
}

func TestMetadataBySourceAnswersOnlyMachines(t *testing.T) {
	r := start(t, azsim.Options{MetadataBySource: true})
	r.vm(azsim.VM{Name: "vm"})
	paths := []string{"instance?api-version=2021-10-01", "identity/oauth2/token?api-version=2018-02-01&resource=x"}
	for _, path := range paths {
		equal(t, "a stranger's "+path, r.metadata(r.MetadataURL(), path).status, http.StatusNotFound)
	}
	r.must(r.Overwrite(azsim.ID(azsim.NICs, "vm-nic")+"/ipConfigurations/ipconfig1", `{"properties": {"privateIPAddress": "127.0.0.1"}}`))
	for _, path := range paths {
		equal(t, "the machine's "+path, r.metadata(r.MetadataURL(), path).status, http.StatusOK)
	}
}
