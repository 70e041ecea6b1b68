package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// CheckStep returns an error unless a cluster can go from one release straight to another.
func CheckStep(from, to string) error {
	have, err := version.ParseGeneric(from)
	if err != nil {
		return fmt.Errorf("the cluster's version: %w", err)
	}
	want, err := version.ParseGeneric(to)
	switch {
	case err != nil:
		return fmt.Errorf("spec.kubernetesVersion: %w", err)
	case want.LessThan(have):
		return fmt.Errorf("spec.kubernetesVersion is %s, but the cluster has reached %s and cannot go back; set that or a later one", to, from)
	case want.Major() != have.Major() || want.Minor() > have.Minor()+1:
		return fmt.Errorf("spec.kubernetesVersion is %s, but the cluster is at %s; go one minor version at a time, to %d.%d first", to, from, have.Major(), have.Minor()+1)
	}
	return nil
}

func storedVersion(ctx context.Context, client kubernetes.Interface) (string, error) {
	stored, err := client.CoreV1().ConfigMaps(system).Get(ctx, "kubeadm-config", metav1.GetOptions{})
	var config struct {
		KubernetesVersion string `json:"kubernetesVersion"`
	}
	if err == nil {
		err = yaml.Unmarshal([]byte(stored.Data["ClusterConfiguration"]), &config)
	}
	if err != nil {
		return "", fmt.Errorf("reading kubeadm's stored configuration: %w", err)
	}
	return config.KubernetesVersion, nil
}

// checkNotAhead keeps out a worker whose kubelet would be newer than the API servers.
func (m *Machine) checkNotAhead(ctx context.Context) error {
	client, err := m.client()
	if err != nil {
		return err
	}
	stored, err := storedVersion(ctx, client)
	if err != nil {
		return err
	}
	if running, err := version.ParseGeneric(stored); err == nil && running.Minor() < version.MustParseGeneric(m.Version()).Minor() {
		return fmt.Errorf("spec.kubernetesVersion is %s, and the control plane is at %s; upgrade that first", m.Version(), stored)
	}
	return nil
}

// UpgradeControlPlane has kubeadm move the static pods to the spec's release and settings. The first
// control plane also moves what kubeadm keeps in the cluster. kubeadm puts back a pod that does not start.
func (m *Machine) UpgradeControlPlane(ctx context.Context, first bool) error {
	if m.Member.Version == m.Version() || !m.change("upgrade the control plane from %s to %s", m.Member.Version, m.Version()) {
		return nil
	}
	if !m.Cluster.DedicatedEtcd() {
		if err := m.mayRestartEtcd(ctx); err != nil {
			return err
		}
	}
	rendered, err := m.write(ctx, m.kubeadm())
	if err != nil {
		return err
	}
	args := []string{"upgrade", "node", "--config", kubeadm.UpgradeConfigPath}
	if first {
		args = []string{"upgrade", "apply", "--config", kubeadm.UpgradeConfigPath, "--yes"}
		if err := m.storeSettingsOnly(ctx); err != nil {
			return err
		}
	}
	if err := m.Record(ctx, func(member *Member) { member.Upgrading = m.Version() }); err != nil {
		return err
	}
	if err := m.run(ctx, args...); err != nil {
		// Where kubeadm has refused, or put all back, the spec may go back too.
		if manifest, readErr := m.readIfThere(ctx, manifestPath(spec.TargetAPIServer)); readErr == nil && strings.Contains(manifest, ":"+m.Member.Version+"\n") {
			err = errors.Join(err, m.Record(ctx, func(member *Member) { member.Upgrading = "" }))
		}
		return m.explain(ctx, err)
	}
	for _, target := range m.kubeadm().Components() {
		if err := m.awaitPod(ctx, target, kubeadm.SettingsVariable, rendered.Settings[target]); err != nil {
			return err
		}
	}
	return m.Record(ctx, func(member *Member) {
		member.Version, member.Upgrading, member.Settings = m.Version(), "", rendered.Settings
	})
}

// storeSettingsOnly lets flags change together with the release: kubeadm upgrades from the stored settings.
func (m *Machine) storeSettingsOnly(ctx context.Context) error {
	machine := m.kubeadm()
	machine.Cluster = m.Cluster.DeepCopy()
	machine.Cluster.Spec.KubernetesVersion = m.Member.Version
	rendered, err := machine.Render()
	if err != nil {
		return err
	}
	return m.Host.Exec(ctx, host.Command{
		Args: kubeadmCommand("init", "phase", "upload-config", "kubeadm", "--config", "/dev/stdin"), Stdin: strings.NewReader(rendered.Config),
	})
}

// UpgradeKubelet moves the kubelet of a drained machine to the spec's release.
func (m *Machine) UpgradeKubelet(ctx context.Context) error {
	if m.Member.Kubelet == m.Version() || !m.change("upgrade the kubelet from %s to %s", m.Member.Kubelet, m.Version()) {
		return nil
	}
	if m.Group.Role == spec.RoleWorker {
		if _, err := m.write(ctx, m.kubeadm()); err != nil {
			return err
		}
		if err := m.run(ctx, "upgrade", "node", "--config", kubeadm.UpgradeConfigPath); err != nil {
			return err
		}
	}
	if slices.Contains(m.Components(), spec.TargetEtcd) {
		if err := m.mayRestartEtcd(ctx); err != nil {
			return err
		}
	}
	if err := m.converge(ctx, ""); err != nil {
		return err
	}
	// A new kubelet may restart the static pods some seconds from now. Asking for that gives something to wait for.
	m.freshKubelet = len(m.Components()) > 0
	if err := m.Restart(ctx, m.Components()...); err != nil {
		return err
	}
	return m.Record(ctx, func(member *Member) { member.Version, member.Kubelet = m.Version(), m.Version() })
}
