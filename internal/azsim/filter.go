package azsim

import (
	"regexp"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

var (
	scaleSetFilter = regexp.MustCompile(`(?i)^'virtualMachineScaleSet/id' eq '?([^']+)'?$`)
	// filterTerm is the first of several terms joined by "and".
	filterTerm = regexp.MustCompile(`(?i)^(?:(atScope\(\))|(assignedTo)\('([^']*)'\)|(\w+) eq '((?:[^']|'')*)')(?: and |$)`)
)

// readFilter puts the $filter of a list of type t into q. It refuses what the simulator would otherwise ignore.
func readFilter(t Type, filter string, q *state.Query) *arm.Error {
	if match := scaleSetFilter.FindStringSubmatch(filter); match != nil && t == VMs {
		q.ScaleSet = match[1]
		return nil
	}
	var atScope string
	fields := map[Type]map[string]*string{
		ResourceGroups:  {"tagname": &q.Filter.TagName, "tagvalue": &q.Filter.TagValue},
		AllResources:    {"tagname": &q.Filter.TagName, "tagvalue": &q.Filter.TagValue, "resourcetype": &q.Filter.Type, "name": &q.Filter.Name},
		RoleDefinitions: {"rolename": &q.Roles.RoleName, "type": &q.Roles.RoleType},
		RoleAssignments: {"principalid": &q.Roles.Principal, "assignedto": &q.Roles.Principal, "atscope()": &atScope},
	}[t]
	for rest := filter; rest != ""; {
		match := filterTerm.FindStringSubmatch(rest)
		if match == nil || fields[arm.Key(match[1]+match[2]+match[4])] == nil {
			return arm.Guessed("BadRequest", "The simulator does not take the filter %q on lists of %s.", filter, t)
		}
		*fields[arm.Key(match[1]+match[2]+match[4])] = strings.ReplaceAll(match[1]+match[3]+match[5], "''", "'")
		rest = rest[len(match[0]):]
	}
	q.Roles.AtScope = atScope != ""
	if f := q.Filter; f.TagName == "" && f.TagValue != "" || f.TagName != "" && f.Type+f.Name != "" {
		return arm.Guessed("InvalidFilterInQueryString", "A filter on tags needs a tagName, and goes with no other.")
	}
	return nil
}
