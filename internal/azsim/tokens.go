package azsim

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

const (
	tokenLifetime   = time.Hour
	auxiliaryHeader = "X-Ms-Authorization-Auxiliary"
)

// LoginMethod is how a client proved who it is.
type LoginMethod string

// The ways to get a token.
const (
	BySecret          LoginMethod = "secret"
	ByCertificate     LoginMethod = "certificate"
	ByFederatedToken  LoginMethod = "federated token"
	ByManagedIdentity LoginMethod = "managed identity"
)

// Grant is what a token says.
type Grant struct {
	ClientID string `json:"clientId"`
	Tenant   string `json:"tenant"`
	// PrincipalID is set for an identity that is a resource, which has only the rights of its role assignments.
	PrincipalID string `json:"principalId,omitempty"`
	// Audience has no trailing slash.
	Audience string `json:"audience"`
	// Method is empty for a token that a test took from Token or TokenIn.
	Method LoginMethod `json:"method,omitempty"`
}

type issued struct {
	Grant
	expires time.Time
}

// login is the directory. All of its clients have the same rights.
type login struct {
	secret string
	// certificates and subjects are by client ID.
	certificates map[string][]*x509.Certificate
	subjects     map[string][]string
	issuerKey    []byte
	identities   []ManagedIdentity
	vault        map[string]string
	tokens       map[string]issued
	rights       rights
}

func newLogin() login {
	return login{
		secret: ClientSecret, certificates: map[string][]*x509.Certificate{}, subjects: map[string][]string{}, issuerKey: []byte(rand.Text()),
		identities: []ManagedIdentity{{ClientID: SystemClientID, System: true}, {ClientID: ClientID, ResourceID: IdentityID}},
		vault:      map[string]string{}, tokens: map[string]issued{},
		rights: rights{{Permission: state.Permission{Actions: []string{"*"}}}},
	}
}

func (l *login) knowsClient(id string) bool {
	_, hasCertificates := l.certificates[id]
	return id == ClientID || hasCertificates || len(l.subjects[id]) > 0
}

func (l *login) issue(grant Grant) string {
	grant.Audience = strings.TrimRight(grant.Audience, "/")
	expires, encode := time.Now().Add(tokenLifetime), base64.RawURLEncoding.EncodeToString
	// A client may read its own claims. The simulator goes by its record, so the signature is only random.
	claims := doc{"aud": grant.Audience, "tid": grant.Tenant, "appid": grant.ClientID, "oid": cmp.Or(grant.PrincipalID, PrincipalID), "idtyp": "app", "exp": expires.Unix()}
	token := encode(doc{"typ": "JWT", "alg": "RS256"}.JSON()) + "." + encode(claims.JSON()) + "." + encode([]byte(rand.Text()))
	l.tokens[token] = issued{grant, expires}
	return token
}

// ExpireTokens makes every token issued so far get 401.
func (s *Server) ExpireTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for token, was := range s.login.tokens {
		s.login.tokens[token] = issued{Grant: was.Grant}
	}
}

// Token returns a new bearer token for Resource Manager, for calls made without a credential library.
func (s *Server) Token() string { return s.TokenIn(Tenant) }

// TokenIn is Token for any tenant.
func (s *Server) TokenIn(tenant string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.login.issue(Grant{ClientID: ClientID, Tenant: tenant, Audience: s.url})
}

// Grant tells what a token was issued for, and whether it is valid now.
func (s *Server) Grant(token string) (Grant, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.login.tokens[token]
	return found.Grant, time.Now().Before(found.expires)
}

// check reads a header that should hold a valid token for the audience.
func (l *login) check(header, audience string) (Grant, *arm.Error) {
	token, sent := strings.CutPrefix(strings.TrimSpace(header), "Bearer ")
	found, known := l.tokens[token]
	switch {
	case !sent:
		return Grant{}, unauthorized("AuthenticationFailed", "Authentication failed. The 'Authorization' header is missing.")
	case !known:
		return Grant{}, unauthorized("InvalidAuthenticationToken", "The access token is invalid.")
	case time.Now().After(found.expires):
		return Grant{}, unauthorized("ExpiredAuthenticationToken", "The access token has expired.")
	case found.Audience != audience:
		return Grant{}, unauthorized("InvalidAuthenticationTokenAudience", "The access token has been obtained for wrong audience or resource '"+found.Audience+"'.")
	}
	return found.Grant, nil
}

func unauthorized(code, message string) *arm.Error {
	err := arm.Errorf(http.StatusUnauthorized, code, "%s", message)
	err.CodeGuessed = true
	return err.AtGateway()
}

// authenticate checks the bearer token and any auxiliary ones. The caller holds mu.
func (s *Server) authenticate(x *exchange) *arm.Error {
	audience := "https://" + x.Host
	grant, err := s.login.check(x.Header.Get("Authorization"), audience)
	if tenant := s.tenantOf(x.id.Subscription); err == nil && grant.Tenant != tenant {
		err = unauthorized("InvalidAuthenticationTokenTenant", "The access token is from the wrong issuer '"+grant.Tenant+"'. It must match the tenant '"+tenant+"' associated with this subscription.")
	}
	if err != nil {
		x.header.Set("WWW-Authenticate", `Bearer authorization_uri="`+audience+`/adfs", error="invalid_token"`)
		return err
	}
	x.call.Caller, x.tenants = grant, []string{grant.Tenant}
	for _, header := range strings.FieldsFunc(x.Header.Get(auxiliaryHeader), func(r rune) bool { return r == ',' || r == ';' }) {
		auxiliary, err := s.login.check(header, audience)
		if err != nil {
			return unauthorized("InvalidAuxiliaryTokens", "An auxiliary token is not valid. "+err.Message)
		}
		x.tenants = append(x.tenants, auxiliary.Tenant)
	}
	return nil
}

func (s *Server) tenantOf(subscription string) string {
	if s.options.NetworkTenant != "" && strings.EqualFold(subscription, s.options.NetworkSubscription) {
		return s.options.NetworkTenant
	}
	return Tenant
}
