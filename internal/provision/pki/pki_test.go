package pki

import (
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var authorities = sync.OnceValue(func() *Authorities { return must(NewAuthorities(24 * time.Hour)) })

func poolOf(authority Pair) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(must(authority.Certificate()))
	return pool
}

func TestAuthoritiesHaveKubeadmsNamesAndKeysOfTheirOwn(t *testing.T) {
	a := authorities()
	keys := map[string]bool{a.ServiceAccounts.Key: true}
	for name, pair := range map[string]Pair{"kubernetes": a.Kubernetes, "front-proxy-ca": a.FrontProxy, "etcd-ca": a.Etcd} {
		c := must(tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))).Leaf
		if keys[pair.Key] = true; c.Subject.CommonName != name || !c.IsCA || c.NotAfter.Sub(c.NotBefore).Round(time.Minute) != 24*time.Hour+clockSkew {
			t.Errorf("%s is %s, from %s to %s", name, c.Subject, c.NotBefore, c.NotAfter)
		}
	}
	private := must(keyutil.ParsePrivateKeyPEM([]byte(a.ServiceAccounts.Key))).(*rsa.PrivateKey)
	if public := must(keyutil.ParsePublicKeysPEM([]byte(a.ServiceAccounts.Cert))); len(keys) != 4 || !private.PublicKey.Equal(public[0]) {
		t.Errorf("there are %d keys, or those of service accounts do not match", len(keys))
	}
}

func TestACertificateServesOnlyItsPurposeAuthorityAndTime(t *testing.T) {
	a := authorities()
	node := must(must(a.Kubernetes.Issue(Node("w1"), time.Hour)).Certificate())
	if got := node.Subject.String(); got != "CN=system:node:w1,O=system:nodes" || node.IsCA {
		t.Errorf("the subject is %s", got)
	}
	server := must(must(a.Kubernetes.Issue(Subject{Name: "s", ServerNames: []string{"s.test"}}, time.Hour)).Certificate())
	for i, c := range []struct {
		certificate *x509.Certificate
		authority   Pair
		usage       x509.ExtKeyUsage
		after       time.Duration
		valid       bool
	}{
		{node, a.Kubernetes, x509.ExtKeyUsageClientAuth, 59 * time.Minute, true},
		{node, a.Kubernetes, x509.ExtKeyUsageClientAuth, -4 * time.Minute, true},
		{node, a.Kubernetes, x509.ExtKeyUsageClientAuth, 61 * time.Minute, false},
		{node, a.Kubernetes, x509.ExtKeyUsageServerAuth, 0, false},
		{node, a.Etcd, x509.ExtKeyUsageClientAuth, 0, false},
		{server, a.Kubernetes, x509.ExtKeyUsageServerAuth, 0, true},
		{server, a.Kubernetes, x509.ExtKeyUsageClientAuth, 0, false},
	} {
		_, err := c.certificate.Verify(x509.VerifyOptions{Roots: poolOf(c.authority), KeyUsages: []x509.ExtKeyUsage{c.usage}, CurrentTime: time.Now().Add(c.after)})
		if (err == nil) != c.valid {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

func TestADamagedAuthoritySignsNothing(t *testing.T) {
	a := authorities()
	for want, pair := range map[string]Pair{
		"certificate is missing": {Key: a.Etcd.Key}, "key is missing": {Cert: a.Etcd.Cert}, "signing a certificate": {Cert: a.Etcd.Cert, Key: a.Kubernetes.Key},
	} {
		if _, err := pair.Issue(Admin(), time.Hour); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestKeysAreNeverPrinted(t *testing.T) {
	for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
		if text := fmt.Sprintf(verb+verb, authorities(), Access{Client: authorities().Etcd}); strings.Contains(text, "KEY") {
			t.Errorf("%s prints a key", verb)
		}
	}
}

func TestAccessLogsInWithEitherForm(t *testing.T) {
	authority := authorities().Kubernetes
	serving := must(authority.Issue(Subject{Name: "api", ServerNames: []string{"api.test"}}, time.Hour))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject) }))
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(serving.Cert), []byte(serving.Key)))},
		ClientCAs:    poolOf(authority), ClientAuth: tls.RequireAndVerifyClientCert,
	}
	server.StartTLS()
	defer server.Close()

	access := Access{Cluster: "demo", Server: server.URL, ServerName: "api.test", Authority: authority.Cert, Client: must(authority.Issue(Admin(), time.Hour))}
	for _, config := range []*rest.Config{access.REST(), must(clientcmd.RESTConfigFromKubeConfig(must(access.Kubeconfig())))} {
		response, err := must(rest.HTTPClientFor(config)).Do(must(http.NewRequestWithContext(t.Context(), http.MethodGet, config.Host, nil)))
		if err != nil {
			t.Fatal(err)
		}
		if got := string(must(io.ReadAll(response.Body))); got != "CN=kubernetes-admin,O=kubeadm:cluster-admins" {
			t.Errorf("the server saw %s", got)
		}
		response.Body.Close()
	}
}
