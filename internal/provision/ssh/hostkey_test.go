//go:build linux

package ssh

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/sshbed"
)

func wantRefused(t *testing.T, b *bed, parts ...string) {
	t.Helper()
	logins := b.Logins.Load()
	err := b.try()
	wantError(t, err, parts...)
	if _, ok := errors.AsType[*HostKeyError](err); !ok || IsUnreachable(err) {
		t.Errorf("%v is no HostKeyError, or passes for a host that is down", err)
	}
	if b.Logins.Load() != logins || b.Sessions.Load() != 0 {
		t.Errorf("the host got %d logins and %d sessions", b.Logins.Load()-logins, b.Sessions.Load())
	}
}

func TestP04AChangedKeyStopsTheRunBeforeAnythingIsSent(t *testing.T) {
	b := newBed(t)
	b.connect()
	other := sshbed.NewKey(t)
	b.config.HostKeys = []ssh.Signer{other}
	wantRefused(t, b, "w1", b.Address(), b.hostKey.Fingerprint, other.Fingerprint)
	if key, _ := b.record.HostKey(b.Address()); key != b.hostKey.Line || b.Connections.Load() != 2 {
		t.Errorf("after %d connections the record holds %q, want 2 and the first key", b.Connections.Load(), key)
	}

	b.host.HostKey = other.Fingerprint // as the message advises
	b.connect()
	if key, _ := b.record.HostKey(b.Address()); key != other.Line {
		t.Errorf("the record holds %q, want the accepted key", key)
	}
}

func TestAKeyIsCheckedAgainOnReconnecting(t *testing.T) {
	b := newBed(t)
	conn := b.connect()
	b.config.HostKeys = []ssh.Signer{sshbed.NewKey(t)}
	b.Configure(b.config)
	b.Drop()
	wantError(t, host.Run(t.Context(), conn, "true"), "has changed")
}

func TestAHostThatRefusesTheLoginIsNotRecorded(t *testing.T) {
	b := newBed(t)
	b.config.Authorized = sshbed.NewKey(t).PublicKey()
	wantError(t, b.try(), "refuses the login")
	if key, ok := b.record.HostKey(b.Address()); ok {
		t.Errorf("recorded %s", key)
	}
}

func TestStrictRefusesAnUnknownKey(t *testing.T) {
	b := newBed(t)
	b.settings.HostKeyPolicy = spec.HostKeyStrict
	wantRefused(t, b, "w1", b.hostKey.Fingerprint, "Strict")
}

func TestAKnownKeyIsFoundAmongTheHostsOthers(t *testing.T) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	second, err := ssh.NewSignerFromKey(private)
	must(t, err)
	for name, know := range map[string]func(*bed, ssh.PublicKey){
		"a line":        func(b *bed, key ssh.PublicKey) { b.host.HostKey = string(ssh.MarshalAuthorizedKey(key)) },
		"a fingerprint": func(b *bed, key ssh.PublicKey) { b.host.HostKey = ssh.FingerprintSHA256(key) },
		"the record":    func(b *bed, key ssh.PublicKey) { b.record.Store(b.Address(), string(ssh.MarshalAuthorizedKey(key))) },
		"known_hosts from Windows": func(b *bed, key ssh.PublicKey) {
			b.settings.KnownHosts = &spec.Source{Inline: "\ufeff# hosts\r\n" + knownhosts.Line([]string{b.Address()}, key) + "\r\n"}
		},
		"hashed known_hosts": func(b *bed, key ssh.PublicKey) {
			b.settings.KnownHosts = &spec.Source{Inline: knownhosts.HashHostname(knownhosts.Normalize(b.Address())) + " " + string(ssh.MarshalAuthorizedKey(key))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t)
			b.settings.HostKeyPolicy = spec.HostKeyStrict
			b.config.HostKeys = append(b.config.HostKeys, second)
			wrong := sshbed.NewKey(t)
			know(b, wrong.PublicKey())
			wantRefused(t, b, wrong.Fingerprint, b.hostKey.Fingerprint)
			know(b, second.PublicKey())
			b.connect()
		})
	}
}

func TestHostCertificates(t *testing.T) {
	authority := sshbed.NewKey(t)
	certified := func(principal string, by ssh.Signer) *bed {
		b := newBed(t)
		certificate := &ssh.Certificate{Key: b.hostKey.PublicKey(), CertType: ssh.HostCert, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
		must(t, certificate.SignCert(rand.Reader, by))
		signer, err := ssh.NewCertSigner(certificate, b.hostKey)
		must(t, err)
		b.config.HostKeys = append(b.config.HostKeys, signer)
		b.settings.KnownHosts = &spec.Source{Inline: fmt.Sprintf("@cert-authority [127.0.0.1]:%d %s", b.Port, authority.Line)}
		return b
	}
	certified("127.0.0.1", authority).connect()
	wantRefused(t, certified("another", authority), "knownHosts refuses")
	wantRefused(t, certified("127.0.0.1", sshbed.NewKey(t)), "knownHosts refuses")
}

func TestARevokedKeyIsRefusedThoughItWasRecorded(t *testing.T) {
	b := newBed(t)
	b.connect()
	b.settings.KnownHosts = &spec.Source{Inline: "@revoked * " + b.hostKey.Line}
	wantRefused(t, b, "revoked")
}

func TestDamagedKeysAreNotTakenForUnknownOnes(t *testing.T) {
	b := newBed(t)
	b.record.Store(b.Address(), "ssh-ed25519 AAAA")
	wantError(t, b.try(), "damaged")
	b.host.HostKey = "aa:bb"
	wantError(t, b.try(), "hostKey of w1")
	if n := b.Connections.Load(); n != 0 {
		t.Errorf("%d connections were made", n)
	}

	_, err := NewDialerWith(spec.SSH{KnownHosts: &spec.Source{Inline: "\nw1 ssh-ed25519"}}, b.record, Options{})
	if wantError(t, err, "spec.ssh.knownHosts", "line 2"); strings.Contains(err.Error(), "lazuli-known-hosts") {
		t.Errorf("%v names a temporary file", err)
	}
}
