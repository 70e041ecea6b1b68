package join

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/identity"
	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
	"github.com/lazuli-k8s/lazuli/pkg/metadata"
)

const balancerAddress = "10.224.255.1"

var (
	started   *testbed.ControlPlane
	apiServer = sync.OnceValues(func() (_ *testbed.ControlPlane, err error) {
		started, err = testbed.StartControlPlane(context.Background())
		return started, err
	})
	authorities = sync.OnceValue(func() *pki.Authorities { return must(pki.NewAuthorities(10 * 365 * 24 * time.Hour)) })

	secretPattern = regexp.MustCompile(`secret-[a-z-]+|PRIVATE KEY`)
)

func TestMain(m *testing.M) {
	code := m.Run()
	if started != nil {
		if err := started.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got the error %v, want one with %q", err, part)
	}
}

func secretsIn(text []byte) []string {
	return slices.Compact(slices.Sorted(slices.Values(secretPattern.FindAllString(string(text), -1))))
}

func testCluster() *spec.Cluster {
	return must(must(spec.Load([]string{"testdata/cluster.yaml"}, nil)).Resolve(""))
}

// rig is a cluster's machines in the simulator, and its bundle.
type rig struct {
	t      *testing.T
	sim    *azsim.Server
	roots  *x509.CertPool
	bundle Bundle
	boots  map[string]Boot
	// clientID differs between rigs, since the login library keeps tokens for the whole process.
	clientID string

	control, jump, payments azsim.Node
	web                     []azsim.Node

	// blob is nil while storage is down.
	blob      atomic.Pointer[[]byte]
	blobReads atomic.Int32

	// balancer is where the internal load balancer leads, on loopback. With none, connections fail.
	balancer string
	server   *server
	kube     kubernetes.Interface
	// ahead is how far the join service's clock is ahead.
	ahead atomic.Int64
}

func newRig(t *testing.T) *rig {
	t.Helper()
	sim := must(azsim.Start(azsim.Options{}))
	t.Cleanup(sim.Close)
	check(t, sim.AddCluster(azsim.Cluster{}))
	// What docs/joining.md says that the service needs.
	sim.SetRole([]string{
		"Microsoft.Compute/virtualMachines/read", "Microsoft.Network/networkInterfaces/read",
		"Microsoft.Compute/virtualMachineScaleSets/virtualMachines/read", "Microsoft.Compute/virtualMachineScaleSets/networkInterfaces/read",
	})
	r := &rig{
		t: t, sim: sim, roots: x509.NewCertPool(), boots: map[string]Boot{}, clientID: rand.Text(),
		control: must(sim.AddVM(azsim.VM{Name: "Control-1"})), jump: must(sim.AddVM(azsim.VM{Name: "jump-1"})),
		web:      must(sim.AddScaleSet(azsim.ScaleSet{Name: "web", Count: 2})),
		payments: must(sim.AddScaleSet(azsim.ScaleSet{Name: "payments", Count: 1}))[0],
	}
	sim.SetManagedIdentities(azsim.ManagedIdentity{ClientID: r.clientID})
	storage := httptest.NewTLSServer(http.HandlerFunc(r.serveBlob))
	t.Cleanup(storage.Close)
	r.roots.AddCert(storage.Certificate())
	r.roots.AppendCertsFromPEM(slices.Concat(sim.CAPEM(), sim.AttestationRootPEM()))

	cluster := testCluster()
	cluster.Spec.Azure.SubscriptionID, cluster.Spec.CloudProvider.MetadataEndpoint = azsim.Subscription, sim.MetadataURLFor(r.control.Name)
	scaleSet := func(instance azsim.Node) string { return filepath.Dir(filepath.Dir(instance.ID)) }
	r.bundle = Bundle{
		Cluster: cluster, Authorities: authorities(), Cloud: identity.Cloud{ResourceManager: sim.URL(), Audience: sim.URL()},
		SANs: []string{"api.example.com"}, APIAddress: balancerAddress, Founder: "Control-1",
		Groups: []Group{
			{Name: "control", VMIDs: []string{r.control.ID + "-spare", r.control.ID}, CloudConfig: []byte("secret-control-config")},
			{Name: "web", ScaleSetID: scaleSet(r.web[0]), CloudConfig: []byte("secret-unused")},
			{Name: "payments", ScaleSetID: scaleSet(r.payments), CloudConfig: []byte("secret-payments-config")},
			{Name: "jump", VMIDs: []string{r.jump.ID}},
		},
	}
	r.publish()
	for _, group := range cluster.Spec.InstanceGroups {
		sources := testSources
		sources.Authority, sources.BundleURL, sources.ClientID = authorities().Kubernetes.Cert, storage.URL+"/account/cluster/bundle", r.clientID
		r.boots[group.Name] = must(NewBoot(cluster, &group, sources))
	}
	return r
}

func (r *rig) serveBlob(w http.ResponseWriter, request *http.Request) {
	r.blobReads.Add(1)
	login, valid := r.sim.Grant(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
	content := r.blob.Load()
	if !valid || login.ClientID != r.clientID || strings.TrimRight(login.Audience, "/") != "https://storage.azure.com" || content == nil {
		w.Header().Set("x-ms-error-code", "AuthorizationPermissionMismatch")
		w.WriteHeader(http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(*content)))
	_, _ = w.Write(*content)
}

// publish writes the bundle as an apply does, and lets the service's copy age.
func (r *rig) publish() {
	var present []byte
	if content := r.blob.Load(); content != nil {
		present = *content
	}
	r.blob.Store(new(must(r.bundle.Encode(present))))
	if r.server != nil {
		r.server.bundle.Invalidate(struct{}{})
	}
}

// serve starts the join service, with a real API server that has no Nodes.
func (r *rig) serve(adjust ...func(*server)) *rig {
	t := r.t
	cp, err := apiServer()
	check(t, err)
	r.kube = cp.Client
	check(t, r.kube.CoreV1().Nodes().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))

	r.server, err = newServer(t.Context(), r.boots["control"], r.roots, report.New(io.Discard))
	check(t, err)
	r.server.kubernetes.Set(struct{}{}, r.kube)
	r.server.now = func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }
	r.server.directory.every = time.Millisecond
	for _, change := range adjust {
		change(r.server)
	}
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	r.balancer = listener.Addr().String()
	ended := make(chan error)
	go func() { ended <- r.server.serve(t.Context(), paced(vnetListener{listener}, time.Millisecond)) }()
	t.Cleanup(func() { check(t, <-ended) })
	return r
}

