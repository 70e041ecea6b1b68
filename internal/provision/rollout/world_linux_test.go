package rollout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
	"github.com/lazuli-k8s/lazuli/internal/testbed/etcdbed"
)

var shared testbed.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// world is a Cloud in memory whose machines are Nodes of a real API server, and whose control planes run real etcd.
type world struct {
	t       *testing.T
	client  kubernetes.Interface
	config  *rest.Config
	cluster *spec.Cluster
	etcd    *etcdbed.Bed
	kubelet int32
	log     *report.Log
	output  bytes.Buffer

	// outside leaves the API server as the only way to etcd. duds makes new machines never join.
	outside, duds bool
	// step is called before and after each change, and may fail it.
	step   func() error
	writes atomic.Int32

	mu       sync.Mutex
	machines []Machine
	made     int
	events   []string
	// most and fewest are the extremes, by group, of its machines and of those that take pods.
	most, fewest map[string]int
}

func newWorld(t *testing.T) *world {
	t.Helper()
	brief := &metav1.Duration{Duration: time.Millisecond}
	w := &world{t: t, cluster: &spec.Cluster{}, step: func() error { return nil }, most: map[string]int{}, fewest: map[string]int{}}
	w.cluster.Spec = spec.ClusterSpec{
		KubernetesVersion: "1.34.3", KubeProxy: spec.KubeProxy{Mode: spec.ProxyNone}, DNS: spec.DNS{Disabled: true},
		Validation:    spec.Validation{Timeout: &metav1.Duration{Duration: 30 * time.Second}, PollInterval: &metav1.Duration{Duration: 10 * time.Millisecond}, Count: 1},
		RollingUpdate: spec.RollingUpdate{PostDrainDelay: brief, ControlPlaneInterval: brief, WorkerInterval: brief, BastionInterval: brief},
	}
	w.cluster.Default()
	controlPlane := shared.ControlPlane(t)
	w.client, w.config = controlPlane.Client, rest.CopyConfig(controlPlane.Config)
	w.config.Dial = func(ctx context.Context, _, address string) (net.Conn, error) {
		if w.outside && strings.HasSuffix(address, ":"+etcd.ClientPort) {
			return nil, errors.New("no route")
		}
		return etcdbed.Dial(ctx, address)
	}
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return stepping{w, next} })
	t.Cleanup(w.clear)
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v\n%s", err, &w.output)
	}
}

func (w *world) clear() {
	ctx, now := context.Background(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	w.must(w.client.CoreV1().Nodes().DeleteCollection(ctx, now, metav1.ListOptions{}))
	w.must(w.client.CoreV1().Pods("default").DeleteCollection(ctx, now, metav1.ListOptions{}))
	w.must(w.client.CoreV1().Pods("kube-system").DeleteCollection(ctx, now, metav1.ListOptions{}))
	w.must(w.client.PolicyV1().PodDisruptionBudgets("default").DeleteCollection(ctx, now, metav1.ListOptions{}))
	w.must(ignoreNotFound(w.client.CoreV1().ConfigMaps("kube-system").Delete(ctx, stateName, now)))
}

// stepping makes each write to the API server a step.
type stepping struct {
	w    *world
	next http.RoundTripper
}

func (s stepping) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if request.Method == http.MethodGet || strings.HasSuffix(request.URL.Path, "/portforward") {
		return s.next.RoundTrip(request)
	}
	s.w.writes.Add(1)
	if err := s.w.step(); err != nil {
		return nil, err
	}
	if response, err = s.next.RoundTrip(request); err != nil {
		return nil, err
	}
	s.w.mu.Lock()
	s.w.measure()
	s.w.mu.Unlock()
	if err := s.w.step(); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response, nil
}

// group adds a group of out-of-date machines, named NAME-1 and up.
func (w *world) group(name string, role spec.Role, size int32) *spec.Group {
	w.cluster.Spec.InstanceGroups = append(w.cluster.Spec.InstanceGroups, spec.Group{
		Name: name, GroupSpec: spec.GroupSpec{Role: role, Machines: &spec.Machines{Min: &size, Max: &size}},
	})
	first, names := len(w.machines), []string{}
	for range size {
		machine := w.newMachine(name)
		machine.Outdated = "its image has changed"
		w.machines, names = append(w.machines, machine), append(names, machine.Name)
	}
	if role == spec.RoleControlPlane {
		// etcd's own check would add five seconds to each change. Package etcd is tested with it.
		w.etcd, w.kubelet = etcdbed.New(w.t, "--strict-reconfig-check=false"), 10250
		for i, address := range w.etcd.Found(names...) {
			w.machines[first+i].Address = address
		}
	}
	for _, machine := range w.machines[first:] {
		w.boot(machine)
	}
	w.most[name], w.fewest[name] = int(size), int(size)
	return w.cluster.Group(name)
}

