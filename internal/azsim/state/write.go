package state

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// Request is a PUT, PATCH or DELETE, or the POST that migrates a load balancer's
// pools or deletes a scale set's instances.
type Request struct {
	Method      string
	ID          arm.ID
	Body        doc
	IfMatch     string
	IfNoneMatch string
	// Allowed tells whether the caller's role has an action on a resource. Nil allows all.
	Allowed func(action, id string) bool
	// HasToken tells whether the call has a token of a subscription's tenant. Nil means of all.
	HasToken func(subscription string) bool
	// Outsider marks a write staged by a test: it does not wait for a running
	// write, and may choose a new public IP's address.
	Outsider bool
}

// Verb says what a write does to its target.
type Verb string

// The verbs.
const (
	Create  Verb = "create"
	Update  Verb = "update"
	Delete  Verb = "delete"
	Migrate Verb = "migrate"
	// DeleteInstances is the delete action of a scale set.
	DeleteInstances Verb = "delete instances"
)

// Change is an accepted write. It runs until it is passed to Land or Fail.
type Change struct {
	ID       arm.ID
	Verb     Verb
	Location string
	// Unchanged means that the write changes nothing.
	Unchanged bool
	// Synchronous means that the answer comes only once the write is done.
	Synchronous bool
	// NoOperation means that the answer names no operation to poll.
	NoOperation bool
	// Supersedes is the running write that this one cancelled, if any.
	Supersedes *Change
	// Pools names the pools of a migration.
	Pools []string
	// Receipt is the body of the first answer, if that is not the resource.
	Receipt []byte
	// Failure is the error that a client's write is bound to end with, if any.
	Failure *arm.Error

	resource  *Resource   // nil when there was nothing to delete
	instances []*Resource // of DeleteInstances
}

// Missing reports whether a delete found nothing.
func (change *Change) Missing() bool { return change.resource == nil }

// write is a request on its way through fill and check. A write to an inline
// child is handled as a write of the whole parent.
type write struct {
	Request
	cloud      *Cloud
	kind       kind
	id         arm.ID    // of the stored resource
	existing   *Resource // nil on creation
	old        doc       // nil on creation
	body       doc
	content    *Content
	references []reference
	newDisks   []doc // the entries of a VM for which disks are to be made
}

func (w *write) toChild() bool { return len(w.ID.Names) > len(w.id.Names) }

// Accept validates a write and makes it visible to reads.
func (c *Cloud) Accept(req Request) (*Change, *arm.Error) {
	w, err := c.newWrite(req)
	if err != nil {
		return nil, err
	}
	if req.Method == http.MethodPost && req.ID.Type == arm.ScaleSets {
		return w.acceptInstanceDeletes()
	}
	if req.Method == http.MethodPost {
		return w.acceptMigration()
	}
	exists := w.existing != nil && (!w.toChild() || named(w.old.Props().Objs(childArray(req.ID.Type)), req.ID.Name()) != nil)
	change := &Change{ID: req.ID, Verb: Update}
	switch {
	case !exists && req.Method != http.MethodPut && req.ID.Type == arm.ResourceGroups && !req.Outsider:
		return nil, groupNotFound(req.ID)
	case req.Method == http.MethodDelete && !exists:
		return &Change{ID: req.ID, Verb: Delete}, nil
	case req.Method == http.MethodDelete:
		change.Verb = Delete
	case !exists && (req.Method == http.MethodPatch || req.ID.Type == arm.ScaleSetVMs):
		return nil, notFound(req.ID)
	case !exists:
		change.Verb = Create
	}
	if err := firstError(w.checkGroupStays, func() *arm.Error { return w.checkPreconditions(exists) }, w.checkBusy); err != nil {
		return nil, err
	}
	if change.Verb == Delete && !w.toChild() {
		err = w.acceptDelete(change)
	} else {
		err = w.acceptBody(change)
	}
	if err != nil {
		return nil, err
	}
	change.Location = change.resource.Accepted.Doc.Str("location")
	return change, nil
}

func (c *Cloud) newWrite(req Request) (*write, *arm.Error) {
	if err := c.checkAncestors(req.ID); err != nil {
		return nil, err
	}
	w := &write{Request: req, cloud: c, id: storedID(req.ID)}
	if isInline(req.ID.Type) {
		w.id = req.ID.Ancestor(len(req.ID.Names) - 1)
	}
	w.kind = kinds[w.id.Type]
	writableChild := slices.Contains([]arm.Type{arm.BackendPools, arm.SecurityRules, arm.Routes, arm.Subnets, arm.NATRules}, req.ID.Type) ||
		req.ID.Type == arm.EndpointConnections && req.Method == http.MethodDelete
	if req.ID.IsList() || w.kind.readOnly || w.toChild() && (!writableChild || req.Method == http.MethodPatch) {
		return nil, arm.Errorf(http.StatusMethodNotAllowed, "MethodNotAllowed", "The simulator does not take %s on %s.", req.Method, req.ID)
	}
	if w.existing = c.resources[w.id.Key()]; w.existing != nil {
		w.id, w.old = w.existing.ID, w.existing.Accepted.Doc
	} else if group := c.resources[w.id.ResourceGroup().Key()]; group != nil {
		w.id.Group = group.ID.Group
	}
	return w, nil
}

