//go:build linux

package lab

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// What hack/lab/prepare.sh pins.
const (
	Kubernetes = "v1.34.3"
	// PreviousKubernetes is in the full kit only.
	PreviousKubernetes = "v1.33.4"
	// EtcdTag is that of the only etcd image, which kubeadm has to be told. It serves /health, but not /livez or /readyz.
	EtcdTag = "3.4.16-0"
	// WorkloadImage has busybox. Its default command answers HTTP on port 8080 with the pod's name.
	WorkloadImage = "localhost/workload:1"
)

const (
	hostKit = "/srv/lab"
	// HostAssets is where hosts find Kit.Assets.
	HostAssets = hostKit + "/assets"
)

// Kit is what a lab has in place of the internet.
type Kit struct {
	// Assets holds downloads as <host>/<path> of their real URLs, with their makers' checksum files.
	Assets   string
	Versions Versions

	folder string
}

// Versions are those of the programs in Kit.Assets, each with a leading "v". The short kit has the first two only.
type Versions struct {
	CNIPlugins, Runc         string
	Containerd1, Containerd2 string
	Crictl, Nerdctl          string
}

func readKit(folder string) (Kit, error) {
	k := Kit{Assets: filepath.Join(folder, "assets"), folder: folder}
	for name, version := range map[string]*string{
		"cni-plugins": &k.Versions.CNIPlugins, "runc": &k.Versions.Runc,
		"containerd1": &k.Versions.Containerd1, "containerd2": &k.Versions.Containerd2,
		"crictl": &k.Versions.Crictl, "nerdctl": &k.Versions.Nerdctl,
	} {
		text, err := os.ReadFile(filepath.Join(folder, "versions", name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return k, err
		}
		*version = strings.TrimSpace(string(text))
	}
	return k, nil
}

// Images returns the archives of all that a control plane of a Kubernetes version runs, and of WorkloadImage.
func (k Kit) Images(version string) []string {
	return append(k.archives(version, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"), k.WorkerImages(version)...)
}

// WorkerImages returns those of Images that a worker needs.
func (k Kit) WorkerImages(version string) []string {
	return append(k.archives(version, "pause", "kube-proxy", "coredns"), k.archives("", "workload")...)
}

func (k Kit) archives(version string, names ...string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(k.folder, "images", version, name+".tar")
	}
	return paths
}

// OnHost returns the paths at which hosts find files of the kit, such as those of Images.
func (k Kit) OnHost(paths ...string) []string {
	moved := make([]string, len(paths))
	for i, path := range paths {
		moved[i] = hostKit + strings.TrimPrefix(path, k.folder)
	}
	return moved
}
