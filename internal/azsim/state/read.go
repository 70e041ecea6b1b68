package state

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// Form selects what a rendering holds.
type Form int

const (
	// Plain is Azure's ordinary answer.
	Plain Form = iota
	// Expanded adds a machine's instance view.
	Expanded
	// WithUserData adds a machine's or scale set's user data.
	WithUserData
	// StatusOnly is a machine's identity and instance view.
	StatusOnly
	// InstanceView is a machine's instance view alone.
	InstanceView
	// Exact is Expanded with every ID spelled as created.
	Exact
	// Dumped is the form of state files: no ETags, states or bulky derived lists.
	Dumped
	// listed is Plain for a share in a list, which has other fields.
	listed
)

func notFound(id arm.ID) *arm.Error {
	switch id.Type {
	case arm.FileShares:
		return ShareNotFound()
	case arm.BlobContainers:
		return arm.Errorf(http.StatusNotFound, "ContainerNotFound", "The specified container does not exist.")
	case arm.Blobs:
		return arm.Errorf(http.StatusNotFound, "BlobNotFound", "The specified blob does not exist.")
	case arm.RoleDefinitions:
		return arm.Errorf(http.StatusNotFound, "RoleDefinitionDoesNotExist", "The specified role definition with ID '%s' does not exist.", id.Name())
	case arm.RoleAssignments:
		return arm.Guessed("RoleAssignmentNotFound", "The role assignment '%s' is not found.", id.Name()).WithStatus(http.StatusNotFound)
	default:
	}
	if len(id.Names) > 1 {
		err := arm.Errorf(http.StatusNotFound, "NotFound", "Resource %s not found.", id)
		err.Details = []arm.Detail{}
		return err
	}
	return arm.Errorf(http.StatusNotFound, "ResourceNotFound", "The Resource '%s/%s' under resource group '%s' was not found.", id.Type, id.Name(), id.Group).AtGateway()
}

