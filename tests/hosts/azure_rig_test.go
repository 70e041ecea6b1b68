//go:build hosts && linux

package hosts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab/azurelab"
)

// azureRig is a cluster on the simulator, whose machines are real hosts.
type azureRig struct {
	*lab.Lab
	t       *testing.T
	cloud   *azurelab.Cloud
	cluster *lab.Cluster
	admin   *lab.Admin
}

func newAzureRig(t *testing.T, l *lab.Lab, groups ...spec.Group) *azureRig {
	t.Helper()
	cloud := azurelab.New(t, l, azsim.Options{})
	return &azureRig{Lab: l, t: t, cloud: cloud, cluster: cloud.Cluster("demo", groups...)}
}

func (r *azureRig) resources() string {
	var dump strings.Builder
	r.Must(r.cloud.Dump(&dump))
	return dump.String()
}

// machines returns those that the cluster's resource group has of a group.
func (r *azureRig) machines(group string) []azsim.Machine {
	return slices.DeleteFunc(r.cloud.Machines(), func(m azsim.Machine) bool { return !strings.Contains(m.Name, group) })
}

// ownWrites returns the writes of the lazuli program, without those of the controller in the cluster.
func (r *azureRig) ownWrites() azsim.Calls {
	return r.cloud.Calls().Writes().Where(func(c azsim.Call) bool { return c.Caller.ClientID == azsim.ClientID })
}

// create previews the cluster, makes it and validates it.
func (r *azureRig) create() {
	r.t.Helper()
	if preview := r.cluster.Try("apply"); preview.Code != 2 || len(r.cloud.Calls().Writes()) > 0 {
		r.t.Fatalf("the preview exited with %d, and wrote:\n%s", preview.Code, r.cloud.Calls().Writes())
	}
	r.cluster.Run("apply", "--yes")
	if len(r.ownWrites()) == 0 {
		r.t.Fatal("none of the writes is recognised as lazuli's")
	}
	r.cluster.Run("validate")
	r.admin = r.cluster.Admin()
	r.Must(r.nodesMatchMachines(r.t.Context()))
}

// applyWritesNothing applies the spec as it is.
func (r *azureRig) applyWritesNothing() {
	r.t.Helper()
	r.cloud.ResetCalls()
	r.cluster.Run("apply")
	r.cluster.Run("apply", "--yes")
	if writes := r.ownWrites(); len(writes) > 0 {
		r.t.Errorf("an apply of the same spec wrote:\n%s", writes)
	}
}

// nodesMatchMachines checks that the Nodes are exactly the cluster's machines, ready and initialised by the node manager.
func (r *azureRig) nodesMatchMachines(ctx context.Context) error {
	want, got := map[string]string{}, map[string]string{}
	for _, group := range r.cluster.Spec.Spec.InstanceGroups {
		for _, m := range r.machines(group.Name) {
			if group.Role != spec.RoleBastion {
				want[m.Name] = m.ProviderID + " " + m.Size + " True"
			}
		}
	}
	nodes, err := r.admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		got[node.Name] = node.Spec.ProviderID + " " + node.Labels[corev1.LabelInstanceTypeStable]
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				got[node.Name] += " " + string(condition.Status)
			}
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("provider IDs, sizes and readiness (-machines +nodes):\n%s", diff)
	}
	return nil
}

// outdate changes what a group's machines are given when they boot.
func (r *azureRig) outdate(group string) {
	r.cluster.Spec.Group(group).Node.Files = []spec.File{{Path: "/etc/generation", Content: spec.Source{Inline: "second"}}}
	r.cluster.Run("apply", "--yes")
}

// wantReplaced checks that a group has as many machines as before outdate, all made since.
func (r *azureRig) wantReplaced(group string, before []azsim.Machine) {
	r.t.Helper()
	after := r.machines(group)
	if len(after) != len(before) {
		r.t.Errorf("group %s has %d machines, want %d", group, len(after), len(before))
	}
	for _, m := range after {
		if slices.ContainsFunc(before, func(old azsim.Machine) bool { return old.VMID == m.VMID }) {
			r.t.Errorf("%s was not replaced", m.Name)
		}
		wantPrinted(r.t, r.cloud.Host(m.Name), "cat /etc/generation", "second")
	}
	r.Eventually("the Nodes to be the new machines", r.nodesMatchMachines)
}

func (r *azureRig) wantNoFailure(during string, traffic lab.Traffic) {
	r.t.Helper()
	r.t.Logf("during %s, requests were answered by %v", during, traffic.Answers)
	if len(traffic.Failures) > 0 || len(traffic.Answers) == 0 {
		r.t.Errorf("during %s, %d requests failed: %v", during, len(traffic.Failures), traffic.Failures)
	}
}

// deleteAll deletes the cluster, and checks that Azure is as it was before.
func (r *azureRig) deleteAll(before string, otherHosts int) {
	r.t.Helper()
	r.cluster.Run("delete", "--yes")
	r.Eventually("the hosts to go", func(context.Context) error {
		if left := len(r.Hosts()) - otherHosts; left != 0 {
			return fmt.Errorf("%d are left", left)
		}
		return nil
	})
	if diff := cmp.Diff(before, r.resources()); diff != "" {
		r.t.Errorf("Azure's resources (-before the cluster +after it):\n%s", diff)
	}
}
