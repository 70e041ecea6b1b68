// Package rollout replaces a cluster's out-of-date machines while it keeps serving.
package rollout

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Options says what to replace.
type Options struct {
	Authorities *pki.Authorities
	// Groups limits it to those of these names.
	Groups []string
	// Force replaces machines that are up to date too.
	Force  bool
	DryRun bool
	Log    *report.Log
}

// Run replaces bastions, then control planes, then workers.
func Run(context.Context, Cloud, *rest.Config, *spec.Cluster, Options) error {
	return errors.ErrUnsupported
}
