package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	applymeta "k8s.io/client-go/applyconfigurations/meta/v1"
	applypolicy "k8s.io/client-go/applyconfigurations/policy/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// sharedName is the ConfigMap that holds the digest of each thing that Share last applied.
	sharedName = "lazuli-settings"
	dnsBudget  = "lazuli-coredns"
	system     = metav1.NamespaceSystem
)

// sharedPart is one thing that kubeadm keeps in the cluster.
type sharedPart struct {
	key, name, digest string
	apply, remove     func(context.Context, kubernetes.Interface) error
}

// Share has a control plane bring kubeadm's stored configuration, kube-proxy and CoreDNS up to the spec.
func (m *Machine) Share(ctx context.Context) error {
	rendered, err := m.kubeadm().Render()
	if err != nil {
		return err
	}
	client, err := m.client()
	if err != nil {
		return err
	}
	stored, err := client.CoreV1().ConfigMaps(system).Get(ctx, sharedName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored, err = &corev1.ConfigMap{}, nil
	}
	if err != nil {
		return fmt.Errorf("reading the ConfigMap %s: %w", sharedName, err)
	}
	nodes, err := controlPlanes(ctx, client)
	if err != nil {
		return fmt.Errorf("listing the control planes: %w", err)
	}
	for _, part := range m.sharedParts(rendered.Shared, stored.Data, nodes) {
		if stored.Data[part.key] == part.digest {
			continue
		}
		if err := m.share(ctx, client, part); err != nil {
			return fmt.Errorf("%s: %w", part.name, err)
		}
	}
	return nil
}

func (m *Machine) share(ctx context.Context, client kubernetes.Interface, part sharedPart) error {
	verb, do := "apply ", part.apply
	if part.digest == "" {
		verb, do = "remove ", part.remove
	}
	m.Options.Log.Change(report.Change{Where: "cluster", What: verb + part.name})
	if m.Options.DryRun {
		return nil
	}
	if _, err := m.write(ctx, m.kubeadm()); err != nil {
		return err
	}
	if err := do(ctx, client); err != nil {
		return err
	}
	// Each key has a manager of its own, so that applying one leaves the others.
	_, err := client.CoreV1().ConfigMaps(system).Apply(ctx, applycore.ConfigMap(sharedName, system).WithData(map[string]string{part.key: part.digest}),
		metav1.ApplyOptions{FieldManager: "lazuli-" + part.key, Force: true})
	return err
}

func (m *Machine) sharedParts(want kubeadm.Shared, stored map[string]string, nodes []corev1.Node) []sharedPart {
	parts := []sharedPart{{key: "kubeadm", name: "kubeadm's stored configuration", digest: want.Config, apply: func(ctx context.Context, _ kubernetes.Interface) error {
		return m.phase(ctx, kubeadm.ConfigPath, "upload-config", "kubeadm")
	}}}
	if !m.Options.DryRun && !addonsMayFollow(m.Cluster, nodes) {
		return parts
	}
	if want.Proxy != "" {
		// kube-proxy has a copy of /etc/hosts from when it started.
		want.Proxy += "-" + host.Digest([]byte(strings.Join(listedAddresses(m.Cluster), " ")))[:8]
	}
	return append(parts,
		sharedPart{key: "kube-proxy", name: "kube-proxy", digest: want.Proxy, remove: removeProxy, apply: func(ctx context.Context, client kubernetes.Interface) error {
			if err := m.phase(ctx, kubeadm.ConfigPath, "addon", "kube-proxy"); err != nil || stored["kube-proxy"] == "" {
				return err
			}
			restart := fmt.Appendf(nil, `{"spec": {"template": {"metadata": {"annotations": {"cluster.lazuli.io/settings": %q}}}}}`, want.Proxy)
			_, err := client.AppsV1().DaemonSets(system).Patch(ctx, "kube-proxy", types.MergePatchType, restart, metav1.PatchOptions{})
			return err
		}},
		sharedPart{key: "coredns", name: "CoreDNS", digest: want.DNS, apply: m.applyDNS, remove: removeDNS})
}

func listedAddresses(c *spec.Cluster) []string {
	var addresses []string
	for _, group := range c.GroupsOf(spec.RoleControlPlane) {
		for _, listed := range group.Hosts {
			addresses = append(addresses, listed.Address)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// addonsMayFollow keeps kube-proxy from getting ahead of the API servers while control planes are replaced by newer
// ones. The last old one goes only after the last new one has joined, so that is when there are enough.
func addonsMayFollow(c *spec.Cluster, nodes []corev1.Node) bool {
	wanted := len(listedAddresses(c))
	for _, group := range c.GroupsOf(spec.RoleControlPlane) {
		if len(group.Hosts) == 0 && group.Machines != nil && group.Machines.Min != nil {
			wanted += int(*group.Machines.Min)
		}
	}
	current := 0
	for _, n := range nodes {
		if Release(n.Status.NodeInfo.KubeletVersion) == kubeadm.Version(c.Spec.KubernetesVersion) {
			current++
		}
	}
	return current == len(nodes) || current >= wanted
}

// Release leaves out what a builder has added to a program's version.
func Release(version string) string {
	if i := strings.IndexAny(version, "-+"); i >= 0 {
		return version[:i]
	}
	return version
}

// applyDNS adds a budget, since both of CoreDNS's pods may be on the one node that is drained.
func (m *Machine) applyDNS(ctx context.Context, client kubernetes.Interface) error {
	if err := m.phase(ctx, kubeadm.ConfigPath, "addon", "coredns"); err != nil {
		return err
	}
	budget := applypolicy.PodDisruptionBudget(dnsBudget, system).WithSpec(applypolicy.PodDisruptionBudgetSpec().
		WithMaxUnavailable(intstr.FromInt32(1)).WithUnhealthyPodEvictionPolicy("AlwaysAllow").
		WithSelector(applymeta.LabelSelector().WithMatchLabels(map[string]string{"k8s-app": "kube-dns"})))
	_, err := client.PolicyV1().PodDisruptionBudgets(system).Apply(ctx, budget, metav1.ApplyOptions{FieldManager: "lazuli", Force: true})
	return err
}

func removeProxy(ctx context.Context, client kubernetes.Interface) error {
	return unlessGone(client.AppsV1().DaemonSets(system).Delete(ctx, "kube-proxy", metav1.DeleteOptions{}))
}

// removeDNS leaves the Service, whose address every kubelet hands to its pods, for what takes CoreDNS's place.
func removeDNS(ctx context.Context, client kubernetes.Interface) error {
	if err := unlessGone(client.PolicyV1().PodDisruptionBudgets(system).Delete(ctx, dnsBudget, metav1.DeleteOptions{})); err != nil {
		return err
	}
	return unlessGone(client.AppsV1().Deployments(system).Delete(ctx, "coredns", metav1.DeleteOptions{}))
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// announceSettings stores the spec's settings for kubeadm, which writes a joining control plane's pods from what is stored.
func (m *Machine) announceSettings(ctx context.Context) error {
	client, err := m.client()
	if err != nil {
		return err
	}
	running, err := storedVersion(ctx, client)
	if err != nil {
		return err
	}
	if err := CheckStep(running, m.Version()); err != nil {
		return err
	}
	forget, err := m.lend(ctx, pki.Admin())
	if err != nil {
		return err
	}
	defer forget()
	return m.phase(ctx, kubeadm.ConfigPath, "upload-config", "kubeadm", "--kubeconfig", kubeadm.DiscoveryPath)
}
