package azsim

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

// Assignment gives a role at a scope, and on all beneath it, to every client but the identities that are resources.
type Assignment struct {
	// Scope is the ID of a subscription, group or resource. Empty means everywhere.
	Scope string
	// These are written as in a role definition: "Microsoft.Network/loadBalancers/read",
	// or "Microsoft.Network/*". NotActions take nothing from other assignments.
	Actions, NotActions []string
	// DataActions open blobs, which no action does.
	DataActions, NotDataActions []string
}

// rights are all that a caller holds.
type rights []state.Right

// rightsOf is called with mu held.
func (s *Server) rightsOf(caller Grant) rights {
	if caller.PrincipalID != "" {
		return s.cloud.RightsOf(caller.PrincipalID)
	}
	return slices.Concat(s.login.rights, s.cloud.RightsOf(PrincipalID))
}

// matchesAny reports whether an action fits one of the patterns, in which * stands for any text.
func matchesAny(patterns []string, action string) bool {
	flatten := func(text string) string { return strings.ReplaceAll(arm.Key(text), "/", " ") } // path.Match stops a * at a slash.
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(flatten(pattern), flatten(action)) // A malformed pattern grants nothing.
		return matches
	})
}

// anyScope is for calls whose scope is not modelled.
const anyScope = ""

func reaches(a state.Right, scope string) bool {
	return scope == anyScope || strings.HasPrefix(arm.Key(scope)+"/", arm.Key(a.Scope)+"/")
}

// SetRole allows only these actions, everywhere. A call outside them gets 403.
// Nil, the default, allows everything.
func (s *Server) SetRole(actions []string) {
	if actions == nil {
		actions = []string{"*"}
	}
	s.SetAssignments(Assignment{Actions: actions})
}

// SetAssignments replaces the role by these, and allows only what one of them does.
func (s *Server) SetAssignments(assignments ...Assignment) {
	var held rights
	for _, a := range assignments {
		held = append(held, state.Right{Scope: a.Scope, Permission: state.Permission{
			Actions: a.Actions, NotActions: a.NotActions, DataActions: a.DataActions, NotDataActions: a.NotDataActions,
		}})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.login.rights = held
}

func (held rights) allow(action, scope string) bool {
	return slices.ContainsFunc(held, func(a state.Right) bool {
		return reaches(a, scope) && matchesAny(a.Actions, action) && !matchesAny(a.NotActions, action)
	})
}

func (held rights) allowData(action, scope string) bool {
	return slices.ContainsFunc(held, func(a state.Right) bool {
		return reaches(a, scope) && matchesAny(a.DataActions, action) && !matchesAny(a.NotDataActions, action)
	})
}

// restricted is false while one right allows everything, which spares large writes a check of each reference.
func (held rights) restricted() bool {
	return !slices.ContainsFunc(held, func(a state.Right) bool {
		return a.Scope == "" && slices.Contains(a.Actions, "*") && len(a.NotActions) == 0
	})
}

// authorize checks an action; "" needs no right. The caller holds mu.
func (s *Server) authorize(x *exchange, action string) *arm.Error {
	scope := x.id.String()
	if x.call.Kind == PollCall {
		scope = anyScope
	}
	if action == "" || s.rightsOf(x.call.Caller).allow(action, scope) {
		return nil
	}
	err := arm.Errorf(http.StatusForbidden, "AuthorizationFailed",
		"The client '%s' does not have authorization to perform action '%s' over scope '%s' or the scope is invalid. If access was recently granted, please refresh your credentials.", x.call.Caller.ClientID, action, x.id)
	err.CodeGuessed = true
	return err.AtGateway()
}

func actionOn(id arm.ID, verb string) string {
	switch {
	case id.Type == ResourceGroups:
		return "Microsoft.Resources/subscriptions/resourceGroups/" + verb
	case id.Type == AllResources && id.Group != "":
		return "Microsoft.Resources/subscriptions/resourceGroups/resources/" + verb
	case id.Type == AllResources:
		return "Microsoft.Resources/subscriptions/resources/" + verb
	}
	return string(id.Type) + "/" + verb
}

func readAction(id arm.ID, form state.Form) string {
	switch {
	case id.Type == id.Type.Provider():
		return ""
	case form == state.InstanceView:
		return actionOn(id, "instanceView/read")
	}
	return actionOn(id, "read")
}

func writeAction(id arm.ID, method string) string {
	switch method {
	case http.MethodDelete:
		return actionOn(id, "delete")
	case http.MethodPost:
		if id.Type == ScaleSets {
			return actionOn(id, deleteAction+"/action")
		}
		return actionOn(id, migrateAction+"/action")
	}
	return actionOn(id, "write")
}

func pollAction(target arm.ID) string {
	if target.Type.Provider() == Compute {
		return "Microsoft.Compute/locations/" + operationsOf(target.Type) + "/read"
	}
	return ""
}
