// Package etcd looks after the membership of a cluster's etcd, and takes its snapshots.
package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
)

// The ports of every member.
const (
	ClientPort = "2379"
	PeerPort   = "2380"
)

const (
	callTimeout = 10 * time.Second
	// etcd refuses a change of membership until its peers have been connected for some seconds.
	changeTimeout = 2 * time.Minute
)

// Dial opens a connection to a member's IP address and port.
type Dial func(ctx context.Context, address string) (net.Conn, error)

// Client talks to whichever members answer.
type Client struct {
	dial      Dial
	tls       *tls.Config
	addresses []string

	mu      sync.Mutex
	clients map[string]*clientv3.Client
}

// Connect returns a client that starts from the members at these IP addresses. It makes no call.
func Connect(_ context.Context, dial Dial, addresses []string, authority pki.Pair) (*Client, error) {
	pair, err := authority.Issue(pki.Subject{Name: "lazuli"}, 24*time.Hour)
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority.Cert))
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, RootCAs: roots, MinVersion: tls.VersionTLS12}
	return &Client{dial: dial, tls: config, addresses: addresses, clients: map[string]*clientv3.Client{}}, nil
}

// Close ends the connections.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, client := range c.clients {
		_ = client.Close() // It reports its own cancellation.
	}
	clear(c.clients)
	return nil
}

// at returns a client of one member, so that an answer says something about that member.
func (c *Client) at(address string) (*clientv3.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if client, ok := c.clients[address]; ok {
		return client, nil
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{ClientURL(address)}, TLS: c.tls, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(c.dial)},
	})
	if err == nil {
		c.clients[address] = client
	}
	return client, err
}

// ClientURL is where a member serves clients.
func ClientURL(address string) string { return "https://" + net.JoinHostPort(address, ClientPort) }

// PeerURL is where a member serves the others.
func PeerURL(address string) string { return "https://" + net.JoinHostPort(address, PeerPort) }

// probe makes a read that needs a quorum. The plain dial first spares a long wait for a member that is off.
func (c *Client) probe(ctx context.Context, address string) (*clientv3.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := c.dial(ctx, net.JoinHostPort(address, ClientPort))
	if err != nil {
		return nil, err
	}
	conn.Close()
	client, err := c.at(address)
	if err != nil {
		return nil, err
	}
	client.ActiveConnection().ResetConnectBackoff()
	_, err = client.Get(ctx, "health")
	return client, err
}

// working returns a client of the first member that has a quorum, apart from one.
func (c *Client) working(ctx context.Context, except string) (*clientv3.Client, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		client *clientv3.Client
		err    error
	}
	answers, asked := make(chan answer, len(c.addresses)), 0
	for _, address := range c.addresses {
		if address == except {
			continue
		}
		asked++
		go func() {
			client, err := c.probe(ctx, address)
			if err != nil {
				err = fmt.Errorf("%s: %w", address, err)
			}
			answers <- answer{client, err}
		}()
	}
	failures := []error{errors.New("no etcd member answers with a quorum; bring more than half of them back, or restore a snapshot")}
	for range asked {
		got := <-answers
		if got.err == nil {
			return got.client, nil
		}
		failures = append(failures, got.err)
	}
	return nil, errors.Join(failures...)
}

// Members lists the members, and asks each whether it works.
func (c *Client) Members(ctx context.Context) (Members, error) {
	client, err := c.working(ctx, "")
	if err != nil {
		return nil, err
	}
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := client.MemberList(call)
	if err != nil {
		return nil, fmt.Errorf("listing etcd's members: %w", err)
	}
	members := make(Members, len(list.Members))
	var probes sync.WaitGroup
	for i, listed := range list.Members {
		members[i] = Member{ID: listed.ID, Name: listed.Name, Learner: listed.IsLearner}
		for _, peer := range listed.PeerURLs {
			if parsed, err := url.Parse(peer); err == nil {
				members[i].Address = parsed.Hostname()
			}
		}
		if !listed.IsLearner {
			probes.Go(func() {
				_, err := c.probe(ctx, members[i].Address)
				members[i].Healthy = err == nil
			})
		}
	}
	probes.Wait()
	return members, ctx.Err()
}

