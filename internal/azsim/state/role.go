package state

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
)

// Role definitions and role assignments.

const (
	roleScope     = "role"
	roleNameScope = "role name"
)

var (
	guid       = regexp.MustCompile(`(?i)^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	roleInID   = regexp.MustCompile(`(?i)/providers/Microsoft\.Authorization/roleDefinitions/([^/]+)$`)
	actionName = regexp.MustCompile(`(?i)^(\*|(\*|[a-z]+\.[a-z.]+)(/[\w.*]+)*/(\*|read|write|delete|action))$`)
)

// Permission is an entry of a role. The Not lists take nothing from other entries.
type Permission struct{ Actions, NotActions, DataActions, NotDataActions []string }

// Doc is the permission as Azure shows it.
func (p Permission) Doc() jsondoc.Doc {
	return doc{"actions": p.Actions, "notActions": p.NotActions, "dataActions": p.DataActions, "notDataActions": p.NotDataActions}.Clone()
}

func permissionsOf(role doc) []Permission {
	var permissions []Permission
	for _, p := range role.Props().Objs("permissions") {
		permissions = append(permissions, Permission{p.Strs("actions"), p.Strs("notActions"), p.Strs("dataActions"), p.Strs("notDataActions")})
	}
	return permissions
}

// Right is a permission at a scope, and on all beneath it.
type Right struct {
	Scope string
	Permission
}

// RightsOf returns what the role assignments that have taken effect give a principal.
func (c *Cloud) RightsOf(principal string) []Right {
	var rights []Right
	for _, r := range c.OfType(arm.RoleAssignments) {
		props := r.Accepted.Doc.Props()
		if !oneOf(principal, props.Str("principalId")) || r.Landed == nil || c.youngerThan(r, c.RightsDelay) {
			continue
		}
		if role := c.role(r.ID.Subscription, roleOf(props)); role != nil {
			for _, permission := range permissionsOf(role.Accepted.Doc) {
				rights = append(rights, Right{r.ID.Scope(), permission})
			}
		}
	}
	return rights
}

// role returns the custom or built-in role with a GUID, or nil.
func (c *Cloud) role(subscription, name string) *Resource {
	for _, role := range builtInRolesIn(subscription) {
		if oneOf(name, role.ID.Name()) {
			return role
		}
	}
	return c.claims[claim{roleScope, arm.Key(name)}]
}

// roleOf returns the GUID of an assignment's role, or "".
func roleOf(assignment doc) string {
	if match := roleInID.FindStringSubmatch(assignment.Str("roleDefinitionId")); match != nil {
		return arm.Key(match[1])
	}
	return ""
}

// encloses reports whether the scope inner is outer or lies beneath it.
func encloses(outer, inner string) bool {
	return strings.HasPrefix(arm.Key(inner)+"/", strings.TrimSuffix(arm.Key(outer), "/")+"/")
}

func assignableAt(role doc, scope string) bool {
	return slices.ContainsFunc(role.Props().Strs("assignableScopes"), func(outer string) bool { return encloses(outer, scope) })
}

func roleDefinitionKind() kind {
	return kind{
		etags:     noETags,
		immediate: true,
		fill: func(w *write) *arm.Error {
			var permissions []doc
			for _, permission := range permissionsOf(w.body) {
				permissions = append(permissions, permission.Doc())
			}
			w.body.Props().Merge(doc{"type": "CustomRole", "permissions": permissions})
			w.fillCreatedOn()
			return nil
		},
		check: func(w *write) *arm.Error {
			return firstError(w.checkRoleName, w.checkAssignableScopes, w.checkPermissions)
		},
		checkDelete: func(c *Cloud, role *Resource) *arm.Error {
			if users := c.assignmentsOf(role.ID.Name()); len(users) > 0 {
				return arm.Guessed("RoleDefinitionHasAssignments", "Role %s cannot be deleted while assignment %s refers to it.", role.ID.Name(), users[0].ID).WithStatus(http.StatusConflict)
			}
			return nil
		},
		claims: func(content *Content) []claim {
			return []claim{{roleScope, arm.Key(content.Doc.Str("name"))}, {roleNameScope, arm.Key(content.Doc.Props().Str("roleName"))}}
		},
	}
}

func (w *write) fillCreatedOn() {
	w.body.Props().Keep(w.old.Props(), "createdOn")
	w.body.Props().Default(doc{"createdOn": w.cloud.timestamp()})
}

func (c *Cloud) assignmentsOf(role string) []*Resource {
	return slices.DeleteFunc(slices.Clone(c.OfType(arm.RoleAssignments)), func(r *Resource) bool { return roleOf(r.Accepted.Doc.Props()) != arm.Key(role) })
}

func (w *write) checkRoleName() *arm.Error {
	name := w.body.Props().Str("roleName")
	holder := w.cloud.claims[claim{roleNameScope, arm.Key(name)}]
	switch {
	case !guid.MatchString(w.id.Name()):
		return arm.Guessed("InvalidRoleDefinitionId", "The role definition ID '%s' is not valid. It must be a GUID.", w.id.Name())
	case w.cloud.role(w.id.Subscription, w.id.Name()) != w.existing:
		return arm.Guessed("RoleDefinitionIdAlreadyExists", "Role %s is built in, or belongs to another subscription.", w.id.Name()).WithStatus(http.StatusConflict)
	case name == "" || len(name) > 512:
		return arm.Guessed("InvalidRoleDefinitionName", "A role needs a roleName of 1 to 512 characters.")
	case holder != nil && holder != w.existing, slices.ContainsFunc(builtInRoles(), func(role builtInRole) bool { return oneOf(name, role.name) }):
		return arm.Errorf(http.StatusConflict, "RoleDefinitionWithSameNameExists", "A role named '%s' already exists in this directory.", name)
	}
	return nil
}

func (w *write) checkAssignableScopes() *arm.Error {
	scopes := w.body.Props().Strs("assignableScopes")
	if !assignableAt(w.body, w.ID.Scope()) {
		return arm.Guessed("InvalidAssignableScopes", "The scope %s of the request is not among the assignable scopes %v.", w.ID.Scope(), scopes)
	}
	for _, scope := range scopes {
		id, err := arm.Parse(scope + "/providers/" + string(arm.RoleDefinitions))
		if err != nil || strings.Contains(scope, "*") {
			return arm.Guessed("InvalidAssignableScopes", "'%s' is not the ID of a subscription, resource group or resource.", scope)
		}
		if err := w.checkLinkedRight(string(arm.RoleDefinitions)+"/write", id); err != nil {
			return err
		}
	}
	for _, assignment := range w.cloud.assignmentsOf(w.id.Name()) {
		if !assignableAt(w.body, assignment.ID.Scope()) {
			return arm.Guessed("RoleScopeBeingRemovedContainsAssignments", "Assignment %s lies in a scope that is being removed.", assignment.ID)
		}
	}
	return nil
}

func (w *write) checkPermissions() *arm.Error {
	permissions := permissionsOf(w.body)
	if len(permissions) == 0 {
		return arm.Guessed("MissingPermissions", "Role '%s' has no permissions.", w.body.Props().Str("roleName"))
	}
	onBlobs := func(action string) bool { return encloses(string(arm.Blobs), action) }
	for _, p := range permissions {
		for _, action := range slices.Concat(p.Actions, p.NotActions) {
			if !actionName.MatchString(action) || onBlobs(action) {
				return arm.Guessed("InvalidActionOrNotAction", "'%s' does not match any of the actions supported by the providers.", action)
			}
		}
		for _, action := range slices.Concat(p.DataActions, p.NotDataActions) {
			if !actionName.MatchString(action) || encloses(string(arm.Network), action) {
				return arm.Guessed("InvalidDataActionOrNotDataAction", "'%s' does not match any of the data actions supported by the providers.", action)
			}
		}
	}
	return nil
}

func roleAssignmentKind() kind {
	return kind{
		etags:     noETags,
		immediate: true,
		fill: func(w *write) *arm.Error {
			props := w.body.Props()
			if role := roleOf(props); role != "" {
				props["roleDefinitionId"] = arm.ID{Subscription: w.id.Subscription, Type: arm.RoleDefinitions, Names: []string{role}}.String()
			}
			props["scope"] = w.id.Scope()
			props.Default(doc{"principalType": servicePrincipal})
			w.fillCreatedOn()
			return nil
		},
		check: func(w *write) *arm.Error {
			return firstError(w.checkAssignedRole, w.checkAssignmentIsNew, w.checkPrincipal)
		},
	}
}

const servicePrincipal = "ServicePrincipal"

func (w *write) checkAssignedRole() *arm.Error {
	props := w.body.Props()
	switch role := w.cloud.role(w.id.Subscription, roleOf(props)); {
	case !guid.MatchString(w.id.Name()):
		return arm.Guessed("InvalidRoleAssignmentId", "The role assignment ID '%s' is not valid. It must be a GUID.", w.id.Name())
	case role == nil:
		return arm.Invalid("RoleDefinitionDoesNotExist", "The specified role definition with ID '%s' does not exist.", props.Str("roleDefinitionId"))
	case !assignableAt(role.Accepted.Doc, w.id.Scope()):
		return arm.Guessed("RoleAssignmentScopeNotAssignableToRoleDefinition", "The role %s is not available for assignment at the requested scope.", role.Accepted.Doc.Props().Str("roleName"))
	}
	return nil
}

// checkAssignmentIsNew allows one assignment of a role to a principal at a scope, and a name only once in the directory.
func (w *write) checkAssignmentIsNew() *arm.Error {
	props := w.body.Props()
	for _, other := range w.cloud.OfType(arm.RoleAssignments) {
		was := other.Accepted.Doc.Props()
		same := roleOf(was) == roleOf(props) && oneOf(was.Str("principalId"), props.Str("principalId")) && oneOf(other.ID.Scope(), w.id.Scope())
		switch sameName := oneOf(other.ID.Name(), w.id.Name()); {
		case sameName && !same:
			return arm.Invalid("RoleAssignmentUpdateNotPermitted", "The principal, role and scope of assignment %s cannot be updated.", other.ID)
		case same && !sameName:
			return arm.Errorf(http.StatusConflict, "RoleAssignmentExists", "The role assignment already exists, as %s.", other.ID.Name())
		}
	}
	return nil
}

func (w *write) checkPrincipal() *arm.Error {
	c, principal, sentType := w.cloud, w.body.Props().Str("principalId"), w.Body.Props().Str("principalType")
	holder := c.claims[claim{principalScope, arm.Key(principal)}]
	known := holder != nil && !c.youngerThan(holder, c.PrincipalDelay) || oneOf(principal, c.ClientPrincipal)
	switch {
	case !guid.MatchString(principal):
		return arm.Guessed("InvalidPrincipalId", "The principal ID '%s' is not valid. It must be a GUID.", principal)
	case known && !oneOf(sentType, "", servicePrincipal):
		return arm.Guessed("UnmatchedPrincipalType", "Principal %s has the type %s, not %s.", principal, servicePrincipal, sentType)
	case !known && (sentType == "" || !c.Assume.PrincipalTypeSkipsLookup):
		return arm.Invalid("PrincipalNotFound", "Principal %s does not exist in the directory %s. A new one may not have been replicated yet.", principal, c.Tenant)
	}
	return nil
}

// removeAssignmentsOn removes the assignments whose scope has gone with a resource.
func (c *Cloud) removeAssignmentsOn(r *Resource) {
	if r.ID.Type == arm.RoleAssignments {
		return
	}
	for _, assignment := range slices.Clone(c.OfType(arm.RoleAssignments)) {
		if encloses(r.Key, assignment.Key) {
			c.remove(assignment)
		}
	}
}

// checkScope refuses a call on roles whose scope is missing.
func (c *Cloud) checkScope(id arm.ID) *arm.Error {
	scope, err := arm.Parse(id.Scope())
	if err != nil {
		return nil //nolint:nilerr // Only a subscription has no ID of a resource, and every one exists.
	}
	if _, modelled := kinds[scope.Ancestor(1).Type]; !modelled {
		return nil // Such as a container registry.
	}
	_, _, missing := c.find(scope)
	return missing
}

// RoleFilter selects among roles or assignments. Empty fields match everything.
type RoleFilter struct {
	RoleName, RoleType, Principal string
	// AtScope leaves out the assignments beneath the scope.
	AtScope bool
}

// listRoles returns the roles that can be assigned at a scope, or the assignments above, at and beneath it.
func (c *Cloud) listRoles(list arm.ID, f RoleFilter) Page {
	candidates, scope := c.OfType(list.Type), list.Scope()
	if list.Type == arm.RoleDefinitions {
		candidates = slices.Concat(builtInRolesIn(list.Subscription), candidates)
	}
	var page Page
	for _, r := range candidates {
		props := r.Accepted.Doc.Props()
		fits := func(wanted, field string) bool { return wanted == "" || oneOf(wanted, props.Str(field)) }
		inScope := assignableAt(r.Accepted.Doc, scope)
		if list.Type == arm.RoleAssignments {
			inScope = encloses(r.ID.Scope(), scope) || !f.AtScope && encloses(scope, r.ID.Scope())
		}
		if inScope && fits(f.RoleName, "roleName") && fits(f.RoleType, "type") && fits(f.Principal, "principalId") {
			page.Items = append(page.Items, c.Render(r, Plain))
		}
	}
	return page
}
