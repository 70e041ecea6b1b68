package testbed

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
)

// Shared is the control plane of one package's tests. It starts on first use, so listing tests
// costs nothing and a test that calls Isolate gets one inside its namespace.
type Shared struct {
	start        sync.Once
	controlPlane *ControlPlane
	err          error
}

// Run runs the tests, stops the control plane and returns the exit code. Call it from TestMain.
func (s *Shared) Run(m *testing.M) int {
	code := m.Run()
	if s.controlPlane == nil {
		return code
	}
	if err := s.controlPlane.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, "stopping the control plane:", err)
		return 1
	}
	return code
}

// NewFixture is ControlPlane.NewFixture on the shared control plane.
func (s *Shared) NewFixture(tb testing.TB, options Options) *Fixture {
	tb.Helper()
	return s.ControlPlane(tb).NewFixture(tb, options)
}

// ControlPlane returns it for a test that needs no simulator. That test removes what it makes.
func (s *Shared) ControlPlane(tb testing.TB) *ControlPlane {
	tb.Helper()
	s.start.Do(func() { s.controlPlane, s.err = StartControlPlane(context.Background()) })
	if s.err != nil {
		tb.Fatal(s.err)
	}
	return s.controlPlane
}