// newMachine takes the first free name, as a control plane does.
func (w *world) newMachine(group string) Machine {
	w.made++
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s-%d", group, n); !slices.ContainsFunc(w.machines, func(m Machine) bool { return m.Name == name }) {
			return Machine{ID: fmt.Sprint("vm", w.made), Name: name, Group: group}
		}
	}
}

func (w *world) boot(machine Machine) {
	role := roleOf(w.cluster, machine)
	if role == spec.RoleBastion {
		return
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: machine.Name}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.NodeInfo.KubeletVersion = "v" + w.cluster.Spec.KubernetesVersion
	if role == spec.RoleControlPlane {
		node.Labels = map[string]string{controlPlaneLabel: ""}
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: machine.Address}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = w.kubelet
		startKubelet(w.t, machine.Address, w.kubelet)
	}
	if _, err := w.client.CoreV1().Nodes().Create(w.t.Context(), node, metav1.CreateOptions{}); err != nil {
		w.t.Errorf("%s met an old Node: %v", machine.Name, err)
	}
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if role == spec.RoleControlPlane {
			w.pod(metav1.ObjectMeta{Namespace: "kube-system", Name: program + "-" + machine.Name, Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "1"}}, machine.Name)
		}
	}
}

// pod makes a ready pod that ends as soon as it is evicted.
func (w *world) pod(meta metav1.ObjectMeta, node string) {
	pods := w.client.CoreV1().Pods(meta.Namespace)
	pod, err := pods.Create(w.t.Context(), &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		NodeName: node, TerminationGracePeriodSeconds: new(int64(0)), Containers: []corev1.Container{{Name: "main", Image: "main"}},
	}}, metav1.CreateOptions{})
	w.must(err)
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	_, err = pods.UpdateStatus(w.t.Context(), pod, metav1.UpdateOptions{})
	w.must(err)
}

// guardedPod makes the pod default/db, whose budget allows no eviction until relax is called.
func (w *world) guardedPod(node string) (relax func()) {
	labels := map[string]string{"app": "db"}
	w.pod(metav1.ObjectMeta{Namespace: "default", Name: "db", Labels: labels}, node)
	budgets := w.client.PolicyV1().PodDisruptionBudgets("default")
	budget, err := budgets.Create(w.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "keep-db"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
	}, metav1.CreateOptions{})
	w.must(err)
	allow := func(allowed int32) {
		budget.Status = policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, ExpectedPods: 1, CurrentHealthy: 1, DesiredHealthy: 1 - allowed, DisruptionsAllowed: allowed}
		budget, err = budgets.UpdateStatus(w.t.Context(), budget, metav1.UpdateOptions{})
		w.must(err)
	}
	allow(0)
	w.cluster.Spec.RollingUpdate.DrainTimeout = &metav1.Duration{Duration: time.Second}
	return func() {
		allow(1)
		w.cluster.Spec.RollingUpdate.DrainTimeout.Duration = time.Minute
	}
}

func (w *world) node(name string) *corev1.Node {
	node, err := w.client.CoreV1().Nodes().Get(w.t.Context(), name, metav1.GetOptions{})
	w.must(err)
	return node
}

// silence does to a machine what a crash would.
func (w *world) silence(machine Machine) {
	node := w.node(machine.Name)
	node.Status.Conditions[0].Status = corev1.ConditionUnknown
	_, err := w.client.CoreV1().Nodes().UpdateStatus(w.t.Context(), node, metav1.UpdateOptions{})
	w.must(err)
	if machine.Address != "" {
		w.etcd.Kill(machine.Address)
	}
}

func (w *world) measure() {
	nodes, err := w.client.CoreV1().Nodes().List(w.t.Context(), metav1.ListOptions{})
	if err != nil {
		w.t.Error(err)
	}
	for group := range w.most {
		members := inGroup(w.machines, group)
		serving := filter(members, func(m Machine) bool {
			return slices.ContainsFunc(nodes.Items, func(n corev1.Node) bool {
				return n.Name == m.Name && !n.Spec.Unschedulable && n.Status.Conditions[0].Status == corev1.ConditionTrue
			})
		})
		w.most[group], w.fewest[group] = max(w.most[group], len(members)), min(w.fewest[group], len(serving))
	}
}

func (w *world) change(event string, do func()) error {
	if err := w.step(); err != nil {
		return err
	}
	w.mu.Lock()
	w.events = append(w.events, event)
	do()
	w.measure()
	w.mu.Unlock()
	return w.step()
}