func (w *write) checkPreconditions(exists bool) *arm.Error {
	match := w.IfMatch
	if w.cloud.Assume.BodyETagProtects && exists {
		match = cmp.Or(match, w.Body.Str("etag"))
	}
	lax := w.id.Type.IsNetworking() && w.cloud.Assume.NetworkChecksOnlyStaleETags
	failed := func(format string, args ...any) *arm.Error {
		return arm.Errorf(http.StatusPreconditionFailed, "PreconditionFailed", format, args...)
	}
	switch {
	case w.kind.etags == noETags, lax && (!exists || w.Method == http.MethodDelete):
		return nil
	case w.IfNoneMatch == "*" && exists && !lax:
		return failed("Resource %s exists, and If-None-Match is *.", w.ID)
	case match != "" && !exists:
		return failed("Resource %s does not exist, and If-Match is set.", w.ID)
	case match == "" || match == "*" || match == w.existing.etag:
		return nil
	case w.kind.etags != guidETags:
		return failed("Etag provided in if-match header %s does not match etag %s of resource.", match, w.existing.etag)
	}
	return failed("Precondition failed.").WithDetail("PreconditionFailedEtagMismatch",
		fmt.Sprintf("Etag provided in if-match header %s does not match etag %s of resource %s in NRP data store.", match, w.existing.etag, w.id))
}

// checkBusy refuses a write to a resource that is running another, unless the
// newer one wins.
func (w *write) checkBusy() *arm.Error {
	r := w.existing
	if r == nil || w.Outsider || w.kind.immediate {
		return nil
	}
	if r.ID.Type.Provider() == arm.Storage {
		return w.checkStorageBusy()
	}
	if !r.ID.Type.IsNetworking() {
		return w.checkComputeBusy()
	}
	if r.running == nil && r.State != Deleting {
		return nil
	}
	if r.State != Deleting {
		overtakesPool := r.running.ID.Type == arm.BackendPools && w.ID.Type == arm.LoadBalancers && w.Method == http.MethodPut
		if overtakesPool || w.cloud.Assume.NewerWriteAlwaysWins {
			w.old = cmp.Or(r.Landed, r.Accepted).Doc
			return nil
		}
	}
	return busy(r)
}

func busy(r *Resource) *arm.Error {
	if r.ID.Type == arm.VirtualNetworks {
		return arm.Errorf(http.StatusConflict, "AnotherOperationInProgress", "Another operation on this or dependent resource is in progress: %s.", r.ID)
	}
	return arm.Retryable("RetryableErrorDueToAnotherOperation", "Another operation is updating resource %s. The call can be retried.", r.ID)
}

func (w *write) acceptDelete(change *Change) *arm.Error {
	if check := w.kind.checkDelete; check != nil && !w.cloud.Lenient {
		if err := check(w.cloud, w.existing); err != nil {
			return err
		}
	}
	if w.id.Type.Provider() == arm.Storage || w.kind.immediate {
		change.Synchronous, change.NoOperation = true, true
	}
	if w.id.Type.IsRole() {
		change.Receipt = w.cloud.Render(w.existing, Plain)
	}
	if w.id.Type == arm.ResourceGroups {
		change.Failure = w.cloud.groupDeletionBlocked(w.existing)
	}
	w.start(change, w.existing, Deleting)
	w.cloud.renewETag(w.existing)
	return nil
}

func (w *write) acceptBody(change *Change) *arm.Error {
	if err := w.prepare(); err != nil {
		return err
	}
	r := w.existing
	change.Unchanged = r != nil && r.State == Succeeded && w.body.Equal(w.old)
	if w.id.Type.IsNetworking() {
		change.NoOperation = w.Method == http.MethodPatch
		change.Synchronous = change.Unchanged || change.NoOperation
	}
	if w.kind.immediate {
		change.Synchronous, change.NoOperation = true, true
	}
	if w.kind.answer != nil && change.Verb != Delete {
		w.kind.answer(w, change)
	}
	state := Updating
	if r == nil {
		if r = w.cloud.insert(w.id); !w.Outsider {
			r.created = w.cloud.now()
		}
		if w.id.Type.Provider() == arm.Compute && !w.id.Type.IsDisk() || w.id.Type == arm.StorageAccounts {
			state = Creating
		}
	}
	w.makeOwnedDisks()
	if !change.Unchanged {
		w.cloud.setContent(r, w.content, r.Landed)
	}
	if !change.Unchanged || w.id.Type == arm.VMs || w.id.Type == arm.Blobs {
		w.cloud.renewETag(r)
	}
	w.start(change, r, state)
	return nil
}

