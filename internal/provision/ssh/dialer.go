// Package ssh reaches hosts over SSH, through bastions and sudo, and checks their keys.
package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const connectTries = 3

// Options is what a Dialer takes from its surroundings. Zero durations have defaults.
type Options struct {
	// AgentSocket and Home are where keys are looked for if the spec has none. Empty is nowhere.
	AgentSocket, Home string
	// PathPrefix is a folder of the host that is searched before host.Path.
	PathPrefix string
	// ConnectTimeout bounds one try at connecting and logging in, and RetryPause comes after one that failed.
	ConnectTimeout, RetryPause time.Duration
	// KeepAlive is how often a host is asked for a sign of life. It may miss three.
	KeepAlive time.Duration
}

// Dialer connects to the hosts of one cluster. It is safe for concurrent use.
type Dialer struct {
	settings     spec.SSH
	options      Options
	identity     identity
	knownHosts   knownHosts
	record       KeyRecord
	sudoPassword string
	// bastion is the last of the chain, or nil.
	bastion *Conn

	mu    sync.Mutex
	conns []*Conn
}

// target is a host or a bastion.
type target struct{ name, address, user, hostKey string }

func (t target) String() string { return t.name + " (" + t.address + ")" }

// NewDialer returns a Dialer that may use this user's agent and ~/.ssh.
func NewDialer(settings spec.SSH, keys KeyRecord) (*Dialer, error) {
	home, _ := os.UserHomeDir() // Without a home there are no keys in it.
	return NewDialerWith(settings, keys, Options{AgentSocket: os.Getenv("SSH_AUTH_SOCK"), Home: home})
}

// NewDialerWith returns a Dialer that takes nothing from the environment.
func NewDialerWith(settings spec.SSH, keys KeyRecord, options Options) (*Dialer, error) {
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, 20*time.Second)
	options.RetryPause = cmp.Or(options.RetryPause, time.Second)
	options.KeepAlive = cmp.Or(options.KeepAlive, 15*time.Second)
	d := &Dialer{settings: settings, options: options, record: keys, sudoPassword: oneLine(settings.SudoPassword.Text())}
	if strings.ContainsAny(d.sudoPassword, "\r\n") {
		return nil, errors.New("spec.ssh.sudoPassword has several lines: give only the password")
	}
	var err error
	if d.identity, err = newIdentity(settings.PrivateKey.Text(), settings.Passphrase.Text(), options); err != nil {
		return nil, err
	}
	if d.knownHosts, err = parseKnownHosts(settings.KnownHosts.Text()); err != nil {
		return nil, err
	}
	for _, b := range settings.Bastions {
		d.bastion = d.newConn("the bastion "+b.Address, b.Address, b.Port, b.User, b.HostKey)
	}
	return d, nil
}

// Address returns where a host's sshd listens, which is also its name in a KeyRecord.
func Address(listed spec.Host) string {
	return joinPort(cmp.Or(listed.SSHAddress, listed.Address), listed.Port)
}

func joinPort(address string, port int32) string {
	return net.JoinHostPort(strings.ToLower(address), strconv.Itoa(int(cmp.Or(port, 22))))
}

// Connect logs in to a host.
func (d *Dialer) Connect(ctx context.Context, listed spec.Host) (*Conn, error) {
	conn := d.newConn(listed.Name, cmp.Or(listed.SSHAddress, listed.Address), cmp.Or(listed.Port, d.settings.Port), listed.User, listed.HostKey)
	if _, err := conn.live(ctx); err != nil {
		return nil, err
	}
	return conn, nil
}

func (d *Dialer) newConn(name, address string, port int32, user, hostKey string) *Conn {
	conn := &Conn{
		dialer: d, via: d.bastion, connecting: make(chan struct{}, 1), proving: make(chan struct{}, 1),
		target: target{name: name, address: joinPort(address, port), user: cmp.Or(user, d.settings.User, "root"), hostKey: hostKey},
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conns = append(d.conns, conn)
	return conn
}

// Close closes the connections to all hosts and bastions.
func (d *Dialer) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, conn := range slices.Backward(d.conns) {
		_ = conn.Close()
	}
}

