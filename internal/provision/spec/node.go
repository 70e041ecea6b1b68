package spec

// Node is the settings of a machine. Where a group's are laid over the cluster's, a value replaces a value,
// an entry replaces the one with the same name or path, and other entries are added.
type Node struct {
	// Settings of the kubelet.
	Kubelet Kubelet `json:"kubelet,omitzero"`
	// Settings of containerd.
	Containerd Containerd `json:"containerd,omitzero"`
	// Programs for looking into a node: crictl and nerdctl. Control planes always have kubectl.
	Tools []Tool `json:"tools,omitempty"`
	// More packages of the distribution.
	Packages []string `json:"packages,omitempty"`
	// Folders to make.
	Directories []Directory `json:"directories,omitempty"`
	// Files to write.
	Files []File `json:"files,omitempty"`
	// Commands that systemd runs at each boot, and when they change.
	Hooks []Hook `json:"hooks,omitempty"`
	// Pods that the kubelet runs without the API server.
	StaticPods []StaticPod `json:"staticPods,omitempty"`
	// Lines for /etc/hosts.
	HostAliases []HostAlias `json:"hostAliases,omitempty"`
	// Kernel settings, beside those that Kubernetes needs.
	Sysctls []Sysctl `json:"sysctls,omitempty"`
	// Kernel modules, beside those that Kubernetes needs.
	KernelModules []string `json:"kernelModules,omitempty"`
	// Settings of the host's firewall.
	Firewall Firewall `json:"firewall,omitzero"`
	// Keeps the clock right.
	NTP NTP `json:"ntp,omitzero"`
	// Rotates the logs under /var/log/kubernetes. The default is true.
	Logrotate *bool `json:"logrotate,omitempty"`
	// The distribution's automatic updates: Security, Off, or Unmanaged, the default, which leaves them as they are.
	Updates Updates `json:"updates,omitempty"`
	// Block devices to mount. One that is blank is formatted; one that holds anything never is.
	Volumes []Volume `json:"volumes,omitempty"`
	// Gives containers NVIDIA GPUs.
	NVIDIA *NVIDIA `json:"nvidia,omitempty"`
	// Images to pull before the kubelet starts.
	WarmImages []string `json:"warmImages,omitempty"`
}

// Kubelet is the settings of the kubelet.
type Kubelet struct {
	// Keys of a KubeletConfiguration. A group's keys are laid over the cluster's.
	Config *Source `json:"config,omitempty"`
	// Flags to add.
	ExtraArgs []Arg `json:"extraArgs,omitempty"`
	// Installs the plugin that logs in to Azure Container Registry. It needs a cloudProvider.
	ACRLogin *bool `json:"acrLogin,omitempty"`
}

// Containerd is the settings of containerd.
type Containerd struct {
	// Where containerd and runc come from: their Release, the default, or the distribution's Package.
	From Origin `json:"from,omitempty"`
	// TOML to lay over the generated config.
	Config *Source `json:"config,omitempty"`
	// Mirrors and logins of registries.
	Registries []Registry `json:"registries,omitempty"`
}

// Origin is where a program comes from.
//
// +kubebuilder:validation:Enum=Release;Package
type Origin string

// The origins.
const (
	FromRelease Origin = "Release"
	FromPackage Origin = "Package"
)

// Registry is how containerd reaches one registry.
type Registry struct {
	// The host in images' names, such as docker.io.
	Name string `json:"name"`
	// URLs to try first.
	Mirrors []string `json:"mirrors,omitempty"`
	// The authority of its certificate and theirs, in PEM.
	CA *Source `json:"ca,omitempty"`
	// The user to log in as.
	Username string `json:"username,omitempty"`
	// That user's password.
	Password *Source `json:"password,omitempty"`
}

// Tool is an optional program.
//
// +kubebuilder:validation:Enum=crictl;nerdctl;kubectl
type Tool string

