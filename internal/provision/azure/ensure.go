package azure

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/pkg/retry"
)

const (
	// maxConflicts is how often another writer may get there first.
	maxConflicts = 20
	// maxLag is how long a new identity, role or group may take to be known everywhere, and a deleted VM to let go of its interface.
	maxLag = 5 * time.Minute
	// maxSettling is how long another's operation, or that of an interrupted run, may take.
	maxSettling = 20 * time.Minute
)

// goal is what one resource should be.
type goal[T any] struct {
	id string
	// plan takes a copy of the resource, or nil if it is absent, and returns what it should be, or nil to leave it alone.
	plan func(have *T) (*T, error)
	// tags are beside the cluster's.
	tags map[string]string
	// borrowed says that it is another's, so that it needs and gets no tags.
	borrowed bool
	// note says more of a new one.
	note string
	// send turns the plan into the request, where that is not the same. It may record what the write will hide.
	send func(ctx context.Context, have *resource[T], planned *T) (*T, error)
	// patch changes an existing one with PATCH.
	patch bool
}

// change is a write that a goal needs.
type change[T any] struct {
	report.Change
	planned *T
	tags    arm.Tags
}

// decide returns nil if the resource is as it should be.
func (g goal[T]) decide(l *layout, have *resource[T]) (*change[T], error) {
	tagged := kindOf(g.id).ownerTag != "" && !g.borrowed
	var present header
	var before document
	if have != nil {
		if present, before = have.header, toDocument(have.body); tagged && !l.owns(&present) {
			return nil, fmt.Errorf("%s exists and was not made for this cluster; give the cluster another name or resource group, or the --state that it was made with", have.ID)
		}
	}
	planned, err := g.plan(toModel[T](before))
	if err != nil || planned == nil {
		return nil, err
	}
	c := &change[T]{Change: report.Change{Where: where}, planned: planned}
	after := toDocument(planned)
	if tagged {
		c.tags = l.tagsOf(g.id, present.Tags, g.tags)
		after["tags"] = toDocument(&c.tags)
	}
	switch {
	case have == nil:
		c.What = strings.TrimSuffix("create "+describe(g.id)+", "+g.note, ", ")
	case !reflect.DeepEqual(before, after):
		c.What, c.Diff = "update "+describe(g.id), udiff.Unified("now", "planned", indented(before), indented(after))
		if g.borrowed && g.note != "" {
			c.What += ", " + g.note
		}
	case have.failed():
		c.What = "repair " + describe(g.id) + ", which is in state " + have.Properties.ProvisioningState
	default:
		return nil, nil
	}
	return c, nil
}

func indented(doc document) string {
	data, _ := json.MarshalIndent(doc, "", "  ") //nolint:errchkjson // It came from JSON.
	return string(data) + "\n"
}

// ensure brings a resource to its goal and returns it. Without writes it returns the plan, which lacks what Azure fills in.
func ensure[T any](ctx context.Context, s *session, g goal[T]) (*T, error) {
	s.kept.add(g.id)
	return pursue(ctx, s, g)
}

// edit changes a resource if it exists, without making it one that the spec needs, and leaves its tags alone.
func edit[T any](ctx context.Context, s *session, id string, plan func(have *T) (*T, error)) error {
	_, err := pursue(ctx, s, goal[T]{id: id, borrowed: true, plan: func(have *T) (*T, error) {
		if have == nil {
			return nil, nil
		}
		return plan(have)
	}})
	return err
}

func pursue[T any](ctx context.Context, s *session, g goal[T]) (result *T, err error) {
	err = persist(ctx, func() error {
		have, err := getSettled[T](ctx, s, g.id)
		if err != nil {
			return err
		}
		c, err := g.decide(s.layout, have)
		switch {
		case err != nil:
			return err
		case c == nil:
			result = arm.Or(have).body
			return nil
		}
		if result = c.planned; !s.dry {
			if result, err = carryOut(ctx, s, g, have, c); err != nil {
				return fmt.Errorf("cannot %s: %w", c.What, err)
			}
		}
		s.log.Change(c.Change)
		return nil
	})
	return result, err
}

