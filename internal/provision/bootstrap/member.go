package bootstrap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	memberPath   = "/etc/lazuli-member.json"
	memberFormat = 1
)

// Stage is how far a machine has come.
type Stage string

// The stages. A machine that Lazuli has never changed has none.
const (
	// Foreign is a machine that belongs to a cluster which Lazuli did not make. It is never stored.
	Foreign Stage = "foreign"
	// Preparing has had no step of kubeadm but its checks.
	Preparing Stage = "preparing"
	Joining   Stage = "joining"
	// Admitted is in the cluster, with only its last steps to do.
	Admitted Stage = "admitted"
	Finished Stage = "joined"
	// Leaving is being reset.
	Leaving Stage = "leaving"
)

// Member is what a machine records of its place in a cluster. It holds no secret.
type Member struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	// Authority is the digest of the certificate of the cluster's authority. It tells clusters of one name apart.
	Authority string    `json:"authority,omitempty"`
	Name      string    `json:"name"`
	Address   string    `json:"address"`
	Role      spec.Role `json:"role"`
	Stage     Stage     `json:"stage"`
	Founder   bool      `json:"founder,omitempty"`
	// Version is the release of the kubeadm that last joined or upgraded it, and Kubelet that of its kubelet.
	Version string `json:"version,omitempty"`
	Kubelet string `json:"kubelet,omitempty"`
	// Upgrading is the release that some of its static pods may have, while kubeadm has not finished.
	Upgrading string `json:"upgrading,omitempty"`
	// Cordoned says that Lazuli, and no person, has cordoned its Node.
	Cordoned bool `json:"cordoned,omitempty"`
	// Settings has the digest of each static pod that was last seen to work, and Names what the API server's certificate is for.
	Settings map[spec.PatchTarget]string `json:"settings,omitempty"`
	Names    []string                    `json:"names,omitempty"`
}

// InCluster reports whether kubeadm has finished with the machine.
func (m Member) InCluster() bool { return m.Stage == Admitted || m.Stage == Finished }

// Reached returns the newest release that the machine may run.
func (m Member) Reached() string { return cmp.Or(m.Upgrading, m.Version) }

// Of reports whether the record is of the cluster with this name and authority. A warm machine has no authority yet.
func (m Member) Of(cluster, authority string) bool {
	return m.Cluster == cluster && (m.Authority == "" || m.Authority == AuthorityDigest(authority))
}

// AuthorityDigest returns what stands for an authority's certificate in a Member.
func AuthorityDigest(certificate string) string {
	if certificate == "" {
		return ""
	}
	return host.Digest([]byte(strings.TrimSpace(certificate)))
}

// readMember prints a line that says whether the host has a cluster's credentials or data, and then its record.
const readMember = `if [ -e /etc/kubernetes/kubelet.conf ] || [ -e /var/lib/kubelet/kubeconfig ] || [ -e /var/lib/etcd/member ]; then echo used; else echo; fi
[ ! -e "$1" ] || cat "$1"`

// ReadMember returns a host's record, which is empty for a bare one.
func ReadMember(ctx context.Context, h host.Host) (Member, error) {
	text, err := host.Output(ctx, h, host.Script("read the member record", readMember, memberPath)...)
	if err != nil {
		return Member{}, err
	}
	return parseMember(text)
}

func parseMember(printed string) (Member, error) {
	use, text, _ := strings.Cut(printed, "\n")
	var member Member
	switch err := json.Unmarshal([]byte(text), &member); {
	case text == "" && use != "":
		return Member{Stage: Foreign}, nil
	case text == "":
		return Member{}, nil
	case member.Format > memberFormat:
		return Member{}, fmt.Errorf("%s has format %d, and this lazuli reads up to %d; use a newer lazuli", memberPath, member.Format, memberFormat)
	case err != nil:
		return Member{}, fmt.Errorf("%s is damaged (%w); restore it, or take the host out of the spec and reinstall it", memberPath, err)
	case use == "" && member.InCluster() && member.Role != spec.RoleBastion:
		// Someone has run kubeadm reset.
		return Member{Format: member.Format, Cluster: member.Cluster, Authority: member.Authority, Name: member.Name, Address: member.Address, Role: member.Role, Stage: Preparing}, nil
	}
	return member, nil
}

// Record changes the host's record.
func (m *Machine) Record(ctx context.Context, change func(*Member)) error {
	before, _ := json.MarshalIndent(m.Member, "", "  ")
	change(&m.Member)
	m.Member.Format = memberFormat
	after, err := json.MarshalIndent(m.Member, "", "  ")
	if err != nil || m.Options.DryRun || string(after) == string(before) {
		return err
	}
	return host.WriteFile(ctx, m.Host, memberPath, append(after, '\n'), 0o644)
}

// authority returns the certificate of the cluster's authority, if the request has it.
func (r Request) authority() string {
	if r.Authorities != nil {
		return r.Authorities.Kubernetes.Cert
	}
	return r.Access.Authority
}

// Preflight returns every reason why the host cannot be what is asked.
func (m *Machine) Preflight() error {
	if err := m.Member.admits(m.Request); err != nil {
		return err
	}
	return node.Preflight(m.nodeConfig(), m.Facts)
}

func (m Member) admits(r Request) error {
	switch {
	case m.Stage == "":
		return nil
	case m.Stage == Foreign:
		return errors.New("it has a kubelet's credentials or etcd's data that Lazuli did not put there; " +
			"if that cluster is no longer wanted, run `kubeadm reset` on it")
	case m.Cluster != r.Cluster.Name || r.authority() != "" && !m.Of(r.Cluster.Name, r.authority()):
		return fmt.Errorf("it belongs to another cluster, named %s; check --state, or take it out of that one first, "+
			"or if that is gone run `kubeadm reset` on it and remove %s", m.Cluster, memberPath)
	case m.Stage == Leaving:
		return errors.New("its reset was interrupted; take it out of the spec and apply, or delete the cluster again, before adding it back")
	case m.Stage != Preparing && (m.Name != r.Name || m.Address != r.Address || m.Role != r.Group.Role):
		return fmt.Errorf("it joined as %s %s at %s, which cannot change in place; take it out of the spec, apply, and add it back", m.Role, m.Name, m.Address)
	}
	return nil
}
