package azure

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// Ownership is recovered from these tags and from the names below, so none may ever change.
const (
	tagPrefix  = "lazuli-"
	tagCluster = tagPrefix + "cluster"
	tagUID     = tagPrefix + "cluster-uid"
	// tagMadeFor is a resource group's tagUID. People and policies copy a group's tags to what they put in it.
	tagMadeFor     = tagPrefix + "made-for-uid"
	tagGroup       = tagPrefix + "group"
	tagRole        = tagPrefix + "role"
	tagFingerprint = tagPrefix + "fingerprint"
	// tagModel is a digest of a scale set's custom data, which Azure never shows.
	tagModel = tagPrefix + "model"
	// tagWithdrawn keeps a control plane's interface out of the API's load balancers.
	tagWithdrawn = tagPrefix + "withdrawn"
	// metadataUID is a DNS record's tagUID.
	metadataUID = "lazuliclusteruid"

	tagAutoscaler     = "cluster-autoscaler-"
	tagNodeTemplate   = "k8s.io_cluster-autoscaler_node-template_"
	maxTags           = 50
	bundleContainer   = "cluster"
	bundleBlob        = "bundle.json"
	primaryName       = "primary"
	apiName           = "api"
	joinName          = "join"
	controlPlanesName = "control-planes"

	// maxGroupName leaves room, in the 80 characters of a pod route's name, for an instance's number and its range.
	maxGroupName = 55
)

// layout is where a cluster's resources are, and how they are marked.
type layout struct {
	cluster *spec.Cluster
	azure   *spec.Azure
	uid     string
	// formerTags are the names of those that the spec has had.
	formerTags []string
	// namesakes are the IDs of another's route table and NAT gateway, if they have the names of the cluster's.
	namesakes []string
}

func (l *layout) subscriptionID() string { return "/subscriptions/" + l.azure.SubscriptionID }
func (l *layout) groupID() string {
	return l.subscriptionID() + "/resourceGroups/" + l.azure.ResourceGroup
}

func (l *layout) id(k kind, name string) string { return k.in(l.groupID()) + "/" + name }

// named returns the ID of a resource whose name is the cluster's, and then suffix.
func (l *layout) named(k kind, suffix string) string { return l.id(k, l.cluster.Name+"-"+suffix) }

func (l *layout) networkID() string {
	if given := l.azure.Network.ID; given != "" {
		return strings.TrimSuffix(given, "/")
	}
	return l.named(networks, "vnet")
}

func (l *layout) securityGroupID() string {
	if given := l.azure.Network.SecurityGroupID; given != "" {
		return strings.TrimSuffix(given, "/")
	}
	return l.named(securityGroups, "nsg")
}

func (l *layout) subnetID(name string) string { return l.networkID() + "/subnets/" + name }
func (l *layout) routeTableID() string        { return l.named(routeTables, "routes") }
func (l *layout) natGatewayID() string        { return l.named(natGateways, "outbound") }
func (l *layout) outboundIPID() string        { return l.named(publicIPs, "outbound") }
func (l *layout) apiIPID() string             { return l.named(publicIPs, "api") }

// The controller's load balancers are NAME and NAME-internal.
func (l *layout) publicBalancerID() string   { return l.named(balancers, "api") }
func (l *layout) internalBalancerID() string { return l.named(balancers, "api-internal") }
func poolOf(balancerID string) string {
	return balancerID + "/backendAddressPools/" + controlPlanesName
}

// apiPools are those of the control planes.
func (l *layout) apiPools() []string {
	if l.azure.APIExposure == spec.Private {
		return []string{poolOf(l.internalBalancerID())}
	}
	return []string{poolOf(l.internalBalancerID()), poolOf(l.publicBalancerID())}
}

var roleNames = map[spec.Role]string{spec.RoleControlPlane: controlPlanesName, spec.RoleWorker: "workers", spec.RoleBastion: "bastions"}

func (l *layout) applicationGroupID(role spec.Role) string {
	return l.named(applicationGroups, roleNames[role])
}
func (l *layout) identityID(role spec.Role) string { return l.named(identities, roleNames[role]) }

// digits returns the first of 32 that tell this cluster from all others.
func (l *layout) digits(count int) string {
	return strings.ReplaceAll(l.guid("names"), "-", "")[:count]
}

func (l *layout) guid(parts ...string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("lazuli:"+l.uid+":"+strings.ToLower(strings.Join(parts, ":")))).String()
}

// The name of a storage account is unique in the world.
func (l *layout) storageAccountID() string { return l.id(storageAccounts, "lazuli"+l.digits(18)) }

// rulePrefix starts the names of the cluster's security rules, which may be in a group that others share.
func (l *layout) rulePrefix() string { return tagPrefix + l.digits(12) + "-" }

func (l *layout) roleID(scope string) string { return roleDefinitions.in(scope) + "/" + l.guid("role") }

func (l *layout) scaleSetID(group *spec.Group) string { return l.named(scaleSets, group.Name) }

func (l *layout) vmName(group *spec.Group, number int) string {
	return l.cluster.Name + "-" + group.Name + "-" + strconv.Itoa(number)
}

// isVMName reports whether vmName could have returned name.
func (l *layout) isVMName(group *spec.Group, name string) bool {
	number, found := strings.CutPrefix(name, l.cluster.Name+"-"+group.Name+"-")
	_, err := strconv.ParseUint(number, 10, 16)
	return found && err == nil
}

func (l *layout) zoneID() string { return strings.TrimSuffix(l.azure.DNSZone, "/") }