func carryOut[T any](ctx context.Context, s *session, g goal[T], have *resource[T], c *change[T]) (_ *T, err error) {
	s.log.Step(where, "%s", c.What)
	model := c.planned
	if g.send != nil {
		if model, err = g.send(ctx, have, model); err != nil {
			return nil, err
		}
	}
	body, method, condition := toDocument(model), http.MethodPut, unchangedSince(nil)
	if c.tags != nil {
		body["tags"] = c.tags
	}
	if have != nil {
		if condition = unchangedSince(&have.header); g.patch {
			method = http.MethodPatch
		}
	}
	if err := s.client.write(ctx, method, g.id, condition, body); err != nil {
		return nil, err
	}
	if kindOf(g.id).version == authorizationVersion {
		// They are slow to be readable, and say nothing new.
		return model, nil
	}
	written, err := getSettled[T](ctx, s, g.id)
	if err == nil && written == nil {
		err = errEmptyAnswer
	}
	return arm.Or(written).body, err
}

// getSettled waits for an operation that is under way, since what it shows meanwhile may not last.
func getSettled[T any](ctx context.Context, s *session, id string) (*resource[T], error) {
	for start := time.Now(); ; {
		have, err := get[T](ctx, s, id)
		if err != nil || have == nil || have.settled() || s.dry {
			return have, err
		}
		if time.Since(start) > maxSettling {
			return nil, fmt.Errorf("%s is still in state %s after %s; run the command again once Azure has finished", describe(id), have.Properties.ProvisioningState, maxSettling)
		}
		if err := pause(ctx, start); err != nil {
			return nil, fmt.Errorf("waiting for %s, which is in state %s: %w", describe(id), have.Properties.ProvisioningState, err)
		}
	}
}

// persist reads and plans again after another writer, and waits for what Azure is slow to learn.
func persist(ctx context.Context, attempt func() error) error {
	for start, conflicts := time.Now(), 0; ; {
		err := attempt()
		lagging := arm.HasCode(err, "PrincipalNotFound", "RoleDefinitionDoesNotExist", "RoleDefinitionHasAssignments", "FailedIdentityOperation", "NicReservedForAnotherVm")
		if retry.Classify(err) == retry.Stale || arm.HasCode(err, "BlobAlreadyExists") {
			if conflicts++; conflicts == maxConflicts {
				return err
			}
		} else if !lagging || time.Since(start) > maxLag {
			return err
		}
		if interrupted := pause(ctx, start); interrupted != nil {
			return fmt.Errorf("%w, after: %w", interrupted, err)
		}
	}
}

// pause grows with the wait so far, up to what Compute's quota of reads allows.
func pause(ctx context.Context, since time.Time) error {
	select {
	case <-time.After(min(max(time.Since(since)/2, 50*time.Millisecond), 5*time.Second)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// remove deletes a resource if, as it is at that moment, it is one that may go.
func (s *session) remove(ctx context.Context, id string, mayGo func(*header) bool) error {
	return persist(ctx, func() error {
		// A machine may never finish starting, and its deletion takes over from any other operation.
		compute := kindOf(id).isCompute()
		have, err := get[unread](ctx, s, id)
		if have != nil && !have.settled() && (!compute || have.deleting()) {
			have, err = getSettled[unread](ctx, s, id)
		}
		if err != nil || have != nil && !mayGo(&have.header) {
			return err
		}
		if have != nil {
			if err := s.removeAsRead(ctx, id, &have.header, compute); err != nil {
				return err
			}
		}
		s.gone.add(id)
		return nil
	})
}

func (s *session) removeAsRead(ctx context.Context, id string, read *header, regardless bool) error {
	what := "delete " + describe(id)
	if !s.dry {
		s.log.Step(where, "%s", what)
		condition := unchangedSince(read)
		if regardless {
			condition = nil
		}
		if err := s.client.write(ctx, http.MethodDelete, id, condition, nil); err != nil && !s.saysAbsent(id, err) {
			return fmt.Errorf("cannot %s: %w", what, err)
		}
	}
	s.log.Change(report.Change{Where: where, What: what})
	return nil
}

// always is for what is known to be the cluster's in another way than by its tags.
func always(*header) bool { return true }
