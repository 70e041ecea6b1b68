// Package health says whether a cluster has the nodes and system pods that its spec leads one to expect.
package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	lookTimeout = 30 * time.Second
	// newsInterval keeps a changing list of problems from filling the screen.
	newsInterval = 10 * time.Second
	newsLines    = 5
	errorLines   = 20
)

// ErrUnhealthy is in the error of a Wait that has timed out.
var ErrUnhealthy = errors.New("the cluster is not healthy")

// Expected is what a healthy cluster has.
type Expected struct {
	Cluster *spec.Cluster
	// Machines are those that count. Any other Node, and the pods on it, may be in any state.
	Machines []Machine
	// Minimum is the fewest machines, by group.
	Minimum map[string]int
}

// Machine is a host or a VM. Those of control planes and workers must be Nodes.
type Machine struct {
	Name, Group string
	Role        spec.Role
}

// Problem is one thing that is missing.
type Problem struct {
	Subject string `json:"subject"`
	Message string `json:"message"`
	// Machine names the machine that this keeps from doing its job, if it does.
	Machine string `json:"machine,omitempty"`
}

func (p Problem) String() string { return p.Subject + " " + p.Message }

// Report is what one look found.
type Report struct {
	Problems []Problem `json:"problems"`
}

// Healthy reports whether nothing is missing.
func (r Report) Healthy() bool { return len(r.Problems) == 0 }

func (r Report) lines(most int) string {
	var text strings.Builder
	for _, problem := range r.Problems[:min(most, len(r.Problems))] {
		fmt.Fprintf(&text, "\n  %s", report.Printable(problem.String()))
	}
	if more := len(r.Problems) - most; more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	return text.String()
}

// Check looks once. An API server that does not answer is a problem; one that refuses the credentials is an error.
func Check(ctx context.Context, client kubernetes.Interface, expected Expected) (Report, error) {
	limited, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	seen, err := gather(limited, client)
	switch {
	case ctx.Err() != nil:
		return Report{}, context.Cause(ctx)
	case apierrors.IsUnauthorized(err):
		return Report{}, fmt.Errorf("the API server refuses Lazuli's certificate; check this machine's clock, and that the state is this cluster's: %w", err)
	case err != nil:
		return Report{Problems: append(judgeGroups(expected), Problem{Subject: "the API server", Message: "does not answer: " + err.Error()})}, nil
	}
	return Report{Problems: judge(expected, seen)}, nil
}

// Wait looks until the cluster is healthy as many times in a row as the settings ask. At their time-out
// it returns the last problems, and ErrUnhealthy. A run of healthy looks is not cut short.
func Wait(ctx context.Context, client kubernetes.Interface, expect func(context.Context) (Expected, error), settings spec.Validation, log *report.Log) (Report, error) {
	deadline := time.Now().Add(settings.Timeout.Duration)
	var told Report
	var toldAt time.Time
	for healthy := int32(0); ; {
		found, err := look(ctx, client, expect)
		if err != nil {
			return told, err
		}
		switch healthy++; {
		case found.Healthy() && healthy >= settings.Count:
			return found, nil
		case found.Healthy():
		case !time.Now().Before(deadline):
			return found, fmt.Errorf("%w after %s; see to this, or raise validation.timeout:%s", ErrUnhealthy, settings.Timeout.Duration, found.lines(errorLines))
		default:
			healthy = 0
			if time.Since(toldAt) >= newsInterval && !slices.Equal(found.Problems, told.Problems) {
				told, toldAt = found, time.Now()
				log.Step("cluster", "waiting, since%s", found.lines(newsLines))
			}
		}
		select {
		case <-ctx.Done():
			return found, fmt.Errorf("waiting for a healthy cluster: %w%s", context.Cause(ctx), found.lines(errorLines))
		case <-time.After(settings.PollInterval.Duration):
		}
	}
}

func look(ctx context.Context, client kubernetes.Interface, expect func(context.Context) (Expected, error)) (Report, error) {
	expected, err := expect(ctx)
	if err != nil {
		return Report{Problems: []Problem{{Subject: "the machines", Message: "cannot be listed: " + err.Error()}}}, context.Cause(ctx)
	}
	return Check(ctx, client, expected)
}
