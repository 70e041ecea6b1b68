package azure

import (
	"encoding/json"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/authorization/armauthorization/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/msi/armmsi"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/storage/armstorage/v2"

	"github.com/lazuli-k8s/lazuli/deploy"
	"github.com/lazuli-k8s/lazuli/internal/arm"
)

// blobReader is the built-in role Storage Blob Data Reader.
const blobReader = "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1"

func (l *layout) planIdentity(have *armmsi.Identity) (*armmsi.Identity, error) {
	return overlay(have, &armmsi.Identity{Location: location(l, have)}), nil
}

// controllerScopes are the cluster's group, and single resources outside it.
func (l *layout) controllerScopes(routeTable string) []string {
	scopes := []string{l.groupID()}
	for _, id := range []string{l.networkID(), l.securityGroupID(), routeTable} {
		if id != "" && !within(id, l.groupID()) {
			scopes = append(scopes, id)
		}
	}
	return scopes
}

// planRole is the controller's documented role. Each cluster has its own, which can then go with it.
func (l *layout) planRole(have *armauthorization.RoleDefinition, scopes []string) (*armauthorization.RoleDefinition, error) {
	var documented struct {
		Name, Description string
		Actions           []*string
	}
	if err := json.Unmarshal(deploy.AzureRole, &documented); err != nil {
		return nil, err
	}
	// A scope stays, since Azure refuses to drop one that still has an assignment.
	groups := arm.Values(arm.Or(arm.Or(have).Properties).AssignableScopes)
	for _, scope := range scopes {
		if !containsFold(groups, groupOf(scope)) {
			groups = append(groups, groupOf(scope))
		}
	}
	return overlay(have, &armauthorization.RoleDefinition{Properties: &armauthorization.RoleDefinitionProperties{
		RoleName: new(fmt.Sprintf("%s (%s, %s)", documented.Name, l.cluster.Name, l.digits(12))), Description: &documented.Description, RoleType: new("CustomRole"),
		Permissions: []*armauthorization.Permission{{Actions: documented.Actions}}, AssignableScopes: arm.Pointers(groups),
	}}), nil
}

// grant is a role of the control planes' identity.
type grant struct{ role, scope, note string }

func (l *layout) grants(routeTable string) []grant {
	grants := []grant{{blobReader, l.storageAccountID(), "which lets the control planes read their settings"}}
	for _, scope := range l.controllerScopes(routeTable) {
		grants = append(grants, grant{arm.Name(l.roleID("")), scope, "which gives the controller its role on " + describe(scope)})
	}
	return grants
}

// assignment is named after all that it says, since none of that can change.
func (l *layout) assignment(g grant, principal string) goal[armauthorization.RoleAssignment] {
	return goal[armauthorization.RoleAssignment]{
		id: roleAssignments.in(g.scope) + "/" + l.guid(g.role, g.scope, principal), note: g.note,
		plan: func(have *armauthorization.RoleAssignment) (*armauthorization.RoleAssignment, error) {
			if have != nil {
				return nil, nil
			}
			return &armauthorization.RoleAssignment{Properties: &armauthorization.RoleAssignmentProperties{
				RoleDefinitionID: new(roleDefinitions.in("/subscriptions/"+arm.Segment(g.scope, "subscriptions")) + "/" + g.role),
				PrincipalID:      &principal, PrincipalType: new(armauthorization.PrincipalTypeServicePrincipal),
			}}, nil
		},
	}
}

// storageAccount holds the cluster's keys, so nothing in it can be made public.
func (l *layout) storageAccount() *armstorage.Account {
	return &armstorage.Account{
		Location: new(l.azure.Location), Kind: new(armstorage.KindStorageV2), SKU: &armstorage.SKU{Name: new(armstorage.SKUNameStandardLRS)},
		Properties: &armstorage.AccountProperties{
			AllowBlobPublicAccess: new(false), EnableHTTPSTrafficOnly: new(true), MinimumTLSVersion: new(armstorage.MinimumTLSVersionTLS12),
		},
	}
}

func (l *layout) planStorageAccount(have *armstorage.Account) (*armstorage.Account, error) {
	want := l.storageAccount()
	if have != nil {
		// Its owner may choose more redundancy.
		want.Location, want.SKU = nil, nil
	}
	return overlay(have, want), nil
}
