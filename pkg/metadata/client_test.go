package metadata

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
)

//go:embed testdata/instance.json
var instanceJSON string

const loadBalancerJSON = `{"loadbalancer": {"publicIpAddresses": [
	{"frontendIpAddress": "203.0.113.9", "privateIpAddress": "10.0.0.9"},
	{"frontendIpAddress": "", "privateIpAddress": "10.0.0.4"},
	{"frontendIpAddress": "203.0.113.4", "privateIpAddress": "10.0.0.4"},
	{"frontendIpAddress": "[2001:db8::4]", "privateIpAddress": "[FD00:0::4]"}
]}}`

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// service stands in for the metadata service, and is as strict about requests.
type service struct {
	instance, loadBalancer, events, attested http.HandlerFunc
	instanceCalls, loadBalancerCalls         atomic.Int32
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch target := r.Method + " " + r.URL.RequestURI(); {
	case r.Header.Get("Metadata") != "true":
		http.Error(w, "no Metadata header", http.StatusBadRequest)
	case target == "GET /metadata/instance?api-version=2021-10-01&format=json":
		s.instanceCalls.Add(1)
		s.instance(w, r)
	case target == "GET /metadata/loadbalancer?api-version=2020-10-01&format=json":
		s.loadBalancerCalls.Add(1)
		s.loadBalancer(w, r)
	case target == "GET /metadata/scheduledevents?api-version=2020-07-01":
		s.events(w, r)
	case target == "GET /metadata/attested/document?api-version=2020-09-01&nonce=1234567890":
		s.attested(w, r)
	default:
		http.Error(w, target, http.StatusBadRequest)
	}
}

// RoundTrip serves without a socket, which lets a test use synctest's clock.
func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func (s *service) onLoopback(t *testing.T) *Client {
	t.Helper()
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return newClient(t, server.URL+"/")
}

func (s *service) inMemory(t *testing.T) *Client {
	t.Helper()
	c := newClient(t, "http://127.0.0.1")
	c.http.Transport = s
	return c
}

func (s *service) wantCalls(t *testing.T, instance, loadBalancer int32) {
	t.Helper()
	if s.instanceCalls.Load() != instance || s.loadBalancerCalls.Load() != loadBalancer {
		t.Errorf("%d instance and %d load balancer calls, want %d and %d", s.instanceCalls.Load(), s.loadBalancerCalls.Load(), instance, loadBalancer)
	}
}

func newClient(t *testing.T, endpoint string) *Client {
	t.Helper()
	c, err := New(Options{Endpoint: endpoint})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func mustRead(t *testing.T, c *Client) *Instance {
	t.Helper()
	instance, err := c.Instance(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return instance
}

func body(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "the reason", code) }
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// inTurn answers with each handler once, and then stays with the last.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var calls atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(calls.Add(1)), len(handlers))-1](w, r)
	}
}

func TestInstance(t *testing.T) {
	s := &service{instance: body(instanceJSON), loadBalancer: body(loadBalancerJSON)}
	c := s.onLoopback(t)
	want := &Instance{
		Compute: Compute{
			Name: "pool_3", SubscriptionID: "sub", ResourceGroup: "Shop", VMScaleSetName: "pool",
			ResourceID:  "/subscriptions/sub/resourceGroups/Shop/providers/Microsoft.Compute/virtualMachineScaleSets/pool/virtualMachines/3",
			Environment: "AzurePublicCloud", Location: "eastus", Zone: "2", FaultDomain: "1", SubFaultDomain: "4", UpdateDomain: "5",
			VMSize: "Standard_D4s_v5", OSType: "Linux", SKU: "server", Tags: []Tag{{Name: "team", Value: "shop"}},
		},
		Network: Network{Interfaces: []Interface{{
			IPv4: Family{
				Addresses: []Address{{PrivateIP: "10.0.0.4", PublicIP: "203.0.113.4"}},
				Subnets:   []Subnet{{Address: "10.0.0.0", Prefix: "24"}},
			},
			IPv6: Family{Addresses: []Address{{PrivateIP: "fd00::4", PublicIP: "2001:db8::4"}}},
			MAC:  "000D3A000001",
		}}},
	}

	for range 2 {
		got := mustRead(t, c)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		// None of this may reach the next caller.
		nic := &got.Network.Interfaces[0]
		got.Compute.Name, got.Compute.Tags[0].Value, nic.MAC = "", "", ""
		nic.IPv4.Addresses[0], nic.IPv6.Addresses[0], nic.IPv4.Subnets[0] = Address{}, Address{}, Subnet{}
	}
	s.wantCalls(t, 1, 1)
}

func TestOwnPublicIPSparesTheSecondCall(t *testing.T) {
	s := &service{instance: body(strings.Replace(instanceJSON, `"publicIpAddress": ""`, `"publicIpAddress": "203.0.113.1"`, 1))}
	if got := mustRead(t, s.onLoopback(t)).Network.Interfaces[0].IPv4.Addresses[0].PublicIP; got != "203.0.113.1" {
		t.Errorf("got %q", got)
	}
	s.wantCalls(t, 1, 0)
}

