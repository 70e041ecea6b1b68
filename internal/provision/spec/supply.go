package spec

// Assets says where programs come from. In a mirror or a folder, each lies under the host and path of its usual URL.
type Assets struct {
	// The base URL of a mirror.
	Mirror string `json:"mirror,omitempty"`
	// A folder where lazuli runs, relative to the spec. With it, nothing is downloaded.
	Folder string `json:"folder,omitempty"`
	// Other versions, URLs or checksums.
	Overrides []AssetOverride `json:"overrides,omitempty"`
}

// AssetName is a program, or an archive of programs.
//
// +kubebuilder:validation:Enum=kubelet;kubeadm;kubectl;containerd;runc;cni-plugins;crictl;nerdctl;acr-credential-provider;lazuli
type AssetName string

// The assets.
const (
	AssetKubelet    AssetName = "kubelet"
	AssetKubeadm    AssetName = "kubeadm"
	AssetKubectl    AssetName = "kubectl"
	AssetContainerd AssetName = "containerd"
	AssetRunc       AssetName = "runc"
	AssetCNI        AssetName = "cni-plugins"
	AssetCrictl     AssetName = "crictl"
	AssetNerdctl    AssetName = "nerdctl"
	AssetACR        AssetName = "acr-credential-provider"
	AssetLazuli     AssetName = "lazuli"
)

// Architecture is a kind of processor.
//
// +kubebuilder:validation:Enum=amd64;arm64
type Architecture string

// The architectures.
const (
	AMD64 Architecture = "amd64"
	ARM64 Architecture = "arm64"
)

// AssetOverride changes where one asset comes from.
type AssetOverride struct {
	// The asset. Lazuli's own two have no usual URL.
	Name AssetName `json:"name"`
	// Another release. Kubernetes' own follow kubernetesVersion.
	Version string `json:"version,omitempty"`
	// The architecture that url and sha256 are for. The default is amd64.
	Architecture Architecture `json:"architecture,omitempty"`
	// Another URL. It needs sha256.
	URL string `json:"url,omitempty"`
	// The checksum, in place of the one that is published beside the file.
	SHA256 string `json:"sha256,omitempty"`
}

// Images says where images come from.
type Images struct {
	// Changes to the names of the images that Lazuli installs. The first that matches counts.
	Remap []Remap `json:"remap,omitempty"`
	// Archives to load on every machine, for those without a registry.
	Archives []ImageArchive `json:"archives,omitempty"`
}

// Remap replaces the start of an image's name.
type Remap struct {
	// A registry, or a path in one, such as registry.k8s.io.
	From string `json:"from"`
	// What takes its place.
	To string `json:"to"`
}

// ImageArchive is a tar file of images.
type ImageArchive struct {
	// A file where lazuli runs, relative to the spec.
	File string `json:"file,omitempty"`
	// Its URL, in place of file. It needs sha256.
	URL string `json:"url,omitempty"`
	// Its checksum.
	SHA256 string `json:"sha256,omitempty"`
	// The roles that get it. The default is all.
	Roles []Role `json:"roles,omitempty"`
}

// Proxy is an HTTP proxy.
type Proxy struct {
	// Its URL, which may hold a password.
	URL Source `json:"url"`
	// Names, domains and ranges to reach directly, beside the cluster's own.
	Except []string `json:"except,omitempty"`
}
