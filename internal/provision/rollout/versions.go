package rollout

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// survey lists the machines and the Nodes, and notes the workers that are behind.
func (r *roller) survey(ctx context.Context) ([]Machine, []corev1.Node, error) {
	var nodes *corev1.NodeList
	err := r.persist(ctx, func() (err error) {
		nodes, err = r.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("listing the Nodes: %w", err)
	}
	machines, err := r.machines(ctx)
	r.behind = workersBehind(r.cluster, machines, nodes.Items)
	return r.withBehind(machines), nodes.Items, err
}

func (r *roller) withBehind(machines []Machine) []Machine {
	machines = slices.Clone(machines)
	for i, machine := range machines {
		if machine.Outdated == "" {
			machines[i].Outdated = r.behind[machine.ID]
		}
	}
	return machines
}

// workersBehind finds those that were made from the new spec while the control planes still handed out the old kubelet.
func workersBehind(cluster *spec.Cluster, machines []Machine, nodes []corev1.Node) map[string]string {
	wanted, err := version.ParseGeneric(cluster.Spec.KubernetesVersion)
	replaced := slices.ContainsFunc(cluster.Spec.Assets.Overrides, func(o spec.AssetOverride) bool { return o.Name == spec.AssetKubelet && o.URL != "" })
	if err != nil || replaced {
		return nil
	}
	kubelets, behind := map[string]*version.Version{}, map[string]string{}
	for i := range nodes {
		kubelets[nodes[i].Name] = kubeletVersion(&nodes[i])
	}
	for _, machine := range machines {
		if runs := kubelets[machine.Name]; runs != nil && runs.LessThan(wanted) && roleOf(cluster, machine) == spec.RoleWorker {
			behind[machine.ID] = "its kubelet is " + runs.String()
		}
	}
	return behind
}

// checkVersionSkew refuses kubelets that would be newer than an API server, which Kubernetes does not support.
func checkVersionSkew(cluster *spec.Cluster, nodes []corev1.Node) error {
	wanted, err := version.ParseGeneric(cluster.Spec.KubernetesVersion)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if runs := kubeletVersion(&node); runs != nil && runs.Minor() < wanted.Minor() && metav1.HasLabel(node.ObjectMeta, controlPlaneLabel) {
			return fmt.Errorf("the control plane %s runs %s, and workers must not be newer; roll the control planes first", node.Name, runs)
		}
	}
	return nil
}

// kubeletVersion is nil until the kubelet has said.
func kubeletVersion(node *corev1.Node) *version.Version {
	runs, _ := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	return runs
}
