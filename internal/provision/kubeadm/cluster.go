package kubeadm

import (
	"fmt"
	"path"
	"slices"
	"strconv"

	etcdmember "github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	auditLog       = "/var/log/kubernetes/audit/audit.log"
	maskFlag       = "node-cidr-mask-size"
	encryptionFlag = "encryption-provider-config"
)

// clusterConfiguration is the same on every control plane, since kubeadm stores it in the cluster.
func (m Machine) clusterConfiguration(inputs []input) clusterConfiguration {
	s := &m.Cluster.Spec
	c := clusterConfiguration{
		TypeMeta: kind("ClusterConfiguration"), ClusterName: m.Cluster.Name, KubernetesVersion: Version(s.KubernetesVersion),
		ControlPlaneEndpoint: m.Cluster.InternalAPIEndpoint(), ImageRepository: repository(s.Images, proxyImage),
		CertificateValidityPeriod: s.Certificates.Validity,
		Networking:                networking{PodSubnet: s.Network.PodCIDR, ServiceSubnet: s.Network.ServiceCIDR, DNSDomain: s.Network.DNSDomain},
		APIServer:                 apiServer{CertSANs: m.Names()},
		Etcd:                      etcd{Local: m.localEtcd()},
		DNS:                       dns{image: image{ImageRepository: repository(s.Images, dnsImage), ImageTag: s.DNS.ImageTag}, Disabled: s.DNS.Disabled},
		Proxy:                     proxy{Disabled: s.KubeProxy.Mode == spec.ProxyNone},
	}
	server := reading(inputs, spec.TargetAPIServer)
	if s.APIServer.AuditPolicy != nil {
		server.ExtraArgs = append(server.ExtraArgs, spec.Arg{Name: "audit-log-path", Value: auditLog},
			spec.Arg{Name: "audit-log-maxsize", Value: "100"}, spec.Arg{Name: "audit-log-maxbackup", Value: "10"})
		logs := path.Dir(auditLog)
		server.ExtraVolumes = append(server.ExtraVolumes, volume{Name: "lazuli-audit", HostPath: logs, MountPath: logs, PathType: "DirectoryOrCreate"})
	}
	if sharesEtcd(m.Cluster) {
		servers := etcdmember.ClientURL("127.0.0.1") + "," + etcdmember.ClientURL(m.Cluster.InternalAPIName())
		server.ExtraArgs = append(server.ExtraArgs, spec.Arg{Name: "etcd-servers", Value: servers})
	}
	c.APIServer.component = server.with(s.APIServer.Component)
	c.ControllerManager = component{
		ExtraArgs: []spec.Arg{{Name: maskFlag, Value: strconv.Itoa(int(s.Network.NodePrefixLength))}},
	}.with(s.ControllerManager)
	c.Scheduler = reading(inputs, spec.TargetScheduler).with(s.Scheduler.Component)
	if m.Group.Role == spec.RoleControlPlane && m.Cluster.DedicatedEtcd() {
		c.Etcd = etcd{External: externalEtcdOf(m.Cluster)}
	}
	return c
}

// Names returns what the API server's certificate is for, beside kubeadm's own choice.
func (m Machine) Names() []string {
	names := slices.Concat(m.SANs, m.Cluster.Spec.API.AdditionalSANs, []string{m.Cluster.Spec.API.Address})
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// with lays the user's settings over Lazuli's.
func (c component) with(user spec.Component) component {
	c.ExtraArgs = overlaid(c.ExtraArgs, user.ExtraArgs)
	for i, extra := range user.ExtraVolumes {
		c.ExtraVolumes = slices.DeleteFunc(c.ExtraVolumes, func(v volume) bool { return v.MountPath == extra.Path })
		c.ExtraVolumes = append(c.ExtraVolumes, volume{Name: fmt.Sprintf("extra-%d", i), HostPath: extra.Path, MountPath: extra.Path, ReadOnly: !extra.Writable})
	}
	return c
}

func overlaid(ours, users []spec.Arg) []spec.Arg {
	replaced := func(arg spec.Arg) bool {
		return slices.ContainsFunc(users, func(user spec.Arg) bool { return user.Name == arg.Name })
	}
	return append(slices.DeleteFunc(ours, replaced), users...)
}

func (m Machine) localEtcd() *localEtcd {
	s := &m.Cluster.Spec
	var joining []spec.Arg
	if m.InitialCluster != "" {
		joining = []spec.Arg{{Name: "initial-cluster", Value: m.InitialCluster}, {Name: "initial-cluster-state", Value: "existing"}}
	}
	local := &localEtcd{
		image:     image{ImageRepository: repository(s.Images, etcdImage), ImageTag: s.Etcd.ImageTag},
		ExtraArgs: overlaid(joining, s.Etcd.ExtraArgs),
	}
	if sharesEtcd(m.Cluster) {
		local.ServerCertSANs = []string{m.Cluster.InternalAPIName()}
	}
	return local
}

// sharesEtcd reports whether an API server turns to another control plane's etcd while its own restarts. One that
// cannot keeps its kubelets waiting until their Nodes count as lost. It goes by the API's name, which leads to every
// control plane, so that no flag changes when they do. On Azure that name is a load balancer's, and machines are replaced.
func sharesEtcd(c *spec.Cluster) bool { return c.Spec.Azure == nil && !c.DedicatedEtcd() }

func externalEtcdOf(c *spec.Cluster) *externalEtcd {
	external := &externalEtcd{
		CAFile: PKIDir + "/etcd/ca.crt", CertFile: PKIDir + "/apiserver-etcd-client.crt", KeyFile: PKIDir + "/apiserver-etcd-client.key",
	}
	for _, group := range c.GroupsOf(spec.RoleEtcd) {
		for _, listed := range group.Hosts {
			external.Endpoints = append(external.Endpoints, etcdmember.ClientURL(listed.Address))
		}
	}
	slices.Sort(external.Endpoints)
	return external
}
