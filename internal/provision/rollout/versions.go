package rollout

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// maxKubeletLag is how many minor versions a kubelet may be behind the API server.
const maxKubeletLag = 3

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

// CheckVersion refuses a spec whose version the cluster cannot reach in one rolling update.
func CheckVersion(ctx context.Context, config *rest.Config, cluster *spec.Cluster) error {
	wanted, err := version.ParseGeneric(cluster.Spec.KubernetesVersion)
	if err != nil {
		return err
	}
	api, err := connect(config)
	if err != nil {
		return err
	}
	defer api.close()
	nodes, err := api.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the Nodes: %w", err)
	}
	for i := range nodes.Items {
		if err := checkStep(&nodes.Items[i], wanted); err != nil {
			return fmt.Errorf("spec.kubernetesVersion: %w", err)
		}
	}
	return nil
}

func checkStep(node *corev1.Node, wanted *version.Version) error {
	switch runs, isControlPlane := kubeletVersion(node), metav1.HasLabel(node.ObjectMeta, controlPlaneLabel); {
	case runs == nil:
	case isControlPlane && wanted.LessThan(runs):
		return fmt.Errorf("the control plane %s runs %s, and cannot go back to %s; give %[2]s or later", node.Name, runs, wanted)
	case isControlPlane && (wanted.Major() != runs.Major() || wanted.Minor() > runs.Minor()+1):
		return fmt.Errorf("the control plane %s runs %s, and cannot go to %s at once; apply and roll out a release of %d.%d first", node.Name, runs, wanted, runs.Major(), runs.Minor()+1)
	case wanted.Minor() > runs.Minor()+maxKubeletLag:
		return fmt.Errorf("the worker %s runs %s, which is too old for an API server of %s; roll the workers first", node.Name, runs, wanted)
	}
	return nil
}

// kubeletVersion is nil until the kubelet has said.
func kubeletVersion(node *corev1.Node) *version.Version {
	runs, _ := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	return runs
}
