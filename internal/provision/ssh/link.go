package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// maxSessions stays below sshd's default of 10, since it frees a session a moment after closing it.
	maxSessions      = 8
	missedKeepAlives = 3
)

var errNoForwarding = errors.New("forbids forwarding")

// link is one SSH connection.
type link struct {
	target target
	client *ssh.Client
	// life ends with the connection, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc
	// sessions holds a token for each open session, and for each that the host has shown it will not allow.
	sessions chan struct{}
	refused  atomic.Int32
}

// watchedConn notes that something has arrived.
type watchedConn struct {
	net.Conn
	heard atomic.Bool
}

func (w *watchedConn) Read(data []byte) (int, error) {
	n, err := w.Conn.Read(data)
	w.heard.Store(true)
	return n, err
}

func newLink(t target, conn *watchedConn, client *ssh.Client, keepAlive time.Duration) *link {
	l := &link{target: t, client: client, sessions: make(chan struct{}, maxSessions)}
	l.life, l.end = context.WithCancelCause(context.Background())
	context.AfterFunc(l.life, func() { _ = conn.Close() })
	go func() { _ = l.lost(client.Wait()) }()
	go l.watch(conn, keepAlive)
	return l
}

// lost ends the connection, and returns the first reason that was given for that.
func (l *link) lost(reason error) error {
	l.end(unreachableError{fmt.Errorf("the SSH connection to %s was lost: %w", l.target, reason)})
	return context.Cause(l.life)
}

// watch ends a connection that has gone silent. Any data counts as an answer, which may be queued behind an upload.
func (l *link) watch(conn *watchedConn, interval time.Duration) {
	go func() {
		for pause(l.life, interval) == nil {
			_, _, _ = l.client.SendRequest("keepalive@openssh.com", true, nil)
		}
	}()
	for missed := 0; pause(l.life, interval) == nil; missed++ {
		if conn.heard.Swap(false) {
			missed = 0
		} else if missed > missedKeepAlives {
			_ = l.lost(fmt.Errorf("no answer in %s", time.Duration(missed)*interval))
		}
	}
}

// session is a channel for one command.
type session struct {
	ssh.Channel
	link     *link
	requests <-chan *ssh.Request
}

// openSession waits for a free session. sshd does not tell its MaxSessions, so each refusal lowers our bound.
func (l *link) openSession(ctx context.Context) (*session, error) {
	for refusals := 0; ; {
		select {
		case l.sessions <- struct{}{}:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-l.life.Done():
			return nil, context.Cause(l.life)
		}
		opened, err := abandonable(ctx, func() (*session, error) {
			channel, requests, err := l.client.OpenChannel("session", nil)
			return &session{Channel: channel, link: l, requests: requests}, err
		})
		if err == nil {
			return opened, nil
		}
		_, refused := errors.AsType[*ssh.OpenChannelError](err)
		if refused && l.refused.Add(1) < maxSessions {
			continue
		}
		<-l.sessions
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if !refused {
			return nil, l.lost(err)
		}
		if refusals++; refusals > 5 {
			return nil, fmt.Errorf("%s opens no session (%w): check MaxSessions in its sshd_config", l.target, err)
		}
		_ = pause(ctx, time.Duration(refusals)*20*time.Millisecond)
	}
}

// abandonable waits for a call that takes no context, and closes its result if that comes too late.
func abandonable[T io.Closer](ctx context.Context, open func() (T, error)) (T, error) {
	type result struct {
		opened T
		err    error
	}
	results := make(chan result)
	go func() {
		opened, err := open()
		select {
		case results <- result{opened, err}:
		case <-ctx.Done():
			if err == nil {
				_ = opened.Close()
			}
		}
	}()
	select {
	case r := <-results:
		return r.opened, r.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}

// tunnel opens a connection from the host.
func (l *link) tunnel(ctx context.Context, network, address string) (net.Conn, error) {
	far, err := l.client.DialContext(ctx, network, address)
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		if refusal.Reason == ssh.Prohibited {
			return nil, fmt.Errorf("%s %w to %s: allow it with AllowTcpForwarding, DisableForwarding and PermitOpen in its sshd_config, and in the key's options in authorized_keys",
				l.target, errNoForwarding, address)
		}
		return nil, fmt.Errorf("connecting from %s to %s: %s", l.target.name, address, refusal.Message)
	}
	if err != nil {
		// A lost connection fails its channels a moment before it says so.
		if ctx.Err() == nil && pause(l.life, 100*time.Millisecond) != nil {
			return nil, context.Cause(l.life)
		}
		return nil, fmt.Errorf("connecting from %s to %s: %w", l.target.name, address, err)
	}
	// A channel has no deadlines, and closing it waits for the far side. A pipe in front of it mends both.
	near, inner := net.Pipe()
	go func() {
		_, _ = io.Copy(far, inner)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(inner, far)
		_ = inner.Close()
	}()
	return near, nil
}
