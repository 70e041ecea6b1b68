package state

import (
	"net/netip"
	"regexp"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

var dnsLabel = regexp.MustCompile(`^[a-z][a-z0-9-]{1,61}[a-z0-9]$`)

func publicIPKind() kind {
	return kind{
		derived: map[string][]string{"": {"ipConfiguration", "natGateway"}},
		fill:    fillPublicIP,
		check: func(w *write) *arm.Error {
			return firstError(w.checkPublicIPSettings, w.checkPublicIPUpdate, w.checkBasicPublicIP, w.checkDNSLabel, w.checkPublicIPQuota, w.checkSourcePrefix)
		},
		checkDelete: func(c *Cloud, r *Resource) *arm.Error {
			if users := c.Referrers(r.Key); len(users) > 0 {
				return arm.Invalid("PublicIPAddressCannotBeDeleted", "Public IP address %s can not be deleted since it is still allocated to resource %s.", r.ID, users[0].ID)
			}
			return nil
		},
		landed: func(c *Cloud, r *Resource, _ *Content) {
			c.giveAddress(r)
			c.releaseAddress(r)
		},
		derive: func(c *Cloud, r *Resource, out doc, _ Form) {
			if users := c.Referrers(r.Key); len(users) > 0 {
				field := "ipConfiguration"
				if users[0].Owner.ID.Type == arm.NATGateways {
					field = "natGateway"
				}
				out.Ensure("properties")[field] = doc{"id": users[0].ID}
			}
		},
		claims: publicIPClaims,
	}
}

func fillPublicIP(w *write) *arm.Error {
	props := w.body.Props()
	w.body.Ensure("sku").Default(doc{"name": "Basic", "tier": "Regional"})
	props.Default(doc{"publicIPAddressVersion": "IPv4", "publicIPAllocationMethod": "Dynamic", "idleTimeoutInMinutes": 4, "ipTags": []doc{}})
	if view.IsStandard(w.body) {
		props.Default(doc{"ddosSettings": doc{"protectionMode": "VirtualNetworkInherited"}})
	}
	if label := props.Str("dnsSettings", "domainNameLabel"); label != "" {
		props.Obj("dnsSettings")["fqdn"] = label + "." + w.body.Str("location") + ".cloudapp.azure.com"
	} else if props.Str("dnsSettings", "reverseFqdn") == "" {
		props.Delete("dnsSettings")
	}
	if chosen := view.Address(props.Str("ipAddress")); w.Outsider && w.existing == nil && chosen.IsValid() {
		if holder := w.cloud.PublicOwner(chosen); holder != nil {
			return arm.Guessed("PublicIPAddressInUse", "Address %s already belongs to %s.", chosen, holder.ID)
		}
		return nil
	}
	props.Keep(w.old.Props(), "ipAddress")
	return nil
}

func publicIPClaims(content *Content) []claim {
	var claims []claim
	if address := view.Address(content.Doc.Props().Str("ipAddress")); address.IsValid() {
		claims = append(claims, claim{publicScope, address.String()})
	}
	if content.Doc.Props().Has("dnsSettings", "domainNameLabel") {
		claims = append(claims, labelClaim(content.Doc))
	}
	return claims
}

// labelClaim is per family: an IPv4 and an IPv6 address may share a name.
func labelClaim(ip doc) claim {
	props := ip.Props()
	return claim{"dns " + ip.Str("location") + " " + strings.ToLower(props.Str("publicIPAddressVersion")), props.Str("dnsSettings", "domainNameLabel")}
}

func isStatic(ip doc) bool { return oneOf(ip.Props().Str("publicIPAllocationMethod"), "Static") }

// giveAddress assigns an address to a static IP, or to a dynamic one that is attached.
func (c *Cloud) giveAddress(r *Resource) {
	props := r.Accepted.Doc.Props()
	if props.Has("ipAddress") || !isStatic(r.Accepted.Doc) && len(c.referrers[r.Key]) == 0 {
		return
	}
	var address netip.Addr
	if source := c.resources[view.Ref(props, "publicIPPrefix")]; source != nil {
		prefix, _ := view.Prefix(source.Accepted.Doc.Props().Str("ipPrefix"))
		for address = prefix.Addr(); c.PublicOwner(address) != nil; {
			address = address.Next()
		}
	} else {
		address = c.nextPublic(oneOf(props.Str("publicIPAddressVersion"), "IPv6"))
	}
	c.amend(r, func(d doc) { d.Ensure("properties")["ipAddress"] = address.String() })
}

// releaseAddress takes the address from a dynamic IP that is attached to nothing.
func (c *Cloud) releaseAddress(r *Resource) {
	props := r.Accepted.Doc.Props()
	if props.Has("ipAddress") && oneOf(props.Str("publicIPAllocationMethod"), "Dynamic") && len(c.referrers[r.Key]) == 0 {
		c.amend(r, func(d doc) { d.Props().Delete("ipAddress") })
	}
}

// addressAttachedIPs gives addresses to the dynamic IPs that r has just attached.
func (c *Cloud) addressAttachedIPs(r *Resource, array string) {
	for _, config := range r.Landed.Doc.Props().Objs(array) {
		if ip := c.resources[view.Ref(config.Props(), "publicIPAddress")]; ip != nil && ip.Landed != nil {
			c.giveAddress(ip)
		}
	}
}

func (w *write) checkPublicIPSettings() *arm.Error {
	props := w.body.Props()
	switch idle := props.Int("idleTimeoutInMinutes"); {
	case !oneOf(w.body.Str("sku", "name"), "Basic", "Standard"),
		!oneOf(props.Str("publicIPAddressVersion"), "IPv4", "IPv6"),
		!oneOf(props.Str("publicIPAllocationMethod"), "Static", "Dynamic"):
		return arm.Guessed("InvalidRequestFormat", "Public IP %s has an unknown SKU, address version or allocation method.", w.id)
	case view.IsStandard(w.body) && !isStatic(w.body):
		return arm.Guessed("StandardSkuPublicIPAddressMustBeStatic", "Standard public IP %s must have allocation method Static.", w.id)
	case idle < 4 || idle > 30:
		return arm.Guessed("PublicIPAddressInvalidIdleTimeout", "Public IP %s has idle time-out %d. It must be between 4 and 30.", w.id, idle)
	}
	for _, tag := range props.Objs("ipTags") {
		if tag.Str("ipTagType") == "" || tag.Str("tag") == "" {
			return arm.Guessed("InvalidIpTag", "An IP tag of %s lacks its type or its value.", w.id)
		}
	}
	return nil
}

// checkPublicIPUpdate refuses changes to what is fixed at creation or while attached.
func (w *write) checkPublicIPUpdate() *arm.Error {
	if w.old == nil {
		return nil
	}
	now, was := w.body.Props(), w.old.Props()
	tags := func(props doc) doc { return doc{"ipTags": props.Objs("ipTags")}.Clone() }
	switch {
	case !oneOf(now.Str("publicIPAddressVersion"), was.Str("publicIPAddressVersion")),
		view.Ref(now, "publicIPPrefix") != view.Ref(was, "publicIPPrefix"),
		!tags(now).Equal(tags(was)),
		view.IsStandard(w.old) && !view.IsStandard(w.body):
		return arm.Guessed("PublicIPAddressPropertyCannotBeChanged", "The version, prefix, IP tags and Standard SKU of public IP %s are fixed at creation.", w.id)
	case view.IsStandard(w.old) != view.IsStandard(w.body) && len(w.cloud.referrers[w.existing.Key]) > 0:
		return arm.Guessed("PublicIPAddressInUseCannotUpdate", "The SKU of public IP %s cannot change while it is attached.", w.id)
	}
	return nil
}

func (w *write) checkDNSLabel() *arm.Error {
	wanted := labelClaim(w.body)
	if wanted.name == "" {
		return nil
	}
	if !dnsLabel.MatchString(wanted.name) {
		return arm.Guessed("InvalidDomainNameLabel", "The domain name label %s of %s is invalid. It must conform to the following regular expression: %s.", wanted.name, w.id, dnsLabel)
	}
	if holder := w.cloud.claims[wanted]; holder != nil && holder != w.existing {
		return arm.Invalid("DnsRecordInUse", "DNS record %s is already used by another public IP.", w.body.Props().Str("dnsSettings", "fqdn"))
	}
	return nil
}

func (w *write) checkPublicIPQuota() *arm.Error {
	if w.existing != nil {
		return nil
	}
	limits := w.cloud.limits
	if len(w.cloud.lists[w.id.List().Key()]) >= limits.PublicIPsPerGroup {
		return arm.Guessed("ResourceQuotaExceeded", "Creating the resource of type '%s' would exceed the quota of '%d' resources of that type per resource group.", w.id.Type, limits.PublicIPsPerGroup)
	}
	if used, limit := w.cloud.PublicIPQuota(w.id.Subscription, w.body.Str("location")); used >= limit {
		return arm.Invalid("PublicIPCountLimitReached", "Cannot create more than %d public IP addresses for this subscription in this region.", limit)
	}
	return nil
}

// PublicIPQuota returns how many public IPs a subscription has in a region, and may have.
func (c *Cloud) PublicIPQuota(subscription, location string) (used, limit int) {
	for _, r := range c.OfType(arm.PublicIPs) {
		if r.ID.Subscription == subscription && r.Accepted.Doc.Str("location") == location {
			used++
		}
	}
	return used, c.limits.PublicIPs
}

func (w *write) checkSourcePrefix() *arm.Error {
	source := w.cloud.resources[view.Ref(w.body.Props(), "publicIPPrefix")]
	if source == nil || w.existing != nil {
		return nil
	}
	prefix, _ := view.Prefix(source.Accepted.Doc.Props().Str("ipPrefix"))
	if !view.IsStandard(w.body) || prefix.Addr().Is6() != oneOf(w.body.Props().Str("publicIPAddressVersion"), "IPv6") {
		return arm.Guessed("PublicIPAddressDoesNotMatchPrefix", "Public IP %s must be Standard and have the address version of prefix %s.", w.id, source.ID)
	}
	if len(w.cloud.referrers[source.Key]) >= prefixSize(prefix) {
		return arm.Guessed("PublicIpPrefixOutOfIpAddressesForPublicIp", "Public IP prefix %s has no address left for %s.", source.ID, w.id)
	}
	return nil
}

func prefixSize(prefix netip.Prefix) int { return 1 << min(prefix.Addr().BitLen()-prefix.Bits(), 16) }

func publicIPPrefixKind() kind {
	return kind{
		derived:     map[string][]string{"": {"publicIPAddresses"}},
		fill:        fillPublicIPPrefix,
		checkDelete: refuseIfUsed("InUsePublicIpPrefixCannotBeDeleted"),
		derive: func(c *Cloud, r *Resource, out doc, _ Form) {
			setRefs(out.Ensure("properties"), "publicIPAddresses", c.Referrers(r.Key, arm.PublicIPs))
		},
	}
}

func fillPublicIPPrefix(w *write) *arm.Error {
	props := w.body.Props()
	w.body.Ensure("sku").Default(doc{"name": "Standard", "tier": "Regional"})
	props.Default(doc{"publicIPAddressVersion": "IPv4", "ipTags": []doc{}})
	if w.old != nil {
		props.Keep(w.old.Props(), "ipPrefix", "prefixLength", "publicIPAddressVersion")
		return nil
	}
	ipv6, bits := oneOf(props.Str("publicIPAddressVersion"), "IPv6"), props.Int("prefixLength")
	if !ipv6 && bits >= 21 && bits <= 31 || ipv6 && bits >= 124 && bits <= 127 {
		if prefix, ok := w.cloud.freePrefix(ipv6, uint8(bits&0x7f)); ok {
			props["ipPrefix"] = prefix.String()
			return nil
		}
	}
	return arm.Guessed("InvalidPublicIpPrefixLength", "No prefix of length %d is available for %s. Lengths are 21 to 31 for IPv4 and 124 to 127 for IPv6.", bits, w.id)
}
