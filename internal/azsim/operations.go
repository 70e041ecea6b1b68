package azsim

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/throttle"
)

const (
	inProgress = "InProgress"
	canceled   = "Canceled"
)

// operation is the running or finished course of one accepted write.
type operation struct {
	id, signature  string
	change         *state.Change
	method         string
	timing         Timing
	due            time.Time // zero while a fault holds it
	failure        *arm.Error
	status         string
	started, ended time.Time
	done           chan struct{}
	// output is the resource as the write left it, for the types whose last poll shows it.
	output doc
}

type operations struct {
	byID      map[string]*operation
	running   map[*state.Change]*operation
	publicIPs int
	// idle is closed when the last running operation has ended and its hooks have returned.
	idle chan struct{}
}

// Write is a client's write that has just landed.
type Write struct {
	Method string
	Verb   Verb
	Type   Type
	ID     string
	Name   string
}

// AfterWrite calls hook each time a client's write has landed and changed
// something, before any other client write lands. The hook may call the Server, Reach above all,
// but not WaitIdle or Close. The returned function removes it.
func (s *Server) AfterWrite(hook func(Write)) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hooks = append(s.hooks, &hook)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.hooks = slices.DeleteFunc(s.hooks, func(other *func(Write)) bool { return other == &hook })
	}
}

// Pending returns the number of writes that are accepted and not finished.
func (s *Server) Pending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.operations.running)
}

// WaitIdle waits until no write is pending and every hook has returned.
func (s *Server) WaitIdle(ctx context.Context) error {
	s.mu.Lock()
	idle := s.operations.idle
	s.mu.Unlock()
	if idle == nil {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%d writes are still pending: %w", s.Pending(), ctx.Err())
	}
}

func (s *Server) write(x *exchange) reply {
	req := state.Request{Method: x.Method, ID: x.id, IfMatch: x.Header.Get("If-Match"), IfNoneMatch: x.Header.Get("If-None-Match")}
	var malformed error
	if bodiless := x.Method == http.MethodDelete || x.Method == http.MethodPost && len(x.body) == 0; !bodiless {
		req.Body, malformed = jsondoc.Parse(x.body)
	}
	op, answer := s.accept(x, req, malformed)
	return s.await(x, op, answer)
}