// The tools.
const (
	ToolCrictl  Tool = "crictl"
	ToolNerdctl Tool = "nerdctl"
	ToolKubectl Tool = "kubectl"
)

// Directory is a folder to make.
type Directory struct {
	// The absolute path.
	Path string `json:"path"`
	// Octal, in quotes. The default is "0755".
	Mode string `json:"mode,omitempty"`
}

// File is a file to write.
type File struct {
	// The absolute path.
	Path string `json:"path"`
	// What it holds.
	Content Source `json:"content"`
	// Octal, in quotes. The default is "0644", or "0600" for a secret.
	Mode string `json:"mode,omitempty"`
	// Keeps the content out of previews. It is implied by content from env or secretRef.
	Secret bool `json:"secret,omitempty"`
}

// Hook is a command that systemd runs as a one-shot unit.
type Hook struct {
	// Its unit is lazuli-hook-NAME.service.
	Name string `json:"name"`
	// The program and its arguments. No shell reads them.
	Command []string `json:"command,omitempty"`
	// Its environment.
	Env []EnvVar `json:"env,omitempty"`
	// Units that wait for it, such as kubelet.service.
	Before []string `json:"before,omitempty"`
	// Units that it needs and waits for.
	Requires []string `json:"requires,omitempty"`
	// Takes the cluster's hook of this name away from a group.
	Disabled bool `json:"disabled,omitempty"`
}

// EnvVar is an environment variable.
type EnvVar struct {
	// Its name.
	Name string `json:"name"`
	// Its value.
	Value Source `json:"value"`
}

// StaticPod is a pod that the kubelet runs from a file.
type StaticPod struct {
	// Its file is lazuli-NAME.yaml.
	Name string `json:"name"`
	// A Pod, as YAML or JSON.
	Manifest Source `json:"manifest"`
}

// HostAlias is a line of /etc/hosts.
type HostAlias struct {
	// The IP address.
	Address string `json:"address"`
	// Its names.
	Names []string `json:"names"`
}

// Sysctl is a kernel setting.
type Sysctl struct {
	// Such as net.core.somaxconn.
	Name string `json:"name"`
	// Its value.
	Value string `json:"value"`
}

// Firewall is the settings of a host's firewall.
type Firewall struct {
	// Lets the cluster's traffic, and the forwarding of pods' packets, through the host's firewall. The default is true.
	Managed *bool `json:"managed,omitempty"`
}

// NTP is how the clock is kept right.
type NTP struct {
	// Installs a time service unless one is there. The default is true.
	Managed *bool `json:"managed,omitempty"`
	// Time servers, in place of the distribution's.
	Servers []string `json:"servers,omitempty"`
}

// Updates is a policy for the distribution's automatic updates.
//
// +kubebuilder:validation:Enum=Unmanaged;Security;Off
type Updates string

// The policies.
const (
	UpdatesUnmanaged Updates = "Unmanaged"
	UpdatesSecurity  Updates = "Security"
	UpdatesOff       Updates = "Off"
)

// Volume is a block device and where it is mounted.
type Volume struct {
	// The mount point.
	Path string `json:"path"`
	// The device. On Azure, a data disk is /dev/disk/azure/scsi1/lunN.
	Device string `json:"device"`
	// For a blank device: ext4, the default, or xfs.
	Filesystem Filesystem `json:"filesystem,omitempty"`
	// Mount options.
	Options []string `json:"options,omitempty"`
}

// Filesystem is a kind of file system.
//
// +kubebuilder:validation:Enum=ext4;xfs
type Filesystem string

// The file systems.
const (
	Ext4 Filesystem = "ext4"
	XFS  Filesystem = "xfs"
)

// NVIDIA is the container runtime for NVIDIA's GPUs.
type NVIDIA struct {
	// The driver's package, unless the image has a driver.
	DriverPackage string `json:"driverPackage,omitempty"`
}
