package task

import (
	"slices"
	"strings"
)

// Manager is a package manager.
type Manager string

// The package managers.
const (
	Apt  Manager = "apt-get"
	DNF  Manager = "dnf"
	TDNF Manager = "tdnf"
)

// Packages are packages of the distribution. Those that are there are not upgraded.
type Packages struct {
	Manager Manager
	// Needed stay when the task goes, since the system may have come to rely on them.
	Needed []string
	// Extra are uninstalled when they go, if the task installed them.
	Extra []string
	// Environment is a file of variables for the manager, or "".
	Environment string
	// Early installs them before volumes are mounted.
	Early bool
}

func (t Packages) probe() call {
	return slices.Concat(call{"missing_packages", string(t.Manager)}, t.Needed, t.Extra)
}

func (t Packages) decide(found string, p *plan) error {
	missing := slices.Compact(slices.Sorted(strings.FieldsSeq(found)))
	for _, wanted := range slices.Concat(t.Needed, t.Extra) {
		name, _, _ := strings.Cut(wanted, "=")
		_, known := p.previous(kindPackage, name)
		if known || (slices.Contains(missing, wanted) && !slices.Contains(t.Needed, wanted)) {
			p.keep(entry{Kind: kindPackage, Name: name})
		}
	}
	if len(missing) == 0 {
		return nil
	}
	install := step{
		stage: stageInstall, slow: true, what: "install the packages " + strings.Join(missing, ", "),
		call: append(call{"install_packages", string(t.Manager), t.Environment}, missing...),
	}
	if t.Early {
		install.stage = stageEarly
	}
	p.add(install)
	return nil
}