// recordID is "" without a DNS zone.
func (l *layout) recordID() (string, error) {
	if l.azure.DNSZone == "" {
		return "", nil
	}
	zoneID := l.zoneID()
	zone, address := strings.ToLower(arm.Name(zoneID)), strings.ToLower(strings.TrimSuffix(l.cluster.Spec.API.Address, "."))
	name, inZone := strings.CutSuffix(address, "."+zone)
	if address == zone {
		name, inZone = "@", true
	}
	id := zoneID + "/A/" + name
	if k := kindOf(id); k != publicRecords && k != privateRecords {
		return "", errors.New("spec.azure.dnsZone: is not the resource ID of a DNS zone; copy it from az network dns zone show, or az network private-dns zone show")
	}
	if !inZone {
		return "", fmt.Errorf("spec.api.address: %q is not in the zone %s; give a name such as api.%[2]s", address, zone)
	}
	return id, nil
}

func (l *layout) owns(h *header) bool {
	uid, _ := arm.Tag(h.Properties.Metadata, metadataUID)
	if tag := kindOf(h.ID).ownerTag; tag != "" {
		uid = h.tag(tag)
	}
	return uid == l.uid
}

// tagsOf returns a resource's tags as they should be. Those that others have added stay.
func (l *layout) tagsOf(id string, have arm.Tags, own map[string]string) arm.Tags {
	want := arm.NewTagPolicy(l.azure.Tags, "").With(own).With(map[string]string{tagCluster: l.cluster.Name, kindOf(id).ownerTag: l.uid}).Wanted
	tags := arm.Tags{}
	for name, value := range have {
		former := slices.ContainsFunc(l.formerTags, func(f string) bool { return strings.EqualFold(f, name) })
		managed := arm.HasPrefix(name, tagNodeTemplate+"label_") || arm.HasPrefix(name, tagNodeTemplate+"taint_") || strings.EqualFold(name, tagWithdrawn)
		if _, wanted := arm.Tag(toTags(want), name); wanted || !former && !managed {
			tags[name] = value
		}
	}
	for name, value := range want {
		if present, ok := arm.Tag(tags, name); !ok || present != value {
			tags = arm.WithTag(tags, name, value)
		}
	}
	return tags
}

func toTags(values map[string]string) arm.Tags {
	tags := arm.Tags{}
	for name, value := range values {
		tags[name] = &value
	}
	return tags
}

// specTags returns the names of all the spec's tags.
func (l *layout) specTags() []string {
	names := slices.Collect(maps.Keys(l.azure.Tags))
	for _, group := range l.cluster.Spec.InstanceGroups {
		names = slices.AppendSeq(names, maps.Keys(group.Machines.Tags))
	}
	return union(names)
}

// groupTags are those of a group's machines and their parts.
func groupTags(group *spec.Group) map[string]string {
	return arm.NewTagPolicy(group.Machines.Tags, "").With(map[string]string{tagGroup: group.Name, tagRole: string(group.Role)}).Wanted
}

// autoscalerTags let the cluster autoscaler find a scale set, and know its nodes while it has none.
func (l *layout) autoscalerTags(group *spec.Group) map[string]string {
	least, most := *group.Machines.Min, *group.Machines.Max
	tags := map[string]string{
		tagAutoscaler + "enabled": strconv.FormatBool(most > least), tagAutoscaler + "name": l.cluster.Name,
		"min": strconv.Itoa(int(least)), "max": strconv.Itoa(int(most)),
	}
	if most == least {
		return tags
	}
	spell := strings.NewReplacer("_", "~2", "/", "_").Replace
	for key, value := range group.Labels {
		tags[tagNodeTemplate+"label_"+spell(key)] = value
	}
	for _, taint := range group.Taints {
		tags[tagNodeTemplate+"taint_"+spell(taint.Key)] = taint.Value + ":" + string(taint.Effect)
	}
	return tags
}

// check reports what Azure would refuse, or what would go wrong later.
func (l *layout) check() error {
	_, err := l.recordID()
	faults := []error{err}
	for i := range l.cluster.Spec.InstanceGroups {
		group := &l.cluster.Spec.InstanceGroups[i]
		if name := arm.Name(l.scaleSetID(group)); len(name) > maxGroupName {
			faults = append(faults, fmt.Errorf("group %s: its machines' names start with %s, which is over %d characters; shorten the group's name or the cluster's", group.Name, name, maxGroupName))
		}
		if count := len(l.tagsOf(l.scaleSetID(group), nil, l.scaleSetTags(group, machineInputs{}))); count > maxTags {
			faults = append(faults, fmt.Errorf("group %s: its machines would have %d tags, and Azure takes %d; give it fewer tags, labels or taints", group.Name, count, maxTags))
		}
	}
	for _, name := range l.specTags() {
		if arm.HasPrefix(name, tagPrefix) {
			faults = append(faults, fmt.Errorf("tag %q: names that start with %s mark what is the cluster's; choose another", name, tagPrefix))
		}
	}
	if l.azure.APIExposure == spec.Public && len(l.azure.APIAccess) == 0 {
		faults = append(faults, errors.New("spec.azure.apiAccess: is empty, so nobody could reach the public API server; list the ranges that may, with this machine's"))
	}
	return errors.Join(faults...)
}

// union returns the texts of all lists in order, once each.
func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func containsFold(texts []string, text string) bool {
	return slices.ContainsFunc(texts, func(t string) bool { return strings.EqualFold(t, text) })
}
