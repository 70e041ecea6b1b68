// Package addon keeps Lazuli's chart, the pod network and the user's manifests applied.
package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Label marks each applied object with the name of its add-on.
const Label = spec.APIGroup + "/addon"

// The names of the add-ons that the spec's other fields lead to. No name in addons has a dot.
const (
	Chart   = "lazuli.chart"
	Network = "lazuli.network"
)

const where = "cluster"

// Options says how to apply.
type Options struct {
	// ControlPlanes is how many there are. The default is what the spec asks for.
	ControlPlanes int
	DryRun        bool
	Log           *report.Log
}

// Check reports every fault of the chart's values and the manifests that shows without a cluster.
func Check(cluster *spec.Cluster) error {
	_, err := wanted(cluster, 0)
	return err
}

// Apply applies the chart, the pod network and the add-ons, in that order, and then deletes what has
// left them. It waits for no pod. A dry run takes a nil config for a cluster that does not exist yet.
func Apply(ctx context.Context, config *rest.Config, cluster *spec.Cluster, options Options) error {
	objects, err := wanted(cluster, options.ControlPlanes)
	if err != nil {
		return err
	}
	if config == nil && options.DryRun {
		for _, o := range objects {
			options.Log.Change(o.change(nil, o.Unstructured))
		}
		return nil
	}
	server, err := connect(config, cluster.Spec.Validation, options.Log)
	if err != nil {
		return err
	}
	defer server.close()
	return newApplier(server, options).run(ctx, objects)
}

// wanted returns all objects in the order in which they are applied.
func wanted(cluster *spec.Cluster, controlPlanes int) ([]*object, error) {
	var all []*object
	var faults []error
	add := func(objects []*object, err error) {
		all, faults = append(all, objects...), append(faults, err)
	}
	if cluster.Spec.CloudProvider != nil {
		add(chartObjects(cluster, cmp.Or(controlPlanes, countControlPlanes(cluster))))
	}
	if source := cluster.Spec.Network.Manifest; source != nil {
		add(origin{Network, "spec.network.manifest", source.Secret()}.read(source.Text()))
	}
	for i, addon := range cluster.Spec.Addons {
		add(origin{addon.Name, fmt.Sprintf("spec.addons[%d].manifest", i), addon.Manifest.Secret()}.read(addon.Manifest.Text()))
	}
	all, err := withoutRepeats(all)
	if err := errors.Join(append(faults, err)...); err != nil {
		return nil, err
	}
	return all, nil
}

func countControlPlanes(cluster *spec.Cluster) (count int) {
	for _, group := range cluster.GroupsOf(spec.RoleControlPlane) {
		if len(group.Hosts) == 0 && group.Machines != nil && group.Machines.Min != nil {
			count += int(*group.Machines.Min)
		}
		count += len(group.Hosts)
	}
	return count
}