// await returns the answer to a write, once it is due.
func (s *Server) await(x *exchange, op *operation, answer reply) reply {
	if op == nil {
		return answer
	}
	if op.timing.Takes == 0 && x.fault.action() != hold {
		s.finish(op)
	}
	if !op.change.Synchronous {
		return answer
	}
	select {
	case <-op.done:
	case <-x.Context().Done():
		return reply{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if op.failure != nil {
		failure := *op.failure
		x.header.Del("Azure-AsyncOperation")
		return refused(&failure)
	}
	return s.written(x, op.change)
}

// accept starts a write's operation and prepares the first answer. It returns no operation if the answer is final.
func (s *Server) accept(x *exchange, req state.Request, malformed error) (*operation, reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	charge := throttle.Call{ID: x.id, Creates: s.cloud.Lookup(x.id.Key()) == nil, PublicIPsInFlight: s.operations.publicIPs}
	if err := s.admit(x, writeAction(x.id, x.Method), charge); err != nil {
		return nil, refused(err)
	}
	if malformed != nil {
		return nil, refused(arm.Errorf(http.StatusBadRequest, "InvalidRequestContent", "The request content was invalid and could not be deserialized: %v.", malformed).AtGateway())
	}
	if rights := s.rightsOf(x.call.Caller); rights.restricted() {
		req.Allowed = rights.allow
	}
	req.HasToken = func(subscription string) bool { return slices.Contains(x.tenants, s.tenantOf(subscription)) }
	return s.submit(x, req)
}

// submit is accept for a call that has been let in. The caller holds mu.
func (s *Server) submit(x *exchange, req state.Request) (*operation, reply) {
	if s.closing.Err() != nil {
		return nil, reply{}
	}
	if err := s.checkShareName(req); err != nil {
		return nil, refused(err)
	}
	change, err := s.cloud.Accept(req)
	if err != nil {
		return nil, refused(err)
	}
	if change.Missing() {
		return nil, reply{status: http.StatusNoContent}
	}
	s.supersede(change.Supersedes)
	op := s.begin(x, change)
	if !change.NoOperation {
		s.announceOperation(x, op)
	}
	switch {
	case change.Verb == Delete, change.Verb == DeleteInstances:
		return op, reply{status: http.StatusAccepted}
	case change.Synchronous:
		return op, reply{}
	}
	return op, s.written(x, change)
}

// written answers a write: as a rule with the resource. The caller holds mu.
func (s *Server) written(x *exchange, change *state.Change) reply {
	switch {
	case change.Verb == Migrate:
		return ok(jsondoc.Doc{"migratedPools": change.Pools})
	case change.Verb == Delete && change.Receipt != nil:
		return reply{status: http.StatusOK, body: change.Receipt}
	case change.Verb == Delete:
		return plainText(x, http.StatusOK)
	case change.Verb == Create && x.id.Type == StorageAccounts:
		return plainText(x, http.StatusAccepted)
	case x.id.Type.IsDisk():
		return reply{status: http.StatusAccepted, body: change.Receipt}
	}
	body, etag, err := s.cloud.Get(x.id, state.Plain)
	if err != nil {
		return refused(err)
	}
	if change.Receipt != nil {
		body = change.Receipt
	}
	if !x.id.Type.IsNetworking() && etag != "" {
		x.header.Set("ETag", etag)
	}
	if change.Verb == Create || x.id.Type == RoleDefinitions {
		return reply{status: http.StatusCreated, body: body}
	}
	return reply{status: http.StatusOK, body: body}
}

// begin records an operation and, unless it takes no time, arranges its end. The caller holds mu.
func (s *Server) begin(x *exchange, change *state.Change) *operation {
	op := &operation{
		id: s.cloud.GUID(), signature: s.cloud.GUID(), change: change, method: x.Method, timing: s.profile.timing(change),
		failure: change.Failure, status: inProgress, started: time.Now(), done: make(chan struct{}),
	}
	if x.fault.action() == failOperation {
		op.failure = x.fault.refusal()
	}
	if op.failure != nil && !change.NoOperation {
		change.Synchronous = false
	}
	ops := &s.operations
	if ops.idle == nil {
		ops.idle = make(chan struct{})
	}
	ops.byID[op.id], ops.running[change] = op, op
	if change.ID.Type == PublicIPs {
		ops.publicIPs++
	}
	takes := s.profile.wall(op.timing.Takes)
	if x.fault.action() == hold {
		x.fault.announce()
		s.background.Go(func() {
			select {
			case <-x.fault.released:
				s.finishAfter(op, time.Until(op.started.Add(takes)))
			case <-s.closing.Done():
			}
		})
	} else if op.timing.Takes > 0 {
		op.due = op.started.Add(takes)
		s.background.Go(func() { s.finishAfter(op, takes) })
	}
	return op
}

func (s *Server) finishAfter(op *operation, wait time.Duration) {
	if sleep(s.closing, wait) {
		s.finish(op)
	}
}

// finish lands or fails an operation, unless it has ended already.
func (s *Server) finish(op *operation) {
	s.landing.Lock()
	defer s.landing.Unlock()
	hooks, ended := s.land(op)
	if !ended {
		return
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.retire(op)
	}()
	id := op.change.ID
	for _, hook := range hooks {
		(*hook)(Write{Method: op.method, Verb: op.change.Verb, Type: id.Type, ID: id.String(), Name: id.Name()})
	}
}

func (s *Server) land(op *operation) (hooks []*func(Write), ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if op.status != inProgress {
		return nil, false
	}
	if op.failure != nil {
		op.status, op.ended = state.Failed, time.Now()
		s.cloud.Fail(op.change)
		return nil, true
	}
	op.status, op.ended = state.Succeeded, time.Now()
	s.cloud.Land(op.change)
	s.publish()
	switch id := op.change.ID; {
	case id.Type.IsDisk(), id.Type == StorageAccounts:
		body, _, _ := s.cloud.Get(id, state.Plain) // What is gone leaves no output.
		if op.output, _ = jsondoc.Parse(body); s.options.Stack {
			dropNewerFields(id.Type, op.output)
		}
	case id.Type == FileShares && op.change.Verb == Delete:
		s.shareNamesFree[id.Key()] = op.ended.Add(s.profile.wall(s.profile.ShareNameWait))
	}
	if op.change.Unchanged {
		return nil, true
	}
	return slices.Clone(s.hooks), true
}

// retire forgets that an operation was running. The caller holds mu.
func (s *Server) retire(op *operation) {
	ops := &s.operations
	delete(ops.running, op.change)
	close(op.done)
	if op.change.ID.Type == PublicIPs {
		ops.publicIPs--
	}
	if len(ops.running) == 0 {
		close(ops.idle)
		ops.idle = nil
	}
}

// supersede cancels the operation of a write that a newer one overtook. The caller holds mu.
func (s *Server) supersede(change *state.Change) {
	op := s.operations.running[change]
	if op == nil || op.status != inProgress {
		return
	}
	op.status, op.ended = canceled, time.Now()
	if change.ID.Type.Provider() == Compute {
		op.failure = arm.Errorf(http.StatusConflict, "OperationPreempted", "Operation execution has been preempted by a more recent operation.")
	} else {
		op.failure = arm.Errorf(http.StatusConflict, canceled, "Operation was canceled.").
			WithDetail("CanceledAndSupersededDueToAnotherOperation", "Operation "+op.id+" was canceled and superseded by a newer operation.")
	}
	s.retire(op)
}

// announceOperation sets the headers that lead a client to the operation. The caller holds mu.
func (s *Server) announceOperation(x *exchange, op *operation) {
	provider := x.id.Type.Provider()
	link := func(collection string) string {
		query := url.Values{"api-version": {x.URL.Query().Get("api-version")}, "s": {op.signature}}
		return fmt.Sprintf("https://%s/subscriptions/%s/providers/%s/locations/%s/%s/%s?%s", x.Host, x.id.Subscription, provider, op.change.Location, collection, op.id, query.Encode())
	}
	status := link(operationsOf(x.id.Type))
	if provider != Storage {
		x.header.Set("Azure-AsyncOperation", status)
	}
	switch {
	case op.change.Verb == Delete && provider == Network:
		x.header.Set("Location", link("operationResults"))
	case op.change.Verb == Delete, op.change.Verb == DeleteInstances, x.id.Type.IsDisk(), provider == Storage:
		x.header.Set("Location", status+"&monitor=true")
	}
	if !op.change.Synchronous {
		s.setRetryAfter(x, op.timing.FirstWait)
	}
}

// operationsOf names the collection that holds the operations on a type.
func operationsOf(t Type) string {
	switch {
	case t.IsDisk():
		return "DiskOperations"
	case t.Provider() == Storage:
		return "asyncoperations"
	}
	return "operations"
}

func isOperation(id arm.ID) bool {
	_, collection, _ := strings.Cut(arm.Key(string(id.Type)), "/locations/")
	return id.Group == "" && len(id.Names) == 2 && strings.Contains(collection, "operation")
}

func (s *Server) pollRoute(id arm.ID) (Call, arm.ID, func(*exchange) reply) {
	s.mu.Lock()
	op := s.operations.byID[id.Name()]
	s.mu.Unlock()
	if op == nil {
		return Call{Kind: PollCall}, id, func(*exchange) reply {
			return refused(arm.Errorf(http.StatusNotFound, "NotFound", "Operation %s not found.", id.Name()))
		}
	}
	target := op.change.ID
	return Call{Kind: PollCall, Type: target.Type, Group: target.Group, Name: target.Name()}, id, func(x *exchange) reply { return s.poll(x, op) }
}

func (s *Server) poll(x *exchange, op *operation) reply {
	// A busy machine may run the timer late; a poll that waited as told should not pay for that.
	if !op.due.IsZero() && !time.Now().Before(op.due) {
		s.finish(op)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	target, query := op.change.ID, x.URL.Query()
	if err := s.admit(x, pollAction(target), throttle.Call{ID: target, Operation: op.id}); err != nil {
		return refused(err)
	}
	if query.Get("s") != op.signature {
		return refused(arm.Guessed("InvalidOperationSignature", "The URL of operation %s was altered. Poll it unchanged.", op.id))
	}
	if op.status == inProgress {
		s.setRetryAfter(x, op.timing.PollWait)
	}
	if query.Has("monitor") || strings.EqualFold(x.id.Type.Last(), "operationResults") {
		return op.result(x)
	}
	return op.report()
}

// report answers a poll of Azure-AsyncOperation: 200 whatever the outcome.
func (op *operation) report() reply {
	body := jsondoc.Doc{"status": op.status}
	if op.change.ID.Type.Provider() == Compute {
		body.Merge(jsondoc.Doc{"name": op.id, "startTime": op.started.UTC().Format(time.RFC3339Nano)})
		if op.status != inProgress {
			body["endTime"] = op.ended.UTC().Format(time.RFC3339Nano)
		}
	}
	if op.output != nil {
		body["properties"] = doc{"output": op.output}
	}
	if op.status == inProgress || op.failure == nil {
		return ok(body)
	}
	body["error"] = op.failure
	return reply{status: http.StatusOK, body: body.JSON(), err: op.failure}
}

// result answers a poll of Location: 202 until the end.
func (op *operation) result(x *exchange) reply {
	switch {
	case op.status == inProgress:
		x.header.Set("Location", "https://"+x.Host+x.URL.RequestURI())
		return reply{status: http.StatusAccepted}
	case op.failure != nil:
		failure := *op.failure
		return refused(&failure)
	case op.output != nil:
		return ok(op.output)
	}
	return reply{status: http.StatusOK}
}
