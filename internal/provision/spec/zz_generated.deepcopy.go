package spec

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
)

func copyOf[T any](in *T) *T {
	if in == nil {
		return nil
	}
	out := new(T)
	data, err := json.Marshal(in)
	if err == nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		panic(err)
	}
	return out
}

// DeepCopy shares no memory with the original.
func (in *Azure) DeepCopy() *Azure { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Azure) DeepCopyInto(out *Azure) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *AzureNetwork) DeepCopy() *AzureNetwork { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *AzureNetwork) DeepCopyInto(out *AzureNetwork) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Subnet) DeepCopy() *Subnet { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Subnet) DeepCopyInto(out *Subnet) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Machines) DeepCopy() *Machines { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Machines) DeepCopyInto(out *Machines) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Spot) DeepCopy() *Spot { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Spot) DeepCopyInto(out *Spot) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Disk) DeepCopy() *Disk { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Disk) DeepCopyInto(out *Disk) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *UserData) DeepCopy() *UserData { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *UserData) DeepCopyInto(out *UserData) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Cluster) DeepCopy() *Cluster { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Cluster) DeepCopyInto(out *Cluster) { *out = *copyOf(in) }

// DeepCopyObject is DeepCopy for a runtime.Object.
func (in *Cluster) DeepCopyObject() runtime.Object { return copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *ClusterSpec) DeepCopy() *ClusterSpec { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *ClusterSpec) DeepCopyInto(out *ClusterSpec) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Source) DeepCopy() *Source { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Source) DeepCopyInto(out *Source) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *SecretRef) DeepCopy() *SecretRef { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *SecretRef) DeepCopyInto(out *SecretRef) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *API) DeepCopy() *API { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *API) DeepCopyInto(out *API) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Network) DeepCopy() *Network { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Network) DeepCopyInto(out *Network) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *CloudProvider) DeepCopy() *CloudProvider { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *CloudProvider) DeepCopyInto(out *CloudProvider) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Addon) DeepCopy() *Addon { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Addon) DeepCopyInto(out *Addon) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *ClusterStatus) DeepCopy() *ClusterStatus { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *ClusterStatus) DeepCopyInto(out *ClusterStatus) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Arg) DeepCopy() *Arg { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Arg) DeepCopyInto(out *Arg) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Component) DeepCopy() *Component { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Component) DeepCopyInto(out *Component) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *HostPath) DeepCopy() *HostPath { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *HostPath) DeepCopyInto(out *HostPath) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *APIServer) DeepCopy() *APIServer { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *APIServer) DeepCopyInto(out *APIServer) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Scheduler) DeepCopy() *Scheduler { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Scheduler) DeepCopyInto(out *Scheduler) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *KubeProxy) DeepCopy() *KubeProxy { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *KubeProxy) DeepCopyInto(out *KubeProxy) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Etcd) DeepCopy() *Etcd { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Etcd) DeepCopyInto(out *Etcd) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *DNS) DeepCopy() *DNS { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *DNS) DeepCopyInto(out *DNS) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Patch) DeepCopy() *Patch { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Patch) DeepCopyInto(out *Patch) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Certificates) DeepCopy() *Certificates { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Certificates) DeepCopyInto(out *Certificates) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *InstanceGroup) DeepCopy() *InstanceGroup { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *InstanceGroup) DeepCopyInto(out *InstanceGroup) { *out = *copyOf(in) }

// DeepCopyObject is DeepCopy for a runtime.Object.
func (in *InstanceGroup) DeepCopyObject() runtime.Object { return copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *InstanceGroupSpec) DeepCopy() *InstanceGroupSpec { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *InstanceGroupSpec) DeepCopyInto(out *InstanceGroupSpec) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Group) DeepCopy() *Group { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Group) DeepCopyInto(out *Group) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *GroupSpec) DeepCopy() *GroupSpec { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *GroupSpec) DeepCopyInto(out *GroupSpec) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Taint) DeepCopy() *Taint { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Taint) DeepCopyInto(out *Taint) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Host) DeepCopy() *Host { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Host) DeepCopyInto(out *Host) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *SSH) DeepCopy() *SSH { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *SSH) DeepCopyInto(out *SSH) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Bastion) DeepCopy() *Bastion { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Bastion) DeepCopyInto(out *Bastion) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Bounds) DeepCopy() *Bounds { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Bounds) DeepCopyInto(out *Bounds) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *RollingUpdate) DeepCopy() *RollingUpdate { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *RollingUpdate) DeepCopyInto(out *RollingUpdate) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Validation) DeepCopy() *Validation { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Validation) DeepCopyInto(out *Validation) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Node) DeepCopy() *Node { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Node) DeepCopyInto(out *Node) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Kubelet) DeepCopy() *Kubelet { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Kubelet) DeepCopyInto(out *Kubelet) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Containerd) DeepCopy() *Containerd { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Containerd) DeepCopyInto(out *Containerd) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Registry) DeepCopy() *Registry { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Registry) DeepCopyInto(out *Registry) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Directory) DeepCopy() *Directory { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Directory) DeepCopyInto(out *Directory) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *File) DeepCopy() *File { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *File) DeepCopyInto(out *File) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Hook) DeepCopy() *Hook { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Hook) DeepCopyInto(out *Hook) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *EnvVar) DeepCopy() *EnvVar { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *EnvVar) DeepCopyInto(out *EnvVar) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *StaticPod) DeepCopy() *StaticPod { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *StaticPod) DeepCopyInto(out *StaticPod) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *HostAlias) DeepCopy() *HostAlias { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *HostAlias) DeepCopyInto(out *HostAlias) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Sysctl) DeepCopy() *Sysctl { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Sysctl) DeepCopyInto(out *Sysctl) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Firewall) DeepCopy() *Firewall { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Firewall) DeepCopyInto(out *Firewall) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *NTP) DeepCopy() *NTP { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *NTP) DeepCopyInto(out *NTP) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Volume) DeepCopy() *Volume { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Volume) DeepCopyInto(out *Volume) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *NVIDIA) DeepCopy() *NVIDIA { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *NVIDIA) DeepCopyInto(out *NVIDIA) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *OpenTofu) DeepCopy() *OpenTofu { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *OpenTofu) DeepCopyInto(out *OpenTofu) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Assets) DeepCopy() *Assets { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Assets) DeepCopyInto(out *Assets) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *AssetOverride) DeepCopy() *AssetOverride { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *AssetOverride) DeepCopyInto(out *AssetOverride) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Images) DeepCopy() *Images { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Images) DeepCopyInto(out *Images) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Remap) DeepCopy() *Remap { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Remap) DeepCopyInto(out *Remap) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *ImageArchive) DeepCopy() *ImageArchive { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *ImageArchive) DeepCopyInto(out *ImageArchive) { *out = *copyOf(in) }

// DeepCopy shares no memory with the original.
func (in *Proxy) DeepCopy() *Proxy { return copyOf(in) }

// DeepCopyInto copies into out.
func (in *Proxy) DeepCopyInto(out *Proxy) { *out = *copyOf(in) }
