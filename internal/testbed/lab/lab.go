//go:build linux

// Package lab boots real Debian hosts, with systemd and sshd, in namespaces. It needs root.
//
//	func TestJoin(t *testing.T) {
//		if !lab.Isolate(t) {
//			return
//		}
//		l := lab.New(t)
//		hosts := l.BootAll("control", "worker")
//		l.Run(hosts[0], "systemctl", "is-active", "ssh")
//	}
//
// The test runs at Gateway, on a bridge that joins the hosts and leads nowhere else. The kernel is
// shared: hosts are kept from changing it by accident, but a privileged pod still could.
package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	keepVariable = "LAZULI_LAB_KEEP"

	waitTimeout  = 5 * time.Minute
	pollInterval = 500 * time.Millisecond
)

// Lab is a Site for one test, which its own methods fail. Call those from the test's goroutine.
type Lab struct {
	*Site
	t *testing.T
}

// New returns an empty lab that ends with the test. Call Isolate first.
func New(t *testing.T) *Lab {
	t.Helper()
	keep, err := time.ParseDuration(cmp.Or(os.Getenv(keepVariable), "0"))
	if err != nil {
		t.Fatalf("%s is how long to keep a failed lab, such as 30m: %v", keepVariable, err)
	}
	site, err := Open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	l := &Lab{Site: site, t: t}
	t.Cleanup(func() {
		if t.Failed() && keep > 0 {
			l.hold(keep)
		}
		if err := site.Close(); err != nil {
			t.Errorf("closing the lab: %v", err)
		}
	})
	return l
}

func (l *Lab) hold(keep time.Duration) {
	enter := "nsenter -t " + strconv.Itoa(l.layout.PID) + " -m -n -p"
	l.t.Logf("keeping the lab for %s, or until the test is interrupted. To enter it:\n%s", keep, enter)
	for _, h := range l.Hosts() {
		if pid, err := h.pid(); err == nil {
			l.t.Logf("%s (%s):\n%s nsenter -t %d -a", h.Name, h.Address, enter, pid)
		}
	}
	time.Sleep(keep)
}

// Must fails the test if err is not nil.
func (l *Lab) Must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// Boot starts a fresh host and waits until it accepts SSH logins.
func (l *Lab) Boot(name string, options HostOptions) *Host {
	l.t.Helper()
	h, err := l.StartHost(l.t.Context(), name, options)
	l.Must(err)
	return h
}

// BootAll boots plain hosts in parallel. Their addresses rise in the order of the names.
func (l *Lab) BootAll(names ...string) []*Host {
	l.t.Helper()
	hosts := make([]*Host, len(names))
	var group errgroup.Group
	for i, name := range names {
		_, err := l.AddressFor(name)
		l.Must(err)
		group.Go(func() (err error) {
			hosts[i], err = l.StartHost(l.t.Context(), name, HostOptions{})
			return err
		})
	}
	l.Must(group.Wait())
	return hosts
}

// Run is Host.Run for a command that has to succeed.
func (l *Lab) Run(h *Host, argv ...string) string {
	l.t.Helper()
	output, err := h.Run(l.t.Context(), argv...)
	l.Must(err)
	return output
}

// NewDisk returns an empty block device of so many bytes.
func (l *Lab) NewDisk(size int64) *Disk {
	l.t.Helper()
	disk, err := l.CreateDisk(size)
	l.Must(err)
	return disk
}

// Eventually calls check until it returns nil, and fails the test with its last reason after five minutes.
func (l *Lab) Eventually(what string, check func(ctx context.Context) error) {
	l.t.Helper()
	ctx := l.t.Context()
	if deadline, ok := l.t.Deadline(); ok {
		// The reason says more than the stack dump of a test that times out.
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-10*time.Second))
		defer cancel()
	}
	l.Must(poll(ctx, what, pollInterval, check))
}

// Await repeats a command on a host until it succeeds, within the time of Eventually.
func (l *Lab) Await(h *Host, argv ...string) {
	l.t.Helper()
	l.Eventually(fmt.Sprintf("%q to succeed on %s", argv, h.Name), func(ctx context.Context) error {
		_, err := h.Run(ctx, argv...)
		return err
	})
}

func poll(ctx context.Context, what string, interval time.Duration, check func(ctx context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, waitTimeout, fmt.Errorf("gave up after %s", waitTimeout))
	defer cancel()
	var reason error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if reason == nil || ctx.Err() == nil {
			reason = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s (%w): %w", what, reason, context.Cause(ctx))
		case <-time.After(interval):
		}
	}
}
