// Package run holds what every step of one command on one cluster shares.
package run

import (
	"context"
	"fmt"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// Run is one command on one cluster.
type Run struct {
	// Cluster is defaulted, validated and resolved.
	Cluster *spec.Cluster
	// Declared is the same before it was resolved, which is how it is stored.
	Declared *spec.Cluster
	State    *store.Session
	// DryRun writes nothing anywhere. State is then a preview.
	DryRun bool
	Log    *report.Log
	Assets *asset.Store
}

// Authorities returns the record's, which it makes and stores if there are none.
func (r *Run) Authorities(ctx context.Context) (*pki.Authorities, error) {
	if stored := r.State.Record().Authorities; stored != nil {
		return stored, nil
	}
	made, err := pki.NewAuthorities(r.Cluster.Spec.Certificates.AuthorityValidity.Duration)
	if err != nil {
		return nil, fmt.Errorf("making the cluster's authorities: %w", err)
	}
	err = r.State.Update(ctx, func(record *store.Record) {
		// Another step may have been quicker.
		if record.Authorities == nil {
			record.Authorities = made
		}
	})
	if err != nil {
		return nil, err
	}
	return r.State.Record().Authorities, nil
}

// Accept stores the spec. It is called once the spec has passed every check, and before anything is changed.
func (r *Run) Accept(ctx context.Context) error {
	return r.State.Update(ctx, func(record *store.Record) { record.Cluster = r.Declared })
}
