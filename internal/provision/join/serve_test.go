package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/smallstep/pkcs7"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/identity"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
)

const notMember = "is not one of the cluster's workers or bastions"

func TestMachineOutsideTheGroupsGetsNothing(t *testing.T) {
	r := newRig(t).serve()
	neighbour := must(r.sim.AddVM(azsim.VM{Name: "neighbour"}))
	namesake := must(r.sim.AddScaleSet(azsim.ScaleSet{Name: "web", Group: "elsewhere", ComputerNamePrefix: "other", Count: 1}))[0]
	for _, outsider := range []azsim.Node{neighbour, namesake, r.payments, r.control} {
		r.vm(outsider, "web").isRefused(notMember)
	}
	r.vm(neighbour, "jump").isRefused(notMember)

	for _, group := range []string{"control", "absent", "../web\n"} {
		control := r.vm(r.control, "web")
		control.boot.Group = group
		control.isRefused(notMember)
	}
}

func TestMachineThatHasLeftGetsNothing(t *testing.T) {
	r := newRig(t).serve()
	a, request := r.vm(r.web[0], "web").application()
	check(t, r.sim.DeleteNode(r.web[0].Name))
	check(t, r.sim.SetProvisioningState(r.web[1].ID, "Deleting"))
	_, err := a.submit(t.Context(), request)
	wantError(t, err, notMember)
	r.vm(r.web[1], "web").isRefused(notMember)

	r.vm(r.payments, "payments").join()
	r.bundle.Groups = r.bundle.Groups[:2]
	r.publish()
	r.vm(r.payments, "payments").isRefused(notMember)
}

func TestOtherSubscriptionCostsNoRead(t *testing.T) {
	r := newRig(t)
	r.bundle.Cluster.Spec.Azure.SubscriptionID = "99999999-9999-9999-9999-999999999999"
	r.publish()
	r.serve().vm(r.web[0], "web").isRefused("another subscription")
	if reads := r.sim.Calls().Reads(); len(reads) > 0 || r.blobReads.Load() != 1 {
		t.Errorf("it cost %d reads of the bundle and %v", r.blobReads.Load()-1, reads)
	}
}

func TestDocumentIsGoodForOneKeyOneAddressAndMinutes(t *testing.T) {
	r := newRig(t).serve()
	worker := r.vm(r.web[0], "web")
	a, request := worker.application()
	const reason = "another key or address, or too long ago"

	_, err := must(newApplicant(worker.boot, worker)).submit(t.Context(), request)
	wantError(t, err, reason)

	worker.address = r.web[1].IPv4
	_, err = a.submit(t.Context(), request)
	wantError(t, err, reason)
	worker.isRefused("not the VM's own address")

	worker.address = r.web[0].IPv4
	_, err = a.submit(t.Context(), request)
	check(t, err)
	r.ahead.Store(int64(2 * nonceWindow))
	_, err = a.submit(t.Context(), request)
	wantError(t, err, reason)

	for _, ahead := range []time.Duration{-time.Hour, 7 * time.Hour} {
		r.ahead.Store(int64(ahead))
		worker.isRefused("the control plane's clock says")
	}
}

func TestNonceOutlastsAWindowsEndAndDependsOnTheSecret(t *testing.T) {
	ours, from := nonces{[]byte("ours")}, caller{address: netip.MustParseAddr("10.0.0.4"), key: []byte("key")}
	for second := range int64(300) {
		at := time.Unix(second, 0).AddDate(50, 0, 0)
		nonce := ours.issue(from, at)
		if len(nonce) != 10 || !ours.accepts(nonce, from, at.Add(nonceWindow)) || !ours.accepts(nonce, from, at.Add(-nonceWindow)) ||
			(nonces{[]byte("theirs")}).accepts(nonce, from, at) {
			t.Fatalf("the nonce %s of %s", nonce, at)
		}
	}
}

