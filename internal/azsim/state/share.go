package state

import (
	"net/http"
	"regexp"
	"slices"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

// Quotas, in GiB.
const (
	standardQuota     = 5120
	largeQuota        = 102_400 // also all that a premium account can provision
	leastPremiumQuota = 100
)

const fileService = "default"

var shareName = regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`)

func shareKind() kind {
	return kind{
		etags:   hexETags,
		partial: true,
		derived: map[string][]string{"": {"leaseStatus", "leaseState"}},
		fill:    fillShare,
		check:   checkShare,
		answer: func(w *write, change *Change) {
			receipt := doc{"properties": w.Body.Props()}
			receipt.Keep(w.body, "id", "name", "type")
			change.Synchronous, change.NoOperation, change.Receipt = true, true, receipt.JSON()
		},
		derive: func(_ *Cloud, _ *Resource, out doc, form Form) {
			props := out.Ensure("properties")
			props.Merge(doc{"leaseStatus": "unlocked", "leaseState": "available"})
			if form != Plain {
				return
			}
			props.Default(doc{"signedIdentifiers": []doc{}})
			if props.Str("enabledProtocols") == "SMB" {
				props.Delete("enabledProtocols") // Only a list names the default.
			}
		},
	}
}

// ShareID returns the ID of an account's share.
func ShareID(account *Resource, name string) arm.ID {
	return account.ID.Below(arm.FileShares, fileService, name)
}

func (c *Cloud) sharesOf(account *Resource) []*Resource {
	return c.lists[account.ID.Below(arm.FileShares, fileService).Key()]
}

// ShareNotFound is the answer for a missing share.
func ShareNotFound() *arm.Error {
	return arm.Errorf(http.StatusNotFound, "ShareNotFound", "The specified share does not exist.")
}

// ShareBeingDeleted is the answer for a share whose name is not free yet.
func ShareBeingDeleted() *arm.Error {
	return arm.Errorf(http.StatusConflict, "ShareBeingDeleted", "The specified share is being deleted. Try operation later.")
}

// CheckSharePath refuses a share, or a list of them, whose account cannot have any.
func (c *Cloud) CheckSharePath(id arm.ID) *arm.Error {
	if c.resources[id.Ancestor(1).Key()] == nil || len(id.Names) < 2 || !oneOf(id.Names[1], fileService) {
		return parentNotFound(id)
	}
	account, err := c.ProvisionedAccount(id.Ancestor(1))
	if err == nil && !c.Lenient && !slices.Contains(servicesOf(account.Accepted.Doc), "file") {
		err = arm.Guessed("FeatureNotSupportedForAccount", "File is not supported for the account. Premium shares need an account of kind FileStorage.")
	}
	return err
}

func (w *write) account() *Resource { return w.cloud.resources[w.id.Ancestor(1).Key()] }

func quotaRange(account doc) (least, most int) {
	switch {
	case isPremium(account):
		return leastPremiumQuota, largeQuota
	case oneOf(account.Props().Str("largeFileSharesState"), "Enabled"):
		return 1, largeQuota
	}
	return 1, standardQuota
}

func fillShare(w *write) *arm.Error {
	props, account, now := w.body.Props(), w.account().Accepted.Doc, w.cloud.timestamp()
	_, most := quotaRange(account)
	tier := "TransactionOptimized"
	if isPremium(account) {
		tier = "Premium"
	}
	props.Keep(w.old.Props(), "accessTierChangeTime", "lastModifiedTime")
	props.Default(w.old.Props()) // A null changes nothing.
	props.Default(doc{"shareQuota": most, "accessTier": tier, "enabledProtocols": "SMB"})
	if props.Str("accessTier") != w.old.Props().Str("accessTier") {
		props["accessTierChangeTime"] = now
	}
	if !w.body.Equal(w.old) {
		props["lastModifiedTime"] = now
	}
	return nil
}

func checkShare(w *write) *arm.Error {
	name, quota, account := w.ID.Name(), w.body.Props().Int("shareQuota"), w.account()
	if len(name) < 3 || len(name) > 63 || !shareName.MatchString(name) {
		return arm.Guessed("InvalidResourceName", "The share name '%s' is invalid. It must have 3 to 63 lower-case letters, digits and hyphens, with each hyphen between two of the others.", name)
	}
	if least, most := quotaRange(account.Accepted.Doc); quota < least || quota > most {
		return arm.Guessed("InvalidHeaderValue", "The value for one of the HTTP headers is not in the correct format: x-ms-share-quota must be between %d and %d.", least, most)
	}
	if !isPremium(account.Accepted.Doc) {
		return nil
	}
	for _, other := range w.cloud.sharesOf(account) {
		if other != w.existing {
			quota += other.Accepted.Doc.Props().Int("shareQuota")
		}
	}
	if quota > largeQuota {
		return arm.Errorf(http.StatusConflict, "TotalSharesProvisionedCapacityExceedsAccountLimit", "The total provisioned capacity of the shares cannot exceed the account maximum size limit.")
	}
	return nil
}
