package state

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// DataDisk is a disk in a machine's list. It has an ID if it is managed, and a URI if it is a blob.
type DataDisk struct {
	Name, ID, URI string
	LUN           int
}

// dataDisk is an entry of storageProfile.dataDisks.
type dataDisk struct {
	DataDisk
	entry doc
}

// key is what makes two entries the same disk. One that came with the machine may have only its LUN.
func (d dataDisk) key() string { return arm.Key(cmp.Or(d.ID, d.URI, d.Name, strconv.Itoa(d.LUN))) }

func (d dataDisk) detaching() bool { return d.entry.Bool("toBeDetached") }

func (d dataDisk) caching() string { return cmp.Or(d.entry.Str("caching"), "None") }

type dataDisks []dataDisk

func dataDisksOf(machine doc) dataDisks {
	var disks dataDisks
	for _, entry := range machine.Props().Objs("storageProfile", "dataDisks") {
		disks = append(disks, dataDisk{DataDisk{entry.Str("name"), entry.Str("managedDisk", "id"), entry.Str("vhd", "uri"), entry.Int("lun")}, entry})
	}
	return disks
}

func landedDisks(machine *Resource) dataDisks {
	if machine == nil || machine.Landed == nil {
		return nil
	}
	return dataDisksOf(machine.Landed.Doc)
}

func (disks dataDisks) find(wanted dataDisk) (dataDisk, bool) {
	key := wanted.key()
	for _, d := range disks {
		if d.key() == key {
			return d, true
		}
	}
	return dataDisk{}, false
}

func (disks dataDisks) has(wanted dataDisk) bool {
	_, found := disks.find(wanted)
	return found
}

// storeIn makes these the list of a machine.
func (disks dataDisks) storeIn(machine doc) {
	entries := make([]doc, len(disks))
	for i, d := range disks {
		entries[i] = d.entry
	}
	machine.Ensure("properties", "storageProfile").SetObjs("dataDisks", entries)
}

// DataDisks returns the disks whose attach has landed on a machine, in order of LUN.
func DataDisks(machine *Resource) []DataDisk {
	var disks []DataDisk
	for _, d := range landedDisks(machine) {
		disks = append(disks, d.DataDisk)
	}
	slices.SortFunc(disks, func(a, b DataDisk) int { return a.LUN - b.LUN })
	return disks
}

func (w *write) listsDataDisks() bool { return w.Body.Props().Has("storageProfile", "dataDisks") }

// heldDisks returns what the machine has or is to have, as last accepted and then as landed.
func (w *write) heldDisks() dataDisks { return append(dataDisksOf(w.old), landedDisks(w.existing)...) }

func (w *write) fillDataDisks() {
	if !w.listsDataDisks() {
		if w.old.Props().Has("storageProfile", "dataDisks") { // A null is an omission too.
			dataDisksOf(w.old.Clone()).storeIn(w.body)
		}
		return
	}
	held := w.heldDisks()
	// Detaching what has gone already must not take hold of it again.
	disks := slices.DeleteFunc(dataDisksOf(w.body), func(d dataDisk) bool { return d.detaching() && !held.has(d) })
	for _, d := range disks {
		d.entry.Default(doc{"caching": "None", "deleteOption": "Detach", "toBeDetached": false})
		if disk := w.cloud.managedDisk(d); disk != nil && !w.makes(d) {
			d.entry.Default(doc{"name": disk.ID.Name()})
			d.entry.Keep(disk.Accepted.Doc.Props(), "diskSizeGB")
			d.entry.Obj("managedDisk")["storageAccountType"] = disk.Accepted.Doc.Str("sku", "name")
		}
	}
	disks.storeIn(w.body)
}

// managedDisk returns the disk that an entry names, or nil.
func (c *Cloud) managedDisk(d dataDisk) *Resource {
	if disk := c.resources[arm.Key(d.ID)]; disk != nil && disk.ID.Type == arm.Disks {
		return disk
	}
	return nil
}

// SetBlobTrouble makes attaching a blob fail with an error code. "" ends that.
func (c *Cloud) SetBlobTrouble(uri, code string) { c.blobTrouble[arm.Key(uri)] = code }

// foreseeDataDisks notes what the list will do to a write. Compute opens a blob only after it has answered.
func foreseeDataDisks(w *write, change *Change) {
	landed := landedDisks(w.existing)
	for _, d := range dataDisksOf(w.body) {
		switch {
		case d.detaching():
			change.Unchanged = false
		case d.URI != "" && !landed.has(d) && change.Failure == nil:
			if code := w.troubleWith(d); code != "" {
				change.Failure = arm.Errorf(http.StatusConflict, code, "Failed to attach disk '%s' using blob with URI %s.", d.Name, d.URI)
			}
		}
	}
}

func (w *write) troubleWith(blob dataDisk) (code string) {
	if code := w.cloud.blobTrouble[arm.Key(blob.URI)]; code != "" {
		return code
	}
	for _, machine := range slices.Concat(w.cloud.OfType(arm.VMs), w.cloud.OfType(arm.ScaleSetVMs)) {
		if machine != w.existing && (landedDisks(machine).has(blob) || machine.running != nil && dataDisksOf(machine.Accepted.Doc).has(blob)) {
			return "AcquireDiskLeaseFailed"
		}
	}
	return ""
}

// finishDetaching drops the entries marked toBeDetached from a machine whose write has landed.
func (c *Cloud) finishDetaching(machine *Resource) {
	if slices.ContainsFunc(landedDisks(machine), dataDisk.detaching) {
		c.amend(machine, func(d doc) { slices.DeleteFunc(dataDisksOf(d), dataDisk.detaching).storeIn(d) })
	}
}
