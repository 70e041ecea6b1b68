// Package metadata asks Azure's instance metadata service about the VM that the
// program runs on. It needs no credentials.
package metadata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"k8s.io/klog/v2"

	"github.com/lazuli-k8s/lazuli/pkg/cache"
)

// DefaultEndpoint is where Azure's VMs find the service.
const DefaultEndpoint = "http://169.254.169.254"

const (
	cacheTTL = time.Minute

	// publicIPTimeout keeps an optional lookup from holding up a node's start.
	publicIPTimeout = 5 * time.Second
)

// Options configure a [Client]. The zero value suits an Azure VM.
type Options struct {
	// Endpoint is the base URL of the service. Empty means Azure's link-local address.
	Endpoint string
}

// Client reads the instance metadata service. It is safe for concurrent use.
type Client struct {
	endpoint *url.URL
	http     *http.Client
	cache    *cache.Cache[struct{}, *Instance]
}

// New returns a client. It makes no call yet.
func New(options Options) (*Client, error) {
	endpoint, err := url.Parse(cmp.Or(options.Endpoint, DefaultEndpoint))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "" ||
		endpoint.User != nil || endpoint.RawQuery != "" || endpoint.Fragment != "" {
		return nil, errors.New("instance metadata: the endpoint must be a URL like http://host, without a user, query or fragment")
	}

	c := &Client{
		endpoint: endpoint,
		http: &http.Client{
			// No proxy, which would describe its own VM. No idle connection,
			// since a Client is never closed.
			Transport:     &http.Transport{DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	c.cache = cache.New(cacheTTL, c.load, (*Instance).clone)
	return c, nil
}

// Instance describes the local VM. The answer is at most a minute old, and the
// caller may modify it.
//
// It has a resource ID and a private address: an answer without them is an
// error, and is not cached. Public addresses that only the service's load
// balancer document reports are filled in when that document can be read.
//
// Statuses 410, 429 and 5xx are retried for 70 seconds, or until ctx ends.
func (c *Client) Instance(ctx context.Context) (*Instance, error) {
	instance, err := c.cache.Get(ctx, struct{}{})
	if err != nil {
		return nil, fmt.Errorf("read instance metadata from %s: %w", c.endpoint, err)
	}
	return instance, nil
}

func (c *Client) load(ctx context.Context, _ struct{}) (*Instance, error) {
	instance, err := get[Instance](ctx, c, "instance", asJSON("2021-10-01"))
	if err != nil {
		return nil, err
	}
	if err := instance.check(); err != nil {
		return nil, err
	}
	if instance.hasPublicIP() {
		return instance, nil
	}

	ctx, cancel := context.WithTimeout(ctx, publicIPTimeout)
	defer cancel()
	if answer, err := get[loadBalancerAnswer](ctx, c, "loadbalancer", asJSON("2020-10-01")); err == nil {
		instance.fillPublicIPs(answer)
	} else {
		// This is normal for a VM that is behind no load balancer.
		klog.FromContext(ctx).V(4).Info("Instance metadata gives no public address", "err", err)
	}
	return instance, nil
}
