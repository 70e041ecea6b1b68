package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

const demo = `apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  kubernetesVersion: 1.34.3
  ssh: {privateKey: {secretRef: {name: ssh, key: id}}}
  instanceGroups:
    - {name: control, role: ControlPlane, hosts: [{name: cp1, address: 192.0.2.1}]}
`

const workerGroup = `apiVersion: cluster.lazuli.io/v1alpha1
kind: InstanceGroup
metadata: {name: workers}
spec: {cluster: demo, role: Worker, hosts: [{name: w1, address: 192.0.2.2}]}
`

const chartNamespace = "lazuli-system"

// management is an API server with the chart installed. It starts with the first test that needs it.
var management struct {
	once  sync.Once
	plane *testbed.ControlPlane
	admin client.Client
	err   error
}

func TestMain(m *testing.M) {
	code := m.Run()
	if management.plane != nil && management.plane.Stop() != nil {
		code = 1
	}
	os.Exit(code)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not say %q", text, part)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func parseObject(text string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(must(yaml.YAMLToJSON([]byte(text)))); err != nil {
		panic(err)
	}
	return object
}

func helm(t *testing.T, args ...string) (string, error) {
	t.Helper()
	return testbed.Helm(t.Context(), t.TempDir(), append(args, must(testbed.RepositoryPath("deploy", "operator")), "--set", "image.repository=example.com/lazuli")...)
}

func install(t *testing.T, namespace string, args ...string) error {
	t.Helper()
	_, err := helm(t, append([]string{"install", "lazuli-operator", "--kubeconfig", management.plane.Kubeconfig, "--namespace", namespace, "--create-namespace"}, args...)...)
	return err
}

// rig is a namespace with a Secret "ssh", and an operator that has only its chart's rights.
type rig struct {
	t *testing.T
	owner
	admin   client.Client
	options Options
	// user is who the operator is.
	user string
	// mayBeRefused is set once the operator's rights are taken away.
	mayBeRefused bool

	mu sync.Mutex
	// calls has the operator's requests in the namespace, as "METHOD resource".
	calls []string
	// intercept, if set, stands between the operator and the API server.
	intercept func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error)
	stepper   client.Client
}

func newRig(t *testing.T) *rig {
	t.Helper()
	m := &management
	m.once.Do(func() {
		if m.plane, m.err = testbed.StartControlPlane(context.WithoutCancel(t.Context())); m.err == nil {
			m.admin, m.err = must(client.New(m.plane.Config, client.Options{})), install(t, chartNamespace)
		}
	})
	succeed(t, m.err)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "team-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	succeed(t, m.admin.Create(t.Context(), namespace))
	r := &rig{t: t, owner: owner{Namespace: namespace.Name, Name: "demo"}, admin: client.NewNamespacedClient(m.admin, namespace.Name), user: accountUser(chartNamespace, operatorName)}
	r.options = Options{
		Namespaces: []string{r.Namespace}, JobImage: "example.com/lazuli:v1", JobTimeout: time.Hour, RetryAfter: time.Hour, KubeconfigValidity: 24 * time.Hour,
		LeaseNamespace: chartNamespace, ProbeAddress: "0", MetricsAddress: "0",
	}
	r.putSecret("ssh", "id", sshKey())
	r.awaitRight(r.user, "list", "secrets", "")
	return r
}

// confineOperator installs one whose rights are in this namespace alone.
func (r *rig) confineOperator() {
	r.t.Helper()
	home := r.Namespace + "-operator"
	succeed(r.t, install(r.t, home, "--set", "namespaces={"+r.Namespace+"}"))
	r.user, r.options.LeaseNamespace = accountUser(home, operatorName), home
	r.awaitRight(r.user, "list", "secrets", "")
}

func accountUser(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// may takes a resource as "name" or "name.group".
func (r *rig) may(user, namespace, verb, resource, name string) bool {
	resource, group, _ := strings.Cut(resource, ".")
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: group, Resource: resource, Name: name},
	}}
	succeed(r.t, management.admin.Create(r.t.Context(), review))
	return review.Status.Allowed
}

