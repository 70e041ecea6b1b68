package health

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/addon"
)

// facts is what the API server has.
type facts struct {
	nodes       []corev1.Node
	daemonSets  []appsv1.DaemonSet
	deployments []appsv1.Deployment
	pods        []corev1.Pod
}

// gather reads kube-system, and elsewhere only the add-ons, so that a look stays cheap in a large cluster.
func gather(ctx context.Context, client kubernetes.Interface) (facts, error) {
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return facts{}, err
	}
	f := facts{nodes: nodes.Items}
	namespaces := []string{metav1.NamespaceSystem}
	for _, options := range []metav1.ListOptions{
		{FieldSelector: "metadata.namespace=" + metav1.NamespaceSystem},
		{FieldSelector: "metadata.namespace!=" + metav1.NamespaceSystem, LabelSelector: addon.Label},
	} {
		daemonSets, err := client.AppsV1().DaemonSets("").List(ctx, options)
		if err != nil {
			return facts{}, err
		}
		deployments, err := client.AppsV1().Deployments("").List(ctx, options)
		if err != nil {
			return facts{}, err
		}
		for _, d := range daemonSets.Items {
			if isSystem(&d.ObjectMeta, &d.Spec.Template.Spec) {
				f.daemonSets, namespaces = append(f.daemonSets, d), append(namespaces, d.Namespace)
			}
		}
		for _, d := range deployments.Items {
			if isSystem(&d.ObjectMeta, &d.Spec.Template.Spec) {
				f.deployments, namespaces = append(f.deployments, d), append(namespaces, d.Namespace)
			}
		}
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		pods, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return facts{}, err
		}
		f.pods = append(f.pods, pods.Items...)
	}
	return f, nil
}

// isSystem tells what the cluster needs from what merely runs in it.
func isSystem(workload *metav1.ObjectMeta, pod *corev1.PodSpec) bool {
	return isCritical(pod) || workload.Labels[addon.Label] == addon.Network
}

func isCritical(pod *corev1.PodSpec) bool {
	return pod.PriorityClassName == "system-node-critical" || pod.PriorityClassName == "system-cluster-critical"
}
