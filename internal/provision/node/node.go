// Package node prepares a machine for kubeadm.
package node

import (
	"context"
	"errors"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Paths that others rely on.
const (
	BinDir          = "/usr/local/bin"
	CRISocket       = "/run/containerd/containerd.sock"
	CloudConfigPath = "/etc/kubernetes/azure.json"
)

// Config is what one machine should be.
type Config struct {
	Cluster        *spec.Cluster
	Group          *spec.Group
	Name, Address  string
	KubeletVersion string
	APIAddresses   []string
	Peers          []Peer
	CloudConfig    []byte
	Images         []string
}

// Peer is another listed host.
type Peer struct{ Name, Address, PodCIDR string }

// Facts is what was found on a machine.
type Facts struct {
	Hostname     string
	Architecture spec.Architecture
	Addresses    []string
	ClockSkew    time.Duration
}

// Options say how a machine is changed.
type Options struct {
	Assets *asset.Store
	DryRun bool
	Log    *report.Log
	Warm   bool
}

// Gather looks at a machine.
func Gather(context.Context, host.Host) (Facts, error) { return Facts{}, errors.ErrUnsupported }

// Preflight returns all the reasons why a machine cannot be what the config says.
func Preflight(Config, Facts) error { return errors.ErrUnsupported }

// Converge changes what differs.
func Converge(context.Context, host.Host, Config, Facts, Options) error { return errors.ErrUnsupported }

// ConvergeRoutes changes only the static routes.
func ConvergeRoutes(context.Context, host.Host, Config, Facts, Options) error {
	return errors.ErrUnsupported
}

// Pull pulls the images that are missing.
func Pull(context.Context, host.Host, Config, []string, Options) error { return errors.ErrUnsupported }

// Remove takes away what Converge wrote.
func Remove(context.Context, host.Host, Options) error { return errors.ErrUnsupported }
