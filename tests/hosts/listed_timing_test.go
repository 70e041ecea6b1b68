//go:build hosts && linux

package hosts

import (
	"os"
	"testing"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// TestFiveHostsBesidePlainKubeadm is a benchmark, which needs a lab and so cannot be a testing.B.
func TestFiveHostsBesidePlainKubeadm(t *testing.T) {
	if os.Getenv("LAZULI_BENCH_HOSTS") == "" {
		t.Skip("only in 'make bench-hosts'")
	}
	l := newLab(t)
	if l == nil {
		return
	}
	timed := func(build func(hosts []*lab.Host)) time.Duration {
		hosts := l.BootAll("cp1", "cp2", "cp3", "w1", "w2")
		start := time.Now()
		build(hosts)
		took := time.Since(start)
		for _, h := range hosts {
			l.Must(h.Destroy())
		}
		return took
	}
	plain := timed(func(hosts []*lab.Host) {
		_, err := l.Baseline(t.Context(), hosts[:3], hosts[3:])
		l.Must(err)
	})
	ours := timed(func(hosts []*lab.Host) {
		l.Cluster(l.Spec("demo", lab.Group("control", spec.RoleControlPlane, hosts[:3]...), lab.Group("workers", spec.RoleWorker, hosts[3:]...))).Run("apply", "--yes")
	})
	t.Logf("five hosts: lazuli %.0fs, plain kubeadm %.0fs, %.2f times as fast", ours.Seconds(), plain.Seconds(), plain.Seconds()/ours.Seconds())
}
