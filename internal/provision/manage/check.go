package manage

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/addon"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
	"github.com/lazuli-k8s/lazuli/pkg/provider/config"
)

// Check reports all that is wrong with a spec and shows without a machine.
func Check(r *run.Run) error {
	c := r.Cluster
	return errors.Join(checkUnpaused(r), c.ValidateChange(binding(r.State.Record())), kubeadm.Check(c), addon.Check(c), checkOwnCloudConfig(c))
}

func checkUnpaused(r *run.Run) error {
	if r.Cluster.Spec.Paused && !r.DryRun {
		return errors.New("spec.paused holds back every change; turn it off first")
	}
	return nil
}

// binding returns the stored spec, which limits the next, or nil if nothing was made from it.
func binding(record *store.Record) *spec.Cluster {
	if record.Cluster == nil || !record.Founded && len(record.Hosts) == 0 && len(record.Module) == 0 && record.Azure == nil {
		return nil
	}
	previous := record.Cluster
	previous.Default()
	return previous
}

// checkOwnCloudConfig is for hosts, which get the user's cloud config as it is.
func checkOwnCloudConfig(c *spec.Cluster) error {
	provider := c.Spec.CloudProvider
	if provider == nil || c.Spec.Azure != nil {
		return nil
	}
	parsed, err := config.Parse(strings.NewReader(provider.Config.Text()))
	switch {
	case err != nil:
		return fmt.Errorf("spec.cloudProvider.config: %w", err)
	case provider.MetadataEndpoint != "" && parsed.InstanceMetadataEndpoint != provider.MetadataEndpoint:
		return errors.New("spec.cloudProvider.config: the controller reads the metadata endpoint only from there; set instanceMetadataEndpoint to cloudProvider.metadataEndpoint")
	}
	return nil
}
