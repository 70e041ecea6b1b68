package store

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// testLease leaves a busy machine time to renew it.
const testLease = 3 * time.Second

// link is a network that can fail.
type link struct {
	next http.RoundTripper
	down atomic.Bool
	// loseAnswer lets the next write through, and drops its answer.
	loseAnswer atomic.Bool
	writes     atomic.Int32
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	if l.down.Load() {
		return nil, errors.New("the link is down")
	}
	response, err := l.next.RoundTrip(request)
	if err == nil && request.Method != http.MethodGet {
		if l.writes.Add(1); l.loseAnswer.Swap(false) {
			return nil, errors.Join(errors.New("the answer was lost"), response.Body.Close())
		}
	}
	return response, err
}

// remote is a place that is reached over a link.
type remote struct {
	openOver func(l *link, lease time.Duration) *Store
	put      func(name, text string)
}

func (r remote) place() place {
	return place{func() *Store { return r.openOver(&link{}, defaultLease/3) }, r.put}
}

func testRemote(t *testing.T, newRemote func(*testing.T) remote) {
	t.Helper()
	testContract(t, func(t *testing.T) place { t.Helper(); return newRemote(t).place() })

	t.Run("a holder that is cut off stops, is replaced and is fenced", func(t *testing.T) {
		t.Parallel()
		r, l := newRemote(t), &link{}
		first := must(r.openOver(l, testLease).Lock(t.Context(), "demo"))
		succeed(t, first.Update(t.Context(), setServer("first")))
		l.down.Store(true)
		second := r.place().lock(t, "demo")
		wantEqual(t, errors.Is(context.Cause(first.Context()), ErrLockLost), true)

		l.down.Store(false)
		wantEqual(t, errors.Is(first.Update(t.Context(), setServer("stale")), ErrLockLost), true)
		wantEqual(t, errors.Is(first.Delete(t.Context()), ErrLockLost), true)
		succeed(t, first.Close())
		wantEqual(t, must(r.place().open().Get(t.Context(), "demo")).Server, "first")
		succeed(t, second.Update(t.Context(), setServer("second")))
	})

	t.Run("a write whose answer is lost can be repeated", func(t *testing.T) {
		t.Parallel()
		r, l := newRemote(t), &link{}
		session := must(r.openOver(l, longestLease).Lock(t.Context(), "demo"))
		l.loseAnswer.Store(true)
		wantError(t, session.Update(t.Context(), setServer("unsure")), "the answer was lost")
		succeed(t, session.Update(t.Context(), setServer("sure")))
		writes := l.writes.Load()
		succeed(t, session.Update(t.Context(), setServer("sure")))
		wantEqual(t, l.writes.Load(), writes)
		succeed(t, session.Close())
		wantEqual(t, must(r.place().open().Get(t.Context(), "demo")).Server, "sure")
	})

	t.Run("a write from an old read is refused", func(t *testing.T) {
		t.Parallel()
		shelf := newRemote(t).place().open().backend.(leased)
		for _, text := range []string{"made", "replaced"} {
			winner, loser := must(shelf.load(t.Context(), "demo")), must(shelf.load(t.Context(), "demo"))
			succeed(t, winner.replace(t.Context(), []byte(text), []byte(text)))
			wantEqual(t, errors.Is(loser.replace(t.Context(), []byte("late"), []byte("late")), errConflict), true)
			wantEqual(t, errors.Is(loser.replace(t.Context(), loser.data, []byte("late")), errConflict), true)
			wantEqual(t, string(must(shelf.read(t.Context(), "demo"))), text)
		}
	})
}
