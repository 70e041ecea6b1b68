package azsim

import (
	"net/http"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/throttle"
)

// What a caller may do, and how much of its quota is left.

const permissionsSuffix = "/providers/" + string(Permissions)

// cutPermissions returns the scope whose permissions a call asks for, or else its path.
func cutPermissions(method, path string) (string, bool) {
	at := len(path) - len(permissionsSuffix)
	if method != http.MethodGet || at < 0 || !strings.EqualFold(path[at:], permissionsSuffix) {
		return path, false
	}
	return path[:at], true
}

func (s *Server) listPermissions(x *exchange) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	action := string(Permissions) + "/read"
	if s.cloud.Assume.PermissionsNeedNoRight {
		action = ""
	}
	// Resource Manager answers this itself, so no provider's budget pays.
	if err := s.admit(x, action, throttle.Call{ID: x.id.ResourceGroup()}); err != nil {
		return refused(err)
	}
	if x.id.IsList() {
		return refused(arm.Errorf(http.StatusNotFound, "InvalidResourceId", "%s is neither a resource group nor a resource.", x.id).AtGateway())
	}
	if _, _, err := s.cloud.Get(x.id, state.Plain); err != nil {
		return refused(err)
	}
	var items [][]byte
	for _, right := range s.rightsOf(x.call.Caller) {
		if reaches(right, x.id.String()) {
			items = append(items, right.Doc().JSON())
		}
	}
	return s.page(x, items, "")
}

// listUsages gives the one regional quota that is enforced. The caller holds mu.
func (s *Server) listUsages(x *exchange) reply {
	if err := checkRegion(x.id); err != nil {
		return refused(err)
	}
	const name = "PublicIPAddresses"
	used, limit := s.cloud.PublicIPQuota(x.id.Subscription, arm.Key(x.id.Name()))
	return s.page(x, [][]byte{doc{
		"id": x.id.String() + "/" + name, "name": doc{"value": name, "localizedValue": "Public IP Addresses"},
		"currentValue": used, "limit": limit, "unit": "Count",
	}.JSON()}, "")
}

// checkRegion refuses a list that belongs to an unknown region.
func checkRegion(list arm.ID) *arm.Error {
	location := arm.Key(list.Name())
	if slices.ContainsFunc(state.Regions(), func(r state.Region) bool { return r.Name == location }) {
		return nil
	}
	return arm.Guessed("NoRegisteredProviderFound", "No registered resource provider found for location '%s' and type 'locations/%s'.", location, list.Type.Last()).AtGateway()
}
