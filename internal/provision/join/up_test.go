package join

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	stdlog "log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func TestWorkerGetsAnHourUnderItsOwnName(t *testing.T) {
	r := newRig(t).serve()
	worker := r.vm(r.web[1], "web")
	got := worker.join()

	if got.Name != r.web[1].Name || got.Address != r.web[1].IPv4.String() || !slices.Equal(got.APIAddresses, []string{balancerAddress}) || got.Found {
		t.Errorf("got the name %s, the address %s, the API at %v and Found %t", got.Name, got.Address, got.APIAddresses, got.Found)
	}
	want := r.bundle.Cluster.Group("web")
	if diff := cmp.Diff(r.bundle.Cluster.NodeOf(want), got.Cluster.NodeOf(got.Group)) + cmp.Diff(want.Taints, got.Group.Taints) + cmp.Diff(want.Labels, got.Group.Labels); diff != "" {
		t.Errorf("the group's settings (-want +got):\n%s", diff)
	}
	certificate := must(tls.X509KeyPair([]byte(got.Access.Client.Cert), []byte(got.Access.Client.Key))).Leaf
	check(t, certificate.CheckSignatureFrom(must(authorities().Kubernetes.Certificate())))
	if subject := certificate.Subject.String(); subject != "CN=system:node:"+r.web[1].Name+",O=system:nodes" || time.Until(certificate.NotAfter) > time.Hour {
		t.Errorf("the certificate is for %s until %s", subject, certificate.NotAfter)
	}
	if files := worker.files(); len(files) > 0 {
		t.Errorf("the join left %v", files)
	}
}

func TestWhatMachinesAreToldIsEnoughForKubeadm(t *testing.T) {
	r := newRig(t).serve()
	r.bundle.Founder = ""
	r.publish()
	for group, of := range map[string]azsim.Node{"control": r.control, "web": r.web[0]} {
		told := r.vm(of, group).join()
		whole := kubeadm.Machine{Cluster: r.bundle.Cluster, Group: r.bundle.Cluster.Group(group), Name: told.Name, Address: told.Address}
		own := whole
		own.Cluster, own.Group = told.Cluster, told.Group
		if diff := cmp.Diff(must(whole.Render()).Files, must(own.Render()).Files); diff != "" {
			t.Errorf("kubeadm's files for %s (-from the whole spec +from what it is told):\n%s", group, diff)
		}
	}
}

func TestWorkerKnowsTheNetworkThatItsFirewallTrusts(t *testing.T) {
	r := newRig(t).serve()
	for _, network := range []spec.AzureNetwork{{CIDRs: []string{"10.224.0.0/12"}}, {ID: "existing"}} {
		r.bundle.Cluster.Spec.Azure.Network = network
		r.publish()
		if got := r.vm(r.web[0], "web").join().Cluster.Spec.Azure.Network.CIDRs; !slices.Equal(got, network.CIDRs) {
			t.Errorf("in the network %+v, it trusts %v", network, got)
		}
	}
}

func TestMachinesAreToldOnlyTheirOwnSecrets(t *testing.T) {
	r := newRig(t).serve()
	for group, c := range map[string]struct {
		node azsim.Node
		want []string
	}{
		"web":      {r.web[0], []string{"secret-everyone", "secret-web", "secret-web-registry"}},
		"payments": {r.payments, []string{"secret-everyone", "secret-payments", "secret-payments-config"}},
		"jump":     {r.jump, []string{"secret-everyone"}},
	} {
		granted := must(r.vm(c.node, group).apply(t.Context())).Grant
		if got := secretsIn(append(must(json.Marshal(granted)), granted.CloudConfig...)); !slices.Equal(got, c.want) {
			t.Errorf("%s is told %v, want %v", group, got, c.want)
		}
		if (granted.Certificate == "") != (group == "jump") {
			t.Errorf("%s has the certificate %q", group, granted.Certificate)
		}
	}
}

func TestMachineMadeLaterGetsCurrentSettings(t *testing.T) {
	r := newRig(t).serve()
	r.vm(r.web[0], "web").join()

	// Its custom data stays as it was made.
	r.bundle.Founder, r.bundle.Cluster.Group("web").Node.Packages = "", []string{"nfs-common"}
	r.publish()
	added := must(r.sim.Scale("web", 3))[0]
	if got := r.vm(added, "web").join(); got.Name != added.Name || !slices.Equal(got.Cluster.NodeOf(got.Group).Packages, []string{"nfs-common"}) {
		t.Errorf("%s joined as %s with the packages %v", added.Name, got.Name, got.Cluster.NodeOf(got.Group).Packages)
	}
}

