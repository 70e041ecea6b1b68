package state

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

const (
	templatesField     = "networkInterfaceConfigurations"
	placementGroupSize = 100
)

func isFlexible(set doc) bool { return oneOf(set.Props().Str("orchestrationMode"), "Flexible") }

func modelNetwork(set doc) doc { return set.Props().Obj("virtualMachineProfile", "networkProfile") }

func instanceNetwork(instance doc) doc { return instance.Props().Obj("networkProfileConfiguration") }

func scaleSetKind() kind {
	return kind{
		etags:       countedETags,
		partial:     true,
		fill:        fillScaleSet,
		check:       checkScaleSet,
		checkDelete: refuseIfUsed("OperationNotAllowed"),
		landed: func(c *Cloud, set *Resource, before *Content) {
			if isFlexible(set.Landed.Doc) {
				return
			}
			if before != nil {
				c.rollOutModel(set, before.Doc)
			}
			c.resize(set)
		},
		derive: func(_ *Cloud, _ *Resource, out doc, form Form) { hideData(out, profileOf(out), form) },
		claims: func(content *Content) []claim { return principalClaims(content.Doc.Obj("identity")) },
		removed: func(c *Cloud, set *Resource) {
			for _, instance := range slices.Backward(slices.Clone(c.Instances(set))) {
				c.remove(instance)
			}
		},
	}
}

// Instances returns a uniform scale set's instances. The caller must not change the slice.
func (c *Cloud) Instances(set *Resource) []*Resource {
	return c.lists[set.ID.Below(arm.ScaleSetVMs).Key()]
}

func fillScaleSet(w *write) *arm.Error {
	props := w.body.Props()
	if w.old == nil {
		props.Default(doc{
			"orchestrationMode": "Uniform", "singlePlacementGroup": !isFlexible(w.body), "overprovision": true,
			"doNotRunExtensionsOnOverprovisionedVMs": false, "platformFaultDomainCount": 5,
		})
		props.Merge(doc{"uniqueId": w.cloud.GUID(), "timeCreated": w.cloud.timestamp()})
	} else {
		props.Keep(w.old.Props(), "orchestrationMode", "uniqueId", "timeCreated")
	}
	if sku := w.body.Obj("sku"); sku != nil {
		sku.Default(doc{"tier": "Standard"})
	}
	if policy := props.Obj("upgradePolicy", "automaticOSUpgradePolicy"); policy != nil {
		policy.Default(doc{"useRollingUpgradePolicy": false})
	}
	if profile := props.Obj("virtualMachineProfile"); profile != nil {
		profile.Keep(props, "timeCreated")
		if sent := profileOf(w.Body).Obj("storageProfile"); w.Method == http.MethodPut && sent.Has("imageReference") {
			profile.Ensure("storageProfile").Keep(sent, "imageReference")
		}
		w.fillCustomData(profile.Obj("osProfile"))
		fillOSProfile(profile.Obj("osProfile"))
		fillSpot(profile)
		fillTemplates(modelNetwork(w.body))
	}
	return w.fillIdentity()
}

func fillTemplates(network doc) {
	for _, template := range network.Objs(templatesField) {
		props := template.Ensure("properties")
		props.Default(doc{"enableAcceleratedNetworking": false, "disableTcpStateTracking": false, "enableIPForwarding": false, "dnsSettings": doc{"dnsServers": []string{}}})
		for _, config := range props.Objs("ipConfigurations") {
			config.Ensure("properties").Default(doc{"privateIPAddressVersion": "IPv4"})
		}
	}
}

func checkScaleSet(w *write) *arm.Error {
	capacity, network := w.body.Int("sku", "capacity"), modelNetwork(w.body)
	switch {
	case capacity < 0:
		return invalidParameter("sku.capacity", "The capacity of %s cannot be negative.", w.id)
	case capacity > placementGroupSize && w.body.Props().Bool("singlePlacementGroup") && !w.cloud.Assume.PlacementGroupIsUnbounded:
		return invalidParameter("sku.capacity", "Scale set %s has a single placement group, which holds at most %d VMs.", w.id, placementGroupSize)
	case isFlexible(w.body) && network == nil:
		return nil
	case isFlexible(w.body) && network.Str("networkApiVersion") == "":
		return invalidParameter("networkApiVersion", "The network profile of flexible scale set %s needs networkApiVersion.", w.id)
	}
	return firstError(func() *arm.Error { return w.checkTemplates(network) }, w.checkModel)
}

