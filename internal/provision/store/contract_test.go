package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func setServer(server string) func(*Record) { return func(r *Record) { r.Server = server } }

// place is an empty store of one kind.
type place struct {
	// open returns another process's view of it.
	open func() *Store
	// put replaces a record's text, as a tool that knows nothing of locks would.
	put func(name, text string)
}

func (p place) lock(t *testing.T, name string) *Session {
	t.Helper()
	session, err := p.open().Lock(t.Context(), name)
	succeed(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return session
}

// testContract is what every kind of store promises.
func testContract(t *testing.T, newPlace func(*testing.T) place) {
	t.Helper()
	for name, test := range map[string]func(*testing.T, place){
		"a record's life":                     recordsLife,
		"a preview changes nothing":           previewChangesNothing,
		"a living holder keeps its lock":      livingHolderKeepsLock,
		"applies at once lose nothing":        appliesAtOnceLoseNothing,
		"an interrupted run still saves":      interruptedRunStillSaves,
		"another's change is not overwritten": othersChangeIsKept,
		"an unreadable record is kept":        unreadableRecordIsKept,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPlace(t))
		})
	}
}

func recordsLife(t *testing.T, p place) {
	t.Helper()
	ctx, s := t.Context(), p.open()
	wantAbsent := func() {
		t.Helper()
		_, err := s.Get(ctx, "demo")
		wantEqual(t, errors.Is(err, ErrNotFound), true)
		wantEqual(t, len(must(s.List(ctx))), 0)
	}
	session := p.lock(t, "demo")
	wantAbsent()
	succeed(t, session.Update(ctx, func(r *Record) { *r = *fullRecord() }))
	saved := session.Record()
	succeed(t, session.Close())
	wantError(t, session.Update(ctx, setServer("late")), "has ended")
	wantEqual(t, must(s.Get(ctx, "demo")), saved)

	session, other := p.lock(t, "demo"), p.lock(t, "another")
	wantEqual(t, session.Record(), saved)
	succeed(t, other.Update(ctx, setServer("b")))
	wantEqual(t, must(s.List(ctx)), []string{"another", "demo"})
	succeed(t, session.Delete(ctx), other.Delete(ctx), session.Close(), other.Close())
	wantAbsent()
	if p.lock(t, "demo").Record().UID == saved.UID {
		t.Error("a new cluster has the old one's UID")
	}
	_, err := s.Lock(ctx, "../demo")
	wantError(t, err, "is not a cluster's name")
}

func previewChangesNothing(t *testing.T, p place) {
	t.Helper()
	succeed(t, p.lock(t, "demo").Update(t.Context(), setServer("real")))
	preview := must(p.open().Preview(t.Context(), "demo"))
	wantEqual(t, preview.Record().Server, "real")
	succeed(t, preview.Update(t.Context(), setServer("imagined")))
	wantEqual(t, preview.Record().Server, "imagined")
	succeed(t, preview.Delete(t.Context()), preview.Close())
	wantEqual(t, must(p.open().Get(t.Context(), "demo")).Server, "real")
}

func livingHolderKeepsLock(t *testing.T, p place) {
	t.Helper()
	first := p.lock(t, "demo")
	_, err := p.open().Lock(t.Context(), "demo")
	if locked, ok := errors.AsType[*LockedError](err); !ok || locked.Holder.PID != thisProcess().PID {
		t.Errorf("got %v, want this process as the holder", err)
	}
	succeed(t, first.Update(t.Context(), setServer("a")), first.Context().Err())
}

func appliesAtOnceLoseNothing(t *testing.T, p place) {
	t.Helper()
	const applies, steps = 4, 3
	apply := func(i int) error {
		session, err := p.open().Lock(t.Context(), "demo")
		if err != nil {
			return err
		}
		errs := make([]error, steps)
		var stepping sync.WaitGroup
		for step := range steps {
			stepping.Go(func() {
				errs[step] = session.Update(t.Context(), func(r *Record) { r.HostKeys[fmt.Sprint(i, step)] = r.UID })
			})
		}
		stepping.Wait()
		return errors.Join(errors.Join(errs...), session.Close())
	}
	errs := make([]error, applies)
	var applying sync.WaitGroup
	for i := range applies {
		applying.Go(func() {
			for locked := true; locked; {
				errs[i] = apply(i)
				_, locked = errors.AsType[*LockedError](errs[i])
			}
		})
	}
	applying.Wait()
	succeed(t, errs...)
	record := must(p.open().Get(t.Context(), "demo"))
	wantEqual(t, len(record.HostKeys), applies*steps)
	for _, uid := range record.HostKeys {
		wantEqual(t, uid, record.UID)
	}
}

func interruptedRunStillSaves(t *testing.T, p place) {
	t.Helper()
	ctx, interrupt := context.WithCancel(t.Context())
	session := must(p.open().Lock(ctx, "demo"))
	interrupt()
	succeed(t, session.Update(session.Context(), setServer("last words")), session.Close())
	wantEqual(t, p.lock(t, "demo").Record().Server, "last words")
}

func othersChangeIsKept(t *testing.T, p place) {
	t.Helper()
	session := p.lock(t, "demo")
	succeed(t, session.Update(t.Context(), setServer("ours")))
	p.put("demo", `{"format": 1, "uid": "restored"}`)
	for _, err := range []error{session.Update(t.Context(), setServer("newer")), session.Delete(t.Context()), context.Cause(session.Context())} {
		wantEqual(t, errors.Is(err, ErrLockLost), true)
	}
	succeed(t, session.Close())
	wantEqual(t, must(p.open().Get(t.Context(), "demo")).UID, "restored")
}

func unreadableRecordIsKept(t *testing.T, p place) {
	t.Helper()
	for text, want := range map[string]string{
		`{"format": 2, "uid": "a"}`:             "has format 2, and this lazuli reads up to 1",
		`{"format": 1, "uid": "a", "later": 1}`: `has the field "later"`,
		`{"format": 1, "uid": "a", "auth`:       "is damaged",
		"":                                      "is damaged",
	} {
		p.put("demo", text)
		_, err := p.open().Lock(t.Context(), "demo")
		wantError(t, err, want)
		_, err = p.open().Get(t.Context(), "demo")
		wantError(t, err, want)
	}
}
