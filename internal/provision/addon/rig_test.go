package addon

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

const password = "hunter2"

var shared testbed.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

func newCluster(manifests ...string) *spec.Cluster {
	cluster := &spec.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "demo"}}
	for i, manifest := range manifests {
		cluster.Spec.Addons = append(cluster.Spec.Addons, spec.Addon{Name: fmt.Sprint("addon", i), Manifest: spec.Source{Inline: manifest}})
	}
	cluster.Default()
	cluster.Spec.Validation.Timeout.Duration, cluster.Spec.Validation.PollInterval.Duration = 30*time.Second, 20*time.Millisecond
	return cluster
}

func withChart(values string) *spec.Cluster {
	cluster := newCluster()
	cluster.Spec.CloudProvider = &spec.CloudProvider{Image: "registry.example.com:5000/lazuli:v1", Values: &spec.Source{Inline: values}}
	cluster.Spec.Network.Routes = spec.RoutesCloud
	return cluster
}

func configMap(name, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {key: %q}}\n", name, value)
}

// rig applies to a real API server that only its config's Dial leads to.
type rig struct {
	*testing.T
	client kubernetes.Interface
	config *rest.Config
	next   http.RoundTripper
	writes int
	// onWrite is called after each.
	onWrite func()
	log     *report.Log
	output  bytes.Buffer
}

func newRig(t *testing.T) *rig {
	t.Helper()
	controlPlane := shared.ControlPlane(t)
	r := &rig{T: t, client: controlPlane.Client, config: rest.CopyConfig(controlPlane.Config), onWrite: func() {}}
	address := strings.Trim(strings.TrimPrefix(r.config.Host, "https://"), "/")
	r.config.Host = "https://127.0.0.1:1"
	r.config.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	r.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		r.next = next
		return r
	})
	t.Cleanup(func() {
		r.onWrite = func() {}
		r.must(Apply(context.WithoutCancel(t.Context()), r.config, newCluster(), Options{Log: report.New(&r.output)}))
	})
	return r
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") {
		r.writes++
		defer r.onWrite()
	}
	return r.next.RoundTrip(request)
}

func (r *rig) WrappedRoundTripper() http.RoundTripper { return r.next }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) try(cluster *spec.Cluster, dryRun bool) error {
	r.writes, r.log = 0, report.New(&r.output)
	return Apply(r.Context(), r.config, cluster, Options{ControlPlanes: 3, DryRun: dryRun, Log: r.log})
}

func (r *rig) changes() (all []string) {
	for _, change := range r.log.Changes() {
		all = append(all, change.What)
	}
	return all
}

// apply checks that a preview writes nothing and foretells the changes, and that a second apply writes nothing.
// It returns the changes and all that was shown.
func (r *rig) apply(cluster *spec.Cluster) (changes []string, shown string) {
	r.Helper()
	r.must(r.try(cluster, true))
	foretold, shown := r.changes(), fmt.Sprint(r.log.Changes())
	if r.writes > 0 {
		r.Errorf("the preview made %d writes", r.writes)
	}
	r.must(r.try(cluster, false))
	changes, shown = r.changes(), shown+fmt.Sprint(r.log.Changes())+r.output.String()
	if !slices.Equal(foretold, changes) {
		r.Errorf("the preview showed\n%q, and the changes are\n%q", foretold, changes)
	}
	if r.must(r.try(cluster, false)); r.writes > 0 || len(r.changes()) > 0 {
		r.Errorf("a second apply made %d writes: %v", r.writes, r.log.Changes())
	}
	return changes, shown
}

func (r *rig) want(cluster *spec.Cluster, want ...string) (shown string) {
	r.Helper()
	got, shown := r.apply(cluster)
	if !slices.Equal(got, want) {
		r.Errorf("the changes are\n%q, want\n%q", got, want)
	}
	return shown
}

func (r *rig) exists(path string) bool {
	r.Helper()
	err := r.client.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").Do(r.Context()).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		r.Fatal(err)
	}
	return err == nil
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
	if err != nil && strings.Contains(err.Error(), password) {
		t.Errorf("the error shows a secret: %v", err)
	}
}
