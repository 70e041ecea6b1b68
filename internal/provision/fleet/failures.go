package fleet

import (
	"errors"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

// ErrNotTried is the failure of each host that a step in order did not come to.
var ErrNotTried = errors.New("not tried, since a host before it failed")

// Failure is why a step did not succeed on one host.
type Failure struct {
	Host string
	Err  error
}

// Failures is those of one step, in the order of its hosts.
type Failures []Failure //nolint:errname // it reads better as a plural

// Error starts a line for each host, and indents what the host printed.
func (f Failures) Error() string {
	lines := make([]string, len(f))
	for i, failure := range f {
		lines[i] = failure.Host + ": " + strings.ReplaceAll(report.Printable(failure.Err.Error()), "\n", "\n    ")
	}
	return strings.Join(lines, "\n")
}

// Unwrap lets errors.Is and errors.As see each host's error.
func (f Failures) Unwrap() []error {
	errs := make([]error, len(f))
	for i, failure := range f {
		errs[i] = failure.Err
	}
	return errs
}
