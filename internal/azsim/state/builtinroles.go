package state

import "github.com/lazuli-k8s/lazuli/internal/azsim/arm"

// builtInRole is one of Azure's roles, with those of its rights that bear on what is simulated.
type builtInRole struct {
	guid, name string
	Permission
}

func builtInRoles() []builtInRole {
	const containers, blobs = string(arm.BlobContainers), string(arm.Blobs)
	managing := func(actions ...string) Permission {
		return Permission{Actions: append(actions, "Microsoft.Authorization/*/read", "Microsoft.Resources/subscriptions/resourceGroups/read")}
	}
	return []builtInRole{
		{"8e3af657-a8ff-443c-a75c-2fe8c4bcb635", "Owner", Permission{Actions: []string{"*"}}},
		{"b24988ac-6180-42a0-ab88-20f7382dd24c", "Contributor", Permission{
			Actions: []string{"*"}, NotActions: []string{"Microsoft.Authorization/*/Delete", "Microsoft.Authorization/*/Write"},
		}},
		{"acdd72a7-3385-48ef-bd42-f606fba81ae7", "Reader", Permission{Actions: []string{"*/read"}}},
		{"4d97b98b-1d4f-4787-a291-c67834d212e7", "Network Contributor", managing("Microsoft.Network/*")},
		{"17d1049b-9a84-46fb-8f53-869881c3d3ab", "Storage Account Contributor", managing(string(arm.StorageAccounts) + "/*")},
		{"f1a07417-d97a-45cb-824c-7a7467783830", "Managed Identity Operator", managing(string(arm.Identities)+"/read", string(arm.Identities)+"/assign/action")},
		{"7f951dda-4ed3-4680-a7ca-43fe172d538d", "AcrPull", Permission{Actions: []string{"Microsoft.ContainerRegistry/registries/pull/read"}}},
		{"2a2b9908-6ea1-4ae2-8e65-a410df84e7d1", "Storage Blob Data Reader", Permission{Actions: []string{containers + "/read"}, DataActions: []string{blobs + "/read"}}},
		{"ba92f5b4-2d11-453d-a403-e96b0029c9fe", "Storage Blob Data Contributor", Permission{
			Actions:     []string{containers + "/read", containers + "/write", containers + "/delete"},
			DataActions: []string{blobs + "/read", blobs + "/write", blobs + "/delete"},
		}},
		{"b7e6dc6d-f1e8-4753-8033-0f276bb0955b", "Storage Blob Data Owner", Permission{Actions: []string{containers + "/*"}, DataActions: []string{blobs + "/*"}}},
	}
}

// builtInRolesIn returns the built-in roles as a subscription shows them.
func builtInRolesIn(subscription string) []*Resource {
	var roles []*Resource
	for _, role := range builtInRoles() {
		id := arm.ID{Subscription: subscription, Type: arm.RoleDefinitions, Names: []string{role.guid}}
		content := &Content{Doc: doc{"id": id.String(), "name": role.guid, "type": string(id.Type), "properties": doc{
			"roleName": role.name, "type": "BuiltInRole", "assignableScopes": []string{"/"}, "permissions": []doc{role.Doc()},
		}}.Clone()}
		roles = append(roles, &Resource{ID: id, Key: id.Key(), State: Succeeded, Accepted: content, Landed: content})
	}
	return roles
}
