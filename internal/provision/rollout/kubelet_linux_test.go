package rollout

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/lazuli-k8s/lazuli/internal/testbed/etcdbed"
)

// startKubelet serves the API server's port-forwards to the etcd pod at a loopback address.
func startKubelet(t *testing.T, address string, port int32) {
	t.Helper()
	relay := func(stream httpstream.Stream, replied <-chan struct{}) {
		<-replied
		defer stream.Close()
		conn, err := etcdbed.Dial(t.Context(), net.JoinHostPort(address, stream.Headers().Get(corev1.PortHeader)))
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(conn, stream)
			conn.Close()
		}()
		_, _ = io.Copy(stream, conn)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/portForward/kube-system/etcd-") {
			http.NotFound(w, r)
			return
		}
		if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
			return
		}
		session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
			if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
				go relay(stream, replied)
			}
			return nil
		})
		if session != nil {
			<-session.CloseChan()
			session.Close()
		}
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(address, strconv.Itoa(int(port))))
	if err != nil {
		t.Fatal(err)
	}
	server.Listener.Close()
	server.Listener = listener
	server.StartTLS()
	t.Cleanup(server.Close)
}
