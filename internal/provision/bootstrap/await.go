package bootstrap

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// podTimeout is kubeadm's own for a static pod.
	podTimeout     = 4 * time.Minute
	kubeletTimeout = 90 * time.Second
	lookEvery      = 500 * time.Millisecond
)

func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

// Await repeats a check until it passes, and otherwise returns its last failure.
func Await(ctx context.Context, limit time.Duration, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, lookEvery, limit, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if last == nil || ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return errors.Join(context.Cause(ctx), last)
	}
	return fmt.Errorf("after %s: %w", limit, last)
}

func (m *Machine) awaitKubelet(ctx context.Context) error {
	err := Await(ctx, kubeletTimeout, func(ctx context.Context) error { return m.probe(ctx, "http://127.0.0.1:10248/healthz") })
	if err != nil {
		return m.explain(ctx, fmt.Errorf("the kubelet does not work %w", err))
	}
	return nil
}

func manifestPath(target spec.PatchTarget) string {
	return "/etc/kubernetes/manifests/" + string(target) + ".yaml"
}

func (m *Machine) readPod(ctx context.Context, target spec.PatchTarget) (*corev1.Pod, *corev1.Container, error) {
	content, err := host.ReadFile(ctx, m.Host, manifestPath(target))
	if err != nil {
		return nil, nil, err
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal(content, &pod); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", manifestPath(target), err)
	}
	for i := range pod.Spec.Containers {
		if pod.Spec.Containers[i].Name == string(target) {
			return &pod, &pod.Spec.Containers[i], nil
		}
	}
	return nil, nil, fmt.Errorf("%s has no container named %s", manifestPath(target), target)
}

// A log is named after the container's restarts, in a folder that is as old as the pod.
const (
	findProcess = `! grep -qsxzF -- "$1" /proc/[0-9]*/environ || exit 0
for pod in /var/log/pods/kube-system_"$2"-*; do
	if [ "$pod" -nt "$3" ] && ls "$pod/$2"/[3-9].log >/dev/null 2>&1; then exit 3; fi
done
exit 1`
	crashingCode = 3
)

// awaitPod waits until a static pod runs with a variable in its environment, and passes its own probe.
func (m *Machine) awaitPod(ctx context.Context, target spec.PatchTarget, variable, value string) error {
	_, container, err := m.readPod(ctx, target)
	if err != nil {
		return err
	}
	var hopeless error
	err = Await(ctx, podTimeout, func(ctx context.Context) error {
		switch err := host.Run(ctx, m.Host, host.Script("find the process", findProcess, variable+"="+value, string(target), manifestPath(target))...); {
		case host.ExitCode(err) == crashingCode:
			hopeless = errors.New("and has crashed three times")
			return nil
		case host.ExitCode(err) != 0:
			return errors.New("its process is not running")
		case err != nil:
			return err
		}
		if address := probeURL(container); address != "" {
			return m.probe(ctx, address)
		}
		return nil
	})
	if err = cmp.Or(hopeless, err); err != nil {
		return m.explain(ctx, fmt.Errorf("%s does not work %w", target, err))
	}
	return nil
}

func probeURL(container *corev1.Container) string {
	probe := cmp.Or(container.ReadinessProbe, container.LivenessProbe)
	if probe == nil || probe.HTTPGet == nil {
		return ""
	}
	get, port := probe.HTTPGet, probe.HTTPGet.Port.String()
	for _, named := range container.Ports {
		if named.Name == port {
			port = strconv.Itoa(int(named.ContainerPort))
		}
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	return scheme + "://" + net.JoinHostPort(cmp.Or(get.Host, "127.0.0.1"), port) + get.Path
}

// probe asks from the host, as its kubelet does.
func (m *Machine) probe(ctx context.Context, address string) error {
	transport := &http.Transport{
		DialContext: m.Host.DialContext, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // It stays on the host, and carries no secret.
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Transport: transport, Timeout: dialTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", address, response.Status)
	}
	return nil
}
