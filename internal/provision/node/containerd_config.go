package node

import (
	"errors"
	"fmt"
	"path"

	"github.com/pelletier/go-toml/v2"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// The plugins that hold CRI's settings: one in version 2 of the config, and two from version 3 on.
const (
	criPlugin     = "io.containerd.grpc.v1.cri"
	imagesPlugin  = "io.containerd.cri.v1.images"
	runtimePlugin = "io.containerd.cri.v1.runtime"
)

// table is TOML whose keys are partly the user's.
type table = map[string]any

func containerdConfig(m *machine) {
	overlay := table{}
	if toml.Unmarshal([]byte(m.node.Containerd.Config.Text()), &overlay) != nil {
		// The parser's words could quote a password.
		m.fail(errors.New("node.containerd.config is not valid TOML"))
		return
	}
	// A package's version is not known before it is installed. containerd 2 reads version 2 too.
	var release string
	if found, err := m.release(spec.AssetContainerd); err == nil && m.node.Containerd.From == spec.FromRelease {
		release = found.Version
	}
	version, err := configVersion(overlay, release)
	if err != nil {
		m.fail(err)
		return
	}
	config := m.containerdSettings(version, release)
	layOver(config, overlay)
	text, err := toml.Marshal(config)
	if err != nil {
		m.fail(fmt.Errorf("node.containerd.config: %w", err))
		return
	}
	m.add(task.File{
		Path: "/etc/containerd/config.toml", Content: heading + string(text),
		Secret: m.node.Containerd.Config != nil || m.hasRegistryLogins(), Triggers: []string{containerdUnit},
	})
}

// containerdRoot returns the folder that a config names for containerd's data, or "".
func containerdRoot(config string) string {
	var parsed struct{ Root string }
	if toml.Unmarshal([]byte(config), &parsed) != nil || parsed.Root == "" {
		return ""
	}
	return path.Clean(parsed.Root)
}

// configVersion follows the user's keys, which containerd would ignore in a config of the other version.
func configVersion(overlay table, release string) (int64, error) {
	plugins, _ := overlay["plugins"].(table)
	version, stated := overlay["version"].(int64)
	switch {
	case stated:
	case plugins[imagesPlugin] != nil || plugins[runtimePlugin] != nil:
		version = 3
	case plugins[criPlugin] == nil && atLeast(release, "2.0"):
		version = 3
	default:
		version = 2
	}
	switch {
	case version < 2 || version > 4:
		return 0, fmt.Errorf("node.containerd.config has version = %d; write it for version 2, 3 or 4", version)
	case version == 4 && release != "" && !atLeast(release, "2.3"):
		return 0, fmt.Errorf("node.containerd.config has version = 4, which needs containerd 2.3, and the release is %s; write it for an earlier version, or use a later release", release)
	case version == 3 && release != "" && !atLeast(release, "2.0"):
		return 0, fmt.Errorf("node.containerd.config is for containerd 2, and the release is %s; put its keys under plugins.%q, or use a later release", release, criPlugin)
	}
	return version, nil
}

func (m *machine) containerdSettings(version int64, release string) table {
	cni := table{"bin_dir": cniBinDir, "conf_dir": cniConfigDir}
	if version >= 3 && atLeast(release, "2.1") {
		cni = table{"bin_dirs": []string{cniBinDir}, "conf_dir": cniConfigDir}
	}
	if m.hasBridge() {
		cni["conf_template"] = bridgeTemplate
	}
	containers := table{"default_runtime_name": "runc", "runtimes": table{"runc": runcLike(table{})}}
	layOver(containers, m.nvidiaRuntime())
	registry := table{"config_path": registriesDir}
	if logins := m.registryLogins(); len(logins) > 0 {
		registry["configs"] = logins
	}

	runtime := table{"cni": cni, "containerd": containers}
	if version == 2 {
		runtime["sandbox_image"], runtime["registry"] = m.sandboxImage(), registry
		return table{"version": version, "plugins": table{criPlugin: runtime}}
	}
	images := table{"pinned_images": table{"sandbox": m.sandboxImage()}, "registry": registry}
	return table{"version": version, "plugins": table{imagesPlugin: images, runtimePlugin: runtime}}
}

func runcLike(options table) table {
	options["SystemdCgroup"] = true
	return table{"runtime_type": "io.containerd.runc.v2", "options": options}
}

// layOver merges tables at every depth. Any other value replaces the one beneath.
func layOver(base, over table) {
	for key, value := range over {
		under, isTable := base[key].(table)
		if above, bothAre := value.(table); isTable && bothAre {
			layOver(under, above)
		} else {
			base[key] = value
		}
	}
}
