package state

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// link is a reference from a resource, or one of its children, to another resource.
type link struct {
	from string // an ID
	to   string // a key
}

// claim is something that only one resource can hold.
type claim struct{ scope, name string }

// Referrer is a resource or child that refers to something.
type Referrer struct {
	ID    string
	Owner *Resource
}

// Referrers returns what refers to key, oldest first, limited to owners of the
// given types if there are any. A reference counts from the moment a write is
// accepted until the write that drops it has landed.
func (c *Cloud) Referrers(key string, ownerTypes ...arm.Type) []Referrer {
	var found []Referrer
	for id, owner := range c.referrers[key] {
		if len(ownerTypes) == 0 || slices.Contains(ownerTypes, owner.ID.Type) {
			found = append(found, Referrer{id, owner})
		}
	}
	slices.SortFunc(found, func(a, b Referrer) int {
		return cmp.Or(a.Owner.serial-b.Owner.serial, strings.Compare(a.ID, b.ID))
	})
	return found
}

// eachReference visits every {"id": ...} in body that is not a child's own ID,
// with the ID of the resource or child that holds it.
func eachReference(t arm.Type, body doc, visit func(holder string, ref doc)) {
	own := arm.Key(body.Str("id")) + "/"
	var within func(holder string, d doc)
	within = func(holder string, d doc) {
		d.Walk(func(nested doc) bool {
			switch id := nested.Str("id"); {
			case !nested.Has("id"):
				return true
			case nested.Has("name") && strings.HasPrefix(arm.Key(id), own):
				within(id, nested)
			case nested.Has("name") && t.Provider() == arm.Compute:
				return true // NIC templates may carry an ID that means nothing
			default:
				visit(holder, nested)
			}
			return false
		})
	}
	within(body.Str("id"), body.Props())
}

// setContent replaces both versions of r and brings the indexes up to date.
func (c *Cloud) setContent(r *Resource, accepted, landed *Content) {
	r.Accepted, r.Landed, r.rendered = accepted, landed, nil
	links := map[link]bool{}
	var claims []claim
	for _, content := range slices.Compact([]*Content{accepted, landed}) {
		if content == nil {
			continue
		}
		root := arm.Root(r.Key)
		eachReference(r.ID.Type, content.Doc, func(holder string, ref doc) {
			if to := arm.Key(ref.Str("id")); to != "" && arm.Root(to) != root {
				links[link{holder, to}] = true
			}
		})
		if claimsOf := kinds[r.ID.Type].claims; claimsOf != nil {
			claims = append(claims, claimsOf(content)...)
		}
	}
	c.relink(r, links)
	c.reclaim(r, claims)
}

func (c *Cloud) relink(r *Resource, wanted map[link]bool) {
	var kept, changed []link
	for _, l := range r.links {
		if wanted[l] {
			kept = append(kept, l)
			delete(wanted, l)
			continue
		}
		changed = append(changed, l)
		c.countMember(r, l, -1)
		c.forgetAdminState(l)
		if delete(c.referrers[l.to], l.from); len(c.referrers[l.to]) == 0 {
			delete(c.referrers, l.to)
		}
	}
	for l := range wanted {
		kept, changed = append(kept, l), append(changed, l)
		c.countMember(r, l, +1)
		if c.referrers[l.to] == nil {
			c.referrers[l.to] = map[string]*Resource{}
		}
		c.referrers[l.to][l.from] = r
	}
	r.links = kept
	// Sorted, so that a seed always gives the same ETags.
	slices.SortFunc(changed, func(a, b link) int { return strings.Compare(a.to, b.to) })
	for _, l := range changed {
		c.referrersChanged(c.resources[arm.Root(l.to)], r)
	}
}

func (c *Cloud) countMember(r *Resource, l link, by int) {
	if !isNIC(r) {
		return
	}
	if c.memberCount[l.to] += by; c.memberCount[l.to] == 0 {
		delete(c.memberCount, l.to)
	}
}

