//go:build linux

package ssh

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/sshbed"
)

type keyRecord struct{ sync.Map }

func (r *keyRecord) HostKey(address string) (string, bool) {
	key, ok := r.Load(address)
	text, _ := key.(string)
	return text, ok
}

func (r *keyRecord) RecordHostKey(_ context.Context, address, key string) error {
	r.Store(address, key)
	return nil
}

// bed is one host, and the settings that reach it.
type bed struct {
	*sshbed.Server
	t                *testing.T
	userKey, hostKey sshbed.Key
	config           sshbed.Config
	settings         spec.SSH
	options          Options
	host             spec.Host
	record           *keyRecord
}

func newBed(t *testing.T) *bed {
	t.Helper()
	b := &bed{t: t, userKey: sshbed.NewKey(t), hostKey: sshbed.NewKey(t), record: &keyRecord{}, options: Options{RetryPause: time.Millisecond}}
	b.config = sshbed.Config{HostKeys: []ssh.Signer{b.hostKey}, Authorized: b.userKey.PublicKey()}
	b.Server = sshbed.Start(t, b.config)
	b.settings = spec.SSH{PrivateKey: &spec.Source{Inline: b.userKey.PEM}}
	b.host = spec.Host{Name: "w1", Address: "127.0.0.1", Port: b.Port}
	return b
}

func (b *bed) dialer() *Dialer {
	b.t.Helper()
	b.Configure(b.config)
	dialer, err := NewDialerWith(b.settings, b.record, b.options)
	must(b.t, err)
	b.t.Cleanup(dialer.Close)
	return dialer
}

func (b *bed) try() error {
	b.t.Helper()
	_, err := b.dialer().Connect(b.t.Context(), b.host)
	return err
}

func (b *bed) connect() *Conn {
	b.t.Helper()
	conn, err := b.dialer().Connect(b.t.Context(), b.host)
	must(b.t, err)
	return conn
}

// addBastion puts another jump host in front of the host.
func (b *bed) addBastion(config sshbed.Config) *sshbed.Server {
	config.HostKeys, config.Authorized = []ssh.Signer{sshbed.NewKey(b.t)}, b.userKey.PublicKey()
	server := sshbed.Start(b.t, config)
	b.settings.Bastions = append(b.settings.Bastions, spec.Bastion{Address: "127.0.0.1", Port: server.Port})
	return server
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o700))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