func (d *Dialer) path() string {
	if d.options.PathPrefix != "" {
		return d.options.PathPrefix + ":" + host.Path
	}
	return host.Path
}

// connect tries again only where a host did not answer. Repeating a refused login would get us banned.
func (c *Conn) connect(ctx context.Context) (*link, error) {
	expected, err := c.dialer.expect(c.target)
	if err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		made, err := c.findKey(ctx, expected)
		if !IsUnreachable(err) || try == connectTries {
			return made, err
		}
		if err := pause(ctx, time.Duration(try)*c.dialer.options.RetryPause); err != nil {
			return nil, fmt.Errorf("connecting to %s: %w", c.target, err)
		}
	}
}

// findKey logs in. For a fingerprint, it asks for each of the host's keys until one fits.
func (c *Conn) findKey(ctx context.Context, expected expectation) (*link, error) {
	var firstRefusal error
	for len(expected.algorithms) > 0 {
		made, key, err := c.login(ctx, expected)
		if _, noMore := errors.AsType[*ssh.AlgorithmNegotiationError](err); noMore && firstRefusal != nil {
			break
		}
		if _, refused := errors.AsType[*HostKeyError](err); !refused || key == nil || !expected.anyType {
			if firstRefusal != nil && IsUnreachable(err) {
				break // A wrong key must not pass for a host that is down.
			}
			return made, err
		}
		firstRefusal = cmp.Or(firstRefusal, err)
		expected.algorithms = slices.DeleteFunc(slices.Clone(expected.algorithms), func(algorithm string) bool { return signsWith(key, algorithm) })
	}
	return nil, firstRefusal
}

// login makes one try. It also returns the key that the host presented, if it came so far.
func (c *Conn) login(parent context.Context, expected expectation) (*link, ssh.PublicKey, error) {
	dial := new(net.Dialer).DialContext
	if c.via != nil {
		bastion, err := c.via.live(parent)
		if IsUnreachable(err) {
			err = bastionDownError{err}
		}
		if err != nil {
			return nil, nil, err
		}
		dial = bastion.tunnel
	}
	limit := c.dialer.options.ConnectTimeout
	ctx, cancel := context.WithTimeoutCause(parent, limit, fmt.Errorf("no answer in %s", limit))
	defer cancel()
	unreachable := func(err error) error {
		if parent.Err() != nil {
			return fmt.Errorf("connecting to %s: %w", c.target, context.Cause(parent))
		}
		return unreachableError{fmt.Errorf("cannot reach %s over SSH: %w. Check that it is up, and its address and port", c.target, cmp.Or(context.Cause(ctx), err))}
	}

	raw, err := dial(ctx, "tcp", c.target.address)
	if errors.Is(err, errNoForwarding) {
		return nil, nil, err
	} else if err != nil {
		return nil, nil, unreachable(err)
	}
	conn := &watchedConn{Conn: raw}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	id := c.dialer.identity.withAgent(ctx)
	seen := make(chan ssh.PublicKey, 1)
	var first sync.Once
	session, channels, requests, err := ssh.NewClientConn(conn, c.target.address, &ssh.ClientConfig{
		User: c.target.user, Auth: []ssh.AuthMethod{ssh.PublicKeys(id.signers...)}, HostKeyAlgorithms: expected.algorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			first.Do(func() { seen <- key })
			return expected.check(key)
		},
	})
	first.Do(func() { seen <- nil })
	key := <-seen
	if refusal, ok := errors.AsType[*HostKeyError](err); ok {
		return nil, key, refusal
	}
	_, broken := errors.AsType[net.Error](err)
	switch {
	case !stop() || broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe):
		return nil, key, unreachable(err)
	case err != nil && key != nil:
		return nil, key, loginError{fmt.Errorf("%s refuses the login of %s (%w): %s", c.target, c.target.user, err, id.advice())}
	case err != nil:
		return nil, key, fmt.Errorf("%s does not speak SSH as expected: %w. Check the port", c.target, err)
	}
	made := newLink(c.target, conn, ssh.NewClient(session, channels, requests), c.dialer.options.KeepAlive)
	if err := c.dialer.remember(parent, c.target, key); err != nil {
		made.end(errClosed)
		return nil, key, err
	}
	return made, key, nil
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
