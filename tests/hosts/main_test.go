//go:build hosts && linux

// Package hosts tests provisioning on real hosts, which internal/testbed/lab boots in namespaces.
// The tests need root. 'make test-hosts' runs them all, and 'make test-hosts-short' those that do
// not call fullSuite. Each begins:
//
//	l := newLab(t)
//	if l == nil {
//		return
//	}
package hosts

import (
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// newLab runs the calling test again in a lab of its own. It returns the lab in that run, and nil
// in the original once that has taken over the outcome.
func newLab(t *testing.T) *lab.Lab {
	t.Helper()
	if !lab.Isolate(t) {
		return nil
	}
	return lab.New(t)
}

// fullSuite keeps a test out of the short run, which has little time and only the short kit.
func fullSuite(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("only in 'make test-hosts'")
	}
}
