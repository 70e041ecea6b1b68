package state

import (
	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

const maxGatewayAddresses = 16

func natGatewayKind() kind {
	return kind{
		derived: map[string][]string{"": {"subnets"}},
		fill: func(w *write) *arm.Error {
			w.body.Ensure("sku").Default(doc{"tier": "Regional"})
			w.body.Props().Default(doc{"idleTimeoutInMinutes": 4})
			return nil
		},
		check: checkNATGateway,
		checkDelete: func(c *Cloud, r *Resource) *arm.Error {
			if users := c.Referrers(r.Key, arm.VirtualNetworks); len(users) > 0 {
				return arm.Invalid("CannotDeleteNatGatewayAssociatedToSubnet", "NAT gateway %s cannot be deleted while subnet %s uses it.", r.ID, users[0].ID)
			}
			return nil
		},
		derive: func(c *Cloud, r *Resource, out doc, _ Form) {
			setRefs(out.Ensure("properties"), "subnets", c.Referrers(r.Key, arm.VirtualNetworks))
		},
	}
}

func checkNATGateway(w *write) *arm.Error {
	props := w.body.Props()
	addresses := props.Objs("publicIpAddresses")
	switch idle := props.Int("idleTimeoutInMinutes"); {
	case !view.IsStandard(w.body):
		return arm.Guessed("NatGatewayMustHaveStandardSku", "NAT gateway %s must have the SKU Standard.", w.id)
	case len(w.body.Strs("zones")) > 1:
		return arm.Guessed("ResourceCannotHaveMultipleZonesSpecified", "NAT gateway %s can be in one zone at most.", w.id)
	case idle < 4 || idle > 120:
		return arm.Guessed("NatGatewayInvalidIdleTimeout", "NAT gateway %s has idle time-out %d. It must be between 4 and 120.", w.id, idle)
	case len(addresses) > maxGatewayAddresses:
		return arm.Guessed("NatGatewayPublicIPCountLimitReached", "NAT gateway %s can have %d public IPs at most.", w.id, maxGatewayAddresses)
	}
	for _, ref := range addresses {
		if err := w.checkGatewayAddress(ref.Str("id")); err != nil {
			return err
		}
	}
	return nil
}

func (w *write) checkGatewayAddress(id string) *arm.Error {
	ip := w.cloud.resources[arm.Key(id)]
	if ip == nil || ip.ID.Type != arm.PublicIPs {
		return invalidReference(id, w.id.String())
	}
	body, zones := ip.Accepted.Doc, w.body.Strs("zones")
	switch ipZones := body.Strs("zones"); {
	case !view.IsStandard(body) || !oneOf(body.Props().Str("publicIPAddressVersion"), "IPv4"):
		return arm.Guessed("NatGatewayCannotUsePublicIP", "NAT gateway %s takes only Standard IPv4 addresses, and %s is none.", w.id, id)
	case len(zones) > 0 && len(ipZones) > 0 && !oneOf(zones[0], ipZones...):
		return arm.Guessed("NatGatewayAndPublicIPZonesDoNotMatch", "Public IP %s is not in the zone of NAT gateway %s.", id, w.id)
	}
	return w.checkPublicIPFree(ip.Key, w.id.String())
}
