package azure

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/join"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/run"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

var shared testbed.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

var authorities = sync.OnceValues(func() (*pki.Authorities, error) { return pki.NewAuthorities(time.Hour) })

func testCluster(t *testing.T) *spec.Cluster {
	t.Helper()
	c, err := spec.Load([]string{"testdata/cluster.yaml"}, nil)
	must(t, err)
	return c
}

// rig is the cluster of testdata/cluster.yaml on the simulator. No machine boots: a real API server stands for the founder's.
type rig struct {
	*testbed.Fixture
	t     *testing.T
	spec  *spec.Cluster
	store *store.Store
	// transport carries the calls to Azure.
	transport policy.Transporter
	// changes and output are those of the last command.
	changes []string
	output  string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := newUnansweringRig(t, azsim.Options{})
	r.answer()
	return r
}

// newUnansweringRig has an API server on which kubeadm has not finished.
func newUnansweringRig(t *testing.T, options azsim.Options) *rig {
	t.Helper()
	options.ReachableBlobs = true
	r := &rig{Fixture: shared.NewFixture(t, testbed.Options{Azure: options, ClusterName: "shop", Timeout: time.Minute}), t: t, spec: testCluster(t)}
	r.transport = r.Azure.Client()
	r.spec.Spec.Azure.Login = &spec.Source{Inline: string(r.Azure.CloudConfig().JSON())}
	r.spec.Spec.CloudProvider.MetadataEndpoint = r.Azure.CloudConfig().InstanceMetadataEndpoint
	var err error
	r.store, err = store.Open(t.Context(), t.TempDir(), store.Options{})
	must(t, err)
	return r
}

// answer does what kubeadm does on the founder.
func (r *rig) answer() {
	r.t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "shop-control-0", Labels: map[string]string{controlPlaneLabel: ""}}}
	_, err := r.Client.CoreV1().Nodes().Create(r.t.Context(), node, metav1.CreateOptions{})
	must(r.t, err)
	_, err = r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(r.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kubeadm-config"}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		must(r.t, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	if target, err := netip.ParseAddrPort(address); err != nil || !target.Addr().IsLoopback() {
		return nil, fmt.Errorf("%s is a simulated address", address)
	}
	return (&net.Dialer{}).DialContext(ctx, network, address)
}

// command runs do as the command line would.
func (r *rig) command(ctx context.Context, dry bool, do func(*session, context.Context) error) error {
	r.t.Helper()
	r.spec.Default()
	must(r.t, r.spec.Validate())
	resolved, err := r.spec.Resolve("")
	must(r.t, err)
	begin := r.store.Lock
	if dry {
		begin = r.store.Preview
	}
	state, err := begin(r.t.Context(), r.spec.Name)
	must(r.t, err)
	defer state.Close()
	made, err := authorities()
	must(r.t, err)
	must(r.t, state.Update(r.t.Context(), func(record *store.Record) {
		if record.Authorities = made; record.Azure == nil {
			record.Cluster = r.spec
		}
	}))

	var output bytes.Buffer
	log := report.New(&output)
	r.Azure.ResetCalls()
	s, err := open(ctx, &run.Run{Cluster: resolved, Declared: r.spec, State: state, DryRun: dry, Log: log, Assets: asset.NewStore(asset.Options{Cache: r.Dir})}, routes{
		azure: r.transport,
		kubernetes: func(pki.Access) *rest.Config {
			config := rest.CopyConfig(r.ControlPlane.Config)
			config.Dial = dialLoopback
			return config
		},
	})
	if err == nil {
		err = do(s, ctx)
	}
	r.changes = nil
	for _, change := range log.Changes() {
		if fmt.Fprintln(&output, change.What, change.Diff); change.Where != "cluster" {
			r.changes = append(r.changes, change.What)
		}
	}
	r.output = output.String()
	return err
}

func (r *rig) tryApply() error { return r.command(r.t.Context(), false, (*session).apply) }

func (r *rig) apply() {
	r.t.Helper()
	must(r.t, r.tryApply())
}

func (r *rig) delete() {
	r.t.Helper()
	must(r.t, r.command(r.t.Context(), false, (*session).delete))
}

// preview returns the changes on Azure, and checks that none was made.
func (r *rig) preview(do func(*session, context.Context) error) []string {
	r.t.Helper()
	must(r.t, r.command(r.t.Context(), true, do))
	r.wantNoWrites()
	return r.changes
}

func (r *rig) withCloud(do func(context.Context, *Cloud)) {
	r.t.Helper()
	must(r.t, r.command(r.t.Context(), false, func(s *session, ctx context.Context) error {
		do(ctx, &Cloud{s})
		return nil
	}))
}

func (r *rig) wantNoWrites() {
	r.t.Helper()
	if writes := r.Azure.Calls().Writes(); len(writes) > 0 {
		r.t.Fatalf("unexpected writes:\n%s\n%s", writes, r.output)
	}
}

// wantSettled checks that one more apply changes nothing.
func (r *rig) wantSettled() {
	r.t.Helper()
	r.apply()
	r.wantNoWrites()
	if len(r.changes) > 0 {
		r.t.Fatalf("changes without a write: %q", r.changes)
	}
}

func (r *rig) wantError(err error, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			r.t.Fatalf("the error lacks %q: %v", part, err)
		}
	}
}

