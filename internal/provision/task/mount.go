package task

import (
	"fmt"
	"slices"
	"strings"
)

// Mount is a block device that is mounted now and at each boot. Only a blank device is formatted, and only
// an empty folder is mounted over.
type Mount struct {
	Device, Path string
	// Filesystem is for a blank device.
	Filesystem string
	Options    []string
}

var fstabEscapes = strings.NewReplacer(`\`, `\134`, " ", `\040`, "\t", `\011`, "\n", `\012`)

// fstabLine is the line without its first field, which may be a UUID that is not known yet.
// With nofail, a host that has lost the device still boots.
func (m Mount) fstabLine() string {
	options := strings.Join(append(slices.Clone(m.Options), "nofail"), ",")
	return fstabEscapes.Replace(m.Path) + " auto " + fstabEscapes.Replace(options) + " 0 2"
}

func (m Mount) probe() call { return call{"probe_mount", m.Device, m.Path} }

func (m Mount) decide(found string, p *plan) error {
	p.keep(entry{Kind: kindMount, Name: m.Path, Triggers: []string{reload}})
	status, listed, _ := strings.Cut(found, "\n")
	state, detail, _ := strings.Cut(status, " ")
	change := step{stage: stageMount, call: call{
		"make_mount", m.Device, m.Path, state, m.Filesystem, strings.Join(m.Options, ","), fstabEscapes.Replace(m.Device), m.fstabLine(),
	}}
	switch state {
	case "mounted":
		if _, line, _ := strings.Cut(listed, " "); line == m.fstabLine() {
			return nil
		}
		change.what = "set the mount options of " + m.Path
	case "blank":
		change.what = fmt.Sprintf("format %s as %s, and mount it on %s", m.Device, m.Filesystem, m.Path)
	case "formatted":
		change.what = fmt.Sprintf("mount %s, with the %s file system that it has, on %s", m.Device, detail, m.Path)
	default:
		return fmt.Errorf("cannot mount %s on %s: %s", m.Device, m.Path, mountObstacle(state, detail))
	}
	p.add(change, reload)
	return nil
}

func mountObstacle(state, detail string) string {
	switch state {
	case absent:
		return "the host has no such block device; attach it, or correct node.volumes"
	case "covered":
		return detail + " is mounted there; unmount it, or choose another path"
	case "elsewhere":
		return "the device is mounted on " + detail + "; unmount it, or choose another device"
	case "hides":
		return "that would hide " + detail + "; move the folder's content to the device or away, and run this again"
	case "listed":
		return "/etc/fstab has a line of its own for that path; remove the line, or take the volume out of node.volumes"
	default:
		return "the device holds " + detail + ", and Lazuli formats only blank ones; name a partition, or make a file system on it yourself"
	}
}
