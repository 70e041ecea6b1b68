// Package report tells the user what provisioning does, or would do, to each host and resource.
package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// Change is one thing that was changed, or in a preview would be.
type Change struct {
	// Where is a host, or "cluster", "azure" or "module".
	Where string `json:"where"`
	// What starts with a verb: "write /etc/hosts".
	What string `json:"what"`
	// Diff is a unified diff. It never shows a secret.
	Diff string `json:"diff,omitempty"`
}

// Log prints progress as it happens and collects the changes. It is safe for concurrent use.
type Log struct {
	out   io.Writer
	start time.Time

	mu      sync.Mutex
	changes []Change
}

// New returns a log that prints progress to out.
func New(out io.Writer) *Log { return &Log{out: out, start: time.Now()} }

// Step says what is going on.
func (l *Log) Step(where, format string, values ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range strings.Lines(fmt.Sprintf(format, values...)) {
		fmt.Fprintf(l.out, "%5.0fs  %-12s %s\n", time.Since(l.start).Seconds(), Printable(where), Printable(strings.TrimRight(line, "\n")))
	}
}

// Warn says what deserves a look but stops nothing.
func (l *Log) Warn(where, format string, values ...any) {
	l.Step(where, "warning: "+format, values...)
}

// Change notes a change. It prints nothing; the command shows them all at its end.
func (l *Log) Change(change Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changes = append(l.changes, change)
}

// Changes returns those so far, in their order.
func (l *Log) Changes() []Change {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.changes)
}

// Printable keeps what a host printed from steering the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
