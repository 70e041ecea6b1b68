package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/pkg/cache"
	"github.com/lazuli-k8s/lazuli/pkg/metadata"
)

const (
	bundleLifetime  = 5 * time.Second
	issuersLifetime = 10 * time.Minute
	// The service's own certificates are replaced long before they expire.
	ownRenewal  = 6 * time.Hour
	ownValidity = 24 * time.Hour

	readTimeout   = 10 * time.Second
	answerTimeout = 90 * time.Second

	where = "joins"
)

// Serve runs the join service of this control plane until the context ends.
func Serve(ctx context.Context, bootFile string, log *report.Log) error {
	boot, err := readBoot(bootFile)
	if err != nil {
		return err
	}
	s, err := newServer(ctx, boot, nil, log)
	if err != nil {
		return err
	}
	// Only now does the load balancer's probe succeed.
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":"+strconv.Itoa(Port))
	if err != nil {
		return fmt.Errorf("%w; is %s running already?", err, serveUnitName)
	}
	return s.serve(ctx, paced(listener, connectionInterval))
}

// latest is a cache of one value.
type latest[V any] struct{ *cache.Cache[struct{}, V] }

func newLatest[V any](lifetime time.Duration, load func(context.Context) (V, error)) latest[V] {
	return latest[V]{cache.New(lifetime, func(ctx context.Context, _ struct{}) (V, error) { return load(ctx) }, shared)}
}

func (l latest[V]) get(ctx context.Context) (V, error) { return l.Get(ctx, struct{}{}) }

type server struct {
	log *report.Log
	// roots is nil for the system's.
	roots *x509.CertPool
	now   func() time.Time

	// These never change in a cluster's life.
	authority    pki.Pair
	subscription string
	signerDomain string
	nonces       nonces

	directory   *directory
	bundle      latest[*stored]
	issuers     latest[[]*x509.Certificate]
	certificate latest[*tls.Certificate]
	kubernetes  latest[kubernetes.Interface]
}

func newServer(ctx context.Context, boot Boot, roots *x509.CertPool, log *report.Log) (*server, error) {
	if boot.Role != spec.RoleControlPlane {
		return nil, fmt.Errorf("only a control plane serves joins, and this machine is a %s", boot.Role)
	}
	reader, err := newBundleReader(boot, roots)
	if err != nil {
		return nil, err
	}
	first, err := reader.read(ctx)
	if err != nil {
		return nil, err
	}
	own, err := metadata.New(metadata.Options{Endpoint: boot.MetadataEndpoint})
	if err != nil {
		return nil, err
	}
	authority, outside := first.Authorities.Kubernetes, outsideClient(proxyOf(first.Cluster), roots)
	s := &server{
		log: log, roots: roots, now: time.Now, authority: authority, nonces: nonces{secret: []byte(authority.Key)},
		subscription: first.Cluster.Spec.Azure.SubscriptionID, signerDomain: signerDomain(first.Cloud),
	}
	s.bundle = newLatest(bundleLifetime, orLast(first, reader.read, log))
	s.issuers = newLatest(issuersLifetime, orLast(nil, func(ctx context.Context) ([]*x509.Certificate, error) { return ownIssuers(ctx, own, outside, roots) }, log))
	s.certificate = newLatest(ownRenewal, func(context.Context) (*tls.Certificate, error) { return s.newCertificate(boot.Cluster) })
	s.kubernetes = newLatest(ownRenewal, func(context.Context) (kubernetes.Interface, error) { return s.newClient(first.Cluster) })
	s.directory, err = newDirectory(&first.Bundle, reader.login, outside)
	return s, err
}

// orLast answers a failed load with the last good value, so that joins outlast an outage and a cache does not ask again at once.
func orLast[V any](last V, load func(context.Context) (V, error), log *report.Log) func(context.Context) (V, error) {
	var mu sync.Mutex
	return func(ctx context.Context) (V, error) {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout/3)
		defer cancel()
		mu.Lock()
		defer mu.Unlock()
		if value, err := load(ctx); err == nil {
			last = value
		} else {
			log.Warn(where, "going on with what was read before: %v", err)
		}
		return last, nil
	}
}

// ownIssuers returns the intermediates of this machine's signer, which are nearly always those of its whole region.
func ownIssuers(ctx context.Context, own *metadata.Client, outside *http.Client, roots *x509.CertPool) ([]*x509.Certificate, error) {
	der, err := own.AttestedDocument(ctx, "1")
	if err != nil {
		return nil, err
	}
	parsed, err := parseDocument(der)
	if err != nil {
		return nil, err
	}
	return fetchIssuers(ctx, outside, parsed.signer, roots)
}

func (s *server) newCertificate(cluster string) (*tls.Certificate, error) {
	pair, err := s.authority.Issue(pki.Subject{Name: "lazuli-joins", ServerNames: []string{serverName(cluster)}}, ownValidity)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	return &certificate, err
}

func (s *server) newClient(c *spec.Cluster) (kubernetes.Interface, error) {
	pair, err := s.authority.Issue(pki.Subject{Name: "lazuli-joins", Groups: pki.Admin().Groups}, ownValidity)
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(pki.Access{Server: "https://" + c.InternalAPIEndpoint(), Authority: s.authority.Cert, Client: pair}.REST())
}

func (s *server) serve(ctx context.Context, listener net.Listener) error {
	routes := http.NewServeMux()
	routes.Handle("GET "+noncePath, answering(s.log, func(_ *http.Request, from caller) (challenge, error) {
		return challenge{Nonce: s.nonces.issue(from, s.now())}, nil
	}))
	routes.Handle("POST "+joinPath, answering(s.log, s.handleJoin))
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	service := &http.Server{
		Handler: http.MaxBytesHandler(routes, maxRequestSize), Protocols: &protocols, MaxHeaderBytes: 4 << 10,
		ReadHeaderTimeout: readTimeout, ReadTimeout: readTimeout, WriteTimeout: answerTimeout + readTimeout,
		// Each of the load balancer's probes is a failed handshake.
		ErrorLog: stdlog.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.get(hello.Context()) },
		},
	}
	service.SetKeepAlivesEnabled(false)

	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { s.labelNodes(ctx) })
	background.Go(func() {
		<-ctx.Done()
		_ = service.Close() // A machine that is cut off asks again.
	})
	s.log.Step(where, "serving on %s", listener.Addr())
	if err := service.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *server) handleJoin(r *http.Request, from caller) (*grant, error) {
	var asked application
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		return nil, refuse(http.StatusBadRequest, "the request must be JSON of at most %d KiB", maxRequestSize>>10)
	}
	// A caller that hangs up must not end a read, or it could start one over and over.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), answerTimeout)
	defer cancel()
	return s.admit(ctx, from, asked)
}

// answering tells a caller only of refusals. Other errors may name what is not its business.
func answering[T challenge | *grant](log *report.Log, handle func(*http.Request, caller) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		from := caller{address: addressOf(r.RemoteAddr), key: r.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo}
		answer, err := handle(r, from)
		if refusal, ok := errors.AsType[*refusalError](err); ok {
			log.Step(where, "refused %s: %v", from.address, refusal)
			http.Error(w, refusal.reason, refusal.status)
			return
		} else if err != nil {
			log.Warn(where, "could not answer %s: %v", from.address, err)
			http.Error(w, "the control plane cannot answer now; `journalctl -u "+serveUnitName+"` there says why", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(answer); err != nil {
			log.Warn(where, "could not answer %s: %v", from.address, err)
		}
	}
}
