// Package kubeadm decides what kubeadm is told: its configuration, the patches of its static pods, and the files
// that those pods read. It does no I/O.
package kubeadm

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Where things lie on a machine.
const (
	// Dir holds all that this package renders, and nothing else.
	Dir = "/etc/kubernetes/lazuli"
	// ConfigPath is for `kubeadm init` and its phases.
	ConfigPath = Dir + "/init.yaml"
	// CertsConfigPath is the same with a local etcd, without which kubeadm leaves etcd's certificates alone.
	CertsConfigPath = Dir + "/certs.yaml"
	// JoinConfigPath is for `kubeadm join`.
	JoinConfigPath = Dir + "/join.yaml"
	// UpgradeConfigPath is for `kubeadm upgrade`.
	UpgradeConfigPath = Dir + "/upgrade.yaml"
	// PatchDir holds the patches.
	PatchDir = Dir + "/patches"
	// DiscoveryPath is the short-lived kubeconfig with which a machine joins.
	DiscoveryPath = "/run/lazuli-join.conf"
	// PKIDir holds kubeadm's certificates.
	PKIDir = "/etc/kubernetes/pki"
	// CRISocket is containerd's.
	CRISocket = "unix:///run/containerd/containerd.sock"
)

// ControlPlaneLabel is the label, and the taint, of a control plane's Node.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

// Machine is one member of a cluster.
type Machine struct {
	Cluster       *spec.Cluster
	Group         *spec.Group
	Name, Address string
	// SANs are more names for the API server's certificate.
	SANs []string
	// InitialCluster is etcd's flag of that name, for a dedicated member that joins others.
	InitialCluster string
}

// Components returns the static pods that kubeadm writes on the machine, in the order in which they are changed.
func (m Machine) Components() []spec.PatchTarget {
	all := []spec.PatchTarget{spec.TargetEtcd, spec.TargetAPIServer, spec.TargetControllerManager, spec.TargetScheduler}
	switch {
	case m.Group.Role == spec.RoleEtcd:
		return all[:1]
	case m.Group.Role != spec.RoleControlPlane:
		return nil
	case m.Cluster.DedicatedEtcd():
		return all[1:]
	}
	return all
}

// Taints returns those that the Nodes of a group have.
func Taints(group *spec.Group) []spec.Taint {
	// It is never nil, which kubeadm would read as its own default.
	taints := append([]spec.Taint{}, group.Taints...)
	usual := spec.Taint{Key: ControlPlaneLabel, Effect: corev1.TaintEffectNoSchedule}
	if group.Role == spec.RoleControlPlane && !group.Schedulable && !slices.Contains(taints, usual) {
		taints = append(taints, usual)
	}
	return taints
}

func (m Machine) registration() registration {
	r := registration{
		Name: m.Name, CRISocket: CRISocket, Taints: Taints(m.Group), ImagePullPolicy: neverPull,
		// Lazuli checks these two itself: the spec's static pods, and a new volume's lost+found, are no fault.
		IgnorePreflightErrors: ignoring(m.Cluster, "DirAvailable--etc-kubernetes-manifests", "DirAvailable--var-lib-etcd"),
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(m.Group.Labels)) {
		if kubeletMaySet(key) {
			labels = append(labels, key+"="+m.Group.Labels[key])
		}
	}
	if len(labels) > 0 {
		r.KubeletExtraArgs = []spec.Arg{{Name: "node-labels", Value: strings.Join(labels, ",")}}
	}
	return r
}

// neverPull is right since Lazuli has pulled, with the registries' logins, which kubeadm does not know.
const neverPull = "Never"

func ignoring(c *spec.Cluster, checks ...string) []string {
	return append(checks, c.Spec.IgnorePreflightErrors...)
}

// kubeletMaySet reports whether a kubelet starts with this label among its flags.
func kubeletMaySet(key string) bool {
	namespace, _, qualified := strings.Cut(key, "/")
	reserved := qualified && (strings.HasSuffix("."+namespace, ".kubernetes.io") || strings.HasSuffix("."+namespace, ".k8s.io"))
	return !reserved || kubeletapis.IsKubeletLabel(key)
}

// Version returns a release's name as kubeadm writes it.
func Version(release string) string { return "v" + strings.TrimPrefix(release, "v") }

func isBefore(release string, minor uint) bool {
	parsed, err := version.ParseGeneric(release)
	return err == nil && parsed.LessThan(version.MajorMinor(1, minor))
}
