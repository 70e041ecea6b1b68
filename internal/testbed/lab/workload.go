//go:build linux

package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Workload returns the manifest of a web server that is built to survive drains: a Deployment spread
// over the nodes, a budget that keeps one pod, and a Service on port 80. All have the name, and pods the label app=NAME.
func Workload(name string, replicas int, service corev1.ServiceType) string {
	return fmt.Sprintf(workload, name, replicas, WorkloadImage, service)
}

const workload = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      # httpd ignores SIGTERM, so it serves for this long while its endpoint is taken out.
      terminationGracePeriodSeconds: 8
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: %[1]s}}}
      containers:
      - name: web
        image: %[3]s
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %[1]s}
spec: {minAvailable: 1, selector: {matchLabels: {app: %[1]s}}}
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {type: %[4]s, selector: {app: %[1]s}, ports: [{port: 80, targetPort: 8080}]}
`

// Get returns the trimmed body at a URL, over a new connection.
func Get(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return strings.TrimSpace(string(body)), err
}

// Traffic is what came of a series of requests.
type Traffic struct {
	// Answers counts each body. For a Workload, that is the name of the pod.
	Answers  map[string]int
	Failures []error
}

// SendTraffic gets a URL five times a second, until stop is called.
func SendTraffic(ctx context.Context, url string) (stop func() Traffic) {
	traffic := Traffic{Answers: map[string]int{}}
	sending, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for sending.Err() == nil {
			if answer, err := Get(ctx, url); err != nil {
				traffic.Failures = append(traffic.Failures, fmt.Errorf("at %s: %w", time.Now().Format(time.TimeOnly), err))
			} else {
				traffic.Answers[answer]++
			}
			time.Sleep(200 * time.Millisecond)
		}
	}()
	return func() Traffic {
		cancel()
		<-done
		return traffic
	}
}
