package spec

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// enums has the values of each type that takes only some. A test holds it to the markers that the CRDs come from.
var enums = map[reflect.Type][]string{
	reflect.TypeFor[Architecture]():       {"amd64", "arm64"},
	reflect.TypeFor[AssetName]():          {"kubelet", "kubeadm", "kubectl", "containerd", "runc", "cni-plugins", "crictl", "nerdctl", "acr-credential-provider", "lazuli"},
	reflect.TypeFor[DeletionPolicy]():     {"Destroy", "Orphan"},
	reflect.TypeFor[Exposure]():           {"Public", "Private"},
	reflect.TypeFor[Filesystem]():         {"ext4", "xfs"},
	reflect.TypeFor[HostKeyPolicy]():      {"AcceptNew", "Strict"},
	reflect.TypeFor[Origin]():             {"Release", "Package"},
	reflect.TypeFor[Outbound]():           {"NATGateway", "Existing"},
	reflect.TypeFor[PatchTarget]():        {"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"},
	reflect.TypeFor[ProxyMode]():          {"iptables", "nftables", "none"},
	reflect.TypeFor[Role]():               {"ControlPlane", "Worker", "Etcd", "Bastion"},
	reflect.TypeFor[Routes]():             {"Static", "Cloud"},
	reflect.TypeFor[Tool]():               {"crictl", "nerdctl", "kubectl"},
	reflect.TypeFor[Updates]():            {"Unmanaged", "Security", "Off"},
	reflect.TypeFor[corev1.TaintEffect](): {"NoSchedule", "PreferNoSchedule", "NoExecute"},
}

var wordBreaks = strings.NewReplacer("-", "", "_", "", " ", "")

// spelling returns the known word that differs from word only as control-plane does from ControlPlane, or else word.
func spelling(word string, known []string) string {
	for _, candidate := range known {
		if strings.EqualFold(wordBreaks.Replace(word), wordBreaks.Replace(candidate)) {
			return candidate
		}
	}
	return word
}

// either lists words as "a, b or c".
func either(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}