func groupNotFound(id arm.ID) *arm.Error {
	return arm.Errorf(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", id.Group).AtGateway()
}

func parentNotFound(id arm.ID) *arm.Error {
	return arm.Errorf(http.StatusNotFound, "ParentResourceNotFound",
		"Failed to perform the operation on resource(s) of type '%s', because the parent resource '%s' could not be found.", id.Type, id.Ancestor(1)).AtGateway()
}

// checkAncestors refuses an ID whose type is unknown or whose group or parent is missing.
func (c *Cloud) checkAncestors(id arm.ID) *arm.Error {
	_, modelled := kinds[id.Type]
	spans := id.IsList() && (id.Type == arm.AllScaleSetNICs || id.Type == arm.AllScaleSetPublicIPs || id.Type == arm.AllResources)
	switch {
	case id.Type.IsRole():
		return c.checkScope(id)
	case !modelled && !spans && !isInline(id.Type), id.Group == "" && len(id.Names) > 0:
		return arm.Errorf(http.StatusBadRequest, "InvalidResourceType", "The simulator does not model %s.", id).AtGateway()
	case id.Type == arm.ResourceGroups || id.Group == "":
		return nil
	case c.resources[id.ResourceGroup().Key()] == nil:
		return groupNotFound(id)
	case strings.Count(string(id.Type), "/") == 1:
		return nil
	case id.Type == arm.FileShares:
		return c.CheckSharePath(id)
	case id.Type.Provider() == arm.Storage:
		return c.checkBlobPath(id)
	}
	root := c.resources[id.Ancestor(1).Key()]
	if id.Type.Provider() == arm.Compute {
		return c.checkInstancePath(id, root)
	}
	if root == nil && id.Type.IsDNS() {
		return parentNotFound(id)
	}
	if root == nil {
		return notFound(id.Ancestor(1))
	}
	return nil
}

func (c *Cloud) checkInstancePath(id arm.ID, set *Resource) *arm.Error {
	if set == nil {
		return parentNotFound(id)
	}
	if isFlexible(set.Accepted.Doc) {
		return arm.Guessed("BadRequest", "Operations on %s are not allowed on scale set %s, whose orchestration mode is Flexible.", id.Type, set.ID)
	}
	if len(id.Names) < 2 {
		return nil
	}
	if _, err := strconv.ParseUint(id.Names[1], 10, 31); err != nil {
		invalid := arm.Errorf(http.StatusBadRequest, "InvalidParameter", "Virtual Machine Scale Set VM instanceId must be a number.")
		invalid.Target = "instanceId"
		return invalid
	}
	if id.Type != arm.ScaleSetVMs && c.resources[id.Ancestor(2).Key()] == nil {
		return notFound(id.Ancestor(2))
	}
	return nil
}

// storedID is id, but for a role: at whatever scope it is written, it is the subscription's.
func storedID(id arm.ID) arm.ID {
	if id.Type == arm.RoleDefinitions {
		id.Group, id.On = "", ""
	}
	return id
}

// find returns the resource that stores id and, for an inline child, the child.
func (c *Cloud) find(id arm.ID) (*Resource, doc, *arm.Error) {
	if err := c.checkAncestors(id); err != nil {
		return nil, nil, err
	}
	if isInline(id.Type) {
		if parent := c.resources[id.Ancestor(len(id.Names)-1).Key()]; parent != nil {
			if child := named(parent.Accepted.Doc.Props().Objs(childArray(id.Type)), id.Name()); child != nil {
				return parent, child, nil
			}
		}
	} else if r := c.resources[id.Key()]; r != nil {
		return r, nil, nil
	} else if id.Type == arm.RoleDefinitions {
		if role := c.role(id.Subscription, id.Name()); role != nil {
			return role, nil, nil
		}
	} else if id.Type == arm.ResourceGroups {
		return nil, nil, groupNotFound(id)
	}
	return nil, nil, notFound(id)
}

// Get renders one resource or child. The caller must not change the bytes.
func (c *Cloud) Get(id arm.ID, form Form) (body []byte, etag string, err *arm.Error) {
	r, child, err := c.find(id)
	if err != nil {
		return nil, "", err
	}
	if child == nil {
		return c.Render(r, form), r.etag, nil
	}
	shown := named(c.expand(r, form).Props().Objs(childArray(id.Type)), id.Name())
	return c.respell(r, form, shown.JSON()), r.etag, nil
}

// Query selects a page of a list.
type Query struct {
	Form Form
	// ScaleSet keeps only the VMs of this flexible scale set.
	ScaleSet string
	// Filter is for AllResources and groups, and Roles for roles and assignments.
	Filter ResourceFilter
	Roles  RoleFilter
	// From is zero, or the Next of the page before.
	From int
	Size int
}

// Page is part of a list. Next is zero on the last.
type Page struct {
	Items [][]byte
	Next  int
}

// List renders a page. Resources that exist throughout a listing appear exactly once.
func (c *Cloud) List(id arm.ID, q Query) (Page, *arm.Error) {
	if err := c.checkAncestors(id); err != nil {
		return Page{}, err
	}
	if id.Type.IsRole() {
		return c.listRoles(id, q.Roles), nil
	}
	var page Page
	if isInline(id.Type) {
		parent, _, err := c.find(id.Ancestor(len(id.Names)))
		if err == nil {
			page.Items = c.renderChildren(parent, id.Type, q.Form)
		}
		return page, err
	}
	if id.Type == arm.FileShares {
		q.Form = listed
	}
	list := c.lists[id.Key()]
	render := func(r *Resource) []byte { return c.Render(r, q.Form) }
	if id.Type == arm.AllResources {
		list, render = c.tracked(id), func(r *Resource) []byte { return summary(r, q) }
	} else if id.Group == "" {
		list = c.OfType(id.Type)
	}
	for _, r := range list[position(list, q.From):] {
		inSet := q.ScaleSet == "" || strings.EqualFold(r.Accepted.Doc.Props().Str("virtualMachineScaleSet", "id"), q.ScaleSet)
		if !inSet || !q.Filter.matches(r) || !strings.EqualFold(r.ID.Subscription, id.Subscription) {
			continue
		}
		if len(page.Items) == q.Size {
			page.Next = r.serial
			break
		}
		page.Items = append(page.Items, render(r))
	}
	return page, nil
}

// All renders every resource or child of a type, in any group.
func (c *Cloud) All(t arm.Type) [][]byte {
	var items [][]byte
	if isInline(t) {
		for _, parent := range c.OfType(t.Parent()) {
			items = append(items, c.renderChildren(parent, t, Exact)...)
		}
	}
	for _, r := range c.OfType(t) {
		items = append(items, c.Render(r, Exact))
	}
	return items
}

func (c *Cloud) renderChildren(parent *Resource, t arm.Type, form Form) [][]byte {
	var items [][]byte
	for _, child := range c.expand(parent, form).Props().Objs(childArray(t)) {
		items = append(items, c.respell(parent, form, child.JSON()))
	}
	return items
}

// Render encodes a resource, once per change. The caller must not change the bytes.
func (c *Cloud) Render(r *Resource, form Form) []byte {
	if body, ok := r.rendered[form]; ok {
		return body
	}
	out := c.expand(r, form)
	switch form {
	case InstanceView:
		out = out.Props().Obj("instanceView")
	case StatusOnly:
		status := doc{}
		status.Keep(out, "id", "name", "type", "location")
		status.Ensure("properties").Keep(out.Props(), "instanceView")
		out = status
	default:
	}
	if r.rendered == nil {
		r.rendered = map[Form][]byte{}
	}
	r.rendered[form] = c.respell(r, form, out.JSON())
	return r.rendered[form]
}

// expand returns a copy of r's document with everything derived filled in.
func (c *Cloud) expand(r *Resource, form Form) doc {
	k, out := kinds[r.ID.Type], r.Accepted.Doc.Clone()
	if k.derive != nil {
		k.derive(c, r, out, form)
	}
	if form == Dumped {
		return out
	}
	r.stamp(out)
	for _, array := range k.children {
		for _, child := range out.Props().Objs(array) {
			r.stamp(child)
		}
	}
	if r.ID.Type == arm.LoadBalancers && c.casing == AllUpper && form != Exact {
		out["name"] = strings.ToUpper(out.Str("name"))
	}
	return out
}

// stamp gives the resource's document, or a child's, the resource's ETag and state.
func (r *Resource) stamp(d doc) {
	if r.etag != "" {
		d["etag"] = r.etag
	}
	if r.ID.Type != arm.AvailabilitySets && r.ID.Type != arm.FileShares && !kinds[r.ID.Type].immediate {
		d.Ensure("properties")["provisioningState"] = r.State
	}
}

var (
	groupInID        = regexp.MustCompile(`/resourceGroups/[^/"\\]+`)
	loadBalancerInID = regexp.MustCompile(`/providers/Microsoft\.Network/loadBalancers/[^/"\\]+`)
)

// respell changes the letter case of IDs in an answer.
func (c *Cloud) respell(r *Resource, form Form, body []byte) []byte {
	if form == Exact || form == Dumped || c.casing == AsCreated {
		return body
	}
	if c.casing == AllUpper {
		body = loadBalancerInID.ReplaceAllFunc(body, upperLastSegment)
	}
	if c.casing == AllUpper || r.ID.Type.Provider() == arm.Compute && !r.ID.Type.IsDisk() {
		body = groupInID.ReplaceAllFunc(body, upperLastSegment)
	}
	return body
}

func upperLastSegment(path []byte) []byte {
	at := bytes.LastIndexByte(path, '/')
	return slices.Concat(path[:at], bytes.ToUpper(path[at:]))
}
