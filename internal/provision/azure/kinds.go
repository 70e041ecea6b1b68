package azure

import (
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/arm"
)

// These are the API versions of the SDK packages whose models are sent.
const (
	networkVersion       = "2025-05-01"
	computeVersion       = "2025-04-01"
	resourcesVersion     = "2025-04-01"
	authorizationVersion = "2022-04-01"
)

// kind is a type of resource.
type kind struct {
	path, noun, version string
	// ownerTag holds the cluster's UID. A kind without tags has none.
	ownerTag string
	// conditional says that writes obey If-Match and If-None-Match.
	conditional bool
}

func networkKind(path, noun string) kind {
	return kind{"Microsoft.Network/" + path, noun, networkVersion, tagUID, true}
}

var (
	resourceGroups = kind{"", "resource group", resourcesVersion, tagMadeFor, false}

	networks          = networkKind("virtualNetworks", "virtual network")
	securityGroups    = networkKind("networkSecurityGroups", "security group")
	applicationGroups = networkKind("applicationSecurityGroups", "application security group")
	routeTables       = networkKind("routeTables", "route table")
	natGateways       = networkKind("natGateways", "NAT gateway")
	publicIPs         = networkKind("publicIPAddresses", "public IP")
	balancers         = networkKind("loadBalancers", "load balancer")
	interfaces        = networkKind("networkInterfaces", "network interface")
	privateLinks      = networkKind("privateLinkServices", "private link service")
	linkConnections   = kind{"Microsoft.Network/privateLinkServices/privateEndpointConnections", "private endpoint connection", networkVersion, "", false}
	subnets           = kind{"Microsoft.Network/virtualNetworks/subnets", "subnet", networkVersion, "", true}
	publicZones       = kind{"Microsoft.Network/dnsZones", "DNS zone", "2018-05-01", "", false}
	privateZones      = kind{"Microsoft.Network/privateDnsZones", "DNS zone", "2024-06-01", "", false}
	publicRecords     = kind{"Microsoft.Network/dnsZones/A", "DNS record", "2018-05-01", "", true}
	privateRecords    = kind{"Microsoft.Network/privateDnsZones/A", "DNS record", "2024-06-01", "", true}

	virtualMachines = kind{"Microsoft.Compute/virtualMachines", "virtual machine", computeVersion, tagUID, true}
	scaleSets       = kind{"Microsoft.Compute/virtualMachineScaleSets", "scale set", computeVersion, tagUID, true}
	instances       = kind{"Microsoft.Compute/virtualMachineScaleSets/virtualMachines", "scale set instance", computeVersion, "", false}
	instanceNICs    = kind{"Microsoft.Compute/virtualMachineScaleSets/networkInterfaces", "network interface", "2018-10-01", "", false}
	disks           = kind{"Microsoft.Compute/disks", "disk", "2025-01-02", tagUID, false}

	storageAccounts = kind{"Microsoft.Storage/storageAccounts", "storage account", "2025-01-01", tagUID, false}
	identities      = kind{"Microsoft.ManagedIdentity/userAssignedIdentities", "managed identity", "2024-11-30", tagUID, false}
	roleDefinitions = kind{"Microsoft.Authorization/roleDefinitions", "role", authorizationVersion, "", false}
	roleAssignments = kind{"Microsoft.Authorization/roleAssignments", "role assignment", authorizationVersion, "", false}

	kinds = []kind{
		networks, securityGroups, applicationGroups, routeTables, natGateways, publicIPs, balancers, interfaces, privateLinks, linkConnections, subnets,
		publicZones, privateZones, publicRecords, privateRecords, virtualMachines, scaleSets, instances, instanceNICs, disks, storageAccounts, identities, roleDefinitions, roleAssignments,
	}
)

// kindOf takes the path of a resource or of a list. What belongs to no provider is Resource Manager's own.
func kindOf(path string) kind {
	var types []string
	segments := strings.Split(strings.Trim(path, "/"), "/")
	for i := 0; i < len(segments); i += 2 {
		if strings.EqualFold(segments[i], "providers") && i+1 < len(segments) {
			types = []string{segments[i+1]}
		} else if types != nil {
			types = append(types, segments[i])
		}
	}
	for _, k := range kinds {
		if strings.EqualFold(k.path, strings.Join(types, "/")) {
			return k
		}
	}
	return resourceGroups
}

func (k kind) isCompute() bool { return strings.HasPrefix(k.path, "Microsoft.Compute/") }

// in returns the path of the list of this kind in a group or other scope.
func (k kind) in(scope string) string { return scope + "/providers/" + k.path }

// describe names a resource for people.
func describe(id string) string { return kindOf(id).noun + " " + arm.Name(id) }

// groupOf returns the ID of the resource group that holds a resource.
func groupOf(id string) string {
	return "/subscriptions/" + arm.Segment(id, "subscriptions") + "/resourceGroups/" + arm.Segment(id, "resourceGroups")
}

// within reports whether id is that of parent, or of something in it.
func within(id, parent string) bool { return arm.HasPrefix(id+"/", parent+"/") }