func (w *write) checkTemplates(network doc) *arm.Error {
	templates := network.Objs(templatesField)
	if len(templates) == 0 {
		return invalidParameter(templatesField, "%s must have at least one network interface configuration.", w.id)
	}
	var nics []*view.NIC
	for _, template := range templates {
		nic := view.ReadNIC(template)
		if err := checkIPConfigs(w.id.String(), nic); err != nil {
			return err
		}
		configs := template.Props().Objs("ipConfigurations")
		if slices.ContainsFunc(append(configs, template), func(d doc) bool { return d.Str("name") == "" }) {
			return invalidParameter("name", "Each network interface and IP configuration of %s needs a name.", w.id)
		}
		for _, config := range configs {
			if _, err := w.cloud.rangeFor(config); err != nil {
				return err
			}
		}
		nics = append(nics, nic)
	}
	return w.checkJoining(nics)
}

func templatesOf(network doc) doc {
	templates := doc{}
	templates.Keep(network, templatesField)
	return templates
}

// resize adds instances, or removes the newest, to meet the capacity.
func (c *Cloud) resize(set *Resource) {
	if !set.Landed.Doc.Has("sku", "capacity") {
		return
	}
	capacity := max(set.Landed.Doc.Int("sku", "capacity"), 0)
	inZone := map[string]int{}
	for _, instance := range c.Instances(set) {
		inZone[strings.Join(instance.Accepted.Doc.Strs("zones"), "")]++
	}
	for range capacity - len(c.Instances(set)) {
		c.addInstance(set, inZone)
	}
	for instances := c.Instances(set); len(instances) > capacity; instances = c.Instances(set) {
		c.remove(instances[len(instances)-1])
	}
	c.setCapacity(set, capacity)
}

func (c *Cloud) setCapacity(set *Resource, capacity int) {
	if set.Accepted.Doc.Has("sku", "capacity") && set.Accepted.Doc.Int("sku", "capacity") != capacity {
		c.amend(set, func(d doc) { d.Ensure("sku").Set("capacity", capacity) })
		c.renewETag(set)
	}
}

// addInstance counts the new instance in inZone.
func (c *Cloud) addInstance(set *Resource, inZone map[string]int) {
	number, model := set.nextInstance, set.Landed.Doc
	set.nextInstance++
	id := set.ID.Below(arm.ScaleSetVMs, strconv.Itoa(number))
	profile := model.Props().Obj("virtualMachineProfile")
	size := model.Str("sku", "name")
	if others := c.Instances(set); size == "" && len(others) > 0 { // A loaded set may lack its SKU.
		size = others[0].Accepted.Doc.Str("sku", "name")
	}
	body := doc{
		"id": id.String(), "name": set.ID.Name() + "_" + id.Name(), "type": string(id.Type), "instanceId": id.Name(),
		"location": model.Str("location"), "sku": doc{"name": size, "tier": "Standard"},
		"properties": doc{
			"latestModelApplied": true, "modelDefinitionApplied": "VirtualMachineScaleSet", "resilientVMDeletionStatus": "Disabled",
			"hardwareProfile": doc{"vmSize": size}, "networkProfileConfiguration": templatesOf(modelNetwork(model)),
			"osProfile": profile.Obj("osProfile"), "storageProfile": profile.Obj("storageProfile"),
		},
	}.Clone()
	body.Keep(model, "tags")
	props := body.Props()
	props.Keep(model.Props(), customDataField)
	props.Keep(profile, "userData")
	props.Obj("storageProfile").Default(doc{"dataDisks": []doc{}})
	props.Obj("osProfile").Delete("computerNamePrefix")
	props.Obj("osProfile")["computerName"] = cmp.Or(profile.Str("osProfile", "computerNamePrefix"), set.ID.Name()) + c.hostSuffix(number)
	faultDomain := number % max(model.Props().Int("platformFaultDomainCount"), 1)
	if len(model.Strs("zones")) > 0 {
		body.Set("zones", []string{emptiestZone(model.Strs("zones"), inZone, number)})
		inZone[body.Strs("zones")[0]]++
		faultDomain = 0
	}
	c.boot(props, faultDomain)
	props.Obj("instanceView").Set("placementGroupId", model.Props().Str("uniqueId"))
	props.Set("networkProfile", nicReferences(id, body))
	c.syncNICs(c.store(id, body))
}

func (c *Cloud) hostSuffix(number int) string {
	const width = 6
	base := 36
	if c.Assume.DecimalComputerNames {
		base = 10
	}
	digits := strings.ToUpper(strconv.FormatInt(int64(number), base))
	return strings.Repeat("0", max(width-len(digits), 0)) + digits
}
