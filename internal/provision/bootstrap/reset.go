package bootstrap

import (
	"context"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
)

// Without admin.conf, kubeadm does not wait for an API server. It leaves etcd's data and kube-proxy's rules behind.
const reset = `rm -f /etc/kubernetes/admin.conf
if [ -x "$1" ]; then
	if [ -S "${2#unix://}" ]; then flock /run/lazuli-kubeadm.lock "$1" reset phase cleanup-node --cleanup-tmp-dir --cri-socket "$2"; fi
fi
rm -rf /var/lib/etcd/member "$3" "$4"
rm -f /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/super-admin.conf \
	/etc/kubernetes/controller-manager.conf /etc/kubernetes/scheduler.conf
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
