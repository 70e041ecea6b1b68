//go:build hosts && linux

package hosts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// operatorRig is a management cluster, whose operator builds the cluster "second" in the namespace "team".
type operatorRig struct {
	*listedRig
	second *spec.Cluster
}

func TestOperator(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	hosts := l.BootAll("manager", "cp1", "w1")
	r := &operatorRig{listedRig: newListedRig(t, l, lab.Group("control", spec.RoleControlPlane, hosts[0]))}
	r.spec.InstanceGroups[0].Schedulable = true
	r.second = l.Spec("second", lab.Group("control", spec.RoleControlPlane, hosts[1]))
	r.second.Namespace = "team"
	r.second.Spec.SSH.PrivateKey = &spec.Source{SecretRef: &spec.SecretRef{Name: "ssh", Key: "id"}}
	l.Must(l.PublishArchives(r.second))

	r.step("build the management cluster, and install the operator", func() { r.install(hosts[0]) })
	r.step("a Job that fails shows its cause", func() {
		r.second.Spec.SSH.User = "stranger"
		r.applyObject()
		r.awaitReason("SecretMissing")
		r.kubectl("create", "secret", "generic", "ssh", "--from-file=id="+l.KeyFile)
		if message := r.awaitReason("JobFailed"); !strings.Contains(message, "cp1") || !strings.Contains(message, "stranger") {
			t.Errorf("the message names no host and user: %s", message)
		}
	})
	r.step("a Cluster object builds a cluster", func() {
		r.second.Spec.SSH.User = lab.User
		r.applyObject()
		r.awaitReason("Ready")
		r.inSecond().wantNodes(lab.Kubernetes, "cp1")
	})
	r.step("an edit adds a node", func() {
		r.second.Spec.InstanceGroups = append(r.second.Spec.InstanceGroups, lab.Group("workers", spec.RoleWorker, hosts[2]))
		r.applyObject()
		r.awaitReason("Ready")
		second := r.inSecond()
		second.wantNodes(lab.Kubernetes, "cp1", "w1")
		second.wantPodsToMeet("cp1", "w1")
	})
	r.step("deleting it, in the foreground, destroys the cluster", func() {
		r.kubectl("delete", "cluster", "second", "--cascade=foreground", "--timeout=5m")
		r.wantBare(hosts[1])
		r.wantBare(hosts[2])
		if left := r.kubectl("get", "jobs,secrets,serviceaccounts,roles,rolebindings", "--selector=cluster.lazuli.io/cluster", "--output=name"); left != "" {
			t.Errorf("these are left:\n%s", left)
		}
	})
}

func (r *operatorRig) kubectl(args ...string) string {
	r.t.Helper()
	output, err := r.admin.Kubectl(r.t.Context(), append([]string{"--namespace=team"}, args...)...)
	r.Must(err)
	return strings.TrimSpace(output)
}

func (r *operatorRig) install(manager *lab.Host) {
	ctx := r.t.Context()
	image, err := r.PackImage(ctx, "lazuli")
	r.Must(err)
	r.apply()
	r.Must(manager.ImportImage(ctx, image))
	for _, name := range []string{"team", "lazuli-system"} {
		r.kubectl("create", "namespace", name)
		r.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
	}
	chart, err := testbed.RepositoryPath("deploy", "operator")
	r.Must(err)
	_, err = testbed.Helm(ctx, r.t.TempDir(), "install", "lazuli-operator", chart, "--kubeconfig", r.admin.KubeconfigFile, "--namespace", "lazuli-system", "--wait",
		"--set", "image.repository="+lab.ImageRepository, "--set", "image.tag="+lab.ImageTag, "--set", "namespaces={team}", "--set", "job.settle=1s", "--set", "job.retryAfter=10m")
	r.Must(err)
}

func (r *operatorRig) applyObject() {
	text, err := yaml.Marshal(r.second)
	r.Must(err)
	r.Must(r.admin.Apply(r.t.Context(), string(text)))
}

// awaitReason waits for Ready to have a reason at the present generation, and returns its message. A failed Job ends the wait.
func (r *operatorRig) awaitReason(want string) string {
	r.t.Helper()
	var ready metav1.Condition
	r.Eventually("the reason "+want, func(ctx context.Context) error {
		text, err := r.admin.Kubectl(ctx, "get", "cluster", "second", "--namespace=team", "--output=json")
		var cluster spec.Cluster
		if err := errors.Join(err, yaml.Unmarshal([]byte(text), &cluster)); err != nil {
			return err
		}
		for _, c := range cluster.Status.Conditions {
			if c.Type != "Ready" || c.ObservedGeneration != cluster.Generation {
				continue
			}
			if c.Message != ready.Message {
				r.t.Logf("%s: %s", c.Reason, c.Message)
			}
			if ready = c; c.Reason == want || c.Reason == "JobFailed" {
				return nil
			}
		}
		return fmt.Errorf("it is %s: %s", ready.Reason, ready.Message)
	})
	if ready.Reason != want {
		r.t.Fatalf("the reason is %s, want %s", ready.Reason, want)
	}
	return ready.Message
}

// inSecond reaches the second cluster by the kubeconfig in its Secret.
func (r *operatorRig) inSecond() *listedRig {
	secret, err := r.admin.CoreV1().Secrets("team").Get(r.t.Context(), "second-kubeconfig", metav1.GetOptions{})
	r.Must(err)
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["value"])
	r.Must(err)
	admin := *r.admin
	admin.Interface, err = kubernetes.NewForConfig(config)
	r.Must(err)
	admin.KubeconfigFile = filepath.Join(r.t.TempDir(), "kubeconfig")
	r.Must(os.WriteFile(admin.KubeconfigFile, secret.Data["value"], 0o600))
	return &listedRig{Lab: r.Lab, t: r.t, admin: &admin}
}
