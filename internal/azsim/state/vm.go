package state

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

const (
	powerPrefix  = "PowerState/"
	faultDomains = 3
)

func vmKind() kind {
	return kind{
		etags:   countedETags,
		partial: true,
		fill:    fillVM,
		check:   checkVM,
		answer: func(w *write, change *Change) {
			foreseeDataDisks(w, change)
			change.NoOperation = change.Unchanged || change.Verb == Update && w.cloud.Assume.VMUpdatesNameNoOperation
		},
		landed:  func(c *Cloud, vm *Resource, _ *Content) { c.finishDetaching(vm) },
		removed: (*Cloud).deleteOwned,
		derive:  deriveMachine,
		claims:  nodeClaims,
	}
}

func availabilitySetKind() kind {
	return kind{
		etags:       noETags,
		derived:     map[string][]string{"": {"virtualMachines"}},
		answer:      func(_ *write, change *Change) { change.Synchronous, change.NoOperation = true, true },
		checkDelete: refuseIfUsed("OperationNotAllowed"),
		derive: func(c *Cloud, r *Resource, out doc, _ Form) {
			setRefs(out.Ensure("properties"), "virtualMachines", c.Referrers(r.Key, arm.VMs))
		},
	}
}

func fillVM(w *write) *arm.Error {
	props := w.body.Props()
	if w.old != nil {
		props.Keep(w.old.Props(), "vmId", "timeCreated", "instanceView")
	} else {
		w.cloud.boot(props, w.faultDomain())
	}
	w.fillCustomData(props.Obj("osProfile"))
	fillOSProfile(props.Obj("osProfile"))
	fillSpot(props)
	w.fillOwnedDisks()
	w.fillDataDisks()
	props.Ensure("storageProfile").Default(doc{"dataDisks": []doc{}})
	if disk := props.Obj("storageProfile", "osDisk"); disk != nil {
		disk.Default(doc{"deleteOption": "Detach"})
	}
	return w.fillIdentity()
}

func (w *write) faultDomain() int {
	props := w.body.Props()
	if set := cmp.Or(view.Ref(props, "availabilitySet"), view.Ref(props, "virtualMachineScaleSet")); set != "" && len(w.body.Strs("zones")) == 0 {
		return len(w.cloud.referrers[set]) % faultDomains
	}
	return 0
}

func fillOSProfile(profile doc) {
	if profile != nil {
		profile.Delete("adminPassword", "customData")
		profile.Default(doc{"secrets": []doc{}, "allowExtensionOperations": true, "requireGuestProvisionSignal": true})
	}
}

// boot gives a new machine its identity and a running instance view.
func (c *Cloud) boot(props doc, faultDomain int) {
	props.Merge(doc{"vmId": c.GUID(), "timeCreated": c.timestamp()})
	props.Set("instanceView", doc{
		"computerName": props.Str("osProfile", "computerName"), "platformFaultDomain": faultDomain, "platformUpdateDomain": faultDomain,
		"statuses": []doc{powerStatus("running")},
	})
}

func powerStatus(power string) doc {
	return doc{"code": powerPrefix + power, "level": "Info", "displayStatus": "VM " + power}
}

func invalidParameter(target, format string, args ...any) *arm.Error {
	err := arm.Errorf(http.StatusBadRequest, "InvalidParameter", format, args...)
	err.Target = target
	return err
}

func checkVM(w *write) *arm.Error {
	props := w.body.Props()
	nics := props.Objs("networkProfile", "networkInterfaces")
	if props.Str("hardwareProfile", "vmSize") == "" {
		return invalidParameter("vmSize", "Required parameter 'vmSize' is missing (null).")
	}
	if len(nics) == 0 {
		return invalidParameter("networkProfile", "Virtual machine %s must have at least one network interface.", w.id)
	}
	for _, nic := range nics {
		for _, user := range w.cloud.Referrers(arm.Key(nic.Str("id")), arm.VMs) {
			if user.Owner != w.existing {
				return arm.Guessed("NicInUse", "Network Interface %s is used by existing resource %s.", nic.Str("id"), user.ID)
			}
		}
	}
	if len(w.body.Strs("zones")) > 1 {
		return badParameter("zones", "Virtual machine %s can be in one zone at most.", w.id)
	}
	return firstError(func() *arm.Error { return w.checkProfile(props, w.Body.Props()) }, w.checkVMUpdate, w.checkOwnedDisks, w.checkDataDisks)
}

func (w *write) checkVMUpdate() *arm.Error {
	if w.old == nil || w.Outsider {
		return nil
	}
	was, now := w.old.Props(), w.body.Props()
	if was.Str(customDataField) != now.Str(customDataField) {
		return unchangeable("osProfile.customData")
	}
	return cmp.Or(checkPriorityStays(was, now), checkFixed(was, now,
		"osProfile.computerName", "osProfile.adminUsername", "osProfile.linuxConfiguration.ssh.publicKeys", "storageProfile.imageReference",
		"storageProfile.osDisk.name", "storageProfile.osDisk.createOption", "storageProfile.osDisk.diskSizeGB",
		"storageProfile.osDisk.managedDisk.storageAccountType", "availabilitySet.id"))
}