func TestForgedDocumentsCostNoRead(t *testing.T) {
	r := newRig(t)
	// A public authority vouches for anybody's own name.
	public, private := must(pki.NewAuthorities(time.Hour)).Kubernetes, authorities().FrontProxy
	r.roots.AppendCertsFromPEM([]byte(public.Cert))
	a, good := r.serve().vm(r.web[0], "web").application()
	signedBy := func(authority pki.Pair, name string) []byte {
		pair := must(authority.Issue(pki.Subject{Name: "metadata.azure.com", ServerNames: []string{name}}, time.Hour))
		signer := must(tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key)))
		signed := must(pkcs7.NewSignedData(must(pkcs7.Parse(good.Document)).Content))
		signed.SetDigestAlgorithm(pkcs7.OIDDigestAlgorithmSHA256)
		check(t, signed.AddSignerChain(signer.Leaf, signer.PrivateKey, []*x509.Certificate{must(authority.Certificate())}, pkcs7.SignerInfoConfig{}))
		return must(signed.Finish())
	}
	vmID := must(parseDocument(good.Document)).VMID
	for name, c := range map[string]struct {
		application
		reason string
	}{
		"changed":        {application{Document: replaced(t, good.Document, vmID, strings.Repeat("0", len(vmID)))}, "signature does not fit"},
		"own root":       {application{Document: signedBy(private, "metadata.azure.com"), Issuers: [][]byte{must(private.Certificate()).Raw}}, "does not lead to a root"},
		"own name":       {application{Document: signedBy(public, "metadata.azure.com.example.com")}, "not signed by metadata.azure.com"},
		"similar name":   {application{Document: signedBy(public, "mymetadata.azure.com")}, "not signed by metadata.azure.com"},
		"another cloud":  {application{Document: signedBy(public, "metadata.azure.cn")}, "not signed by metadata.azure.com"},
		"empty":          {application{}, "not PKCS #7"},
		"truncated":      {application{Document: []byte{0x30, 0x84, 0x01}}, "not PKCS #7"},
		"large":          {application{Document: make([]byte, maxDocumentSize+1)}, "the limit is"},
		"huge":           {application{Document: make([]byte, maxRequestSize)}, "at most 64 KiB"},
		"damaged issuer": {application{Document: good.Document, Issuers: [][]byte{{1}}}, "is damaged"},
		"many issuers":   {application{Document: good.Document, Issuers: make([][]byte, maxIssuers+1)}, "may hold 4"},
	} {
		t.Run(name, func(t *testing.T) {
			c.Group = "web"
			_, err := a.submit(t.Context(), c.application)
			wantError(t, err, c.reason)
		})
	}
	if reads := r.sim.Calls().Reads(); len(reads) > 0 || r.issuerFetches() != 1 {
		t.Errorf("they cost %d fetches of issuers and %v", r.issuerFetches(), reads)
	}

	good.Document = signedBy(public, "eastus.metadata.azure.com")
	_, err := a.submit(t.Context(), good)
	check(t, err)
}

func TestSignerOfEachCloud(t *testing.T) {
	for manager, want := range map[string]string{
		"https://management.azure.com/": "metadata.azure.com", "https://Management.ChinaCloudAPI.cn/": "metadata.azure.cn", "https://management.usgovcloudapi.net": "metadata.azure.us",
	} {
		if got := signerDomain(identity.Cloud{ResourceManager: manager}); got != want {
			t.Errorf("%s signs as %s, want %s", manager, got, want)
		}
	}
}

func TestMachineBringsIssuersThatTheControlPlaneLacks(t *testing.T) {
	r := newRig(t).serve(func(s *server) { s.issuers.Set(struct{}{}, nil) })
	r.vm(r.web[0], "web").join()
	if r.issuerFetches() != 1 {
		t.Errorf("the issuer was fetched %d times", r.issuerFetches())
	}
}

func TestPodCannotJoinAsItsLiveNode(t *testing.T) {
	r := newRig(t).serve()
	for _, ready := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse} {
		r.register(r.web[0].Name, ready, "v1.34.3", nil)
		r.vm(r.web[0], "web").isRefused("has registered")
		check(t, r.kube.CoreV1().Nodes().Delete(t.Context(), r.web[0].Name, metav1.DeleteOptions{}))
	}
	// As after a reimage.
	r.register(r.web[0].Name, corev1.ConditionUnknown, "v1.34.3", nil)
	r.vm(r.web[0], "web").join()
}

