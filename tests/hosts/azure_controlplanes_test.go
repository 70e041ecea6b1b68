//go:build hosts && linux

package hosts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab/azurelab"
)

// TestAzureControlPlanes starts three behind an internal load balancer, which does not hairpin, and
// replaces them all, the one with the active controller among them.
func TestAzureControlPlanes(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	control := azurelab.Group("control", spec.RoleControlPlane, 3)
	control.Schedulable = true
	r := newAzureRig(t, l, control, azurelab.Group("bastion", spec.RoleBastion, 1))
	r.cluster.Spec.Spec.Azure.APIExposure = spec.Private
	r.cluster.Spec.Spec.Azure.SSHAccess = []string{"0.0.0.0/0"}
	empty := r.resources()

	r.create()
	r.wantEtcdMembers()
	r.Eventually("the bastion to finish booting", func(ctx context.Context) error {
		_, err := r.cloud.Host(r.machines("bastion")[0].Name).ReadFile(ctx, "/etc/lazuli/booted")
		return err
	})
	before := r.machines("control")
	first, err := r.activeController(t.Context())
	l.Must(err)

	r.outdate("control")
	r.cluster.Run("rolling-update", "--yes")
	r.cluster.Run("validate")
	r.wantReplaced("control", before)
	r.wantEtcdMembers()
	r.Eventually("another controller to take over", func(ctx context.Context) error {
		active, err := r.activeController(ctx)
		if err == nil && active == first {
			return fmt.Errorf("%s still holds the lease", first)
		}
		return err
	})
	r.exposeWorkload()
	r.applyWritesNothing()
	r.deleteAll(empty, 0)
}

// activeController returns the holder of the controller's lease, which has to be on one of the control planes.
func (r *azureRig) activeController(ctx context.Context) (string, error) {
	lease, err := r.admin.CoordinationV1().Leases("kube-system").Get(ctx, "cloud-controller-manager", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	holder := *lease.Spec.HolderIdentity
	if !slices.ContainsFunc(r.machines("control"), func(m azsim.Machine) bool { return strings.HasPrefix(holder, m.Name+"_") }) {
		return "", fmt.Errorf("the lease's holder, %q, is on no control plane", holder)
	}
	return holder, nil
}

// wantEtcdMembers asks etcd itself whether its members are the control planes, and all of them vote.
func (r *azureRig) wantEtcdMembers() {
	r.t.Helper()
	machines := r.machines("control")
	const pki = "/etc/kubernetes/pki/etcd/"
	members, err := r.admin.Kubectl(r.t.Context(), "--namespace", "kube-system", "exec", "etcd-"+machines[0].Name, "--",
		"etcdctl", "--cacert", pki+"ca.crt", "--cert", pki+"peer.crt", "--key", pki+"peer.key", "member", "list")
	r.Must(err)
	for _, m := range machines {
		if !strings.Contains(members, ", started, "+m.Name+", ") {
			r.t.Errorf("%s is no started member of etcd:\n%s", m.Name, members)
		}
	}
	if strings.Count(members, "\n") != 3 || strings.Count(members, ", false\n") != 3 {
		r.t.Errorf("etcd should have three members, and no learner:\n%s", members)
	}
}
