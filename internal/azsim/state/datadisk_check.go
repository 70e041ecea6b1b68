package state

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

const (
	maxLUN          = 63
	uncachedFromGiB = 4096
)

func (w *write) checkDataDisks() *arm.Error {
	if !w.listsDataDisks() {
		return w.checkDiskCount()
	}
	disks, held := dataDisksOf(w.body), w.heldDisks()
	for i, d := range disks {
		if err := checkEntry(d, disks[:i]); err != nil {
			return err
		}
		if err := w.checkAgainstHeld(d, held); err != nil {
			return err
		}
		if d.ID != "" && !d.detaching() && !w.makes(d) {
			if err := w.checkManaged(d, held); err != nil {
				return err
			}
		}
	}
	return w.checkDiskCount()
}

// checkEntry validates an entry on its own, and against those before it.
func checkEntry(d dataDisk, earlier dataDisks) *arm.Error {
	option := d.entry.Str("createOption")
	id, idErr := arm.Parse(d.ID)
	uri, uriErr := url.Parse(d.URI)
	switch {
	case !d.entry.Has("lun") || d.LUN < 0 || d.LUN > maxLUN:
		return badParameter("dataDisk.lun", "Data disk '%s' needs a LUN between 0 and %d.", d.Name, maxLUN)
	case slices.ContainsFunc(earlier, func(other dataDisk) bool { return other.LUN == d.LUN }):
		return badParameter("dataDisk.lun", "A disk at LUN %d already exists, so '%s' cannot have it.", d.LUN, d.Name)
	case earlier.has(d):
		return badParameter("dataDisks", "Disk '%s' is listed twice.", d.Name)
	case !oneOf(option, "Attach", "Empty", "FromImage"):
		return badParameter("dataDisk.createOption", "The createOption of data disk '%s' must be Attach, Empty or FromImage.", d.Name)
	case d.ID != "" && d.URI != "", oneOf(option, "Attach") && d.ID == "" && d.URI == "":
		return badParameter("dataDisk.managedDisk", "Data disk '%s' needs either managedDisk.id or vhd.uri.", d.Name)
	case d.ID != "" && (idErr != nil || id.Type != arm.Disks || id.IsList()):
		return badParameter("dataDisk.managedDisk.id", "'%s' is not the ID of a disk.", d.ID)
	case d.URI != "" && (uriErr != nil || uri.Host == "" || d.Name == ""):
		return badParameter("dataDisk.vhd.uri", "The disk at '%s' needs a name and the URL of a blob.", d.URI)
	case !oneOf(d.caching(), "None", "ReadOnly", "ReadWrite"):
		return badParameter("dataDisk.caching", "The caching of data disk '%s' must be None, ReadOnly or ReadWrite.", d.Name)
	case d.entry.Has("detachOption") && (!oneOf(d.entry.Str("detachOption"), "ForceDetach") || !d.detaching() || d.URI != ""):
		return badParameter("dataDisk.detachOption", "The detachOption of '%s' can only be ForceDetach, on a managed disk with toBeDetached set.", d.Name)
	case oneOf(option, "Empty") && d.URI == "" && d.entry.Has("managedDisk"):
		return checkNewDisk(d)
	}
	return nil
}

func (w *write) checkAgainstHeld(d dataDisk, held dataDisks) *arm.Error {
	was, isHeld := held.find(d)
	if !isHeld {
		return nil
	}
	leaving := was.detaching() || !dataDisksOf(w.old).has(d)
	switch {
	case leaving && !d.detaching() && !w.cloud.Assume.DetachingDisksCanReturn:
		return arm.Guessed("AttachDiskWhileBeingDetached",
			"Cannot attach data disk '%s' to VM '%s' because the disk is currently being detached or the last detach operation failed. Please wait until the disk is completely detached and then try again or delete/detach the disk explicitly again.",
			d.Name, w.body.Str("name")).WithStatus(http.StatusConflict)
	case was.LUN != d.LUN:
		err := unchangeable("dataDisk.lun")
		err.Message += " Disk '" + d.Name + "' must be detached first."
		return err
	}
	return nil
}

func (w *write) checkManaged(d dataDisk, held dataDisks) *arm.Error {
	disk := w.cloud.managedDisk(d)
	if disk == nil {
		return diskNotFound(d.ID)
	}
	if err := w.checkLinkedRight(string(arm.Disks)+"/write", disk.ID); err != nil {
		return err
	}
	was, isHeld := held.find(d)
	if !isHeld {
		if err := w.checkAttach(d, disk); err != nil {
			return err
		}
	}
	body := disk.Accepted.Doc
	switch {
	case oneOf(d.caching(), "None"), isHeld && oneOf(d.caching(), was.caching()):
	case body.Props().Int("diskSizeGB") >= uncachedFromGiB:
		return badParameter("dataDisk.caching", "Only the caching type None is supported for disk %s, since it has %d GiB or more.", d.ID, uncachedFromGiB)
	case skuOf(body).tunable():
		return badParameter("dataDisk.caching", "Only the caching type None is supported for disk %s, of SKU %s.", d.ID, body.Str("sku", "name"))
	case maxShares(body) > 1:
		return badParameter("dataDisk.caching", "Only the caching type None is supported for shared disk %s.", d.ID)
	}
	return nil
}

// checkAttach refuses a disk that this machine cannot take up.
func (w *write) checkAttach(d dataDisk, disk *Resource) *arm.Error {
	if err := w.checkUsable(d.ID, disk); err != nil {
		return err
	}
	body, holders := disk.Accepted.Doc, w.cloud.holders(disk)
	fitsAnyZone := zoneRedundant(body) || len(body.Strs("zones")) == 0 && w.cloud.Assume.RegionalDisksFitZonalMachines
	switch {
	case !oneOf(d.entry.Str("createOption"), "Attach"):
		return badParameter("dataDisk.createOption", "Disk %s exists already, so its createOption must be Attach.", d.ID)
	case len(holders) >= maxShares(body):
		return notAllowed("Disk %s cannot be attached, as it is already attached to VM %s and its maxShares is %d.", d.ID, holderID(holders[0]), maxShares(body))
	case !fitsAnyZone && !sameZones(body, w.body):
		return arm.Guessed("BadRequest", "Disk %s cannot be attached to the VM because it is not in the same zone as the VM. VM zone: '%s'. Disk zone: '%s'.",
			d.ID, strings.Join(w.body.Strs("zones"), ","), strings.Join(body.Strs("zones"), ","))
	}
	return nil
}

// checkDiskCount lets a machine that was staged with too many disks keep or lose them, but gain none.
func (w *write) checkDiskCount() *arm.Error {
	sizeOf := func(machine doc) string { return machine.Props().Str("hardwareProfile", "vmSize") }
	disks, old := dataDisksOf(w.body), dataDisksOf(w.old)
	if w.cloud.Assume.DetachingDisksLeaveRoom {
		disks = slices.DeleteFunc(disks, dataDisk.detaching)
	}
	gains := slices.ContainsFunc(disks, func(d dataDisk) bool { return !d.detaching() && !old.has(d) })
	if !gains && sizeOf(w.body) == sizeOf(w.old) {
		return nil
	}
	for _, size := range VMSizes() {
		if oneOf(sizeOf(w.body), size.Name) && len(disks) > size.DataDisks {
			err := arm.Errorf(http.StatusConflict, "OperationNotAllowed", "The maximum number of data disks allowed to be attached to a VM of this size is %d.", size.DataDisks)
			err.Target = "dataDisks"
			return err
		}
	}
	return nil
}
