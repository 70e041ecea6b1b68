package azsim_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"golang.org/x/crypto/ssh"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
)

const (
	readerRole     = "acdd72a7-3385-48ef-bd42-f606fba81ae7"
	blobReaderRole = "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1"
	firstGUID      = "11111111-1111-1111-1111-111111111111"
	secondGUID     = "22222222-2222-2222-2222-222222222222"
	subscriptionID = "/subscriptions/" + azsim.Subscription
)

var (
	groupID    = azsim.ID(azsim.ResourceGroups)
	vmID       = azsim.ID(azsim.VMs, "vm")
	vmNICID    = azsim.ID(azsim.NICs, "nic")
	identityID = azsim.ID(azsim.Identities, "nodes")
	gatewayID  = azsim.ID(azsim.NATGateways, "nat")
)

// sdkClient makes a client, or a factory of them, that belongs to the subscription.
func sdkClient[T any](r *rig, build func(string, azcore.TokenCredential, *arm.ClientOptions) (T, error)) T {
	r.t.Helper()
	client, err := build(azsim.Subscription, r.credential("adfs", azsim.ClientSecret), &arm.ClientOptions{ClientOptions: r.clientOptions()})
	r.must(err)
	return client
}

func wantRefusal(tb testing.TB, err error, status int, code string) {
	tb.Helper()
	if got, isAnswer := errors.AsType[*azcore.ResponseError](err); !isAnswer || got.StatusCode != status || got.ErrorCode != code {
		tb.Errorf("got %v, want %d %s", err, status, code)
	}
}

func (r *rig) remove(id string) answer {
	r.t.Helper()
	return r.do(http.MethodDelete, id, nil)
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func loginWithKey(seed byte, path string) doc {
	key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(append(make([]byte, ed25519.SeedSize-1), seed)).Public())
	return doc{"linuxConfiguration": doc{
		"disablePasswordAuthentication": true, "ssh": doc{"publicKeys": []doc{{"path": path, "keyData": string(ssh.MarshalAuthorizedKey(key))}}},
	}}
}

const keyPath = "/home/azureuser/.ssh/authorized_keys"

func machineProfile(names doc) doc {
	return doc{
		"osProfile": with(loginWithKey(1, keyPath), with(names, doc{"adminUsername": "azureuser", "customData": encoded("first")})),
		"storageProfile": doc{
			"imageReference": doc{"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest"},
			"osDisk":         doc{"createOption": "FromImage", "managedDisk": doc{"storageAccountType": "Premium_LRS"}},
		},
	}
}

func plainNIC() doc {
	return doc{"primary": true, "ipConfigurations": []doc{child("main", doc{"subnet": ref(subnetID)})}}
}

// wholeVM is a VM as a client must send it, on the NIC vmNICID.
func wholeVM(changes doc) doc {
	props := with(machineProfile(doc{"computerName": "vm"}), doc{
		"hardwareProfile": doc{"vmSize": "Standard_D2s_v5"}, "networkProfile": doc{"networkInterfaces": []doc{ref(vmNICID)}},
	})
	return resource(with(props, changes))
}

// wholeSet is a scale set of two as a client must send it. changes go into its profile.
func wholeSet(changes doc) doc {
	profile := with(machineProfile(doc{"computerNamePrefix": "set"}), doc{"networkProfile": doc{"networkInterfaceConfigurations": []doc{child("nic", plainNIC())}}})
	return with(resource(doc{"upgradePolicy": doc{"mode": "Manual"}, "virtualMachineProfile": with(profile, changes)}),
		doc{"sku": doc{"name": "Standard_D2s_v5", "capacity": 2}, "zones": []string{"1", "2"}})
}

func usingIdentity(machine doc) doc {
	return with(machine, doc{"identity": doc{"type": "UserAssigned", "userAssignedIdentities": doc{identityID: doc{}}}})
}

// machineWithIdentity creates the VM "vm" with the identity "nodes", and returns that one's principal.
func (r *rig) machineWithIdentity() string {
	r.t.Helper()
	principal := r.write(identityID, resource(nil)).body.Props().Str("principalId")
	r.write(vmNICID, resource(plainNIC()))
	r.write(vmID, usingIdentity(wholeVM(nil)))
	return principal
}

func (r *rig) tokenOf(node, audience string) answer {
	r.t.Helper()
	return r.metadata(r.MetadataURLFor(node), "identity/oauth2/token?api-version=2018-02-01&resource="+url.QueryEscape(audience))
}

// as returns a rig that calls Resource Manager with a machine's identity.
func (r *rig) as(node string) *rig {
	r.t.Helper()
	return &rig{Server: r.Server, t: r.t, token: r.want(r.tokenOf(node, r.URL()), http.StatusOK, "").body.Str("access_token")}
}

func roleID(scope, guid string) string {
	return scope + "/providers/" + string(azsim.RoleDefinitions) + "/" + guid
}

func assignmentID(scope, guid string) string {
	return scope + "/providers/" + string(azsim.RoleAssignments) + "/" + guid
}

func customRole(name string, actions ...string) doc {
	return doc{"properties": doc{"roleName": name, "assignableScopes": []string{groupID}, "permissions": []doc{{"actions": actions}}}}
}

func assigning(role, principal string) doc {
	return doc{"properties": doc{"roleDefinitionId": roleID(subscriptionID, role), "principalId": principal, "principalType": "ServicePrincipal"}}
}
