package azsim_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/authorization/armauthorization/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/msi/armmsi"
	sdkblob "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
)

func TestRolesThroughTheSDK(t *testing.T) {
	r, ctx := start(t, azsim.Options{}), t.Context()
	identities, factory := sdkClient(r, armmsi.NewUserAssignedIdentitiesClient), sdkClient(r, armauthorization.NewClientFactory)
	roles, assignments := factory.NewRoleDefinitionsClient(), factory.NewRoleAssignmentsClient()
	identity, err := identities.CreateOrUpdate(ctx, azsim.Group, "nodes", armmsi.Identity{Location: new(azsim.Location)}, nil)
	r.must(err)
	principal := *identity.Properties.PrincipalID
	equal(t, "tenant", *identity.Properties.TenantID, azsim.Tenant)
	for _, action := range []string{"*/read", "Microsoft.Network/*"} {
		role, err := roles.CreateOrUpdate(ctx, groupID, firstGUID, model[armauthorization.RoleDefinition](r, customRole("ours", action)), nil)
		r.must(err)
		equal(t, "the role's ID", *role.ID, roleID(subscriptionID, firstGUID))
	}
	assignment, err := assignments.Create(ctx, subnetID, secondGUID, model[armauthorization.RoleAssignmentCreateParameters](r, assigning(firstGUID, principal)), nil)
	r.must(err)
	equal(t, "scope", *assignment.Properties.Scope, subnetID)

	count := func(scope, filter string) int {
		return len(pages(r, assignments.NewListForScopePager(scope, &armauthorization.RoleAssignmentsClientListForScopeOptions{Filter: new(strings.ReplaceAll(filter, " ", "%20"))}))[0].Value)
	}
	equal(t, "beneath the group", count(groupID, "principalId eq '"+principal+"'"), 1)
	equal(t, "of another principal", count(groupID, "principalId eq '"+firstGUID+"'"), 0)
	equal(t, "at the group", count(groupID, "atScope()"), 0)
	equal(t, "beside the scope", count(nsgID, ""), 0)
	found := pages(r, roles.NewListPager(groupID, &armauthorization.RoleDefinitionsClientListOptions{Filter: new("roleName eq 'Reader'")}))[0].Value
	equal(t, "a built-in role by name", *found[0].Name, readerRole)

	_, err = identities.Delete(ctx, azsim.Group, "nodes", nil)
	r.must(err)
	_, err = roles.Delete(ctx, groupID, firstGUID, nil)
	wantRefusal(t, err, http.StatusConflict, "RoleDefinitionHasAssignments")
	for range 2 {
		_, err = assignments.DeleteByID(ctx, *assignment.ID, nil)
		r.must(err)
		_, err = roles.Delete(ctx, groupID, firstGUID, nil)
		r.must(err)
	}
	_, err = roles.Get(ctx, groupID, firstGUID, nil)
	wantRefusal(t, err, http.StatusNotFound, "RoleDefinitionDoesNotExist")
	_, err = assignments.Get(ctx, subnetID, secondGUID, nil)
	wantRefusal(t, err, http.StatusNotFound, "RoleAssignmentNotFound")
}

func TestRolesThatAzureRefuses(t *testing.T) {
	r := start(t, azsim.Options{})
	r.write(roleID(groupID, firstGUID), customRole("ours", "*/read"))
	ours := assigning(firstGUID, azsim.PrincipalID)
	r.write(assignmentID(groupID, firstGUID), ours)
	for _, c := range []struct {
		code, id string
		body     doc
	}{
		{"RoleDefinitionWithSameNameExists", roleID(groupID, secondGUID), customRole("OURS", "*")},
		{"RoleDefinitionIdAlreadyExists", roleID(groupID, readerRole), customRole("new", "*")},
		{"InvalidRoleDefinitionId", roleID(groupID, "name"), customRole("new", "*")},
		{"InvalidAssignableScopes", roleID(subscriptionID, secondGUID), customRole("new", "*")},
		{"InvalidActionOrNotAction", roleID(groupID, secondGUID), customRole("new", "Microsoft.Network/loadBalancers/get")},
		{"InvalidActionOrNotAction", roleID(groupID, secondGUID), customRole("new", string(azsim.Blobs)+"/read")},
		{"RoleAssignmentExists", assignmentID(groupID, secondGUID), ours},
		{"RoleAssignmentUpdateNotPermitted", assignmentID(groupID, firstGUID), assigning(readerRole, azsim.PrincipalID)},
		{"RoleAssignmentUpdateNotPermitted", assignmentID(nsgID, firstGUID), ours},
		{"InvalidRoleAssignmentId", assignmentID(groupID, "name"), ours},
		{"RoleDefinitionDoesNotExist", assignmentID(groupID, secondGUID), assigning(secondGUID, azsim.PrincipalID)},
		{"RoleAssignmentScopeNotAssignableToRoleDefinition", assignmentID(subscriptionID, secondGUID), ours},
		{"ResourceNotFound", assignmentID(ipID, secondGUID), ours},
		{"PrincipalNotFound", assignmentID(groupID, secondGUID), assigning(readerRole, secondGUID)},
	} {
		equal(t, c.id, r.put(c.id, c.body).code(), c.code)
	}
}