func (c *Cloud) referrersChanged(target, referrer *Resource) {
	if target == nil {
		return
	}
	target.rendered = nil
	if target.ID.Type == arm.PublicIPs && target.Accepted != nil {
		c.releaseAddress(target)
	}
	joinsPool := target.ID.Type == arm.LoadBalancers && isNIC(referrer)
	linked := target.ID.Type == arm.LoadBalancers && referrer.ID.Type == arm.PrivateLinkServices
	if target.ID.Type == arm.PublicIPs || linked || joinsPool && c.Assume.MembershipChangesETag {
		c.renewETag(target)
	}
}

func (c *Cloud) reclaim(r *Resource, claims []claim) {
	wanted := make(map[claim]bool, len(claims))
	for _, held := range claims {
		wanted[held] = true
		c.claims[held] = r
	}
	for _, held := range r.claims {
		if !wanted[held] && c.claims[held] == r {
			delete(c.claims, held)
			clear(c.lowestFree)
		}
	}
	r.claims = claims
}

// reference is a reference in a write, to another resource.
type reference struct {
	holder string
	id     arm.ID
}

// tidyReferences reduces Network's references to bare IDs, spells each as its
// target is spelled, and records those that leave the resource.
func (w *write) tidyReferences() *arm.Error {
	var malformed *arm.Error
	network, own := w.id.Type.IsNetworking(), w.id.String()
	eachReference(w.id.Type, w.body, func(holder string, ref doc) {
		text := ref.Str("id")
		root := arm.Root(text)
		if strings.EqualFold(root, arm.Root(own)) {
			text = arm.Root(own) + text[len(root):]
		} else if id, err := arm.Parse(text); err == nil && !id.IsList() {
			if target := w.cloud.resources[arm.Key(root)]; target != nil {
				text = target.Accepted.Doc.Str("id") + text[len(root):]
			}
			w.references = append(w.references, reference{holder, id})
		} else if network {
			malformed = arm.Guessed("LinkedInvalidPropertyId", "Property id '%s' in %s is invalid. Expect a fully qualified resource ID.", text, holder)
		}
		if network {
			clear(ref)
		}
		ref["id"] = text
	})
	// Documents are walked in no fixed order, and errors should be repeatable.
	slices.SortStableFunc(w.references, func(a, b reference) int {
		return cmp.Or(strings.Compare(a.holder, b.holder), strings.Compare(string(a.id.Type), string(b.id.Type)))
	})
	return malformed
}

// checkReferences refuses references to what is missing or in another region.
func (w *write) checkReferences() *arm.Error {
	for _, ref := range w.references {
		if _, modelled := kinds[ref.id.Ancestor(1).Type]; !modelled || ref.id.Type.IsDisk() || !ref.id.Type.IsNetworking() && ref.id.Type.Provider() != arm.Compute {
			continue // Disks have checks of their own, and a staged VM's OS disk is no resource.
		}
		target, _, err := w.cloud.find(ref.id)
		if err != nil || target.Accepted.Doc.Str("location") != w.body.Str("location") {
			return invalidReference(ref.id.String(), ref.holder)
		}
		if ref.id.Type == arm.PublicIPs || w.takesUpUnfinished(ref.id, target) {
			if err := w.checkProvisioned(target); err != nil {
				return err
			}
		}
	}
	return nil
}

// takesUpUnfinished reports whether a write begins to use something that is not there yet, or is on its way out.
func (w *write) takesUpUnfinished(id arm.ID, target *Resource) bool {
	if !slices.Contains([]arm.Type{arm.Subnets, arm.SecurityGroups, arm.ApplicationSecurityGroups, arm.RouteTables, arm.NATGateways, arm.NICs}, id.Type) ||
		w.existing != nil && slices.ContainsFunc(w.existing.links, func(l link) bool { return l.to == id.Key() }) {
		return false
	}
	return target.Landed == nil || target.State == Deleting || id.Type == arm.Subnets && named(target.Landed.Doc.Props().Objs("subnets"), id.Name()) == nil
}

