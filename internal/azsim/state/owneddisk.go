package state

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// The disks that Compute makes for a VM. Those of a scale set's instances are only entries, as are a staged VM's.

func osDiskOf(machine doc) doc { return machine.Props().Obj("storageProfile", "osDisk") }

// fillOwnedDisks names the disks that a client's write asks for, and notes those that do not exist yet.
func (w *write) fillOwnedDisks() {
	if w.Outsider {
		return
	}
	unique := strings.ReplaceAll(w.body.Props().Str("vmId"), "-", "")
	if disk := osDiskOf(w.body); w.old == nil && oneOf(disk.Str("createOption"), "FromImage") && !disk.Has("vhd") {
		disk.Default(doc{"osType": "Linux", "caching": "ReadWrite", "diskSizeGB": 30})
		if image := w.body.Props().Obj("storageProfile", "imageReference"); strings.Contains(image.Str("publisher"), "Windows") {
			disk.Merge(doc{"osType": "Windows", "diskSizeGB": cmp.Or(osDiskOf(w.Body).Int("diskSizeGB"), 127)})
		}
		w.planDisk(disk, fmt.Sprintf("%.37s_OsDisk_1_%s", w.id.Name(), unique))
	}
	if !w.listsDataDisks() {
		return
	}
	held := dataDisksOf(w.old)
	for _, d := range dataDisksOf(w.body) {
		if !oneOf(d.entry.Str("createOption"), "Empty") || d.ID != "" || d.URI != "" {
			continue
		}
		// Sending the same body again asks for no second disk.
		if at := slices.IndexFunc(held, func(was dataDisk) bool { return was.LUN == d.LUN && oneOf(d.Name, "", was.Name) }); at >= 0 {
			d.entry.Keep(held[at].entry, "name", "managedDisk")
		} else {
			w.planDisk(d.entry, fmt.Sprintf("%.37s_disk%d_%s", w.id.Name(), d.LUN+2, unique))
		}
	}
}

func (w *write) planDisk(entry doc, name string) {
	entry.Default(doc{"name": name})
	entry.Ensure("managedDisk").Default(doc{"storageAccountType": "Standard_LRS"})
	entry.Obj("managedDisk")["id"] = w.diskID(entry).String()
	w.newDisks = append(w.newDisks, entry)
}

func (w *write) diskID(entry doc) arm.ID {
	return w.id.ResourceGroup().Below(arm.Disks, entry.Str("name"))
}

func (w *write) makes(d dataDisk) bool {
	return slices.ContainsFunc(w.newDisks, func(entry doc) bool { return entry.Str("managedDisk", "id") == d.ID })
}

func (w *write) checkOwnedDisks() *arm.Error {
	seen := map[string]bool{}
	for _, entry := range w.newDisks {
		id := w.diskID(entry)
		switch {
		case len(id.Name()) > maxNameLength, !networkName.MatchString(id.Name()):
			return badParameter("disk.name", "The disk name '%s' is invalid.", id.Name())
		case w.cloud.resources[id.Key()] != nil || seen[id.Key()]:
			return arm.Errorf(http.StatusConflict, "ConflictingUserInput", "Disk %s already exists in resource group %s. Only CreateOption.Attach is supported.", id.Name(), id.Group)
		}
		seen[id.Key()] = true
	}
	return nil
}

// makeOwnedDisks runs once a write is accepted, so one that fails leaves its disks behind.
func (w *write) makeOwnedDisks() {
	for _, entry := range w.newDisks {
		id, sku, size := w.diskID(entry), entry.Str("managedDisk", "storageAccountType"), entry.Int("diskSizeGB")
		iops, mbps := skuNamed(sku).performance(size)
		disk := doc{
			"id": id.String(), "name": id.Name(), "type": string(id.Type), "sku": doc{"name": sku, "tier": tierOf(sku)},
			"properties": doc{
				"creationData": doc{"createOption": entry.Str("createOption")}, "diskSizeGB": size, "diskSizeBytes": float64(size) * bytesPerGiB,
				iopsField: iops, mbpsField: mbps, "timeCreated": w.cloud.timestamp(), "uniqueId": w.cloud.GUID(),
			},
		}.Clone()
		disk.Keep(w.body, "location", "tags")
		disk.Props().Keep(entry, "osType")
		if !zoneRedundant(disk) {
			disk.Keep(w.body, "zones")
		}
		w.cloud.store(id, disk)
	}
}

// deleteOwned deletes the disks and NICs that were set to go with a machine. The others are merely freed.
func (c *Cloud) deleteOwned(machine *Resource) {
	goes := func(entry doc) bool { return oneOf(entry.Str("deleteOption"), "Delete") }
	body := cmp.Or(machine.Landed, machine.Accepted).Doc
	for _, entry := range append(body.Props().Objs("storageProfile", "dataDisks"), osDiskOf(body)) {
		if disk := c.managedDisk(dataDisk{DataDisk: DataDisk{ID: entry.Str("managedDisk", "id")}}); disk != nil && goes(entry) && len(c.holders(disk)) == 1 {
			c.remove(disk)
		}
	}
	for _, ref := range body.Props().Objs("networkProfile", "networkInterfaces") {
		if nic := c.resources[arm.Key(ref.Str("id"))]; nic != nil && nic.ID.Type == arm.NICs && goes(ref.Props()) {
			c.remove(nic)
		}
	}
}
