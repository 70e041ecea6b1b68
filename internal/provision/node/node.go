// Package node prepares a machine for kubeadm. Builders, one for each concern, turn the spec and the
// machine's facts into tasks. They take no I/O.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// Paths that others rely on.
const (
	BinDir          = "/usr/local/bin"
	CRISocket       = "/run/containerd/containerd.sock"
	CloudConfigPath = "/etc/kubernetes/azure.json"
)

// Config is what one machine should be.
type Config struct {
	// Cluster is defaulted, validated and resolved.
	Cluster       *spec.Cluster
	Group         *spec.Group
	Name, Address string
	// KubeletVersion holds the kubelet back during an upgrade. It is "" for the spec's.
	KubeletVersion string
	// APIAddresses are those of the API server's internal name, in order.
	APIAddresses []string
	Peers        []Peer
	CloudConfig  []byte
	// Images are pulled before the kubelet starts, under these very names. The one called pause is the sandbox image.
	Images []string
}

// Peer is another listed host. While its PodCIDR is "", a route that leads to it stays.
type Peer struct{ Name, Address, PodCIDR string }

// Options say how a machine is changed.
type Options struct {
	Assets *asset.Store
	DryRun bool
	Log    *report.Log
	// Warm installs and pulls everything, and starts no kubelet.
	Warm bool
	// Where names the machine in the log of Remove, which has no Config.
	Where string
}

func (o Options) forTasks(where string, partial bool) task.Options {
	return task.Options{Where: cmp.Or(where, o.Where, "host"), Log: o.Log, DryRun: o.DryRun, Partial: partial}
}

// Converge changes what differs, and takes away what it once wrote and the config no longer wants.
func Converge(ctx context.Context, h host.Host, config Config, facts Facts, options Options) error {
	m := newMachine(config, facts, options)
	if err := m.identifyArchives(ctx); err != nil {
		return err
	}
	tasks, err := m.build(m.builders()...)
	if err != nil {
		return err
	}
	return task.Apply(ctx, h, tasks, options.forTasks(config.Name, false))
}

// ConvergeRoutes changes only the static routes.
func ConvergeRoutes(ctx context.Context, h host.Host, config Config, facts Facts, options Options) error {
	tasks, err := newMachine(config, facts, options).build(routes)
	if err != nil || len(tasks) == 0 {
		return err
	}
	return task.Apply(ctx, h, tasks, options.forTasks(config.Name, true))
}

// Pull pulls the images that are missing, on a machine that has been converged.
func Pull(ctx context.Context, h host.Host, config Config, images []string, options Options) error {
	pull := newMachine(config, Facts{}, options).imageTask(images)
	return task.Apply(ctx, h, []task.Task{pull}, options.forTasks(config.Name, true))
}

// Remove takes away what Converge wrote, and puts back what that replaced. Images, the data on volumes,
// and the packages that Lazuli itself needed stay.
func Remove(ctx context.Context, h host.Host, options Options) error {
	return task.Apply(ctx, h, nil, options.forTasks("", false))
}

// identifyArchives finds the checksums of the image archives for the machine's role.
func (m *machine) identifyArchives(ctx context.Context) error {
	var errs []error
	for i, archive := range m.Cluster.Spec.Images.Archives {
		if !m.getsArchive(archive) {
			continue
		}
		name, sum, err := m.assets.IdentifyArchive(ctx, m.Cluster, archive)
		if err != nil {
			errs = append(errs, fmt.Errorf("spec.images.archives[%d]: %w", i, err))
		}
		m.archives = append(m.archives, task.Archive{Name: name, SHA256: sum, Fetch: func(ctx context.Context) (asset.Archive, error) {
			return m.assets.Archive(ctx, m.Cluster, archive)
		}})
	}
	return errors.Join(errs...)
}
