package listed

import (
	"context"
	"fmt"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Expected returns what a healthy cluster has.
func (s *Site) Expected(context.Context) (health.Expected, error) {
	return expected(s.Cluster, s.seats.listed()), nil
}

func expected(cluster *spec.Cluster, members seats) health.Expected {
	want := health.Expected{Cluster: cluster}
	for _, member := range members {
		want.Machines = append(want.Machines, health.Machine{Name: member.Name, Group: member.Group.Name, Role: member.role()})
	}
	return want
}

// Host is what only a host itself can tell.
type Host struct {
	Name, Group string
	Role        spec.Role
	// Fault says why it is no working member, if it is none.
	Fault        string
	Kubelet      string
	Certificates []bootstrap.Certificate
}

// Hosts describes those of the spec, and those that are yet to leave.
func (s *Site) Hosts(ctx context.Context) []Host {
	hosts := make([]Host, len(s.seats))
	_ = together(s.seats, func(target *seat) error {
		h := Host{Name: target.Name, Group: target.Group.Name, Role: target.role()}
		switch {
		case target.fault != nil:
			h.Fault = fmt.Sprintf("cannot be reached: %v", target.fault)
		case target.leaving:
			h.Fault = "has left the spec; apply takes it out of the cluster"
		case !target.inCluster() || !s.owns(target):
			h.Fault = "has not joined; apply brings it in"
		default:
			var err error
			h.Kubelet = target.machine.Member.Kubelet
			if h.Certificates, err = target.machine.Certificates(ctx); err != nil {
				h.Fault = fmt.Sprintf("has a certificate that cannot be read: %v", err)
			}
		}
		hosts[slices.Index(s.seats, target)] = h
		return nil
	})
	return hosts
}

// Etcd lists etcd's members. It returns nil if no host that holds one can be reached.
func (s *Site) Etcd(ctx context.Context) (etcd.Members, error) {
	holder := s.etcdHolder()
	if holder == nil {
		return nil, nil
	}
	client, err := holder.Etcd(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return client.Members(ctx)
}
