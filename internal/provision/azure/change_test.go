package azure

import (
	"context"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func TestAVersionIsJudgedByWhatRunsAndARefusedSpecIsNotStored(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.apply()
	node, err := r.Client.CoreV1().Nodes().Get(t.Context(), "shop-control-0", metav1.GetOptions{})
	must(t, err)
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	_, err = r.Client.CoreV1().Nodes().UpdateStatus(t.Context(), node, metav1.UpdateOptions{})
	must(t, err)

	r.spec.Spec.KubernetesVersion = "1.35.99"
	r.apply()
	stored := r.record().Cluster
	wantEqual(t, "the stored version", stored.Spec.KubernetesVersion, r.spec.Spec.KubernetesVersion)
	for version, want := range map[string]string{"1.36.0": "a release of 1.35 first", "1.34.2": "cannot go back"} {
		r.spec.Spec.KubernetesVersion = version
		r.wantError(r.command(t.Context(), true, (*session).apply), want)
		r.wantError(r.tryApply(), want)
		r.wantNoWrites()
	}
	r.spec.Spec.KubernetesVersion, r.group("workers").Subnet = "1.34.3", "more"
	r.spec.Spec.Azure.Network.Subnets = []spec.Subnet{{Name: "more", CIDR: "10.0.200.0/24"}}
	r.group("control").Subnet, r.group("jump").Subnet = "more", "more"
	r.wantError(r.tryApply(), "keep that subnet")
	wantEqual(t, "the stored spec", r.record().Cluster, stored)

	// No machine has reached the mistyped version.
	r.spec = stored
	r.spec.Spec.KubernetesVersion = "1.34.3"
	r.apply()
	r.wantOutdated()
}

func TestTheProbeSuitsEveryControlPlane(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	wantProbes := func(want armnetwork.ProbeProtocol) {
		t.Helper()
		must(t, r.command(t.Context(), false, provision))
		for _, id := range []string{r.layout().internalBalancerID(), r.layout().publicBalancerID()} {
			wantEqual(t, "the probe of "+arm.Name(id), *read[armnetwork.LoadBalancer](r, id).Properties.Probes[0].Properties.Protocol, want)
		}
	}
	r.spec.Spec.APIServer.ExtraArgs = []spec.Arg{{Name: "tls-min-version", Value: "VersionTLS13"}}
	wantProbes(armnetwork.ProbeProtocolTCP)

	// The control plane that runs still has the old setting.
	r.spec.Spec.APIServer.ExtraArgs = nil
	wantProbes(armnetwork.ProbeProtocolTCP)

	old := r.machines()["shop-control-0"]
	r.withCloud(func(ctx context.Context, cloud *Cloud) {
		must(t, cloud.Grow(ctx, "control", 2, nil))
		must(t, cloud.Delete(ctx, old))
	})
	wantProbes(armnetwork.ProbeProtocolHTTPS)

	r.spec.Spec.Patches = []spec.Patch{{Target: spec.TargetAPIServer, Patch: spec.Source{Inline: "spec: {containers: [{name: kube-apiserver, args: [--anonymous-auth=false]}]}"}}}
	wantProbes(armnetwork.ProbeProtocolTCP)
}

func TestAGroupDoesNotGoWithAMachineThatWasNotDrained(t *testing.T) {
	r := newRig(t)
	r.resize("control", 1, 1)
	r.resize("workers", 1, 2) // With more, the other writer would race with the other deletes.
	r.apply()
	r.spec.Spec.InstanceGroups = r.spec.Spec.InstanceGroups[:1]
	r.spec.Spec.Validation.Timeout.Duration, r.spec.Spec.RollingUpdate.FailOnValidate = time.Second, new(false)
	r.Azure.Inject(azsim.Fault{Kind: azsim.WriteCall, Type: azsim.ScaleSetVMs, Times: 1, Effect: azsim.AnotherWriter(func() {
		if err := r.scale(2); err != nil {
			t.Error(err)
		}
	})})
	r.wantError(r.tryApply(), "group workers gained shop-workers-000001")
	wantEqual(t, "workers", r.machineNames("shop-workers"), []string{"shop-workers-000001"})
	r.apply()
	wantEqual(t, "scale sets", len(r.Azure.List(azsim.ScaleSets)), 0)
}

func TestDisksThatNeedMoreOfAMachine(t *testing.T) {
	l := testLayout(t)
	control, workers := l.cluster.Group("control"), l.cluster.Group("workers")
	plain, err := l.planScaleSet(nil, workers, "f", 1)
	must(t, err)
	disks := []spec.Disk{{SizeGiB: 8, Type: "UltraSSD_LRS"}, {SizeGiB: 8, Type: "PremiumV2_LRS"}, {SizeGiB: 8, Type: "Premium_LRS"}}
	control.Machines.DataDisks, workers.Machines.DataDisks = disks, disks
	vm, err := l.newVM(control, "vm", "1")
	must(t, err)
	set, err := l.planScaleSet(nil, workers, "f", 1)
	must(t, err)

	ultra := &armcompute.AdditionalCapabilities{UltraSSDEnabled: new(true)}
	wantEqual(t, "the VM's capabilities", vm.Properties.AdditionalCapabilities, ultra)
	wantEqual(t, "the scale set's capabilities", set.Properties.AdditionalCapabilities, ultra)
	for lun, want := range []armcompute.CachingTypes{armcompute.CachingTypesNone, armcompute.CachingTypesNone, ""} {
		wantEqual(t, "the VM's "+disks[lun].Type, arm.Value(vm.Properties.StorageProfile.DataDisks[lun].Caching), want)
		wantEqual(t, "the scale set's "+disks[lun].Type, arm.Value(set.Properties.VirtualMachineProfile.StorageProfile.DataDisks[lun].Caching), want)
	}
	wantEqual(t, "what a scale set cannot gain", fixedChange(plain, set), "the support for Ultra disks")
}
