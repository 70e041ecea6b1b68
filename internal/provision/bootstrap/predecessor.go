package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// ForgetPredecessor clears what a destroyed machine of the same name or address has left, over which kubeadm would stumble.
// Join does so too, but etcd takes no member while any is dead, so with several machines this comes first for each.
func (m *Machine) ForgetPredecessor(ctx context.Context) error {
	switch {
	case m.Authorities == nil || m.Found || m.Member.Stage == Joining:
		return nil
	case m.Group.Role == spec.RoleEtcd:
		return m.forgetDeadMember(ctx, nil)
	}
	client, err := m.client()
	if err != nil {
		return err
	}
	old, err := client.CoreV1().Nodes().Get(ctx, m.Name, metav1.GetOptions{})
	if unlessGone(err) != nil {
		return fmt.Errorf("looking for a Node of this name: %w", err)
	}
	exists := err == nil
	if at := internalAddresses([]corev1.Node{*old}); exists && IsReady(old) && len(at) > 0 && !slices.Contains(at, m.Address) {
		return fmt.Errorf("a Node of this name is Ready at %s; give this machine another name, or remove that one first", at[0])
	}
	if m.Group.Role == spec.RoleControlPlane && !m.Cluster.DedicatedEtcd() {
		nodes, err := controlPlanes(ctx, client)
		if err != nil {
			return fmt.Errorf("listing the control planes: %w", err)
		}
		if err := m.forgetDeadMember(ctx, internalAddresses(nodes)); err != nil {
			return err
		}
	}
	if !exists || !m.change("delete the Node of the machine that had this name") {
		return nil
	}
	return DeleteNode(ctx, client, m.Name)
}

func (m *Machine) forgetDeadMember(ctx context.Context, others []string) error {
	store, err := m.Etcd(ctx, others...)
	if err != nil {
		return err
	}
	defer store.Close()
	for {
		members, err := store.Members(ctx)
		if err != nil {
			return err
		}
		old, found := members.Find(m.Name, m.Address)
		switch {
		case found && old.Healthy:
			return fmt.Errorf("etcd has a working member %s at %s; give this machine another name, or remove that one first", old.Name, old.Address)
		case !found || !m.change("remove the dead etcd member %s", old):
			return nil
		}
		if err := store.Remove(ctx, old.Name, old.Address); err != nil {
			return err
		}
	}
}

// IsReady reports whether there is a Node, and it is Ready.
func IsReady(n *corev1.Node) bool {
	return n != nil && slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// DeleteNode deletes a Node that may be gone, and at once its static pods, in which kubeadm would look for etcd's members.
func DeleteNode(ctx context.Context, client kubernetes.Interface, name string) error {
	err := unlessGone(client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
	err = errors.Join(err, client.CoreV1().Pods(metav1.NamespaceSystem).DeleteCollection(ctx, *metav1.NewDeleteOptions(0),
		metav1.ListOptions{LabelSelector: "tier=control-plane", FieldSelector: "spec.nodeName=" + name}))
	if err != nil {
		return fmt.Errorf("deleting the Node %s: %w", name, err)
	}
	return nil
}
