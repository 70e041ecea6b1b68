package health

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/addon"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

var shared testbed.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

func template(app, priority string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": app}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{PriorityClassName: priority, Containers: []corev1.Container{{Name: "main", Image: "main"}}},
	}
}

func system(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "kube-system", Name: name}
}

// healthy is a control plane, a worker and a bastion. The first pods are kube-proxy's on w, CoreDNS's and etcd's.
func healthy() (Expected, facts) {
	expected := Expected{Cluster: &spec.Cluster{}, Minimum: map[string]int{"workers": 1}, Machines: []Machine{
		{"cp", "control", spec.RoleControlPlane}, {"w", "workers", spec.RoleWorker}, {"b", "bastions", spec.RoleBastion},
	}}
	var f facts
	for _, name := range []string{"cp", "w"} {
		status := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}}
		f.nodes = append(f.nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: status})
	}
	for _, name := range []string{"kube-proxy-w", "coredns-w", "etcd-cp", "kube-apiserver-cp", "kube-controller-manager-cp", "kube-scheduler-cp"} {
		f.pods = append(f.pods, corev1.Pod{
			ObjectMeta: system(name), Spec: corev1.PodSpec{NodeName: name[strings.LastIndex(name, "-")+1:], PriorityClassName: "system-node-critical"},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		})
	}
	f.daemonSets = []appsv1.DaemonSet{{ObjectMeta: system("kube-proxy"), Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, NumberReady: 2, UpdatedNumberScheduled: 2}}}
	f.deployments = []appsv1.Deployment{{ObjectMeta: system("coredns"), Status: appsv1.DeploymentStatus{AvailableReplicas: 1, UpdatedReplicas: 1}}}
	return expected, f
}

func lines(problems []Problem) (all []string) {
	for _, problem := range problems {
		all = append(all, problem.String())
	}
	return all
}

