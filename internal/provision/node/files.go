package node

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

const (
	staticPodDir = "/etc/kubernetes/manifests"
	logDir       = "/var/log/kubernetes"
)

// packageSources are the folders whose files say where packages come from, and whom to trust.
var packageSources = []string{"/etc/apt/", "/usr/share/keyrings/", "/etc/yum.repos.d/", "/etc/dnf/", "/etc/tdnf/", "/etc/pki/rpm-gpg/"}

func directories(m *machine) {
	all := slices.Clone(m.node.Directories)
	if m.runsKubelet() {
		for _, path := range []string{staticPodDir, logDir} {
			if !slices.ContainsFunc(all, func(d spec.Directory) bool { return d.Path == path }) {
				all = append(all, spec.Directory{Path: path})
			}
		}
	}
	slices.SortFunc(all, func(a, b spec.Directory) int { return cmp.Compare(a.Path, b.Path) })
	for _, directory := range all {
		m.add(task.Directory{Path: directory.Path, Mode: directory.Mode})
	}
}

func files(m *machine) {
	for _, file := range m.node.Files {
		write := task.File{
			Path: file.Path, Content: file.Content.Text(), Mode: file.Mode, Secret: file.Secret,
			Early: slices.ContainsFunc(packageSources, func(dir string) bool { return strings.HasPrefix(file.Path, dir) }),
		}
		for _, hook := range m.node.Hooks {
			if slices.Contains(hook.Command, file.Path) {
				write.Triggers = append(write.Triggers, hookUnit(hook))
			}
		}
		for _, unit := range []string{containerdUnit, kubeletUnit} {
			if m.runsKubelet() && strings.HasPrefix(file.Path, task.UnitDir+"/"+unit+".d/") {
				write.Triggers = append(write.Triggers, unit)
			}
		}
		m.add(write)
	}
}

func cloudConfig(m *machine) {
	if len(m.CloudConfig) > 0 {
		m.add(task.File{Path: CloudConfigPath, Content: string(m.CloudConfig), Secret: true})
	}
}

func staticPods(m *machine) {
	for _, pod := range m.node.StaticPods {
		m.add(task.File{Path: staticPodDir + "/lazuli-" + pod.Name + ".yaml", Content: pod.Manifest.Text(), Secret: pod.Manifest.Secret()})
	}
}
