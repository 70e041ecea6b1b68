//go:build linux

package ssh

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/sshbed"
)

func startAgent(t *testing.T, keys ...sshbed.Key) string {
	t.Helper()
	ring := agent.NewKeyring()
	for _, key := range keys {
		must(t, ring.Add(agent.AddedKey{PrivateKey: key.Private}))
	}
	dir, err := os.MkdirTemp("", "agent") //nolint:usetesting // A socket's path must be short.
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(dir, "socket"))
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(listener.Close(), os.RemoveAll(dir))) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = errors.Join(agent.ServeAgent(ring, conn), conn.Close()) }()
		}
	}()
	return listener.Addr().String()
}

func locked(t *testing.T, key sshbed.Key) string {
	t.Helper()
	block, err := ssh.MarshalPrivateKeyWithPassphrase(key.Private, "", []byte("open sesame"))
	must(t, err)
	return string(pem.EncodeToMemory(block))
}

func TestWaysToLogIn(t *testing.T) {
	for name, set := range map[string]func(*testing.T, *bed){
		"a key as pasted on Windows": func(_ *testing.T, b *bed) {
			b.settings.PrivateKey = &spec.Source{Inline: "\ufeff  " + strings.ReplaceAll(b.userKey.PEM, "\n", "\r\n  ")}
		},
		"a key with a passphrase": func(t *testing.T, b *bed) {
			t.Helper()
			b.settings.PrivateKey, b.settings.Passphrase = &spec.Source{Inline: locked(t, b.userKey)}, &spec.Source{Inline: "open sesame\r\n"}
		},
		"the agent's second key": func(t *testing.T, b *bed) {
			t.Helper()
			b.options.AgentSocket = startAgent(t, sshbed.NewKey(t), b.userKey)
		},
		"a file, beside a dead agent and a damaged file": func(t *testing.T, b *bed) {
			t.Helper()
			b.options.AgentSocket = filepath.Join(b.options.Home, "gone")
			write(t, filepath.Join(b.options.Home, ".ssh", "id_ed25519"), "damaged")
			write(t, filepath.Join(b.options.Home, ".ssh", "id_rsa"), b.userKey.PEM)
		},
		"a certificate beside a file": func(t *testing.T, b *bed) {
			t.Helper()
			certificate := &ssh.Certificate{Key: b.userKey.PublicKey(), CertType: ssh.UserCert, ValidBefore: ssh.CertTimeInfinity}
			must(t, certificate.SignCert(rand.Reader, sshbed.NewKey(t)))
			b.config.Authorized = certificate
			write(t, filepath.Join(b.options.Home, ".ssh", "id_ed25519"), b.userKey.PEM)
			write(t, filepath.Join(b.options.Home, ".ssh", "id_ed25519-cert.pub"), string(ssh.MarshalAuthorizedKey(certificate)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.settings.PrivateKey, b.options.Home = nil, t.TempDir()
			set(t, b)
			must(t, host.Run(t.Context(), b.connect(), "true"))
		})
	}
}

func TestKeysThatCannotBeUsedSayWhy(t *testing.T) {
	key := sshbed.NewKey(t)
	shut := locked(t, key)
	for _, c := range []struct{ key, passphrase, want string }{
		{shut, "", "set spec.ssh.passphrase"},
		{shut, "wrong one", "check the passphrase"},
		{key.Line, "", "is a public key"},
		{"PuTTY-User-Key-File-3: ssh-ed25519", "", "puttygen"},
		{key.PEM[:150], "", "give the whole file"},
	} {
		_, err := NewDialerWith(spec.SSH{PrivateKey: &spec.Source{Inline: c.key}, Passphrase: &spec.Source{Inline: c.passphrase}}, &keyRecord{}, Options{})
		wantError(t, err, "spec.ssh.privateKey", c.want)
	}
}

func TestARefusedLoginIsNotRepeatedAndNamesTheKeys(t *testing.T) {
	b := newBed(t)
	wrong := sshbed.NewKey(t)
	b.settings.PrivateKey.Inline = wrong.PEM
	b.options.AgentSocket = startAgent(t, b.userKey) // A key in the spec is the only one offered.
	err := b.try()
	wantError(t, err, "w1", "root", wrong.Fingerprint)
	if !IsLoginRefused(err) || IsUnreachable(err) || b.Connections.Load() != 1 {
		t.Errorf("after %d connections: %v", b.Connections.Load(), err)
	}
	b.settings.PrivateKey, b.options.AgentSocket = nil, ""
	wantError(t, b.try(), "there is no key to offer")
}

func TestConnectingIsTriedThreeTimes(t *testing.T) {
	b := newBed(t)
	b.config.HangUps = 5
	if err := b.try(); !IsUnreachable(err) || b.Connections.Load() != 3 {
		t.Fatalf("after %d connections: %v", b.Connections.Load(), err)
	}
	b.connect()
}

func TestAHostThatSaysNothingTimesOut(t *testing.T) {
	b := newBed(t)
	b.Silent.Store(true)
	b.options.ConnectTimeout = 20 * time.Millisecond
	err := b.try()
	if wantError(t, err, "w1", "no answer in 20ms"); !IsUnreachable(err) {
		t.Errorf("%v is not unreachable", err)
	}
}

func TestAwaitOutlastsABootButNotAWrongKey(t *testing.T) {
	b := newBed(t)
	b.addBastion(sshbed.Config{HangUps: 4})
	b.config.HangUps, b.config.Refusals = 4, 2
	var reasons []error
	must(t, b.dialer().Await(t.Context(), b.host, func(reason error) { reasons = append(reasons, reason) }))
	if len(reasons) != 3 {
		t.Errorf("the reasons are %v, want the bastion, the host and the login once each", reasons)
	}

	b.config.Authorized = sshbed.NewKey(t).PublicKey()
	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, b.dialer().Await(ctx, b.host, func(error) { cancel() }), "canceled", "refuses the login")

	b.config.HostKeys = []ssh.Signer{sshbed.NewKey(t)}
	wantError(t, b.dialer().Await(t.Context(), b.host, func(reason error) { t.Errorf("waiting after %v", reason) }), "has changed")
}

