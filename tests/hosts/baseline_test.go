//go:build hosts && linux

package hosts

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

func TestLabRunsPlainKubeadm(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	hosts := l.BootAll("control", "worker")
	took, err := l.Baseline(t.Context(), hosts[:1], hosts[1:])
	l.Must(err)
	t.Logf("plain kubeadm on two hosts took %s", took.Round(time.Second))

	kubectl := func(ctx context.Context, args ...string) (string, error) {
		return hosts[0].Run(ctx, append([]string{"kubectl", "--kubeconfig", "/etc/kubernetes/admin.conf"}, args...)...)
	}
	for _, h := range hosts {
		_, err := kubectl(t.Context(), "run", "on-"+h.Name, "--image", lab.WorkloadImage, "--overrides", fmt.Sprintf(`{"spec": {"nodeName": %q}}`, h.Name))
		l.Must(err)
		_, err = kubectl(t.Context(), "expose", "pod", "on-"+h.Name, "--port", "8080")
		l.Must(err)
	}
	for client, server := range map[string]string{"on-control": "on-worker", "on-worker": "on-control"} {
		l.Eventually(client+" to reach "+server, func(ctx context.Context) error {
			answer, err := kubectl(ctx, "exec", client, "--", "timeout", "5", "wget", "-qO-", "http://"+server+":8080")
			if err == nil && strings.TrimSpace(answer) != server {
				return fmt.Errorf("%q answered", answer)
			}
			return err
		})
	}
}