func (r *rig) register(name string, ready corev1.ConditionStatus, version string, labels map[string]string) {
	r.t.Helper()
	_, err := r.kube.CoreV1().Nodes().Create(r.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}, NodeInfo: corev1.NodeSystemInfo{KubeletVersion: version},
		},
	}, metav1.CreateOptions{})
	check(r.t, err)
}

// vnetListener shows a caller at 127.A.B.C as the machine at 10.A.B.C.
type vnetListener struct{ net.Listener }

func (l vnetListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return vnetConn{conn}, err
}

type vnetConn struct{ net.Conn }

func (c vnetConn) RemoteAddr() net.Addr {
	return &net.TCPAddr{IP: inNetwork(10, addressOf(c.Conn.RemoteAddr().String())), Port: 1}
}

func inNetwork(first byte, address netip.Addr) net.IP {
	return append(net.IP{first}, address.AsSlice()[1:]...)
}

// vm runs Up as one simulated machine. Its files are in a folder, and what it would hand to kubeadm is kept.
type vm struct {
	*machine
	rig     *rig
	root    string
	address netip.Addr

	requests []bootstrap.Request
	// failure ends the next bootstrap early.
	failure   error
	hasJoined bool
}

// fakeSystemctl knows of one unit, and takes a folder's files for the machine's.
const fakeSystemctl = `systemctl() { case "$*" in *is-*) [ -e "$ROOT/running" ] ;; enable*) : >"$ROOT/running" ;; esac; }; `

func (r *rig) vm(of azsim.Node, group string) *vm {
	v := &vm{rig: r, root: r.t.TempDir(), address: of.IPv4}
	boot := r.boots[group]
	boot.MetadataEndpoint = r.sim.MetadataURLFor(of.Name)
	v.machine = &machine{
		boot: boot, host: v, roots: r.roots, metadata: must(metadata.New(metadata.Options{Endpoint: boot.MetadataEndpoint})),
		options: node.Options{Log: report.New(io.Discard)},
		joined:  func(context.Context, host.Host) (bool, error) { return v.hasJoined, nil },
		bootstrap: func(_ context.Context, _ host.Host, request bootstrap.Request, options node.Options) error {
			v.requests = append(v.requests, request)
			v.hasJoined = v.failure == nil && !options.DryRun && !options.Warm
			return v.failure
		},
	}
	return v
}

func (v *vm) Exec(ctx context.Context, command host.Command) error {
	args := slices.Clone(command.Args)
	for i, arg := range args {
		if strings.HasPrefix(arg, "/") {
			args[i] = v.root + arg
		} else if strings.Contains(arg, "systemctl") {
			args[i] = fakeSystemctl + arg
		}
	}
	command.Args = append([]string{"ROOT=" + v.root}, args...)
	return host.Local{}.Exec(ctx, command)
}

func (v *vm) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if !strings.HasPrefix(address, balancerAddress+":") || v.rig.balancer == "" {
		return nil, errors.New("no route to " + address)
	}
	return (&net.Dialer{LocalAddr: &net.TCPAddr{IP: inNetwork(127, v.address)}}).DialContext(ctx, network, v.rig.balancer)
}

func (v *vm) try() error { return v.up(v.rig.t.Context()) }

// join returns what the machine was set up with.
func (v *vm) join() bootstrap.Request {
	v.rig.t.Helper()
	check(v.rig.t, v.try())
	return v.requests[len(v.requests)-1]
}

func (v *vm) isRefused(reason string) {
	v.rig.t.Helper()
	wantError(v.rig.t, v.try(), reason)
	if len(v.requests) > 0 || len(v.files()) > 0 {
		v.rig.t.Errorf("a refused machine was set up %d times, and has the files %v", len(v.requests), v.files())
	}
}

func (v *vm) files() []string {
	var files []string
	check(v.rig.t, filepath.WalkDir(v.root, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, strings.TrimPrefix(path, v.root))
		}
		return err
	}))
	return files
}

// application returns a new key's way to the service, and a good request for it.
func (v *vm) application() (*applicant, application) {
	ctx := v.rig.t.Context()
	a := must(newApplicant(v.boot, v))
	nonce := must(call[challenge](ctx, a, http.MethodGet, noncePath, nil)).Nonce
	return a, application{Group: v.boot.Group, Document: must(v.metadata.AttestedDocument(ctx, nonce))}
}

func (r *rig) issuerFetches() int {
	return len(r.sim.Calls().Where(func(c azsim.Call) bool { return strings.HasSuffix(r.sim.AttestationIssuerURL(), c.Path) }))
}

func replaced(t *testing.T, content []byte, old, next string) []byte {
	t.Helper()
	if !bytes.Contains(content, []byte(old)) {
		t.Fatalf("%q is not there to be replaced", old)
	}
	return bytes.ReplaceAll(content, []byte(old), []byte(next))
}
