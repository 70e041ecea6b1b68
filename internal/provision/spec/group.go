package spec

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// InstanceGroup is a group of machines, kept apart from its Cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=lzg,categories=lazuli
// +kubebuilder:selectablefield:JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Role,type=string,JSONPath=`.spec.role`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.spec.machines.size`
// +kubebuilder:printcolumn:name=Min,type=integer,JSONPath=`.spec.machines.min`
// +kubebuilder:printcolumn:name=Max,type=integer,JSONPath=`.spec.machines.max`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type InstanceGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec InstanceGroupSpec `json:"spec"`
}

// InstanceGroupSpec is a group and the cluster that it belongs to.
type InstanceGroupSpec struct {
	// The Cluster's name. Beside the Cluster in a file, it may be left out.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`
	Cluster   string `json:"cluster"`
	GroupSpec `json:",inline"`
}

// Group is a named group of machines.
type Group struct {
	// Unique in the cluster.
	Name      string `json:"name"`
	GroupSpec `json:",inline"`
}

// GroupSpec is machines of one role with the same settings.
type GroupSpec struct {
	// ControlPlane, Worker, Etcd or Bastion.
	Role Role `json:"role"`
	// Existing hosts, where Lazuli makes no machines.
	Hosts []Host `json:"hosts,omitempty"`
	// The machines to make, with azure or openTofu.
	Machines *Machines `json:"machines,omitempty"`
	// Labels of its Nodes.
	Labels map[string]string `json:"labels,omitempty"`
	// Taints of its Nodes.
	Taints []Taint `json:"taints,omitempty"`
	// Lets any pod run on these control planes.
	Schedulable bool `json:"schedulable,omitempty"`
	// Settings of its machines, laid over the cluster's.
	Node Node `json:"node,omitzero"`
	// How many of its workers are replaced at once, in place of the cluster's bounds.
	RollingUpdate Bounds `json:"rollingUpdate,omitzero"`
}

// Role is what a group's machines do.
//
// +kubebuilder:validation:Enum=ControlPlane;Worker;Etcd;Bastion
type Role string

// The roles. Etcd hosts and bastions are not Nodes.
const (
	RoleControlPlane Role = "ControlPlane"
	RoleWorker       Role = "Worker"
	RoleEtcd         Role = "Etcd"
	RoleBastion      Role = "Bastion"
)

// Taint is a taint of a Node.
type Taint struct {
	// Its key.
	Key string `json:"key"`
	// Its value.
	Value string `json:"value,omitempty"`
	// NoSchedule, PreferNoSchedule or NoExecute.
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect"`
}

// Host is an existing machine.
type Host struct {
	// The Node's name. On Azure, the VM's computer name.
	Name string `json:"name"`
	// The IPv4 address at which the other hosts reach it.
	Address string `json:"address"`
	// The name or address for SSH, if that is another.
	SSHAddress string `json:"sshAddress,omitempty"`
	// The SSH port, in place of the cluster's.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// The SSH user, in place of the cluster's.
	User string `json:"user,omitempty"`
	// Its public SSH key, as in a .pub file, or the key's SHA256: fingerprint.
	HostKey string `json:"hostKey,omitempty"`
}

// SSH says how hosts are reached.
type SSH struct {
	// The user. Any but root needs sudo. The default is root.
	User string `json:"user,omitempty"`
	// The port. The default is 22.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// A private key. Without one, the agent's keys and those in ~/.ssh are tried.
	PrivateKey *Source `json:"privateKey,omitempty"`
	// That key's passphrase.
	Passphrase *Source `json:"passphrase,omitempty"`
	// The password that sudo asks for, if it does.
	SudoPassword *Source `json:"sudoPassword,omitempty"`
	// Jump hosts, the nearest first.
	Bastions []Bastion `json:"bastions,omitempty"`
	// Host keys in the format of known_hosts.
	KnownHosts *Source `json:"knownHosts,omitempty"`
	// What to do with a host whose key is not known: AcceptNew, the default, records it, and Strict refuses. A changed key is always refused.
	HostKeyPolicy HostKeyPolicy `json:"hostKeyPolicy,omitempty"`
	// How many hosts are worked on at once. The default is 10.
	Parallel int32 `json:"parallel,omitempty"`
	// How long one step may take on one host. The default is 15m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	StepTimeout *metav1.Duration `json:"stepTimeout,omitempty"`
}

// Bastion is a jump host.
type Bastion struct {
	// Its name or address.
	Address string `json:"address"`
	// The SSH port. The default is 22.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// The SSH user, in place of the cluster's.
	User string `json:"user,omitempty"`
	// Its public SSH key, or the key's SHA256: fingerprint.
	HostKey string `json:"hostKey,omitempty"`
}

// HostKeyPolicy says what becomes of a host whose key is not known.
//
// +kubebuilder:validation:Enum=AcceptNew;Strict
type HostKeyPolicy string

// The policies.
const (
	HostKeyAcceptNew HostKeyPolicy = "AcceptNew"
	HostKeyStrict    HostKeyPolicy = "Strict"
)

// Bounds limits how many workers of a group are replaced at once.
type Bounds struct {
	// How many extra machines may be made, or a percentage. The default is 1.
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
	// How many may be out of service, or a percentage. The default is 0, or 1 where there is no surge.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
}

// RollingUpdate says how machines are drained and replaced.
type RollingUpdate struct {
	Bounds `json:",inline"`
	// How long a node's pods may take to leave. The default is 15m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	DrainTimeout *metav1.Duration `json:"drainTimeout,omitempty"`
	// The pause after a drain, for connections to end. The default is 5s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	PostDrainDelay *metav1.Duration `json:"postDrainDelay,omitempty"`
	// The pause after each control plane. The default is 15s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	ControlPlaneInterval *metav1.Duration `json:"controlPlaneInterval,omitempty"`
	// The pause after each worker, or each wave of them. The default is 15s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	WorkerInterval *metav1.Duration `json:"workerInterval,omitempty"`
	// The pause after each bastion. The default is 15s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	BastionInterval *metav1.Duration `json:"bastionInterval,omitempty"`
	// Stops at a drain that fails. The default is true.
	FailOnDrainError *bool `json:"failOnDrainError,omitempty"`
	// Stops at a validation that fails. The default is true.
	FailOnValidate *bool `json:"failOnValidate,omitempty"`
}

// Validation says how long to wait for a healthy cluster.
type Validation struct {
	// How long to wait. The default is 15m.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	Timeout *metav1.Duration `json:"timeout,omitempty"`
	// The time between looks. The default is 2s.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	PollInterval *metav1.Duration `json:"pollInterval,omitempty"`
	// How many looks in a row must find it healthy. The default is 2.
	Count int32 `json:"count,omitempty"`
}
