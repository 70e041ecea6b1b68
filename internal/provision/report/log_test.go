package report

import (
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachLineSaysWhenAndWhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := New(&out)
		log.Step("w1", "%s", "100% of\nit\n")
		time.Sleep(12 * time.Second)
		log.Warn("cluster", "%s", "a\x1b[2Jb\rc\u202ed é")
		log.Change(Change{What: "is not printed"})
		const want = "    0s  w1           100% of\n    0s  w1           it\n   12s  cluster      warning: a [2Jb c d é\n"
		if out.String() != want {
			t.Errorf("got\n%q, want\n%q", &out, want)
		}
	})
}

func TestStepsAtOnceKeepTheirLinesTogether(t *testing.T) {
	var out strings.Builder
	log := New(&out)
	var steps sync.WaitGroup
	for range 100 {
		steps.Go(func() {
			log.Step("w1", "first\nsecond")
			log.Change(Change{What: "write"})
		})
	}
	steps.Wait()
	log.Changes()[0].What = "the caller's own"
	if n := len(regexp.MustCompile(`first\n.*second\n`).FindAllString(out.String(), -1)); n != 100 || len(log.Changes()) != 100 || log.Changes()[0].What != "write" {
		t.Errorf("%d pairs of lines, and the changes %v", n, log.Changes())
	}
}
