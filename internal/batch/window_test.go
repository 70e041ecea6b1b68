package batch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// arrival is a group of requests that are announced, and then submitted.
type arrival struct {
	count                int
	announced, submitted time.Duration
}

const unannounced = -1

func waves(count, size int, every time.Duration) (all []arrival) {
	for i := range count {
		all = append(all, arrival{size, 0, time.Duration(i+1) * every})
	}
	return all
}

func TestWindowHoldsForABurstAndNoLonger(t *testing.T) {
	const s = time.Second
	var steady, spaced []arrival
	for i := range 12 {
		at, late := time.Duration(i)*s, max(i-3, 0)
		steady = append(steady, arrival{4, at, at + 2500*ms})
		spaced = append(spaced, arrival{1, 0, time.Duration(6*late*late) * ms})
	}
	for name, test := range map[string]struct {
		arrivals []arrival
		want     []string
	}{
		"waves share one commit":        {waves(6, 10, 3*s), []string{"60 at 18s"}},
		"but not past Hold":             {waves(9, 10, 3*s), []string{"70 at 23s", "20 at 27s"}},
		"a stalled burst is left":       {[]arrival{{5, 0, s}, {5, 0, 60 * s}}, []string{"5 at 6s", "5 at 1m0s"}},
		"and holds up no other request": {[]arrival{{5, 0, 60 * s}, {1, unannounced, 30 * s}}, []string{"1 at 32s", "5 at 1m0s"}},
		"a close straggler is awaited":  {[]arrival{{20, 0, s}, {1, 0, 1800 * ms}}, []string{"21 at 2s"}},
		"a late one is not":             {[]arrival{{20, 0, s}, {1, 0, 4 * s}}, []string{"20 at 2s", "1 at 4s"}},
		"a trickle waits for nothing":   {[]arrival{{1, 0, s}, {1, 0, 4 * s}}, []string{"1 at 1s", "1 at 4s"}},
		"a stream is cut into batches":  {steady, []string{"20 at 7s", "20 at 12s", "8 at 14s"}},
		"a slowing burst stays whole":   {spaced, []string{"12 at 1s"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var commits []string
				start := time.Now()
				w := NewWriter(t.Context(), Window{Quiet: 40 * ms, Max: 2 * s, Hold: 20 * s}, func(_ context.Context, requests []*Request[int, int]) {
					commits = append(commits, fmt.Sprint(len(requests), " at ", time.Since(start).Round(s)))
				})
				var callers sync.WaitGroup
				for i, a := range test.arrivals {
					// Were a group due at the very instant of the writer's timer, either could go first.
					a.submitted += time.Duration(i) * time.Microsecond
					for range a.count {
						callers.Go(func() {
							arrived := func() {}
							if time.Sleep(a.announced); a.announced != unannounced {
								arrived = w.Expect()
							}
							time.Sleep(a.submitted - a.announced)
							arrived()
							_, _ = w.Submit(t.Context(), 0) // The commit answers nobody.
						})
					}
				}
				if callers.Wait(); !slices.Equal(commits, test.want) {
					t.Errorf("committed %q, want %q", commits, test.want)
				}
			})
		})
	}
}
