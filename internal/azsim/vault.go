package azsim

import (
	"net/http"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// SetVaultSecret stores a secret in the key vault of Tenant, whose address is URL.
func (s *Server) SetVaultSecret(name, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.login.vault[strings.ToLower(name)] = value
}

func (s *Server) readVaultSecret(x *exchange, name string) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	base := "https://" + x.Host
	// Its own audience keeps a token for Resource Manager from opening the vault.
	audience := base + "/vault"
	grant, err := s.login.check(x.Header.Get("Authorization"), audience)
	if err != nil || grant.Tenant != Tenant {
		x.header.Set("WWW-Authenticate", `Bearer authorization="`+base+"/"+Tenant+`", resource="`+audience+`"`)
		return refused(arm.Errorf(http.StatusUnauthorized, "Unauthorized", "AKV10000: Request is missing a valid Bearer token."))
	}
	x.call.Caller = grant
	value, found := s.login.vault[strings.ToLower(name)]
	switch {
	case !s.rightsOf(grant).allow("Microsoft.KeyVault/vaults/secrets/getSecret/action", anyScope):
		return refused(arm.Errorf(http.StatusForbidden, "Forbidden", "Caller is not authorized to perform action on resource."))
	case !found:
		return refused(arm.Errorf(http.StatusNotFound, "SecretNotFound", "A secret with (name/id) %s was not found in this key vault.", name))
	}
	return ok(doc{"id": base + "/secrets/" + name + "/1", "value": value, "attributes": doc{"enabled": true}})
}
