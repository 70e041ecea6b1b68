package manage

import (
	"context"
	"errors"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/azure"
	"github.com/lazuli-k8s/lazuli/internal/provision/listed"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/tofu"
)

// Delete removes the cluster, and then its record.
func Delete(ctx context.Context, r *run.Run, skipUnreachable bool) error {
	if r.Cluster.Spec.DeletionProtection {
		return errors.New("spec.deletionProtection is on; turn it off, and pass that spec with -f")
	}
	if err := checkUnpaused(r); err != nil {
		return err
	}
	if r.Cluster.Spec.DeletionPolicy == spec.DeletionOrphan {
		r.Log.Warn("cluster", "spec.deletionPolicy is Orphan, so it keeps running, and its state and keys are kept")
		return nil
	}
	// Another subscription or kind of infrastructure would find nothing, and the record would go with all else still there.
	if stored := binding(r.State.Record()); stored != nil && !sameInfrastructure(stored, r.Cluster) {
		return errors.New("the spec names other infrastructure than the cluster was made on; give the cluster's name in place of -f, to use the stored spec")
	}
	if err := destroy(ctx, r, skipUnreachable); err != nil {
		return err
	}
	r.Log.Change(report.Change{Where: "state", What: "forget the cluster and its keys"})
	return r.State.Delete(ctx)
}

func sameInfrastructure(a, b *spec.Cluster) bool {
	x, y := a.Spec.Azure, b.Spec.Azure
	if x == nil || y == nil {
		return x == y && (a.Spec.OpenTofu == nil) == (b.Spec.OpenTofu == nil)
	}
	return strings.EqualFold(x.SubscriptionID, y.SubscriptionID) && strings.EqualFold(x.ResourceGroup, y.ResourceGroup) &&
		strings.EqualFold(x.Network.ID, y.Network.ID) && strings.EqualFold(x.Network.SecurityGroupID, y.Network.SecurityGroupID)
}

func destroy(ctx context.Context, r *run.Run, skipUnreachable bool) error {
	switch s := r.Cluster.Spec; {
	case s.Azure != nil:
		return azure.Delete(ctx, r)
	case s.OpenTofu != nil:
		return tofu.Destroy(ctx, r)
	case r.State.Record().Authorities == nil:
		return nil // No host was changed.
	}
	return listed.Delete(ctx, r, skipUnreachable)
}
