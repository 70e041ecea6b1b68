// Package bootstrap takes one machine from a bare system to a member of its cluster.
package bootstrap

import (
	"context"
	"errors"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
)

// Request is what a machine should be, and what it needs to join.
type Request struct {
	node.Config
	// Authorities is for control planes and etcd hosts, which issue their own credentials.
	Authorities *pki.Authorities
	// Found makes this control plane start the cluster.
	Found bool
	// Access is a worker's short-lived pki.Node credential. A machine that has joined needs none.
	Access pki.Access
	// SANs are more names for the API server's certificate.
	SANs []string
}

// Up prepares a machine and joins it, unless it has joined already.
func Up(context.Context, host.Host, Request, node.Options) error { return errors.ErrUnsupported }

// Joined reports whether a machine has finished joining.
func Joined(context.Context, host.Host) (bool, error) { return false, errors.ErrUnsupported }