func invalidReference(target, holder string) *arm.Error {
	return arm.Invalid("InvalidResourceReference",
		"Resource %s referenced by resource %s was not found. Please make sure that the referenced resource exists, and that both resources are in the same region.", target, holder)
}

// checkProvisioned refuses a write that depends on a resource which is not at rest.
func (w *write) checkProvisioned(target *Resource) *arm.Error {
	if target.State == Succeeded {
		return nil
	}
	const code = "ReferencedResourceNotProvisioned"
	const format = "Cannot proceed with operation because resource %s used by resource %s is not in Succeeded state. Resource is in %s state."
	if target.State != Failed {
		return arm.Retryable(code, format, target.ID, w.id, target.State)
	}
	err := arm.Invalid(code, format, target.ID, w.id, target.State)
	if w.cloud.Assume.FailedReferenceIsConflict {
		err.Status = http.StatusConflict
	}
	return err
}

// checkTenants refuses a write that refers to another tenant's resource without a token of that tenant.
func (w *write) checkTenants() *arm.Error {
	for _, ref := range w.references {
		if w.HasToken != nil && w.joins(ref) && !w.HasToken(ref.id.Subscription) {
			return arm.Errorf(http.StatusForbidden, "LinkedAuthorizationFailed",
				"The client has permission to perform action '%s/write' on scope '%s', however the current tenant is not authorized to access linked subscription '%s'.",
				w.ID.Type, w.ID, ref.id.Subscription).AtGateway()
		}
	}
	return nil
}

// checkJoinRights refuses a write that attaches something the caller may not attach.
func (w *write) checkJoinRights() *arm.Error {
	if w.Allowed == nil {
		return nil
	}
	for _, ref := range w.references {
		if !w.joins(ref) {
			continue
		}
		if err := w.checkLinkedRight(w.joinAction(ref.id.Type), ref.id); err != nil {
			return err
		}
	}
	return nil
}

func (w *write) joinAction(t arm.Type) string {
	switch {
	case t != arm.ApplicationSecurityGroups:
		return string(t) + "/join/action"
	case w.id.Type == arm.SecurityGroups:
		return string(t) + "/joinNetworkSecurityRule/action"
	}
	return string(t) + "/joinIpConfiguration/action"
}

// checkLinkedRight refuses a write whose caller lacks an action on a resource that it names.
func (w *write) checkLinkedRight(action string, id arm.ID) *arm.Error {
	if w.Allowed == nil || w.Allowed(action, id.String()) {
		return nil
	}
	err := arm.Errorf(http.StatusForbidden, "LinkedAuthorizationFailed",
		"The client has permission to perform action '%s/write' on scope '%s'; however, it does not have permission to perform action(s) '%s' on the linked scope(s) '%s' or the linked scope(s) are invalid.",
		w.ID.Type, w.ID, action, id)
	err.CodeGuessed = true
	return err.AtGateway()
}

// joins reports whether the request itself attaches what ref names.
func (w *write) joins(ref reference) bool {
	switch {
	case w.toChild() && !strings.EqualFold(ref.holder, w.ID.String()):
		return false
	case w.listsDataDisks() && !w.Body.Props().Has("networkProfile") && instanceNetwork(w.Body) == nil:
		return false // A write of disks alone names no network, though the machine has one.
	case w.id.Type == arm.PrivateLinkServices:
		return ref.id.Type == arm.Subnets // Its frontends and endpoints are only named.
	case w.id.Type == arm.LoadBalancers && ref.id.Ancestor(1).Type == arm.NICs:
		return false // A pool's NICs are read-only, and only echoed.
	}
	return ref.id.Type.Provider() == arm.Network
}

// setRefs writes a derived list of references, or nothing if it is empty.
func setRefs(d doc, field string, referrers []Referrer) {
	for _, referrer := range referrers {
		appendRef(d, field, referrer.ID)
	}
}

func appendRef(d doc, field, id string) {
	refs, _ := d[field].([]doc)
	d[field] = append(refs, doc{"id": id})
}