func (w *world) Machines(ctx context.Context) ([]Machine, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return filter(w.machines, func(m Machine) bool { return w.cluster.Group(m.Group) != nil }), ctx.Err()
}

func (w *world) Grow(_ context.Context, group string, size int, _ []Machine) error {
	return w.change(fmt.Sprintf("grow %s to %d", group, size), func() {
		for len(inGroup(w.machines, group)) < size {
			machine := w.newMachine(group)
			if roleOf(w.cluster, machine) == spec.RoleControlPlane {
				machine.Address = w.etcd.NewAddress()
			}
			w.machines = append(w.machines, machine)
			if !w.duds && machine.Address != "" {
				w.must(w.etcd.Join(w.t.Context(), machine.Name, machine.Address))
			}
			if !w.duds {
				w.boot(machine)
			}
		}
	})
}

func (w *world) Withdraw(_ context.Context, machine Machine) error {
	return w.change("withdraw "+machine.ID, func() {})
}

func (w *world) Delete(_ context.Context, machine Machine) error {
	return w.change("delete "+machine.ID, func() {
		if !slices.Contains(w.events, "withdraw "+machine.ID) {
			w.t.Errorf("%s is deleted while in the load balancers", machine.Name)
		}
		if machine.Address != "" {
			if _, found := w.members().Find("", machine.Address); found {
				w.t.Errorf("%s is deleted while it is a member of etcd", machine.Name)
			}
			w.etcd.Kill(machine.Address)
		}
		w.machines = filter(w.machines, func(m Machine) bool { return m.ID != machine.ID })
		// As the pod garbage collector does.
		onIt := metav1.ListOptions{FieldSelector: "spec.nodeName=" + machine.Name}
		if err := w.client.CoreV1().Pods("kube-system").DeleteCollection(w.t.Context(), metav1.DeleteOptions{}, onIt); err != nil {
			w.t.Error(err)
		}
	})
}

func (w *world) members() etcd.Members {
	members, err := w.etcd.Client().Members(w.t.Context())
	if err != nil {
		w.t.Error(err)
	}
	return members
}

func (w *world) options(options Options) Options {
	var err error
	options.Authorities, err = etcdbed.Authorities()
	w.must(err)
	w.log = report.New(&w.output)
	options.Log = w.log
	return options
}

func (w *world) run(options Options) error {
	return Run(w.t.Context(), w, w.config, w.cluster, w.options(options))
}

func (w *world) remove(leaving ...Machine) error {
	return Remove(w.t.Context(), w, w.config, w.cluster, leaving, w.options(Options{}))
}

// wantEvents compares the cloud's growths and deletions.
func (w *world) wantEvents(want ...string) {
	w.t.Helper()
	got := slices.DeleteFunc(slices.Clone(w.events), func(event string) bool { return strings.HasPrefix(event, "withdraw") })
	if !slices.Equal(got, want) {
		w.t.Errorf("the cloud was asked to\n%q, want\n%q", got, want)
	}
}

// wantSettled checks that the groups have their sizes, and that Nodes and etcd members match the machines and bear no mark.
func (w *world) wantSettled() {
	w.t.Helper()
	var want, got []string
	for _, group := range w.cluster.Spec.InstanceGroups {
		members := inGroup(w.machines, group.Name)
		if len(members) < int(*group.Machines.Min) || len(members) > int(*group.Machines.Max) {
			w.t.Errorf("group %s has %v", group.Name, members)
		}
		for _, machine := range members {
			if group.Role != spec.RoleBastion {
				want = append(want, "node "+machine.Name)
			}
			if machine.Address != "" {
				want = append(want, "member "+machine.Address+" true")
			}
		}
	}
	nodes, err := w.client.CoreV1().Nodes().List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	for _, node := range nodes.Items {
		got = append(got, "node "+node.Name)
		if node.Spec.Unschedulable || len(node.Spec.Taints) > 0 || node.Labels[corev1.LabelNodeExcludeBalancers] != "" {
			w.t.Errorf("%s is left with %+v and %v", node.Name, node.Spec, node.Labels)
		}
	}
	if w.etcd != nil {
		for _, member := range w.members() {
			got = append(got, fmt.Sprint("member ", member.Address, " ", member.Healthy))
		}
	}
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		w.t.Errorf("the cluster has %q, want %q", got, want)
	}
	if left, err := w.client.CoreV1().ConfigMaps("kube-system").Get(w.t.Context(), stateName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		w.t.Errorf("the state is left: %v, %v", left.Data, err)
	}
}

func (w *world) wantRolled() {
	w.t.Helper()
	w.wantSettled()
	if old := filter(w.machines, func(m Machine) bool { return m.Outdated != "" }); len(old) > 0 {
		w.t.Errorf("still out of date: %v", old)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}
