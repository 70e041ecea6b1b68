package azsim

import (
	"cmp"
	"context"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
)

const (
	maxRequestBytes  = 4 << 20
	maxResponseBytes = 8 << 20
)

// exchange is one call on its way through the simulator.
type exchange struct {
	*http.Request
	call   *Call // guarded by mu once logged
	id     arm.ID
	body   []byte
	header http.Header // of the answer
	fault  *Injection
	// tenants are those for which the call has a token.
	tenants []string
}

// reply is an answer. The zero value breaks off the call.
type reply struct {
	status int
	body   []byte
	// err is sent as the body if there is none, and is logged either way.
	err *arm.Error
}

func ok(body jsondoc.Doc) reply { return reply{status: http.StatusOK, body: body.JSON()} }

func refused(err *arm.Error) reply { return reply{status: err.Status, err: err} }

// handle logs a call, applies latency and faults, and sends the reply that serve gives.
func (s *Server) handle(w http.ResponseWriter, r *http.Request, call Call, id arm.ID, serve func(*exchange) reply) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1))
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	call.Time, call.Method, call.Path, call.Query, call.RequestBytes = time.Now(), r.Method, r.URL.Path, r.URL.RawQuery, len(body)
	call.IfMatch, call.IfNoneMatch = r.Header.Get("If-Match"), r.Header.Get("If-None-Match")
	if call.Kind == WriteCall && !s.options.OmitBodies {
		call.Body = body
	}
	x := &exchange{Request: r, call: &call, id: id, body: body, header: w.Header()}

	s.mu.Lock()
	if s.closing.Err() != nil {
		s.mu.Unlock()
		panic(http.ErrAbortHandler)
	}
	s.background.Add(1) // Close must not return while this call can still run a test's hook.
	defer s.background.Done()
	x.fault = s.faultFor(x.call)
	call.Injected = x.fault != nil
	s.calls = append(s.calls, x.call)
	delay := s.profile.wall(s.profile.RoundTrip)
	s.mu.Unlock()

	var answer reply
	if call.Kind == MetadataCall || sleep(r.Context(), delay) {
		answer = s.underFault(r.Context(), x, serve)
	}
	s.send(w, x, answer)
}

func (s *Server) underFault(ctx context.Context, x *exchange, serve func(*exchange) reply) reply {
	switch x.fault.action() {
	case refuse, penalise:
		return refused(x.fault.refusal())
	case drop:
		return reply{}
	case answerEmpty:
		return reply{status: http.StatusOK}
	case loseAnswer:
		serve(x)
		return reply{}
	case timeOut:
		serve(x)
		clear(x.header)
		return refused(x.fault.refusal())
	case hang:
		select {
		case <-x.fault.released:
		case <-ctx.Done():
			return reply{}
		}
	case interfere:
		if edit := x.fault.fault.Effect.before; edit != nil {
			edit()
		} else {
			_ = s.Touch(x.id.String()) // Nobody can have written what does not exist.
		}
	case pass, hold, failOperation:
	}
	return serve(x)
}

func (s *Server) send(w http.ResponseWriter, x *exchange, answer reply) {
	if s.options.Stack && x.call.Type != "" && answer.err == nil && x.call.Kind != PollCall {
		answer.body = forStack(x.call.Type, answer.body)
		if x.call.Type.Provider() == Compute {
			x.header.Del("ETag")
		}
	}
	if len(answer.body) > maxResponseBytes {
		answer = refused(arm.Errorf(http.StatusInternalServerError, "InternalServerError", "The response is larger than %d bytes.", maxResponseBytes).AtGateway())
	}
	s.mu.Lock()
	if answer.err != nil {
		if answer.body == nil {
			answer.body = s.wordError(x, answer.err)
		}
		x.call.Code, x.call.Message = answer.err.Code, answer.err.Message
	}
	x.call.Status, x.call.ResponseBytes = answer.status, len(answer.body)
	if x.fault.action() == hold {
		x.fault.announce()
	}
	s.mu.Unlock()

	if answer.status == 0 {
		panic(http.ErrAbortHandler)
	}
	if answer.body != nil && x.header.Get("Content-Type") == "" {
		x.header.Set("Content-Type", "application/json; charset=utf-8")
	}
	x.header.Set("Content-Length", strconv.Itoa(len(answer.body)))
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body) // A client that has gone needs no answer.
}

// wordError sets an error's headers and returns its body. The caller holds mu.
func (s *Server) wordError(x *exchange, err *arm.Error) []byte {
	if err.CodeGuessed && s.cloud.Assume.GuessedCodesDiffer {
		err.Code = strings.ReplaceAll(http.StatusText(err.Status), " ", "")
	}
	if err.FromGateway {
		x.header.Set("X-Ms-Failure-Cause", "gateway")
	}
	wait := err.RetryAfter
	if err.Status == http.StatusTooManyRequests && x.fault.action() != refuse {
		wait = cmp.Or(wait, s.profile.BusyWait, time.Second)
	}
	s.setRetryAfter(x, wait)
	if isFileCall(x.Request) || x.call.Type != "" && isBlobCall(x.Request) {
		return wordFileError(x, err)
	}
	return jsondoc.Doc{"error": err}.JSON()
}

// setRetryAfter announces a wait in simulated time. The caller holds mu.
func (s *Server) setRetryAfter(x *exchange, wait time.Duration) {
	if wait <= 0 {
		return
	}
	wait = s.profile.wall(wait)
	x.header.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	// Azure counts in whole seconds, so only a profile quicker than Azure needs this.
	if s.profile.speed() != 1 || wait < time.Second && !s.profile.Throttle {
		x.header.Set("Retry-After-Ms", strconv.FormatInt((wait+time.Millisecond-1).Milliseconds(), 10))
	}
}