// awaitRight waits for the authorizer, which learns of roles through a watch.
func (r *rig) awaitRight(user, verb, resource, name string) {
	r.t.Helper()
	eventually(r.t, "the rights of "+user, func() bool { return r.may(user, r.Namespace, verb, resource, name) })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// config fails the test if the chart's roles do not cover a request.
func (r *rig) config() *rest.Config {
	config := rest.CopyConfig(management.plane.Config)
	config.Impersonate.UserName = r.user
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			send := func() (*http.Response, error) { return r.send(next, request) }
			r.mu.Lock()
			intercept := r.intercept
			r.mu.Unlock()
			if intercept != nil {
				return intercept(request, send)
			}
			return send()
		})
	})
	return config
}

func (r *rig) send(next http.RoundTripper, request *http.Request) (*http.Response, error) {
	if _, rest, found := strings.Cut(request.URL.Path, "/namespaces/"+r.Namespace+"/"); found && !request.URL.Query().Has("watch") {
		resource, _, _ := strings.Cut(rest, "/")
		r.mu.Lock()
		r.calls = append(r.calls, request.Method+" "+resource)
		r.mu.Unlock()
	}
	response, err := next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusForbidden && !r.mayBeRefused {
		r.t.Errorf("the operator may not %s %s", request.Method, request.URL.Path)
	}
	return response, err
}

func (r *rig) setIntercept(intercept func(*http.Request, func() (*http.Response, error)) (*http.Response, error)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = intercept
}

// count returns the number of calls that start with any of the prefixes.
func (r *rig) count(prefixes ...string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range r.calls {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(call, prefix) }) {
			n++
		}
	}
	return n
}

func (r *rig) writes() int { return r.count("POST", "PUT", "PATCH", "DELETE") }

