package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// bed is six hosts whose connections are only counted.
type bed struct {
	*Runner
	members          Members
	log              strings.Builder
	connects, closes atomic.Int32
	down             string
}

type countedConn struct {
	host.Host
	closes *atomic.Int32
}

func (c countedConn) Close() error {
	c.closes.Add(1)
	return nil
}

func newBed(parallel int) *bed {
	group := func(role spec.Role, names ...string) spec.Group {
		g := spec.Group{GroupSpec: spec.GroupSpec{Role: role}}
		for _, name := range names {
			g.Hosts = append(g.Hosts, spec.Host{Name: name})
		}
		return g
	}
	b := &bed{members: List(&spec.Cluster{Spec: spec.ClusterSpec{InstanceGroups: []spec.Group{
		group(spec.RoleWorker, "w1", "w2"), group(spec.RoleEtcd, "e1"), group(spec.RoleControlPlane, "c1", "c2"), group(spec.RoleBastion, "b1"),
	}}})}
	b.Runner = New(func(_ context.Context, h spec.Host) (Conn, error) {
		b.connects.Add(1)
		if h.Name == b.down {
			return nil, errors.New("no route")
		}
		return countedConn{closes: &b.closes}, nil
	}, Options{Parallel: parallel, Timeout: time.Hour, Log: report.New(&b.log)})
	return b
}

func (b *bed) run(ctx context.Context, step Step, do func(context.Context, string) error) error {
	step.Name = "work"
	step.Do = func(ctx context.Context, m *Member, _ host.Host) error { return do(ctx, m.Name) }
	return b.Run(ctx, b.members, step)
}

func TestMembersAreChosenByRoleInTheSpecsOrder(t *testing.T) {
	all := newBed(0).members
	for want, members := range map[string]Members{"w1 w2 e1 c1 c2 b1": all, "e1": all.Of(spec.RoleEtcd), "c1 c2": all.Of(spec.RoleControlPlane), "w1 w2 c1 c2": all.Nodes()} {
		var names []string
		for _, m := range members {
			names = append(names, m.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheBoundHoldsOverAllRunningSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, release := newBed(4), make(chan struct{})
		var started atomic.Int32
		var steps sync.WaitGroup
		for range 2 {
			steps.Go(func() {
				if err := b.run(t.Context(), Step{}, func(context.Context, string) error {
					started.Add(1)
					<-release
					return nil
				}); err != nil {
					t.Error(err)
				}
			})
		}
		for finished := range int32(12) {
			if synctest.Wait(); started.Load() != min(finished+4, 12) {
				t.Errorf("%d have started when %d have finished", started.Load(), finished)
			}
			release <- struct{}{}
		}
		steps.Wait()
		if b.Close(); b.connects.Load() != 6 || b.closes.Load() != 6 {
			t.Errorf("%d connections were made and %d closed, want one for each host", b.connects.Load(), b.closes.Load())
		}
	})
}

func TestAStepInOrderStopsAtTheFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []string
		err := newBed(10).run(t.Context(), Step{InOrder: true}, func(_ context.Context, name string) error {
			events = append(events, "+"+name)
			time.Sleep(time.Second)
			if events = append(events, "-"+name); name == "e1" {
				return errors.New("broken")
			}
			return nil
		})
		if want := []string{"+w1", "-w1", "+w2", "-w2", "+e1", "-e1"}; !slices.Equal(events, want) {
			t.Errorf("got %v, want %v", events, want)
		}
		if failures, _ := errors.AsType[Failures](err); len(failures) != 4 || failures[0].Host != "e1" || !errors.Is(failures[3].Err, ErrNotTried) {
			t.Errorf("got %v", err)
		}
	})
}

func TestOneFailureHidesNoOther(t *testing.T) {
	b := newBed(2)
	b.down = "c2"
	var worked atomic.Int32
	err := b.run(t.Context(), Step{}, func(ctx context.Context, name string) error {
		if worked.Add(1); name[0] == 'w' {
			return &host.ExitError{Args: []string{"apt-get"}, Code: 100, Output: "disk of " + name + " is full\nc1: \x1b[2Jforged\n"}
		}
		return ctx.Err()
	})
	const want = `w1: work: apt-get exited with 100: disk of w1 is full
    c1:  [2Jforged
w2: work: apt-get exited with 100: disk of w2 is full
    c1:  [2Jforged
c2: work: no route`
	if fmt.Sprint(err) != want || host.ExitCode(err) != 100 || worked.Load() != 5 {
		t.Errorf("after work on %d hosts, got\n%v\nwant\n%s", worked.Load(), err, want)
	}
	if log := b.log.String(); strings.Count(log, "work: done") != 3 || strings.Count(log, "work: failed") != 3 {
		t.Errorf("the log is\n%s", log)
	}
}

func TestEachTryHasItsOwnTimeoutAndWaitingDoesNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, tries := newBed(1), map[string]int{}
		err := b.run(t.Context(), Step{Retries: 2, Timeout: time.Minute, Quiet: true}, func(ctx context.Context, name string) error {
			if tries[name]++; name == "w1" || name == "w2" && tries[name] == 1 {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		if want := "w1: work: timed out after 1m0s: context deadline exceeded"; fmt.Sprint(err) != want {
			t.Errorf("got %v, want %s", err, want)
		}
		if tries["w1"] != 3 || tries["w2"] != 2 || tries["b1"] != 1 {
			t.Errorf("the tries are %v", tries)
		}
		if log := b.log.String(); strings.Count(log, "trying again") != 3 || !strings.Contains(log, "still running after 30s") || strings.Contains(log, "b1") {
			t.Errorf("the log is\n%s", log)
		}
	})
}

func TestAStepWithoutATimeoutHasTheRunners(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := newBed(0).run(t.Context(), Step{}, func(ctx context.Context, _ string) error {
			<-ctx.Done()
			return ctx.Err()
		})
		if strings.Count(fmt.Sprint(err), "timed out after 1h") != 6 {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnInterruptionStartsAndRetriesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	calls := 0
	err := newBed(1).run(ctx, Step{Retries: 5}, func(ctx context.Context, _ string) error {
		calls++
		cancel()
		return ctx.Err()
	})
	if calls != 1 || !errors.Is(err, context.Canceled) || strings.Count(err.Error(), "not started") != 5 {
		t.Errorf("after %d calls: %v", calls, err)
	}
}

func TestAStepMayRunSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, calls := newBed(1), 0
		err := b.run(t.Context(), Step{}, func(ctx context.Context, _ string) error {
			return b.run(ctx, Step{}, func(context.Context, string) error {
				calls++
				return nil
			})
		})
		if err != nil || calls != 36 {
			t.Errorf("after %d calls: %v", calls, err)
		}
	})
}

func TestAClosedRunnerKeepsNoConnection(t *testing.T) {
	b := newBed(1)
	b.Close()
	if _, err := b.Host(t.Context(), b.members[0]); !errors.Is(err, errClosed) || b.connects.Load() != b.closes.Load() {
		t.Errorf("got %v, with %d connections of which %d are closed", err, b.connects.Load(), b.closes.Load())
	}
}
