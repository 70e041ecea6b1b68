package state

import (
	"crypto/sha512"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

const accountScope = "storage account"

var (
	accountName = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	accountSKUs = []string{"Standard_LRS", "Standard_ZRS", "Standard_GRS", "Standard_RAGRS", "Standard_GZRS", "Standard_RAGZRS", "Premium_LRS", "Premium_ZRS"}
	// pairedRegions are where geo-redundant accounts keep their second copy.
	pairedRegions = map[string]string{"eastus": "westus", "westus": "eastus", "eastus2": "centralus", "westus2": "westcentralus", "westeurope": "northeurope"}
)

func accountKind() kind {
	return kind{
		etags:   noETags,
		partial: true,
		fill:    fillAccount,
		check:   checkAccount,
		answer: func(_ *write, change *Change) {
			change.Synchronous, change.NoOperation = change.Verb == Update, change.Verb == Update
		},
		removed: (*Cloud).removeWithin,
		claims:  func(content *Content) []claim { return []claim{{accountScope, arm.Key(content.Doc.Str("name"))}} },
	}
}

// Account returns the storage account with a name, in any subscription, or nil.
func (c *Cloud) Account(name string) *Resource { return c.claims[claim{accountScope, arm.Key(name)}] }

// AccountKeys returns an account's two keys. They are in no document, so nothing that shows state can leak them.
func (c *Cloud) AccountKeys(account *Resource) [][]byte {
	var keys [][]byte
	for i := range 2 {
		key := sha512.Sum512(fmt.Appendln(nil, c.seed, account.Key, account.serial, i))
		keys = append(keys, key[:])
	}
	return keys
}

// ProvisionedAccount returns a storage account, unless it is missing or unfinished.
func (c *Cloud) ProvisionedAccount(id arm.ID) (*Resource, *arm.Error) {
	account, _, err := c.find(id)
	if err == nil && (account.Landed == nil || account.State == Creating) {
		err = arm.Errorf(http.StatusConflict, "StorageAccountIsNotProvisioned", "The storage account provisioning state must be 'Succeeded' before executing the operation.")
	}
	return account, err
}

func isPremium(account doc) bool { return tierOf(account.Str("sku", "name")) == "Premium" }

// servicesOf names the endpoints that an account has.
func servicesOf(account doc) []string {
	switch kind := account.Str("kind"); {
	case oneOf(kind, "FileStorage"):
		return []string{"file"}
	case oneOf(kind, "BlobStorage", "BlockBlobStorage"), isPremium(account):
		return []string{"blob"}
	case oneOf(kind, "StorageV2"):
		return []string{"blob", "queue", "table", "file", "dfs", "web"}
	}
	return []string{"blob", "queue", "table", "file"}
}

func fillAccount(w *write) *arm.Error {
	props, now, location := w.body.Props(), w.cloud.timestamp(), w.body.Str("location")
	sku := w.body.Str("sku", "name")
	w.body.Ensure("sku")["tier"] = tierOf(sku)
	w.body.Default(doc{"tags": doc{}})
	props.Keep(w.old.Props(), "creationTime", "keyCreationTime")
	props.Default(doc{
		"creationTime": now, "keyCreationTime": doc{"key1": now, "key2": now}, "privateEndpointConnections": []doc{},
		"supportsHttpsTrafficOnly": true, "minimumTlsVersion": "TLS1_0", "allowBlobPublicAccess": false, "allowCrossTenantReplication": false,
	})
	if oneOf(w.body.Str("kind"), "StorageV2") && !isPremium(w.body) {
		props.Default(doc{"accessTier": "Hot"})
	}
	props.Ensure("networkAcls").Default(doc{"bypass": "AzureServices", "defaultAction": "Allow", "ipRules": []doc{}, "ipv6Rules": []doc{}, "virtualNetworkRules": []doc{}})
	props.Ensure("encryption").Default(doc{"keySource": "Microsoft.Storage"})
	for _, service := range []string{"blob", "file"} {
		props.Ensure("encryption", "services", service).Default(doc{"enabled": true, "keyType": "Account", "lastEnabledTime": now})
	}
	endpoints := doc{}
	for _, service := range servicesOf(w.body) {
		endpoints[service] = fmt.Sprintf("https://%s.%s.%s/", w.id.Name(), strings.Replace(service, "web", "z13.web", 1), w.cloud.StorageSuffix)
	}
	if endpoints.Has("blob") && w.cloud.BlobEndpoint != nil {
		endpoints["blob"] = w.cloud.BlobEndpoint(w.id.Name())
	}
	props.Delete("primaryEndpoints", "secondaryLocation", "statusOfSecondary")
	props.Merge(doc{"primaryEndpoints": endpoints, "primaryLocation": location, "statusOfPrimary": "available"})
	if _, redundancy, _ := strings.Cut(strings.ToUpper(sku), "_"); strings.Contains(redundancy, "G") {
		props.Merge(doc{"secondaryLocation": pairedRegions[location], "statusOfSecondary": "available"})
	}
	return nil
}

func checkAccount(w *write) *arm.Error {
	name, sku, kind := w.id.Name(), w.body.Str("sku", "name"), w.body.Str("kind")
	switch holder := w.cloud.Account(name); {
	case !accountName.MatchString(name):
		return arm.Guessed("AccountNameInvalid", "%s is not a valid storage account name. Storage account name must be between 3 and 24 characters in length and use numbers and lower-case letters only.", name)
	case holder != nil && holder != w.existing:
		return arm.Guessed("StorageAccountAlreadyTaken", "The storage account named %s is already taken.", name).WithStatus(http.StatusConflict)
	case !oneOf(sku, accountSKUs...):
		return invalidAccountValue("sku.name '%s' is none of %s", sku, strings.Join(accountSKUs, ", "))
	case !oneOf(kind, "Storage", "StorageV2", "BlobStorage", "FileStorage", "BlockBlobStorage"):
		return invalidAccountValue("kind '%s' is unknown", kind)
	case oneOf(kind, "FileStorage", "BlockBlobStorage") && !isPremium(w.body), oneOf(kind, "BlobStorage") && isPremium(w.body):
		return invalidAccountValue("kind %s does not go with sku.name %s", kind, sku)
	case len(w.body.Strs("zones")) > 0:
		return invalidAccountValue("an account has no zones")
	case w.old == nil:
		return nil
	}
	upgrades := oneOf(kind, "StorageV2") && oneOf(w.old.Str("kind"), "Storage", "BlobStorage")
	if isPremium(w.body) != isPremium(w.old) || !oneOf(kind, w.old.Str("kind")) && !upgrades {
		return arm.Guessed("AccountPropertyCannotBeUpdated", "The kind and tier of storage account %s cannot be changed.", name)
	}
	return nil
}

func invalidAccountValue(format string, args ...any) *arm.Error {
	return arm.Guessed("InvalidValuesForRequestParameters", "Values for request parameters are invalid: "+format+".", args...)
}

// checkStorageBusy refuses a write to what is coming or going. Storage runs any others side by side.
func (w *write) checkStorageBusy() *arm.Error {
	switch r := w.existing; {
	case r.State == Deleting && r.ID.Type == arm.FileShares:
		return ShareBeingDeleted()
	case r.State == Creating, r.State == Deleting && w.Method != http.MethodDelete:
		return arm.Guessed("StorageAccountOperationInProgress", "An operation is currently performing on this storage account that requires exclusive access.").WithStatus(http.StatusConflict)
	}
	return nil
}
