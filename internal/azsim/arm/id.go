// Package arm holds the vocabulary of Azure Resource Manager: resource types,
// IDs and errors.
package arm

import (
	"fmt"
	"strings"
)

// Type is a resource type, such as "Microsoft.Network/loadBalancers".
type Type string

// The providers and resource types that the simulator knows.
const (
	Network       Type = "Microsoft.Network"
	Compute       Type = "Microsoft.Compute"
	Storage       Type = "Microsoft.Storage"
	Authorization Type = "Microsoft.Authorization"

	ResourceGroups Type = "Microsoft.Resources/resourceGroups"
	// AllResources names the list of every type in a group or subscription.
	AllResources Type = "Microsoft.Resources/resources"

	Identities      Type = "Microsoft.ManagedIdentity/userAssignedIdentities"
	RoleDefinitions      = Authorization + "/roleDefinitions"
	RoleAssignments      = Authorization + "/roleAssignments"

	// These three can only be listed.
	Permissions   Type = "Microsoft.Authorization/permissions"
	NetworkUsages      = Network + "/locations/usages"
	VMSizes            = Compute + "/locations/vmSizes"

	LoadBalancers             = Network + "/loadBalancers"
	BackendPools              = LoadBalancers + "/backendAddressPools"
	Frontends                 = LoadBalancers + "/frontendIPConfigurations"
	PublicIPs                 = Network + "/publicIPAddresses"
	PublicIPPrefixes          = Network + "/publicIPPrefixes"
	SecurityGroups            = Network + "/networkSecurityGroups"
	SecurityRules             = SecurityGroups + "/securityRules"
	ApplicationSecurityGroups = Network + "/applicationSecurityGroups"
	RouteTables               = Network + "/routeTables"
	Routes                    = RouteTables + "/routes"
	VirtualNetworks           = Network + "/virtualNetworks"
	Subnets                   = VirtualNetworks + "/subnets"
	NICs                      = Network + "/networkInterfaces"
	PrivateLinkServices       = Network + "/privateLinkServices"
	NATGateways               = Network + "/natGateways"
	NATRules                  = LoadBalancers + "/inboundNatRules"
	DNSZones                  = Network + "/dnszones"
	DNSRecords                = DNSZones + "/A"
	PrivateDNSZones           = Network + "/privateDnsZones"
	PrivateDNSRecords         = PrivateDNSZones + "/A"
	EndpointConnections       = PrivateLinkServices + "/privateEndpointConnections"

	VMs               = Compute + "/virtualMachines"
	AvailabilitySets  = Compute + "/availabilitySets"
	ScaleSets         = Compute + "/virtualMachineScaleSets"
	ScaleSetVMs       = ScaleSets + "/virtualMachines"
	ScaleSetNICs      = ScaleSetVMs + "/networkInterfaces"
	ScaleSetPublicIPs = ScaleSetNICs + "/ipConfigurations/publicIPAddresses"
	Disks             = Compute + "/disks"
	Snapshots         = Compute + "/snapshots"

	StorageAccounts = Storage + "/storageAccounts"
	FileShares      = StorageAccounts + "/fileServices/shares"
	BlobContainers  = StorageAccounts + "/blobServices/containers"
	// Blobs is the type of calls to the blob service. Resource Manager does not have it.
	Blobs = BlobContainers + "/blobs"

	// These two name the lists that span every instance of a scale set.
	AllScaleSetNICs      = ScaleSets + "/networkInterfaces"
	AllScaleSetPublicIPs = ScaleSets + "/publicIPAddresses"
)

var spelling = func() map[string]Type {
	known := map[string]Type{}
	for _, t := range []Type{
		BackendPools, Frontends, PublicIPs, PublicIPPrefixes, SecurityRules, ApplicationSecurityGroups, Routes, Subnets, NICs,
		EndpointConnections, VMs, AvailabilitySets, ScaleSetPublicIPs, AllScaleSetNICs, AllScaleSetPublicIPs, NetworkUsages,
		Disks, Snapshots, VMSizes, FileShares, BlobContainers, NATGateways, NATRules, DNSRecords, PrivateDNSRecords,
		Identities, RoleDefinitions, RoleAssignments,
	} {
		for ; t != ""; t = t.Parent() {
			known[strings.ToLower(string(t))] = t
		}
	}
	return known
}()

// Provider returns the namespace of t, such as Network.
func (t Type) Provider() Type {
	provider, _, _ := strings.Cut(string(t), "/")
	return Type(provider)
}

// IsDisk reports whether t is Disks or Snapshots, which a service of their own keeps behind Compute's name.
func (t Type) IsDisk() bool { return t == Disks || t == Snapshots }

// IsNetworking reports whether Network itself keeps t. DNS is a service of its own behind its name.
func (t Type) IsNetworking() bool { return t.Provider() == Network && !t.IsDNS() }

// IsDNS reports whether t is a zone or a record.
func (t Type) IsDNS() bool {
	return t == DNSZones || t == DNSRecords || t == PrivateDNSZones || t == PrivateDNSRecords
}

