package state

import (
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// What a VM's properties and a scale set's virtualMachineProfile have in common.

const (
	maxMachineName    = 64
	maxComputerPrefix = 58
	maxOSDiskGiB      = 4095
)

var (
	computerName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]*$`)
	adminName    = regexp.MustCompile(`^[a-zA-Z_][\w.-]{0,31}$`)

	reservedAdmins = strings.Fields("administrator admin user user1 test user2 test1 user3 admin1 a actuser adm admin2 aspnet backup " +
		"console david guest john owner root server sql support support_388945a0 sys test2 test3 user4 user5")
)

func isSpot(profile doc) bool { return oneOf(profile.Str("priority"), "Spot", "Low") }

func fillSpot(profile doc) {
	if isSpot(profile) {
		profile.Default(doc{"evictionPolicy": "Deallocate"})
		profile.Ensure("billingProfile").Default(doc{"maxPrice": -1})
	}
}

// checkProfile validates a filled profile. sent is the request's, which still has its password.
// A test may stage a machine that lacks an image and a login; a client may not.
func (w *write) checkProfile(profile, sent doc) *arm.Error {
	checks := []func() *arm.Error{
		func() *arm.Error { return checkEncodedData("customData", w.body.Props().Str(customDataField)) },
		func() *arm.Error { return checkEncodedData("userData", profile.Str("userData")) },
		func() *arm.Error { return checkSpot(profile) },
		func() *arm.Error { return checkOSDisk(profile.Obj("storageProfile", "osDisk")) },
		func() *arm.Error { return checkKeys(profile.Obj("osProfile")) },
	}
	if attaches := oneOf(profile.Str("storageProfile", "osDisk", "createOption"), "Attach"); w.old == nil && !w.Outsider && !attaches {
		checks = append(checks, w.checkMachineName,
			func() *arm.Error { return checkImage(profile.Obj("storageProfile", "imageReference")) },
			func() *arm.Error { return w.checkLogin(sent.Obj("osProfile")) })
	}
	return firstError(checks...)
}

func (w *write) checkMachineName() *arm.Error {
	if name := w.id.Name(); len(name) > maxMachineName || !networkName.MatchString(name) {
		return badParameter("name", "The name '%s' is invalid. It can have up to %d letters, digits, '_', '.' and '-', must begin with a letter or digit, and cannot end in '.' or '-'.", name, maxMachineName)
	}
	return nil
}

func checkImage(image doc) *arm.Error {
	named := 0
	for _, field := range []string{"publisher", "offer", "sku", "version"} {
		if image.Str(field) != "" {
			named++
		}
	}
	byID := image.Has("id") || image.Has("sharedGalleryImageId") || image.Has("communityGalleryImageId")
	if byID && named == 0 || !byID && named == 4 {
		return nil
	}
	return badParameter("imageReference", "An image needs either an ID, or a publisher, offer, sku and version.")
}

func (w *write) checkLogin(profile doc) *arm.Error {
	field, longest := "computerName", maxMachineName
	if w.id.Type == arm.ScaleSets {
		field, longest = "computerNamePrefix", maxComputerPrefix
	}
	name, admin := profile.Str(field), profile.Str("adminUsername")
	keysOnly := profile.Bool("linuxConfiguration", "disablePasswordAuthentication")
	switch {
	case len(name) > longest || !computerName.MatchString(name):
		return badParameter(field, "The %s '%s' is invalid. It needs 1 to %d letters, digits, '.' and '-'.", field, name, longest)
	case !adminName.MatchString(admin) || oneOf(admin, reservedAdmins...):
		return badParameter("adminUsername", "The admin user name '%s' is not allowed.", admin)
	case keysOnly && len(profile.Objs("linuxConfiguration", "ssh", "publicKeys")) == 0:
		return badParameter("linuxConfiguration", "Password authentication is disabled, so an SSH key is needed.")
	case !keysOnly && profile.Str("adminPassword") == "":
		return badParameter("adminPassword", "Required parameter 'adminPassword' is missing (null). Set it, or disablePasswordAuthentication.")
	}
	return nil
}

func checkKeys(profile doc) *arm.Error {
	const target = "linuxConfiguration.ssh.publicKeys"
	path := "/home/" + profile.Str("adminUsername") + "/.ssh/authorized_keys"
	for _, entry := range profile.Objs("linuxConfiguration", "ssh", "publicKeys") {
		key, _, _, rest, err := ssh.ParseAuthorizedKey([]byte(entry.Str("keyData")))
		if err != nil || len(rest) > 0 || !oneOf(key.Type(), ssh.KeyAlgoRSA, ssh.KeyAlgoED25519) {
			return badParameter(target+".keyData", "The value of parameter %s.keyData is invalid. It must be one RSA or Ed25519 key.", target)
		}
		if entry.Str("path") != path {
			return badParameter(target+".path", "The destination path for SSH public keys is limited to %s.", path)
		}
	}
	return nil
}

func checkSpot(profile doc) *arm.Error {
	price, _ := profile.Obj("billingProfile")["maxPrice"].(float64)
	switch {
	case !isSpot(profile) && !oneOf(profile.Str("priority"), "", "Regular"):
		return badParameter("priority", "The priority must be Regular or Spot.")
	case !isSpot(profile) && (profile.Has("evictionPolicy") || profile.Has("billingProfile")):
		return badParameter("priority", "Only a spot machine takes an eviction policy or a billing profile.")
	case isSpot(profile) && !oneOf(profile.Str("evictionPolicy"), "Deallocate", "Delete"):
		return badParameter("evictionPolicy", "The eviction policy must be Deallocate or Delete.")
	case isSpot(profile) && price != -1 && price <= 0:
		return badParameter("billingProfile.maxPrice", "The highest price must be -1 or above zero.")
	}
	return nil
}

func checkOSDisk(disk doc) *arm.Error {
	switch sku := skuNamed(disk.Str("managedDisk", "storageAccountType")); {
	case disk.Has("managedDisk", "storageAccountType") && (sku.maxGiB == 0 || sku.tunable()):
		return badParameter("osDisk.managedDisk.storageAccountType", "'%s' is not a SKU of OS disks.", disk.Str("managedDisk", "storageAccountType"))
	case disk.Has("diskSizeGB") && (disk.Int("diskSizeGB") < 1 || disk.Int("diskSizeGB") > maxOSDiskGiB):
		return badParameter("osDisk.diskSizeGB", "An OS disk has 1 to %d GiB.", maxOSDiskGiB)
	case !oneOf(disk.Str("deleteOption"), "", "Delete", "Detach"):
		return badParameter("osDisk.deleteOption", "The deleteOption of an OS disk must be Delete or Detach.")
	}
	return nil
}

// checkNewDisk validates an entry that asks for an empty managed disk.
func checkNewDisk(d dataDisk) *arm.Error {
	name := d.entry.Str("managedDisk", "storageAccountType")
	switch sku, size := skuNamed(name), d.entry.Int("diskSizeGB"); {
	case name != "" && sku.maxGiB == 0:
		return badParameter("dataDisk.managedDisk.storageAccountType", "'%s' is not a SKU of disks.", name)
	case size < 1 || size > max(sku.maxGiB, standardDisk.maxGiB):
		return badParameter("dataDisk.diskSizeGB", "The empty data disk at LUN %d needs a valid diskSizeGB, not %d.", d.LUN, size)
	}
	return nil
}

// checkFixed refuses to change what the dotted paths name. Letter case is no change to a string.
func checkFixed(was, now doc, paths ...string) *arm.Error {
	for _, path := range paths {
		keys := strings.Split(path, ".")
		parents, last := keys[:len(keys)-1], keys[len(keys)-1]
		before, after := doc{}, doc{}
		before.Keep(was.Obj(parents...), last)
		after.Keep(now.Obj(parents...), last)
		if !before.Equal(after) && (before.Str(last) == "" || !oneOf(before.Str(last), after.Str(last))) {
			return unchangeable(path)
		}
	}
	return nil
}

func checkPriorityStays(was, now doc) *arm.Error {
	if isSpot(was) != isSpot(now) {
		return unchangeable("priority")
	}
	return nil
}
