package spec

import (
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	guidPattern = `[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`
	// joinPort is where a control plane on Azure lets new machines in.
	joinPort = 6444
	// mostTags leaves room for Lazuli's own among Azure's 50.
	mostTags = 40
)

func resourceID(types, example string) form {
	return newForm(`(?i)/subscriptions/`+guidPattern+`/resourceGroups/[^/?#\s]+/providers/Microsoft\.Network/(`+types+`)/[\w.-]+`,
		"a resource ID like /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.Network/"+example+"/NAME")
}

var (
	subscriptionID = newForm(guidPattern, "a subscription's ID; az account show prints it")
	region         = newForm(`[a-z][a-z0-9-]*`, "a region's name, such as westeurope")
	resourceGroup  = newForm(`[\pL\pN_().-]{0,89}[\pL\pN_()-]`, "a resource group's name of up to 90 letters, digits and _().- with no dot at the end")
	adminName      = newForm(`[a-z_][a-z0-9_-]{0,31}`, "a Linux user's name of up to 32 lower-case letters, digits, dashes and _")
	subnetName     = newForm(`[A-Za-z0-9]([\w.-]{0,78}\w)?`, "a subnet's name of up to 80 letters, digits and inner _.-")
	machineSize    = newForm(`(?i)(Standard|Basic)_[\w-]+`, "a size, such as Standard_D4s_v5")
	machineImage   = newForm(`[\w.-]+(:[\w.-]+){3}|(?i:/(subscriptions|CommunityGalleries|SharedGalleries))(/[^/?#\s]+){3,}`, "publisher:offer:sku:version, or an image's resource ID")
	zoneName       = newForm(`[1-9]`, "a zone's number, such as 1")
	networkID      = resourceID("virtualNetworks", "virtualNetworks")
	securityID     = resourceID("networkSecurityGroups", "networkSecurityGroups")
	dnsZoneID      = resourceID("dnsZones|privateDnsZones", "dnsZones")

	rootDiskTypes = []string{"Standard_LRS", "StandardSSD_LRS", "StandardSSD_ZRS", "Premium_LRS", "Premium_ZRS"}
	dataDiskTypes = append([]string{"PremiumV2_LRS", "UltraSSD_LRS"}, rootDiskTypes...)
	// reservedUsers are the likeliest of the names that Azure refuses.
	reservedUsers = []string{"root", "admin", "administrator", "user", "test", "guest", "owner", "server", "support", "backup", "console", "sys"}
)

func (ps *Problems) azure(s *ClusterSpec, ranges []namedRange) {
	const at fieldPath = "spec.azure"
	a := s.Azure
	ps.match(at.child("subscriptionID"), a.SubscriptionID, subscriptionID)
	ps.match(at.child("location"), a.Location, region)
	ps.match(at.child("resourceGroup"), a.ResourceGroup, resourceGroup)
	ps.match(at.child("adminUser"), a.AdminUser, adminName)
	if slices.Contains(reservedUsers, a.AdminUser) {
		ps.add(at.child("adminUser"), "Azure refuses the name %s; choose another", a.AdminUser)
	}
	ps.tags(at.child("tags"), a.Tags, 0)
	ps.access(at.child("apiAccess"), a.APIAccess)
	ps.access(at.child("sshAccess"), a.SSHAccess)
	ps.access(at.child("nodePortAccess"), a.NodePortAccess)
	if s.API.Port == joinPort {
		ps.add("spec.api.port", "%d is where new machines join, with azure; choose another", joinPort)
	}
	ps.match(at.child("dnsZone"), a.DNSZone, dnsZoneID)
	if zone := strings.ToLower(path.Base(a.DNSZone)); dnsZoneID.pattern.MatchString(a.DNSZone) && !strings.HasSuffix("."+strings.ToLower(s.API.Address), "."+zone) {
		ps.add("spec.api.address", "must be a name in azure.dnsZone, such as api.%s", zone)
	}
	ps.azureNetwork(at.child("network"), &a.Network, ranges)
}

func (ps *Problems) access(at fieldPath, ranges []string) {
	seen := taken{}
	for i, value := range ranges {
		ps.ipRange(at.index(i), value)
		ps.unique(seen, at.index(i), value)
	}
}

