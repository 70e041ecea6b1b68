package operator

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// quiet waits until the operator has made no call for a second. One in a loop never gets there.
func (r *rig) quiet() {
	r.t.Helper()
	eventually(r.t, "the operator to rest", func() bool {
		before := r.count("")
		time.Sleep(time.Second)
		return r.count("") == before
	})
}

// This operator serves every namespace, so no other test runs beside it.
func TestAHundredClustersCauseNoHotLoop(t *testing.T) {
	const n = 100
	r := newRig(t)
	r.options.Namespaces = nil
	for i := range n {
		r.create(strings.Replace(demo, "demo", fmt.Sprint("c", i), 1))
	}
	stop := r.start()
	eventually(t, "the Jobs", func() bool { return r.count("POST jobs") >= n })
	r.quiet()
	for i, job := range r.openJobs() {
		switch played := r.play(&job); i % 10 {
		case 0:
			played.fail("no route to host", 1)
		case 1:
			played.succeed()
		}
	}
	eventually(t, "each to be ready, failed or applying", func() bool {
		r.quiet()
		var clusters unstructured.UnstructuredList
		clusters.SetGroupVersionKind(ourKind("ClusterList"))
		succeed(t, r.admin.List(t.Context(), &clusters))
		reasons := map[string]int{}
		for _, item := range clusters.Items {
			reasons[meta.FindStatusCondition(must(typedCluster(&item)).Status.Conditions, "Ready").Reason]++
		}
		return maps.Equal(reasons, map[string]int{"Ready": 10, "JobFailed": 10, "Applying": 80})
	})
	wantEqual(t, r.count("POST jobs"), n)
	reconciles, writes := r.count("GET clusters"), r.writes()
	t.Logf("%d reconciles and %d writes", reconciles, writes)
	if reconciles > 10*n || writes > 20*n {
		t.Errorf("%d clusters took %d reconciles and %d writes", n, reconciles, writes)
	}

	// A Job's lock, and a Secret that no spec refers to, wake nothing.
	for i := range 20 {
		r.putSecret("c1-state", "c1.lock", fmt.Sprint(i))
		r.putSecret("unrelated", "key", fmt.Sprint(i))
	}
	r.quiet()
	wantEqual(t, r.count("GET clusters"), reconciles)

	stop()
	r.start()
	eventually(t, "a look at each", func() bool { return r.count("GET clusters") >= reconciles+n })
	r.quiet()
	wantEqual(t, r.writes(), writes)
	if again := r.count("GET clusters") - reconciles; again > 3*n {
		t.Errorf("a restart took %d reconciles", again)
	}
}

// The operator has a Role in one namespace here, and is never told to look.
func TestEachChangeIsNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.confineOperator()
	r.options.LeaderElect, r.options.RetryAfter = true, 2*time.Second
	wantEqual(t, r.may(r.user, "default", "get", "secrets", "any"), false)
	r.remove(r.secret("ssh"))
	r.start()

	r.create(demo)
	r.await(reasonSecretMissing)
	r.awaitEvent(corev1.EventTypeWarning, reasonSecretMissing, "The Secret ssh")
	r.putSecret("ssh", "id", sshKey())
	r.awaitJob().fail("no route to host", 1)
	r.awaitEvent(corev1.EventTypeWarning, reasonJobFailed, "no route to host")
	r.awaitJob().succeed()
	r.awaitEvent(corev1.EventTypeNormal, reasonReady, "")

	group := r.object(spec.KindInstanceGroup, "workers")
	for _, c := range []struct {
		change func()
		groups []string
	}{
		{func() { r.create(workerGroup) }, []string{"control", "workers"}},
		{func() { r.patch(group, "spec: {labels: {team: a}}") }, []string{"control", "workers"}},
		{func() { r.patch(group, "spec: {cluster: other}") }, []string{"control"}},
		{func() { r.putSecret("ssh", "id", sshKey()) }, []string{"control"}},
		{func() { r.edit("metadata: {annotations: {cluster.lazuli.io/rerun: a}}") }, []string{"control"}},
	} {
		r.await(reasonReady)
		c.change()
		job := r.awaitJob()
		wantEqual(t, job.groups(), c.groups)
		r.await(reasonApplying)
		job.succeed()
	}
	r.await(reasonReady)
	r.remove(r.secret("demo-kubeconfig"))
	eventually(t, "a new kubeconfig", func() bool { return r.secret("demo-kubeconfig") != nil })

	r.deleteCluster()
	r.awaitJob().succeed()
	eventually(t, "the Cluster to go", func() bool { return r.cluster() == nil })
	r.wantGone()
	r.awaitEvent(corev1.EventTypeNormal, reasonDestroyed, "destroyed")
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// page returns "" unless the answer is 200.
func page(t *testing.T, address, path string) string {
	t.Helper()
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)))
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return ""
	}
	return string(must(io.ReadAll(response.Body)))
}

func TestAStandbyActsOnlyOnceItLeads(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.options.LeaderElect = true
	stopLeader := r.start()
	eventually(t, "a leader", func() bool {
		lease := must(get[coordinationv1.Lease](t.Context(), management.admin, chartNamespace, operatorName))
		return lease != nil && *lease.Spec.HolderIdentity != ""
	})
	standby := &rig{t: t, owner: r.owner, admin: r.admin, options: r.options, user: r.user}
	standby.options.ProbeAddress, standby.options.MetricsAddress = freeAddress(t), freeAddress(t)
	standby.start()
	for _, path := range []string{"/healthz", "/readyz"} {
		eventually(t, path, func() bool { return page(t, standby.options.ProbeAddress, path) == "ok" })
	}
	r.create(demo)
	job := r.awaitJob()
	wantEqual(t, standby.count(""), 0)

	stopLeader()
	job.succeed()
	r.await(reasonReady)
	wantEqual(t, standby.count("POST jobs"), 0)
	eventually(t, "the metrics", func() bool {
		text := page(t, standby.options.MetricsAddress, "/metrics")
		return strings.Contains(text, fmt.Sprintf(`lazuli_operator_cluster_ready{cluster="demo",cluster_namespace=%q} 1`, r.Namespace)) &&
			strings.Contains(text, `lazuli_operator_jobs_total{action="Apply",result="succeeded"}`)
	})
}
