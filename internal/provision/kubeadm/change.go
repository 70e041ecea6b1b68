package kubeadm

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// CheckChange compares with the content of a control plane's ConfigPath, and reports what a running cluster
// cannot take. It stands in for the stored spec where that is lost.
func (m Machine) CheckChange(running string) error {
	var was clusterConfiguration
	if parts := strings.Split(running, "\n---\n"); len(parts) < 2 || yaml.Unmarshal([]byte(parts[1]), &was) != nil {
		return fmt.Errorf("%s is missing or damaged, so the spec cannot be compared with what runs; use the cluster's state", ConfigPath)
	}
	inputs, err := inputsOf(m.Cluster)
	now, faults := m.clusterConfiguration(inputs), []error{err}
	flag := func(c component, name string) string {
		if i := slices.IndexFunc(c.ExtraArgs, func(arg spec.Arg) bool { return arg.Name == name }); i >= 0 {
			return c.ExtraArgs[i].Value
		}
		return ""
	}
	for _, fixed := range [][3]string{
		{"spec.network.podCIDR", was.Networking.PodSubnet, now.Networking.PodSubnet},
		{"spec.network.serviceCIDR", was.Networking.ServiceSubnet, now.Networking.ServiceSubnet},
		{"spec.network.dnsDomain", was.Networking.DNSDomain, now.Networking.DNSDomain},
		{"spec.network.nodePrefixLength", flag(was.ControllerManager, maskFlag), flag(now.ControllerManager, maskFlag)},
		{"spec.api.port", was.ControlPlaneEndpoint, now.ControlPlaneEndpoint},
		{"whether etcd has hosts of its own", fmt.Sprint(was.Etcd.External != nil), fmt.Sprint(now.Etcd.External != nil)},
	} {
		if fixed[1] != fixed[2] {
			faults = append(faults, fmt.Errorf("%s cannot change from %s to %s in a running cluster; put it back", fixed[0], fixed[1], fixed[2]))
		}
	}
	if file := flag(was.APIServer.component, encryptionFlag); file != "" && file != flag(now.APIServer.component, encryptionFlag) {
		faults = append(faults, fmt.Errorf("spec.apiServer.encryptionConfig is not that of the running cluster, whose Secrets need its keys; apply once with the content of %s", file))
	}
	return errors.Join(faults...)
}
