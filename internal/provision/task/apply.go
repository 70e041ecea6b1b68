package task

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

// sideBySide stays well under sshd's default of ten sessions on a connection.
const sideBySide = 5

// Options say how tasks are applied.
type Options struct {
	// Where names the host in the log.
	Where string
	Log   *report.Log
	// DryRun logs the changes and makes none.
	DryRun bool
	// Partial says that the tasks are only some of the host's, so that nothing is taken away.
	Partial bool
	// StateDir is DefaultStateDir unless it is set.
	StateDir string
}

// Apply changes what differs from the tasks, and takes away what earlier tasks wrote and these do not.
// If nothing differs, it takes one round trip.
func Apply(ctx context.Context, h host.Host, tasks []Task, options Options) error {
	r := &runner{shell: shell{h, cmp.Or(options.StateDir, DefaultStateDir)}, options: options}
	probes := []call{{"read_inventory"}}
	for _, t := range tasks {
		probes = append(probes, t.probe())
	}
	found, err := r.shell.batch(ctx, "look", probes)
	if err != nil {
		return explain("look at the host", err)
	}
	old, err := parseInventory(found[0], r.shell.stateDir)
	if err != nil {
		return err
	}
	p, err := makePlan(old, tasks, found[1:], options.Partial)
	if err != nil {
		return err
	}
	if options.DryRun {
		r.finished(p.steps...)
		return nil
	}
	return r.carryOut(ctx, p)
}

type runner struct {
	shell   shell
	options Options

	mu   sync.Mutex
	done []step
}

func (r *runner) carryOut(ctx context.Context, p *plan) error {
	steps := p.steps
	if during := p.during(); len(steps) > 0 && during.text() != p.old.text() {
		steps = slices.Insert(slices.Clone(steps), 0, during.save())
	}
	// A run that only pulls images leaves the inventory alone.
	if after := p.after(p.steps); after.text() != p.old.text() || len(steps) > len(p.steps) {
		steps = append(steps, after.save())
	}
	err := r.run(ctx, steps)
	settled := slices.DeleteFunc(r.done, func(s step) bool { return s.settles == "" })
	if err != nil && ctx.Err() == nil && len(settled) > 0 {
		// If this fails too, the next run repeats some restarts, which is safe.
		_, _ = r.shell.batch(ctx, "change", []call{p.after(settled).save().call})
	}
	return err
}

func (r *runner) run(ctx context.Context, steps []step) error {
	for len(steps) > 0 {
		first := steps[0]
		end := slices.IndexFunc(steps, func(s step) bool { return s.slow != first.slow || (s.slow && s.stage != first.stage) })
		if end < 0 {
			end = len(steps)
		}
		run := r.inOrder
		if first.slow {
			run = r.together
		}
		if err := run(ctx, steps[:end]); err != nil {
			return err
		}
		steps = steps[end:]
	}
	return nil
}

func (r *runner) inOrder(ctx context.Context, steps []step) error {
	calls := make([]call, len(steps))
	for i, s := range steps {
		calls[i] = s.call
	}
	outputs, err := r.shell.batch(ctx, "change", calls)
	r.finished(steps[:len(outputs)]...)
	if err != nil {
		return explain(cmp.Or(steps[min(len(outputs), len(steps)-1)].what, "bring the inventory and systemd up to date"), err)
	}
	return nil
}

// together lets the others finish when one fails, since a package manager that is cut off leaves a mess.
func (r *runner) together(ctx context.Context, steps []step) error {
	errs := make([]error, len(steps))
	width := sideBySide
	if steps[0].stage == stageLoad {
		// Imports that meet on a name in their archives back off for seconds, and end up slower than in turn.
		width = 1
	}
	slots := make(chan struct{}, width)
	var group sync.WaitGroup
	for i, s := range steps {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			errs[i] = r.alone(ctx, s)
		})
	}
	group.Wait()
	if ctx.Err() != nil {
		return cmp.Or(errs...)
	}
	return errors.Join(errs...)
}

func (r *runner) alone(ctx context.Context, s step) error {
	r.options.Log.Step(r.options.Where, "%s", s.what)
	if s.stream == nil {
		return r.inOrder(ctx, []step{s})
	}
	c, input, err := s.stream(ctx)
	if err != nil {
		return explain(s.what, err)
	}
	defer input.Close()
	if err := r.shell.stream(ctx, c, input); err != nil {
		return explain(s.what, err)
	}
	r.finished(s)
	return nil
}

func (r *runner) finished(steps ...step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done = append(r.done, steps...)
	for _, s := range steps {
		if s.what != "" {
			r.options.Log.Change(report.Change{Where: r.options.Where, What: s.what, Diff: s.diff})
		}
	}
}
