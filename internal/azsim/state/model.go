package state

import (
	"net/http"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// A scale set's model, and how its changes reach instances.

// outdatedField marks an instance that is behind its model in more than the network. Only a dump shows it.
const outdatedField = "simulatedOutdated"

func profileOf(set doc) doc { return set.Props().Obj("virtualMachineProfile") }

// machineModel is all of a model that shapes an instance, but for the network.
func machineModel(set doc) doc {
	model := profileOf(set).Clone()
	model.Delete("networkProfile", "timeCreated")
	model.Merge(doc{"size": set.Str("sku", "name"), "customData": set.Props().Str(customDataField)})
	return model
}

func (w *write) checkModel() *arm.Error {
	profile := profileOf(w.body)
	if profile == nil {
		return nil
	}
	switch {
	case w.old != nil || w.Outsider:
	case w.body.Str("sku", "name") == "":
		return badParameter("sku.name", "Required parameter 'sku.name' is missing (null).")
	case !isFlexible(w.body) && !oneOf(w.body.Props().Str("upgradePolicy", "mode"), "Manual", "Automatic", "Rolling"):
		return badParameter("upgradePolicy", "Required parameter 'upgradePolicy' is missing (null).")
	}
	return firstError(w.checkModelDisks, func() *arm.Error { return w.checkProfile(profile, profileOf(w.Body)) }, w.checkModelUpdate)
}

func (w *write) checkModelDisks() *arm.Error {
	machine, uniform := doc{"properties": profileOf(w.body)}, !isFlexible(w.body)
	if disk := osDiskOf(machine); uniform && (disk.Has("name") && !disk.Has("vhdContainers") || disk.Has("deleteOption")) {
		return badParameter("osDisk", "The managed OS disk of a uniform scale set takes neither a name nor a deleteOption.")
	}
	disks := dataDisksOf(machine)
	for i, d := range disks {
		err, option := checkEntry(d, disks[:i]), d.entry.Str("createOption")
		switch {
		case err != nil:
		case oneOf(option, "Attach"):
			err = badParameter("dataDisk.createOption", "The data disks of a scale set's model must be Empty or FromImage.")
		case uniform && d.entry.Has("deleteOption"):
			err = badParameter("dataDisk.deleteOption", "The data disks of a uniform scale set take no deleteOption.")
		case oneOf(option, "Empty"):
			err = checkNewDisk(d)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *write) checkModelUpdate() *arm.Error {
	was, now := profileOf(w.old), profileOf(w.body)
	if was == nil {
		return nil
	}
	fixed := []string{"osProfile.computerNamePrefix", "osProfile.adminUsername", "storageProfile.osDisk.managedDisk.storageAccountType"}
	if was.Has("storageProfile", "imageReference") {
		fixed = append(fixed, "storageProfile.imageReference.publisher", "storageProfile.imageReference.offer")
	}
	return firstError(func() *arm.Error { return checkPriorityStays(was, now) }, func() *arm.Error { return checkFixed(was, now, fixed...) })
}

// rollOutModel passes a changed model on, unless upgrades are manual. Custom data reaches only new instances either way.
func (c *Cloud) rollOutModel(set *Resource, before doc) {
	now := set.Landed.Doc
	newNetwork, newMachine := !modelNetwork(before).Equal(modelNetwork(now)), !machineModel(before).Equal(machineModel(now))
	newTags := !before.Obj("tags").Equal(now.Obj("tags")) && !c.Assume.InstancesKeepTheirTags
	if !newNetwork && !newMachine && !newTags {
		return
	}
	automatic := oneOf(now.Props().Str("upgradePolicy", "mode"), "Automatic", "Rolling")
	network := templatesOf(modelNetwork(now))
	for _, instance := range c.Instances(set) {
		c.amend(instance, func(d doc) {
			props := d.Ensure("properties")
			if newTags {
				d.Keep(now, "tags")
			}
			if automatic {
				upgrade(d, now)
			} else if newMachine {
				props[outdatedField] = true
			}
			props["latestModelApplied"] = network.Equal(instanceNetwork(d)) && !props.Bool(outdatedField)
		})
		if automatic {
			c.renewETag(instance)
			c.syncNICs(instance)
		}
	}
}

func upgrade(instance, set doc) {
	props := instance.Props()
	props.Delete(outdatedField)
	props.Set("networkProfileConfiguration", templatesOf(modelNetwork(set)))
	props.Keep(profileOf(set), "userData")
	props.Ensure("storageProfile").Keep(profileOf(set).Obj("storageProfile"), "imageReference")
	if size := set.Str("sku", "name"); size != "" {
		instance.Ensure("sku")["name"], props.Ensure("hardwareProfile")["vmSize"] = size, size
	}
}

// emptiestZone is the zone for a new instance. Equally full ones take turns.
func emptiestZone(zones []string, counts map[string]int, number int) string {
	turn := number % len(zones)
	return slices.MinFunc(slices.Concat(zones[turn:], zones[:turn]), func(a, b string) int { return counts[a] - counts[b] })
}

// acceptInstanceDeletes starts the POST that deletes some of a scale set's instances.
func (w *write) acceptInstanceDeletes() (*Change, *arm.Error) {
	c, set := w.cloud, w.existing
	if set == nil {
		return nil, notFound(w.id)
	}
	change := &Change{ID: w.ID, Verb: DeleteInstances, Location: set.Accepted.Doc.Str("location"), resource: set}
	for _, number := range w.Body.Strs("instanceIds") {
		instance := c.resources[set.ID.Below(arm.ScaleSetVMs, number).Key()]
		if instance == nil {
			return nil, notActive(number)
		}
		change.instances = append(change.instances, instance)
	}
	if len(change.instances) == 0 {
		return nil, badParameter("instanceIds", "Required parameter 'instanceIds' is missing (null).")
	}
	for _, instance := range change.instances {
		instance.setState(Deleting)
	}
	return change, nil
}

func notActive(instanceID string) *arm.Error {
	err := arm.Errorf(http.StatusBadRequest, "InstanceIdsListInstanceIdNotActiveVM", "The provided instanceId %s is not an active Virtual Machine Scale Set VM instanceId.", instanceID)
	err.Target = "instanceIds"
	return err
}