func TestLoadBalancerFailureIsIgnored(t *testing.T) {
	for _, handler := range []http.HandlerFunc{status(http.StatusNotFound), status(http.StatusServiceUnavailable), body("<html>"), hang} {
		synctest.Test(t, func(t *testing.T) {
			s := &service{instance: body(instanceJSON), loadBalancer: handler}
			ctx, cancel := context.WithTimeout(t.Context(), 2*publicIPTimeout)
			defer cancel()
			if got, err := s.inMemory(t).Instance(ctx); err != nil || got.hasPublicIP() {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestAnswerExpiresAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{instance: body(instanceJSON), loadBalancer: http.NotFound}
		c := s.inMemory(t)
		mustRead(t, c)
		time.Sleep(59 * time.Second)
		mustRead(t, c)
		s.wantCalls(t, 1, 1)
		time.Sleep(time.Second)
		mustRead(t, c)
		s.wantCalls(t, 2, 2)
	})
}

func TestBadAnswersFailAndAreNotCached(t *testing.T) {
	edited := func(pairs ...string) http.HandlerFunc {
		return body(strings.NewReplacer(pairs...).Replace(instanceJSON))
	}
	for name, test := range map[string]struct {
		answer http.HandlerFunc
		want   string
	}{
		"null":           {body("null"), "no resourceId"},
		"no resource ID": {edited("resourceId", "other"), "no resourceId"},
		"no interface":   {edited("interface", "other"), "no private IP"},
		"no address":     {edited("10.0.0.4", "", "fd00::4", ""), "no private IP"},
		"bad address":    {edited("10.0.0.4", "ten"), `"ten" is not valid`},
		"not JSON":       {body("<html>"), "not the expected JSON"},
		"too large":      {body(instanceJSON + strings.Repeat(" ", maxBodySize)), "larger than 1 MiB"},
		"refused":        {status(http.StatusBadRequest), `400 Bad Request: "the reason`},
		"redirect":       {http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP, "302"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &service{instance: inTurn(test.answer, body(instanceJSON)), loadBalancer: http.NotFound}
			c := s.onLoopback(t)
			if _, err := c.Instance(t.Context()); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want an error with %q", err, test.want)
			}
			mustRead(t, c)
			s.wantCalls(t, 2, 1)
		})
	}
}

func TestBusyServiceIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{
			instance:     inTurn(status(http.StatusGone), status(http.StatusTooManyRequests), status(http.StatusInternalServerError), body(instanceJSON)),
			loadBalancer: inTurn(status(http.StatusTooManyRequests), body(loadBalancerJSON)),
		}
		if !mustRead(t, s.inMemory(t)).hasPublicIP() {
			t.Error("no public IP")
		}
		s.wantCalls(t, 4, 2)
	})
}

func TestRetriesOutlastAnUpdateAndThenEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		back := time.Now().Add(70 * time.Second)
		s := &service{loadBalancer: http.NotFound, instance: func(w http.ResponseWriter, r *http.Request) {
			if time.Now().Before(back) {
				status(http.StatusGone)(w, r)
			} else {
				body(instanceJSON)(w, r)
			}
		}}
		mustRead(t, s.inMemory(t))

		s = &service{instance: status(http.StatusGone)}
		if _, err := s.inMemory(t).Instance(t.Context()); err == nil || !strings.Contains(err.Error(), "410") {
			t.Errorf("got %v", err)
		}
		if calls := s.instanceCalls.Load(); calls > 20 {
			t.Errorf("%d calls, want at most 20", calls)
		}
	})
}

func TestRetriesFollowRetryAfterAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{instance: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3")
			w.WriteHeader(http.StatusTooManyRequests)
		}}
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		if _, err := s.inMemory(t).Instance(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		time.Sleep(time.Hour)
		s.wantCalls(t, 2, 0)
	})
}

func TestSilentServiceTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{instance: hang}
		if _, err := s.inMemory(t).Instance(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		s.wantCalls(t, 1, 0)
	})
}

// Go never proxies loopback, so no request could show this.
func TestProxyIsNeverUsed(t *testing.T) {
	if transport, ok := newClient(t, "http://127.0.0.1").http.Transport.(*http.Transport); !ok || transport.Proxy != nil {
		t.Error("the transport may use a proxy")
	}
}

func TestInvalidEndpoints(t *testing.T) {
	for _, endpoint := range []string{"127.0.0.1:80", "localhost", "ftp://127.0.0.1", "http://", "http://a:b@127.0.0.1", "http://127.0.0.1?a=b"} {
		if _, err := New(Options{Endpoint: endpoint}); err == nil {
			t.Errorf("%s was accepted", endpoint)
		}
	}
}

// FuzzInstance checks that no answer yields an Instance that breaks its promises.
func FuzzInstance(f *testing.F) {
	f.Add(instanceJSON, loadBalancerJSON)
	f.Add(`{"compute": {"resourceId": "id"}, "network": {"interface": [{"ipv6": {"ipAddress": [{"privateIpAddress": "::1"}]}}]}}`, "null")
	f.Add(`{"compute": {"resourceId": "id"}, "network": {"interface": [null]}}`, "")

	f.Fuzz(func(t *testing.T, instance, loadBalancer string) {
		s := &service{instance: body(instance), loadBalancer: body(loadBalancer)}
		got, err := s.inMemory(t).Instance(t.Context())
		if err != nil {
			return
		}
		nic := got.Network.Interfaces[0]
		usable := false
		for _, address := range append(nic.IPv4.Addresses, nic.IPv6.Addresses...) {
			_, err := netip.ParseAddr(address.PrivateIP)
			usable = usable || err == nil
		}
		if !usable || got.Compute.ResourceID == "" {
			t.Errorf("accepted %+v", got)
		}
	})
}