func deriveMachine(_ *Cloud, r *Resource, out doc, form Form) {
	hideData(out, out.Props(), form)
	if r.State == Creating && form != Dumped && form != Exact {
		osDiskOf(out).Obj("managedDisk").Delete("id")
	}
	switch props := out.Ensure("properties"); form {
	case Plain, WithUserData:
		props.Delete("instanceView")
	case Dumped:
	default:
		state := strings.ToLower(r.State)
		provisioning := doc{"code": "ProvisioningState/" + state, "level": "Info", "displayStatus": "Provisioning " + state}
		provisioning.Default(doc{"time": props["timeCreated"]})
		instanceView := props.Ensure("instanceView")
		instanceView.SetObjs("statuses", append([]doc{provisioning}, instanceView.Objs("statuses")...))
	}
}

// checkComputeBusy refuses what Compute refuses. Otherwise the newer write wins.
func (w *write) checkComputeBusy() *arm.Error {
	c, r := w.cloud, w.existing
	set := c.resources[arm.Root(r.Key)]
	switch {
	case w.Method == http.MethodDelete:
		return nil
	case r.ID.Type == arm.ScaleSetVMs && (r.State == Deleting || set.State == Deleting):
		return notActive(r.ID.Name())
	case r.State == Deleting:
		return arm.Errorf(http.StatusConflict, "OperationNotAllowed", "Operation is not allowed on %s since it is marked for deletion.", r.ID)
	case r.ID.Type == arm.ScaleSetVMs && set.instanceWrites >= c.limits.InstanceWrites:
		err := arm.Errorf(http.StatusConflict, "Conflict", "The request failed due to conflict with a concurrent request.")
		err.CodeGuessed = true
		if c.Assume.InstanceConflictIsThrottle {
			err.Status = http.StatusTooManyRequests
		}
		return err
	}
	return nil
}

const nodeScope = "node"

func nodeClaims(content *Content) []claim {
	return append(principalClaims(content.Doc.Obj("identity")), claim{nodeScope, NodeName(content.Doc)})
}

// NodeName returns the name under which a machine's kubelet registers.
func NodeName(machine doc) string {
	props := machine.Props()
	if machine.Has("instanceId") || props.Has("virtualMachineScaleSet") {
		return strings.ToLower(props.Str("osProfile", "computerName"))
	}
	return strings.ToLower(machine.Str("name"))
}

// Machine returns the VM or instance with a node name, or nil.
func (c *Cloud) Machine(nodeName string) *Resource {
	return c.claims[claim{nodeScope, strings.ToLower(nodeName)}]
}

// MachineOf returns the VM or instance that a NIC is attached to, or nil.
func (c *Cloud) MachineOf(nic *Resource) *Resource {
	if nic.ID.Type == arm.ScaleSetNICs {
		return c.resources[nic.Key[:strings.LastIndex(nic.Key, "/networkinterfaces/")]]
	}
	for _, user := range c.referrers[nic.Key] {
		if user.ID.Type == arm.VMs {
			return user
		}
	}
	return nil
}

// NICsOf returns a machine's NICs, the primary one first.
func (c *Cloud) NICsOf(machine *Resource) []*Resource {
	var nics []*Resource
	add := func(nic *Resource, primary bool) {
		at := len(nics)
		if primary {
			at = 0
		}
		nics = slices.Insert(nics, at, nic)
	}
	if machine.ID.Type == arm.ScaleSetVMs {
		for _, nic := range c.lists[machine.ID.Below(arm.ScaleSetNICs).Key()] {
			add(nic, nic.Accepted.Doc.Props().Bool("primary"))
		}
		return nics
	}
	for _, ref := range machine.Accepted.Doc.Props().Objs("networkProfile", "networkInterfaces") {
		if nic := c.resources[arm.Key(ref.Str("id"))]; nic != nil {
			add(nic, ref.Props().Bool("primary"))
		}
	}
	return nics
}

// Power returns a machine's power state, such as "running", or "" if it has none.
func Power(machine *Resource) string {
	for _, status := range machine.Accepted.Doc.Props().Objs("instanceView", "statuses") {
		if power, ok := strings.CutPrefix(status.Str("code"), powerPrefix); ok {
			return power
		}
	}
	return ""
}

// SetPower sets a machine's power state. "" leaves it with none.
func (c *Cloud) SetPower(machine *Resource, power string) {
	statuses := []doc{}
	if power != "" {
		statuses = append(statuses, powerStatus(power))
	}
	c.amend(machine, func(d doc) { d.Ensure("properties", "instanceView").Set("statuses", statuses) })
	for _, l := range machine.links {
		if disk := c.resources[l.to]; disk != nil && disk.ID.Type == arm.Disks {
			disk.rendered = nil // Its state follows the power.
		}
	}
}
