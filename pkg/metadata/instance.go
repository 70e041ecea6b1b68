package metadata

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Instance describes the VM that the program runs on. A value that the VM does
// not have is the empty string.
type Instance struct {
	Compute Compute `json:"compute"`
	Network Network `json:"network"`
}

// Compute is the VM's identity, size and place. Names keep Azure's letter case.
type Compute struct {
	// Name is the VM's resource name: <scale set>_<instance ID> in a uniform scale set.
	Name           string `json:"name"`
	ResourceID     string `json:"resourceId"`
	SubscriptionID string `json:"subscriptionId"`
	ResourceGroup  string `json:"resourceGroupName"`
	VMScaleSetName string `json:"vmScaleSetName"`

	// Environment is the name of the cloud, such as AzurePublicCloud.
	Environment string `json:"azEnvironment"`
	Location    string `json:"location"`
	// Zone is the bare number of the availability zone, such as "2".
	Zone           string `json:"zone"`
	FaultDomain    string `json:"platformFaultDomain"`
	SubFaultDomain string `json:"platformSubFaultDomain"`
	UpdateDomain   string `json:"platformUpdateDomain"`

	VMSize string `json:"vmSize"`
	OSType string `json:"osType"`
	// SKU is that of the VM's image.
	SKU  string `json:"sku"`
	Tags []Tag  `json:"tagsList"`

	OSProfile OSProfile `json:"osProfile"`
}

// OSProfile is what the VM's operating system was set up with.
type OSProfile struct {
	ComputerName string `json:"computerName"`
}

// Tag is one of the VM's Azure tags.
type Tag struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Network lists the VM's network interfaces. The first has a private address.
type Network struct {
	Interfaces []Interface `json:"interface"`
}

// Interface is a network interface.
type Interface struct {
	IPv4 Family `json:"ipv4"`
	IPv6 Family `json:"ipv6"`
	MAC  string `json:"macAddress"`
}

// Family holds an interface's addresses and subnets of one IP version.
type Family struct {
	Addresses []Address `json:"ipAddress"`
	Subnets   []Subnet  `json:"subnet"`
}

// Address is a private IP address and the public one that leads to it, if any.
type Address struct {
	PrivateIP string `json:"privateIpAddress"`
	PublicIP  string `json:"publicIpAddress"`
}

// Subnet is a range such as 10.0.0.0/24, split at the slash.
type Subnet struct {
	Address string `json:"address"`
	Prefix  string `json:"prefix"`
}

// loadBalancerAnswer is where the service reports public IPs of the Standard SKU.
type loadBalancerAnswer struct {
	LoadBalancer struct {
		PublicIPAddresses []struct {
			FrontendIP string `json:"frontendIpAddress"`
			PrivateIP  string `json:"privateIpAddress"`
		} `json:"publicIpAddresses"`
	} `json:"loadbalancer"`
}

func (i *Instance) clone() *Instance {
	copied := *i
	copied.Compute.Tags = slices.Clone(i.Compute.Tags)
	copied.Network.Interfaces = slices.Clone(i.Network.Interfaces)
	for n := range copied.Network.Interfaces {
		nic := &copied.Network.Interfaces[n]
		nic.IPv4, nic.IPv6 = nic.IPv4.clone(), nic.IPv6.clone()
	}
	return &copied
}

func (f Family) clone() Family {
	return Family{Addresses: slices.Clone(f.Addresses), Subnets: slices.Clone(f.Subnets)}
}

// nodeAddresses returns the addresses by which a node is known: the first of
// each family on the first interface.
func (i *Instance) nodeAddresses() []*Address {
	if len(i.Network.Interfaces) == 0 {
		return nil
	}
	var addresses []*Address
	nic := i.Network.Interfaces[0]
	for _, family := range []Family{nic.IPv4, nic.IPv6} {
		if len(family.Addresses) > 0 && family.Addresses[0].PrivateIP != "" {
			addresses = append(addresses, &family.Addresses[0])
		}
	}
	return addresses
}

// check refuses the partial answers that the service gives while a VM starts.
func (i *Instance) check() error {
	if i.Compute.ResourceID == "" {
		return errors.New("the answer has no resourceId")
	}
	addresses := i.nodeAddresses()
	if len(addresses) == 0 {
		return errors.New("the answer has no private IP address")
	}
	for _, address := range addresses {
		if _, err := netip.ParseAddr(address.PrivateIP); err != nil {
			return fmt.Errorf("the answer's private IP address %.50q is not valid", address.PrivateIP)
		}
	}
	return nil
}

func (i *Instance) hasPublicIP() bool {
	return slices.ContainsFunc(i.nodeAddresses(), func(address *Address) bool { return address.PublicIP != "" })
}

// fillPublicIPs gives each node address the first frontend that leads to it.
func (i *Instance) fillPublicIPs(answer *loadBalancerAnswer) {
	for _, address := range i.nodeAddresses() {
		for _, entry := range answer.LoadBalancer.PublicIPAddresses {
			if frontend := parseIP(entry.FrontendIP); frontend.IsValid() && parseIP(entry.PrivateIP) == parseIP(address.PrivateIP) {
				address.PublicIP = frontend.String()
				break
			}
		}
	}
}

// parseIP allows the brackets that the service puts around some IPv6
// addresses. It returns the zero address for anything else.
func parseIP(text string) netip.Addr {
	address, _ := netip.ParseAddr(strings.Trim(text, "[]"))
	return address
}