// start runs the whole operator, with its watches, and returns what stops it.
func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(klog.NewContext(r.t.Context(), klog.Logger{}))
	config, options := r.config(), r.options
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(ctx, config, options); err != nil {
			r.t.Errorf("the operator ended with %v", err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// reconcileOnce is an operator that starts, looks once and is gone, so nothing can depend on its memory.
func (r *rig) reconcileOnce() (wakeAfter time.Duration, err error) {
	if r.stepper == nil {
		r.stepper = must(client.New(r.config(), client.Options{Mapper: r.admin.RESTMapper()}))
	}
	once := &reconciler{client: r.stepper, options: &r.options, announcer: &announcer{events: &events.FakeRecorder{}}}
	result, err := once.Reconcile(klog.NewContext(r.t.Context(), klog.Logger{}), requestFor(r.owner))
	return result.RequeueAfter, err
}

var errKilled = errors.New("the operator was killed")

// settle reconciles until nothing more is written, and checks on the way that no two Jobs run.
func (r *rig) settle() (wakeAfter time.Duration) {
	r.t.Helper()
	for range 40 {
		before := r.writes()
		wakeAfter, err := r.reconcileOnce()
		if err != nil && !errors.Is(err, errKilled) {
			r.t.Fatal(err)
		}
		if open := r.openJobs(); len(open) > 1 {
			r.t.Fatalf("%d Jobs run at once", len(open))
		}
		if err == nil && r.writes() == before {
			return wakeAfter
		}
	}
	r.t.Fatalf("the operator keeps writing: %v", r.calls[len(r.calls)-30:])
	return 0
}

func (r *rig) create(text string) {
	r.t.Helper()
	succeed(r.t, r.admin.Create(r.t.Context(), parseObject(text)))
}

func (r *rig) object(kind, name string) *unstructured.Unstructured {
	object := untyped(kind)
	object.SetName(name)
	return object
}

func (r *rig) patch(object client.Object, text string) {
	r.t.Helper()
	succeed(r.t, r.admin.Patch(r.t.Context(), object, client.RawPatch(types.MergePatchType, must(yaml.YAMLToJSON([]byte(text))))))
}

// edit lays YAML over the Cluster.
func (r *rig) edit(text string) {
	r.t.Helper()
	r.patch(r.object(spec.KindCluster, r.Name), text)
}

func (r *rig) remove(object client.Object, options ...client.DeleteOption) {
	r.t.Helper()
	succeed(r.t, r.admin.Delete(r.t.Context(), object, options...))
}

func (r *rig) deleteCluster(options ...client.DeleteOption) {
	r.t.Helper()
	r.remove(r.object(spec.KindCluster, r.Name), options...)
}

// cluster returns nil once it is gone.
func (r *rig) cluster() *spec.Cluster {
	object := untyped(spec.KindCluster)
	if err := r.admin.Get(r.t.Context(), client.ObjectKey(r.owner), object); err != nil {
		succeed(r.t, client.IgnoreNotFound(err))
		return nil
	}
	return must(typedCluster(object))
}

func (r *rig) secret(name string) *corev1.Secret {
	return must(get[corev1.Secret](r.t.Context(), r.admin, r.Namespace, name))
}

func (r *rig) putSecret(name, key, value string) {
	r.t.Helper()
	if secret := r.secret(name); secret != nil {
		r.patch(secret, fmt.Sprintf("stringData: {%q: %q}", key, value))
		return
	}
	succeed(r.t, r.admin.Create(r.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{key: value}}))
}

func (r *rig) jobs() []batchv1.Job {
	var list batchv1.JobList
	succeed(r.t, r.admin.List(r.t.Context(), &list))
	return list.Items
}

func (r *rig) openJobs() []batchv1.Job {
	return slices.DeleteFunc(r.jobs(), func(job batchv1.Job) bool { return endOf(&job) != nil })
}

func (r *rig) wantNoJob() {
	r.t.Helper()
	if open := r.openJobs(); len(open) > 0 {
		r.t.Fatalf("the Job %s runs", open[0].Name)
	}
}

// want checks a condition, that it is about the present generation, and that Ready agrees with one that is not done.
func (r *rig) want(s step, why reason, parts ...string) {
	r.t.Helper()
	cluster := r.cluster()
	if cluster == nil {
		r.t.Fatal("the Cluster is gone")
	}
	status := map[reason]metav1.ConditionStatus{reasonDone: metav1.ConditionTrue, reasonReady: metav1.ConditionTrue, reasonNotReached: metav1.ConditionUnknown}[why]
	steps := []step{s}
	if status == "" {
		status, steps = metav1.ConditionFalse, append(steps, stepReady)
	}
	for _, s := range steps {
		c := meta.FindStatusCondition(cluster.Status.Conditions, string(s))
		if c == nil || c.Reason != string(why) || c.Status != status || c.ObservedGeneration != cluster.Generation {
			r.t.Fatalf("%s is %+v, want %s for the reason %s at generation %d", s, c, status, why, cluster.Generation)
		}
		wantText(r.t, c.Message, parts...)
	}
}

func (r *rig) await(why reason) {
	r.t.Helper()
	eventually(r.t, "the reason "+string(why), func() bool {
		cluster := r.cluster()
		c := meta.FindStatusCondition(cluster.Status.Conditions, string(stepReady))
		return c != nil && c.Reason == string(why) && c.ObservedGeneration == cluster.Generation
	})
}

func (r *rig) awaitEvent(kind string, why reason, part string) {
	r.t.Helper()
	eventually(r.t, "the event "+string(why), func() bool {
		var list eventsv1.EventList
		succeed(r.t, r.admin.List(r.t.Context(), &list))
		return slices.ContainsFunc(list.Items, func(e eventsv1.Event) bool {
			return e.Type == kind && e.Reason == string(why) && e.Regarding.Name == r.Name && strings.Contains(e.Note, part)
		})
	})
}

// build makes the cluster demo, and leaves it ready.
func (r *rig) build() {
	r.t.Helper()
	r.create(demo)
	r.settle()
	r.takeJob().succeed()
	r.settle()
	r.want(stepReady, reasonReady)
}

// wantGone checks that the Cluster has gone, and that of all that could be ours only these are left.
func (r *rig) wantGone(left ...string) {
	r.t.Helper()
	if cluster := r.cluster(); cluster != nil {
		r.t.Fatalf("the Cluster is still there: %+v", cluster.Status)
	}
	var found []string
	for version, kinds := range map[string][]string{"v1": {"Secret", "ServiceAccount"}, "batch/v1": {"Job"}, "rbac.authorization.k8s.io/v1": {"Role", "RoleBinding"}} {
		for _, kind := range kinds {
			list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: kind + "List"}}
			succeed(r.t, r.admin.List(r.t.Context(), list))
			for _, item := range list.Items {
				if item.Name != "ssh" && item.Name != operatorName {
					found = append(found, kind+" "+item.Name)
				}
			}
		}
	}
	slices.Sort(found)
	wantEqual(r.t, found, left)
}