// Remove takes out the member of that name or address, if there is one, unless the rest would have no quorum.
func (c *Client) Remove(ctx context.Context, name, address string) error {
	members, err := c.Members(ctx)
	if err != nil {
		return err
	}
	member, found := members.Find(name, address)
	if !found {
		return nil
	}
	if err := members.CanLose(member); err != nil {
		return err
	}
	c.relieve(ctx, member, members)
	return c.change(ctx, "removing "+member.String(), member.Address, func(ctx context.Context, client *clientv3.Client) error {
		if _, err := client.MemberRemove(ctx, member.ID); !errors.Is(err, rpctypes.ErrMemberNotFound) {
			return err
		}
		return nil
	})
}

// relieve has a leader hand over, which spares the cluster the pause of an election. A failure costs only that pause.
func (c *Client) relieve(ctx context.Context, leaving Member, members Members) {
	heir := slices.IndexFunc(members, func(m Member) bool { return m.Healthy && m.ID != leaving.ID })
	if !leaving.Healthy || heir < 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if client, err := c.at(leaving.Address); err == nil {
		_, _ = client.MoveLeader(ctx, members[heir].ID) // Any but the leader refuses.
	}
}

// AddLearner announces a member that does not vote yet, unless it is known, and returns all members.
func (c *Client) AddLearner(ctx context.Context, address string) (Members, error) {
	err := c.change(ctx, "adding "+address, address, func(ctx context.Context, client *clientv3.Client) error {
		if _, err := client.MemberAddAsLearner(ctx, []string{PeerURL(address)}); !errors.Is(err, rpctypes.ErrPeerURLExist) {
			return err
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c.Members(ctx)
}

// Promote gives a learner its vote, once it has caught up.
func (c *Client) Promote(ctx context.Context, member Member) error {
	return c.change(ctx, "promoting "+member.String(), member.Address, func(ctx context.Context, client *clientv3.Client) error {
		if _, err := client.MemberPromote(ctx, member.ID); !errors.Is(err, rpctypes.ErrMemberNotLearner) {
			return err
		}
		return nil
	})
}

// change repeats a change of membership, at any member but the one concerned, until it is accepted.
func (c *Client) change(ctx context.Context, what, concerned string, call func(context.Context, *clientv3.Client) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, changeTimeout, true, func(ctx context.Context) (bool, error) {
		client, err := c.working(ctx, concerned)
		if err == nil {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			err = call(ctx, client)
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("etcd: %s: %w", what, errors.Join(last, ctx.Err()))
	}
	return nil
}

// Snapshot writes a copy of all data, in the format that etcdutl restores, and checks it.
func (c *Client) Snapshot(ctx context.Context, to io.Writer) error {
	client, err := c.working(ctx, "")
	if err != nil {
		return err
	}
	stream, err := client.Snapshot(ctx)
	if err != nil {
		return fmt.Errorf("asking etcd for a snapshot: %w", err)
	}
	defer stream.Close()
	return copyChecked(to, stream)
}

// copyChecked copies a stream that ends in the SHA-256 of the rest.
func copyChecked(to io.Writer, from io.Reader) error {
	digest, buffer := sha256.New(), make([]byte, 64<<10)
	var tail []byte
	for {
		n, err := from.Read(buffer)
		if _, err := to.Write(buffer[:n]); err != nil {
			return fmt.Errorf("saving etcd's snapshot: %w", err)
		}
		tail = append(tail, buffer[:n]...)
		body := max(0, len(tail)-sha256.Size)
		digest.Write(tail[:body])
		tail = append(tail[:0], tail[body:]...)
		switch {
		case errors.Is(err, io.EOF) && bytes.Equal(tail, digest.Sum(nil)):
			return nil
		case errors.Is(err, io.EOF):
			return errors.New("etcd's snapshot does not match its checksum; try again")
		case err != nil:
			return fmt.Errorf("reading etcd's snapshot: %w", err)
		}
	}
}
