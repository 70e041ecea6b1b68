// Package manage carries out each command on a cluster, whichever infrastructure it has.
package manage

import (
	"context"
	"errors"

	"github.com/lazuli-k8s/lazuli/internal/provision/azure"
	"github.com/lazuli-k8s/lazuli/internal/provision/listed"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/tofu"
)

// ApplyOptions say how far an apply goes.
type ApplyOptions struct {
	// Roll also upgrades hosts in place, or replaces Azure's machines that are out of date.
	Roll bool
	// Validate waits for a healthy cluster at the end.
	Validate bool
}

// Apply makes the cluster what its spec says.
func Apply(ctx context.Context, r *run.Run, options ApplyOptions) error {
	if err := Check(r); err != nil {
		return err
	}
	if r.Cluster.Spec.Azure != nil {
		return applyOnAzure(ctx, r, options)
	}
	if r.Cluster.Spec.OpenTofu != nil {
		hosts, err := applyModule(ctx, r)
		if err != nil || hosts == nil {
			return err
		}
		r = on(r, hosts)
	}
	site, err := listed.Open(ctx, r)
	if err != nil {
		return err
	}
	defer site.Close()
	if err := site.Apply(ctx, options.Roll); err != nil || r.DryRun || !options.Validate {
		return err
	}
	_, err = await(ctx, r, site)
	return err
}

// on returns the same run with a cluster whose groups list a module's hosts.
func on(r *run.Run, hosts *spec.Cluster) *run.Run {
	other := *r
	other.Cluster = hosts
	return &other
}

func applyModule(ctx context.Context, r *run.Run) (*spec.Cluster, error) {
	if err := r.Accept(ctx); err != nil {
		return nil, err
	}
	hosts, err := tofu.Apply(ctx, r, func(ctx context.Context, remaining *spec.Cluster) error {
		site, err := listed.Open(ctx, on(r, remaining))
		if err != nil {
			return err
		}
		defer site.Close()
		return site.Retire(ctx)
	})
	if err == nil && hosts == nil {
		r.Log.Change(report.Change{Where: "cluster", What: "build it on the module's hosts"})
	}
	return hosts, err
}

func applyOnAzure(ctx context.Context, r *run.Run, options ApplyOptions) error {
	existed := r.State.Record().Founded
	// Where a stored spec describes something, azure.Apply replaces it only after its own checks.
	if binding(r.State.Record()) == nil {
		if err := r.Accept(ctx); err != nil {
			return err
		}
	}
	if err := azure.Apply(ctx, r); err != nil {
		return err
	}
	if options.Roll && existed {
		if err := Roll(ctx, r, rollout.Options{}); err != nil {
			return err
		}
	}
	if r.DryRun || !options.Validate {
		return nil
	}
	_, err := Validate(ctx, r)
	return err
}

// Roll replaces the machines on Azure that are out of date.
func Roll(ctx context.Context, r *run.Run, options rollout.Options) error {
	if r.Cluster.Spec.Azure == nil {
		return errors.New("only machines on Azure are replaced; `lazuli cluster apply` and `upgrade` change other hosts in place")
	}
	if err := checkUnpaused(r); err != nil {
		return err
	}
	site, err := openAzure(ctx, r)
	if err != nil {
		return err
	}
	config, err := site.API()
	if err != nil {
		return err
	}
	options.Authorities, options.DryRun, options.Log = r.State.Record().Authorities, r.DryRun, r.Log
	return rollout.Run(ctx, site.Cloud, config, r.Cluster, options)
}

// RenewCertificates renews the control plane's and etcd's.
func RenewCertificates(ctx context.Context, r *run.Run) error {
	if r.Cluster.Spec.Azure != nil {
		var planes []string
		for _, group := range r.Cluster.GroupsOf(spec.RoleControlPlane) {
			planes = append(planes, group.Name)
		}
		r.Log.Step("azure", "new control planes get new certificates, so each is replaced")
		return Roll(ctx, r, rollout.Options{Groups: planes, Force: true})
	}
	if err := checkUnpaused(r); err != nil {
		return err
	}
	site, err := openHosts(ctx, r)
	if err != nil {
		return err
	}
	defer site.Close()
	return site.RenewCertificates(ctx)
}
