package drain

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

var shared testbed.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// rig is a Node and a namespace of one name. No kubelet ends a pod that has a grace period.
type rig struct {
	*testing.T
	name   string
	client kubernetes.Interface
	output bytes.Buffer
}

func newRig(t *testing.T, ready corev1.ConditionStatus) *rig {
	t.Helper()
	r := &rig{T: t, client: shared.ControlPlane(t).Client}
	meta := metav1.ObjectMeta{GenerateName: "drain-"}
	namespace, err := r.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	r.must(err)
	r.name = namespace.Name
	status := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}
	_, err = r.client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.name}, Status: status}, metav1.CreateOptions{})
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) pod(meta metav1.ObjectMeta, grace int64) error {
	_, err := r.client.CoreV1().Pods(r.name).Create(r.Context(), &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		NodeName: r.name, TerminationGracePeriodSeconds: &grace, Containers: []corev1.Container{{Name: "main", Image: "main"}},
	}}, metav1.CreateOptions{})
	return err
}

func (r *rig) drain(timeout time.Duration) error {
	return Node(r.Context(), r.client, r.name, timeout, report.New(&r.output))
}

func (r *rig) cordoned() bool {
	node, err := r.client.CoreV1().Nodes().Get(r.Context(), r.name, metav1.GetOptions{})
	r.must(err)
	return node.Spec.Unschedulable
}

func TestStaticPodsAndThoseOfDaemonSetsStay(t *testing.T) {
	r := newRig(t, corev1.ConditionTrue)
	owner := func(kind string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: "owner", UID: "1", Controller: new(true)}}
	}
	r.must(r.pod(metav1.ObjectMeta{Name: "bare"}, 0))
	r.must(r.pod(metav1.ObjectMeta{Name: "replica", OwnerReferences: owner("ReplicaSet")}, 0))
	r.must(r.pod(metav1.ObjectMeta{Name: "static", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "1"}}, 0))
	controlPlane := shared.ControlPlane(t)
	request := controlPlane.Client.AppsV1().RESTClient().Post().Namespace(r.name).Resource("daemonsets").SetHeader("Content-Type", "application/yaml")
	r.must(request.Body([]byte(`{metadata: {name: owner}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`)).Do(t.Context()).Error())
	r.must(r.pod(metav1.ObjectMeta{Name: "daemon", OwnerReferences: owner("DaemonSet")}, 0))

	r.must(r.drain(time.Minute))
	pods, err := r.client.CoreV1().Pods(r.name).List(t.Context(), metav1.ListOptions{})
	r.must(err)
	var left []string
	for _, pod := range pods.Items {
		left = append(left, pod.Name)
	}
	if !slices.Equal(left, []string{"daemon", "static"}) || !r.cordoned() || !strings.HasSuffix(r.output.String(), "again: "+r.name+"/bare\n") {
		t.Errorf("left %v, cordoned: %v, and said\n%s", left, r.cordoned(), &r.output)
	}
	if r.must(Uncordon(t.Context(), r.client, r.name)); r.cordoned() {
		t.Error("it is still cordoned")
	}
	r.must(Uncordon(t.Context(), r.client, "absent"))
	r.must(Node(t.Context(), r.client, "absent", time.Minute, report.New(&r.output)))
}

func TestATimeOutSaysWhatHoldsEachPod(t *testing.T) {
	r := newRig(t, corev1.ConditionTrue)
	r.must(r.pod(metav1.ObjectMeta{Name: "slow"}, 600))
	r.must(r.pod(metav1.ObjectMeta{Name: "held", Finalizers: []string{"example.com/hold"}}, 0))
	err := r.drain(2 * time.Second)
	for _, want := range []string{"/slow is evicted, and has not stopped yet", "/held is evicted, and waits for the finalizers example.com/hold"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Node(ctx, r.client, r.name, 0, report.New(&r.output)); !errors.Is(err, context.Canceled) {
		t.Errorf("after an interruption: %v", err)
	}
}

func TestThePodsOfADeadNodeAreNotWaitedFor(t *testing.T) {
	r := newRig(t, corev1.ConditionUnknown)
	r.must(r.pod(metav1.ObjectMeta{Name: "slow"}, 600))
	r.must(r.drain(time.Minute))
	if pod, err := r.client.CoreV1().Pods(r.name).Get(t.Context(), "slow", metav1.GetOptions{}); err != nil || pod.DeletionTimestamp == nil {
		t.Errorf("the pod was not evicted: %v", err)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func TestAPodThatKeepsComingBackDoesNotHoldTheDrain(t *testing.T) {
	r := newRig(t, corev1.ConditionTrue)
	r.must(r.pod(metav1.ObjectMeta{GenerateName: "pinned-"}, 0))
	config, evictions := rest.CopyConfig(shared.ControlPlane(t).Config), 0
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/eviction") {
				evictions++
				if err := r.pod(metav1.ObjectMeta{GenerateName: "pinned-"}, 0); err != nil {
					return nil, err
				}
			}
			return next.RoundTrip(request)
		})
	})
	r.must(Node(t.Context(), kubernetes.NewForConfigOrDie(config), r.name, 30*time.Second, report.New(&r.output)))
	if evictions != 2 {
		t.Errorf("%d evictions, want 2", evictions)
	}
}