func (r *rig) record() *store.Record {
	r.t.Helper()
	record, err := r.store.Get(r.t.Context(), r.spec.Name)
	must(r.t, err)
	return record
}

func (r *rig) layout() *layout {
	return &layout{cluster: r.spec, azure: r.spec.Spec.Azure, uid: r.record().UID}
}

func (r *rig) group(name string) *spec.Machines { return r.spec.Group(name).Machines }

func (r *rig) resize(name string, least, most int32) {
	r.group(name).Min, r.group(name).Max = &least, &most
}

func (r *rig) bundle() join.Bundle {
	r.t.Helper()
	content, _ := r.Azure.Blob(arm.Name(r.layout().storageAccountID()), bundleContainer, bundleBlob)
	var bundle join.Bundle
	must(r.t, json.Unmarshal(content, &bundle))
	return bundle
}

func (r *rig) machineNames(prefix string) (names []string) {
	for _, m := range r.Azure.Machines() {
		if strings.HasPrefix(m.Name, prefix) {
			names = append(names, m.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (r *rig) machine(name string) azsim.Machine {
	r.t.Helper()
	machines := r.Azure.Machines()
	i := slices.IndexFunc(machines, func(m azsim.Machine) bool { return m.Name == name })
	if i < 0 {
		r.t.Fatalf("there is no machine %s, but %q", name, r.machineNames(""))
	}
	return machines[i]
}

// dump returns everything on Azure, by ID.
func (r *rig) dump() map[string]document {
	r.t.Helper()
	var text bytes.Buffer
	must(r.t, r.Azure.Dump(&text))
	var all []document
	must(r.t, json.Unmarshal(text.Bytes(), &all))
	byID := map[string]document{}
	for _, doc := range all {
		byID[strings.ToLower(fmt.Sprint(doc["id"]))] = doc
	}
	return byID
}

func read[T any](r *rig, id string) *T {
	r.t.Helper()
	value, err := azsim.Read[T](r.Azure, id)
	must(r.t, err)
	return &value
}

// borrowEverything puts the cluster in the simulator's own group, network, subnet, security group and route table.
func (r *rig) borrowEverything() {
	azure := r.spec.Spec.Azure
	azure.ResourceGroup = azsim.Group
	azure.Network = spec.AzureNetwork{
		ID: azsim.ID(azsim.VirtualNetworks, azsim.VirtualNetwork), SecurityGroupID: azsim.ID(azsim.SecurityGroups, azsim.SecurityGroup),
		Subnets: []spec.Subnet{{Name: azsim.NodeSubnet}},
	}
	for _, group := range r.spec.Spec.InstanceGroups {
		group.Machines.Subnet = azsim.NodeSubnet
	}
}

// startController runs the real controller with the generated config, and so as the control planes' identity with only its roles.
func (r *rig) startController() *testbed.Controller {
	r.t.Helper()
	must(r.t, r.Client.CoreV1().Nodes().Delete(r.t.Context(), "shop-control-0", metav1.DeleteOptions{}))
	config := bytes.ReplaceAll(r.bundle().Groups[0].CloudConfig, []byte(r.spec.Spec.CloudProvider.MetadataEndpoint), []byte(r.Azure.MetadataURLFor("shop-control-0")))
	must(r.t, os.WriteFile(r.CloudConfigFile, config, 0o600))
	// The chart has given the test bed's binding to its own service account.
	_, err := r.Client.RbacV1().ClusterRoleBindings().Create(r.t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "test-controller-"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "cloud-controller-manager"}},
	}, metav1.CreateOptions{})
	must(r.t, err)
	var workers []azsim.Node
	for _, name := range r.machineNames("shop-workers") {
		workers = append(workers, r.machine(name).Node)
	}
	controller := r.StartController(testbed.ControllerOptions{Routes: testbed.IPv4})
	r.RegisterNodes(testbed.NodeOptions{PodCIDRs: testbed.IPv4}, workers...)
	return controller
}

// killer ends a command at its first write, just before or just after Azure takes it.
type killer struct {
	next  policy.Transporter
	kill  context.CancelCauseFunc
	lands bool

	mu   sync.Mutex
	dead bool
}

var errKilled = errors.New("killed")

func (k *killer) Do(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || req.Method == http.MethodPost {
		return k.next.Do(req)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.dead && k.lands {
		if resp, err := k.next.Do(req); err == nil {
			resp.Body.Close()
		}
	}
	k.dead = true
	k.kill(errKilled)
	return nil, context.Canceled
}

// killAtEveryWrite runs do again and again until it finishes, and returns how many writes landed.
func (r *rig) killAtEveryWrite(do func(*session, context.Context) error) (landed int) {
	r.t.Helper()
	whole := r.transport
	defer func() { r.transport = whole }()
	for attempt := range 200 {
		ctx, kill := context.WithCancelCause(r.t.Context())
		k := &killer{next: whole, kill: kill, lands: attempt%2 == 1}
		r.transport = k
		err := r.command(ctx, false, do)
		kill(nil)
		if !k.dead {
			must(r.t, err)
			return landed
		}
		writes := r.Azure.Calls().Writes()
		if len(writes.Failed()) > len(writes.Status(http.StatusPreconditionFailed)) {
			r.t.Fatalf("a rerun would have stopped at:\n%s", writes.Failed())
		}
		landed += len(writes) - len(writes.Failed())
	}
	r.t.Fatalf("it never finishes:\n%s%s", r.output, r.Azure.Calls())
	return 0
}
