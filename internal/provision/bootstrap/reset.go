package bootstrap

import (
	"context"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
)

// Without admin.conf, kubeadm does not wait for an API server. It leaves etcd's data and kube-proxy's rules behind.
const reset = `rm -f /etc/kubernetes/admin.conf
systemctl start containerd 2>/dev/null || true
if [ -x "$1" ] && [ -S "${2#unix://}" ]; then flock /run/lazuli-kubeadm.lock "$1" reset phase cleanup-node --cri-socket "$2"; fi
systemctl stop kubelet 2>/dev/null || true
rm -rf /var/lib/etcd/member /var/lib/kubelet/pki /var/lib/kubelet/config.yaml /etc/kubernetes/tmp "$3" "$4"
for name in kubelet bootstrap-kubelet super-admin controller-manager scheduler; do rm -f /etc/kubernetes/$name.conf; done
for name in etcd kube-apiserver kube-controller-manager kube-scheduler; do rm -f /etc/kubernetes/manifests/$name.yaml; done
for tool in iptables ip6tables; do
	if rules=$($tool-save 2>/dev/null) && echo "$rules" | grep -q KUBE-; then echo "$rules" | grep -v KUBE- | $tool-restore; fi
done
for family in ip ip6; do nft delete table $family kube-proxy 2>/dev/null || true; done`

// Reset takes from the host all that made it a member: its pods, credentials and etcd's data, and what Prepare wrote.
func (m *Machine) Reset(ctx context.Context) error {
	if !m.change("reset the host") {
		return nil
	}
	if err := m.Record(ctx, func(member *Member) { member.Stage = Leaving }); err != nil {
		return err
	}
	script := host.Script("reset", reset, node.BinDir+"/kubeadm", kubeadm.CRISocket, kubeadm.Dir, kubeadm.PKIDir)
	if err := host.Run(ctx, m.Host, script...); err != nil {
		return err
	}
	if err := node.Remove(ctx, m.Host, m.Options); err != nil {
		return err
	}
	m.Member = Member{}
	return host.Run(ctx, m.Host, "rm", "-f", memberPath)
}
