//go:build hosts && linux

package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

func TestTwoListedHosts(t *testing.T) {
	l := newLab(t)
	if l == nil {
		return
	}
	hosts := l.BootAll("cp1", "w1")
	r := newListedRig(t, l, lab.Group("control", spec.RoleControlPlane, hosts[0]), lab.Group("workers", spec.RoleWorker, hosts[1]))
	const awkward = "it's \"$(touch /tmp/ran)\" `id` %i\n$HOME\n"
	r.spec.Node.Files = []spec.File{{Path: "/etc/awkward $(name)", Content: spec.Source{Inline: awkward}}}
	r.spec.InstanceGroups[1].Labels = map[string]string{"team": "a", "node-role.kubernetes.io/worker": ""}

	r.step("a preview changes nothing", func() {
		before := r.footprint()
		r.wantExit(2, []string{"apply"}, "start the cluster", "join as a worker", "--yes")
		if r.footprint() != before {
			t.Error("a host was changed")
		}
	})
	r.step("build", func() {
		if output := r.apply().Output; strings.Contains(output, "PRIVATE KEY") {
			t.Error("a key was printed")
		}
		r.wantNodes(lab.Kubernetes, "cp1", "w1")
		r.wantPodsToMeet("cp1", "w1")
		if got, err := hosts[1].ReadFile(t.Context(), "/etc/awkward $(name)"); string(got) != awkward {
			t.Errorf("the file holds %q, %v; want %q", got, err, awkward)
		}
		if keys := l.Run(hosts[1], "find", "/etc/kubernetes", "/run", "-xdev", "-name", "*.key", "-o", "-name", "lazuli-join.conf"); strings.TrimSpace(keys) != "" {
			t.Errorf("the worker has keys of the cluster:\n%s", keys)
		}
		if labels := r.nodes()[1].Labels; labels["team"] != "a" || !metav1.HasLabel(r.nodes()[1].ObjectMeta, "node-role.kubernetes.io/worker") {
			t.Errorf("the worker has the labels %v", labels)
		}
		r.wantExit(0, []string{"status"}, "The cluster is healthy.")
	})
	r.step("a second apply changes nothing", r.wantNothingToChange)
	r.step("P04", func() { r.refusesAnotherKey(hosts[0], hosts[1]) })
	r.step("delete", func() {
		r.wantExit(1, []string{"delete", "--yes"}, "w1", "--skip-unreachable")
		r.cluster.Run("delete", "--yes", "--skip-unreachable")
		r.wantBare(hosts[0])
	})
}

func (r *listedRig) refusesAnotherKey(other, replaced *lab.Host) {
	r.Must(replaced.Destroy())
	impostor := r.Boot(replaced.Name, lab.HostOptions{})
	r.spec.Node.Files = append(r.spec.Node.Files, spec.File{Path: "/etc/later", Content: spec.Source{Inline: "x"}})
	r.wantExit(1, []string{"apply", "--yes"}, replaced.Name, ssh.FingerprintSHA256(replaced.HostKey), ssh.FingerprintSHA256(impostor.HostKey))
	if _, err := other.ReadFile(r.t.Context(), "/etc/later"); err == nil {
		r.t.Errorf("the run went on to %s", other.Name)
	}
	if log := r.Run(impostor, "journalctl", "--no-pager", "--output", "cat"); strings.Contains(log, "COMMAND=") {
		r.t.Errorf("the host with the other key was sent a command:\n%s", log)
	}
}

func TestFiveListedHosts(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	names := []string{"cp1", "cp2", "cp3", "w1", "w2"}
	hosts := l.BootAll(names...)
	r := newListedRig(t, l, lab.Group("control", spec.RoleControlPlane, hosts[:3]...), lab.Group("workers", spec.RoleWorker, hosts[3:]...))
	l.SetVersion(r.cluster.Spec, lab.PreviousKubernetes)

	r.step("P07: interrupted applies are finished by the next", func() {
		r.killApplyOnce(hosts[0], "systemctl is-active kubelet && test -e /etc/kubernetes/manifests/etcd.yaml")
		r.killApplyOnce(hosts[1], "test -e /etc/kubernetes/manifests/etcd.yaml")
		r.apply()
		r.wantNodes(lab.PreviousKubernetes, names...)
		r.wantEtcd(names[:3]...)
	})
	r.step("a further apply changes nothing", r.wantNothingToChange)
	r.step("pods meet", func() { r.wantPodsToMeet(names...) })
	r.step("an API server works without its own etcd", func() { r.writeWithoutLocalEtcd(hosts[0]) })
	r.step("an upgrade keeps a workload serving", r.upgradeUnderTraffic)
	r.step("P03: a destroyed control plane is replaced", func() { r.replaceControlPlane(0) })
	r.step("a control plane and a worker leave", func() {
		control, workers := &r.spec.InstanceGroups[0], &r.spec.InstanceGroups[1]
		_, err := r.admin.Kubectl(t.Context(), "delete", "deployment,pdb", "web")
		r.Must(err)
		control.Hosts, workers.Hosts = control.Hosts[:2], workers.Hosts[:1]
		r.apply()
		r.wantNodes(lab.Kubernetes, "cp1", "cp2", "w1")
		r.wantEtcd("cp1", "cp2")
		r.wantBare(hosts[2])
		r.wantBare(hosts[4])
		r.wantNothingToChange()
	})
	r.step("delete", r.deleteAll)
}

