package node

import (
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/task"
)

// Distribution is what a machine's os-release says.
type Distribution struct {
	ID, Version string
	Like        []string
}

func (d *Distribution) set(line string) {
	key, value, _ := strings.Cut(line, "=")
	switch value = strings.Trim(value, `"'`); key {
	case "ID":
		d.ID = value
	case "VERSION_ID":
		d.Version = value
	case "ID_LIKE":
		d.Like = strings.Fields(value)
	}
}

func (d Distribution) String() string { return strings.TrimSpace(d.ID + " " + d.Version) }

func (d Distribution) is(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name == d.ID || slices.Contains(d.Like, name) })
}

// manager is "" for a distribution that is not supported.
func (d Distribution) manager() task.Manager {
	switch {
	case d.is("debian", "ubuntu"):
		return task.Apt
	case d.is("azurelinux", "mariner"):
		return task.TDNF
	case d.is("rhel", "centos", "fedora"):
		return task.DNF
	default:
		return ""
	}
}

func (d Distribution) isDebian() bool { return d.manager() == task.Apt }

// oldestReleases are the first with systemd 239 and dnf or apt 2. One that is not listed is taken on trust.
var oldestReleases = map[string]string{
	"debian": "11.0", "ubuntu": "20.04", "rhel": "8.0", "centos": "8.0", "rocky": "8.0", "almalinux": "8.0", "ol": "8.0",
	"amzn": "2023.0", "mariner": "2.0",
}

// tooOld returns the oldest release that is supported, if this one is older.
func (d Distribution) tooOld() (oldest string, old bool) {
	oldest, listed := oldestReleases[d.ID]
	return strings.TrimSuffix(oldest, ".0"), listed && d.Version != "" && !atLeast(d.Version+".0", oldest)
}
