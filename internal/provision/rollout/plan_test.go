package rollout

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func TestAGroupsBoundsWinOverTheClustersAndOnlyWorkersHaveAny(t *testing.T) {
	cluster := &spec.Cluster{}
	cluster.Spec.RollingUpdate.Bounds = spec.Bounds{MaxSurge: new(intstr.Parse("25%")), MaxUnavailable: new(intstr.Parse("25%"))}
	for _, c := range []struct {
		group spec.GroupSpec
		size  int
		want  bounds
	}{
		{spec.GroupSpec{Role: spec.RoleWorker}, 10, bounds{3, 2}},
		{spec.GroupSpec{Role: spec.RoleWorker}, 0, bounds{0, 1}},
		{spec.GroupSpec{Role: spec.RoleWorker, RollingUpdate: spec.Bounds{MaxSurge: new(intstr.FromInt(0))}}, 10, bounds{0, 2}},
		{spec.GroupSpec{Role: spec.RoleWorker, RollingUpdate: spec.Bounds{MaxSurge: new(intstr.FromInt(0))}}, 3, bounds{0, 1}},
		{spec.GroupSpec{Role: spec.RoleControlPlane}, 10, bounds{1, 0}},
	} {
		if got := boundsOf(cluster, &spec.Group{GroupSpec: c.group}, c.size); got != c.want {
			t.Errorf("%s group of %d: got %+v, want %+v", c.group.Role, c.size, got, c.want)
		}
	}
}

func TestEachRoleHasItsInterval(t *testing.T) {
	r := &roller{cluster: &spec.Cluster{}}
	r.cluster.Spec.RollingUpdate = spec.RollingUpdate{
		BastionInterval: &metav1.Duration{Duration: 1}, ControlPlaneInterval: &metav1.Duration{Duration: 2}, WorkerInterval: &metav1.Duration{Duration: 3},
	}
	for role, want := range map[spec.Role]time.Duration{spec.RoleBastion: 1, spec.RoleControlPlane: 2, spec.RoleWorker: 3} {
		g := &groupRoll{roller: r, group: &spec.Group{GroupSpec: spec.GroupSpec{Role: role}}}
		if got := g.interval(); got != want {
			t.Errorf("%s: got %v, want %v", role, got, want)
		}
	}
}

func TestTheStoredFormat(t *testing.T) {
	s := state{Format: stateFormat, Sizes: map[string]int{"cp": 3}, Forced: map[string][]string{}}
	machine := Machine{ID: "abc", Name: "cp-1", Group: "cp", Address: "10.0.0.4"}
	s.force([]*spec.Group{{Name: "cp"}}, []Machine{machine})
	s.setDeparture(machine, true)
	want := `{"format":1,"sizes":{"cp":3},"forced":{"cp":["ba7816bf8f01cfea"]},"departures":[{"id":"abc","name":"cp-1","group":"cp","address":"10.0.0.4","drained":true}]}`
	if got := s.text(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
