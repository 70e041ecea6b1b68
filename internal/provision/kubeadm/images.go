package kubeadm

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	registry   = "registry.k8s.io/"
	proxyImage = registry + "kube-proxy"
	etcdImage  = registry + "etcd"
	dnsImage   = registry + "coredns/coredns"
)

func repository(images spec.Images, usual string) string { return path.Dir(images.Remapped(usual)) }

// checkRemap refuses what kubeadm has no setting for.
func checkRemap(images spec.Images) error {
	want := map[string]string{etcdImage: repository(images, etcdImage), dnsImage: repository(images, dnsImage)}
	var faults []error
	for _, usual := range []string{registry + "kube-apiserver", registry + "kube-controller-manager", registry + "kube-scheduler", proxyImage, etcdImage, dnsImage} {
		folder, apart := want[usual]
		if !apart {
			folder = repository(images, proxyImage)
		}
		if got := images.Remapped(usual); got != folder+"/"+path.Base(usual) {
			faults = append(faults, fmt.Errorf("spec.images.remap turns %s into %s; kubeadm keeps the last part of each name, "+
				"and takes its four kube- images from one place, so remap the registry as a whole", usual, got))
		}
	}
	return errors.Join(faults...)
}

// SandboxImage returns the image of pods' sandboxes, which containerd is told before kubeadm is there to be asked.
// It follows the kubelet's release, so that an upgrade restarts containerd only on a drained node.
func SandboxImage(images spec.Images, kubelet string) string {
	tag := "3.10.1"
	if isBefore(kubelet, 34) {
		tag = "3.10"
	}
	return images.Remapped(registry + "pause:" + tag)
}

// Needs picks the machine's images from the output of `kubeadm config images list`.
// CoreDNS is left to the few kubelets that get it.
func (m Machine) Needs(listed string) []string {
	needed := map[string]bool{"kube-proxy": m.Group.Role != spec.RoleEtcd}
	for _, target := range m.Components() {
		needed[string(target)] = true
	}
	var images []string
	for image := range strings.FieldsSeq(listed) {
		if name, _, _ := strings.Cut(path.Base(image), ":"); needed[name] {
			images = append(images, image)
		}
	}
	return images
}
