package rollout

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
)

// dialThroughAPI reaches each control plane's etcd as kubectl port-forward does, but opens no local port.
func (a *api) dialThroughAPI(controlPlanes []Machine) etcd.Dial {
	return func(ctx context.Context, address string) (net.Conn, error) {
		host, port, _ := net.SplitHostPort(address)
		name, err := a.controlPlaneAt(ctx, controlPlanes, host)
		if err != nil {
			return nil, err
		}
		pod := "etcd-" + name
		conn, err := a.forward(ctx, pod, port)
		if err != nil {
			return nil, fmt.Errorf("forwarding to the pod kube-system/%s: %w", pod, err)
		}
		return conn, nil
	}
}

// controlPlaneAt asks the Nodes too, as the cloud does not list a group that has left the spec.
func (a *api) controlPlaneAt(ctx context.Context, listed []Machine, address string) (name string, _ error) {
	if i := slices.IndexFunc(listed, func(m Machine) bool { return m.Address == address }); i >= 0 {
		return listed[i].Name, nil
	}
	nodes, err := a.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: controlPlaneLabel})
	if err != nil {
		return "", err
	}
	for _, node := range nodes.Items {
		if slices.Contains(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address}) {
			return node.Name, nil
		}
	}
	return "", fmt.Errorf("no control plane has the address %s", address)
}

func (a *api) forward(ctx context.Context, pod, port string) (net.Conn, error) {
	upgraded, err := a.upgrade(ctx, pod)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { upgraded.Close() })()
	session, err := spdy.NewClientConnection(asConn(upgraded, upgraded))
	if err != nil {
		return nil, err
	}
	// The kubelet waits for both streams, and closes the second one if it has an error for the first.
	var stream httpstream.Stream
	for _, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, port)
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if stream, err = session.CreateStream(headers); err != nil {
			session.Close()
			return nil, err
		}
	}
	return asConn(stream, session), nil
}

// upgrade asks by itself, since client-go's SPDY and WebSocket transports ignore the config's Dial.
func (a *api) upgrade(ctx context.Context, pod string) (io.ReadWriteCloser, error) {
	config := rest.CopyConfig(a.config)
	config.NextProtos = []string{"http/1.1"}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	target := a.client.CoreV1().RESTClient().Post().Namespace(metav1.NamespaceSystem).Resource("pods").Name(pod).SubResource("portforward").Timeout(0).URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(httpstream.HeaderConnection, httpstream.HeaderUpgrade)
	request.Header.Set(httpstream.HeaderUpgrade, spdy.HeaderSpdy31)
	request.Header.Set(httpstream.HeaderProtocolVersion, portforward.PortForwardProtocolV1Name)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if upgraded, ok := response.Body.(io.ReadWriteCloser); ok && response.StatusCode == http.StatusSwitchingProtocols {
		return upgraded, nil
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, 512))
	return nil, fmt.Errorf("%s: %s", response.Status, answer)
}

// asConn gives a stream deadlines and addresses. Closing the result closes owner.
func asConn(stream io.ReadWriter, owner io.Closer) net.Conn {
	near, far := net.Pipe()
	relay := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // The user of near sees the end.
		far.Close()
		owner.Close()
	}
	go relay(far, stream)
	go relay(stream, far)
	return near
}
