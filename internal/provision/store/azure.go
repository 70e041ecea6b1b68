package store

// Azure is what tags cannot say of a cluster's resources. Each entry is saved before the write that it describes.
type Azure struct {
	// APIAddress is the internal load balancer's. Machines know it, so one that is made again must have it too.
	APIAddress string `json:"apiAddress,omitempty"`
	// Untagged holds the IDs of the subnets, DNS records and role assignments that were made for the cluster.
	Untagged []string `json:"untagged,omitempty"`
	// Tags holds the names of the spec's tags, so that those which leave it are taken off.
	Tags []string `json:"tags,omitempty"`
	// VMs holds the names of single VMs, so that one which is destroyed comes back under its name.
	VMs []string `json:"vms,omitempty"`
	// Instances maps a group, and the vmId of an instance that is older than its scale set's model, to its fingerprint.
	Instances map[string]map[string]string `json:"instances,omitempty"`
	// ServiceResources and ServiceAddresses are what the controller had made and opened when a deletion began.
	ServiceResources []string `json:"serviceResources,omitempty"`
	ServiceAddresses []string `json:"serviceAddresses,omitempty"`
}
