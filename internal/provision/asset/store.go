// Package asset finds, downloads, checks and caches the programs and image archives that go onto hosts.
package asset

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Options are the settings of a Store.
type Options struct {
	// Cache is the folder for downloads. The default is lazuli/assets in the user's cache folder.
	Cache string
	// Client downloads. The default honours HTTPS_PROXY and NO_PROXY.
	Client *http.Client
}

// Store hands out checked files. It is safe for concurrent use, and does each piece of work once for all hosts.
type Store struct {
	client *http.Client
	cache  func() (string, error)

	checksums memo[string]
	files     memo[File]
	unpacked  memo[[]File]
	archives  memo[Archive]
}

// File is a checked file on this machine.
type File struct {
	// Name is a program's name on a host.
	Name   string
	Path   string
	Size   int64
	SHA256 string
}

// NewStore returns a store. It touches nothing until it is asked for a file.
func NewStore(options Options) *Store {
	return &Store{
		client: cmp.Or(options.Client, http.DefaultClient),
		cache:  sync.OnceValues(func() (string, error) { return openCache(options.Cache) }),
	}
}

func openCache(dir string) (string, error) {
	if dir != "" {
		return dir, os.MkdirAll(dir, 0o700)
	}
	if base, err := os.UserCacheDir(); err == nil {
		if dir = filepath.Join(base, "lazuli", "assets"); os.MkdirAll(dir, 0o700) == nil {
			return dir, nil
		}
	}
	// A system service or a container may have no home to write in.
	dir, err := os.MkdirTemp("", "lazuli-assets-")
	if err != nil {
		return "", fmt.Errorf("no folder for downloads: %w; set XDG_CACHE_HOME to one that can be written", err)
	}
	return dir, nil
}

// Locate returns an asset's URL and checksum.
func (s *Store) Locate(ctx context.Context, c *spec.Cluster, name spec.AssetName, arch spec.Architecture) (url, sha256 string, err error) {
	release, err := Resolve(c, Request{Name: name, Architecture: arch})
	if err != nil {
		return "", "", err
	}
	sha256, err = s.checksum(ctx, release)
	return release.file.url, sha256, err
}

// memo keeps the results of work that succeeded. Callers with the same key take turns, so that one whose
// context ends fails alone.
type memo[T any] struct{ slots sync.Map }

type memoSlot[T any] struct {
	turn  chan struct{}
	done  bool
	value T
}

func (m *memo[T]) get(ctx context.Context, key string, work func() (T, error)) (value T, err error) {
	stored, _ := m.slots.LoadOrStore(key, &memoSlot[T]{turn: make(chan struct{}, 1)})
	slot := stored.(*memoSlot[T])
	select {
	case slot.turn <- struct{}{}:
		defer func() { <-slot.turn }()
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
	if !slot.done {
		slot.value, err = work()
		slot.done = err == nil
	}
	return slot.value, err
}
