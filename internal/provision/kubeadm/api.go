package kubeadm

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// These are the fields of kubeadm's API that Lazuli sets. Its own types are in a module that cannot be imported.

func kind(name string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: "kubeadm.k8s.io/v1beta4", Kind: name}
}

type initConfiguration struct {
	metav1.TypeMeta  `json:",inline"`
	BootstrapTokens  []bootstrapToken `json:"bootstrapTokens"`
	LocalAPIEndpoint apiEndpoint      `json:"localAPIEndpoint"`
	NodeRegistration registration     `json:"nodeRegistration"`
	Patches          patches          `json:"patches"`
}

type bootstrapToken struct {
	TTL string `json:"ttl"`
}

type apiEndpoint struct {
	AdvertiseAddress string `json:"advertiseAddress"`
	BindPort         int32  `json:"bindPort"`
}

type registration struct {
	Name                  string       `json:"name"`
	CRISocket             string       `json:"criSocket"`
	Taints                []spec.Taint `json:"taints"`
	KubeletExtraArgs      []spec.Arg   `json:"kubeletExtraArgs,omitempty"`
	IgnorePreflightErrors []string     `json:"ignorePreflightErrors,omitempty"`
	ImagePullPolicy       string       `json:"imagePullPolicy"`
}

type patches struct {
	Directory string `json:"directory"`
}

type joinConfiguration struct {
	metav1.TypeMeta  `json:",inline"`
	NodeRegistration registration      `json:"nodeRegistration"`
	Discovery        discovery         `json:"discovery"`
	ControlPlane     *joinControlPlane `json:"controlPlane,omitempty"`
	Patches          *patches          `json:"patches,omitempty"`
}

type discovery struct {
	File discoveryFile `json:"file"`
}

type discoveryFile struct {
	KubeConfigPath string `json:"kubeConfigPath"`
}

type joinControlPlane struct {
	LocalAPIEndpoint apiEndpoint `json:"localAPIEndpoint"`
}

type clusterConfiguration struct {
	metav1.TypeMeta           `json:",inline"`
	ClusterName               string           `json:"clusterName"`
	KubernetesVersion         string           `json:"kubernetesVersion"`
	ControlPlaneEndpoint      string           `json:"controlPlaneEndpoint"`
	ImageRepository           string           `json:"imageRepository"`
	CertificateValidityPeriod *metav1.Duration `json:"certificateValidityPeriod,omitempty"`
	Networking                networking       `json:"networking"`
	APIServer                 apiServer        `json:"apiServer"`
	ControllerManager         component        `json:"controllerManager"`
	Scheduler                 component        `json:"scheduler"`
	Etcd                      etcd             `json:"etcd"`
	DNS                       dns              `json:"dns"`
	Proxy                     proxy            `json:"proxy"`
}

type networking struct {
	PodSubnet     string `json:"podSubnet"`
	ServiceSubnet string `json:"serviceSubnet"`
	DNSDomain     string `json:"dnsDomain"`
}

type component struct {
	ExtraArgs    []spec.Arg `json:"extraArgs,omitempty"`
	ExtraVolumes []volume   `json:"extraVolumes,omitempty"`
}

type volume struct {
	Name      string `json:"name"`
	HostPath  string `json:"hostPath"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
	PathType  string `json:"pathType,omitempty"`
}

type apiServer struct {
	component `json:",inline"`
	CertSANs  []string `json:"certSANs,omitempty"`
}

type etcd struct {
	Local    *localEtcd    `json:"local,omitempty"`
	External *externalEtcd `json:"external,omitempty"`
}

type image struct {
	ImageRepository string `json:"imageRepository,omitempty"`
	ImageTag        string `json:"imageTag,omitempty"`
}

type localEtcd struct {
	image          `json:",inline"`
	ExtraArgs      []spec.Arg `json:"extraArgs,omitempty"`
	ServerCertSANs []string   `json:"serverCertSANs,omitempty"`
}

type externalEtcd struct {
	Endpoints []string `json:"endpoints"`
	CAFile    string   `json:"caFile"`
	CertFile  string   `json:"certFile"`
	KeyFile   string   `json:"keyFile"`
}

type dns struct {
	image    `json:",inline"`
	Disabled bool `json:"disabled,omitempty"`
}

type proxy struct {
	Disabled bool `json:"disabled,omitempty"`
}

type upgradeConfiguration struct {
	metav1.TypeMeta `json:",inline"`
	Apply           upgradeSettings `json:"apply"`
	Node            upgradeSettings `json:"node"`
}

type upgradeSettings struct {
	KubernetesVersion     string   `json:"kubernetesVersion,omitempty"`
	IgnorePreflightErrors []string `json:"ignorePreflightErrors,omitempty"`
	SkipPhases            []string `json:"skipPhases,omitempty"`
	ImagePullPolicy       string   `json:"imagePullPolicy"`
	Patches               *patches `json:"patches,omitempty"`
}
