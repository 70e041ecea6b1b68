// Package spec is the Cluster and its InstanceGroups: their types, and how they are read, defaulted and checked.
//
// +kubebuilder:object:generate=true
// +groupName=cluster.lazuli.io
// +versionName=v1alpha1
package spec

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

//go:generate go tool -modfile=../../../hack/tools/controller-gen/go.mod controller-gen object crd paths=. output:crd:dir=../../../deploy/operator/crds
//go:generate go test -run TestReferenceIsCurrent -update

// The API group and version of both kinds.
const (
	APIGroup   = "cluster.lazuli.io"
	Version    = "v1alpha1"
	APIVersion = APIGroup + "/" + Version
)

// Cluster is a Kubernetes cluster and the machines that it runs on.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=lzc,categories=lazuli
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9-]{1,63}$')",message="a cluster's name has up to 63 lower-case letters, digits and dashes"
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.spec.kubernetesVersion`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Paused,type=boolean,JSONPath=`.spec.paused`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Server,type=string,JSONPath=`.status.server`,priority=1
// +kubebuilder:printcolumn:name=Job,type=string,JSONPath=`.status.lastJob.name`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ClusterSpec `json:"spec"`
	// +optional
	Status ClusterStatus `json:"status,omitzero"`
}

// ClusterSpec is what a cluster should be. With neither azure nor openTofu, its groups list their hosts.
//
// +kubebuilder:validation:XValidation:rule="!has(self.azure) || !has(self.openTofu)",message="give azure or openTofu, not both"
type ClusterSpec struct {
	// The release to run, such as 1.34.3.
	// +kubebuilder:validation:Pattern=`^[vV]?1\.[0-9]+\.[0-9]+([-+].+)?$`
	KubernetesVersion string `json:"kubernetesVersion"`
	// The groups of machines. InstanceGroup objects add to these.
	// +listType=map
	// +listMapKey=name
	InstanceGroups []Group `json:"instanceGroups,omitempty"`

	// Makes the machines, and all that they need, on Azure.
	Azure *Azure `json:"azure,omitempty"`
	// Has an OpenTofu module make the machines.
	OpenTofu *OpenTofu `json:"openTofu,omitempty"`
	// How listed hosts, and those of a module, are reached.
	SSH SSH `json:"ssh,omitzero"`

	// Where the API server is found.
	API API `json:"api,omitzero"`
	// The networks of pods and Services.
	Network Network `json:"network,omitzero"`
	// Installs Lazuli's controller and node manager. It is needed with azure, and right for listed hosts that are Azure VMs.
	CloudProvider *CloudProvider `json:"cloudProvider,omitempty"`
	// Manifests to keep applied, in this order.
	Addons []Addon `json:"addons,omitempty"`

	// Settings of kube-apiserver.
	APIServer APIServer `json:"apiServer,omitzero"`
	// Settings of kube-controller-manager.
	ControllerManager Component `json:"controllerManager,omitzero"`
	// Settings of kube-scheduler.
	Scheduler Scheduler `json:"scheduler,omitzero"`
	// Settings of kube-proxy.
	KubeProxy KubeProxy `json:"kubeProxy,omitzero"`
	// Settings of etcd. It runs on the Etcd groups, or if there are none on the control planes.
	Etcd Etcd `json:"etcd,omitzero"`
	// Settings of CoreDNS.
	DNS DNS `json:"dns,omitzero"`
	// Changes to the static pods that kubeadm writes.
	Patches []Patch `json:"patches,omitempty"`
	// Names of kubeadm's preflight checks to pass over, such as NumCPU.
	IgnorePreflightErrors []string `json:"ignorePreflightErrors,omitempty"`
	// How long certificates last.
	Certificates Certificates `json:"certificates,omitzero"`

	// Where programs come from.
	Assets Assets `json:"assets,omitzero"`
	// Where images come from.
	Images Images `json:"images,omitzero"`
	// The HTTP proxy through which machines reach the outside.
	Proxy *Proxy `json:"proxy,omitempty"`
	// Settings of every machine. A group's own are laid over them.
	Node Node `json:"node,omitzero"`

	// How machines are drained and replaced.
	RollingUpdate RollingUpdate `json:"rollingUpdate,omitzero"`
	// How long to wait for a healthy cluster.
	Validation Validation `json:"validation,omitzero"`

	// Holds back every change to the cluster.
	Paused bool `json:"paused,omitempty"`
	// Makes deletion wait until this is turned off.
	DeletionProtection bool `json:"deletionProtection,omitempty"`
	// What deletion does: Destroy, the default, or Orphan, which leaves the cluster running.
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// DeletionPolicy says what becomes of a cluster whose object is deleted.
//
// +kubebuilder:validation:Enum=Destroy;Orphan
type DeletionPolicy string

// The deletion policies.
const (
	DeletionDestroy DeletionPolicy = "Destroy"
	DeletionOrphan  DeletionPolicy = "Orphan"
)

// Source is text that is given in one of four ways.
type Source struct {
	// The text itself.
	Inline string `json:"inline,omitempty"`
	// A file where lazuli runs, relative to the spec. The operator refuses it.
	File string `json:"file,omitempty"`
	// An environment variable of lazuli. The operator refuses it.
	Env string `json:"env,omitempty"`
	// A key of a Secret in the Cluster's namespace. On the command line, the file NAME/KEY under --secrets-dir.
	SecretRef *SecretRef `json:"secretRef,omitempty"`
	// Keeps the text out of previews. It is implied by env and secretRef.
	Sensitive bool `json:"sensitive,omitempty"`
}

// SecretRef names one key of a Secret.
type SecretRef struct {
	// The Secret's name.
	Name string `json:"name"`
	// The key in its data.
	Key string `json:"key"`
}

// API says where the API server is found.
type API struct {
	// A DNS name or IP address that leads to the control planes, for kubeconfigs. Listed workers try it first if it is an IP address, and then each control plane in turn.
	Address string `json:"address,omitempty"`
	// The port, on that address and on each control plane. The default is 6443.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// More names and addresses for the API server's certificate.
	AdditionalSANs []string `json:"additionalSANs,omitempty"`
}

// Network is the networks of pods and Services.
type Network struct {
	// The IPv4 range of all pods. The default is 10.244.0.0/16.
	PodCIDR string `json:"podCIDR,omitempty"`
	// The prefix length of each node's part of it. The default is 24.
	NodePrefixLength int32 `json:"nodePrefixLength,omitempty"`
	// The IPv4 range of Services. The default is 10.96.0.0/12.
	ServiceCIDR string `json:"serviceCIDR,omitempty"`
	// The suffix of names in the cluster. The default is cluster.local.
	DNSDomain string `json:"dnsDomain,omitempty"`
	// A pod network of your own. Without one, pods get a CNI bridge and routes.
	Manifest *Source `json:"manifest,omitempty"`
	// Who routes the bridge's traffic between nodes: Static routes on each host, or the Cloud's route table. The default is Cloud with a cloudProvider.
	Routes Routes `json:"routes,omitempty"`
}

// Routes says who routes pods' traffic between nodes.
//
// +kubebuilder:validation:Enum=Static;Cloud
type Routes string

// The ways to route. With a manifest there is neither.
const (
	RoutesStatic Routes = "Static"
	RoutesCloud  Routes = "Cloud"
)

// CloudProvider is Lazuli's controller and node manager in the cluster.
type CloudProvider struct {
	// Lazuli's image, with a tag or digest.
	Image string `json:"image"`
	// The cloud config. With azure it is optional, and its keys are laid over the generated one.
	Config *Source `json:"config,omitempty"`
	// Values for Lazuli's chart, laid over those that follow from this spec.
	Values *Source `json:"values,omitempty"`
	// The base URL of instance metadata on each machine. The default is Azure's.
	MetadataEndpoint string `json:"metadataEndpoint,omitempty"`
}

// Addon is a manifest to keep applied.
type Addon struct {
	// Marks its objects, so that those which leave the manifest are deleted.
	Name string `json:"name"`
	// Kubernetes objects, as YAML or JSON.
	Manifest Source `json:"manifest"`
}
