package node

import (
	"cmp"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

var filesystemPackages = map[spec.Filesystem]string{spec.Ext4: "e2fsprogs", spec.XFS: "xfsprogs"}

func volumes(m *machine) {
	if len(m.node.Volumes) == 0 {
		return
	}
	tools := task.Packages{Manager: m.facts.Distribution.manager(), Environment: m.proxyEnvironment(), Early: true}
	for _, volume := range m.node.Volumes {
		tools.Needed = append(tools.Needed, filesystemPackages[volume.Filesystem])
	}
	m.add(tools)

	// An outer volume would cover one inside it that was mounted first.
	outerFirst := slices.SortedFunc(slices.Values(m.node.Volumes), func(a, b spec.Volume) int { return cmp.Compare(a.Path, b.Path) })
	wait := []string{"[Unit]"}
	for _, volume := range outerFirst {
		m.add(task.Mount{Device: volume.Device, Path: volume.Path, Filesystem: string(volume.Filesystem), Options: volume.Options})
		wait = append(wait, "RequiresMountsFor="+quoteWord(volume.Path))
	}
	if m.runsKubelet() {
		// Without its volume, a service would fill the folder beneath. Those that run need no restart for this.
		for _, unit := range []string{containerdUnit, kubeletUnit} {
			file := dropIn(unit, "30-lazuli-volumes", wait...)
			file.Triggers = nil
			m.add(file)
		}
	}
}
