package ssh

import (
	"context"
	"net"
	"sync"
)

// Conn is a host.Host over SSH. If its connection drops, what was running fails, and the next use connects anew.
type Conn struct {
	dialer *Dialer
	target target
	// via is the bastion in front of it, or nil.
	via        *Conn
	connecting chan struct{}

	mu     sync.Mutex
	link   *link
	closed bool
	// failure is that of the last try at connecting, and failures counts them.
	failure  error
	failures int

	// proving guards what is known of the sudo password.
	proving      chan struct{}
	goodPassword bool
	badPassword  error
}

// live returns a connection that is not known to be lost.
func (c *Conn) live(ctx context.Context) (*link, error) {
	c.mu.Lock()
	failuresBefore := c.failures
	c.mu.Unlock()
	select {
	case c.connecting <- struct{}{}:
		defer func() { <-c.connecting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}

	c.mu.Lock()
	current, closed, failure, failedMeanwhile := c.link, c.closed, c.failure, c.failures > failuresBefore
	c.mu.Unlock()
	switch {
	case closed:
		return nil, errClosed
	case current != nil && current.life.Err() == nil:
		return current, nil
	case failedMeanwhile: // All who waited for one try share its result, or a dead bastion would cost a time-out for each host.
		return nil, failure
	}

	made, err := c.connect(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		if ctx.Err() == nil {
			c.failure, c.failures = err, c.failures+1
		}
		return nil, err
	}
	if c.closed {
		made.end(errClosed)
		return nil, errClosed
	}
	c.link = made
	return made, nil
}

// opening opens a channel. It tries once more if the connection turns out to be lost, since nothing has been started yet.
func opening[T any](ctx context.Context, c *Conn, open func(*link) (T, error)) (opened T, err error) {
	for range 2 {
		var current *link
		if current, err = c.live(ctx); err != nil {
			break
		}
		if opened, err = open(current); !IsUnreachable(err) {
			break
		}
	}
	return opened, err
}

// DialContext opens a TCP connection from the host.
func (c *Conn) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return opening(ctx, c, func(l *link) (net.Conn, error) { return l.tunnel(ctx, network, address) })
}

// Close ends the connection and all that runs over it.
func (c *Conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.link != nil {
		c.link.end(errClosed)
	}
	return nil
}
