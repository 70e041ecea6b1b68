package listed

import (
	"fmt"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// chooseFounder returns the host of a role that starts the cluster, or etcd, or nil if that has been done.
func chooseFounder(all seats, role spec.Role, founded bool) (*seat, error) {
	candidates := all.listed().of(role)
	if len(candidates) == 0 || len(all.of(role).joined()) > 0 {
		return nil, nil
	}
	if founded {
		return nil, fmt.Errorf("the cluster was started, but none of its %s hosts is part of it any more, so its data is not there; "+
			"bring one back, or run `lazuli cluster delete` and start anew", role)
	}
	// An interrupted start may have written data.
	for _, candidate := range candidates {
		if member := candidate.machine.Member; member.Stage == bootstrap.Joining && member.Founder {
			return candidate, nil
		}
	}
	return candidates[0], nil
}

// behind returns the members that have yet to reach a release, or an error if they cannot go there, or may not.
func behind(members seats, version string, mayUpgrade bool) (seats, error) {
	late := members.where(func(s *seat) bool {
		return s.machine.Member.Version != version || s.machine.Member.Kubelet != version || s.machine.Member.Upgrading != ""
	})
	for _, s := range late {
		member := s.machine.Member
		if err := bootstrap.CheckStep(member.Reached(), version); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		if err := bootstrap.CheckStep(member.Kubelet, version); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	if len(late) > 0 && !mayUpgrade {
		return nil, fmt.Errorf("spec.kubernetesVersion is %s, and %s is at %s; run `lazuli cluster upgrade`, which drains each node in turn",
			version, late[0].Name, late[0].machine.Member.Kubelet)
	}
	return late, nil
}

// goesFirst reports whether a leaving host must go before others join: it serves nothing, or stands in the way of a listed one.
func goesFirst(leaving *seat, listed seats) bool {
	return !leaving.inCluster() || slices.ContainsFunc(listed, func(s *seat) bool { return s.Name == leaving.Name || s.Address == leaving.Address })
}
