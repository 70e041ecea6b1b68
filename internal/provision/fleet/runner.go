package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	defaultParallel = 10
	defaultTimeout  = 15 * time.Minute
	firstPause      = time.Second
	longestPause    = 15 * time.Second
	reminderEvery   = 30 * time.Second
)

var errClosed = errors.New("the connections to the hosts have been closed")

// Conn is a connection to a host.
type Conn interface {
	host.Host
	io.Closer
}

// Options holds for all of a Runner's steps.
type Options struct {
	// Parallel is how many hosts are worked on at once, over all steps that are running.
	Parallel int
	// Timeout bounds one try on one host, in a step that has none of its own.
	Timeout time.Duration
	Log     *report.Log
}

// Step is one piece of work for each host.
type Step struct {
	Name string
	// InOrder takes one host at a time, and stops at the first that fails.
	InOrder bool
	// Retries is how often Do is tried again after a failure.
	Retries int
	// Timeout bounds one try on one host. Waiting for a turn does not count.
	Timeout time.Duration
	// Quiet reports only failures and long waits.
	Quiet bool
	Do    func(ctx context.Context, member *Member, h host.Host) error
}

// Runner runs steps, over one connection to each host. It is safe for concurrent use.
type Runner struct {
	connect func(context.Context, spec.Host) (Conn, error)
	options Options
	turns   chan struct{}

	mu     sync.Mutex
	seats  map[spec.Host]*seat
	closed bool
}

// seat is the place of one host's connection.
type seat struct {
	connecting chan struct{}
	conn       Conn
}

// turnsKey finds, in the context of a step, the turns of the steps that it runs itself.
type turnsKey struct{ runner *Runner }

// New returns a Runner that connects to each host when it is first needed.
func New(connect func(context.Context, spec.Host) (Conn, error), options Options) *Runner {
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	if options.Log == nil {
		options.Log = report.New(io.Discard)
	}
	turns := make(chan struct{}, cmp.Or(options.Parallel, defaultParallel))
	return &Runner{connect: connect, options: options, turns: turns, seats: map[spec.Host]*seat{}}
}

// Run runs a step on each member, and returns when none is running. The error is Failures.
// Unless the step is in order, one host's failure does not stop another.
func (r *Runner) Run(ctx context.Context, members Members, step Step) error {
	turns, nested := ctx.Value(turnsKey{r}).(chan struct{})
	if !nested {
		turns = r.turns
	}
	errs := make([]error, len(members))
	var running sync.WaitGroup
	for i, member := range members {
		if step.InOrder {
			if running.Wait(); i > 0 && errs[i-1] != nil {
				errs[i] = ErrNotTried
				continue
			}
		}
		if err := take(ctx, turns); err != nil {
			errs[i] = fmt.Errorf("%s: not started: %w", step.Name, err)
			continue
		}
		running.Go(func() {
			defer func() { <-turns }()
			// A step lends its turn to those that it runs, which would otherwise wait for it for ever.
			errs[i] = r.runOn(context.WithValue(ctx, turnsKey{r}, make(chan struct{}, 1)), member, step)
		})
	}
	running.Wait()

	var failures Failures
	for i, err := range errs {
		if err != nil {
			failures = append(failures, Failure{Host: members[i].Name, Err: err})
		}
	}
	if failures == nil {
		return nil
	}
	return failures
}

func take(ctx context.Context, turns chan<- struct{}) error {
	if ctx.Err() == nil {
		select {
		case turns <- struct{}{}:
			return nil
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// runOn is tryOn with its progress reported.
func (r *Runner) runOn(ctx context.Context, member *Member, step Step) error {
	log, start := r.options.Log, time.Now()
	if !step.Quiet {
		log.Step(member.Name, "%s", step.Name)
	}
	result := make(chan error, 1)
	go func() { result <- r.tryOn(ctx, member, step) }()
	reminders := time.NewTicker(reminderEvery)
	defer reminders.Stop()
	for {
		select {
		case <-reminders.C:
			log.Step(member.Name, "%s: still running after %s", step.Name, time.Since(start).Round(time.Second))
		case err := <-result:
			if err != nil {
				log.Step(member.Name, "%s: failed: %s", step.Name, firstLine(err))
				return fmt.Errorf("%s: %w", step.Name, err)
			}
			if !step.Quiet {
				log.Step(member.Name, "%s: done in %.1fs", step.Name, time.Since(start).Seconds())
			}
			return nil
		}
	}
}

func (r *Runner) tryOn(ctx context.Context, member *Member, step Step) error {
	h, err := r.Host(ctx, member) // which has its own time-out and retries
	if err != nil {
		return err
	}
	limit := cmp.Or(step.Timeout, r.options.Timeout)
	for try, pause := 0, firstPause; ; try, pause = try+1, min(2*pause, longestPause) {
		err := within(ctx, limit, func(ctx context.Context) error { return step.Do(ctx, member, h) })
		if err == nil || try >= step.Retries || ctx.Err() != nil {
			return err
		}
		r.options.Log.Warn(member.Name, "%s: trying again in %s, after: %s", step.Name, pause, firstLine(err))
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w, after: %w", context.Cause(ctx), err)
		}
	}
}

func within(ctx context.Context, limit time.Duration, do func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := do(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("timed out after %s: %w", limit, err)
	}
	return err
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}

// Host returns the connection to a member, and makes it if there is none.
func (r *Runner) Host(ctx context.Context, member *Member) (host.Host, error) {
	r.mu.Lock()
	place := r.seats[member.Host]
	if place == nil {
		place = &seat{connecting: make(chan struct{}, 1)}
		r.seats[member.Host] = place
	}
	r.mu.Unlock()

	if err := take(ctx, place.connecting); err != nil {
		return nil, err
	}
	defer func() { <-place.connecting }()
	if place.conn != nil {
		return place.conn, nil
	}
	conn, err := r.connect(ctx, member.Host)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, errors.Join(errClosed, conn.Close())
	}
	place.conn = conn
	return conn, nil
}

// Close closes every connection.
func (r *Runner) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, place := range r.seats {
		if place.conn != nil {
			_ = place.conn.Close()
		}
	}
	r.closed = true
	clear(r.seats)
}
