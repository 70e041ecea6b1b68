package spec

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Arg is a flag of a Kubernetes program.
type Arg struct {
	// The flag, without dashes.
	Name string `json:"name"`
	// Its value.
	// +optional
	Value string `json:"value"`
}

// Component is a static pod of the control plane.
type Component struct {
	// Flags to add, or to replace kubeadm's.
	ExtraArgs []Arg `json:"extraArgs,omitempty"`
	// Files and folders of the host to mount, read-only unless said otherwise.
	ExtraVolumes []HostPath `json:"extraVolumes,omitempty"`
}

// HostPath is a file or folder that a static pod sees at the same path.
type HostPath struct {
	// The absolute path.
	Path string `json:"path"`
	// Lets the pod write there.
	Writable bool `json:"writable,omitempty"`
}

// APIServer is the settings of kube-apiserver.
type APIServer struct {
	Component `json:",inline"`
	// An EncryptionConfiguration, for Secrets at rest.
	EncryptionConfig *Source `json:"encryptionConfig,omitempty"`
	// An AuthenticationConfiguration, such as for OpenID Connect.
	AuthenticationConfig *Source `json:"authenticationConfig,omitempty"`
	// An audit Policy. The log is /var/log/kubernetes/audit/audit.log.
	AuditPolicy *Source `json:"auditPolicy,omitempty"`
}

// Scheduler is the settings of kube-scheduler.
type Scheduler struct {
	Component `json:",inline"`
	// Keys of a KubeSchedulerConfiguration.
	Config *Source `json:"config,omitempty"`
}

// KubeProxy is the settings of kube-proxy.
type KubeProxy struct {
	// iptables, the default, or nftables, or none for a pod network that replaces kube-proxy.
	Mode ProxyMode `json:"mode,omitempty"`
	// Keys of a KubeProxyConfiguration.
	Config *Source `json:"config,omitempty"`
}

// ProxyMode is how kube-proxy programs a node.
//
// +kubebuilder:validation:Enum=iptables;nftables;none
type ProxyMode string

// The modes of kube-proxy.
const (
	ProxyIPTables ProxyMode = "iptables"
	ProxyNFTables ProxyMode = "nftables"
	ProxyNone     ProxyMode = "none"
)

// Etcd is the settings of etcd.
type Etcd struct {
	// The tag of its image, in place of kubeadm's choice.
	ImageTag string `json:"imageTag,omitempty"`
	// Flags to add, or to replace kubeadm's.
	ExtraArgs []Arg `json:"extraArgs,omitempty"`
}

// DNS is the settings of CoreDNS.
type DNS struct {
	// Leaves CoreDNS out, for an add-on that replaces it.
	Disabled bool `json:"disabled,omitempty"`
	// The tag of its image, in place of kubeadm's choice.
	ImageTag string `json:"imageTag,omitempty"`
}

// Patch is a strategic merge patch of a static pod.
type Patch struct {
	// etcd, kube-apiserver, kube-controller-manager or kube-scheduler.
	Target PatchTarget `json:"target"`
	// The patch, as YAML or JSON.
	Patch Source `json:"patch"`
}

// PatchTarget is a static pod that kubeadm writes.
//
// +kubebuilder:validation:Enum=etcd;kube-apiserver;kube-controller-manager;kube-scheduler
type PatchTarget string

// The static pods.
const (
	TargetEtcd              PatchTarget = "etcd"
	TargetAPIServer         PatchTarget = "kube-apiserver"
	TargetControllerManager PatchTarget = "kube-controller-manager"
	TargetScheduler         PatchTarget = "kube-scheduler"
)

// Certificates says how long certificates last.
type Certificates struct {
	// The life of the control plane's and etcd's certificates. The default is 8760h, a year.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	Validity *metav1.Duration `json:"validity,omitempty"`
	// The life of a new cluster's authorities. The default is 87600h.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`
	AuthorityValidity *metav1.Duration `json:"authorityValidity,omitempty"`
}
