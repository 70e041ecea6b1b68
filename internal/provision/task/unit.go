package task

import (
	"slices"
	"strings"
)

// State is what a unit should be.
type State int

// The states.
const (
	// Running is enabled and started, and restarted when it is triggered.
	Running State = iota
	// Enabled starts at the next boot. A restart that it is owed waits until it is to be Running.
	Enabled
	// Stopped is disabled and stopped.
	Stopped
)

// What an entry's Before says of a unit. Without either, the unit is left as it is when its task goes.
const (
	wasOff = "off"
	wasOn  = "on"
)

// Unit is the state of a systemd unit.
type Unit struct {
	Name  string
	State State
	// Needs is a file without which the unit does not start.
	Needs string
	// OneShot keeps a unit from running twice when another has just pulled it in.
	OneShot bool
	// System marks a unit of the distribution, which runs on when the task goes.
	System bool
	// Optional allows for a host that does not have the unit.
	Optional bool
	// Late starts it after images are in place.
	Late bool
}

func (u Unit) identity() (kind, string) { return kindUnit, u.Name }

func (u Unit) probe() call { return call{"probe_unit", u.Name, u.Needs} }

// unitStatus is what probe_unit found.
type unitStatus struct{ exists, enabled, active, skipped, blocked bool }

func parseUnitStatus(found string) unitStatus {
	lines := strings.Split(found, "\n")
	has := func(options ...string) bool {
		return slices.ContainsFunc(options, func(line string) bool { return slices.Contains(lines, line) })
	}
	return unitStatus{
		exists:  !has("LoadState=not-found"),
		enabled: has("UnitFileState=enabled", "UnitFileState=static", "UnitFileState=alias"),
		active:  has("ActiveState=active", "ActiveState=reloading"),
		skipped: has("ConditionResult=no") && !has("ConditionTimestampMonotonic=0"),
		blocked: has("blocked"),
	}
}

func (u Unit) decide(found string, p *plan) error {
	status := parseUnitStatus(found)
	p.answered = append(p.answered, u.Name)
	record := entry{Kind: kindUnit, Name: u.Name}
	switch {
	case u.State == Stopped && status.enabled:
		record.Before = wasOn
	case u.State != Stopped && !status.enabled && !u.System:
		record.Before = wasOff
	}
	p.keep(record)

	switch {
	case u.State == Stopped:
		if status.enabled || status.active {
			p.add(step{stage: stageStart, what: "stop and disable " + u.Name, call: call{"stop_unit", u.Name}})
		}
	case u.Optional && !status.exists:
		// A package of this run may bring it.
		if slices.ContainsFunc(p.steps, func(s step) bool { return len(s.call) > 0 && s.call[0] == "install_packages" }) {
			p.add(step{stage: stageStart, call: call{"start_if_present", u.Name}})
		}
	default:
		if !status.enabled {
			p.add(step{stage: stageEnable, what: "enable " + u.Name, call: call{"enable_unit", u.Name}}, reload)
		}
		if u.State == Running {
			u.start(status, p)
		}
	}
	return nil
}

func (u Unit) start(status unitStatus, p *plan) {
	run := step{stage: stageStart, what: "start " + u.Name, call: call{"run_unit", "restart", u.Name}, settles: u.Name}
	if u.Late {
		run.stage = stageLate
	}
	switch owed := p.owes(u.Name); {
	case status.blocked && !status.active:
		if !owed {
			return
		}
		// Whoever starts it later starts it with the new inputs.
		run.what, run.call = "", call{"true"}
	case status.active && owed:
		run.what = "restart " + u.Name
	case status.active, status.skipped && u.Needs == "" && !owed:
		return
	case u.OneShot || !owed:
		run.call = call{"run_unit", "start", u.Name}
	default:
		// Its package may have started it since the probe, with the files that the package brought.
	}
	p.add(run)
}

func undoUnit(e entry) (step, bool) {
	if e.Before == wasOn {
		return step{stage: stageStart, what: "enable and start " + e.Name, call: call{"start_if_present", e.Name}}, true
	}
	return step{stage: stageStop, what: "stop and disable " + e.Name, call: call{"stop_unit", e.Name}}, e.Before == wasOff
}
