//go:build linux

package azurelab

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
)

// target is one probe of one backend.
type target struct {
	azsim.HealthProbe
	backend netip.Addr
}

// prober probes a target at its own interval, so that a failure takes as long to notice as on Azure.
type prober struct {
	healthy atomic.Bool
	stop    context.CancelFunc
}

// probers are those that are running.
type probers map[target]*prober

// follow starts and stops probers, so that they are those of the rules.
func (running probers) follow(ctx context.Context, frontends []azsim.Frontend) {
	wanted := map[target]bool{}
	for _, frontend := range frontends {
		for _, rule := range frontend.Rules {
			for _, backend := range rule.Backends {
				if rule.Probe != nil {
					wanted[target{*rule.Probe, backend}] = true
				}
			}
		}
	}
	for t, p := range running {
		if !wanted[t] {
			p.stop()
			delete(running, t)
		}
	}
	for t := range wanted {
		if running[t] == nil {
			running[t] = startProber(ctx, t)
		}
	}
}

func startProber(ctx context.Context, t target) *prober {
	p := &prober{}
	ctx, p.stop = context.WithCancel(ctx)
	interval := time.Duration(cmp.Or(t.IntervalSeconds, 15)) * time.Second
	go func() {
		ticks := time.Tick(interval)
		for silences := 0; ctx.Err() == nil; {
			// An answer counts at once, and silence the second time.
			if healthy, err := t.check(ctx, interval); err == nil {
				silences = 0
				p.healthy.Store(healthy)
			} else if silences++; silences > 1 {
				p.healthy.Store(false)
			}
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
	}()
	return p
}

var probeTransport = &http.Transport{
	DisableKeepAlives: true,
	TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // Azure's probes trust any certificate.
}

func (t target) check(ctx context.Context, limit time.Duration) (healthy bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	address := net.JoinHostPort(t.backend.String(), strconv.Itoa(t.Port))
	if t.Protocol == "tcp" {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return false, err
		}
		return true, conn.Close()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.Protocol+"://"+address+"/"+strings.TrimPrefix(t.Path, "/"), nil)
	if err != nil {
		return false, err
	}
	response, err := probeTransport.RoundTrip(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK, nil
}
