//go:build hosts && linux

package hosts

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

const encryptionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers: [{aescbc: {keys: [{name: first, secret: c2VjcmV0IG9mIHRoZSBsYWIncyBvd24gY2x1c3Rlci4=}]}}, {identity: {}}]
`

func TestDedicatedEtcdAndSettings(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	hosts := l.BootAll("e1", "e2", "e3", "cp1")
	control := lab.Group("control", spec.RoleControlPlane, hosts[3])
	control.Schedulable = true
	r := newListedRig(t, l, lab.Group("etcd", spec.RoleEtcd, hosts[:3]...), control)
	r.spec.IgnorePreflightErrors = []string{"ExternalEtcdVersion"} // The lab's etcd is older than kubeadm likes.

	r.step("build", func() {
		r.apply()
		r.wantNodes(lab.Kubernetes, "cp1")
		r.wantEtcd("e1", "e2", "e3")
		r.wantNothingToChange()
	})
	r.step("settings reach the control plane", r.changeSettings)
	r.step("P06", r.outliveCertificates)
	r.step("a lost state is read back from the hosts", func() {
		r.Must(os.RemoveAll(r.cluster.State))
		before := r.footprint()
		r.apply()
		if r.wantNodes(lab.Kubernetes, "cp1"); r.footprint() != before {
			t.Error("a host was changed")
		}
	})
	r.step("another cluster leaves the hosts alone", func() {
		other := newListedRig(t, l, lab.Group("control", spec.RoleControlPlane, hosts[3]))
		other.cluster.Spec.Name = "other"
		before := r.footprint()
		other.wantExit(1, []string{"apply", "--yes"}, "belongs to another cluster, named demo")
		if other.cluster.Run("delete", "--yes"); r.footprint() != before {
			t.Error("a host was changed")
		}
	})
	r.step("a dead member leaves", func() {
		r.Must(hosts[0].Destroy())
		r.wantExit(1, []string{"apply", "--yes"}, "e1", "take it out of the spec")
		r.spec.InstanceGroups[0].Hosts = r.spec.InstanceGroups[0].Hosts[1:]
		r.apply()
		r.wantEtcd("e2", "e3")
	})
	r.step("delete", r.deleteAll)
}

func (r *listedRig) changeSettings() {
	r.cluster.Env = []string{"ENCRYPTION=" + encryptionConfig}
	r.spec.APIServer.EncryptionConfig = &spec.Source{Env: "ENCRYPTION"}
	r.spec.APIServer.AuditPolicy = &spec.Source{Inline: "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, resources: [{resources: [secrets]}]}]}"}
	r.spec.Scheduler.Config = &spec.Source{Inline: "percentageOfNodesToScore: 77"}
	r.spec.ControllerManager.ExtraArgs = []spec.Arg{{Name: "terminated-pod-gc-threshold", Value: "77"}}
	r.spec.Etcd.ExtraArgs = []spec.Arg{{Name: "quota-backend-bytes", Value: "3000000000"}}
	r.spec.KubeProxy.Mode = spec.ProxyNFTables
	r.spec.API.AdditionalSANs = []string{"api.example.com"}
	if preview := r.cluster.Try("apply", "--diff"); !strings.Contains(preview.Output, "+  - api.example.com") || strings.Contains(preview.Output, "c2VjcmV0") {
		r.t.Error("the preview lacks the new name, or shows the key")
	}
	r.apply()
	_, err := r.admin.Kubectl(r.t.Context(), "--tls-server-name", "api.example.com", "create", "secret", "generic", "kept", "--from-literal", "word=hidden-word")
	r.Must(err)
	wantPrinted(r.t, r.Host("e2"), `cd /var/lib/etcd; grep -r -a -l k8s:enc:aescbc:v1:first . | head -n 1 | wc -l; grep -r -a -l hidden-word . | wc -l; pgrep -c -f quota-backend-bytes=300000000[0]`, "1\n0\n1")
	wantPrinted(r.t, r.Host("cp1"), `pgrep -c -f 'gc-threshold=7[7]|kube-scheduler.*--confi[g]='; grep -c -m1 '"name":"kept"' /var/log/kubernetes/audit/audit.log`, "2\n1")
	r.Run(r.Host("cp1"), "apt-get", "install", "-y", "--no-install-recommends", "nftables")
	r.Await(r.Host("cp1"), "nft", "list", "table", "ip", "kube-proxy")
	r.wantNothingToChange()

	r.spec.Scheduler.ExtraArgs = []spec.Arg{{Name: "no-such-flag", Value: "1"}}
	r.wantExit(1, []string{"apply", "--yes"}, "unknown flag: --no-such-flag", "has been put back")
	r.spec.Scheduler.ExtraArgs = nil
	r.cluster.Run("validate")
	r.wantNothingToChange()
}

func (r *listedRig) outliveCertificates() {
	const fingerprints = `cd /etc/kubernetes/pki; sha256sum $(find . -name '*.crt' | sort)`
	r.spec.Certificates.Validity = &metav1.Duration{Duration: 3 * time.Minute}
	r.cluster.Run("renew-certs", "--yes")
	r.wantExit(2, []string{"status"}, "host e3 has a certificate", "host cp1 has a certificate", "expires on", "renew-certs")

	// The kubelet's own is not kubeadm's to shorten.
	access, err := pki.ParseAccess([]byte(r.cluster.Run("kubeconfig", "--node", "cp1", "--validity", "1s").Stdout))
	r.Must(err)
	r.Must(r.Host("cp1").WriteFile(r.t.Context(), "/var/lib/kubelet/pki/expired.pem", []byte(access.Client.Cert+access.Client.Key), 0o600))
	for _, machine := range r.status().Machines {
		time.Sleep(time.Until(machine.Expires) + 2*time.Second)
	}
	r.Run(r.Host("cp1"), "ln", "-sfn", "/var/lib/kubelet/pki/expired.pem", "/var/lib/kubelet/pki/kubelet-client-current.pem")
	before := map[string][]string{}
	for _, h := range r.Hosts() {
		before[h.Name] = strings.Split(strings.TrimSpace(r.Run(h, "sh", "-c", fingerprints)), "\n")
		r.Run(h, "sync")
		r.Must(h.Reboot(r.t.Context())) // Open connections outlive their certificates.
	}
	r.wantExit(2, []string{"status"}, "expired on", "the API server")

	r.spec.Certificates.Validity = nil
	r.wantExit(0, []string{"renew-certs", "--yes"}, "etcd has no quorum", "replace the kubelet's certificate")
	for _, h := range r.Hosts() {
		for line := range strings.Lines(r.Run(h, "sh", "-c", fingerprints)) {
			line = strings.TrimSpace(line)
			if kept, authority := slices.Contains(before[h.Name], line), strings.HasSuffix(line, "ca.crt"); kept != authority {
				r.t.Errorf("on %s, %s: kept is %t, want %t", h.Name, line, kept, authority)
			}
		}
	}
	r.cluster.Run("validate")
	r.wantExit(0, []string{"status"}, "The cluster is healthy.")
	r.wantEtcd("e1", "e2", "e3")
	secret, err := r.admin.CoreV1().Secrets("default").Get(r.t.Context(), "kept", metav1.GetOptions{})
	if err == nil && string(secret.Data["word"]) != "hidden-word" {
		err = errors.New("the Secret has changed")
	}
	r.Must(err)
}
