package bootstrap

import (
	"context"
	"fmt"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// joinEtcd starts a dedicated member. All but the first start as learners, so a start that fails costs no quorum.
func (m *Machine) joinEtcd(ctx context.Context) error {
	store, err := m.Etcd(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := m.begin(ctx, func() error { return m.ForgetPredecessor(ctx) }); err != nil {
		return err
	}
	for _, certificate := range []string{"etcd-server", "etcd-peer", "etcd-healthcheck-client"} {
		if err := m.phase(ctx, kubeadm.CertsConfigPath, "certs", certificate); err != nil {
			return err
		}
	}
	machine := m.kubeadm()
	var self etcd.Member
	if !m.founds() {
		members, err := store.AddLearner(ctx, m.Address)
		if err != nil {
			return err
		}
		self, _ = members.Find("", m.Address)
		machine.InitialCluster = initialCluster(members, m.Name, m.Address)
	}
	rendered, err := m.write(ctx, machine)
	if err == nil {
		err = m.writePod(ctx, spec.TargetEtcd)
	}
	if err == nil && self.Learner {
		err = m.explain(ctx, store.Promote(ctx, self))
	}
	if err != nil {
		return err
	}
	return m.awaitPod(ctx, spec.TargetEtcd, kubeadm.SettingsVariable, rendered.Settings[spec.TargetEtcd])
}

func initialCluster(members etcd.Members, name, address string) string {
	peers := make([]string, len(members))
	for i, member := range members {
		if member.Address == address {
			member.Name = name
		}
		peers[i] = member.String() + "=" + etcd.PeerURL(member.Address)
	}
	return strings.Join(peers, ",")
}

// mayRestartEtcd returns an error if the other members would lose the quorum that they now have.
func (m *Machine) mayRestartEtcd(ctx context.Context) error {
	store, err := m.Etcd(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	members, err := store.Members(ctx)
	if err != nil {
		return nil // There is no quorum to lose, and the new settings may be the repair.
	}
	if self, _ := members.Find(m.Name, m.Address); self.Healthy && len(members.Unhealthy()) > 0 {
		return fmt.Errorf("etcd is not restarted here while %s does not answer; repair that, or take it out of the spec", strings.Join(members.Unhealthy(), " and "))
	}
	return nil
}
