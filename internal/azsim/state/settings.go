package state

import "cmp"

// Assumptions are the facts about Azure that no source confirms. The zero value
// is the best guess; each field turns one guess the other way, and a correct
// client works under both.
type Assumptions struct {
	// NetworkChecksOnlyStaleETags makes Network ignore If-None-Match, If-Match
	// on a missing resource and If-Match on a delete.
	NetworkChecksOnlyStaleETags bool `json:"networkChecksOnlyStaleETags"`
	// BodyETagProtects makes an etag in a PUT body count as If-Match.
	BodyETagProtects bool `json:"bodyETagProtects"`
	// MembershipChangesETag changes a load balancer's ETag when a NIC joins or leaves a pool.
	MembershipChangesETag bool `json:"membershipChangesETag"`
	// NewerWriteAlwaysWins makes every busy Network resource cancel its running
	// write instead of refusing the new one.
	NewerWriteAlwaysWins bool `json:"newerWriteAlwaysWins"`
	// FailedWriteReverts makes reads show the old content after a failed write.
	FailedWriteReverts bool `json:"failedWriteReverts"`
	// FailedReferenceIsConflict answers 409, not 400, for a reference to a Failed resource.
	FailedReferenceIsConflict bool `json:"failedReferenceIsConflict"`
	// InstanceConflictIsThrottle answers 429, not 409, for too many instance writes at once.
	InstanceConflictIsThrottle bool `json:"instanceConflictIsThrottle"`
	// VMUpdatesNameNoOperation leaves Azure-AsyncOperation off every VM update, so that a client must poll the VM.
	VMUpdatesNameNoOperation bool `json:"vmUpdatesNameNoOperation"`
	// OmittedPoolAddressesAreCleared empties an IP pool that a load balancer PUT sends without addresses.
	OmittedPoolAddressesAreCleared bool `json:"omittedPoolAddressesAreCleared"`
	// IPPoolsEscapeRuleLimit exempts members of IP pools from the rules-per-NIC limit.
	IPPoolsEscapeRuleLimit bool `json:"ipPoolsEscapeRuleLimit"`
	// NICPoolsRefuseAdminState allows an admin state only in IP pools.
	NICPoolsRefuseAdminState bool `json:"nicPoolsRefuseAdminState"`
	// UnprobedRulesRefuseAdminState refuses an admin state in a pool that has a NAT
	// rule or a rule without a probe, where such a rule otherwise ignores it.
	UnprobedRulesRefuseAdminState bool `json:"unprobedRulesRefuseAdminState"`
	// IdleTimeoutStopsAt30 refuses rule idle time-outs above 30 minutes, not 100.
	IdleTimeoutStopsAt30 bool `json:"idleTimeoutStopsAt30"`
	// LinkDeleteDropsConnections deletes a private link service that still has endpoint connections.
	LinkDeleteDropsConnections bool `json:"linkDeleteDropsConnections"`
	// LinkedFrontendCanBeRemoved lets a frontend or load balancer go while a private link service uses it.
	LinkedFrontendCanBeRemoved bool `json:"linkedFrontendCanBeRemoved"`
	// MigrationAnswersWhenDone holds back the answer to migrateToIpBased until the pools have changed.
	MigrationAnswersWhenDone bool `json:"migrationAnswersWhenDone"`
	// MigrationNamesNetworkPerAddress puts the virtual network on each migrated address, not on the pool.
	MigrationNamesNetworkPerAddress bool `json:"migrationNamesNetworkPerAddress"`
	// GuessedCodesDiffer replaces each error code that no source confirms by its HTTP status name.
	GuessedCodesDiffer bool `json:"guessedCodesDiffer"`
	// OpenWithoutSecurityGroup lets the internet through a Standard address that no security group guards.
	OpenWithoutSecurityGroup bool `json:"openWithoutSecurityGroup"`
	// RoutesNeedNoIPForwarding delivers routed packets to NICs that have IP forwarding off.
	RoutesNeedNoIPForwarding bool `json:"routesNeedNoIPForwarding"`
	// AllProtocolsTakeAPort lets a rule of protocol All on an internal Standard
	// load balancer have real ports, as a Kubernetes SCTP port is written.
	AllProtocolsTakeAPort bool `json:"allProtocolsTakeAPort"`
	// DecimalComputerNames numbers scale set hosts in base 10, not 36.
	DecimalComputerNames bool `json:"decimalComputerNames"`
	// PlacementGroupIsUnbounded lets a single placement group pass 100 VMs.
	PlacementGroupIsUnbounded bool `json:"placementGroupIsUnbounded"`
	// NumericTokenExpiry gives a managed identity token's lifetime as numbers, not strings.
	NumericTokenExpiry bool `json:"numericTokenExpiry"`
	// ReadsShowOnlyGlobalBudget leaves the per-principal budget header off reads.
	ReadsShowOnlyGlobalBudget bool `json:"readsShowOnlyGlobalBudget"`
	// PermissionsNeedNoRight lets a caller list its permissions without Microsoft.Authorization/permissions/read.
	PermissionsNeedNoRight bool `json:"permissionsNeedNoRight"`
	// AttachedDisksCannotGrow refuses to grow a disk that a running machine has.
	AttachedDisksCannotGrow bool `json:"attachedDisksCannotGrow"`
	// DetachingDisksCanReturn lets a write keep a disk whose detach is running or has failed.
	DetachingDisksCanReturn bool `json:"detachingDisksCanReturn"`
	// DetachingDisksLeaveRoom leaves entries marked toBeDetached out of the count that a VM size limits.
	DetachingDisksLeaveRoom bool `json:"detachingDisksLeaveRoom"`
	// RegionalDisksFitZonalMachines lets a machine in a zone attach a locally redundant disk that has none.
	RegionalDisksFitZonalMachines bool `json:"regionalDisksFitZonalMachines"`
	// InstancesKeepTheirTags leaves an instance the tags of its creation when those of its scale set change.
	InstancesKeepTheirTags bool `json:"instancesKeepTheirTags"`
	// PrincipalTypeSkipsLookup takes a role assignment that names a principalType even if the principal is unknown.
	PrincipalTypeSkipsLookup bool `json:"principalTypeSkipsLookup"`
}

