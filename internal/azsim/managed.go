package azsim

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

// ManagedIdentity is an identity of every staged machine that names none of its own.
type ManagedIdentity struct {
	ClientID, ResourceID string
	// System marks the system-assigned one.
	System bool

	principalID string
}

// SetManagedIdentities replaces the machines' identities. At first they are
// SystemClientID, and a user-assigned one with ClientID and IdentityID.
func (s *Server) SetManagedIdentities(identities ...ManagedIdentity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.login.identities = identities
}

// chooseIdentity returns the identity that a query means, or why there is none.
func chooseIdentity(identities []ManagedIdentity, query url.Values) (_ ManagedIdentity, problem string) {
	client, resource := query.Get("client_id"), cmp.Or(query.Get("msi_res_id"), query.Get("mi_res_id"))
	unnamed := client == "" && resource == "" && !query.Has("object_id")
	i := slices.IndexFunc(identities, func(id ManagedIdentity) bool {
		return unnamed && (id.System || len(identities) == 1) ||
			id.principalID != "" && strings.EqualFold(query.Get("object_id"), id.principalID) ||
			client != "" && strings.EqualFold(client, id.ClientID) || resource != "" && strings.EqualFold(resource, id.ResourceID)
	})
	switch {
	case query.Get("resource") == "":
		problem = "Required query variable 'resource' is missing"
	case client != "" && resource != "":
		problem = "Only one of 'client_id', 'object_id' and 'msi_res_id' may be provided"
	case i >= 0:
		return identities[i], ""
	case unnamed && len(identities) > 1:
		problem = "Multiple user assigned identities exist, please specify the clientId / resourceId of the identity in the token request"
	default:
		problem = "Identity not found"
	}
	return ManagedIdentity{}, problem
}

// identitiesOf is called with mu held. machine may be nil.
func (s *Server) identitiesOf(machine *state.Resource) []ManagedIdentity {
	if machine == nil {
		return s.login.identities
	}
	assigned, own := s.cloud.IdentitiesOf(machine)
	if !own {
		return s.login.identities
	}
	var identities []ManagedIdentity
	for _, id := range assigned {
		identities = append(identities, ManagedIdentity{ClientID: id.ClientID, ResourceID: id.ResourceID, System: id.ResourceID == "", principalID: id.PrincipalID})
	}
	return identities
}

// managedIdentityToken is called with mu held.
func (s *Server) managedIdentityToken(x *exchange, machine *state.Resource) reply {
	query := x.URL.Query()
	identity, problem := chooseIdentity(s.identitiesOf(machine), query)
	if problem != "" {
		return oauthError(http.StatusBadRequest, "invalid_request", problem)
	}
	grant := Grant{ClientID: identity.ClientID, PrincipalID: identity.principalID, Tenant: Tenant, Audience: query.Get("resource"), Method: ByManagedIdentity}
	token := doc{"token_type": "Bearer", "access_token": s.login.issue(grant), "client_id": grant.ClientID, "resource": grant.Audience}
	for field, seconds := range map[string]int64{"expires_in": int64(tokenLifetime.Seconds()), "expires_on": time.Now().Add(tokenLifetime).Unix()} {
		if token[field] = strconv.FormatInt(seconds, 10); s.cloud.Assume.NumericTokenExpiry {
			token[field] = seconds
		}
	}
	return ok(token)
}
