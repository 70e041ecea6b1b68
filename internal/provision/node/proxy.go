package node

import (
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const (
	proxyFile = configDir + "/proxy.env"

	azureMetadataAddress = "169.254.169.254"
	// azurePlatformAddress is where load balancers' probes come from, and the VM agent goes.
	azurePlatformAddress = "168.63.129.16"
)

// proxyEnvironment is the file of the proxy's variables, or "".
func (m *machine) proxyEnvironment() string {
	if m.Cluster.Spec.Proxy == nil {
		return ""
	}
	return proxyFile
}

// proxySetting is the line that gives a unit the proxy, if there is one.
func (m *machine) proxySetting() []string {
	if m.Cluster.Spec.Proxy == nil {
		return nil
	}
	return []string{"EnvironmentFile=" + proxyFile}
}

// proxy leaves out the peers, so that a new host restarts nothing on the others. Only pods talk to those.
func proxy(m *machine) {
	s := &m.Cluster.Spec
	if s.Proxy == nil {
		return
	}
	direct := []string{"localhost", "127.0.0.1", "::1", m.Cluster.InternalAPIName(), m.Name, m.Address, s.Network.PodCIDR, s.Network.ServiceCIDR, ".svc", "." + s.Network.DNSDomain}
	if s.CloudProvider != nil {
		direct = append(direct, azureMetadataAddress, azurePlatformAddress)
	}
	if s.Azure != nil {
		direct = append(direct, s.Azure.Network.CIDRs...)
	}
	except := strings.Join(slices.DeleteFunc(append(direct, s.Proxy.Except...), func(name string) bool { return name == "" }), ",")

	var variables []string
	for _, v := range [][2]string{{"http_proxy", s.Proxy.URL.Text()}, {"https_proxy", s.Proxy.URL.Text()}, {"no_proxy", except}} {
		variables = append(variables, variable(v[0], v[1]), variable(strings.ToUpper(v[0]), v[1]))
	}
	file := task.File{Path: proxyFile, Content: heading + lines(variables...), Secret: true, Early: true}
	if m.runsKubelet() {
		file.Triggers = []string{containerdUnit, kubeletUnit}
	}
	m.add(file)
}
