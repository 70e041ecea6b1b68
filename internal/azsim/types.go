package azsim

import (
	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/traffic"
)

// The identity and the cluster that CloudConfig and AddCluster describe.
const (
	Subscription = "00000000-0000-0000-0000-000000000001"
	Tenant       = "00000000-0000-0000-0000-000000000002"
	ClientID     = "00000000-0000-0000-0000-000000000003"
	ClientSecret = "not-a-secret"
	Location     = "eastus"

	// SystemClientID is the machines' system-assigned identity, and IdentityID their user-assigned one, ClientID.
	SystemClientID = "00000000-0000-0000-0000-000000000004"
	IdentityID     = "/subscriptions/" + Subscription + "/resourceGroups/" + Group + "/providers/Microsoft.ManagedIdentity/userAssignedIdentities/cluster"

	// PrincipalID is the object ID of ClientID, for role assignments.
	PrincipalID = "00000000-0000-0000-0000-000000000005"

	Group          = "rg"
	VirtualNetwork = "vnet"
	NodeSubnet     = "nodes" // 10.224.0.0/16, and fd00:1::/64 when dual-stack
	OtherSubnet    = "other" // 10.225.0.0/24, and fd00:2::/64 when dual-stack
	SecurityGroup  = "nsg"
	RouteTable     = "routes"
)

// Type is a resource type.
type Type = arm.Type

// The resource types. Network, Compute and Storage stand for every type of
// that provider in a Fault and in Calls.Of.
const (
	Network = arm.Network
	Compute = arm.Compute
	Storage = arm.Storage

	ResourceGroups            = arm.ResourceGroups
	AllResources              = arm.AllResources
	LoadBalancers             = arm.LoadBalancers
	BackendPools              = arm.BackendPools
	PublicIPs                 = arm.PublicIPs
	PublicIPPrefixes          = arm.PublicIPPrefixes
	SecurityGroups            = arm.SecurityGroups
	SecurityRules             = arm.SecurityRules
	ApplicationSecurityGroups = arm.ApplicationSecurityGroups
	RouteTables               = arm.RouteTables
	Routes                    = arm.Routes
	VirtualNetworks           = arm.VirtualNetworks
	Subnets                   = arm.Subnets
	NICs                      = arm.NICs
	PrivateLinkServices       = arm.PrivateLinkServices
	EndpointConnections       = arm.EndpointConnections
	VMs                       = arm.VMs
	AvailabilitySets          = arm.AvailabilitySets
	ScaleSets                 = arm.ScaleSets
	ScaleSetVMs               = arm.ScaleSetVMs
	ScaleSetNICs              = arm.ScaleSetNICs
	ScaleSetPublicIPs         = arm.ScaleSetPublicIPs
	Disks                     = arm.Disks
	Snapshots                 = arm.Snapshots
	VMSizes                   = arm.VMSizes
	StorageAccounts           = arm.StorageAccounts
	FileShares                = arm.FileShares
	BlobContainers            = arm.BlobContainers
	Blobs                     = arm.Blobs
	NATGateways               = arm.NATGateways
	NATRules                  = arm.NATRules
	DNSZones                  = arm.DNSZones
	DNSRecords                = arm.DNSRecords
	PrivateDNSZones           = arm.PrivateDNSZones
	PrivateDNSRecords         = arm.PrivateDNSRecords
	Identities                = arm.Identities
	RoleDefinitions           = arm.RoleDefinitions
	RoleAssignments           = arm.RoleAssignments
	Permissions               = arm.Permissions
	NetworkUsages             = arm.NetworkUsages
)

// ID returns the ID of a resource in Group, or of a child if the type is a child's:
//
//	ID(BackendPools, "kubernetes", "kubernetes-IPv6")
func ID(t Type, names ...string) string { return IDIn(Group, t, names...) }

// IDIn is ID for another resource group.
func IDIn(group string, t Type, names ...string) string {
	return resourceID(group, t, names...).String()
}

func resourceID(group string, t Type, names ...string) arm.ID {
	return arm.ID{Subscription: Subscription, Group: group, Type: t, Names: names}
}

type (
	// Error is a refusal by the simulated Azure.
	Error = arm.Error
	// Assumptions has a switch for each fact about Azure that no source confirms.
	Assumptions = state.Assumptions
	// Limits are Azure's hard limits and quotas.
	Limits = state.Limits
	// Casing says how answers spell the IDs in them.
	Casing = state.Casing
	// DataDisk is a disk that a machine has.
	DataDisk = state.DataDisk

	// Packet is a question for Reach.
	Packet = traffic.Packet
	// Verdict is the answer of Reach.
	Verdict = traffic.Verdict
	// Stop says where a packet ended.
	Stop = traffic.Stop
	// Probe is one health check of one node.
	Probe = traffic.Probe
)

// The spellings of IDs.
const (
	ComputeUpper = state.ComputeUpper
	AsCreated    = state.AsCreated
	AllUpper     = state.AllUpper
)

// The places where a packet can stop.
const (
	NoSuchAddress = traffic.NoSuchAddress
	Unroutable    = traffic.Unroutable
	NoRule        = traffic.NoRule
	EmptyPool     = traffic.EmptyPool
	Unhealthy     = traffic.Unhealthy
	NotForwarded  = traffic.NotForwarded
	Denied        = traffic.Denied
)