func TestWorkerIsNoNewerThanTheOldestControlPlane(t *testing.T) {
	r := newRig(t).serve()
	r.bundle.Cluster.Spec.KubernetesVersion = "1.35.0"
	r.bundle.Cluster.Spec.Node.Kubelet.ExtraArgs = []spec.Arg{{Name: "new-in-135"}}
	r.publish()
	r.publish()

	for _, step := range []struct {
		controlPlane, runs, want string
		flags                    int
	}{{"new", "v1.35.0", "1.35.0", 1}, {"old", "v1.34.3", "1.34.3", 0}} {
		r.register(step.controlPlane, corev1.ConditionTrue, step.runs, map[string]string{controlPlaneLabel: ""})
		got := r.vm(r.web[0], "web").join()
		if flags := got.Cluster.NodeOf(got.Group).Kubelet.ExtraArgs; got.Cluster.Spec.KubernetesVersion != step.want || len(flags) != step.flags {
			t.Errorf("beside %s, a worker gets %s with the flags %v", step.runs, got.Cluster.Spec.KubernetesVersion, flags)
		}
	}
}

func TestWorkerFinishesAJoinCutShortAfterItsNodeRegistered(t *testing.T) {
	r := newRig(t).serve()
	worker := r.vm(r.web[0], "web")
	worker.failure = errors.New("power cut")
	wantError(t, worker.try(), "power cut")
	if mode := must(os.Stat(worker.root + ticketFile)).Mode(); mode != 0o600 {
		t.Errorf("the ticket has the mode %s", mode)
	}

	r.register(r.web[0].Name, corev1.ConditionFalse, "v1.34.3", nil)
	worker.failure = nil
	if got := worker.join(); got.Access != worker.requests[0].Access || len(worker.files()) > 0 {
		t.Errorf("the second attempt had other credentials, or left %v", worker.files())
	}
}

func TestWorkerTrustsOnlyItsClustersJoinService(t *testing.T) {
	r := newRig(t)
	other := must(pki.NewAuthorities(time.Hour)).Kubernetes
	r.answerAs(other, serverName("demo"))
	r.vm(r.web[0], "web").isRefused("unknown authority")
	r.answerAs(authorities().Kubernetes, r.web[1].Name)
	r.vm(r.web[0], "web").isRefused("not " + serverName("demo"))
}

// answerAs puts a TLS server behind the load balancer.
func (r *rig) answerAs(authority pki.Pair, name string) {
	pair := must(authority.Issue(pki.Subject{Name: name, ServerNames: []string{name}}, time.Hour))
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = stdlog.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key)))}}
	server.StartTLS()
	r.t.Cleanup(server.Close)
	r.balancer = server.Listener.Addr().String()
}

func TestControlPlaneStartsFromTheBundleAndServesJoins(t *testing.T) {
	r := newRig(t)
	// Too large to arrive with the answer's header.
	r.bundle.Cluster.Spec.Node.Files[0].Content.Inline = strings.Repeat("x", 1<<20)
	r.publish()
	control := r.vm(r.control, "control")
	got := control.join()

	if got.Name != "control-1" || got.Address != r.control.IPv4.String() || !got.Found || *got.Authorities != *authorities() ||
		!slices.Equal(got.SANs, r.bundle.SANs) || string(got.CloudConfig) != "secret-control-config" || !slices.Equal(got.APIAddresses, []string{balancerAddress}) {
		t.Errorf("got the name %s, the address %s, the API at %v, Found %t, the SANs %v and the cloud config %s", got.Name, got.Address, got.APIAddresses, got.Found, got.SANs, got.CloudConfig)
	}
	hooks, port := got.Cluster.NodeOf(got.Group).Hooks, r.sim.MetadataURL()[len("http://127.0.0.1:"):]
	if len(hooks) != 1 || !slices.Equal(hooks[0].Command[4:], []string{"127.0.0.1", port}) {
		t.Errorf("pods are kept from instance metadata by %+v", hooks)
	}
	if want := []string{bootFile, serveUnitFile, "/running"}; !slices.Equal(control.files(), want) {
		t.Errorf("the machine has %v, want %v", control.files(), want)
	}
	if diff := cmp.Diff(control.boot, must(readBoot(control.root+bootFile))); diff != "" {
		t.Errorf("the service's boot file (-want +got):\n%s", diff)
	}
}

