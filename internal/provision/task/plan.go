package task

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// reload is the trigger that has systemd read its units again.
const reload = "systemd"

// plan is what one run does. Making it takes no I/O.
type plan struct {
	old   inventory
	steps []step
	// wanted are the entries that stay.
	wanted []entry
	owed   []string
	// answered are the triggers that a task has seen to.
	answered []string
}

// reactor is a task that others trigger, and so is decided after them.
type reactor interface {
	Task
	identity() (kind, string)
}

// makePlan decides the tasks, given what their probes found. A partial list takes nothing away.
func makePlan(old inventory, tasks []Task, found []string, partial bool) (*plan, error) {
	p := &plan{old: old, owed: slices.Clone(old.Owed)}
	var errs []error
	var reactors []entry
	for i, t := range tasks {
		if r, ok := t.(reactor); ok {
			k, name := r.identity()
			reactors = append(reactors, entry{Kind: k, Name: name})
		} else {
			errs = append(errs, t.decide(found[i], p))
		}
	}
	if !partial {
		p.prune(reactors)
	}
	for i, t := range tasks {
		if _, ok := t.(reactor); ok {
			errs = append(errs, t.decide(found[i], p))
		}
	}
	if partial {
		p.wanted = merge(old.Entries, p.wanted)
	} else {
		p.answerTheRest()
	}
	if p.owes(reload) {
		p.add(step{stage: stageReload, call: call{"systemctl", "daemon-reload"}, settles: reload})
	}
	slices.SortStableFunc(p.steps, func(a, b step) int { return cmp.Compare(a.stage, b.stage) })
	return p, errors.Join(append(errs, p.conflicts())...)
}

// prune undoes, last first, what no task wants any more.
func (p *plan) prune(reactors []entry) {
	for _, e := range slices.Backward(p.old.Entries) {
		if indexOf(p.wanted, e.Kind, e.Name) >= 0 || indexOf(reactors, e.Kind, e.Name) >= 0 {
			continue
		}
		if undo, needed := e.undo(); needed {
			p.add(undo, e.Triggers...)
			if undo.stage == stageStop {
				p.answered = append(p.answered, e.Name)
			}
		}
	}
}

// answerTheRest restarts the host's own units whose files were changed or given back.
func (p *plan) answerTheRest() {
	for _, name := range p.owed {
		switch {
		case name == reload:
		case !strings.HasSuffix(name, ".service") || slices.Contains(p.answered, name):
			if !slices.ContainsFunc(p.steps, func(s step) bool { return s.settles == name }) && indexOf(p.wanted, kindUnit, name) < 0 {
				p.add(step{stage: stageLate, call: call{"true"}, settles: name})
			}
		default:
			p.add(step{stage: stageLate, what: "restart " + name + ", if it runs", call: call{"restart_if_running", name}, settles: name})
		}
	}
}

// conflicts finds paths that two tasks would write in turn for ever.
func (p *plan) conflicts() error {
	var errs []error
	seen := map[string]bool{}
	for _, e := range p.wanted {
		if e.Kind != kindFile && e.Kind != kindBlock && e.Kind != kindLink {
			continue
		}
		if seen[e.Name] {
			errs = append(errs, fmt.Errorf("%s is written by Lazuli itself; take it out of node.files, and use the setting that it comes from", e.Name))
		}
		seen[e.Name] = true
	}
	return errors.Join(errs...)
}

func (p *plan) add(s step, triggers ...string) {
	p.steps = append(p.steps, s)
	for _, name := range triggers {
		if !p.owes(name) {
			p.owed = append(p.owed, name)
		}
	}
}

func (p *plan) owes(name string) bool { return slices.Contains(p.owed, name) }

// previous returns the entry of an earlier run, and whether there is one.
func (p *plan) previous(k kind, name string) (entry, bool) {
	if i := indexOf(p.old.Entries, k, name); i >= 0 {
		return p.old.Entries[i], true
	}
	return entry{}, false
}

// keep notes an entry. What the host had at first outlasts every later run.
func (p *plan) keep(e entry) {
	if old, known := p.previous(e.Kind, e.Name); known {
		e.Before = old.Before
	}
	p.wanted = append(p.wanted, e)
}

// during is the inventory while the steps run: all that may be on the host if they stop anywhere.
func (p *plan) during() inventory {
	entries := merge(p.old.Entries, p.wanted)
	for i, old := range p.old.Entries {
		entries[i].Secret = entries[i].Secret || old.Secret
	}
	return inventory{Format: inventoryFormat, Entries: entries, Owed: p.owed}
}

// after is the inventory once the given steps, which may be all, are done.
func (p *plan) after(done []step) inventory {
	result := p.during()
	if len(done) == len(p.steps) {
		result.Entries = p.wanted
	}
	result.Owed = slices.DeleteFunc(slices.Clone(p.owed), func(name string) bool {
		return slices.ContainsFunc(done, func(s step) bool { return s.settles == name })
	})
	return result
}

// merge returns base, with the entries of over in place of their namesakes or at the end.
func merge(base, over []entry) []entry {
	merged := slices.Clone(base)
	for _, e := range over {
		if i := indexOf(merged, e.Kind, e.Name); i >= 0 {
			merged[i] = e
		} else {
			merged = append(merged, e)
		}
	}
	return merged
}
