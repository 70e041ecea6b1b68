package bootstrap

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Prepare converges the system and pulls the images. A member keeps the release of its kubelet, which must still work afterwards.
func (m *Machine) Prepare(ctx context.Context) error {
	// The record comes first, so that a deletion knows what an interrupted run has touched.
	err := m.Record(ctx, func(member *Member) {
		member.Cluster, member.Name, member.Address, member.Role = m.Cluster.Name, m.Name, m.Address, m.Group.Role
		member.Authority, member.Stage = cmp.Or(member.Authority, AuthorityDigest(m.authority())), cmp.Or(member.Stage, Preparing)
	})
	if err == nil {
		err = m.converge(ctx, m.Member.Kubelet)
	}
	if err != nil || m.Group.Role == spec.RoleBastion || m.Options.DryRun || m.Member.InCluster() && m.Member.Version == m.Version() {
		return err
	}
	return m.pull(ctx)
}

func (m *Machine) converge(ctx context.Context, kubelet string) error {
	config := m.nodeConfigAt(kubelet)
	if err := node.Converge(ctx, m.Host, config, m.Facts, m.Options); err != nil {
		return err
	}
	if m.Member.InCluster() && m.Group.Role != spec.RoleBastion && !m.Options.DryRun {
		if err := m.awaitKubelet(ctx); err != nil {
			return err
		}
	}
	m.converged = config
	return nil
}

// Settle follows what has changed since Prepare: the way to the API server, and the other hosts and their pods' ranges.
// It is also the last step of joining.
func (m *Machine) Settle(ctx context.Context) error {
	if m.Options.DryRun {
		return nil
	}
	config, sameHost := m.nodeConfig(), func(a, b node.Peer) bool { return a.Name == b.Name && a.Address == b.Address }
	var err error
	switch {
	case !slices.Equal(config.APIAddresses, m.converged.APIAddresses) || !slices.EqualFunc(config.Peers, m.converged.Peers, sameHost):
		err = m.converge(ctx, m.Member.Kubelet)
	case !slices.Equal(config.Peers, m.converged.Peers):
		if err = node.ConvergeRoutes(ctx, m.Host, config, m.Facts, m.Options); err == nil {
			m.converged = config
		}
	}
	if err != nil {
		return err
	}
	return m.Record(ctx, func(member *Member) { member.Stage = Finished })
}

func (m *Machine) nodeConfig() node.Config { return m.nodeConfigAt(m.Member.Kubelet) }

// nodeConfigAt has the kubelet at a release, or with "" at the spec's.
func (m *Machine) nodeConfigAt(kubelet string) node.Config {
	config := m.Config
	if kubelet = cmp.Or(kubelet, m.Version()); kubelet != m.Version() {
		config.KubeletVersion = strings.TrimPrefix(kubelet, "v")
	}
	config.APIAddresses = m.apiAddresses()
	if m.Group.Role != spec.RoleBastion {
		config.Images = append([]string{kubeadm.SandboxImage(m.Cluster.Spec.Images, kubelet)}, config.Images...)
	}
	return config
}

// apiAddresses puts a control plane's own address first, since a load balancer may not lead back to it. While it
// joins, that comes last: its API server takes connections, but answers none until its etcd has a vote.
func (m *Machine) apiAddresses() []string {
	if m.Group.Role != spec.RoleControlPlane {
		return m.APIAddresses
	}
	others := slices.DeleteFunc(slices.Clone(m.APIAddresses), func(address string) bool { return address == m.Address })
	if m.founds() || m.Member.InCluster() {
		return append([]string{m.Address}, others...)
	}
	return append(others, m.Address)
}

// founds holds to what an interrupted run began.
func (m *Machine) founds() bool {
	if m.Member.Stage == Joining {
		return m.Member.Founder
	}
	return m.Found
}

func (m *Machine) pull(ctx context.Context) error {
	rendered, err := m.kubeadm().Render()
	if err != nil {
		return err
	}
	var listed strings.Builder
	command := host.Command{Args: kubeadmCommand("config", "images", "list", "--config", "/dev/stdin"), Stdin: strings.NewReader(rendered.Config), Stdout: &listed}
	if err := m.Host.Exec(ctx, command); err != nil {
		return err
	}
	return node.Pull(ctx, m.Host, m.nodeConfig(), m.kubeadm().Needs(listed.String()), m.Options)
}
