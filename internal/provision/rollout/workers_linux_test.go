package rollout

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func limits(surge, unavailable string) spec.Bounds {
	return spec.Bounds{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}
}

func TestWorkersReachTheirBoundsAndStayWithin(t *testing.T) {
	for _, c := range []struct {
		bounds       spec.Bounds
		most, fewest int
	}{
		{spec.Bounds{}, 7, 6},
		{limits("0", "0"), 6, 5},
		{limits("0", "2"), 6, 4},
		{limits("2", "1"), 8, 5},
		{limits("40%", "40%"), 9, 4},
		{limits("100%", "0"), 11, 6},
	} {
		t.Run(fmt.Sprint(c.bounds.MaxSurge, c.bounds.MaxUnavailable), func(t *testing.T) {
			w := newWorld(t)
			w.group("w", spec.RoleWorker, 6).RollingUpdate = c.bounds
			w.must(w.run(Options{}))
			w.wantRolled()
			if w.most["w"] != c.most || w.fewest["w"] != c.fewest || w.made != 12 {
				t.Errorf("at most %d machines, at least %d serving and %d made; want %d, %d and 12", w.most["w"], w.fewest["w"], w.made, c.most, c.fewest)
			}
		})
	}
}

func TestOnlyOutdatedMachinesGoAndASecondRunWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 3).Machines.Min = new(int32(1))
	w.group("other", spec.RoleWorker, 1)
	w.machines[0].Outdated, w.machines[2].Outdated = "", ""
	only := Options{Groups: []string{"w"}}

	w.must(w.run(Options{Groups: only.Groups, DryRun: true}))
	if got := w.log.Changes(); len(got) != 1 || got[0].Where != "w-2" || !strings.HasSuffix(got[0].What, "since its image has changed") || w.writes.Load() > 0 {
		t.Errorf("the preview made %d writes and shows %v", w.writes.Load(), got)
	}
	w.must(w.run(only))
	w.writes.Store(0)
	w.must(w.run(only))
	w.wantEvents("grow w to 4", "delete vm2")
	w.wantSettled()
	if w.writes.Load() > 0 || len(w.log.Changes()) > 0 {
		t.Errorf("the second run made %d writes and the changes %v", w.writes.Load(), w.log.Changes())
	}
	wantError(t, w.run(Options{Groups: []string{"x"}}), `no group "x"`, "w, other")
}

func TestP01ABudgetStopsTheUpdateUntilItIsRelaxed(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 2)
	relax := w.guardedPod("w-1")
	wantError(t, w.run(Options{}), "pod default/db is held by the disruption budget default/keep-db", "drainTimeout")
	w.wantEvents("grow w to 3")
	if taints := w.node("w-2").Spec.Taints; !w.node("w-1").Spec.Unschedulable || len(taints) != 1 || taints[0].Effect != corev1.TaintEffectPreferNoSchedule {
		t.Errorf("w-1 is not cordoned, or w-2 has the taints %v", taints)
	}
	stored, err := w.client.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "lazuli-rolling-update", metav1.GetOptions{})
	w.must(err)
	if want := `{"format":1,"sizes":{"w":2},"departures":[{"id":"vm1","name":"w-1","group":"w"}]}`; stored.Data["state.json"] != want {
		t.Errorf("the state is %v, want %s", stored.Data, want)
	}
	if groups, err := Unfinished(t.Context(), w.config); err != nil || !slices.Equal(groups, []string{"w"}) {
		t.Errorf("Unfinished = %v, %v", groups, err)
	}

	relax()
	w.must(w.run(Options{}))
	w.wantEvents("grow w to 3", "delete vm1", "grow w to 3", "delete vm2")
	w.wantRolled()
}

func TestChangingTheSpecBackUndoesAStoppedUpdate(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 2)
	w.guardedPod("w-1")
	wantError(t, w.run(Options{}), "keep-db")
	w.machines[0].Outdated, w.machines[1].Outdated, w.machines[2].Outdated = "", "", "its image has changed"
	w.must(w.run(Options{}))
	w.wantEvents("grow w to 3", "delete vm3")
	w.wantRolled()
}

