package join

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/bootstrap"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/pkg/metadata"
)

// ticketFile lets a worker finish a join that was cut short after its Node had registered, when it would be refused.
const ticketFile = "/etc/lazuli/joining.json"

// Up makes this machine what its boot file says. It makes one attempt, and the boot unit runs it until it succeeds.
func Up(ctx context.Context, bootFile string, options node.Options) error {
	boot, err := readBoot(bootFile)
	if err != nil {
		return err
	}
	service, err := metadata.New(metadata.Options{Endpoint: boot.MetadataEndpoint})
	if err != nil {
		return err
	}
	m := &machine{boot: boot, options: options, host: host.Local{}, metadata: service, bootstrap: bootstrap.Up, joined: bootstrap.Joined}
	return m.up(ctx)
}

// machine is this VM, on its way into the cluster.
type machine struct {
	boot     Boot
	options  node.Options
	host     host.Host
	metadata *metadata.Client
	// roots is nil for the system's.
	roots *x509.CertPool

	bootstrap func(context.Context, host.Host, bootstrap.Request, node.Options) error
	joined    func(context.Context, host.Host) (bool, error)
}

func (m *machine) up(ctx context.Context) error {
	joined, err := m.joined(ctx, m.host)
	switch {
	case err != nil:
	case joined:
		// Newer settings reach a machine by its replacement, one at a time, and never by its reboot.
		m.options.Log.Step(m.boot.Group, "this machine has joined %s already", m.boot.Cluster)
	case m.boot.Role == spec.RoleControlPlane:
		err = m.upControlPlane(ctx)
	default:
		err = m.upMember(ctx)
	}
	switch {
	case err != nil || m.options.Warm:
		return err
	case m.boot.Role == spec.RoleControlPlane:
		return m.installService(ctx)
	case m.options.DryRun:
		return nil
	default:
		return host.Run(ctx, m.host, "rm", "-f", "--", ticketFile)
	}
}

// upMember is for workers and bastions.
func (m *machine) upMember(ctx context.Context) error {
	instance, err := m.metadata.Instance(ctx)
	if err != nil {
		return err
	}
	m.options.Log.Step(m.boot.Group, "asking the control planes at %s to admit %s", m.boot.JoinAddress, instance.Compute.Name)
	held, err := m.obtainTicket(ctx)
	if err != nil {
		return err
	}
	cluster := held.Grant.Settings
	// The settings leave out what is not this machine's business, and all who read a spec count on its defaults.
	cluster.Default()
	request := bootstrap.Request{Config: node.Config{
		Cluster: cluster, Group: &cluster.Spec.InstanceGroups[0], Name: held.Grant.Name, Address: privateAddress(instance),
		APIAddresses: []string{m.boot.JoinAddress}, CloudConfig: held.Grant.CloudConfig,
	}}
	if held.Grant.Certificate != "" {
		request.Access = pki.Access{
			Cluster: cluster.Name, Server: "https://" + cluster.InternalAPIEndpoint(), Authority: m.boot.Authority,
			Client: pki.Pair{Cert: held.Grant.Certificate, Key: held.Key},
		}
	}
	return m.bootstrap(ctx, m.host, request, m.optionsFor(cluster))
}

// obtainTicket asks anew on each attempt, so that a correction of the spec reaches a machine that is stuck.
func (m *machine) obtainTicket(ctx context.Context) (*ticket, error) {
	held, err := m.apply(ctx)
	if hasStatus(err, statusRegistered) {
		if content, readErr := host.ReadFile(ctx, m.host, ticketFile); readErr == nil && json.Unmarshal(content, &held) == nil {
			err = nil
		}
	}
	switch {
	case err != nil:
		return nil, err
	case held == nil || held.Grant == nil || held.Grant.Settings == nil || held.Grant.Settings.Spec.Azure == nil || len(held.Grant.Settings.Spec.InstanceGroups) != 1:
		return nil, errors.New("the join service's answer holds no settings that this lazuli can read")
	case m.options.DryRun || m.options.Warm:
		// A warmed disk may become an image, which must hold no machine's key.
		return held, nil
	}
	content, err := json.Marshal(held)
	if err != nil {
		return nil, err
	}
	return held, host.WriteFile(ctx, m.host, ticketFile, content, 0o600)
}

// optionsFor sends downloads through the spec's proxy, of which the boot unit's environment knows nothing.
func (m *machine) optionsFor(c *spec.Cluster) node.Options {
	options := m.options
	if c.Spec.Proxy != nil {
		options.Assets = asset.NewStore(asset.Options{Client: outsideClient(proxyOf(c), m.roots)})
	}
	return options
}

func privateAddress(instance *metadata.Instance) string {
	if addresses := instance.Network.Interfaces[0].IPv4.Addresses; len(addresses) > 0 {
		return addresses[0].PrivateIP
	}
	return ""
}
