package spec

import (
	"net/netip"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	defaultSSHPort  = 22
	defaultInterval = 15 * time.Second
	// defaultSubnetBits leaves the rest of a larger virtual network free.
	defaultSubnetBits = 20
)

// Default fills in what was left out. It changes nothing the second time. With azure, ssh stays empty.
// A Node's entries are left to NodeOf, and Bounds to whoever rolls, since a group may have its own.
func (c *Cluster) Default() {
	fill(&c.APIVersion, APIVersion)
	fill(&c.Kind, KindCluster)
	s := &c.Spec
	s.KubernetesVersion = strings.TrimLeft(s.KubernetesVersion, "vV")
	fill(&s.API.Port, 6443)
	fill(&s.KubeProxy.Mode, ProxyIPTables)
	fill(&s.DeletionPolicy, DeletionDestroy)
	fillDuration(&s.Certificates.Validity, 8760*time.Hour)
	fillDuration(&s.Certificates.AuthorityValidity, 87600*time.Hour)
	fillDuration(&s.Validation.Timeout, 15*time.Minute)
	fillDuration(&s.Validation.PollInterval, 2*time.Second)
	fill(&s.Validation.Count, 2)
	s.Network.setDefaults(s.CloudProvider != nil || s.Azure != nil)
	s.RollingUpdate.setDefaults()
	s.Node.setSwitches()
	for i := range s.Assets.Overrides {
		override := &s.Assets.Overrides[i]
		fill(&override.Architecture, AMD64)
		override.Version = strings.TrimLeft(override.Version, "vV")
		override.SHA256 = strings.ToLower(override.SHA256)
	}
	for i := range s.Images.Archives {
		s.Images.Archives[i].SHA256 = strings.ToLower(s.Images.Archives[i].SHA256)
	}
	if s.Azure != nil {
		s.Azure.setDefaults(c.Name)
	} else {
		s.SSH.setDefaults()
	}
	for i := range s.InstanceGroups {
		s.InstanceGroups[i].setDefaults(s)
	}
}

func (n *Network) setDefaults(inCloud bool) {
	fill(&n.PodCIDR, "10.244.0.0/16")
	fill(&n.NodePrefixLength, 24)
	fill(&n.ServiceCIDR, "10.96.0.0/12")
	fill(&n.DNSDomain, "cluster.local")
	switch {
	case n.Manifest != nil:
	case inCloud:
		fill(&n.Routes, RoutesCloud)
	default:
		fill(&n.Routes, RoutesStatic)
	}
}

func (r *RollingUpdate) setDefaults() {
	fillDuration(&r.DrainTimeout, 15*time.Minute)
	fillDuration(&r.PostDrainDelay, 5*time.Second)
	fillDuration(&r.ControlPlaneInterval, defaultInterval)
	fillDuration(&r.WorkerInterval, defaultInterval)
	fillDuration(&r.BastionInterval, defaultInterval)
	fill(&r.FailOnDrainError, new(true))
	fill(&r.FailOnValidate, new(true))
}

func (s *SSH) setDefaults() {
	fill(&s.User, "root")
	fill(&s.Port, defaultSSHPort)
	fill(&s.HostKeyPolicy, HostKeyAcceptNew)
	fill(&s.Parallel, 10)
	fillDuration(&s.StepTimeout, 15*time.Minute)
	for i := range s.Bastions {
		s.Bastions[i].HostKey = strings.TrimSpace(s.Bastions[i].HostKey)
		fill(&s.Bastions[i].Port, defaultSSHPort)
		fill(&s.Bastions[i].User, s.User)
	}
}

func (a *Azure) setDefaults(cluster string) {
	// The portal shows West Europe for westeurope.
	a.Location = strings.ToLower(strings.ReplaceAll(a.Location, " ", ""))
	fill(&a.ResourceGroup, cluster)
	fill(&a.AdminUser, "azureuser")
	fill(&a.APIExposure, Public)
	network := &a.Network
	fill(&network.Outbound, OutboundNATGateway)
	if network.ID != "" {
		return
	}
	if len(network.CIDRs) == 0 {
		network.CIDRs = []string{"10.0.0.0/16"}
	}
	if first, err := netip.ParsePrefix(network.CIDRs[0]); err == nil && len(network.Subnets) == 0 {
		subnet := netip.PrefixFrom(first.Masked().Addr(), max(first.Bits(), defaultSubnetBits))
		network.Subnets = []Subnet{{Name: "nodes", CIDR: subnet.String()}}
	}
}

func (g *Group) setDefaults(s *ClusterSpec) {
	for i := range g.Hosts {
		host := &g.Hosts[i]
		host.HostKey = strings.TrimSpace(host.HostKey)
		fill(&host.SSHAddress, host.Address)
		fill(&host.Port, s.SSH.Port)
		fill(&host.User, s.SSH.User)
	}
	if s.Azure == nil && s.OpenTofu == nil {
		return
	}
	fill(&g.Machines, &Machines{})
	m := g.Machines
	fill(&m.Architecture, AMD64)
	fill(&m.Min, new(int32(1)))
	fill(&m.Max, new(*m.Min))
	if s.Azure == nil {
		return
	}
	if m.Architecture == ARM64 {
		fill(&m.Image, "Canonical:ubuntu-24_04-lts:server-arm64:latest")
	}
	fill(&m.Image, "Canonical:ubuntu-24_04-lts:server:latest")
	if subnets := s.Azure.Network.Subnets; len(subnets) > 0 {
		fill(&m.Subnet, subnets[0].Name)
	}
	// Azure ignores letter case in these.
	for _, subnet := range s.Azure.Network.Subnets {
		if strings.EqualFold(m.Subnet, subnet.Name) {
			m.Subnet = subnet.Name
		}
	}
	m.RootDisk.Type = spelling(m.RootDisk.Type, rootDiskTypes)
	for i := range m.DataDisks {
		m.DataDisks[i].Type = spelling(m.DataDisks[i].Type, dataDiskTypes)
	}
}

func fill[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

func fillDuration(field **metav1.Duration, value time.Duration) {
	fill(field, &metav1.Duration{Duration: value})
}
