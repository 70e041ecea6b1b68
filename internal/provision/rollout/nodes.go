package rollout

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// outdatedTaint steers evicted pods to new machines, so that most move only once.
	outdatedTaint = spec.APIGroup + "/outdated"
	// excludedByUs tells our label from the user's and kubeadm's, which stay if the Node does.
	excludedByUs = "lazuli-rolling-update"
)

// editNode writes a Node if the edit changes it. An absent one is no error.
func (r *roller) editNode(ctx context.Context, name string, edit func(*corev1.Node)) error {
	err := r.persist(ctx, func() error {
		node, err := r.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited := node.DeepCopy()
		if edit(edited); !equality.Semantic.DeepEqual(node, edited) {
			_, err = r.client.CoreV1().Nodes().Update(ctx, edited, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		return err
	})
	if ignoreNotFound(err) != nil {
		return fmt.Errorf("changing the Node %s: %w", name, err)
	}
	return nil
}

// markOutdated taints the old among the members, and no others.
func (r *roller) markOutdated(ctx context.Context, members, old []Machine) error {
	for _, machine := range members {
		err := r.editNode(ctx, machine.Name, func(node *corev1.Node) { setOutdated(node, has(old, machine.ID)) })
		if err != nil {
			return err
		}
	}
	return nil
}

func setOutdated(node *corev1.Node, outdated bool) {
	switch i := slices.IndexFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == outdatedTaint }); {
	case outdated && i < 0:
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: outdatedTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	case !outdated && i >= 0:
		node.Spec.Taints = slices.Delete(node.Spec.Taints, i, i+1)
	}
}

func (r *roller) cordon(ctx context.Context, name string) error {
	return r.editNode(ctx, name, func(node *corev1.Node) { node.Spec.Unschedulable = true })
}

// excludeFromLoadBalancers has the controller take the node out of the Services' load balancers.
func (r *roller) excludeFromLoadBalancers(ctx context.Context, name string) error {
	return r.editNode(ctx, name, func(node *corev1.Node) {
		if !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, excludedByUs)
		}
	})
}

func (r *roller) readmit(ctx context.Context, name string) error {
	return r.editNode(ctx, name, func(node *corev1.Node) {
		node.Spec.Unschedulable = false
		setOutdated(node, false)
		if node.Labels[corev1.LabelNodeExcludeBalancers] == excludedByUs {
			delete(node.Labels, corev1.LabelNodeExcludeBalancers)
		}
	})
}

// deleteNode does not leave that to the controller, which may have been on the machine.
func (r *roller) deleteNode(ctx context.Context, name string) error {
	err := r.persist(ctx, func() error { return r.client.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}) })
	if ignoreNotFound(err) != nil {
		return fmt.Errorf("deleting the Node %s: %w", name, err)
	}
	return nil
}
