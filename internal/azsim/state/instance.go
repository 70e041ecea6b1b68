package state

import (
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

func instanceKind() kind {
	return kind{
		etags:   countedETags,
		partial: true,
		fill:    fillInstance,
		check: func(w *write) *arm.Error {
			return firstError(func() *arm.Error { return w.checkTemplates(instanceNetwork(w.body)) }, w.checkDataDisks)
		},
		answer: foreseeDataDisks,
		landed: func(c *Cloud, instance *Resource, _ *Content) {
			c.finishDetaching(instance)
			c.syncNICs(instance)
			c.renewETag(c.resources[arm.Root(instance.Key)])
		},
		removed: func(c *Cloud, instance *Resource) {
			c.setRunning(instance, nil)
			c.deleteOwned(instance)
			for _, nic := range c.NICsOf(instance) {
				c.removeInstanceNIC(nic)
			}
			if set := c.resources[arm.Root(instance.Key)]; set != nil {
				c.setCapacity(set, len(c.Instances(set))-1)
			}
		},
		derive: deriveMachine,
		claims: nodeClaims,
	}
}

func fillInstance(w *write) *arm.Error {
	props := w.body.Props()
	w.body.Keep(w.old, "tags", "sku", "zones", "instanceId", "identity")
	props.Keep(w.old.Props(), "vmId", "timeCreated", "instanceView", "osProfile", "hardwareProfile", "networkProfile", "latestModelApplied", customDataField, outdatedField)
	w.fillDataDisks()
	network := instanceNetwork(w.body)
	if !network.Equal(instanceNetwork(w.old)) {
		fillTemplates(network)
		props.Set("networkProfile", nicReferences(w.id, w.body))
		props["latestModelApplied"] = !props.Bool(outdatedField) && network.Equal(templatesOf(modelNetwork(w.cloud.resources[arm.Root(w.existing.Key)].Accepted.Doc)))
	}
	return nil
}

func nicReferences(id arm.ID, instance doc) doc {
	refs := []doc{}
	for _, template := range instanceNetwork(instance).Objs(templatesField) {
		refs = append(refs, doc{"id": id.Below(arm.ScaleSetNICs, template.Str("name")).String()})
	}
	return doc{"networkInterfaces": refs}
}

// syncNICs makes an instance's NICs match its networkProfileConfiguration.
func (c *Cloud) syncNICs(instance *Resource) {
	templates := instanceNetwork(instance.Landed.Doc).Objs(templatesField)
	for _, nic := range c.NICsOf(instance) {
		if named(templates, nic.ID.Name()) == nil {
			c.removeInstanceNIC(nic)
		}
	}
	for _, template := range templates {
		if err := c.syncNIC(instance, template, len(templates) == 1); err != nil {
			// Compute learns only now that Network refuses, as when a subnet is full.
			instance.setState(Failed)
		}
	}
}

func (c *Cloud) syncNIC(instance *Resource, template doc, only bool) *arm.Error {
	id := instance.ID.Below(arm.ScaleSetNICs, template.Str("name"))
	existing := c.resources[id.Key()]
	var old doc
	if existing != nil {
		old = existing.Accepted.Doc.Props()
	}
	nic := doc{"id": id.String(), "name": id.Name(), "type": string(id.Type), "location": instance.Landed.Doc.Str("location"), "properties": template.Props()}.Clone()
	props := nic.Props()
	props.Merge(doc{"virtualMachine": doc{"id": instance.ID.String()}, "primary": only || props.Bool("primary")})
	configs := props.Objs("ipConfigurations")
	for _, config := range configs {
		identifyChild(nic, "ipConfigurations", config)
		config.Props().Default(doc{"primary": len(configs) == 1})
		config.Props().Delete("loadBalancerInboundNatPools")
	}
	if err := c.assignPrivate(existing, configs, old.Objs("ipConfigurations")); err != nil {
		return err
	}
	for _, config := range configs {
		c.addInstanceIP(id, nic, config)
	}
	c.removeInstanceIPs(old, props)
	c.store(id, nic)
	return nil
}

// addInstanceIP makes the public IP that a template asks for, if it is missing.
func (c *Cloud) addInstanceIP(nicID arm.ID, nic, config doc) {
	wanted := config.Props().Obj("publicIPAddressConfiguration")
	if wanted == nil {
		return
	}
	id := nicID.Below(arm.ScaleSetPublicIPs, config.Str("name"), wanted.Str("name"))
	config.Props().Delete("publicIPAddressConfiguration")
	config.Props().Set("publicIPAddress", doc{"id": id.String()})
	if c.resources[id.Key()] != nil {
		return
	}
	c.store(id, doc{
		"id": id.String(), "name": id.Name(), "type": string(id.Type), "location": nic.Str("location"), "sku": doc{"name": "Standard", "tier": "Regional"},
		"properties": doc{
			"ipAddress": c.nextPublic(wantsIPv6(config.Props())).String(), "ipConfiguration": doc{"id": config.Str("id")},
			"publicIPAddressVersion": config.Props().Str("privateIPAddressVersion"), "publicIPAllocationMethod": "Static", "idleTimeoutInMinutes": 4,
		},
	}.Clone())
}

// removeInstanceIPs removes the public IPs that a NIC had and no longer has.
func (c *Cloud) removeInstanceIPs(was, now doc) {
	ipOf := func(config doc) string { return config.Props().Str("publicIPAddress", "id") }
	for _, config := range was.Objs("ipConfigurations") {
		kept := slices.ContainsFunc(now.Objs("ipConfigurations"), func(other doc) bool { return strings.EqualFold(ipOf(other), ipOf(config)) })
		if ip := c.resources[arm.Key(ipOf(config))]; ip != nil && !kept {
			c.remove(ip)
		}
	}
}

func (c *Cloud) removeInstanceNIC(nic *Resource) {
	c.removeInstanceIPs(nic.Accepted.Doc.Props(), nil)
	c.remove(nic)
}