// IsRole reports whether t is RoleDefinitions or RoleAssignments, which can be at any scope.
func (t Type) IsRole() bool { return t == RoleDefinitions || t == RoleAssignments }

// Parent returns t without its last segment.
func (t Type) Parent() Type { return t[:max(strings.LastIndexByte(string(t), '/'), 0)] }

// Last returns the last segment of t.
func (t Type) Last() string { return string(t[strings.LastIndexByte(string(t), '/')+1:]) }

// ID names a resource or, when it has one name too few for its type, a list.
type ID struct {
	Subscription string
	Group        string // empty in lists that span the subscription
	Type         Type
	Names        []string // outermost first
	// On is "/providers/..." of the resource that is the scope of a role or assignment.
	On string
}

// Parse reads a resource ID or the path of a list, in any letter case.
func Parse(path string) (ID, error) {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	malformed := func() (ID, error) {
		return ID{}, fmt.Errorf("%q is not a resource ID: want /subscriptions/<id>/resourceGroups/<group>/providers/<type>/<name>", path)
	}
	if len(parts) < 3 || !strings.EqualFold(parts[0], "subscriptions") || strings.Contains(path, "//") {
		return malformed()
	}
	id := ID{Subscription: parts[1]}
	if parts = parts[2:]; strings.EqualFold(parts[0], "resourceGroups") {
		if parts = parts[1:]; len(parts) > 0 {
			id.Group, parts = parts[0], parts[1:]
		}
		if len(parts) == 0 {
			id.Type = ResourceGroups
			return id, nil
		}
	}
	if len(parts) == 1 && strings.EqualFold(parts[0], AllResources.Last()) {
		id.Type = AllResources
		return id, nil
	}
	if len(parts) < 2 || !strings.EqualFold(parts[0], "providers") {
		return malformed()
	}
	id.On, parts = cutScope(parts)
	segments := []string{parts[1]}
	for i, part := range parts[2:] {
		if i%2 == 0 {
			segments = append(segments, part)
		} else {
			id.Names = append(id.Names, part)
		}
	}
	name := strings.Join(segments, "/")
	if id.Type = spelling[strings.ToLower(name)]; id.Type == "" {
		id.Type = Type(name)
	}
	return id, nil
}

// cutScope splits the path of a role or assignment on a resource. It leaves any other whole.
func cutScope(parts []string) (on string, rest []string) {
	for i := 4; i+2 < len(parts); i += 2 {
		if strings.EqualFold(parts[i], "providers") && spelling[Key(parts[i+1]+"/"+parts[i+2])].IsRole() {
			return "/" + strings.Join(parts[:i], "/"), parts[i:]
		}
	}
	return "", parts
}

// Scope returns the ID of the subscription, group or resource that the ID is directly in.
func (id ID) Scope() string {
	if id.Group == "" {
		return "/subscriptions/" + id.Subscription + id.On
	}
	return "/subscriptions/" + id.Subscription + "/resourceGroups/" + id.Group + id.On
}

// String spells the ID as Azure does.
func (id ID) String() string {
	var b strings.Builder
	b.WriteString(id.Scope())
	if id.Type == ResourceGroups {
		return b.String()
	}
	b.WriteString("/providers")
	for i, segment := range strings.Split(string(id.Type), "/") {
		b.WriteString("/" + segment)
		if i > 0 && i <= len(id.Names) {
			b.WriteString("/" + id.Names[i-1])
		}
	}
	return b.String()
}

// Key is the ID in the form used for comparison.
func (id ID) Key() string { return Key(id.String()) }

// Name returns the innermost name.
func (id ID) Name() string {
	if len(id.Names) == 0 {
		return id.Group
	}
	return id.Names[len(id.Names)-1]
}

// IsList reports whether the ID names a list.
func (id ID) IsList() bool {
	if id.Type == ResourceGroups {
		return id.Group == ""
	}
	return len(id.Names) < strings.Count(string(id.Type), "/")
}

// List returns the list that holds the resource.
func (id ID) List() ID {
	id.Names = id.Names[:len(id.Names)-1]
	return id
}

// Ancestor returns the enclosing resource that has depth names.
func (id ID) Ancestor(depth int) ID {
	for strings.Count(string(id.Type), "/") > depth {
		id.Type = id.Type.Parent()
	}
	id.Names = id.Names[:min(depth, len(id.Names))]
	return id
}

// ResourceGroup returns the ID of the resource's group.
func (id ID) ResourceGroup() ID {
	return ID{Subscription: id.Subscription, Group: id.Group, Type: ResourceGroups}
}

// Below returns the descendant, or the list of descendants, of type t.
func (id ID) Below(t Type, names ...string) ID {
	id.Type = t
	id.Names = append(id.Names[:len(id.Names):len(id.Names)], names...)
	return id
}

// Key folds an ID for comparison: Azure ignores case in names.
func Key(id string) string { return strings.ToLower(id) }

// Root cuts an ID or key down to its top-level resource.
func Root(id string) string {
	const slashesInRoot = 8
	slashes := 0
	for i := range len(id) {
		if id[i] == '/' {
			if slashes++; slashes > slashesInRoot {
				return id[:i]
			}
		}
	}
	return id
}
