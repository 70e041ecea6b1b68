package azsim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/traffic"
)

// This file reads and changes resources behind a client's back. None of it is
// logged, delayed, throttled or hit by faults, and none of it runs hooks.

// IsNotFound reports whether err says that a resource, or what holds it, is missing.
func IsNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

func hasStatus(err error, status int) bool {
	refusal, isRefusal := errors.AsType[*Error](err)
	return isRefusal && refusal.Status == status
}

// withID runs do under the lock.
func (s *Server) withID(id string, do func(arm.ID) *arm.Error) error {
	parsed, err := arm.Parse(id)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.publish()
	if refusal := do(parsed); refusal != nil {
		return refusal
	}
	return nil
}

// Get returns a resource or a child as Azure would, with any instance view.
func (s *Server) Get(id string) (json.RawMessage, error) {
	body, _, err := s.get(id)
	return body, err
}

func (s *Server) get(id string) (body []byte, etag string, err error) {
	err = s.withID(id, func(id arm.ID) (refusal *arm.Error) {
		body, etag, refusal = s.cloud.Get(id, state.Exact)
		return refusal
	})
	return append([]byte(nil), body...), etag, err
}

// Exists reports whether a resource or a child exists.
func (s *Server) Exists(id string) bool {
	_, err := s.Get(id)
	return err == nil
}

// List returns every resource or child of a type, in any group, oldest first.
func (s *Server) List(t Type) []json.RawMessage {
	s.mu.Lock()
	defer s.mu.Unlock()
	var items []json.RawMessage
	for _, item := range s.cloud.All(t) {
		items = append(items, append([]byte(nil), item...))
	}
	return items
}

// InForce returns the resources of a top-level type as Reach sees them: without
// writes that are running or have failed, and without derived fields. Callers
// must not change them.
func (s *Server) InForce(t Type) []jsondoc.Doc {
	s.mu.Lock()
	defer s.mu.Unlock()
	var docs []jsondoc.Doc
	for _, r := range s.cloud.OfType(t) {
		if r.Landed != nil {
			docs = append(docs, r.Landed.Doc)
		}
	}
	return docs
}

// Read decodes a resource into T, typically an SDK model.
func Read[T any](s *Server, id string) (T, error) {
	var value T
	body, err := s.Get(id)
	if err == nil {
		err = json.Unmarshal(body, &value)
	}
	return value, err
}

// ReadAll decodes every resource of a type into T.
func ReadAll[T any](s *Server, t Type) ([]T, error) {
	items := s.List(t)
	values := make([]T, len(items))
	for i, item := range items {
		if err := json.Unmarshal(item, &values[i]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Put writes a resource or a child as another writer would: it is validated,
// lands at once and changes ETags. body is an SDK model or a json.RawMessage.
// A new public IP may name its own ipAddress.
func (s *Server) Put(id string, body json.Marshaler) error {
	data, err := body.MarshalJSON()
	if err != nil {
		return err
	}
	return s.put(id, data, "")
}

func (s *Server) put(id string, data []byte, ifMatch string) error {
	body, err := jsondoc.Parse(data)
	if err != nil {
		return fmt.Errorf("the body for %s is not a JSON object: %w", id, err)
	}
	return s.withID(id, func(id arm.ID) *arm.Error {
		return s.apply(state.Request{Method: http.MethodPut, ID: id, Body: body, IfMatch: ifMatch})
	})
}

// Edit reads a resource into T, lets change alter it, and Puts it back. It
// starts over if a client wrote in between.
func Edit[T any](s *Server, id string, change func(*T)) error {
	for {
		body, etag, err := s.get(id)
		if err != nil {
			return err
		}
		var value T
		if err := json.Unmarshal(body, &value); err != nil {
			return err
		}
		change(&value)
		if body, err = json.Marshal(value); err != nil {
			return err
		}
		if err := s.put(id, body, etag); !hasStatus(err, http.StatusPreconditionFailed) {
			return err
		}
	}
}

// Delete deletes a resource or a child as another writer would. What is in use
// is refused; what is missing is not an error.
func (s *Server) Delete(id string) error {
	return s.withID(id, func(id arm.ID) *arm.Error { return s.apply(state.Request{Method: http.MethodDelete, ID: id}) })
}

// apply makes a write land at once. The caller holds mu.
func (s *Server) apply(req state.Request) *arm.Error {
	req.Outsider = true
	change, err := s.cloud.Accept(req)
	if err == nil {
		s.supersede(change.Supersedes)
		s.cloud.Land(change)
	}
	return err
}

// AddEndpointConnection connects a consumer's private endpoint to the private
// link service with the ID. The connection is ID(EndpointConnections, link, name).
func (s *Server) AddEndpointConnection(linkID, name string) error {
	return s.withID(linkID, func(id arm.ID) *arm.Error { return s.cloud.Connect(id, name) })
}

// Touch changes a resource's ETag and nothing else.
func (s *Server) Touch(id string) error { return s.withID(id, s.cloud.Touch) }

// Overwrite merges a JSON object into a resource with no validation, to stage
// what Azure should never return. Objects merge; arrays and nulls replace:
//
//	sim.Overwrite(node.ID, `{"properties": {"networkProfile": {"networkInterfaces": null}}}`)
func (s *Server) Overwrite(id, object string) error {
	patch, err := jsondoc.Parse([]byte(object))
	if err != nil {
		return fmt.Errorf("the patch for %s is not a JSON object: %w", id, err)
	}
	return s.withID(id, func(id arm.ID) *arm.Error { return s.cloud.Overwrite(id, patch) })
}

// SetProvisioningState forces a state such as "Failed", "Updating" or
// "Deleting". A successful write returns the resource to "Succeeded".
func (s *Server) SetProvisioningState(id, provisioningState string) error {
	return s.withID(id, func(id arm.ID) *arm.Error { return s.cloud.SetState(id, provisioningState) })
}

// Load adds the resources in a JSON array as they are, with no validation, and
// creates their groups. It reads UTF-8, or UTF-16 with a byte order mark.
func (s *Server) Load(r io.Reader) error {
	data, err := io.ReadAll(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.publish()
	return s.cloud.Load(data)
}

// Dump writes every resource in the form that Load reads, without ETags and provisioning states.
func (s *Server) Dump(w io.Writer) error {
	s.mu.Lock()
	data, err := s.cloud.Dump()
	s.mu.Unlock()
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// Reach tells which nodes get a packet. It sees only writes that have landed.
func (s *Server) Reach(p Packet) Verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	return traffic.Judge(s.cloud, p, s.probe)
}

// SetProbeHealth decides which running nodes answer which probes. Nil, the
// default, passes them all. healthy must not call the Server.
func (s *Server) SetProbeHealth(healthy func(Probe) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.probe = healthy
}
