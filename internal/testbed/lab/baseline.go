//go:build linux

package lab

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Baseline builds a cluster of Kubernetes on fresh hosts as the kubeadm documentation does: one step
// after another and one host after another, over the system's ssh client. It returns the time until
// every Node and CoreDNS were ready. Programs come from MirrorURL, and archives stand in for a registry.
//
// The first control plane is the cluster's endpoint, and has /etc/kubernetes/admin.conf.
func (s *Site) Baseline(ctx context.Context, controlPlanes, workers []*Host) (time.Duration, error) {
	start := time.Now()
	var err error
	run := func(h *Host, script string) (printed string) {
		if err == nil {
			cmd := h.SSH(ctx, "sudo sh -eu")
			// Read whole before it runs, so that no command takes the rest for its input.
			cmd.Stdin = strings.NewReader("{\n" + script + "\n} </dev/null\n")
			printed, err = output(cmd, "on "+h.Name+":\n"+script+"\n")
		}
		return strings.TrimSpace(printed)
	}

	hosts, first := slices.Concat(controlPlanes, workers), controlPlanes[0]
	for i, h := range hosts {
		images := s.WorkerImages(Kubernetes)
		if i < len(controlPlanes) {
			images = s.Images(Kubernetes)
		}
		run(h, fmt.Sprintf(installRuntime, s.MirrorURL, s.Versions.CNIPlugins, Kubernetes))
		run(h, podNetwork(hosts, i))
		for _, archive := range s.OnHost(images...) {
			run(h, "ctr --namespace k8s.io images import "+archive)
		}
	}

	run(first, patchEtcd+fmt.Sprintf(initCluster, Kubernetes, first.Address, EtcdTag, certificateKey))
	join := run(first, "kubeadm token create --print-join-command")
	for _, h := range controlPlanes[1:] {
		run(h, patchEtcd+join+" --control-plane --patches /etc/kubeadm-patches --certificate-key "+certificateKey)
	}
	for _, h := range workers {
		run(h, join)
	}
	run(first, waitForCluster)
	return time.Since(start), err
}

// podNetwork gives the host at an index a bridge for its pods, and routes to the others'.
func podNetwork(hosts []*Host, index int) string {
	var script strings.Builder
	fmt.Fprintf(&script, `mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/10-bridge.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.%d.0/24"}]]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END
`, index)
	for i, h := range hosts {
		if i != index {
			fmt.Fprintf(&script, "ip route add 10.244.%d.0/24 via %s\n", i, h.Address)
		}
	}
	return script.String()
}

// certificateKey protects nothing but a lab's throwaway certificates.
const certificateKey = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

// installRuntime takes the mirror, and the versions of the CNI plugins and of Kubernetes.
const installRuntime = `printf '%%s = 1\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables >/etc/sysctl.d/kubernetes.conf
modprobe -a overlay br_netfilter
sysctl -p /etc/sysctl.d/kubernetes.conf
apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends containerd iptables conntrack

mkdir -p /opt/cni/bin
curl -fsS %[1]s/github.com/containernetworking/plugins/releases/download/%[2]s/cni-plugins-linux-amd64-%[2]s.tgz | tar -C /opt/cni/bin -xz
cd /usr/local/bin
for program in kubeadm kubelet kubectl; do
	curl -fsSO %[1]s/dl.k8s.io/release/%[3]s/bin/linux/amd64/$program
	chmod +x $program
done

pause=$(kubeadm config images list --kubernetes-version %[3]s | grep /pause:)
containerd config default | sed -e 's/SystemdCgroup = false/SystemdCgroup = true/' -e "s|sandbox_image = .*|sandbox_image = '$pause'|" \
	-e 's/restrict_oom_score_adj = false/restrict_oom_score_adj = true/' >/etc/containerd/config.toml
systemctl restart containerd

cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
	--kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
END
systemctl enable --now kubelet`

const patchEtcd = `mkdir -p /etc/kubeadm-patches
cat >/etc/kubeadm-patches/etcd.yaml <<END
` + etcdPatch + `END
`

// initCluster takes the version of Kubernetes, the endpoint's address, etcd's tag and the certificate key.
const initCluster = `cat >/etc/kubeadm.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
certificateKey: "%[4]s"
patches: {directory: /etc/kubeadm-patches}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %[1]s
controlPlaneEndpoint: %[2]s:6443
networking: {podSubnet: 10.244.0.0/16}
etcd: {local: {imageTag: %[3]s}}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
END
kubeadm init --config /etc/kubeadm.yaml --upload-certs`

const waitForCluster = `export KUBECONFIG=/etc/kubernetes/admin.conf
kubectl wait --for=condition=Ready nodes --all --timeout=5m
kubectl --namespace kube-system rollout status deployment/coredns --timeout=5m`