func TestScaleOutCostsFewReads(t *testing.T) {
	r := newRig(t).serve()
	r.vm(r.web[0], "web").join()
	added := must(r.sim.Scale("web", 202))
	r.sim.ResetCalls()

	var machines errgroup.Group
	machines.SetLimit(25)
	for _, of := range added {
		worker := r.vm(of, "web")
		machines.Go(func() error {
			held, err := worker.apply(t.Context())
			if err == nil && held.Grant.Name != of.Name {
				err = fmt.Errorf("%s was admitted as %s", of.Name, held.Grant.Name)
			}
			return err
		})
	}
	check(t, machines.Wait())
	// Those who miss while one listing runs share the next, and a slow run may outlast the list once.
	firstPages := r.sim.Calls().Reads().Of(azsim.ScaleSetVMs).Where(func(c azsim.Call) bool { return !strings.Contains(strings.ToLower(c.Query), "skiptoken") })
	if len(firstPages) == 0 || len(firstPages) > 3 || r.issuerFetches() > 0 {
		t.Errorf("200 joins cost %d listings and %d fetches of issuers", len(firstPages), r.issuerFetches())
	}
}

func TestOutsidersCannotSpendTheReadQuota(t *testing.T) {
	r := newRig(t).serve(func(s *server) { s.directory.every = time.Hour })
	r.vm(r.web[1], "web").join()
	for range 10 {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, _, _ = r.server.directory.find(ctx, r.bundle.Groups[1:2], func(member) bool { return false })
		cancel()
	}
	_, err := r.vm(r.web[0], "web").apply(t.Context())
	check(t, err)
	if listings := len(r.sim.Calls().Reads().Of(azsim.ScaleSetVMs)); listings > readBurst {
		t.Errorf("ten misses cost %d listings", listings)
	}
}

func TestEachAddressHasItsOwnShareOfConnections(t *testing.T) {
	listener, _ := paced(nil, time.Hour).(*pacedListener)
	allowed := 0
	for range 100 {
		if listener.allows(netip.MustParseAddr("10.0.0.4")) {
			allowed++
		}
	}
	if other := listener.allows(netip.MustParseAddr("10.0.0.5")); allowed != connectionBurst || !other {
		t.Errorf("one address got %d connections, and another's was allowed: %t", allowed, other)
	}
}

func TestOutages(t *testing.T) {
	r := newRig(t).serve()
	r.blob.Store(nil)
	r.vm(r.web[0], "web").join()

	fault := r.sim.Inject(azsim.Fault{Kind: azsim.ReadCall, Effect: azsim.Refuse(http.StatusForbidden, "AuthorizationFailed")})
	err := r.vm(r.payments, "payments").try()
	if !hasStatus(err, http.StatusServiceUnavailable) || strings.Contains(err.Error(), "AuthorizationFailed") {
		t.Errorf("while Resource Manager refuses, a machine is told: %v", err)
	}
	fault.Release()
	r.vm(r.payments, "payments").join()
}

func TestNodesGetTheLabelsOfTheGroupThatAzureSays(t *testing.T) {
	r := newRig(t).serve()
	fault := r.sim.Inject(azsim.Fault{Kind: azsim.ReadCall, Name: "web", Times: 2, Effect: azsim.Refuse(http.StatusForbidden, "AuthorizationFailed")})
	defer fault.Release()
	own := map[string]string{"group": "payments"}
	want := map[string]string{"stranger": "", r.web[0].Name: "web", r.payments.Name: "payments", "control-1": "control"}
	for name := range want {
		r.register(name, corev1.ConditionTrue, "v1.34.3", own)
	}
	for name, group := range want {
		labels := maps.Clone(own)
		if group != "" {
			maps.Copy(labels, r.bundle.Cluster.Group(group).Labels)
		}
		var node *corev1.Node
		if wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (_ bool, err error) {
			node, err = r.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
			return err == nil && maps.Equal(node.Labels, labels) && node.Annotations[labelledAnnotation] == group, err
		}) != nil {
			t.Errorf("%s has the labels %v, want %v", name, node.Labels, labels)
		}
	}
}
