//go:build linux

package lab

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// The settings without which Kubernetes does not run on a lab's hosts, or would change the shared kernel.
const (
	// Hosts may not lower a process's OOM score.
	containerdConfig = `[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
`
	// The disk is the machine's, and there is no registry to pull a collected image from.
	kubeletConfig = `imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%, imagefs.inodesFree: 0%}
`
	// The size of the connection table is kernel-wide.
	kubeProxyConfig = "conntrack: {maxPerCore: 0}\n"

	etcdPatch = `spec:
  containers:
  - name: etcd
    livenessProbe: {httpGet: {path: /health}}
    readinessProbe: {httpGet: {path: /health}}
    startupProbe: {httpGet: {path: /health}}
`
)

// Spec returns a cluster of Kubernetes with only the settings that a lab calls for. containerd is
// Debian's package, programs come from MirrorURL, images are files, and pauses are short.
func (s *Site) Spec(name string, groups ...spec.Group) *spec.Cluster {
	pause := &metav1.Duration{Duration: time.Second}
	limit := &metav1.Duration{Duration: waitTimeout}
	c := &spec.Cluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: spec.APIVersion, Kind: "Cluster"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: spec.ClusterSpec{
			InstanceGroups: groups,
			SSH:            spec.SSH{User: User, PrivateKey: &spec.Source{File: s.KeyFile}},
			KubeProxy:      spec.KubeProxy{Config: &spec.Source{Inline: kubeProxyConfig}},
			Etcd:           spec.Etcd{ImageTag: EtcdTag},
			Patches:        []spec.Patch{{Target: spec.TargetEtcd, Patch: spec.Source{Inline: etcdPatch}}},
			Assets: spec.Assets{
				Mirror:    s.MirrorURL,
				Overrides: []spec.AssetOverride{{Name: spec.AssetCNI, Version: s.Versions.CNIPlugins}},
			},
			Node: spec.Node{
				Kubelet:    spec.Kubelet{Config: &spec.Source{Inline: kubeletConfig}},
				Containerd: spec.Containerd{From: spec.FromPackage, Config: &spec.Source{Inline: containerdConfig}},
			},
			RollingUpdate: spec.RollingUpdate{DrainTimeout: limit, ControlPlaneInterval: pause, WorkerInterval: pause},
			Validation:    spec.Validation{Timeout: limit},
		},
	}
	s.SetVersion(c, Kubernetes)
	return c
}

// Group returns a group that lists hosts, without their keys.
func Group(name string, role spec.Role, hosts ...*Host) spec.Group {
	group := spec.Group{Name: name, GroupSpec: spec.GroupSpec{Role: role}}
	for _, h := range hosts {
		group.Hosts = append(group.Hosts, spec.Host{Name: h.Name, Address: h.Address})
	}
	return group
}

// SetVersion has a cluster run Kubernetes or PreviousKubernetes. It replaces the image archives.
func (k Kit) SetVersion(c *spec.Cluster, version string) {
	c.Spec.KubernetesVersion = strings.TrimPrefix(version, "v")
	c.Spec.Images.Archives = nil
	for _, file := range k.Images(version) {
		archive := spec.ImageArchive{File: file}
		switch name := filepath.Base(file); {
		case name == "pause.tar":
		case name == "etcd.tar":
			archive.Roles = []spec.Role{spec.RoleControlPlane, spec.RoleEtcd}
		case slices.Contains(k.WorkerImages(version), file):
			archive.Roles = []spec.Role{spec.RoleControlPlane, spec.RoleWorker}
		default:
			archive.Roles = []spec.Role{spec.RoleControlPlane}
		}
		c.Spec.Images.Archives = append(c.Spec.Images.Archives, archive)
	}
}

// UseReleases has containerd and runc come from release archives, as they do by default. The version
// is Versions.Containerd1 or Versions.Containerd2.
func (k Kit) UseReleases(c *spec.Cluster, containerd string) {
	c.Spec.Node.Containerd.From = spec.FromRelease
	c.Spec.Assets.Overrides = append(c.Spec.Assets.Overrides,
		spec.AssetOverride{Name: spec.AssetContainerd, Version: containerd},
		spec.AssetOverride{Name: spec.AssetRunc, Version: k.Versions.Runc})
}