func TestJudgeSaysWhatIsMissing(t *testing.T) {
	crashing := corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "main", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}},
	}}
	for name, c := range map[string]struct {
		change func(*Expected, *facts)
		want   []string
	}{
		"healthy":  {func(*Expected, *facts) {}, nil},
		"cordoned": {func(_ *Expected, f *facts) { f.nodes[1].Spec.Unschedulable = true }, nil},
		"too few":  {func(e *Expected, _ *facts) { e.Minimum["workers"] = 3 }, []string{"group workers has 1 of its 3 machines"}},
		"absent":   {func(_ *Expected, f *facts) { f.nodes = f.nodes[1:] }, []string{"node cp of group control has not joined"}},
		"unready and unrouted": {func(_ *Expected, f *facts) {
			f.nodes[1].Status.Conditions = []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "no CNI"},
				{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionTrue, Reason: "NoRouteCreated"},
			}
		}, []string{"node w has no pod network: NoRouteCreated", "node w is not ready: no CNI"}},
		"uninitialised": {func(e *Expected, f *facts) {
			e.Cluster.Spec.CloudProvider = &spec.CloudProvider{Values: &spec.Source{Inline: `cloudControllerManager: {enabled: "False"}`}}
			f.nodes[1].Spec.Taints = []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized"}}
		}, []string{"node w is not initialised; see the log of its cloud-node-manager pod", "DaemonSet kube-system/cloud-node-manager is missing"}},
		"no etcd": {func(_ *Expected, f *facts) { f.pods = slices.Delete(f.pods, 2, 3) }, []string{"pod kube-system/etcd-cp is missing"}},
		"dedicated etcd": {func(e *Expected, f *facts) {
			e.Cluster.Spec.InstanceGroups, f.pods = []spec.Group{{GroupSpec: spec.GroupSpec{Role: spec.RoleEtcd}}}, slices.Delete(f.pods, 2, 3)
		}, nil},
		"crashing": {func(_ *Expected, f *facts) { f.pods[0].Status, f.pods[2].Status = crashing, crashing }, []string{
			"pod kube-system/etcd-cp is not ready: container main: CrashLoopBackOff",
			"pod kube-system/kube-proxy-w on w is not ready: container main: CrashLoopBackOff",
		}},
		"an ordinary pod": {func(_ *Expected, f *facts) { f.pods[0].Status, f.pods[0].Spec.PriorityClassName = crashing, "" }, nil},
		"an evicted pod":  {func(_ *Expected, f *facts) { f.pods[1].Status = corev1.PodStatus{Phase: corev1.PodFailed} }, nil},
		"no room": {func(_ *Expected, f *facts) {
			f.pods[1].Spec.NodeName, f.deployments[0].Status.AvailableReplicas = "", 0
			f.pods[1].Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "no memory"}}
		}, []string{"Deployment kube-system/coredns has 0 of its 1 pods available", "pod kube-system/coredns-w has no node: no memory"}},
		"updating": {func(_ *Expected, f *facts) {
			f.daemonSets[0].Status.UpdatedNumberScheduled, f.deployments[0].Generation = 1, 2
		}, []string{
			"DaemonSet kube-system/kube-proxy has 1 of its 2 pods up to date", "Deployment kube-system/coredns " + unobserved,
		}},
		"a pod short": {func(_ *Expected, f *facts) { f.daemonSets[0].Status.NumberReady = 1 }, []string{"DaemonSet kube-system/kube-proxy has 1 of its 2 pods ready"}},
		"a dead node that does not count": {func(e *Expected, f *facts) {
			e.Machines, e.Minimum, f.nodes[1].Status, f.pods[0].Status = e.Machines[:1], nil, corev1.NodeStatus{}, crashing
			f.daemonSets[0].Status = appsv1.DaemonSetStatus{DesiredNumberScheduled: 2, NumberReady: 1, NumberUnavailable: 1}
		}, nil},
		"a deleted node whose pods are not collected yet": {func(e *Expected, f *facts) {
			e.Machines, e.Minimum, f.nodes, f.pods[0].Status = e.Machines[:1], nil, f.nodes[:1], crashing
			f.daemonSets[0].Status.NumberReady = 1
		}, nil},
		"no DNS, and no proxy by choice": {func(e *Expected, f *facts) {
			e.Cluster.Spec.KubeProxy.Mode, f.daemonSets, f.deployments = spec.ProxyNone, nil, nil
		}, []string{"Deployment kube-system/coredns is missing"}},
	} {
		expected, f := healthy()
		c.change(&expected, &f)
		if diff := cmp.Diff(c.want, lines(judge(expected, f))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func bare() Expected {
	return Expected{Cluster: &spec.Cluster{Spec: spec.ClusterSpec{KubeProxy: spec.KubeProxy{Mode: spec.ProxyNone}, DNS: spec.DNS{Disabled: true}}}}
}

func TestCheckLooksAtTheSystemAndThePodNetworkOnly(t *testing.T) {
	client := shared.ControlPlane(t).Client
	for _, d := range []struct{ namespace, name, addon, priority string }{
		{"kube-system", "critical", "", "system-cluster-critical"},
		{"kube-system", "ordinary", "", ""},
		{"default", "network", addon.Network, ""},
		{"default", "ordinary", "extras", ""},
		{"default", "foreign", "", "system-cluster-critical"},
	} {
		deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: d.name}}
		if d.addon != "" {
			deployment.Labels = map[string]string{addon.Label: d.addon}
		}
		deployment.Spec.Selector, deployment.Spec.Template = template(d.name, d.priority)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: d.name, Labels: deployment.Spec.Template.Labels}, Spec: deployment.Spec.Template.Spec}
		pod.Spec.PriorityClassName = ""
		_, err := client.AppsV1().Deployments(d.namespace).Create(t.Context(), deployment, metav1.CreateOptions{})
		_, podErr := client.CoreV1().Pods(d.namespace).Create(t.Context(), pod, metav1.CreateOptions{})
		if err := errors.Join(err, podErr); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			ctx, options := context.WithoutCancel(t.Context()), metav1.DeleteOptions{}
			if err := errors.Join(client.AppsV1().Deployments(d.namespace).Delete(ctx, d.name, options), client.CoreV1().Pods(d.namespace).Delete(ctx, d.name, options)); err != nil {
				t.Error(err)
			}
		})
	}
	found, err := Check(t.Context(), client, bare())
	want := []string{
		"Deployment kube-system/critical " + unobserved, "Deployment default/network " + unobserved,
		"pod default/network is not ready: Pending", "pod kube-system/critical is not ready: Pending",
	}
	if diff := cmp.Diff(want, lines(found.Problems)); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func settings(timeout time.Duration, count int32) spec.Validation {
	return spec.Validation{Timeout: &metav1.Duration{Duration: timeout}, PollInterval: &metav1.Duration{Duration: time.Millisecond}, Count: count}
}

func TestWaitCountsLooksInARow(t *testing.T) {
	looks := 0
	expect := func(context.Context) (Expected, error) {
		expected := bare()
		switch looks++; looks {
		case 1:
			return expected, errors.New("throttled")
		case 4:
			expected.Minimum = map[string]int{"workers": 1}
		}
		return expected, nil
	}
	var output bytes.Buffer
	found, err := Wait(t.Context(), shared.ControlPlane(t).Client, expect, settings(time.Minute, 3), report.New(&output))
	if err != nil || !found.Healthy() || looks != 7 || !strings.Contains(output.String(), "the machines cannot be listed: throttled") {
		t.Errorf("got %v and %v after %d looks, want 7, and said\n%s", found, err, looks, &output)
	}
}

func TestAnAPIServerThatIsNotUpIsAProblemAndARefusalAnError(t *testing.T) {
	wait := func(config *rest.Config) (Report, error) {
		expect := func(context.Context) (Expected, error) { return bare(), nil }
		return Wait(t.Context(), kubernetes.NewForConfigOrDie(config), expect, settings(20*time.Millisecond, 1), report.New(new(bytes.Buffer)))
	}
	down := rest.CopyConfig(shared.ControlPlane(t).Config)
	down.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("the tunnel is down") }
	if found, err := wait(down); !errors.Is(err, ErrUnhealthy) || len(found.Problems) != 1 || !strings.Contains(err.Error(), "the tunnel is down") {
		t.Errorf("got %v and %v", found, err)
	}
	stranger := rest.AnonymousClientConfig(shared.ControlPlane(t).Config)
	stranger.BearerToken = "expired"
	if _, err := wait(stranger); err == nil || errors.Is(err, ErrUnhealthy) || !strings.Contains(err.Error(), "refuses") {
		t.Errorf("got %v", err)
	}
}
