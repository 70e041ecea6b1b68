package node

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

var filesystemPackages = map[spec.Filesystem]string{spec.Ext4: "e2fsprogs", spec.XFS: "xfsprogs"}

// keepVitalVolumes refuses a change after which every host of the group would next start on an empty folder.
func keepVitalVolumes(m *machine) {
	for _, path := range slices.Compact(slices.Sorted(slices.Values(m.facts.VitalVolumes))) {
		if !slices.ContainsFunc(m.node.Volumes, func(v spec.Volume) bool { return v.Path == path }) {
			m.fail(fmt.Errorf("the volume at %s holds the host's part of the cluster, and cannot be unmounted; put it back in node.volumes, or remove the host, apply, and add it again", path))
		}
	}
}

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
