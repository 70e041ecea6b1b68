package join

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/pkg/metadata"
)

const (
	serveUnitName = "lazuli-joins.service"
	serveUnitFile = "/etc/systemd/system/" + serveUnitName

	// A load balancer with no healthy backend drops packets, so silence is the usual answer before there is a cluster.
	probes       = 3
	probeTimeout = 2 * time.Second

	// guardScript drops what is routed to the metadata service. The host's own packets do not pass this chain.
	guardScript = `set -- PREROUTING -d "$1" -p tcp --dport "$2" -j DROP; iptables -w -t mangle -C "$@" 2>/dev/null || iptables -w -t mangle -I "$@"`
)

//go:embed scripts/lazuli-joins.service
var serveUnit []byte

func (m *machine) upControlPlane(ctx context.Context) error {
	instance, err := m.metadata.Instance(ctx)
	if err != nil {
		return err
	}
	reader, err := newBundleReader(m.boot, m.roots)
	if err != nil {
		return err
	}
	bundle, err := reader.read(ctx)
	if err != nil {
		return err
	}
	machines, group := bundle.group(m.boot.Group)
	if group == nil || group.Role != spec.RoleControlPlane {
		return fmt.Errorf("the cluster no longer has the control plane group %s; delete this machine", m.boot.Group)
	}
	guard, err := metadataGuard(m.boot.MetadataEndpoint)
	if err != nil {
		return err
	}
	group.Node.Hooks = append(group.Node.Hooks, guard)

	request := bootstrap.Request{Authorities: bundle.Authorities, SANs: bundle.SANs, Config: node.Config{
		Cluster: bundle.Cluster, Group: group, Name: nodeName(instance), Address: privateAddress(instance),
		APIAddresses: []string{bundle.APIAddress}, CloudConfig: machines.CloudConfig,
	}}
	// Once kubeadm has begun, bootstrap holds to what was decided then.
	if !m.options.Warm && strings.EqualFold(bundle.Founder, instance.Compute.Name) {
		answers, err := m.clusterAnswers(ctx, &bundle.Bundle)
		if err != nil {
			return err
		}
		request.Found = !answers
	}
	return m.bootstrap(ctx, m.host, request, m.optionsFor(bundle.Cluster))
}

// nodeName follows the rule of the directory and the cloud controller.
func nodeName(instance *metadata.Instance) string {
	if instance.Compute.VMScaleSetName != "" {
		return strings.ToLower(instance.Compute.OSProfile.ComputerName)
	}
	return strings.ToLower(instance.Compute.Name)
}

// metadataGuard keeps pods with a network of their own from the control plane's identity, which can read the authorities' keys.
func metadataGuard(endpoint string) (spec.Hook, error) {
	service, err := url.Parse(cmp.Or(endpoint, metadata.DefaultEndpoint))
	if err != nil {
		return spec.Hook{}, err
	}
	port := "80"
	if service.Scheme == "https" {
		port = "443"
	}
	return spec.Hook{
		Name: "guard-metadata", Before: []string{"kubelet.service"},
		Command: []string{"/bin/sh", "-ec", guardScript, "guard-metadata", service.Hostname(), cmp.Or(service.Port(), port)},
	}, nil
}

// clusterAnswers keeps a founder that was made anew from starting a second cluster beside the first.
func (m *machine) clusterAnswers(ctx context.Context, bundle *Bundle) (bool, error) {
	settings, err := trusting(m.boot.Authority, bundle.Cluster.InternalAPIName())
	if err != nil {
		return false, err
	}
	address := net.JoinHostPort(bundle.APIAddress, strconv.Itoa(int(bundle.Cluster.Spec.API.Port)))
	for range probes {
		err := m.handshake(ctx, address, settings)
		if _, foreign := errors.AsType[*tls.CertificateVerificationError](err); foreign {
			return false, fmt.Errorf("a server answers at %s with a certificate that is not valid for this cluster, so no cluster is started; delete the machines that are behind that address: %w", address, err)
		} else if err == nil {
			m.options.Log.Step(m.boot.Group, "the cluster answers at %s, so no other is started", address)
			return true, nil
		}
	}
	return false, context.Cause(ctx)
}

func (m *machine) handshake(ctx context.Context, address string, settings *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := m.host.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return tls.Client(conn, settings).HandshakeContext(ctx)
}

// installService has systemd run the join service, now and after each reboot.
func (m *machine) installService(ctx context.Context) error {
	// The unit reads the boot file from its usual place, wherever ours came from.
	boot, err := json.MarshalIndent(m.boot, "", "  ")
	if err != nil {
		return err
	}
	if err := errors.Join(m.write(ctx, bootFile, append(boot, '\n')), m.write(ctx, serveUnitFile, serveUnit)); err != nil {
		return err
	}
	running := host.Script("check", `systemctl --quiet is-enabled "$1" && systemctl --quiet is-active "$1"`, serveUnitName)
	if err := host.Run(ctx, m.host, running...); host.ExitCode(err) == 0 {
		return err
	}
	m.options.Log.Change(report.Change{Where: m.boot.Group, What: "start " + serveUnitName})
	if m.options.DryRun {
		return nil
	}
	return host.Run(ctx, m.host, host.Script("start", `systemctl daemon-reload; systemctl enable --now "$1"`, serveUnitName)...)
}

func (m *machine) write(ctx context.Context, file string, content []byte) error {
	present, err := host.ReadFile(ctx, m.host, file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || bytes.Equal(present, content) {
		return err
	}
	m.options.Log.Change(report.Change{Where: m.boot.Group, What: "write " + file})
	if m.options.DryRun {
		return nil
	}
	return host.WriteFile(ctx, m.host, file, content, 0o644)
}
