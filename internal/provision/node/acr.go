package node

import (
	"encoding/json"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const (
	kubeletPluginDir         = "/usr/local/lib/lazuli/credential-providers"
	credentialProviderConfig = configDir + "/credential-providers.yaml"
)

func (m *machine) acrFlags() []spec.Arg {
	if !*m.node.Kubelet.ACRLogin {
		return nil
	}
	return []spec.Arg{
		{Name: "image-credential-provider-bin-dir", Value: kubeletPluginDir},
		{Name: "image-credential-provider-config", Value: credentialProviderConfig},
	}
}

func acrLogin(m *machine) {
	if !*m.node.Kubelet.ACRLogin {
		return
	}
	args := []string{CloudConfigPath}
	if provider := m.Cluster.Spec.CloudProvider; provider != nil && provider.MetadataEndpoint != "" {
		args = append(args, "--instance-metadata-endpoint="+provider.MetadataEndpoint)
	}
	list, _ := json.Marshal(args) // Strings cannot fail.
	m.add(m.programs(spec.AssetACR, kubeletPluginDir), task.File{Path: credentialProviderConfig, Triggers: []string{kubeletUnit}, Content: heading + lines(
		"apiVersion: kubelet.config.k8s.io/v1",
		"kind: CredentialProviderConfig",
		"providers:",
		"  - name: "+string(spec.AssetACR),
		"    apiVersion: credentialprovider.kubelet.k8s.io/v1",
		`    matchImages: ["*.azurecr.io", "*.azurecr.cn", "*.azurecr.de", "*.azurecr.us"]`,
		"    defaultCacheDuration: 10m",
		"    args: "+string(list),
	)})
}