func (w *write) start(change *Change, r *Resource, state string) {
	change.resource = r
	if w.Outsider && r.running != nil && state != Deleting {
		return
	}
	if r.ID.Type.Provider() != arm.Storage && !w.kind.immediate {
		change.Supersedes = r.running
	}
	w.cloud.setRunning(r, change)
	r.setState(state)
}

func (c *Cloud) setRunning(r *Resource, change *Change) {
	if set := c.resources[arm.Root(r.Key)]; r.ID.Type == arm.ScaleSetVMs && set != nil {
		if r.running != nil {
			set.instanceWrites--
		}
		if change != nil {
			set.instanceWrites++
		}
	}
	r.running = change
}

// prepare turns the request into the document to store.
func (w *write) prepare() *arm.Error {
	if err := w.assemble(); err != nil {
		return err
	}
	if w.ID.Type == arm.EndpointConnections { // A connection can go whatever state its link is in.
		w.content = &Content{Doc: w.body}
		return nil
	}
	if err := firstError(w.identify, w.tidyReferences, w.checkTenants, w.checkJoinRights); err != nil {
		return err
	}
	if !w.cloud.Lenient {
		if err := firstError(w.checkEnvelope, w.checkReferences); err != nil {
			return err
		}
	}
	if w.kind.fill != nil {
		if err := w.kind.fill(w); err != nil {
			return err
		}
	}
	w.content = &Content{Doc: w.body}
	if w.kind.check != nil && !w.cloud.Lenient {
		return w.kind.check(w)
	}
	return nil
}

// assemble builds the whole wanted resource from the request and what exists.
func (w *write) assemble() *arm.Error {
	if w.toChild() {
		w.body = w.old.Clone()
		w.replaceChild()
		return nil
	}
	if w.Method == http.MethodPut && len(w.id.Names) < 2 && hasLocation(w.id.Type) && w.Body.Str("location") == "" {
		return arm.Errorf(http.StatusBadRequest, "LocationRequired", "The location property is required for this definition.").AtGateway()
	}
	switch {
	case w.existing != nil && w.kind.partial:
		w.body = w.old.Clone()
		w.body.Merge(w.Body)
	case w.Method == http.MethodPatch:
		w.body = w.old.Clone()
	default:
		w.body = w.Body.Clone()
	}
	if w.Body.Has("tags") {
		w.body.Keep(w.Body, "tags")
	}
	return nil
}

func (w *write) replaceChild() {
	array, name := childArray(w.ID.Type), w.ID.Name()
	children := w.body.Props().Objs(array)
	at := slices.IndexFunc(children, func(child doc) bool { return strings.EqualFold(child.Str("name"), name) })
	child := w.Body.Clone()
	switch {
	case w.Method == http.MethodDelete:
		if at >= 0 {
			children = slices.Delete(children, at, at+1)
		}
	case at >= 0:
		child.Keep(children[at], "name")
		children[at] = child
	default:
		child["name"] = name
		children = append(children, child)
	}
	w.body.Ensure("properties").SetObjs(array, children)
}

// Land finishes a write. It does nothing if the resource has gone meanwhile.
func (c *Cloud) Land(change *Change) {
	r := change.resource
	if r == nil || r.Accepted == nil {
		return
	}
	if change.Verb == DeleteInstances {
		for _, instance := range change.instances {
			c.remove(instance)
		}
		return
	}
	if change.Verb == Delete && change.ID.Type == r.ID.Type {
		c.setRunning(r, nil)
		c.remove(r)
		return
	}
	if r.running == change {
		c.setRunning(r, nil)
		r.setState(Succeeded)
	}
	if change.Unchanged {
		return
	}
	before := r.Landed
	c.setContent(r, r.Accepted, r.Accepted)
	for _, pool := range change.Pools {
		c.migratePool(r, pool)
	}
	if landed := kinds[r.ID.Type].landed; landed != nil {
		landed(c, r, before)
	}
	if r.ID.Type.IsNetworking() || r.ID.Type == arm.VMs && change.Verb == Create {
		c.renewETag(r)
	}
}

// Fail ends a write without effect on traffic, leaving the resource Failed.
func (c *Cloud) Fail(change *Change) {
	for _, instance := range change.instances {
		instance.setState(Failed)
	}
	r := change.resource
	if r == nil || r.Accepted == nil || r.running != change {
		return
	}
	c.setRunning(r, nil)
	if r.ID.Type.Provider() == arm.Storage && change.Synchronous || kinds[r.ID.Type].immediate || r.ID.Type == arm.ResourceGroups {
		c.undo(r)
		return
	}
	r.setState(Failed)
	if c.Assume.FailedWriteReverts && r.Landed != nil {
		c.setContent(r, r.Landed, r.Landed)
	}
	c.renewETag(r)
}

// undo leaves no trace of a write whose failure was its answer.
func (c *Cloud) undo(r *Resource) {
	if r.Landed == nil {
		c.remove(r)
		return
	}
	c.setContent(r, r.Landed, r.Landed)
	r.setState(Succeeded)
}
