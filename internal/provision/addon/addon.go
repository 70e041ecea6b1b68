// Package addon keeps Lazuli's chart, the pod network and the user's manifests applied.
package addon

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Options says how to apply.
type Options struct {
	ControlPlanes int
	DryRun        bool
	Log           *report.Log
}

// Check reports every fault of the chart's values and the manifests that shows without a cluster.
func Check(*spec.Cluster) error { return errors.ErrUnsupported }

// Apply applies them.
func Apply(context.Context, *rest.Config, *spec.Cluster, Options) error { return errors.ErrUnsupported }
