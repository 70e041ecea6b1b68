package rollout

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// No cloud controller manager runs here, so a Node that goes was removed by the update.
func TestP02AWholeClusterFromOutsideItsNetwork(t *testing.T) {
	w := newWorld(t)
	w.outside = true
	w.group("w", spec.RoleWorker, 1)
	w.group("cp", spec.RoleControlPlane, 3)
	w.group("b", spec.RoleBastion, 1)
	w.pod(metav1.ObjectMeta{Namespace: "default", Name: "controller"}, "cp-1")
	w.cluster.Spec.KubernetesVersion = "1.35.0"
	wantError(t, w.run(Options{Groups: []string{"w"}}), "roll the control planes first")

	w.must(w.run(Options{}))
	w.wantEvents("grow b to 2", "delete vm5",
		"grow cp to 4", "delete vm2", "grow cp to 4", "delete vm3", "grow cp to 4", "delete vm4",
		"grow w to 2", "delete vm1")
	w.wantRolled()
	if pods, err := w.client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{}); err != nil || len(pods.Items) > 0 || w.fewest["cp"] != 3 {
		t.Errorf("%d pods were not evicted (%v), and %d control planes served", len(pods.Items), err, w.fewest["cp"])
	}
}

func TestNoSettingRemovesAControlPlaneBeforeItsSuccessorVotes(t *testing.T) {
	w := newWorld(t)
	w.group("cp", spec.RoleControlPlane, 1)
	w.duds, w.cluster.Spec.Validation.Timeout.Duration = true, 100*time.Millisecond
	w.cluster.Spec.RollingUpdate.FailOnValidate = new(false)
	wantError(t, w.run(Options{}), "etcd has no working member on cp-2")
	w.wantEvents("grow cp to 2")
}

func TestADeadControlPlaneGoesBeforeAnyIsMade(t *testing.T) {
	w := newWorld(t)
	w.group("cp", spec.RoleControlPlane, 3)
	w.machines[0].Outdated, w.machines[1].Outdated = "", ""
	w.silence(w.machines[2])
	w.must(w.run(Options{}))
	w.wantEvents("delete vm3", "grow cp to 3")
	w.wantRolled()
}

func TestRemoveKeepsTheQuorumAndForgetsLostMembers(t *testing.T) {
	w := newWorld(t)
	w.group("cp", spec.RoleControlPlane, 3)
	w.silence(w.machines[2])
	wantError(t, w.remove(w.machines[0]), "no quorum without cp-1")
	if w.node("cp-1").Spec.Unschedulable {
		t.Error("cp-1 was cordoned for a removal that is refused")
	}

	w.machines = w.machines[:2]
	w.must(w.remove())
	if members := w.members(); len(members) != 2 || len(members.Unhealthy()) > 0 {
		t.Errorf("etcd has %v", members)
	}
}

func TestRemoveControlPlanesWhoseGroupHasLeftTheSpec(t *testing.T) {
	w := newWorld(t)
	w.outside = true
	w.group("cp", spec.RoleControlPlane, 3).Machines.Min = new(int32(1))
	w.machines[1].Group, w.machines[2].Group = "former", "former"
	w.must(w.remove(slices.Clone(w.machines[1:])...))
	w.wantEvents("delete vm2", "delete vm3")
	w.wantSettled()
}

func TestRemoveWaitsForTheSuccessorsVotes(t *testing.T) {
	w := newWorld(t)
	w.group("cp", spec.RoleControlPlane, 3)
	w.duds, w.cluster.Spec.Validation.Timeout.Duration = true, 100*time.Millisecond
	w.must(w.Grow(t.Context(), "cp", 4, nil))
	wantError(t, w.remove(w.machines[0]), "etcd has no working member on cp-4")
	w.wantEvents("grow cp to 4")

	w.must(w.remove(w.machines[3]))
	w.wantSettled()
}
