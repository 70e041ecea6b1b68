package state

import (
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

type etagStyle int

const (
	guidETags    etagStyle = iota // Network
	countedETags                  // Compute
	hexETags                      // Storage
	plainETags                    // DNS
	noETags
)

// kind is all that differs between resource types. Every function may be nil.
type kind struct {
	etags    etagStyle
	readOnly bool
	// immediate means that every write is done, or undone, when it is answered, so there is no provisioning state.
	immediate bool
	// partial means that a PUT is merged into the resource and does not replace it.
	partial bool
	// children names the arrays of child resources under "properties".
	children []string
	// derived names the properties that are computed on reading and ignored on
	// writing. The key is a child array, or "" for the resource itself.
	derived map[string][]string

	// fill adds what Azure adds. It refuses only what cannot be stored.
	fill func(*write) *arm.Error
	// check validates the filled body.
	check func(*write) *arm.Error
	// checkDelete refuses to delete what is in use.
	checkDelete func(*Cloud, *Resource) *arm.Error
	// answer chooses the shape of the first answer to a write.
	answer func(*write, *Change)
	// landed carries a finished write over to other resources.
	landed func(c *Cloud, r *Resource, before *Content)
	// removed runs just before a resource goes.
	removed func(*Cloud, *Resource)
	// derive adds the derived properties to a copy of the document.
	derive func(c *Cloud, r *Resource, out doc, form Form)
	// claims lists the unique things, such as addresses, that a version holds.
	claims func(*Content) []claim
}

// kinds is filled in init because its functions refer back to it.
var kinds map[arm.Type]kind

func init() {
	kinds = map[arm.Type]kind{
		arm.ResourceGroups:            groupKind(),
		arm.LoadBalancers:             loadBalancerKind(),
		arm.PublicIPs:                 publicIPKind(),
		arm.PublicIPPrefixes:          publicIPPrefixKind(),
		arm.SecurityGroups:            securityGroupKind(),
		arm.ApplicationSecurityGroups: {checkDelete: refuseIfUsed("ApplicationSecurityGroupInUse")},
		arm.RouteTables:               routeTableKind(),
		arm.VirtualNetworks:           virtualNetworkKind(),
		arm.NICs:                      nicKind(),
		arm.PrivateLinkServices:       privateLinkKind(),
		arm.VMs:                       vmKind(),
		arm.AvailabilitySets:          availabilitySetKind(),
		arm.ScaleSets:                 scaleSetKind(),
		arm.ScaleSetVMs:               instanceKind(),
		arm.Disks:                     diskKind(),
		arm.Snapshots:                 snapshotKind(),
		arm.StorageAccounts:           accountKind(),
		arm.FileShares:                shareKind(),
		arm.BlobContainers:            containerKind(),
		arm.Blobs:                     {etags: hexETags, immediate: true},
		arm.NATGateways:               natGatewayKind(),
		arm.DNSZones:                  dnsZoneKind(),
		arm.PrivateDNSZones:           dnsZoneKind(),
		arm.DNSRecords:                recordKind("TTL", "ARecords"),
		arm.PrivateDNSRecords:         recordKind("ttl", "aRecords"),
		arm.Identities:                identityKind(),
		arm.RoleDefinitions:           roleDefinitionKind(),
		arm.RoleAssignments:           roleAssignmentKind(),
		arm.ScaleSetNICs:              {readOnly: true, children: []string{"ipConfigurations"}, claims: privateClaims("ipConfigurations")},
		arm.ScaleSetPublicIPs:         {readOnly: true, claims: publicIPClaims},
	}
}

// isInline reports whether resources of type t live inside their parent's document.
func isInline(t arm.Type) bool {
	if _, own := kinds[t]; own {
		return false
	}
	return childArray(t) != ""
}

// childArray returns the parent's array that holds children of type t, or "".
func childArray(t arm.Type) string {
	for _, array := range kinds[t.Parent()].children {
		if strings.EqualFold(array, t.Last()) {
			return array
		}
	}
	return ""
}

// hasLocation reports whether resources of type t have a location, tags and zones of their own.
func hasLocation(t arm.Type) bool {
	return t != arm.FileShares && (!kinds[t].immediate || t == arm.Identities)
}

// refuseIfUsed refuses to delete a resource that another refers to.
func refuseIfUsed(guessedCode string) func(*Cloud, *Resource) *arm.Error {
	return func(c *Cloud, r *Resource) *arm.Error {
		if users := c.Referrers(r.Key); len(users) > 0 {
			return arm.Guessed(guessedCode, "Resource %s is in use by %s and cannot be deleted.", r.ID, users[0].ID)
		}
		return nil
	}
}

// firstError runs checks in order until one refuses.
func firstError(checks ...func() *arm.Error) *arm.Error {
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func oneOf(value string, allowed ...string) bool {
	for _, candidate := range allowed {
		if strings.EqualFold(value, candidate) {
			return true
		}
	}
	return false
}

func named(children []doc, name string) doc {
	for _, child := range children {
		if strings.EqualFold(child.Str("name"), name) {
			return child
		}
	}
	return nil
}

func byName(children []doc) map[string]doc {
	index := make(map[string]doc, len(children))
	for _, child := range children {
		index[strings.ToLower(child.Str("name"))] = child
	}
	return index
}
