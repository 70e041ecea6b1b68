package state

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

var groupName = regexp.MustCompile(`^[\p{L}\p{N}_().-]{0,89}[\p{L}\p{N}_()-]$`)

func groupKind() kind {
	return kind{
		etags: noETags,
		check: func(w *write) *arm.Error {
			if !groupName.MatchString(w.id.Group) {
				return arm.Guessed("InvalidResourceGroup",
					"The resource group name '%s' is invalid. It can have up to 90 letters, digits, '_', '-', '.', '(' and ')', and cannot end in '.'.", w.id.Group).AtGateway()
			}
			return nil
		},
		answer:  func(_ *write, change *Change) { change.Synchronous, change.NoOperation = true, true },
		removed: (*Cloud).removeWithin,
	}
}

func (c *Cloud) removeWithin(parent *Resource) {
	for _, r := range c.within(parent.Key) {
		c.remove(r)
	}
}

// within returns everything beneath a key, oldest first.
func (c *Cloud) within(key string) []*Resource {
	var found []*Resource
	for other, r := range c.resources {
		if strings.HasPrefix(other, key+"/") {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *Resource) int { return a.serial - b.serial })
	return found
}

// groupDeletionBlocked is how the delete of a group ends if another group's resource uses one of its own.
func (c *Cloud) groupDeletionBlocked(group *Resource) *arm.Error {
	var used, user string
	for key, referrers := range c.referrers {
		if !strings.HasPrefix(key, group.Key+"/") || c.resources[arm.Root(key)] == nil {
			continue
		}
		for id, owner := range referrers {
			if !strings.HasPrefix(owner.Key, group.Key+"/") && (used == "" || key+id < used+user) {
				used, user = key, id
			}
		}
	}
	if used == "" {
		return nil
	}
	return arm.Guessed("ResourceGroupDeletionBlocked", "Resource group '%s' could not be deleted: %s is in use by %s.", group.ID.Group, used, user).WithStatus(http.StatusConflict)
}

// checkGroupStays refuses to create or change anything in a group that is being deleted.
func (w *write) checkGroupStays() *arm.Error {
	if group := w.cloud.resources[w.id.ResourceGroup().Key()]; group != nil && group.State == Deleting && w.Method != http.MethodDelete {
		return arm.Guessed("ResourceGroupBeingDeleted", "The resource group '%s' is being deleted and cannot perform this operation.", group.ID.Group).WithStatus(http.StatusConflict).AtGateway()
	}
	return nil
}

// ResourceFilter selects among resources of all types. Empty fields match everything.
type ResourceFilter struct{ Type, Name, TagName, TagValue string }

func (f ResourceFilter) matches(r *Resource) bool {
	if f == (ResourceFilter{}) {
		return true
	}
	tags := r.Accepted.Doc.Obj("tags")
	tagged := f.TagName == "" || slices.ContainsFunc(tags.Keys(), func(name string) bool {
		return oneOf(name, f.TagName) && (f.TagValue == "" || f.TagValue == tags.Str(name))
	})
	return tagged && oneOf(string(r.ID.Type), cmp.Or(f.Type, string(r.ID.Type))) && oneOf(r.ID.Name(), cmp.Or(f.Name, r.ID.Name()))
}

// tracked returns what Resource Manager itself lists in a group or subscription: no children, groups or roles.
func (c *Cloud) tracked(list arm.ID) []*Resource {
	return slices.DeleteFunc(c.within(arm.Key(list.Scope())), func(r *Resource) bool {
		return len(r.ID.Names) != 1 || r.ID.Type.Provider() == arm.Authorization
	})
}

// summary is a resource as the list of all types shows it.
func summary(r *Resource, q Query) []byte {
	out := doc{}
	out.Keep(r.Accepted.Doc, "id", "name", "type", "location", "sku", "kind", "zones", "identity", "tags")
	if q.Filter.TagName != "" {
		out.Delete("tags")
	}
	if q.Form == Expanded {
		out["provisioningState"] = r.State
	}
	return out.JSON()
}
