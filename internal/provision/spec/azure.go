package spec

// Azure is where and how a cluster is made on Azure.
type Azure struct {
	// The subscription's ID.
	SubscriptionID string `json:"subscriptionID"`
	// The region, such as westeurope.
	Location string `json:"location"`
	// The resource group, which is made unless it exists. The default is the cluster's name.
	ResourceGroup string `json:"resourceGroup,omitempty"`
	// A cloud config whose cloud and login keys Lazuli itself uses. Without one, it logs in as the environment or the Azure CLI does.
	Login *Source `json:"login,omitempty"`
	// Tags of everything that is made.
	Tags map[string]string `json:"tags,omitempty"`
	// The administrator of each machine. The default is azureuser.
	AdminUser string `json:"adminUser,omitempty"`
	// That user's public SSH key.
	AdminKey Source `json:"adminKey"`
	// The virtual network.
	Network AzureNetwork `json:"network,omitzero"`
	// Whether the API's load balancer is Public, the default, or Private.
	APIExposure Exposure `json:"apiExposure,omitempty"`
	// The ranges that may reach the API server.
	APIAccess []string `json:"apiAccess,omitempty"`
	// The ranges that may reach SSH.
	SSHAccess []string `json:"sshAccess,omitempty"`
	// The ranges that may reach node ports.
	NodePortAccess []string `json:"nodePortAccess,omitempty"`
	// The resource ID of a public or private DNS zone, in which api.address gets a record.
	DNSZone string `json:"dnsZone,omitempty"`
}

// Exposure says from where something can be reached.
//
// +kubebuilder:validation:Enum=Public;Private
type Exposure string

// The exposures.
const (
	Public  Exposure = "Public"
	Private Exposure = "Private"
)

// AzureNetwork is a cluster's virtual network.
type AzureNetwork struct {
	// The resource ID of an existing virtual network.
	ID string `json:"id,omitempty"`
	// The ranges of a new one. The default is 10.0.0.0/16.
	CIDRs []string `json:"cidrs,omitempty"`
	// The subnets. The default is one for all machines.
	Subnets []Subnet `json:"subnets,omitempty"`
	// The resource ID of an existing security group.
	SecurityGroupID string `json:"securityGroupID,omitempty"`
	// How machines reach the internet: by a NATGateway, the default, or by what is Existing.
	Outbound Outbound `json:"outbound,omitempty"`
}

// Outbound says how machines reach the internet.
//
// +kubebuilder:validation:Enum=NATGateway;Existing
type Outbound string

// The ways out.
const (
	OutboundNATGateway Outbound = "NATGateway"
	OutboundExisting   Outbound = "Existing"
)

// Subnet is a subnet of the virtual network.
type Subnet struct {
	// Its name in Azure.
	Name string `json:"name"`
	// The range of a new subnet. Without one, it must exist.
	CIDR string `json:"cidr,omitempty"`
}

// Machines is the machines of a group.
type Machines struct {
	// The size, such as Standard_D4s_v5.
	Size string `json:"size,omitempty"`
	// The image: on Azure, publisher:offer:sku:version or a resource ID. The default there is Ubuntu 24.04.
	Image string `json:"image,omitempty"`
	// The architecture of that size and image. The default is amd64.
	Architecture Architecture `json:"architecture,omitempty"`
	// The fewest machines. The default is 1.
	Min *int32 `json:"min,omitempty"`
	// The most that an autoscaler may make. The default is min.
	Max *int32 `json:"max,omitempty"`
	// The availability zones.
	Zones []string `json:"zones,omitempty"`
	// The subnet. The default is the first.
	Subnet string `json:"subnet,omitempty"`
	// Makes them spot machines.
	Spot *Spot `json:"spot,omitempty"`
	// The operating system's disk.
	RootDisk Disk `json:"rootDisk,omitzero"`
	// More disks, at LUN 0 and up. node.volumes mounts them.
	DataDisks []Disk `json:"dataDisks,omitempty"`
	// Tags, beside the cluster's.
	Tags map[string]string `json:"tags,omitempty"`
	// More parts for cloud-init.
	UserData []UserData `json:"userData,omitempty"`
}

// Spot is the terms of spot machines.
type Spot struct {
	// The most to pay for an hour, in US dollars and in quotes. The default is the regular price.
	MaxPrice string `json:"maxPrice,omitempty"`
}

// Disk is a machine's disk.
type Disk struct {
	// Its size in GiB.
	SizeGiB int32 `json:"sizeGiB,omitempty"`
	// Its kind, such as Premium_LRS.
	Type string `json:"type,omitempty"`
}

// UserData is one part of a machine's cloud-init data.
type UserData struct {
	// The part's file name.
	Name string `json:"name"`
	// Its MIME type, such as text/cloud-config or text/x-shellscript.
	Type string `json:"type"`
	// What it holds. It is no place for a secret.
	Content Source `json:"content"`
}
