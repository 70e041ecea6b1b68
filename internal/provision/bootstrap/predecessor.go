package bootstrap

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// forgetPredecessor clears what a destroyed machine of the same name or address has left, over which kubeadm would stumble.
func (m *Machine) forgetPredecessor(ctx context.Context) error {
	if m.Authorities == nil {
		return nil
	}
	client, err := m.client()
	if err != nil {
		return err
	}
	if m.Group.Role == spec.RoleControlPlane && !m.Cluster.DedicatedEtcd() {
		nodes, err := controlPlanes(ctx, client)
		if err != nil {
			return fmt.Errorf("listing the control planes: %w", err)
		}
		store, err := m.Etcd(ctx, internalAddresses(nodes)...)
		if err != nil {
			return err
		}
		defer store.Close()
		if err := m.forgetDeadMember(ctx, store); err != nil {
			return err
		}
	}
	if _, err := client.CoreV1().Nodes().Get(ctx, m.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return nil
	}
	m.change("delete the Node of the machine that had this name")
	return DeleteNode(ctx, client, m.Name)
}

func (m *Machine) forgetDeadMember(ctx context.Context, store *etcd.Client) error {
	for {
		members, err := store.Members(ctx)
		if err != nil {
			return err
		}
		old, found := members.Find(m.Name, m.Address)
		switch {
		case !found:
			return nil
		case old.Healthy:
			return fmt.Errorf("etcd has a working member %s at %s; give this machine another name, or remove that one first", old.Name, old.Address)
		}
		m.change("remove the dead etcd member %s", old)
		if err := store.Remove(ctx, old.Name, old.Address); err != nil {
			return err
		}
	}
}

// DeleteNode deletes a Node that may be gone, and at once its static pods, in which kubeadm would look for etcd's members.
func DeleteNode(ctx context.Context, client kubernetes.Interface, name string) error {
	err := client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		err = nil
	}
	err = errors.Join(err, client.CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(ctx, *metav1.NewDeleteOptions(0),
		metav1.ListOptions{LabelSelector: "tier=control-plane", FieldSelector: "spec.nodeName=" + name}))
	if err != nil {
		return fmt.Errorf("deleting the Node %s: %w", name, err)
	}
	return nil
}