func TestHostsShareOneConnectionToEachBastion(t *testing.T) {
	b := newBed(t)
	near, far := b.addBastion(sshbed.Config{}), b.addBastion(sshbed.Config{})
	dialer := b.dialer()
	for range 3 {
		conn, err := dialer.Connect(t.Context(), b.host)
		must(t, err)
		must(t, host.Run(t.Context(), conn, "true"))
	}
	got := [...]int32{near.Connections.Load(), near.Tunnels.Load(), far.Connections.Load(), far.Tunnels.Load(), near.Sessions.Load() + far.Sessions.Load()}
	if want := [...]int32{1, 1, 1, 3, 0}; got != want {
		t.Errorf("connections and tunnels of each bastion, and their sessions: got %v, want %v", got, want)
	}
}

func TestABastionsFaultIsNotTheHosts(t *testing.T) {
	for want, spoil := range map[string]func(*bed){
		"cannot reach the bastion": func(b *bed) { b.addBastion(sshbed.Config{HangUps: 100}) },
		"AllowTcpForwarding":       func(b *bed) { b.addBastion(sshbed.Config{NoForwarding: true}) },
		"the SSH key of the bastion": func(b *bed) {
			b.addBastion(sshbed.Config{})
			b.settings.Bastions[0].HostKey = b.hostKey.Line
		},
	} {
		b := newBed(t)
		spoil(b)
		err := b.try()
		if wantError(t, err, want); IsUnreachable(err) || b.Connections.Load() != 0 {
			t.Errorf("after %d connections to the host: %v", b.Connections.Load(), err)
		}
	}
}

func TestDialContextConnectsFromTheHost(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer web.Close()
	b := newBed(t)
	conn := b.connect()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, web.URL, nil)
	must(t, err)
	response, err := (&http.Transport{DialContext: conn.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); string(body) != "hello" || b.Tunnels.Load() != 1 {
		t.Errorf("got %q through %d tunnels", body, b.Tunnels.Load())
	}

	idle, err := conn.DialContext(t.Context(), "tcp", web.Listener.Addr().String())
	must(t, err)
	defer idle.Close()
	must(t, idle.SetReadDeadline(time.Now()))
	if _, err := idle.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a read past its deadline gave %v", err)
	}
}
