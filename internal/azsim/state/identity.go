package state

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

const (
	principalScope    = "principal"
	userAssignedField = "userAssignedIdentities"
)

var identityName = regexp.MustCompile(`^[a-zA-Z0-9][\w-]{2,127}$`)

func identityKind() kind {
	return kind{
		etags:     noETags,
		immediate: true,
		fill: func(w *write) *arm.Error {
			props := w.body.Props()
			props.Keep(w.old.Props(), "clientId", "principalId")
			if w.old == nil {
				props.Merge(doc{"clientId": w.cloud.GUID(), "principalId": w.cloud.GUID()})
			}
			props["tenantId"] = w.cloud.Tenant
			w.body.Default(doc{"tags": doc{}})
			return nil
		},
		check: func(w *write) *arm.Error {
			if !identityName.MatchString(w.id.Name()) {
				return arm.Guessed("BadRequest", "The identity name '%s' is invalid. It must have 3 to 128 letters, digits, '-' and '_', and begin with a letter or digit.", w.id.Name())
			}
			return nil
		},
		derive: func(c *Cloud, _ *Resource, out doc, form Form) {
			if form != Exact && form != Dumped && c.casing == ComputeUpper {
				out["id"] = strings.Replace(out.Str("id"), "/resourceGroups/", "/resourcegroups/", 1)
			}
		},
		claims: func(content *Content) []claim { return principalClaims(content.Doc.Props()) },
	}
}

func principalClaims(holder doc) []claim {
	if !holder.Has("principalId") {
		return nil
	}
	return []claim{{principalScope, arm.Key(holder.Str("principalId"))}}
}

// fillIdentity completes the identity of a VM or scale set. A PUT's list of
// user-assigned ones replaces the old; in a PATCH, null removes one.
func (w *write) fillIdentity() *arm.Error {
	if !w.Body.Has("identity") {
		w.body.Keep(w.old, "identity")
		return nil
	}
	identity := w.body.Obj("identity")
	types := strings.ToLower(identity.Str("type"))
	if identity == nil || types == "none" {
		w.body.Delete("identity")
		return nil
	}
	identity.Delete("principalId", "tenantId")
	if strings.Contains(types, "systemassigned") {
		identity.Keep(w.old.Obj("identity"), "principalId")
		identity.Default(doc{"principalId": w.cloud.GUID(), "tenantId": w.cloud.Tenant})
	}
	assigned, err := w.userAssigned()
	switch {
	case err != nil:
		return err
	case strings.Contains(types, "userassigned") != (len(assigned) > 0) && !w.cloud.Lenient:
		return badParameter("identity", "The identity type '%s' does not go with %d user-assigned identities.", identity.Str("type"), len(assigned))
	case len(assigned) > 0:
		identity[userAssignedField] = assigned
	default:
		identity.Delete(userAssignedField)
	}
	return nil
}

func (w *write) userAssigned() (doc, *arm.Error) {
	assigned, sent, held := doc{}, w.Body.Obj("identity", userAssignedField), w.old.Obj("identity", userAssignedField)
	if w.Method == http.MethodPatch {
		assigned = held.Clone()
	}
	for _, text := range sent.Keys() {
		for _, other := range assigned.Keys() {
			if oneOf(other, text) {
				assigned.Delete(other)
			}
		}
		if !sent.Has(text) {
			continue
		}
		id, err := arm.Parse(text)
		if err != nil || id.Type != arm.Identities || id.IsList() {
			return nil, arm.Guessed("LinkedInvalidPropertyId", "'%s' is not the ID of a user-assigned identity.", text)
		}
		if err := w.checkLinkedRight(string(arm.Identities)+"/assign/action", id); err != nil {
			return nil, err
		}
		identity := w.cloud.resources[id.Key()]
		if identity == nil {
			return nil, arm.Guessed("FailedIdentityOperation", "The identity operation for resource '%s' failed: identity '%s' was not found.", w.id, text)
		}
		ids := doc{}
		ids.Keep(identity.Accepted.Doc.Props(), "principalId", "clientId")
		assigned[identity.ID.String()] = ids
	}
	return assigned, nil
}

// Identity is a managed identity that a machine can get tokens for.
type Identity struct {
	ClientID, PrincipalID string
	// ResourceID is empty for the system-assigned one.
	ResourceID string
}

// IdentitiesOf returns those of a machine's identities that still exist. own is
// false for a staged machine that names none.
func (c *Cloud) IdentitiesOf(machine *Resource) (identities []Identity, own bool) {
	holder := c.resources[arm.Root(machine.Key)]
	identity := holder.Accepted.Doc.Obj("identity")
	if principal := identity.Str("principalId"); principal != "" {
		identities = append(identities, Identity{ClientID: principal, PrincipalID: principal})
	}
	for _, id := range identity.Obj(userAssignedField).Keys() {
		ids := identity.Obj(userAssignedField, id)
		// One that was deleted and made again under the same name is another.
		if c.claims[claim{principalScope, arm.Key(ids.Str("principalId"))}] != nil {
			identities = append(identities, Identity{ids.Str("clientId"), ids.Str("principalId"), id})
		}
	}
	return identities, identity != nil || !holder.created.IsZero()
}