func (ps *Problems) tags(at fieldPath, tags map[string]string, inherited int) {
	if len(tags) > 0 && len(tags)+inherited > mostTags {
		ps.add(at, "makes %d tags on a resource; give up to %d", len(tags)+inherited, mostTags)
	}
	seen := taken{}
	for _, key := range sortedKeys(tags) {
		if key == "" || utf8.RuneCountInString(key) > 512 || strings.ContainsAny(key, `<>%&\?/`) {
			ps.add(at.key(key), "is not a tag's name; give 1 to 512 characters, with none of %s", `<>%&\?/`)
		}
		if utf8.RuneCountInString(tags[key]) > 256 {
			ps.add(at.key(key), "is longer than the 256 characters that Azure takes; shorten it")
		}
		ps.singleLine(at.key(key), key)
		ps.unique(seen, at.key(key), strings.ToLower(key))
	}
}

func (ps *Problems) azureNetwork(at fieldPath, n *AzureNetwork, clusterRanges []namedRange) {
	ps.match(at.child("id"), n.ID, networkID)
	ps.match(at.child("securityGroupID"), n.SecurityGroupID, securityID)
	isNew := n.ID == ""
	ps.useless(at.child("cidrs"), !isNew && len(n.CIDRs) > 0, "on an existing network")
	if !isNew && len(n.Subnets) == 0 {
		ps.add(at.child("subnets"), "is missing; name a subnet of the existing network, or give a new one's name and cidr")
	}
	if isNew && n.Outbound == OutboundExisting {
		ps.add(at.child("outbound"), "is Existing, but a new network has no way out; give network.id, or NATGateway")
	}
	var spaces, subnets []namedRange
	for i, cidr := range n.CIDRs {
		space := namedRange{at.item("cidrs", i), ps.ipRange(at.item("cidrs", i), cidr)}
		ps.apart(space.at, space.prefix, slices.Concat(clusterRanges, spaces))
		spaces = append(spaces, space)
	}
	names := taken{}
	for i, subnet := range n.Subnets {
		nameAt, cidrAt := at.item("subnets", i).child("name"), at.item("subnets", i).child("cidr")
		ps.match(nameAt, subnet.Name, subnetName)
		ps.unique(names, nameAt, strings.ToLower(subnet.Name))
		prefix := ps.ipRange(cidrAt, subnet.CIDR)
		switch {
		case isNew && subnet.CIDR == "":
			ps.add(cidrAt, "is missing; a new network's subnets need their ranges")
		case prefix.Bits() > 29:
			ps.add(cidrAt, "is smaller than Azure allows; give a /29 or larger")
		case !isNew:
			ps.apart(cidrAt, prefix, clusterRanges)
		case prefix.IsValid() && !within(prefix, spaces):
			ps.add(cidrAt, "%s is outside the network's cidrs; change one of them", prefix)
		}
		ps.apart(cidrAt, prefix, subnets)
		subnets = append(subnets, namedRange{cidrAt, prefix})
	}
}

// within gives a range that is itself wrong the benefit of the doubt.
func within(prefix netip.Prefix, spaces []namedRange) bool {
	return slices.ContainsFunc(spaces, func(space namedRange) bool {
		return !space.prefix.IsValid() || space.prefix.Overlaps(prefix) && space.prefix.Bits() <= prefix.Bits()
	})
}

func (ps *Problems) azureMachines(at fieldPath, m *Machines, a *Azure) {
	if m.Size == "" {
		ps.add(at.child("size"), "is missing; give one such as Standard_D4s_v5")
	}
	ps.match(at.child("size"), m.Size, machineSize)
	ps.match(at.child("image"), m.Image, machineImage)
	ps.matchAll(at.child("zones"), m.Zones, zoneName)
	ps.tags(at.child("tags"), m.Tags, len(a.Tags))
	var subnets []string
	for _, subnet := range a.Network.Subnets {
		subnets = append(subnets, subnet.Name)
	}
	if len(subnets) > 0 {
		ps.text(at.child("subnet"), m.Subnet, subnets)
	}
	ps.text(at.child("rootDisk.type"), m.RootDisk.Type, rootDiskTypes)
	if len(m.DataDisks) > 64 {
		ps.add(at.child("dataDisks"), "has %d disks; Azure takes up to 64", len(m.DataDisks))
	}
	for i, disk := range m.DataDisks {
		ps.text(at.item("dataDisks", i).child("type"), disk.Type, dataDiskTypes)
	}
}
