//go:build hosts && linux

package hosts

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

const machineToken = "token-of-the-lab"

// machineAPI makes and destroys hosts. Like a cloud, it answers before a host has booted.
type machineAPI struct {
	t       *testing.T
	lab     *lab.Lab
	booting sync.WaitGroup

	mu    sync.Mutex
	calls []string
	// nodes lists the cluster's Nodes while it is set.
	nodes func() []string
}

func (m *machineAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := strings.TrimPrefix(r.URL.Path, "/")
	m.calls = append(m.calls, r.Method+" "+name)
	switch h := m.lab.Host(name); {
	case r.Header.Get("Authorization") != machineToken:
		w.WriteHeader(http.StatusUnauthorized)
	case r.Method == http.MethodPut && h == nil:
		m.booting.Go(func() {
			if _, err := m.lab.StartHost(m.t.Context(), name, lab.HostOptions{}); err != nil {
				m.t.Error(err)
			}
		})
	case r.Method == http.MethodDelete && h != nil:
		if m.nodes != nil && slices.Contains(m.nodes(), name) {
			m.t.Errorf("%s is destroyed while it is a Node", name)
		}
		if err := h.Destroy(); err != nil {
			m.t.Error(err)
		}
	default:
		w.WriteHeader(http.StatusConflict)
	}
}

// expect checks the calls since it was last called, in any order.
func (m *machineAPI) expect(want ...string) {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Sort(m.calls); !slices.Equal(m.calls, want) {
		m.t.Fatalf("the module called %v, want %v", m.calls, want)
	}
	m.calls = nil
}

func (m *machineAPI) watch(nodes func() []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.nodes = nodes
}

func installTofu(t *testing.T) (dir string) {
	t.Helper()
	script, err := testbed.RepositoryPath("hack", "install-tool.sh")
	if err != nil {
		t.Fatal(err)
	}
	install := exec.CommandContext(t.Context(), script, "opentofu")
	install.Stderr = t.Output()
	printed, err := install.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(printed))
}

func TestAModuleBuildsGrowsShrinksAndDestroysACluster(t *testing.T) {
	fullSuite(t)
	tofuDir := installTofu(t) // before the network is left behind
	l := newLab(t)
	if l == nil {
		return
	}
	const control, first, second = "demo-control-1", "demo-workers-1", "demo-workers-2"
	api := &machineAPI{t: t, lab: l}
	server := httptest.NewServer(api)
	defer api.booting.Wait()
	defer server.Close()
	addresses := map[string]string{}
	for _, name := range []string{control, first, second} {
		address, err := l.AddressFor(name)
		l.Must(err)
		addresses[name] = address.Addr().String()
	}
	values, err := json.Marshal(map[string]any{"api": server.URL, "addresses": addresses})
	l.Must(err)
	module, err := testbed.RepositoryPath("tests", "hosts", "testdata", "tofu")
	l.Must(err)

	c := l.Cluster(l.Spec("demo", lab.Group("control", spec.RoleControlPlane), lab.Group("workers", spec.RoleWorker)))
	c.Env = []string{"PATH=" + tofuDir + ":" + os.Getenv("PATH"), "LAB_TOKEN=" + machineToken}
	c.Spec.Spec.OpenTofu = &spec.OpenTofu{
		Module: module, Values: &spec.Source{Inline: string(values)}, Secrets: []spec.EnvVar{{Name: "token", Value: spec.Source{Env: "LAB_TOKEN"}}},
	}
	workers := &spec.Machines{}
	c.Spec.Group("workers").Machines = workers
	preview := func(command, want string) {
		t.Helper()
		if result := c.Try(command); result.Code != 2 || !strings.Contains(result.Output, want) {
			t.Fatalf("the preview exited with %d, want 2 and %q", result.Code, want)
		}
		api.expect()
	}

	preview("apply", `create terraform_data.machine["demo-workers-1"]`)
	if strings.Contains(c.Run("apply", "--yes").Output, machineToken) {
		t.Error("the token was printed")
	}
	api.expect("PUT "+control, "PUT "+first)
	admin := c.Admin()
	nodes := func() (names []string) {
		list, err := admin.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		if err != nil {
			t.Error(err)
			return nil
		}
		for _, node := range list.Items {
			names = append(names, node.Name)
		}
		return names
	}
	wantNodes := func(want ...string) {
		t.Helper()
		if got := nodes(); !slices.Equal(got, want) {
			t.Fatalf("the Nodes are %v, want %v", got, want)
		}
	}
	wantNodes(control, first)
	api.watch(nodes)
	c.Run("apply") // Any change would make it exit with 2.
	c.Run("status")

	workers.Min = new(int32(2))
	c.Run("apply", "--yes")
	api.expect("PUT " + second)
	wantNodes(control, first, second)

	// One worker goes, and the other comes back at its address with a new key.
	workers.Min, workers.Image = nil, "newer"
	preview("apply", `destroy terraform_data.machine["demo-workers-2"]`)
	c.Run("apply", "--yes")
	api.expect("DELETE "+first, "DELETE "+second, "PUT "+first)
	wantNodes(control, first)

	api.watch(nil)
	preview("delete", `destroy terraform_data.machine["demo-control-1"]`)
	c.Run("delete", "--yes")
	api.expect("DELETE "+control, "DELETE "+first)
	inModule, _ := filepath.Glob(module + "/*")
	inCache, _ := filepath.Glob(c.Home + "/.cache/lazuli/opentofu/*")
	if len(l.Hosts()) > 0 || len(inModule) != 1 || len(inCache) > 0 {
		t.Errorf("left: %d hosts, %v and %v", len(l.Hosts()), inModule, inCache)
	}
}
