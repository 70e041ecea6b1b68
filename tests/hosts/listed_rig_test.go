//go:build hosts && linux

package hosts

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/manage"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// listedRig is a cluster on listed hosts.
type listedRig struct {
	*lab.Lab
	t       *testing.T
	cluster *lab.Cluster
	spec    *spec.ClusterSpec
	admin   *lab.Admin
}

func newListedRig(t *testing.T, l *lab.Lab, groups ...spec.Group) *listedRig {
	t.Helper()
	c := l.Spec("demo", groups...)
	return &listedRig{Lab: l, t: t, cluster: l.Cluster(c), spec: &c.Spec}
}

// step runs one part of a cluster's life, on which the next ones build.
func (r *listedRig) step(name string, do func()) {
	r.t.Helper()
	r.t.Logf("--- %s", name)
	if do(); r.t.Failed() {
		r.t.Fatalf("failed at: %s", name)
	}
}

func (r *listedRig) apply() lab.Result {
	r.t.Helper()
	result := r.cluster.Run("apply", "--yes")
	r.admin = r.cluster.Admin()
	return result
}

// wantExit runs a command, and checks its exit code and what it says.
func (r *listedRig) wantExit(code int, args []string, parts ...string) {
	r.t.Helper()
	result := r.cluster.Try(args...)
	if result.Code != code {
		r.t.Errorf("%v exited with %d, want %d", args, result.Code, code)
	}
	for _, part := range parts {
		if !strings.Contains(result.Output, part) {
			r.t.Errorf("%v does not say %q", args, part)
		}
	}
}

// footprint changes whenever a file of the cluster's is written, or one of its services restarts.
func (r *listedRig) footprint() string {
	const script = `find /etc /usr/local /opt /var/lib/kubelet/config.yaml -type f -printf '%p %T@ %i\n' 2>/dev/null | sort | sha256sum
systemctl show --property MainPID kubelet containerd; pgrep -x 'etcd|kube-apiserver' || true`
	var all []string
	for _, h := range r.Hosts() {
		all = append(all, h.Name, r.Run(h, "sh", "-c", script))
	}
	return strings.Join(all, "\n")
}

func (r *listedRig) wantNothingToChange() {
	r.t.Helper()
	before := r.footprint()
	r.wantExit(0, []string{"apply"}, "Nothing to change.")
	r.wantExit(0, []string{"apply", "--yes"}, "Nothing to change.")
	if after := r.footprint(); after != before {
		r.t.Errorf("an apply of the same spec changed the hosts from\n%s\nto\n%s", before, after)
	}
}

func (r *listedRig) status() manage.Status {
	r.t.Helper()
	var status manage.Status
	r.Must(json.Unmarshal([]byte(r.cluster.Try("status", "-o", "json").Stdout), &status))
	return status
}

func (r *listedRig) wantEtcd(names ...string) {
	r.t.Helper()
	var healthy []string
	members := r.status().Etcd
	for _, member := range members {
		if member.Healthy {
			healthy = append(healthy, member.Name)
		}
	}
	if slices.Sort(healthy); !slices.Equal(healthy, names) || len(members) != len(names) {
		r.t.Errorf("etcd has the members %+v, want %v, all healthy", members, names)
	}
}

func (r *listedRig) nodes() []corev1.Node {
	r.t.Helper()
	list, err := r.admin.CoreV1().Nodes().List(r.t.Context(), metav1.ListOptions{})
	r.Must(err)
	return list.Items
}

func (r *listedRig) wantNodes(version string, names ...string) {
	r.t.Helper()
	var got []string
	for _, n := range r.nodes() {
		got = append(got, n.Name)
		if !strings.HasPrefix(n.Status.NodeInfo.KubeletVersion, version) || n.Spec.Unschedulable {
			r.t.Errorf("%s is at %s, cordoned %t; want %s, not cordoned", n.Name, n.Status.NodeInfo.KubeletVersion, n.Spec.Unschedulable, version)
		}
	}
	if !slices.Equal(got, names) {
		r.t.Errorf("the Nodes are %v, want %v", got, names)
	}
}

// wantPodsToMeet has a pod on each host call the next one's by its Service's name.
func (r *listedRig) wantPodsToMeet(hosts ...string) {
	r.t.Helper()
	const pair = `---
{apiVersion: v1, kind: Pod, metadata: {name: on-%[1]s, labels: {at: %[1]s, meeting: "yes"}},
 spec: {nodeName: %[1]s, terminationGracePeriodSeconds: 0, containers: [{name: web, image: %[2]q}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: on-%[1]s, labels: {meeting: "yes"}}, spec: {selector: {at: %[1]s}, ports: [{port: 80, targetPort: 8080}]}}
`
	var manifest strings.Builder
	for _, name := range hosts {
		fmt.Fprintf(&manifest, pair, name, lab.WorkloadImage)
	}
	r.Eventually("the pods to be made", func(ctx context.Context) error { return r.admin.Apply(ctx, manifest.String()) })
	for i, name := range hosts {
		server := "on-" + hosts[(i+1)%len(hosts)]
		r.Eventually("the pod on "+name+" to reach "+server, answeredBy(func(ctx context.Context) (string, error) {
			answer, err := r.admin.Kubectl(ctx, "exec", "on-"+name, "--", "timeout", "5", "wget", "-qO-", "http://"+server)
			return strings.TrimSpace(answer), err
		}, server))
	}
	_, err := r.admin.Kubectl(r.t.Context(), "delete", "pods,services", "--selector", "meeting")
	r.Must(err)
}

// wantBare checks that a host has nothing left of the cluster.
func (r *listedRig) wantBare(h *lab.Host) {
	r.t.Helper()
	const script = `find /etc/kubernetes /etc/lazuli* /var/lib/etcd /var/lib/kubelet/pki -type f 2>/dev/null
pgrep -l -x 'kubelet|etcd|kube-apiserver|kube-proxy|pause'; grep lazuli /etc/hosts; ip route | grep 10.244; iptables-save 2>/dev/null | grep KUBE-; true`
	if left := strings.TrimSpace(r.Run(h, "sh", "-c", script)); left != "" {
		r.t.Errorf("%s still has:\n%s", h.Name, left)
	}
}

func (r *listedRig) deleteAll() {
	r.t.Helper()
	r.wantExit(2, []string{"delete"}, "reset the host")
	r.cluster.Run("delete", "--yes")
	for _, h := range r.Hosts() {
		r.wantBare(h)
	}
	r.wantExit(1, []string{"get"})
}
