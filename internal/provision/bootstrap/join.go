package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// JoinValidity is the life of the credential with which a machine joins.
const JoinValidity = time.Hour

// Join brings a prepared machine into the cluster, or starts the cluster on it. Settle must follow.
func (m *Machine) Join(ctx context.Context) error {
	if m.Member.InCluster() {
		return nil
	}
	role := m.Group.Role
	what, do := fmt.Sprintf("join as a %s, at %s", roleName(role), m.Version()), m.joinCluster
	switch {
	case role == spec.RoleBastion:
		return nil
	case role == spec.RoleEtcd && m.founds():
		what, do = "start etcd", m.joinEtcd
	case role == spec.RoleEtcd:
		what, do = "join etcd", m.joinEtcd
	case role == spec.RoleControlPlane && m.founds():
		what, do = "start the cluster, at "+m.Version(), m.found
	}
	if !m.change("%s", what) {
		return nil
	}
	if m.Authorities == nil && (role != spec.RoleWorker || m.Access.Client.Key == "") {
		return errors.New("there are no credentials to join with")
	}
	if err := m.clearDrafts(ctx); err != nil {
		return err
	}
	rendered, err := m.write(ctx, m.kubeadm())
	if err == nil {
		err = do(ctx)
	}
	if err != nil {
		return err
	}
	return m.Record(ctx, func(member *Member) {
		member.Stage, member.Version, member.Kubelet, member.Settings = Admitted, m.Version(), m.Version(), rendered.Settings
		if role == spec.RoleControlPlane {
			member.Names = m.kubeadm().Names()
		}
	})
}

func roleName(role spec.Role) string {
	if role == spec.RoleControlPlane {
		return "control plane"
	}
	return strings.ToLower(string(role))
}

// kubeadm does not write its files in one step, and refuses half of a pair. Until there is a static pod, none is in use.
const clearDrafts = `cd /etc/kubernetes
[ ! -e kubelet.conf ] || [ -s kubelet.conf ] || rm kubelet.conf
if [ -e manifests/kube-apiserver.yaml ] || [ -e manifests/etcd.yaml ]; then exit 0; fi
rm -f admin.conf super-admin.conf controller-manager.conf scheduler.conf
rm -f pki/apiserver* pki/front-proxy-client.* pki/etcd/server.* pki/etcd/peer.* pki/etcd/healthcheck-client.*`

func (m *Machine) clearDrafts(ctx context.Context) error {
	if m.Member.Stage != Joining {
		return nil
	}
	return host.Run(ctx, m.Host, append([]string{"flock", "/run/lazuli-kubeadm.lock"}, host.Script("clear drafts", clearDrafts)...)...)
}

// begin runs the checks that only a machine which has not begun to join can pass.
func (m *Machine) begin(ctx context.Context, checks func() error) error {
	if m.Member.Stage == Joining {
		return nil
	}
	if err := checks(); err != nil {
		return err
	}
	return m.Record(ctx, func(member *Member) { member.Stage, member.Founder = Joining, m.Found })
}

func (m *Machine) found(ctx context.Context) error {
	if err := m.certifyEtcdClient(ctx); err != nil {
		return err
	}
	if err := m.begin(ctx, func() error { return m.phase(ctx, kubeadm.ConfigPath, "preflight") }); err != nil {
		return err
	}
	err := m.run(ctx, "init", "--config", kubeadm.ConfigPath, "--skip-token-print", "--skip-phases", "preflight,addon,show-join-command")
	return m.explain(ctx, err)
}

// certifyEtcdClient makes the one certificate that kubeadm expects from the keeper of a dedicated etcd.
func (m *Machine) certifyEtcdClient(ctx context.Context) error {
	if m.Group.Role != spec.RoleControlPlane || !m.Cluster.DedicatedEtcd() {
		return nil
	}
	return m.phase(ctx, kubeadm.CertsConfigPath, "certs", "apiserver-etcd-client")
}

func (m *Machine) joinCluster(ctx context.Context) error {
	if err := m.certifyEtcdClient(ctx); err != nil {
		return err
	}
	subject := pki.Node(m.Name)
	if m.Group.Role == spec.RoleControlPlane {
		if err := m.announceSettings(ctx); err != nil {
			return err
		}
	}
	forget, err := m.lend(ctx, subject)
	if err != nil {
		return err
	}
	defer forget()
	skipped := "preflight"
	if m.Member.Stage == Joining {
		// A kubelet that has its certificate may have registered, and kubeadm would take its Node for another's.
		const resume = `if [ -s /etc/kubernetes/kubelet.conf ] && [ -s /var/lib/kubelet/config.yaml ]; then systemctl start kubelet; echo ,kubelet-start; fi`
		more, err := host.Output(ctx, m.Host, host.Script("resume the kubelet", resume)...)
		if err != nil {
			return err
		}
		skipped += strings.TrimSpace(more)
	}
	err = m.begin(ctx, func() error {
		if err := errors.Join(m.checkNotAhead(ctx), m.ForgetPredecessor(ctx)); err != nil {
			return err
		}
		return m.run(ctx, "join", "phase", "preflight", "--config", kubeadm.JoinConfigPath)
	})
	if err != nil {
		return err
	}
	return m.explain(ctx, m.run(ctx, "join", "--config", kubeadm.JoinConfigPath, "--skip-phases", skipped))
}

// lend puts a short-lived kubeconfig on the host, and returns what takes it away.
func (m *Machine) lend(ctx context.Context, subject pki.Subject) (forget func(), err error) {
	access, err := m.access(subject)
	if err != nil {
		return nil, err
	}
	content, err := access.Kubeconfig()
	if err != nil {
		return nil, err
	}
	forget = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = host.Run(ctx, m.Host, "rm", "-f", kubeadm.DiscoveryPath) // It expires, and is in memory only.
	}
	return forget, host.WriteFile(ctx, m.Host, kubeadm.DiscoveryPath, content, 0o600)
}

func (m *Machine) access(subject pki.Subject) (access pki.Access, err error) {
	access = pki.Access{Cluster: m.Cluster.Name, Server: "https://" + m.Cluster.InternalAPIEndpoint(), Authority: m.authority(), Client: m.Access.Client}
	if m.Authorities != nil {
		access.Client, err = m.Authorities.Kubernetes.Issue(subject, JoinValidity)
	}
	return access, err
}

const lastWords = `journalctl -u kubelet -n 200 -o cat --no-pager | grep '^[EF]' | tail -n 3 | cut -c -400
for pod in /var/log/pods/kube-system_etcd-* /var/log/pods/kube-system_kube-[acs]*; do
	for log in "$pod"/*/*[1-9].log; do [ ! -e "$log" ] || { echo "$log:"; tail -n 3 "$log" | cut -c -400; }; done
done`

// explain adds what the kubelet, and any static pod that has crashed, said last. kubeadm only says that it waited.
func (m *Machine) explain(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	if words, _ := host.Output(ctx, m.Host, host.Script("read logs", lastWords)...); strings.TrimSpace(words) != "" {
		return fmt.Errorf("%w\nthe host's logs end with:\n%s", err, strings.TrimSpace(words))
	}
	return err
}
