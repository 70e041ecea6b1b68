//go:build hosts && linux

package hosts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab/azurelab"
)

// TestAzureClusterLife follows a public cluster from its spec to its deletion, in a resource group that others use too.
func TestAzureClusterLife(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	workers := azurelab.Group("workers", spec.RoleWorker, 1)
	workers.Machines.Max = new(int32(3))
	workers.Machines.DataDisks = []spec.Disk{{SizeGiB: 4}}
	workers.Node.Volumes = []spec.Volume{{Path: "/data", Device: "/dev/disk/azure/scsi1/lun0"}}
	r := newAzureRig(t, l, azurelab.Group("control", spec.RoleControlPlane, 1), workers)
	r.cluster.Spec.Spec.Azure.ResourceGroup = azsim.Group
	l.Must(r.cloud.AddCluster(azsim.Cluster{}))
	_, err := r.cloud.AddVM(azsim.VM{Name: "stranger", PublicIP: true})
	l.Must(err)
	before := r.resources()

	r.create()
	wantPrinted(t, r.cloud.Host(r.machines("workers")[0].Name), "findmnt --noheadings --output FSTYPE /data", "ext4")
	url := r.exposeWorkload("web")
	r.growUnderTraffic(url)
	r.reachAcrossNodes()
	r.autoscale()
	r.rollWorkers(url)

	r.cloud.ResetCalls()
	r.deleteAll(before, 1)
	for _, write := range r.cloud.Calls().Writes() {
		if strings.Contains(strings.ToLower(before), strings.ToLower(`"id": "`+write.Path+`"`)) {
			t.Errorf("what was there before the cluster was written to: %s", write)
		}
	}
}

// exposeWorkload returns the URL at which the controller has put a Service.
func (r *azureRig) exposeWorkload(name string) (url string) {
	r.Must(r.admin.Apply(r.t.Context(), lab.Workload(name, 2, corev1.ServiceTypeLoadBalancer)))
	r.Eventually("the Service to answer at its address", func(ctx context.Context) error {
		service, err := r.admin.CoreV1().Services("default").Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if len(service.Status.LoadBalancer.Ingress) == 0 {
			return errors.New("it has no address")
		}
		url = "http://" + service.Status.LoadBalancer.Ingress[0].IP
		_, err = lab.Get(ctx, url)
		return err
	})
	return url
}

// growUnderTraffic applies the spec unchanged, then with a larger group. What the controller added has to outlast both.
func (r *azureRig) growUnderTraffic(url string) {
	before := r.addedByController()
	stop := lab.SendTraffic(r.t.Context(), url)
	r.applyWritesNothing()
	r.cluster.Spec.Group("workers").Machines.Min = new(int32(2))
	r.cluster.Run("apply", "--yes")
	r.wantNoFailure("two applies", stop())

	r.Must(r.nodesMatchMachines(r.t.Context()))
	after, workers := r.addedByController(), r.machines("workers")
	for _, item := range before {
		if !slices.Contains(after, item) {
			r.t.Errorf("the %s is gone", item)
		}
	}
	if len(workers) != 2 {
		r.t.Fatalf("there are %d workers, want 2", len(workers))
	}
	r.Eventually("the new worker to be a backend", func(context.Context) error {
		if added := r.addedByController(); !slices.Contains(added, "backend "+workers[1].IPv4.String()) {
			return fmt.Errorf("there is only %q", added)
		}
		return nil
	})
}

// addedByController lists the routes, and the backends that the security group lets port 80 reach.
func (r *azureRig) addedByController() (items []string) {
	forwarding := r.cloud.Forwarding()
	for _, route := range forwarding.Routes {
		items = append(items, fmt.Sprintf("route to %s via %s", route.Prefix, route.NextHop))
	}
	for _, frontend := range forwarding.Frontends {
		for _, name := range r.cloud.Reach(azsim.Packet{Address: frontend.Address, Port: 80}).Nodes {
			node, err := r.cloud.Node(name)
			r.Must(err)
			items = append(items, "backend "+node.IPv4.String())
		}
	}
	if len(forwarding.Routes) == 0 || len(items) == len(forwarding.Routes) {
		r.t.Fatalf("the controller has added only %q", items)
	}
	return items
}

// reachAcrossNodes runs a pod on the new worker, which reaches those on the first by the route table and cluster DNS.
func (r *azureRig) reachAcrossNodes() {
	_, err := r.admin.Kubectl(r.t.Context(), "run", "guarded", "--image", lab.WorkloadImage,
		"--overrides", fmt.Sprintf(`{"spec": {"nodeName": %q, "terminationGracePeriodSeconds": 1}}`, r.machines("workers")[1].Name))
	r.Must(err)
	r.Eventually("a pod to reach the Service by name", func(ctx context.Context) error {
		answer, err := r.admin.Kubectl(ctx, "exec", "guarded", "--", "timeout", "5", "wget", "-qO-", "http://web")
		if err == nil && !strings.HasPrefix(answer, "web-") {
			return fmt.Errorf("%q answered", answer)
		}
		return err
	})
}

// autoscale adds and removes a machine behind lazuli's back.
func (r *azureRig) autoscale() {
	added, err := r.cloud.Scale(r.machines("workers")[0].ScaleSet, 3)
	r.Must(err)
	r.Eventually("the autoscaler's machine to join", r.nodesMatchMachines)
	r.applyWritesNothing()
	r.Must(r.cloud.DeleteNode(added[0].Name))
	r.Eventually("its Node to go", r.nodesMatchMachines)
}

const guardBudget = `apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: no-eviction}
spec: {minAvailable: %d, selector: {matchLabels: {run: guarded}}}
`

// rollWorkers is first stopped by a budget that allows no eviction, and finishes once that is relaxed.
func (r *azureRig) rollWorkers(url string) {
	control, before := r.machines("control"), r.machines("workers")
	r.Must(r.admin.Apply(r.t.Context(), fmt.Sprintf(guardBudget, 1)))
	r.cluster.Spec.Spec.RollingUpdate.DrainTimeout = &metav1.Duration{Duration: 30 * time.Second}
	r.outdate("workers")

	stop := lab.SendTraffic(r.t.Context(), url)
	blocked := r.cluster.Try("rolling-update", "--yes")
	if blocked.Code == 0 || !strings.Contains(blocked.Output, "default/guarded") || !strings.Contains(blocked.Output, "no-eviction") {
		r.t.Errorf("the blocked update exited with %d; it should fail, and name the pod and the budget", blocked.Code)
	}
	if _, err := r.admin.Kubectl(r.t.Context(), "exec", "guarded", "--", "true"); err != nil {
		r.t.Errorf("the guarded pod, or its machine, was not kept: %v", err)
	}

	r.Must(r.admin.Apply(r.t.Context(), fmt.Sprintf(guardBudget, 0)))
	r.cluster.Spec.Spec.RollingUpdate.DrainTimeout.Duration = 3 * time.Minute
	r.cluster.Run("apply", "--yes", "--no-validate")
	r.cluster.Run("rolling-update", "--yes")
	r.wantNoFailure("the rolling update", stop())
	r.wantReplaced("workers", before)
	if r.machines("control")[0].VMID != control[0].VMID {
		r.t.Error("the control plane was replaced, though it was up to date")
	}
	r.cluster.Run("rolling-update")
}
