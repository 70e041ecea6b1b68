//go:build hosts && linux

package hosts

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/rollout"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// fixedMachines can only be listed.
type fixedMachines struct {
	rollout.Cloud
	machines []rollout.Machine
}

func (f fixedMachines) Machines(context.Context) ([]rollout.Machine, error) { return f.machines, nil }

// TestEtcdIsReachedThroughTheAPIServer goes the way of a rolling update from outside the virtual
// network: through a real kubelet and containerd to kubeadm's etcd.
func TestEtcdIsReachedThroughTheAPIServer(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	host := l.BootAll("cp1")[0]
	r := newListedRig(t, l, lab.Group("control", spec.RoleControlPlane, host))
	r.apply()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(r.cluster.Run("kubeconfig").Stdout))
	l.Must(err)
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if strings.HasSuffix(address, ":"+etcd.ClientPort) {
			return nil, errors.New("no route")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	const authority = "/etc/kubernetes/pki/etcd/ca"
	authorities := &pki.Authorities{Etcd: pki.Pair{Cert: l.Run(host, "cat", authority+".crt"), Key: l.Run(host, "cat", authority+".key")}}
	cluster := &spec.Cluster{Spec: *r.spec}
	cluster.Default()
	machines := []rollout.Machine{{ID: "1", Name: "cp1", Group: "control", Address: r.spec.InstanceGroups[0].Hosts[0].Address}}

	err = rollout.Remove(t.Context(), fixedMachines{machines: machines}, config, cluster, machines, rollout.Options{Authorities: authorities, Log: report.New(os.Stderr)})
	if err == nil || !strings.Contains(err.Error(), "cp1 is etcd's only member") {
		t.Errorf("got %v, want the refusal that etcd's list of members leads to", err)
	}
}
