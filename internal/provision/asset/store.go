// Package asset finds, downloads, checks and caches the programs and image archives that go onto hosts.
package asset

import (
	"context"
	"errors"
	"net/http"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Options are the settings of a Store.
type Options struct {
	// Cache is the folder for downloads. The default is lazuli/assets in the user's cache folder.
	Cache string
	// Client downloads. The default honours HTTPS_PROXY and NO_PROXY.
	Client *http.Client
}

// Store hands out checked files. It is safe for concurrent use.
type Store struct{ options Options }

// NewStore returns a store. It touches nothing until it is asked for a file.
func NewStore(options Options) *Store { return &Store{options: options} }

// Locate returns an asset's URL and checksum.
func (s *Store) Locate(ctx context.Context, c *spec.Cluster, name spec.AssetName, arch spec.Architecture) (url, sha256 string, err error) {
	return "", "", errors.ErrUnsupported
}
