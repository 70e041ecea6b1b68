package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

// outcome is what a command has changed, or would.
type outcome struct {
	Preview bool            `json:"preview"`
	Changes []report.Change `json:"changes"`
	diffs   bool
	// consent is how to go on from a preview.
	consent string
}

// conclude shows the changes, also those made before a failure.
func (a *app) conclude(result outcome, log *report.Log, err error) error {
	result.Changes = append([]report.Change{}, log.Changes()...)
	if err != nil && (result.Preview || len(result.Changes) == 0) {
		return err
	}
	if !result.diffs {
		for i := range result.Changes {
			result.Changes[i].Diff = ""
		}
	}
	if err := errors.Join(err, show(a, result, drawChanges)); err != nil {
		return err
	}
	if result.Preview && len(result.Changes) > 0 {
		return errFound
	}
	return nil
}

func drawChanges(p *page, result outcome) {
	byPlace := map[string][]report.Change{}
	for _, change := range result.Changes {
		byPlace[change.Where] = append(byPlace[change.Where], change)
	}
	// Hosts are worked on side by side, so the order of their changes says nothing.
	ranks := map[string]int{"azure": -1, "module": -1, "cluster": 1, "state": 2}
	for _, place := range slices.SortedFunc(maps.Keys(byPlace), func(a, b string) int { return cmp.Or(ranks[a]-ranks[b], strings.Compare(a, b)) }) {
		p.line(cell{bold, place})
		for _, change := range byPlace[place] {
			p.line(cell{plain, "  " + change.What})
			drawDiff(p, change.Diff)
		}
	}
	switch n := len(result.Changes); {
	case n == 0:
		p.line(cell{green, "Nothing to change."})
	case result.Preview:
		p.line(cell{yellow, fmt.Sprintf("%s to make. %s", count(n, "change"), result.consent)})
	default:
		p.line(cell{green, fmt.Sprintf("Made %s.", count(n, "change"))})
	}
}

func drawDiff(p *page, diff string) {
	for line := range strings.Lines(diff) {
		shade := plain
		switch line[0] {
		case '+':
			shade = green
		case '-':
			shade = red
		}
		p.line(cell{shade, "      " + strings.TrimRight(line, "\n")})
	}
}
