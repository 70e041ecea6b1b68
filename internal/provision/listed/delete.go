package listed

import (
	"context"
	"fmt"

	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
)

// Delete resets every host of the cluster. Unless told to skip them, it changes nothing while any does not answer.
func Delete(ctx context.Context, r *run.Run, skipUnreachable bool) error {
	const advice = "%w\nNo host has been changed; --skip-unreachable leaves out those that do not answer, or show another key"
	s, err := open(ctx, r, skipUnreachable)
	if isWrongKey(err) {
		return fmt.Errorf(advice, err)
	} else if err != nil {
		return err
	}
	defer s.Close()
	for _, target := range s.seats {
		if skipUnreachable && (ssh.IsUnreachable(target.fault) || isWrongKey(target.fault)) {
			s.Log.Warn(target.Name, "it is left out, so it is not reset and keeps the cluster's credentials")
			target.fault = nil
		}
	}
	if err := s.seats.faults(); err != nil {
		return fmt.Errorf(advice, err)
	}
	if s.Cluster.Spec.CloudProvider != nil {
		s.Log.Warn("azure", "what the controller made stays; delete LoadBalancer Services first")
	}
	return together(s.seats.where(s.owns), func(target *seat) error {
		if err := s.each(ctx, seats{target}, reset); err != nil {
			return err
		}
		return s.forget(ctx, target, false)
	})
}