func TestTheDirectoryLags(t *testing.T) {
	r := start(t, azsim.Options{PrincipalDelay: time.Hour, RightsDelay: time.Hour})
	body, id := assigning(readerRole, r.machineWithIdentity()), assignmentID(groupID, firstGUID)
	r.want(r.put(id, body), http.StatusBadRequest, "PrincipalNotFound")
	r.SetAssumptions(azsim.Assumptions{PrincipalTypeSkipsLookup: true})
	r.write(id, body)
	r.want(r.as("vm").get(nsgID), http.StatusForbidden, "AuthorizationFailed")

	r.SetAssumptions(azsim.Assumptions{})
	r.SetProfile(azsim.Instant().Faster(float64(time.Hour)))
	r.write(assignmentID(nsgID, secondGUID), body)
	r.want(r.as("vm").get(tableID), http.StatusOK, "")
}

func TestAMachineHasOnlyTheRightsOfItsIdentity(t *testing.T) {
	r := start(t, azsim.Options{})
	principal := r.machineWithIdentity()
	r.write(setID, wholeSet(nil))
	equal(t, "a token without an identity", r.tokenOf("set000000", r.URL()).body.Str("error_description"), "Identity not found")
	equal(t, "a token of no machine", r.tokenOf("gone", r.URL()).status, http.StatusNotFound)
	machine := r.as("vm")
	machine.want(machine.get(nsgID), http.StatusForbidden, "AuthorizationFailed")

	actions := []string{"Microsoft.Network/*/read", "Microsoft.Compute/virtualMachineScaleSets/write"}
	grant := func(action string) {
		actions = append(actions, action)
		r.write(roleID(groupID, firstGUID), customRole("ours", actions...))
	}
	grant("Microsoft.Network/routeTables/write")
	r.write(assignmentID(groupID, firstGUID), assigning(firstGUID, principal))
	machine.want(machine.get(nsgID), http.StatusOK, "")
	machine.want(machine.remove(tableID), http.StatusForbidden, "AuthorizationFailed")
	machine.want(machine.get(azsim.IDIn("other", azsim.SecurityGroups, "nsg")), http.StatusForbidden, "AuthorizationFailed")
	for _, linked := range []string{"Microsoft.Network/virtualNetworks/subnets/join/action", "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action"} {
		refusal := machine.want(machine.put(setID, usingIdentity(wholeSet(nil))), http.StatusForbidden, "LinkedAuthorizationFailed")
		equal(t, "names "+linked, strings.Contains(string(refusal.raw), linked), true)
		grant(linked)
	}
	machine.write(setID, usingIdentity(wholeSet(nil)))
	r.want(r.as("set000001").get(nsgID), http.StatusOK, "")
	equal(t, "the logged caller", r.Calls().Of(azsim.ScaleSets).Writes()[1].Caller.PrincipalID, principal)

	r.remove(identityID)
	r.write(identityID, resource(nil))
	equal(t, "a token of an identity that was made again", r.tokenOf("vm", r.URL()).status, http.StatusBadRequest)
}

func TestApplicationSecurityGroupsHaveJoinRightsOfTheirOwn(t *testing.T) {
	r, id := start(t, azsim.Options{}), azsim.ID(azsim.ApplicationSecurityGroups, "web")
	r.write(id, resource(nil))
	rule := securityRule(500, doc{"destinationAddressPrefix": nil, "destinationApplicationSecurityGroups": []doc{ref(id)}})
	nic := resource(doc{"ipConfigurations": []doc{child("main", doc{"subnet": ref(subnetID), "applicationSecurityGroups": []doc{ref(id)}})}})
	for right, want := range map[string]string{"join": "403 403", "joinNetworkSecurityRule": "200 403", "joinIpConfiguration": "403 201"} {
		r.SetRole([]string{"*/write", string(azsim.Subnets) + "/join/action", string(azsim.ApplicationSecurityGroups) + "/" + right + "/action"})
		equal(t, right, fmt.Sprint(r.put(nsgID, securityGroup(rule)).status, r.put(vmNICID, nic).status), want)
	}
}

// machineCredential asks a machine's instance metadata for tokens.
type machineCredential struct{ *rig }

