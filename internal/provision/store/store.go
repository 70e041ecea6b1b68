// Package store keeps each cluster's Record in a folder, in Azure Blob Storage or in a Kubernetes Secret,
// and lets one process at a time change it.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/google/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
)

// LocationVariable names the store when no location is given.
const LocationVariable = "LAZULI_STATE"

// The errors that callers tell apart, beside LockedError.
var (
	ErrNotFound = errors.New("no such cluster")
	ErrLockLost = errors.New("the lock was lost")
)

var errChanged = fmt.Errorf("%w: something else changed the record; run the command again", ErrLockLost)

// Options is how a store is reached. The zero value suits the command line.
type Options struct {
	// Credential logs in to Blob Storage, in place of the environment's login.
	Credential azcore.TokenCredential
	// Azure is the transport, cloud and retries for Blob Storage.
	Azure azcore.ClientOptions
	// Kubernetes reaches a Secret, in place of the kubeconfig or the pod's service account.
	Kubernetes *rest.Config
	// Lease is how long the lock on a blob or Secret outlives its holder. The default is 30 seconds.
	Lease time.Duration
	// Waiting is called when Lock starts to watch whether another holder is alive.
	Waiting func(Holder)
}

// Store is a place for Records.
type Store struct {
	location string
	backend  backend
}

// backend keeps one text under each name.
type backend interface {
	// read returns nil if there is none.
	read(ctx context.Context, name string) ([]byte, error)
	list(ctx context.Context) ([]string, error)
	// lock also reads. It calls lost if the claim ends before it is released.
	lock(ctx context.Context, name string, holder Holder, lost func(error)) (claim, []byte, error)
}

// claim is the right to change one name's text.
type claim interface {
	// write replaces the text, or with nil removes it.
	write(ctx context.Context, data []byte) error
	release() error
}

// Open takes a folder, a container's URL with an optional prefix, or secret://NAMESPACE/SECRET.
// An empty location is $LAZULI_STATE, or else a folder in the user's configuration. Open writes nothing.
func Open(_ context.Context, location string, options Options) (*Store, error) {
	location, err := orDefault(location)
	if err != nil {
		return nil, err
	}
	remote := leased{term: cmp.Or(options.Lease, defaultLease), waiting: options.Waiting}
	scheme, path, isURL := strings.Cut(location, "://")
	switch scheme = strings.ToLower(scheme); {
	case !isURL:
		return openFolder(location)
	case scheme == "https" || scheme == "http":
		location, remote.shelf, err = openBlobs(location, options)
	case scheme == "secret":
		remote.shelf, err = openSecret(path, options.Kubernetes)
	default:
		err = fmt.Errorf("state cannot be kept at %.20q; give a folder, the https:// URL of a blob container, or secret://NAMESPACE/NAME", scheme+"://")
	}
	if err != nil {
		return nil, err
	}
	return &Store{location, remote}, nil
}

func orDefault(location string) (string, error) {
	for _, given := range []string{location, os.Getenv(LocationVariable)} {
		if given = strings.TrimSpace(given); given != "" {
			return given, nil
		}
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no default place for state: %w; give --state or set %s", err, LocationVariable)
	}
	return filepath.Join(dir, "lazuli", "clusters"), nil
}

// String returns the location, which holds no secret.
func (s *Store) String() string { return s.location }

// Get reads a cluster's Record without its lock.
func (s *Store) Get(ctx context.Context, name string) (*Record, error) {
	data, err := s.read(ctx, name)
	if err != nil {
		return nil, err
	}
	if data == nil {
		return nil, fmt.Errorf("%w: %s is not in %s; check the name and --state", ErrNotFound, name, s)
	}
	record, err := decode(data)
	return record, s.explain(name, err)
}

// List returns the clusters' names in order.
func (s *Store) List(ctx context.Context) ([]string, error) {
	names, err := s.backend.list(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the clusters in %s: %w", s, err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return checkName(name) != nil })
	slices.Sort(names)
	return names, nil
}

// Lock starts the one Session that may change a cluster's Record, or returns a *LockedError.
// If there is no Record it starts a new one, which the first Update stores.
func (s *Store) Lock(ctx context.Context, name string) (*Session, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	session := s.newSession(ctx, name)
	claim, data, err := s.backend.lock(ctx, name, thisProcess(), func(err error) { session.end(s.explain(name, err)) })
	if err != nil {
		session.end(err)
		return nil, s.explain(name, err)
	}
	session.claim = claim
	return session.start(data)
}

// Preview starts a Session that takes no lock and changes only its own memory.
func (s *Store) Preview(ctx context.Context, name string) (*Session, error) {
	data, err := s.read(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.newSession(ctx, name).start(data)
}

func (s *Store) read(ctx context.Context, name string) ([]byte, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	data, err := s.backend.read(ctx, name)
	return data, s.explain(name, err)
}

func (s *Store) explain(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the state of %s in %s: %w", name, s, err)
}

// checkName keeps a name from leading out of the store.
func checkName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%.80q is not a cluster's name; use lower-case letters, digits and dashes", name)
	}
	return nil
}

func newRecord() *Record { return &Record{Format: format, UID: uuid.NewString()} }
