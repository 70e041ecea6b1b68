//go:build linux

// Package azurelab makes the Azure simulator real inside a lab. Each VM and scale set instance is a
// host that runs its custom data through cloud-init, and load balancers and routes carry packets.
//
// The test stands for the internet, and may also reach every private address.
package azurelab

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// Cloud is a simulator whose machines are a lab's hosts.
type Cloud struct {
	*azsim.Server

	t   *testing.T
	lab *lab.Lab
}

// New starts a simulator with no resources, which ends with the test. Unless the options say
// otherwise, Resource Manager and instance metadata are on free ports of lab.Gateway.
func New(t *testing.T, l *lab.Lab, options azsim.Options) *Cloud {
	t.Helper()
	options.Address = cmp.Or(options.Address, lab.Gateway+":0")
	options.MetadataAddress = cmp.Or(options.MetadataAddress, lab.Gateway+":0")
	options.MetadataBySource, options.ReachableBlobs = true, true
	sim, err := azsim.Start(options)
	l.Must(err)
	t.Cleanup(sim.Close)

	report := func(err error) {
		if err != nil && t.Context().Err() == nil {
			t.Errorf("in the lab's Azure: %v", err)
		}
	}
	stopNetwork, err := startNetwork(t.Context(), sim, report)
	l.Must(err)
	t.Cleanup(stopNetwork)
	t.Cleanup(backMachines(t.Context(), sim, l.Site, report))
	return &Cloud{Server: sim, t: t, lab: l}
}

// Host waits until the machine with a node name has booted, and returns its host.
func (c *Cloud) Host(nodeName string) (host *lab.Host) {
	c.t.Helper()
	c.lab.Eventually(nodeName+" to boot", func(context.Context) error {
		for _, host = range c.lab.Hosts() {
			if strings.EqualFold(host.Name, nodeName) && host.Running() {
				return nil
			}
		}
		return errors.New("no such host is running")
	})
	return host
}

// Cluster returns a driver for a cluster on this cloud, whose machines run the built lazuli and
// whose pods run the built controller and node manager.
func (c *Cloud) Cluster(name string, groups ...spec.Group) *lab.Cluster {
	c.t.Helper()
	ctx, l := c.t.Context(), c.lab
	s := l.Spec(name, groups...)
	s.Spec.SSH = spec.SSH{}
	s.Spec.Azure = &spec.Azure{
		SubscriptionID: azsim.Subscription, Location: azsim.Location,
		Login:     &spec.Source{File: c.file("login.json", c.CloudConfig().JSON())},
		AdminKey:  spec.Source{Inline: string(ssh.MarshalAuthorizedKey(l.PublicKey))},
		APIAccess: []string{"0.0.0.0/0"},
	}
	s.Spec.CloudProvider = &spec.CloudProvider{Image: lab.ImageRepository + ":" + lab.ImageTag, MetadataEndpoint: c.MetadataURL()}
	image, err := l.PackImage(ctx, "cloud-controller-manager", "cloud-node-manager")
	l.Must(err)
	s.Spec.Images.Archives = append(s.Spec.Images.Archives, spec.ImageArchive{File: image, Roles: []spec.Role{spec.RoleControlPlane, spec.RoleWorker}})
	l.Must(l.PublishArchives(s))
	l.Must(l.PublishProgram(ctx, s, spec.AssetLazuli))
	l.Must(l.PublishProgram(ctx, s, spec.AssetACR))

	cluster := l.Cluster(s)
	cluster.Env = []string{"SSL_CERT_FILE=" + c.file("azsim.pem", c.CAPEM()), "LAZULI_INSTANCE_METADATA_ENDPOINT=" + c.MetadataURL()}
	return cluster
}

func (c *Cloud) file(name string, content []byte) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), name)
	c.lab.Must(os.WriteFile(path, content, 0o600))
	return path
}

// Group returns a group of so many machines.
func Group(name string, role spec.Role, count int32) spec.Group {
	return spec.Group{Name: name, GroupSpec: spec.GroupSpec{Role: role, Machines: &spec.Machines{Size: "Standard_D2s_v5", Min: &count}}}
}
