// Package azsim is a strict, stateful stand-in for Azure Resource Manager, its
// token service, the file and blob services and the instance metadata service.
//
//	sim, err := azsim.Start(azsim.Options{Profile: azsim.OneSecond()})
//	defer sim.Close()
//	err = sim.AddCluster(azsim.Cluster{})
//	nodes, err := sim.AddScaleSet(azsim.ScaleSet{Name: "pool", Count: 3})
//	// Run a client with sim.CloudConfig() and sim.CAPEM(), then:
//	verdict := sim.Reach(azsim.Packet{Address: ip, Port: 80})
//	writes := len(sim.Calls().Of(azsim.LoadBalancers).Writes())
//
// Every method is safe for concurrent use. The package shares no code with the
// provider, so that it can disagree with it.
package azsim

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/throttle"
)

// Options set up a simulator. The zero value is strict and instant, on free loopback ports.
type Options struct {
	Profile Profile
	// Seed fixes GUIDs and which calls a fault with a probability hits.
	Seed   uint64
	Assume Assumptions
	Limits Limits
	Casing Casing
	// Lenient turns off validation and limits. The protocol stays as it is.
	Lenient bool
	// PageSize is the most items in one page of a list; 100 if zero.
	PageSize int
	// NoEmptyPages leaves out the empty page that otherwise follows the first of several.
	NoEmptyPages bool
	// OmitBodies keeps request bodies out of the call log, for long runs.
	OmitBodies bool
	// NetworkSubscription, if set, holds the network of AddCluster, in a Group of its own.
	// NetworkTenant, if set too, is its tenant. Every client can log in to both tenants.
	NetworkSubscription, NetworkTenant string
	// Stack takes only the API versions of Azure Stack Hub, and neither takes nor shows newer fields.
	Stack bool
	// Address and MetadataAddress are where to listen; "127.0.0.1:0" if empty.
	// The certificate is valid for the IP of Address.
	Address, MetadataAddress string
	// Listen, if set, opens those two listeners, as in another network namespace.
	Listen func(ctx context.Context, network, address string) (net.Listener, error)
	// MetadataBySource makes MetadataURL answer for the machine that has the caller's address, and for no other caller.
	MetadataBySource bool
	// ReachableBlobs makes an account name BlobURL as its blob endpoint, not a host that does not resolve.
	ReachableBlobs bool
	// PrincipalDelay is how long, in simulated time, a new identity's principal is unknown to role assignments.
	PrincipalDelay time.Duration
	// RightsDelay is how long, in simulated time, a new role assignment has no effect.
	RightsDelay time.Duration
}

// Server is a running simulator.
type Server struct {
	options          Options
	url, metadataURL string
	authority        *authority
	attester         func() *attester
	client           *http.Client
	listeners        []*http.Server
	closing          context.Context
	stop             context.CancelFunc
	background       sync.WaitGroup

	// landing is held from the landing of a write to the end of its hooks, and is taken before mu.
	landing sync.Mutex

	mu           sync.Mutex
	cloud        *state.Cloud
	profile      Profile
	budgets      *throttle.Budgets
	epoch        time.Time // when the profile was set
	random       *rand.Rand
	login        login
	operations   operations
	calls        []*Call
	faults       []*Injection
	hooks        []*func(Write)
	watchers     []*watcher
	probe        func(Probe) bool
	metadataNode string
	events       []*event
	// shareNamesFree tells, by a deleted share's key, when another can have its name.
	shareNamesFree map[string]time.Time
}