// killApplyOnce starts an apply, and kills it as soon as a script passes on a host.
func (r *listedRig) killApplyOnce(h *lab.Host, script string) {
	ctx, kill := context.WithCancel(r.t.Context())
	defer kill()
	cmd := r.cluster.Command(ctx, "apply", "--yes")
	cmd.Stderr = r.t.Output()
	r.Must(cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			r.t.Fatalf("the apply ended before it could be killed: %v", err)
		case <-time.After(200 * time.Millisecond):
		}
		if _, err := h.Run(ctx, "sh", "-c", script); err == nil {
			kill()
			<-ended
			return
		}
	}
}

func (r *listedRig) writeWithoutLocalEtcd(h *lab.Host) {
	const manifest, aside = "/etc/kubernetes/manifests/etcd.yaml", "/root/etcd.yaml"
	r.Run(h, "mv", manifest, aside)
	r.Await(h, "sh", "-c", "! pgrep -x etcd")
	r.Run(h, "kubectl", "--kubeconfig", "/etc/kubernetes/admin.conf", "--server", "https://"+net.JoinHostPort(h.Address, "6443"),
		"--request-timeout", "30s", "annotate", "namespace", "default", "written=without-etcd")
	r.Run(h, "mv", aside, manifest)
	r.Await(h, "pgrep", "-x", "etcd")
	r.cluster.Run("validate")
}

func (r *listedRig) upgradeUnderTraffic() {
	ctx := r.t.Context()
	r.Must(r.admin.Apply(ctx, lab.Workload("web", 2, corev1.ServiceTypeNodePort)))
	_, err := r.admin.Kubectl(ctx, "rollout", "status", "deployment/web", "--timeout", "5m")
	r.Must(err)
	service, err := r.admin.CoreV1().Services("default").Get(ctx, "web", metav1.GetOptions{})
	r.Must(err)
	url := "http://" + net.JoinHostPort(r.Host("cp3").Address, fmt.Sprint(service.Spec.Ports[0].NodePort))
	r.Eventually("the workload to serve", func(ctx context.Context) error {
		_, err := lab.Get(ctx, url)
		return err
	})

	r.SetVersion(r.cluster.Spec, lab.Kubernetes)
	r.wantExit(1, []string{"apply", "--yes"}, "lazuli cluster upgrade", "No host has been changed")
	r.wantExit(2, []string{"upgrade"}, "snapshot", "drain")
	stop := lab.SendTraffic(ctx, url)
	r.cluster.Run("upgrade", "--yes")
	traffic := stop()
	r.t.Logf("during the upgrade, requests were answered by %v", traffic.Answers)
	if len(traffic.Failures) > 0 || len(traffic.Answers) < 3 {
		r.t.Errorf("%d requests failed, and %d pods answered, of which some should be new: %v", len(traffic.Failures), len(traffic.Answers), traffic.Failures)
	}
	r.wantNodes(lab.Kubernetes, "cp1", "cp2", "cp3", "w1", "w2")
	for _, name := range []string{"cp1", "cp2", "cp3"} {
		// This is how a kubelet gives up on a static pod that was replaced as it started.
		wantPrinted(r.t, r.Host(name), "journalctl -u kubelet -o cat | grep -c 'failed to process volumes=.*context deadline exceeded' || true", "0")
	}
	images, err := r.admin.Kubectl(ctx, "get", "pods,daemonsets", "--namespace", "kube-system", "--output", "jsonpath={..spec.containers[*].image}")
	if err != nil || strings.Contains(images, lab.PreviousKubernetes) || !strings.Contains(images, lab.Kubernetes) {
		r.t.Errorf("the system's images are %s, %v", images, err)
	}
	wantPrinted(r.t, r.Host("cp1"), `for f in /var/backups/lazuli/*; do stat -c %a "$f"; grep -c -a -m1 /registry/deployments/default/web "$f"; done`, "600\n1")
	r.wantNothingToChange()
}

// replaceControlPlane destroys one, and applies the spec with a bare host of its name, while another takes writes.
func (r *listedRig) replaceControlPlane(index int) {
	listed := &r.spec.InstanceGroups[0].Hosts[index]
	r.Must(r.Host(listed.Name).Destroy())
	listed.HostKey = r.Boot(listed.Name, lab.HostOptions{}).AuthorizedHostKey()
	write := func(ctx context.Context) error {
		_, err := r.Host("cp2").Run(ctx, "kubectl", "--kubeconfig", "/etc/kubernetes/admin.conf", "--request-timeout", "30s",
			"annotate", "--overwrite", "namespace", "default", "written="+time.Now().Format(time.RFC3339Nano))
		return err
	}
	r.Eventually("the others to elect a leader", write)

	var failures []error
	var writer sync.WaitGroup
	writing, stop := context.WithCancel(r.t.Context())
	writer.Go(func() {
		for ; writing.Err() == nil; time.Sleep(2 * time.Second) {
			failures = append(failures, write(r.t.Context()))
		}
	})
	output := r.apply().Stdout
	stop()
	writer.Wait()
	if err := errors.Join(failures...); err != nil || len(failures) < 2 {
		r.t.Errorf("of %d writes during the apply, these failed: %v", len(failures), err)
	}
	if !strings.Contains(output, "remove the dead etcd member "+listed.Name) {
		r.t.Error("the apply does not say that it removed the dead member")
	}
	r.wantEtcd("cp1", "cp2", "cp3")
	r.wantPodsToMeet(listed.Name, "w1")
}