func (c machineCredential) GetToken(_ context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token := c.tokenOf("vm", strings.TrimSuffix(options.Scopes[0], ".default")).body.Str("access_token")
	return azcore.AccessToken{Token: token, ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func TestAPrivateBlob(t *testing.T) {
	r, ctx := start(t, azsim.Options{ReachableBlobs: true}), t.Context()
	accountID := azsim.ID(azsim.StorageAccounts, "boot")
	r.write(accountID, with(resource(nil), doc{"kind": "StorageV2", "sku": doc{"name": "Standard_LRS"}}))
	address, options := r.get(accountID).body.Props().Str("primaryEndpoints", "blob")+"files", &container.ClientOptions{ClientOptions: r.clientOptions()}
	key, err := container.NewSharedKeyCredential("boot", r.AccountKey("boot"))
	r.must(err)
	files, err := container.NewClientWithSharedKeyCredential(address, key, options)
	r.must(err)
	const name = "v1/Bundle.json"
	upload := func(text string, conditions sdkblob.ModifiedAccessConditions) (*azcore.ETag, error) {
		answer, err := files.NewBlockBlobClient(name).Upload(ctx, streaming.NopCloser(strings.NewReader(text)),
			&blockblob.UploadOptions{AccessConditions: &sdkblob.AccessConditions{ModifiedAccessConditions: &conditions}})
		return answer.ETag, err
	}
	onlyNew := sdkblob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	_, err = upload("first", onlyNew)
	wantRefusal(t, err, http.StatusNotFound, "ContainerNotFound")
	_, err = files.Create(ctx, &container.CreateOptions{Access: new(container.PublicAccessTypeBlob)})
	wantRefusal(t, err, http.StatusConflict, "PublicAccessNotPermitted")
	_, err = files.Create(ctx, nil)
	r.must(err)
	_, err = files.Create(ctx, nil)
	wantRefusal(t, err, http.StatusConflict, "ContainerAlreadyExists")
	etag, err := upload("first", onlyNew)
	r.must(err)
	_, err = upload("second", onlyNew)
	wantRefusal(t, err, http.StatusConflict, "BlobAlreadyExists")
	_, err = upload("second", sdkblob.ModifiedAccessConditions{IfMatch: etag})
	r.must(err)
	_, err = upload("third", sdkblob.ModifiedAccessConditions{IfMatch: etag})
	wantRefusal(t, err, http.StatusPreconditionFailed, "ConditionNotMet")
	r.Inject(azsim.Fault{Type: azsim.Blobs, Times: 1, Effect: azsim.FailOperation("InternalError")})
	_, err = upload("fourth", sdkblob.ModifiedAccessConditions{})
	wantRefusal(t, err, http.StatusInternalServerError, "InternalError")
	_, otherCase := r.Blob("boot", "files", strings.ToLower(name))
	equal(t, "found in another case", otherCase, false)

	withToken := func(credential azcore.TokenCredential) *sdkblob.Client {
		client, err := container.NewClient(address, credential, options)
		r.must(err)
		return client.NewBlobClient(name)
	}
	principal, machine := r.machineWithIdentity(), withToken(machineCredential{r})
	for _, client := range []*sdkblob.Client{machine, withToken(r.credential("adfs", azsim.ClientSecret))} {
		_, err = client.DownloadStream(ctx, nil)
		wantRefusal(t, err, http.StatusForbidden, "AuthorizationPermissionMismatch")
	}
	equal(t, "with a token for Resource Manager", r.get(address+"/"+name).status, http.StatusUnauthorized)
	equal(t, "anonymously", r.do(http.MethodGet, address+"/"+name, nil, "Authorization", "").status, http.StatusConflict)
	r.write(assignmentID(accountID, firstGUID), assigning(blobReaderRole, principal))
	for want, part := range map[string]sdkblob.HTTPRange{"second": {}, "eco": {Offset: 1, Count: 3}} {
		download, err := machine.DownloadStream(ctx, &sdkblob.DownloadStreamOptions{Range: part})
		r.must(err)
		content, err := io.ReadAll(download.Body)
		r.must(err)
		r.must(download.Body.Close())
		equal(t, "content", string(content), want)
	}
	_, err = machine.Delete(ctx, nil)
	wantRefusal(t, err, http.StatusForbidden, "AuthorizationPermissionMismatch")
	_, err = files.NewBlobClient(name).Delete(ctx, nil)
	r.must(err)
	_, err = machine.GetProperties(ctx, nil)
	wantRefusal(t, err, http.StatusNotFound, "BlobNotFound")

	r.remove(accountID)
	equal(t, "left of the account", len(r.List(azsim.BlobContainers))+len(r.List(azsim.RoleAssignments)), 0)
}
