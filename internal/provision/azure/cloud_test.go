package azure

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

func (r *rig) machines() map[string]rollout.Machine {
	r.t.Helper()
	byName := map[string]rollout.Machine{}
	r.withCloud(func(ctx context.Context, cloud *Cloud) {
		machines, err := cloud.Machines(ctx)
		must(r.t, err)
		for _, m := range machines {
			byName[m.Name] = m
		}
	})
	return byName
}

func (r *rig) wantOutdated(want ...string) {
	r.t.Helper()
	var got []string
	for name, m := range r.machines() {
		if m.Outdated != "" {
			got = append(got, name)
		}
	}
	wantEqual(r.t, "out-of-date machines", sorted(got), want)
}

func TestAChangedModelOnlyMarksMachines(t *testing.T) {
	r := newRig(t)
	r.apply()
	before := r.machines()

	// An autoscaler adds an instance of the old model just before the new one is written.
	r.Azure.Inject(azsim.Fault{Kind: azsim.WriteCall, Type: azsim.ScaleSets, Times: 1, Effect: azsim.AnotherWriter(func() {
		if err := r.scale(3); err != nil {
			t.Error(err)
		}
	})})
	workers := r.group("workers")
	workers.UserData[0].Content.Inline, workers.DataDisks = "echo goodbye", []spec.Disk{{SizeGiB: 8}}
	r.spec.Group("workers").Node.Kubelet.ACRLogin = new(true)
	r.apply()
	wantEqual(t, "deletions and writes to machines", len(r.Azure.Calls().Deletes())+len(r.Azure.Calls().Of(azsim.VMs, azsim.ScaleSetVMs).Writes()), 0)
	err := r.scale(4)
	must(t, err)
	r.wantSettled()
	r.wantOutdated("shop-workers-000000", "shop-workers-000001", "shop-workers-000002")
	wantEqual(t, "a worker's ID", r.machines()["shop-workers-000000"].ID, before["shop-workers-000000"].ID)
	if newest := r.machine("shop-workers-000003"); !bytes.Contains(newest.CustomData, []byte("goodbye")) || len(newest.DataDisks) != 1 || len(r.bundle().Groups[1].CloudConfig) == 0 {
		t.Error("a new instance lacks its user data, disk or login")
	}

	workers.UserData[0].Content.Inline, workers.DataDisks = "echo hello", nil
	r.spec.Group("workers").Node.Kubelet.ACRLogin = nil
	r.group("jump").Size = "Standard_D4s_v5"
	r.apply()
	r.wantOutdated("shop-jump-0", "shop-workers-000003")
	r.wantSettled()

	workers.Spot = nil
	r.wantError(r.tryApply(), "spot setting", "new name")
	r.wantNoWrites()
}

func (r *rig) scale(capacity int64) error {
	return azsim.Edit(r.Azure, azsim.IDIn("shop", azsim.ScaleSets, "shop-workers"), func(set *armcompute.VirtualMachineScaleSet) { set.SKU.Capacity = &capacity })
}

