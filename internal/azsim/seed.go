package azsim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

type doc = jsondoc.Doc

const defaultSize = "Standard_D2s_v5"

// Cluster describes the network that AddCluster makes.
type Cluster struct {
	DualStack bool
}

// ScaleSet describes a scale set. Only Name is required.
type ScaleSet struct {
	Name  string
	Count int
	// Group is created if it is missing. The default is Group; the network is always Group's.
	Group  string
	Subnet string // NodeSubnet by default
	Size   string // Standard_D2s_v5 by default
	// Zones are dealt out to the instances in turn. Without any, they get fault domains.
	Zones []string
	// ComputerNamePrefix starts each node's name. The default is Name.
	ComputerNamePrefix string
	// DualStack adds an IPv6 configuration, which needs a dual-stack cluster.
	DualStack bool
	PublicIPs bool
	// Flexible makes ordinary VMs, named <Name>_<n>, that belong to the set.
	Flexible bool
}

// VM describes a standalone VM with one NIC, named <Name>-nic. Only Name is required.
type VM struct {
	Name   string
	Group  string // as in ScaleSet
	Subnet string
	Size   string
	Zone   string // none by default
	// AvailabilitySet is created if it is missing.
	AvailabilitySet string
	// ScaleSet names a flexible scale set for the VM to join.
	ScaleSet string
	// ComputerName is the host name, and in a flexible scale set the node name. The default is Name.
	ComputerName string
	DualStack    bool
	// PublicIP attaches a Standard IP named <Name>-ip.
	PublicIP bool
}

// seeder makes a series of writes and keeps the first error. Its user holds mu.
type seeder struct {
	*Server
	err error
}

func (s *Server) seed(do func(*seeder)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	seeder := &seeder{Server: s}
	do(seeder)
	s.publish()
	return seeder.err
}

func (s *seeder) send(method string, id arm.ID, body doc) {
	if s.err != nil {
		return
	}
	if err := s.apply(state.Request{Method: method, ID: id, Body: body.Clone()}); err != nil {
		s.err = fmt.Errorf("%s %s: %w", method, id, err)
	}
}

// ensure creates a resource unless it exists.
func (s *seeder) ensure(id arm.ID, body doc) {
	if s.cloud.Lookup(id.Key()) == nil {
		body["location"] = Location
		s.send(http.MethodPut, id, body)
	}
}

// checkNew makes sure that a machine or scale set can be created, and creates its group.
func (s *seeder) checkNew(id arm.ID) {
	switch {
	case s.err != nil:
	case id.Name() == "":
		s.err = fmt.Errorf("a new resource of type %s needs a Name", id.Type)
	case s.cloud.Lookup(id.Key()) != nil:
		s.err = fmt.Errorf("%s exists already: choose another name", id)
	case s.cloud.Lookup(s.networkID(VirtualNetworks, VirtualNetwork).Key()) == nil:
		s.err = errors.New("machines need a network: call AddCluster first")
	}
	s.ensure(id.ResourceGroup(), doc{})
}

// networkID is the ID of a resource in the Group that holds the cluster's network.
func (s *Server) networkID(t Type, names ...string) arm.ID {
	id := resourceID(Group, t, names...)
	id.Subscription = cmp.Or(s.options.NetworkSubscription, Subscription)
	return id
}

func (s *Server) subnetID(name string) arm.ID {
	return s.networkID(Subnets, VirtualNetwork, cmp.Or(name, NodeSubnet))
}

func ref(id arm.ID) doc { return doc{"id": id.String()} }

// AddGroup creates a resource group, unless it exists.
func (s *Server) AddGroup(name string) error {
	return s.seed(func(s *seeder) { s.ensure(resourceID(name, ResourceGroups), doc{}) })
}

// AddCluster makes Group with VirtualNetwork, its two subnets, SecurityGroup
// and RouteTable, and attaches the last two to each subnet that has none. What
// exists is kept, so after Load it completes the loaded cluster.
func (s *Server) AddCluster(cluster Cluster) error {
	return s.seed(func(s *seeder) {
		network := s.networkID(VirtualNetworks, VirtualNetwork)
		security, routes := s.networkID(SecurityGroups, SecurityGroup), s.networkID(RouteTables, RouteTable)
		s.ensure(resourceID(Group, ResourceGroups), doc{})
		s.ensure(network.ResourceGroup(), doc{})
		s.ensure(security, doc{})
		s.ensure(routes, doc{})
		s.ensure(network, cluster.network())
		if s.err != nil {
			return
		}
		for _, subnet := range s.cloud.Lookup(network.Key()).Accepted.Doc.Clone().Props().Objs("subnets") {
			subnet.Props().Default(doc{"networkSecurityGroup": ref(security), "routeTable": ref(routes)})
			s.send(http.MethodPut, network.Below(Subnets, subnet.Str("name")), subnet)
		}
	})
}

func (c Cluster) network() doc {
	space := []string{"10.224.0.0/12"}
	nodes, other := doc{"addressPrefix": "10.224.0.0/16"}, doc{"addressPrefix": "10.225.0.0/24"}
	if c.DualStack {
		space = append(space, "fd00:1::/48", "fd00:2::/48")
		nodes, other = doc{"addressPrefixes": []string{"10.224.0.0/16", "fd00:1::/64"}}, doc{"addressPrefixes": []string{"10.225.0.0/24", "fd00:2::/64"}}
	}
	return doc{"properties": doc{
		"addressSpace": doc{"addressPrefixes": space},
		"subnets":      []doc{{"name": NodeSubnet, "properties": nodes}, {"name": OtherSubnet, "properties": other}},
	}}
}