func TestANewMachineThatNeverJoinsCostsNoOldOne(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 3).RollingUpdate = limits("3", "3")
	w.duds, w.cluster.Spec.Validation.Timeout.Duration = true, 100*time.Millisecond
	wantError(t, w.run(Options{}), "node w-4 of group w has not joined")
	w.wantEvents("grow w to 4")

	// The spec is mended, which makes the dud out of date. It goes first.
	w.duds, w.machines[3].Outdated = false, "its settings have changed"
	w.must(w.run(Options{}))
	w.wantRolled()
	if w.events[2] != "delete vm4" {
		t.Errorf("the dud did not go first: %v", w.events)
	}
}

func TestADeadOldWorkerGoesFirst(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 2)
	w.silence(w.machines[1])
	w.must(w.run(Options{}))
	w.wantEvents("grow w to 3", "delete vm2", "grow w to 3", "delete vm1")
}

func TestTheFailOnOptionsLetItGoOn(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 1)
	w.guardedPod("w-1")
	w.duds, w.cluster.Spec.Validation.Timeout.Duration = true, 100*time.Millisecond
	w.cluster.Spec.RollingUpdate.FailOnValidate, w.cluster.Spec.RollingUpdate.FailOnDrainError = new(false), new(false)
	w.must(w.run(Options{}))
	w.wantEvents("grow w to 2", "delete vm1")
	if output := w.output.String(); !strings.Contains(output, "failOnValidate is false") || !strings.Contains(output, "failOnDrainError is false") {
		t.Errorf("no warnings in\n%s", output)
	}
}

func TestRemoveAndItsReprieve(t *testing.T) {
	w := newWorld(t)
	group := w.group("w", spec.RoleWorker, 3)
	w.guardedPod("w-3")
	group.Machines = &spec.Machines{Min: new(int32(1)), Max: new(int32(1))}
	wantError(t, w.remove(w.machines[1:]...), "keep-db")
	w.wantEvents("delete vm2")
	w.must(w.remove())
	if !w.node("w-3").Spec.Unschedulable {
		t.Error("w-3 was uncordoned while its group is too large")
	}

	group.Machines.Max = new(int32(2))
	w.must(w.remove())
	w.wantSettled()
}

func TestAStateFromANewerLazuliIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 1)
	newer := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: stateName}, Data: map[string]string{stateKey: `{"format":2}`}}
	_, err := w.client.CoreV1().ConfigMaps("kube-system").Create(t.Context(), newer, metav1.CreateOptions{})
	w.must(err)
	wantError(t, w.run(Options{}), "upgrade lazuli")
	w.wantEvents()
}

func TestAWorkerWithAnOlderKubeletIsOutOfDate(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 1)
	w.machines[0].Outdated, w.cluster.Spec.KubernetesVersion = "", "1.34.10"
	w.cluster.Spec.Assets.Overrides = []spec.AssetOverride{{Name: spec.AssetKubelet, URL: "https://example.com/kubelet"}}
	w.must(w.run(Options{}))
	w.wantEvents()

	w.cluster.Spec.Assets.Overrides = nil
	w.must(w.run(Options{}))
	if got := w.log.Changes(); len(got) != 1 || !strings.HasSuffix(got[0].What, "since its kubelet is 1.34.3") {
		t.Errorf("the changes are %v", got)
	}
	w.must(w.run(Options{}))
	w.wantEvents("grow w to 2", "delete vm1")
}

func TestAVersionMayNotLeaveWorkersTooFarBehind(t *testing.T) {
	w := newWorld(t)
	w.group("w", spec.RoleWorker, 1)
	w.cluster.Spec.KubernetesVersion = "1.37.0"
	w.must(CheckVersion(t.Context(), w.config, w.cluster))
	w.cluster.Spec.KubernetesVersion = "1.38.0"
	wantError(t, CheckVersion(t.Context(), w.config, w.cluster), "w-1 runs 1.34.3", "roll the workers first")
}
