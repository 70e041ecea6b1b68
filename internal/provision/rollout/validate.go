package rollout

import (
	"context"
	"errors"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/health"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// looksPerListing spares the cloud's rate limits.
const looksPerListing = 10

func (r *roller) expected(machines []Machine, except map[string]bool) health.Expected {
	expected := health.Expected{Cluster: r.cluster}
	for _, m := range machines {
		if !m.Deleting && !except[m.Name] {
			expected.Machines = append(expected.Machines, health.Machine{Name: m.Name, Group: m.Group, Role: roleOf(r.cluster, m)})
		}
	}
	return expected
}

// broken names the out-of-date machines that do not work. Their replacement is the cure, so nothing waits for them.
func (r *roller) broken(ctx context.Context, machines []Machine) (map[string]bool, error) {
	found, err := health.Check(ctx, r.client, r.expected(r.state.outdated(machines), nil))
	broken := map[string]bool{}
	for _, problem := range found.Problems {
		if problem.Machine != "" {
			broken[problem.Machine] = true
		}
	}
	return broken, err
}

// validate waits for a healthy cluster, and returns the machines that it was judged with.
func (r *roller) validate(ctx context.Context, group *spec.Group, broken map[string]bool) ([]Machine, error) {
	machines, err := r.machines(ctx)
	if err != nil || group.Role == spec.RoleBastion {
		return machines, err
	}
	looks := 0
	expect := func(ctx context.Context) (health.Expected, error) {
		if looks++; looks%looksPerListing == 0 {
			listed, err := r.cloud.Machines(ctx)
			if err != nil {
				return health.Expected{}, err
			}
			machines = listed
		}
		return r.expected(machines, broken), nil
	}
	r.log.Step(whereCluster, "validating")
	_, err = health.Wait(ctx, r.client, expect, r.cluster.Spec.Validation, r.log)
	if errors.Is(err, health.ErrUnhealthy) && !*r.cluster.Spec.RollingUpdate.FailOnValidate {
		r.log.Warn(whereCluster, "going on, as rollingUpdate.failOnValidate is false: %v", err)
		err = nil
	}
	if err == nil && group.Role == spec.RoleControlPlane {
		err = r.awaitMembers(ctx, machines, broken)
	}
	return machines, err
}

// await repeats a check until it passes, for as long as validation may take.
func (r *roller) await(ctx context.Context, check func() error) error {
	settings := r.cluster.Spec.Validation
	deadline := time.Now().Add(settings.Timeout.Duration)
	for told := false; ; told = true {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if !told && ctx.Err() == nil {
			r.log.Step(whereCluster, "waiting, since %v", err)
		}
		if stopped := pause(ctx, settings.PollInterval.Duration); stopped != nil {
			return errors.Join(err, stopped)
		}
	}
}