// nicProperties gives a NIC, or a template for one, whose first configuration also holds extra.
func nicProperties(subnet arm.ID, dualStack bool, extra doc) doc {
	subnetRef := ref(subnet)
	first := doc{"primary": true, "privateIPAddressVersion": "IPv4", "subnet": subnetRef}
	first.Merge(extra)
	configs := []doc{{"name": "ipconfig1", "properties": first}}
	if dualStack {
		configs = append(configs, doc{"name": "ipconfig2", "properties": doc{"primary": false, "privateIPAddressVersion": "IPv6", "subnet": subnetRef}})
	}
	return doc{"primary": true, "enableIPForwarding": true, "ipConfigurations": configs}
}

func osDisk() doc { return doc{"osDisk": doc{"osType": "Linux", "createOption": "FromImage"}} }

// AddScaleSet creates a scale set whose upgrade policy is Manual, and returns its nodes.
func (s *Server) AddScaleSet(set ScaleSet) (nodes []Node, err error) {
	err = s.seed(func(s *seeder) {
		id := resourceID(cmp.Or(set.Group, Group), ScaleSets, set.Name)
		s.checkNew(id)
		s.ensure(id, set.body(s.subnetID(set.Subnet)))
		if !set.Flexible {
			nodes = s.instanceNodes(id)
			return
		}
		for i := range set.Count {
			vm := VM{
				Name: fmt.Sprintf("%s_%d", set.Name, i), ComputerName: fmt.Sprintf("%s%06d", cmp.Or(set.ComputerNamePrefix, set.Name), i),
				Group: set.Group, Subnet: set.Subnet, Size: set.Size, ScaleSet: set.Name, DualStack: set.DualStack, PublicIP: set.PublicIPs,
			}
			if len(set.Zones) > 0 {
				vm.Zone = set.Zones[i%len(set.Zones)]
			}
			nodes = append(nodes, s.addVM(vm))
		}
	})
	return nodes, err
}

func (set ScaleSet) body(subnet arm.ID) doc {
	extra := doc{}
	if set.PublicIPs {
		extra["publicIPAddressConfiguration"] = doc{"name": "public"}
	}
	network := doc{"networkInterfaceConfigurations": []doc{{"name": "nic", "properties": nicProperties(subnet, set.DualStack, extra)}}}
	props := doc{
		"orchestrationMode": "Uniform", "singlePlacementGroup": false, "overprovision": false, "upgradePolicy": doc{"mode": "Manual"},
		"virtualMachineProfile": doc{
			"osProfile":      doc{"computerNamePrefix": cmp.Or(set.ComputerNamePrefix, set.Name), "adminUsername": "azureuser"},
			"storageProfile": osDisk(), "networkProfile": network,
		},
	}
	if set.Flexible {
		props["orchestrationMode"], network["networkApiVersion"] = "Flexible", "2020-11-01"
	}
	body := doc{"sku": doc{"name": cmp.Or(set.Size, defaultSize), "capacity": set.Count}, "properties": props}
	if len(set.Zones) > 0 {
		body["zones"] = set.Zones
	}
	return body
}

// AddVM creates a VM and returns its node.
func (s *Server) AddVM(vm VM) (node Node, err error) {
	err = s.seed(func(s *seeder) { node = s.addVM(vm) })
	return node, err
}

func (s *seeder) addVM(vm VM) Node {
	group := cmp.Or(vm.Group, Group)
	id, nic, extra := resourceID(group, VMs, vm.Name), resourceID(group, NICs, vm.Name+"-nic"), doc{}
	s.checkNew(id)
	if vm.PublicIP {
		ip := resourceID(group, PublicIPs, vm.Name+"-ip")
		s.ensure(ip, doc{"sku": doc{"name": "Standard"}, "properties": doc{"publicIPAllocationMethod": "Static"}})
		extra["publicIPAddress"] = ref(ip)
	}
	s.ensure(nic, doc{"properties": nicProperties(s.subnetID(vm.Subnet), vm.DualStack, extra)})
	props := doc{
		"hardwareProfile": doc{"vmSize": cmp.Or(vm.Size, defaultSize)}, "storageProfile": osDisk(),
		"osProfile":      doc{"computerName": cmp.Or(vm.ComputerName, vm.Name), "adminUsername": "azureuser"},
		"networkProfile": doc{"networkInterfaces": []doc{ref(nic)}},
	}
	if vm.AvailabilitySet != "" {
		set := resourceID(group, AvailabilitySets, vm.AvailabilitySet)
		s.ensure(set, doc{"sku": doc{"name": "Aligned"}, "properties": doc{"platformFaultDomainCount": 3, "platformUpdateDomainCount": 5}})
		props["availabilitySet"] = ref(set)
	}
	if vm.ScaleSet != "" {
		props["virtualMachineScaleSet"] = ref(resourceID(group, ScaleSets, vm.ScaleSet))
	}
	body := doc{"properties": props}
	if vm.Zone != "" {
		body["zones"] = []string{vm.Zone}
	}
	if s.ensure(id, body); s.err != nil {
		return Node{}
	}
	return s.node(s.cloud.Lookup(id.Key()))
}
