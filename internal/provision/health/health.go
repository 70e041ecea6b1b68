// Package health says whether a cluster has the nodes and system pods that its spec leads one to expect.
package health

import (
	"context"
	"errors"

	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Expected is what a healthy cluster has.
type Expected struct {
	Cluster  *spec.Cluster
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
}

// Report is what one look found.
type Report struct {
	Problems []Problem `json:"problems"`
}

// Check looks once.
func Check(context.Context, kubernetes.Interface, Expected) (Report, error) {
	return Report{}, errors.ErrUnsupported
}

// Wait looks until the cluster is healthy.
func Wait(context.Context, kubernetes.Interface, func(context.Context) (Expected, error), spec.Validation, *report.Log) (Report, error) {
	return Report{}, errors.ErrUnsupported
}