// Limits are Azure's hard limits and quotas. A zero field takes the value in its comment.
type Limits struct {
	RulesPerNIC          int `json:"rulesPerNIC"`          // 300
	RulesPerLoadBalancer int `json:"rulesPerLoadBalancer"` // 1,500
	Frontends            int `json:"frontends"`            // 600 a load balancer
	OutboundRules        int `json:"outboundRules"`        // 600 a load balancer
	PoolMembers          int `json:"poolMembers"`          // 5,000
	PairsPerFrontend     int `json:"pairsPerFrontend"`     // 10,000 rules times members
	PairsPerLoadBalancer int `json:"pairsPerLoadBalancer"` // 500,000 rules times members
	PublicIPs            int `json:"publicIPs"`            // 1,000 a region
	PublicIPsPerGroup    int `json:"publicIPsPerGroup"`    // 800
	SecurityRules        int `json:"securityRules"`        // 1,000 a group
	SecurityAddresses    int `json:"securityAddresses"`    // 4,000 sources, and as many destinations
	Routes               int `json:"routes"`               // 600 a table
	LinksPerLoadBalancer int `json:"linksPerLoadBalancer"` // 8 private link services
	Links                int `json:"links"`                // 800 private link services a subscription
	InstanceWrites       int `json:"instanceWrites"`       // 100 in flight in one scale set
}

func (l Limits) withDefaults() Limits {
	return Limits{
		RulesPerNIC:          cmp.Or(l.RulesPerNIC, 300),
		RulesPerLoadBalancer: cmp.Or(l.RulesPerLoadBalancer, 1500),
		Frontends:            cmp.Or(l.Frontends, 600),
		OutboundRules:        cmp.Or(l.OutboundRules, 600),
		PoolMembers:          cmp.Or(l.PoolMembers, 5000),
		PairsPerFrontend:     cmp.Or(l.PairsPerFrontend, 10_000),
		PairsPerLoadBalancer: cmp.Or(l.PairsPerLoadBalancer, 500_000),
		PublicIPs:            cmp.Or(l.PublicIPs, 1000),
		PublicIPsPerGroup:    cmp.Or(l.PublicIPsPerGroup, 800),
		SecurityRules:        cmp.Or(l.SecurityRules, 1000),
		SecurityAddresses:    cmp.Or(l.SecurityAddresses, 4000),
		Routes:               cmp.Or(l.Routes, 600),
		LinksPerLoadBalancer: cmp.Or(l.LinksPerLoadBalancer, 8),
		Links:                cmp.Or(l.Links, 800),
		InstanceWrites:       cmp.Or(l.InstanceWrites, 100),
	}
}

// Casing says how answers spell the IDs in them.
type Casing int

const (
	// ComputeUpper gives resource groups in upper case in Compute's answers, as Azure often does.
	ComputeUpper Casing = iota
	// AsCreated keeps every spelling.
	AsCreated
	// AllUpper gives resource groups and load balancer names in upper case everywhere.
	AllUpper
)

// Region is a place where resources can live.
type Region struct {
	Name    string
	Display string
	Zones   []string
}

// Regions returns the regions on offer, with and without zones.
func Regions() []Region {
	zones := []string{"1", "2", "3"}
	return []Region{
		{"eastus", "East US", zones},
		{"eastus2", "East US 2", zones},
		{"westeurope", "West Europe", zones},
		{"westus2", "West US 2", zones},
		{"westus", "West US", []string{}},
	}
}
