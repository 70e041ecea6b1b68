package azure

import (
	"context"
	"errors"
	"sync"
)

// step is one piece of work, which needs others to have succeeded.
type step struct {
	do    func(context.Context) error
	after []*step

	done      chan struct{}
	succeeded bool
	err       error
}

// graph can hold no cycle, since a step names only earlier ones.
type graph struct{ steps []*step }

func (g *graph) add(do func(context.Context) error, after ...*step) *step {
	added := &step{do: do, after: after, done: make(chan struct{})}
	g.steps = append(g.steps, added)
	return added
}

// run starts each step as soon as it can, or with inOrder one at a time. A failure holds back only the steps that need it.
func (g *graph) run(ctx context.Context, inOrder bool) error {
	var running sync.WaitGroup
	for _, s := range g.steps {
		if inOrder {
			s.run(ctx)
		} else {
			running.Go(func() { s.run(ctx) })
		}
	}
	running.Wait()
	var failures []error
	seen := map[string]bool{}
	for _, s := range g.steps {
		if s.err != nil && !seen[s.err.Error()] {
			seen[s.err.Error()] = true
			failures = append(failures, s.err)
		}
	}
	return errors.Join(failures...)
}

func (s *step) run(ctx context.Context) {
	defer close(s.done)
	for _, needed := range s.after {
		if <-needed.done; !needed.succeeded {
			return
		}
	}
	if s.err = context.Cause(ctx); s.err == nil {
		s.err = s.do(ctx)
	}
	s.succeeded = s.err == nil
}

// each does the same to several things at once, but for a preview, whose order should not vary.
func each[T any](ctx context.Context, s *session, items []T, do func(context.Context, T) error) error {
	var g graph
	for _, item := range items {
		g.add(func(ctx context.Context) error { return do(ctx, item) })
	}
	return g.run(ctx, s.preview)
}

// inTurn stops at the first failure.
func inTurn(ctx context.Context, steps ...func(context.Context) error) error {
	for _, do := range steps {
		if err := do(ctx); err != nil {
			return err
		}
	}
	return nil
}
