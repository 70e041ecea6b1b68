package rollout

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// interruptEverywhere kills a run after each of its changes in turn, before it hears the answer, and checks the next run.
func interruptEverywhere(t *testing.T, options Options, build func(*world), most, fewest int) {
	t.Helper()
	for last, reached := int32(1), true; reached && !t.Failed(); last++ {
		reached = false
		t.Run(fmt.Sprint("after change ", last), func(t *testing.T) {
			w := newWorld(t)
			build(w)
			size := len(w.machines)
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			var steps atomic.Int32
			w.step = func() error {
				if steps.Add(1) >= 2*last {
					kill()
				}
				return ctx.Err()
			}
			err := Run(ctx, w, w.config, w.cluster, w.options(options))
			reached, w.step = ctx.Err() != nil, func() error { return nil }
			if (err != nil) != reached || !reached && last < 10 {
				t.Fatalf("interrupted: %v, after %d steps, with the error %v", reached, steps.Load(), err)
			}
			// Once the state is deleted, a run with Force is a new one.
			if _, err := w.client.CoreV1().ConfigMaps("kube-system").Get(t.Context(), stateName, metav1.GetOptions{}); err == nil {
				w.must(w.run(options))
			}
			w.wantRolled()
			if w.made != 2*size || len(w.machines) != size || w.most["g"] > most || w.fewest["g"] < fewest {
				t.Errorf("%d made, %d left, at most %d, at least %d serving: %v", w.made, len(w.machines), w.most["g"], w.fewest["g"], w.events)
			}
		})
	}
}

func TestForcedWorkersResume(t *testing.T) {
	interruptEverywhere(t, Options{Force: true}, func(w *world) {
		// Only the stored size tells the surge from an autoscaler's machines.
		group := w.group("g", spec.RoleWorker, 3)
		group.RollingUpdate, group.Machines = limits("1", "1"), &spec.Machines{Min: new(int32(1)), Max: new(int32(9))}
		for i := range w.machines {
			w.machines[i].Outdated = ""
		}
		w.pod(metav1.ObjectMeta{Namespace: "default", Name: "web"}, "g-1")
	}, 4, 2)
}

func TestWorkersWithoutSurgeResume(t *testing.T) {
	interruptEverywhere(t, Options{}, func(w *world) {
		group := w.group("g", spec.RoleWorker, 2)
		group.RollingUpdate, group.Machines.Min = limits("0", "1"), new(int32(0))
	}, 2, 1)
}

func TestAControlPlaneResumes(t *testing.T) {
	interruptEverywhere(t, Options{}, func(w *world) { w.group("g", spec.RoleControlPlane, 1) }, 2, 1)
}
