package node

import (
	"path"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

func images(m *machine) {
	all := m.imageTask(slices.Concat(m.Images, m.node.WarmImages))
	all.Archives = m.archives
	m.add(all)
}

// imageTask pulls through CRI where there are logins, since ctr takes a password only as an argument.
func (m *machine) imageTask(names []string) task.Images {
	return task.Images{Names: names, HostsDir: registriesDir, Environment: m.proxyEnvironment(), ThroughCRI: m.hasRegistryLogins()}
}

func (m *machine) getsArchive(archive spec.ImageArchive) bool {
	return m.runsKubelet() && (len(archive.Roles) == 0 || slices.Contains(archive.Roles, m.Group.Role))
}

// sandboxImage is the pause image among the config's, or else the one that kubeadm would name.
func (m *machine) sandboxImage() string {
	for _, image := range m.Images {
		if name := path.Base(image); name == "pause" || strings.HasPrefix(name, "pause:") || strings.HasPrefix(name, "pause@") {
			return image
		}
	}
	tag := "3.10"
	if atLeast(m.Cluster.Spec.KubernetesVersion, "1.34") {
		tag = "3.10.1"
	}
	return m.Cluster.Spec.Images.Remapped("registry.k8s.io/pause:" + tag)
}
