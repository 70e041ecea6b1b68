package manage

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/listed"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// How long before their end certificates are warned of.
const (
	certificateNotice = 30 * 24 * time.Hour
	authorityNotice   = 180 * 24 * time.Hour
)

// Status is a cluster at one moment.
type Status struct {
	Name     string           `json:"name"`
	Server   string           `json:"server,omitempty"`
	Machines []Machine        `json:"machines"`
	Etcd     etcd.Members     `json:"etcd,omitempty"`
	Problems []health.Problem `json:"problems"`
}

// Machine is a host or a VM.
type Machine struct {
	Name  string    `json:"name"`
	Group string    `json:"group"`
	Role  spec.Role `json:"role"`
	// Node is Ready or NotReady, with Cordoned if it is, or empty if none is known.
	Node    string `json:"node,omitempty"`
	Kubelet string `json:"kubelet,omitempty"`
	// Expires is when the first of the certificates ends that do not renew themselves.
	Expires time.Time `json:"certificatesExpire,omitzero"`
}

func (s *Status) add(subject, format string, values ...any) {
	s.Problems = append(s.Problems, health.Problem{Subject: subject, Message: fmt.Sprintf(format, values...)})
}

// Look returns the cluster's status. It needs no API server to tell of hosts and their certificates.
func Look(ctx context.Context, r *run.Run) (Status, error) {
	site, err := reach(ctx, r)
	if err != nil {
		return Status{}, err
	}
	defer site.Close()
	status := Status{Name: r.Cluster.Name, Server: r.State.Record().Server, Problems: []health.Problem{}}
	switch site := site.(type) {
	case *listed.Site:
		status.describeHosts(ctx, site)
	case azureSite:
		if err := status.describeVMs(ctx, site); err != nil {
			return Status{}, err
		}
	}
	if authorities := r.State.Record().Authorities; authorities != nil {
		if certificate, err := authorities.Kubernetes.Certificate(); err == nil && time.Until(certificate.NotAfter) < authorityNotice {
			status.add("the cluster's authority", "%s, and cannot be renewed; move to a new cluster", ends(certificate.NotAfter))
		}
	}
	if err := status.describeNodes(ctx, r.Cluster, site); err != nil {
		return Status{}, err
	}
	return status, nil
}

func ends(at time.Time) string {
	if time.Now().After(at) {
		return "expired on " + at.UTC().Format(time.RFC3339)
	}
	return "expires on " + at.UTC().Format(time.RFC3339)
}

func (s *Status) describeHosts(ctx context.Context, site *listed.Site) {
	for _, h := range site.Hosts(ctx) {
		machine := Machine{Name: h.Name, Group: h.Group, Role: h.Role, Kubelet: h.Kubelet}
		if h.Fault != "" {
			s.add("host "+h.Name, "%s", h.Fault)
		} else if want := kubeadm.Version(site.Cluster.Spec.KubernetesVersion); h.Kubelet != want {
			s.add("host "+h.Name, "is at %s, and the spec at %s; run `lazuli cluster upgrade`", h.Kubelet, want)
		}
		watched := slices.DeleteFunc(h.Certificates, func(c bootstrap.Certificate) bool {
			return c.Authority || c.RenewsItself() && time.Now().Before(c.Expires)
		})
		if len(watched) > 0 {
			machine.Expires = watched[0].Expires
			if time.Until(machine.Expires) < certificateNotice {
				s.add("host "+h.Name, "has a certificate, %s, that %s; run `lazuli cluster renew-certs`", watched[0].Path, ends(machine.Expires))
			}
		}
		s.Machines = append(s.Machines, machine)
	}
	var err error
	if s.Etcd, err = site.Etcd(ctx); err != nil {
		s.add("etcd", "does not work: %v", err)
	}
	for _, name := range s.Etcd.Unhealthy() {
		s.add("etcd's member "+name, "does not answer")
	}
}

func (s *Status) describeVMs(ctx context.Context, site azureSite) error {
	machines, err := site.Machines(ctx)
	for _, vm := range machines {
		machine := Machine{Name: vm.Name, Group: vm.Group}
		if group := site.run.Cluster.Group(vm.Group); group != nil {
			machine.Role = group.Role
		}
		if vm.Outdated != "" {
			s.add("machine "+vm.Name, "is out of date, as %s; run `lazuli cluster rolling-update`", vm.Outdated)
		}
		s.Machines = append(s.Machines, machine)
	}
	return err
}

func (s *Status) describeNodes(ctx context.Context, cluster *spec.Cluster, site reached) error {
	client, err := clientOf(site)
	if err != nil {
		s.add("the API server", "cannot be reached: %v", err)
		return nil
	}
	expected, err := site.Expected(ctx)
	if err != nil {
		return err
	}
	found, err := health.Check(ctx, client, expected)
	if err != nil {
		s.add("the API server", "cannot be used: %v", err)
	}
	s.Problems = append(s.Problems, found.Problems...)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil // The check has said so.
	}
	for _, n := range nodes.Items {
		i := slices.IndexFunc(s.Machines, func(m Machine) bool { return m.Name == n.Name })
		if i < 0 {
			continue
		}
		machine := &s.Machines[i]
		machine.Node, machine.Kubelet = stateOf(&n), n.Status.NodeInfo.KubeletVersion
		if cluster.Spec.Azure != nil && machine.Role == spec.RoleControlPlane {
			// A VM gets its certificates just before its Node is made.
			machine.Expires = n.CreationTimestamp.Add(cluster.Spec.Certificates.Validity.Duration)
			if time.Until(machine.Expires) < certificateNotice {
				s.add("machine "+n.Name, "has a certificate that %s; run `lazuli cluster renew-certs` before then", ends(machine.Expires))
			}
		}
	}
	return nil
}

func stateOf(n *corev1.Node) string {
	state := "NotReady"
	if bootstrap.IsReady(n) {
		state = "Ready"
	}
	if n.Spec.Unschedulable {
		state += ",Cordoned"
	}
	return state
}
