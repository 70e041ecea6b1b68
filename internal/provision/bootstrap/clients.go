package bootstrap

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	dialTimeout    = 5 * time.Second
	requestTimeout = time.Minute
	// adminValidity outlasts any run. The key never leaves this program's memory.
	adminValidity = 7 * 24 * time.Hour
)

// API returns a way to the API server that starts at the host, so it works wherever the host can be reached.
// With the authorities it is an administrator's.
func (m *Machine) API() (*rest.Config, error) {
	access, err := m.access(pki.Admin())
	if err == nil && m.Authorities != nil {
		access.Client, err = m.Authorities.Kubernetes.Issue(pki.Admin(), adminValidity)
	}
	if err != nil {
		return nil, err
	}
	config, h, addresses, port := access.REST(), m.Host, m.apiAddresses(), strconv.Itoa(int(m.Cluster.Spec.API.Port))
	config.Timeout, config.Proxy = requestTimeout, noProxy
	config.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		var failures []error
		for _, address := range addresses {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			conn, err := h.DialContext(ctx, network, net.JoinHostPort(address, port))
			cancel()
			if err == nil {
				return conn, nil
			}
			failures = append(failures, err)
		}
		return nil, errors.Join(append(failures, errors.New("no control plane takes a connection"))...)
	}
	return config, nil
}

func (m *Machine) client() (kubernetes.Interface, error) {
	config, err := m.API()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

// Etcd returns a client of etcd that starts at the host. Its members are the listed hosts of their role, and these.
func (m *Machine) Etcd(ctx context.Context, more ...string) (*etcd.Client, error) {
	role := spec.RoleControlPlane
	if m.Cluster.DedicatedEtcd() {
		role = spec.RoleEtcd
	}
	addresses := slices.Concat(more, m.EtcdAddresses)
	for _, group := range m.Cluster.GroupsOf(role) {
		for _, listed := range group.Hosts {
			addresses = append(addresses, listed.Address)
		}
	}
	slices.Sort(addresses)
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return m.Host.DialContext(ctx, "tcp", address)
	}
	return etcd.Connect(ctx, dial, slices.Compact(addresses), m.Authorities.Etcd)
}

func controlPlanes(ctx context.Context, client kubernetes.Interface) ([]corev1.Node, error) {
	list, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: kubeadm.ControlPlaneLabel})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func internalAddresses(nodes []corev1.Node) []string {
	var addresses []string
	for _, n := range nodes {
		for _, address := range n.Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				addresses = append(addresses, address.Address)
			}
		}
	}
	return addresses
}
