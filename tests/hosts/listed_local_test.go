//go:build hosts && linux

package hosts

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

func TestNodeUpOnTheHostsThemselves(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	program, err := testbed.ProgramPath(t.Context(), "lazuli")
	l.Must(err)
	options := lab.HostOptions{Binds: map[string]string{"/srv/lazuli": program}}
	control, worker := l.Boot("cp1", options), l.Boot("w1", options)
	r := newListedRig(t, l, lab.Group("control", spec.RoleControlPlane, control), lab.Group("workers", spec.RoleWorker, worker))
	l.Must(l.PublishArchives(r.cluster.Spec))
	local := r.cluster.Spec.DeepCopy()
	local.Spec.SSH = spec.SSH{}
	text, err := yaml.Marshal(local)
	l.Must(err)
	for _, h := range l.Hosts() {
		l.Must(h.WriteFile(t.Context(), "/root/cluster.yaml", text, 0o600))
	}
	lazuli := func(h *lab.Host, args string, parts ...string) {
		t.Helper()
		printed := l.Run(h, "sh", "-c", "HOME=/root /srv/lazuli "+args+" -f /root/cluster.yaml 2>&1; echo exit $?")
		t.Logf("%s$ lazuli %s\n%s", h.Name, args, printed)
		for _, part := range parts {
			if !strings.Contains(printed, part) {
				t.Fatalf("it does not say %q", part)
			}
		}
	}

	before := r.footprint()
	lazuli(control, "node up --dry-run", "start the cluster", "+net.ipv4.ip_forward", "exit 2")
	lazuli(worker, "node up", "kubeconfig --node w1", "exit 1")
	if r.footprint() != before {
		t.Fatal("a dry run, or a run that was refused, changed a host")
	}
	lazuli(worker, "node up --warm", "exit 0")
	wantPrinted(t, worker, "systemctl is-active kubelet || true; ctr -n k8s.io images ls -q | grep -c kube-proxy:", "inactive\n1")
	lazuli(control, "node up", "exit 0")
	lazuli(control, "node up", "Nothing to change.", "exit 0")

	lazuli(control, "cluster kubeconfig --node w1 --file /root/join.conf", "exit 0")
	credentials, err := control.ReadFile(t.Context(), "/root/join.conf")
	l.Must(err)
	l.Must(worker.WriteFile(t.Context(), "/root/join.conf", credentials, 0o600))
	lazuli(worker, "node up --credentials /root/join.conf", "join as a worker", "exit 0")
	lazuli(worker, "node up", "Nothing to change.", "exit 0")

	// An apply from elsewhere takes over what was built, and adds only routes.
	if output := r.apply().Stdout; strings.Contains(output, "join as") || strings.Contains(output, "restart kube") {
		t.Error("the apply did more than add routes")
	}
	r.wantNodes(lab.Kubernetes, "cp1", "w1")
	r.wantPodsToMeet("cp1", "w1")
}