func TestReplacingMachines(t *testing.T) {
	r := newRig(t)
	r.apply()
	r.spec.Spec.KubernetesVersion = "1.34.4"
	r.apply()
	old, worker := r.machines()["shop-control-1"], r.machines()["shop-workers-000000"]
	wantEqual(t, "addresses", []string{old.Address, worker.Address, r.machines()["shop-jump-0"].Address}, []string{r.machine(old.Name).IPv4.String(), "", ""})
	behindAPI := func() (count []int) {
		for _, frontend := range r.Azure.Forwarding().Frontends {
			count = append(count, len(frontend.Rules[0].Backends))
		}
		return count
	}

	r.withCloud(func(ctx context.Context, cloud *Cloud) {
		for range 2 {
			must(t, cloud.Grow(ctx, "control", 4, []rollout.Machine{old}))
			must(t, cloud.Grow(ctx, "workers", 6, nil))
			must(t, cloud.Grow(ctx, "workers", 1, nil))
			must(t, cloud.Withdraw(ctx, old))
			must(t, cloud.Withdraw(ctx, worker))
		}
		wantEqual(t, "writes: an interface, a VM, the scale set and the withdrawal", len(r.Azure.Calls().Writes()), 4)
		expected, err := cloud.Expected(ctx)
		must(t, err)
		wantEqual(t, "expected machines", len(expected.Machines), 11)
		wantEqual(t, "minimum", expected.Minimum, map[string]int{"control": 3, "workers": 2, "jump": 1})
	})
	wantEqual(t, "the successor's zone", r.machine("shop-control-3").Zone, r.machine(old.Name).Zone)
	r.wantOutdated("shop-control-0", "shop-control-1", "shop-control-2", "shop-workers-000000", "shop-workers-000001")
	must(t, r.command(t.Context(), false, provision))
	r.wantNoWrites()
	wantEqual(t, "control planes behind each load balancer", behindAPI(), []int{3, 3})

	r.withCloud(func(ctx context.Context, cloud *Cloud) {
		for range 2 {
			must(t, cloud.Delete(ctx, old))
			must(t, cloud.Withdraw(ctx, old))
			must(t, cloud.Delete(ctx, worker))
		}
	})
	wantEqual(t, "disks", len(r.Azure.List(azsim.Disks)), 7)
	wantEqual(t, "workers", len(r.machineNames("shop-workers")), 5)
	r.wantSettled()

	// One that is destroyed comes back under its own name, not the first free one.
	must(t, r.Azure.DeleteNode("shop-control-3"))
	r.apply()
	wantEqual(t, "control planes", r.machineNames("shop-control"), []string{"shop-control-0", "shop-control-2", "shop-control-3"})

	r.withCloud(func(ctx context.Context, cloud *Cloud) {
		must(t, cloud.Grow(ctx, "control", 4, nil))
		r.Azure.ResetCalls()
		must(t, cloud.Withdraw(ctx, old))
		must(t, cloud.Delete(ctx, old))
	})
	r.wantNoWrites()
	wantEqual(t, "control planes behind each load balancer, with a namesake of the old one", behindAPI(), []int{4, 4})
}

func TestShrinkingDrainsFirst(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.apply()
	r.RegisterNodes(testbed.NodeOptions{}, r.machine("shop-workers-000000").Node, r.machine("shop-workers-000001").Node)
	labels := map[string]string{"app": "db"}
	pods, budgets := r.Client.CoreV1().Pods("default"), r.Client.PolicyV1().PodDisruptionBudgets("default")
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "db", Labels: labels, OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "1", Controller: new(true)}}},
		Spec:       corev1.PodSpec{NodeName: "shop-workers-000001", TerminationGracePeriodSeconds: new(int64(0)), Containers: []corev1.Container{{Name: "db", Image: "db"}}},
	}, metav1.CreateOptions{})
	must(t, err)
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	must(t, err)
	_, err = budgets.Create(t.Context(), &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels}, MinAvailable: new(intstr.FromInt32(1)),
	}}, metav1.CreateOptions{})
	must(t, err)

	r.resize("workers", 1, 1)
	r.spec.Spec.RollingUpdate.DrainTimeout.Duration = time.Second
	if changes := r.preview((*session).apply); !slices.Contains(changes, "remove this machine of group workers") {
		t.Errorf("the preview lacks the removal: %q", changes)
	}
	r.wantError(r.tryApply(), "default/db")
	wantEqual(t, "workers while the budget holds", len(r.machineNames("shop-workers")), 2)

	must(t, budgets.Delete(t.Context(), "db", metav1.DeleteOptions{}))
	r.spec.Spec.RollingUpdate.DrainTimeout.Duration = time.Minute
	r.apply()
	wantEqual(t, "workers", r.machineNames("shop-workers"), []string{"shop-workers-000000"})
	r.wantSettled()

	// No kubelet runs here, so the cluster is never healthy.
	r.spec.Spec.InstanceGroups = r.spec.Spec.InstanceGroups[:1]
	r.spec.Spec.Validation.Timeout.Duration = time.Second
	r.wantError(r.tryApply(), "those that stay are healthy")
	wantEqual(t, "deletions", len(r.Azure.Calls().Deletes()), 0)
	r.spec.Spec.RollingUpdate.FailOnValidate = new(false)
	r.apply()
	wantEqual(t, "machines", r.machineNames(""), []string{"shop-control-0"})
	var counts []int
	for _, kind := range []azsim.Type{azsim.ScaleSets, azsim.NICs, azsim.ApplicationSecurityGroups, azsim.PublicIPs} {
		counts = append(counts, len(r.Azure.List(kind)))
	}
	wantEqual(t, "scale sets, interfaces, application security groups and public IPs", counts, []int{0, 1, 1, 2})
}
