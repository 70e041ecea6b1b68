//go:build hosts && linux

package hosts

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab/azurelab"
)

// TestAzureControlPlanes starts three behind an internal load balancer, which does not hairpin, and
// upgrades them by replacing them all, the one with the active controller among them.
func TestAzureControlPlanes(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	r := newAzureRig(t, l, azurelab.Group("control", spec.RoleControlPlane, 3), azurelab.Group("workers", spec.RoleWorker, 1),
		azurelab.Group("bastion", spec.RoleBastion, 1))
	r.cluster.Spec.Spec.Azure.APIExposure = spec.Private
	r.cluster.Spec.Spec.Azure.SSHAccess = []string{"0.0.0.0/0"}
	r.setVersion(lab.PreviousKubernetes)
	empty := r.resources()

	r.create()
	r.wantEtcdMembers()
	r.logInToBastion()
	url := r.exposeWorkload("web")
	before := r.machines("control")
	first, err := r.activeController(t.Context())
	l.Must(err)

	stop := lab.SendTraffic(t.Context(), url)
	r.setVersion(lab.Kubernetes)
	r.outdate("control")
	r.cluster.Run("rolling-update", "--yes")
	r.cluster.Run("validate")
	r.wantNoFailure("the upgrade", stop())
	r.wantVersion(lab.Kubernetes)
	r.wantReplaced("control", before)
	r.wantEtcdMembers()
	r.Eventually("another controller to take over", func(ctx context.Context) error {
		active, err := r.activeController(ctx)
		if err == nil && active == first {
			return fmt.Errorf("%s still holds the lease", first)
		}
		return err
	})
	r.exposeWorkload("later")
	r.applyWritesNothing()
	r.deleteAll(empty, 0)
}

// setVersion gives machines the node images of both releases, since old and new ones share their DaemonSets.
func (r *azureRig) setVersion(version string) {
	s := r.cluster.Spec
	ours := s.Spec.Images.Archives[len(s.Spec.Images.Archives)-1]
	r.SetVersion(s, version)
	for _, file := range slices.Concat(r.WorkerImages(lab.PreviousKubernetes), r.WorkerImages(lab.Kubernetes)) {
		if !slices.Contains(r.Images(version), file) {
			s.Spec.Images.Archives = append(s.Spec.Images.Archives, spec.ImageArchive{File: file, Roles: ours.Roles})
		}
	}
	s.Spec.Images.Archives = append(s.Spec.Images.Archives, ours)
	r.Must(r.PublishArchives(s))
}

func (r *azureRig) wantVersion(version string) {
	r.t.Helper()
	for query, want := range map[string]int{
		"nodes --output=jsonpath={.items[*].status.nodeInfo.kubeletVersion}":                              4,
		"pods --selector=k8s-app=kube-proxy --output=jsonpath={.items[*].spec.containers[0].image}":       4,
		"pods --selector=component=kube-apiserver --output=jsonpath={.items[*].spec.containers[0].image}": 3,
	} {
		// A deleted Node's pods are listed for up to a minute more.
		r.Eventually("the version", func(ctx context.Context) error {
			printed, err := r.admin.Kubectl(ctx, strings.Fields("--namespace=kube-system get "+query)...)
			if err == nil && (len(strings.Fields(printed)) != want || strings.Count(printed, version) != want) {
				return fmt.Errorf("%q gives %q, want %d of %s", query, printed, want, version)
			}
			return err
		})
	}
}

// logInToBastion goes by its public address, as the spec's administrator, and finds that it has finished booting.
func (r *azureRig) logInToBastion() {
	bastion := r.machines("bastion")[0]
	r.Eventually("the bastion", func(ctx context.Context) error {
		printed, err := exec.CommandContext(ctx, "ssh", "-F", "none", "-i", r.KeyFile, "-o", "BatchMode=yes", "-o", "UserKnownHostsFile="+r.KnownHostsFile,
			"-o", "HostKeyAlias="+bastion.IPv4.String(), "azureuser@"+bastion.PublicIP.String(), "sudo test -e /etc/lazuli/booted").CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, printed)
		}
		return nil
	})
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
