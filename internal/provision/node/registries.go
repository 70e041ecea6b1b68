package node

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const (
	registriesDir = "/etc/containerd/certs.d"
	anyRegistry   = "_default"
)

// registries triggers no restart, since containerd reads these files at each pull.
func registries(m *machine) {
	for _, registry := range m.node.Containerd.Registries {
		dir, trust := registriesDir+"/"+registry.Name, ""
		if registry.CA != nil {
			m.add(task.File{Path: dir + "/ca.crt", Content: registry.CA.Text(), Secret: registry.CA.Secret()})
			trust = fmt.Sprintf("ca = %q\n", dir+"/ca.crt")
		}
		var hosts strings.Builder
		hosts.WriteString(heading)
		if registry.Name != anyRegistry {
			fmt.Fprintf(&hosts, "server = %q\n", "https://"+registryHost(registry.Name))
		}
		// The mirrors are tried in the order of the text, which a TOML encoder would not keep. containerd 1.6 needs
		// the table even if it is empty.
		hosts.WriteString(trust + "\n[host]\n")
		for _, mirror := range registry.Mirrors {
			address, err := url.Parse(mirror)
			if err != nil {
				m.fail(fmt.Errorf("a mirror of %s is not a URL", registry.Name))
				continue
			}
			fmt.Fprintf(&hosts, "\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\n%s", address, trust)
			if strings.HasPrefix(address.Path, "/v2/") {
				// As Harbor's are, this is the API's whole root, to which no /v2 is added.
				hosts.WriteString("override_path = true\n")
			}
		}
		m.add(task.File{Path: dir + "/hosts.toml", Content: hosts.String()})
	}
}

func registryHost(name string) string {
	if name == "docker.io" {
		return "registry-1.docker.io"
	}
	return name
}

// registryLogins gives a login to its registry alone. A mirror that needs one has an entry of its own.
func (m *machine) registryLogins() table {
	logins := table{}
	for _, registry := range m.node.Containerd.Registries {
		switch {
		case registry.Password == nil:
		case registry.Name == anyRegistry:
			m.fail(fmt.Errorf("the registry %s cannot have a login; give that in an entry named after the mirror's host", anyRegistry))
		default:
			logins[registryHost(registry.Name)] = table{"auth": table{"username": registry.Username, "password": registry.Password.Text()}}
		}
	}
	return logins
}
