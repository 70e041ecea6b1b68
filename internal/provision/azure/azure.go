// Package azure makes, changes and deletes a cluster's resources on Azure.
package azure

import (
	"context"
	"errors"

	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
)

// Apply brings the cluster's resources and add-ons in line with its spec.
func Apply(context.Context, *run.Run) error { return errors.ErrUnsupported }

// Delete removes what was made for the cluster.
func Delete(context.Context, *run.Run) error { return errors.ErrUnsupported }

// Cloud is the cluster's machines.
type Cloud struct{ rollout.Cloud }

// Open logs in.
func Open(context.Context, *run.Run) (*Cloud, error) { return nil, errors.ErrUnsupported }

// Expected returns what a healthy cluster has.
func (*Cloud) Expected(context.Context) (health.Expected, error) {
	return health.Expected{}, errors.ErrUnsupported
}