func TestOnlyTheNamedControlPlaneFoundsAndOnlyIfNoClusterAnswers(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		founder       string
		answers, want bool
	}{{"control-2", false, false}, {"", false, false}, {"CONTROL-1", false, true}, {"Control-1", true, false}} {
		r.bundle.Founder = c.founder
		r.publish()
		if c.answers {
			r.answerAs(authorities().Kubernetes, r.bundle.Cluster.InternalAPIName())
		}
		if got := r.vm(r.control, "control").join().Found; got != c.want {
			t.Errorf("%+v: Found is %t", c, got)
		}
	}
}

func TestControlPlaneStopsAtWhatIsNotItsCluster(t *testing.T) {
	other := must(pki.NewAuthorities(time.Hour))
	for reason, arrange := range map[string]func(*rig){
		"not valid for this cluster": func(r *rig) { r.answerAs(other.Kubernetes, r.bundle.Cluster.InternalAPIName()) },
		"bundle of another cluster":  func(r *rig) { r.bundle.Authorities = other; r.publish() },
		"no longer has":              func(r *rig) { r.bundle.Groups = r.bundle.Groups[1:]; r.publish() },
		"a new role can take":        func(r *rig) { r.blob.Store(nil) },
		"larger than 32 MiB":         func(r *rig) { r.blob.Store(new(make([]byte, maxBundleSize+1))) },
		"is damaged":                 func(r *rig) { r.blob.Store(new((*r.blob.Load())[:500])) },
		"this lazuli reads up to 1":  func(r *rig) { r.blob.Store(new([]byte(`{"format": 2, "cluster": []}`))) },
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t)
			arrange(r)
			r.vm(r.control, "control").isRefused(reason)
		})
	}
}

func TestJoinedMachineAsksNobody(t *testing.T) {
	r := newRig(t).serve()
	machines := []*vm{r.vm(r.control, "control"), r.vm(r.web[0], "web")}
	r.bundle.Founder = ""
	r.publish()
	for _, v := range machines {
		v.join()
	}
	r.balancer = ""
	r.blob.Store(nil)
	r.sim.ResetCalls()
	for _, v := range machines {
		changes := len(v.options.Log.Changes())
		check(t, v.try())
		if len(v.requests) != 1 || len(v.options.Log.Changes()) != changes || len(r.sim.Calls()) > 0 {
			t.Errorf("%s was set up %d times, with the changes %v and the calls %v", v.boot.Group, len(v.requests), v.options.Log.Changes(), r.sim.Calls())
		}
	}
}

func TestDryRunAndWarmLeaveNothingOfAJoin(t *testing.T) {
	r := newRig(t).serve()
	service := r.balancer
	for _, warm := range []bool{false, true} {
		worker, control := r.vm(r.web[0], "web"), r.vm(r.control, "control")
		for v, balancer := range map[*vm]string{worker: service, control: ""} {
			r.balancer, v.options.DryRun, v.options.Warm = balancer, !warm, warm
			if v.join(); len(v.files()) > 0 || v.hasJoined {
				t.Errorf("with warm %t, %s has the files %v, and joined is %t", warm, v.boot.Group, v.files(), v.hasJoined)
			}
		}
		if changes := control.options.Log.Changes(); warm == (len(changes) == 3) || control.requests[0].Found == warm {
			t.Errorf("with warm %t, the changes are %v and Found is %t", warm, changes, control.requests[0].Found)
		}
	}
}

func TestBootFileAsPeopleSaveIt(t *testing.T) {
	c := testCluster()
	boot := must(NewBoot(c, c.Group("web"), testSources))
	file := filepath.Join(t.TempDir(), "boot.json")
	check(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(string(must(json.MarshalIndent(boot, "", " "))), "\n", "\r\n")), 0o600))
	if diff := cmp.Diff(boot, must(readBoot(file))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	wantError(t, Serve(t.Context(), file, nil), "only a control plane")

	check(t, os.WriteFile(file, []byte(`{"cluster": "demo", "role": "Worker"}`), 0o600))
	_, err := readBoot(file)
	wantError(t, err, "joinAddress is missing")
}