// Start starts a simulator with no resources.
func Start(options Options) (*Server, error) {
	if options.PageSize < 0 {
		return nil, fmt.Errorf("page size %d is negative: use 1 or more, or 0 for the default", options.PageSize)
	}
	if options.NetworkTenant != "" && options.NetworkSubscription == "" {
		return nil, errors.New("a network tenant needs a subscription of its own: set NetworkSubscription too")
	}
	options.PageSize = cmp.Or(options.PageSize, 100)
	s := &Server{
		options:    options,
		cloud:      state.New(options.Seed, time.Now),
		random:     rand.New(rand.NewPCG(options.Seed, 0)),
		login:      newLogin(),
		operations: operations{byID: map[string]*operation{}, running: map[*state.Change]*operation{}},

		shareNamesFree: map[string]time.Time{},
	}
	s.cloud.Assume, s.cloud.Lenient, s.cloud.StorageSuffix = options.Assume, options.Lenient, s.StorageSuffix()
	s.cloud.Tenant, s.cloud.ClientPrincipal = Tenant, PrincipalID
	if options.ReachableBlobs {
		s.cloud.BlobEndpoint = s.BlobURL
	}
	s.cloud.SetLimits(options.Limits)
	s.cloud.SetCasing(options.Casing)
	s.SetProfile(options.Profile)
	s.closing, s.stop = context.WithCancel(context.Background())
	if err := s.listen(); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) listen() error {
	const anyLoopbackPort = "127.0.0.1:0"
	listen := s.options.Listen
	if listen == nil {
		listen = new(net.ListenConfig).Listen
	}
	manager, err := listen(s.closing, "tcp", cmp.Or(s.options.Address, anyLoopbackPort))
	if err != nil {
		return fmt.Errorf("listen for Resource Manager calls: %w", err)
	}
	metadata, err := listen(s.closing, "tcp", cmp.Or(s.options.MetadataAddress, anyLoopbackPort))
	if err != nil {
		return errors.Join(fmt.Errorf("listen for instance metadata calls: %w", err), manager.Close())
	}
	s.url, s.metadataURL = "https://"+manager.Addr().String(), "http://"+metadata.Addr().String()
	s.attester = lazyAttester(s.AttestationIssuerURL())
	if s.authority, err = newAuthority(manager.Addr()); err != nil {
		return errors.Join(err, manager.Close(), metadata.Close())
	}
	s.client = &http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: s.authority.pool, MinVersion: tls.VersionTLS12},
		ForceAttemptHTTP2: true,
	}}
	secure := &tls.Config{Certificates: []tls.Certificate{s.authority.leaf}, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12}
	s.serve(tls.NewListener(manager, secure), s.managerRoutes())
	s.serve(metadata, s.metadataRoutes())
	return nil
}

func (s *Server) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return s.closing },
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 2000},
		ErrorLog:          log.New(panicsOnly{}, "azsim: ", 0),
	}
	s.listeners = append(s.listeners, server)
	s.background.Go(func() { _ = server.Serve(listener) }) // Serve only returns once closed.
}

// Close stops the simulator and waits for running hooks. Pending writes never finish.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	for _, server := range s.listeners {
		_ = server.Close() // Fails only if a listener is already closed.
	}
	s.client.CloseIdleConnections()
	s.background.Wait()
}

// URL is the address of Resource Manager and the token service, with no trailing slash.
func (s *Server) URL() string { return s.url }

// CAPEM returns the certificate that clients must trust, as for SSL_CERT_FILE.
func (s *Server) CAPEM() []byte { return s.authority.pem }

// Client returns an HTTP client that trusts the simulator and uses no proxy.
func (s *Server) Client() *http.Client { return s.client }

// SetProfile changes the timing of writes accepted from now on, and refills every budget.
func (s *Server) SetProfile(p Profile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.profile, s.epoch = p, time.Now()
	s.cloud.PrincipalDelay, s.cloud.RightsDelay = p.wall(s.options.PrincipalDelay), p.wall(s.options.RightsDelay)
	s.budgets = &throttle.Budgets{Enforce: p.Throttle, NetworkReadBytes: p.NetworkReadBytes}
}

// SetAssumptions replaces the assumptions.
func (s *Server) SetAssumptions(assume Assumptions) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cloud.Assume = assume
}

// SetLimits replaces the limits.
func (s *Server) SetLimits(limits Limits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cloud.SetLimits(limits)
}

// SetCasing changes how answers spell IDs. The Go API always spells them as created.
func (s *Server) SetCasing(casing Casing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cloud.SetCasing(casing)
}

// now is the simulated time. The caller holds mu.
func (s *Server) now() time.Time {
	return s.epoch.Add(time.Duration(float64(time.Since(s.epoch)) * s.profile.speed()))
}

// sleep waits for d of real time, and reports whether ctx outlasted it.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// panicsOnly drops the HTTP server's log lines about clients that went away, which tests cause on purpose.
type panicsOnly struct{}

func (panicsOnly) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("panic")) {
		return log.Writer().Write(line)
	}
	return len(line), nil
}
