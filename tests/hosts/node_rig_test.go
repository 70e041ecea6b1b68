//go:build hosts && linux

package hosts

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// nodeRig drives the node library over SSH on one host, without kubeadm.
type nodeRig struct {
	*lab.Lab
	t       *testing.T
	machine *lab.Host
	// spec may be edited between runs. The host is in the group "it".
	spec   *spec.Cluster
	config node.Config
	assets *asset.Store
	// trips counts the commands of the last run.
	trips atomic.Int32
}

func newNodeRig(t *testing.T, l *lab.Lab, h *lab.Host) *nodeRig {
	t.Helper()
	c := l.Spec("demo", lab.Group("it", spec.RoleWorker, h),
		lab.Group("control", spec.RoleControlPlane, &lab.Host{Name: "never-dialled", Address: "192.0.2.1"}))
	c.Spec.RollingUpdate = spec.RollingUpdate{}
	c.Spec.Images.Archives = slices.DeleteFunc(c.Spec.Images.Archives, func(a spec.ImageArchive) bool {
		return !strings.HasSuffix(a.File, "/pause.tar") && !strings.HasSuffix(a.File, "/workload.tar")
	})
	for i := range c.Spec.Images.Archives {
		c.Spec.Images.Archives[i].Roles = nil
	}
	return &nodeRig{
		Lab: l, t: t, machine: h, spec: c, config: node.Config{Name: h.Name, Address: h.Address},
		assets: asset.NewStore(asset.Options{Cache: t.TempDir()}),
	}
}

// noKeyRecord does for a host whose key is given.
type noKeyRecord struct{}

func (noKeyRecord) HostKey(string) (string, bool) { return "", false }

func (noKeyRecord) RecordHostKey(context.Context, string, string) error { return nil }

type countingHost struct {
	host.Host
	trips *atomic.Int32
}

func (c countingHost) Exec(ctx context.Context, command host.Command) error {
	c.trips.Add(1)
	return c.Host.Exec(ctx, command)
}

type nodeAction func(context.Context, host.Host, node.Config, node.Facts, node.Options) error

// try returns the changes that an action made or previewed.
func (r *nodeRig) try(action nodeAction, options node.Options) ([]report.Change, error) {
	r.t.Helper()
	ctx := r.t.Context()
	c := r.spec.DeepCopy()
	c.Default()
	r.Must(c.Validate())
	c, err := c.Resolve("")
	r.Must(err)
	dialer, err := ssh.NewDialerWith(c.Spec.SSH, noKeyRecord{}, ssh.Options{})
	r.Must(err)
	conn, err := dialer.Connect(ctx, spec.Host{Name: r.machine.Name, Address: r.machine.Address, HostKey: r.machine.AuthorizedHostKey()})
	r.Must(err)
	defer conn.Close()

	config := r.config
	config.Cluster, config.Group = c, c.Group("it")
	facts, err := node.Gather(ctx, conn)
	r.Must(err)
	r.Must(node.Preflight(config, facts))
	progress := io.Discard
	if testing.Verbose() {
		progress = os.Stdout
	}
	options.Assets, options.Log = r.assets, report.New(progress)
	r.trips.Store(0)
	err = action(ctx, countingHost{conn, &r.trips}, config, facts, options)
	return options.Log.Changes(), err
}

func (r *nodeRig) do(action nodeAction, options node.Options) []string {
	r.t.Helper()
	changes, err := r.try(action, options)
	r.Must(err)
	var what []string
	for _, change := range changes {
		what = append(what, change.What)
	}
	return what
}

func (r *nodeRig) converge() []string {
	r.t.Helper()
	return r.do(node.Converge, node.Options{})
}

func (r *nodeRig) remove() []string {
	r.t.Helper()
	return r.do(func(ctx context.Context, h host.Host, _ node.Config, _ node.Facts, options node.Options) error {
		return node.Remove(ctx, h, options)
	}, node.Options{})
}

// changes converges, and wants just these changes, in any order.
func (r *nodeRig) changes(want ...string) {
	r.t.Helper()
	if got := r.converge(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		r.t.Errorf("the changes are\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func (r *nodeRig) sh(script string) string {
	r.t.Helper()
	return strings.TrimSpace(r.Run(r.machine, "sh", "-ec", script))
}

// holds wants each script to succeed on the host.
func (r *nodeRig) holds(scripts ...string) {
	r.t.Helper()
	for _, script := range scripts {
		if _, err := r.machine.Run(r.t.Context(), "sh", "-ec", script); err != nil {
			r.t.Errorf("does not hold: %v", err)
		}
	}
}

func (r *nodeRig) await(script string) {
	r.t.Helper()
	r.Await(r.machine, "sh", "-ec", script)
}

// invocations tells one start of the units from another.
func (r *nodeRig) invocations() string {
	r.t.Helper()
	return r.sh("systemctl show -p InvocationID containerd kubelet chrony lazuli-hook-note")
}

// snapshot lists the files that the library could write, with their times.
func (r *nodeRig) snapshot() string {
	r.t.Helper()
	return r.sh(`find /etc /opt /usr/local /root /srv /var/lib/lazuli /var/lib/dpkg -xdev -printf '%p %m %s %C@\n' 2>/dev/null | sort`)
}
