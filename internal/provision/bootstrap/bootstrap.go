// Package bootstrap takes one machine from a bare system to a member of its cluster, and through the rest of its
// life there. Every step can be interrupted and run again.
package bootstrap

import (
	"context"
	"fmt"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Request is what a machine should be, and what it needs to join.
type Request struct {
	node.Config
	// Authorities is needed for control planes and etcd hosts. A worker never gets them, but with them it needs no Access.
	Authorities *pki.Authorities
	// Found makes this control plane start the cluster, or this etcd host start etcd.
	Found bool
	// Access is a worker's short-lived pki.Node credential. A machine that has joined needs none.
	Access pki.Access
	// SANs are more names for the API server's certificate.
	SANs []string
	// EtcdAddresses are those of members that the spec no longer lists.
	EtcdAddresses []string
}

// Machine is one host and what it should be.
type Machine struct {
	Host host.Host
	Request
	Options node.Options
	Facts   node.Facts
	// Member is the host's own record, and is kept in step with it.
	Member Member

	// converged is what the host was last made to be.
	converged node.Config
	// freshKubelet is whether the kubelet has been restarted just now.
	freshKubelet bool
}

// Inspect looks at a host, and changes nothing.
func Inspect(ctx context.Context, h host.Host, r Request, options node.Options) (*Machine, error) {
	options.Where = r.Name
	m := &Machine{Host: h, Request: r, Options: options}
	var err error
	if m.Facts, err = node.Gather(ctx, h); err != nil {
		return nil, err
	}
	if m.Member, err = ReadMember(ctx, h); err != nil {
		return nil, err
	}
	return m, nil
}

// Up prepares a machine and joins it, unless it has joined already. A control plane also brings
// what kubeadm keeps in the cluster up to the spec.
func Up(ctx context.Context, h host.Host, r Request, options node.Options) error {
	m, err := Inspect(ctx, h, r, options)
	if err != nil {
		return err
	}
	if err := m.Preflight(); err != nil {
		return err
	}
	if err := m.Prepare(ctx); err != nil || options.Warm || m.Member.Stage == Finished {
		return err
	}
	if err := m.Join(ctx); err != nil {
		return err
	}
	if r.Group.Role == spec.RoleControlPlane && !options.DryRun {
		if err := m.Share(ctx); err != nil {
			return err
		}
	}
	return m.Settle(ctx)
}

// Joined reports whether a machine has finished joining.
func Joined(ctx context.Context, h host.Host) (bool, error) {
	member, err := ReadMember(ctx, h)
	return member.Stage == Finished, err
}

func (m *Machine) kubeadm() kubeadm.Machine {
	return kubeadm.Machine{Cluster: m.Cluster, Group: m.Group, Name: m.Name, Address: m.Address, SANs: m.SANs}
}

// Version is the release that the spec asks for.
func (m *Machine) Version() string { return kubeadm.Version(m.Cluster.Spec.KubernetesVersion) }

// change notes what is about to be done, and reports whether to do it.
func (m *Machine) change(format string, values ...any) bool {
	m.Options.Log.Change(report.Change{Where: m.Name, What: fmt.Sprintf(format, values...)})
	return !m.Options.DryRun
}
