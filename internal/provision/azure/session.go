package azure

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// where is the place of every step and change in the log.
const where = "azure"

// routes says how the outside is reached. The zero value is the usual way.
type routes struct {
	azure      policy.Transporter
	kubernetes func(pki.Access) *rest.Config
}

// session is one pass over a cluster's resources.
type session struct {
	*layout
	run    *run.Run
	client *client
	routes routes
	log    *report.Log
	// dry writes nothing. preview is a dry pass that the user sees.
	dry, preview bool
	// removalsFinished says that no earlier run has left a machine half removed.
	removalsFinished bool

	groupExists atomic.Bool
	// kept is what the spec needs, and gone what has been deleted.
	kept, gone idSet
	// Each fact is set by one step, and read by those that come after it.
	facts

	mu     sync.Mutex
	memory store.Azure
}

func open(ctx context.Context, r *run.Run, via routes) (*session, error) {
	if r.Cluster.Spec.Azure == nil {
		return nil, errors.New("spec.azure is not set, so the cluster is not on Azure")
	}
	c, err := logIn(ctx, r.Cluster.Spec.Azure, via.azure)
	if err != nil {
		return nil, err
	}
	if via.kubernetes == nil {
		via.kubernetes = pki.Access.REST
	}
	return newSession(r, c, via), nil
}

func newSession(r *run.Run, c *client, via routes) *session {
	record := r.State.Record()
	memory := arm.Value(record.Azure)
	return &session{
		layout: &layout{cluster: r.Cluster, azure: r.Cluster.Spec.Azure, uid: record.UID, formerTags: memory.Tags},
		run:    r, client: c, routes: via, log: r.Log, dry: r.DryRun, preview: r.DryRun, memory: memory,
	}
}

// rehearsal returns a session that finds all faults and facts, and neither writes nor says anything.
func (s *session) rehearsal() *session {
	quiet := newSession(s.run, s.client, s.routes)
	quiet.dry, quiet.preview, quiet.log = true, false, report.New(io.Discard)
	return quiet
}

// recall returns what is remembered. Its lists and maps are never changed in place.
func (s *session) recall() store.Azure {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.memory
}

func (s *session) remember(ctx context.Context, change func(*store.Azure)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.memory
	change(&next)
	if !s.dry {
		if err := s.run.State.Update(ctx, func(record *store.Record) { record.Azure = &next }); err != nil {
			return err
		}
	}
	s.memory = next
	return nil
}

// claim records that a resource without tags is the cluster's.
func (s *session) claim(ctx context.Context, id string) error {
	return s.remember(ctx, func(m *store.Azure) {
		if !containsFold(m.Untagged, id) {
			m.Untagged = union(m.Untagged, []string{id})
		}
	})
}

func (s *session) disclaim(ctx context.Context, id string) error {
	return s.remember(ctx, func(m *store.Azure) {
		m.Untagged = slices.DeleteFunc(slices.Clone(m.Untagged), func(other string) bool { return strings.EqualFold(other, id) })
	})
}

func (s *session) founded() bool { return s.run.State.Record().Founded }

// idSet holds resource IDs, in any letter case.
type idSet struct{ ids sync.Map }

func (s *idSet) add(id string) { s.ids.Store(strings.ToLower(id), true) }

func (s *idSet) has(id string) bool {
	_, found := s.ids.Load(strings.ToLower(id))
	return found
}

// covers reports whether it has the resource, or one that holds it.
func (s *idSet) covers(id string) bool {
	for ; strings.Contains(id, "/"); id = id[:strings.LastIndexByte(id, '/')] {
		if s.has(id) {
			return true
		}
	}
	return false
}
