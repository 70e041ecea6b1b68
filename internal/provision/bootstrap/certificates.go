package bootstrap

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/kubeadm"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
)

const kubeletCertificate = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// Certificate is one that a machine uses.
type Certificate struct {
	Path      string    `json:"path"`
	Expires   time.Time `json:"expires"`
	Authority bool      `json:"authority,omitempty"`
}

// RenewsItself reports whether it is the kubelet's, which gets a new one as long as the old one works.
func (c Certificate) RenewsItself() bool { return c.Path == kubeletCertificate }

// Only certificates are printed, never the keys beside them.
const printCertificates = `cd /etc/kubernetes 2>/dev/null || exit 0
for file in "$PWD"/pki/*.crt "$PWD"/pki/etcd/*.crt "$1"; do
	[ ! -e "$file" ] || { echo "#$file"; sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$file"; }
done
for file in "$PWD"/admin.conf "$PWD"/super-admin.conf "$PWD"/controller-manager.conf "$PWD"/scheduler.conf; do
	[ ! -e "$file" ] || { echo "#$file"; sed -n 's/.*client-certificate-data: //p' "$file" | base64 -d; }
done`

// Certificates returns the machine's, the first to expire first.
func (m *Machine) Certificates(ctx context.Context) ([]Certificate, error) {
	printed, err := host.Output(ctx, m.Host, host.Script("read certificates", printCertificates, kubeletCertificate)...)
	if err != nil {
		return nil, err
	}
	var certificates []Certificate
	for _, part := range strings.Split(printed, "#")[1:] {
		path, text, _ := strings.Cut(part, "\n")
		chain, err := cert.ParseCertsPEM([]byte(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		certificates = append(certificates, Certificate{Path: path, Expires: chain[0].NotAfter, Authority: chain[0].IsCA})
	}
	slices.SortStableFunc(certificates, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) })
	return certificates, nil
}

// Renew issues anew, under the same authorities, each certificate that kubeadm made, and the kubelet's if that has
// expired. It needs no API server. The static pods use them after Restart.
func (m *Machine) Renew(ctx context.Context) error {
	certificates, err := m.Certificates(ctx)
	if err != nil {
		return err
	}
	if len(m.kubeadm().Components()) > 0 && m.change("renew its certificates and restart its static pods") {
		// Only the validity is taken from the spec: other settings wait for an apply.
		rendered, err := m.kubeadm().Render()
		if err != nil {
			return err
		}
		config := rendered.Files[slices.IndexFunc(rendered.Files, func(f kubeadm.File) bool { return f.Path == kubeadm.CertsConfigPath })]
		if err := host.WriteFile(ctx, m.Host, config.Path, []byte(config.Content), 0o600); err != nil {
			return err
		}
		if err := m.run(ctx, "certs", "renew", "all", "--config", config.Path); err != nil {
			return err
		}
	}
	i := slices.IndexFunc(certificates, Certificate.RenewsItself)
	if i < 0 || time.Until(certificates[i].Expires) > 10*time.Minute || !m.change("replace the kubelet's certificate") {
		return nil
	}
	pair, err := m.Authorities.Kubernetes.Issue(pki.Node(m.Name), m.Cluster.Spec.Certificates.Validity.Duration)
	if err != nil {
		return err
	}
	// The kubelet replaces the link when it renews, and refuses to replace a plain file.
	const path = "/var/lib/kubelet/pki/kubelet-client-lazuli.pem"
	if err := host.WriteFile(ctx, m.Host, path, []byte(pair.Cert+pair.Key), 0o600); err != nil {
		return err
	}
	m.freshKubelet = true
	return host.Run(ctx, m.Host, host.Script("restart the kubelet", `ln -sfn "$1" "$2"; systemctl restart kubelet`, path, kubeletCertificate)...)
}
