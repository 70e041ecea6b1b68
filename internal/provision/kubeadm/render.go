package kubeadm

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// File is a file under Dir. Only root may read it.
type File struct{ Path, Content string }

// Rendered is all that one machine's kubeadm is given.
type Rendered struct {
	Files []File
	// Config is the content of ConfigPath.
	Config string
	// Settings has a digest for each of the machine's static pods, which changes when that pod must.
	// A control plane's leave out the version, which only an upgrade changes.
	Settings map[spec.PatchTarget]string
	// Shared has the digests of what kubeadm keeps in the cluster.
	Shared Shared
}

// Shared has a digest for each thing that kubeadm keeps in the cluster. That of a disabled add-on is empty.
type Shared struct{ Config, Proxy, DNS string }

// SettingsVariable is in the environment of each static pod. It shows, also without an API server, which settings run.
const SettingsVariable = "LAZULI_SETTINGS"

// Check reports what kubeadm cannot be told.
func Check(c *spec.Cluster) error {
	_, inputsErr := inputsOf(c)
	_, proxyErr := proxyConfiguration(c)
	return errors.Join(checkRemap(c.Spec.Images), inputsErr, proxyErr)
}

// Render returns the machine's files.
func (m Machine) Render() (Rendered, error) {
	inputs, inputsErr := inputsOf(m.Cluster)
	proxy, proxyErr := proxyConfiguration(m.Cluster)
	if err := errors.Join(checkRemap(m.Cluster.Spec.Images), inputsErr, proxyErr); err != nil {
		return Rendered{}, err
	}
	cluster := m.clusterConfiguration(inputs)
	r := Rendered{
		Config: documents(encode(m.initConfiguration()), encode(cluster), proxy), Shared: sharedOf(cluster, proxy),
		Settings: map[spec.PatchTarget]string{},
	}
	if m.Group.Role != spec.RoleEtcd {
		r.Files = []File{{JoinConfigPath, encode(m.joinConfiguration())}, {UpgradeConfigPath, encode(m.upgradeConfiguration())}}
	}
	if len(m.Components()) == 0 {
		return r, nil
	}
	local := cluster
	local.Etcd = etcd{Local: m.localEtcd()}
	r.Files = append(r.Files, File{ConfigPath, r.Config}, File{CertsConfigPath, documents(encode(m.initConfiguration()), encode(local))})
	for _, target := range m.Components() {
		parts := []string{string(target), m.settingsOf(target, cluster)}
		for i, patch := range m.Cluster.Spec.Patches {
			if patch.Target == target {
				parts = append(parts, patch.Patch.Text())
				r.Files = append(r.Files, File{fmt.Sprintf("%s/%s%03d+strategic.yaml", PatchDir, target, i), patch.Patch.Text()})
			}
		}
		r.Settings[target] = digest(parts...)
		marker := fmt.Sprintf(`{"spec": {"containers": [{"name": %q, "env": [{"name": %q, "value": %q}]}]}}`, target, SettingsVariable, r.Settings[target])
		r.Files = append(r.Files, File{fmt.Sprintf("%s/%s999+strategic.json", PatchDir, target), marker + "\n"})
		for _, in := range inputs {
			if in.reader == target {
				r.Files = append(r.Files, in.File)
			}
		}
	}
	return r, nil
}

// settingsOf returns the part of the configuration that one static pod follows from.
func (m Machine) settingsOf(target spec.PatchTarget, cluster clusterConfiguration) string {
	switch target {
	case spec.TargetEtcd:
		m.InitialCluster = "" // etcd reads it only at its first start
		if m.Group.Role == spec.RoleEtcd && m.Cluster.Spec.Etcd.ImageTag == "" {
			return documents(encode(m.localEtcd()), cluster.KubernetesVersion)
		}
		return encode(m.localEtcd())
	case spec.TargetAPIServer:
		return documents(cluster.ImageRepository, encode(cluster.APIServer.component), encode(cluster.Etcd.External))
	case spec.TargetControllerManager:
		return documents(cluster.ImageRepository, encode(cluster.ControllerManager))
	default:
		return documents(cluster.ImageRepository, encode(cluster.Scheduler))
	}
}

func sharedOf(cluster clusterConfiguration, proxy string) Shared {
	shared := Shared{Config: digest(encode(cluster))}
	if !cluster.Proxy.Disabled {
		shared.Proxy = digest(cluster.KubernetesVersion, cluster.ImageRepository, proxy)
	}
	if !cluster.DNS.Disabled {
		shared.DNS = digest(cluster.KubernetesVersion, encode(cluster.DNS))
	}
	return shared
}

func (m Machine) endpoint() apiEndpoint {
	return apiEndpoint{AdvertiseAddress: m.Address, BindPort: m.Cluster.Spec.API.Port}
}

func (m Machine) initConfiguration() initConfiguration {
	return initConfiguration{
		TypeMeta: kind("InitConfiguration"), LocalAPIEndpoint: m.endpoint(), NodeRegistration: m.registration(), Patches: patches{PatchDir},
		// kubeadm insists on making a token. No machine joins by one.
		BootstrapTokens: []bootstrapToken{{TTL: "1s"}},
	}
}

func (m Machine) joinConfiguration() joinConfiguration {
	join := joinConfiguration{TypeMeta: kind("JoinConfiguration"), NodeRegistration: m.registration(), Discovery: discovery{discoveryFile{DiscoveryPath}}}
	if m.Group.Role == spec.RoleControlPlane {
		join.ControlPlane, join.Patches = &joinControlPlane{m.endpoint()}, &patches{PatchDir}
	}
	return join
}

func (m Machine) upgradeConfiguration() upgradeConfiguration {
	// The add-ons follow once every control plane has the new release.
	// CreateJob gives a pod only 15 seconds, and Lazuli has validated the cluster just before.
	node := upgradeSettings{IgnorePreflightErrors: ignoring(m.Cluster, "CreateJob"), ImagePullPolicy: neverPull}
	if !isBefore(m.Cluster.Spec.KubernetesVersion, 32) { // An older kubeadm has no such phase.
		node.SkipPhases = []string{"addon"}
	}
	if m.Group.Role == spec.RoleControlPlane {
		node.Patches = &patches{PatchDir}
	}
	apply := node
	apply.KubernetesVersion = Version(m.Cluster.Spec.KubernetesVersion)
	return upgradeConfiguration{TypeMeta: kind("UpgradeConfiguration"), Apply: apply, Node: node}
}

// encode is for this package's own types, which hold nothing that could fail to encode.
func encode[T any](value T) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func documents(texts ...string) string {
	return strings.TrimSuffix(strings.Join(texts, "---\n"), "---\n")
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
