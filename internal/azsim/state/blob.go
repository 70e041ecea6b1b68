package state

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

const blobService = "default"

func containerKind() kind {
	return kind{
		etags:     hexETags,
		immediate: true,
		partial:   true,
		fill: func(w *write) *arm.Error {
			w.body.Props().Default(doc{"publicAccess": "None", "lastModifiedTime": w.cloud.timestamp(), "leaseStatus": "Unlocked", "leaseState": "Available"})
			return nil
		},
		check: func(w *write) *arm.Error {
			switch name := w.ID.Name(); {
			case len(name) < 3 || len(name) > 63 || !shareName.MatchString(name):
				return arm.Guessed("InvalidResourceName", "The container name '%s' is invalid. It must have 3 to 63 lower-case letters, digits and hyphens, with each hyphen between two of the others.", name)
			case !oneOf(w.body.Props().Str("publicAccess"), "None") && !w.account().Accepted.Doc.Props().Bool("allowBlobPublicAccess"):
				return PublicAccessNotPermitted()
			}
			return nil
		},
		removed: (*Cloud).removeWithin,
	}
}

// PublicAccessNotPermitted is the answer of an account that allows no anonymous reads.
func PublicAccessNotPermitted() *arm.Error {
	return arm.Guessed("PublicAccessNotPermitted", "Public access is not permitted on this storage account.").WithStatus(http.StatusConflict)
}

// ContainerID returns the ID of an account's container.
func ContainerID(account *Resource, name string) arm.ID {
	return account.ID.Below(arm.BlobContainers, blobService, name)
}

// BlobID returns the ID under which a blob is stored. Unlike a resource's, its name may hold slashes and keeps its case.
func BlobID(container arm.ID, name string) arm.ID {
	var escaped strings.Builder
	for _, b := range []byte(name) {
		if b >= 'a' && b <= 'z' || b >= '0' && b <= '9' || b == '.' || b == '-' {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02x", b)
		}
	}
	return container.Below(arm.Blobs, escaped.String())
}

// BlobContent returns what a blob holds.
func BlobContent(blob *Resource) []byte {
	content, _ := base64.StdEncoding.DecodeString(blob.Accepted.Doc.Props().Str("content")) // The blob service encoded it.
	return content
}

// checkBlobPath refuses a container or blob whose account or container cannot have it.
func (c *Cloud) checkBlobPath(id arm.ID) *arm.Error {
	if c.resources[id.Ancestor(1).Key()] == nil || len(id.Names) < 2 || !oneOf(id.Names[1], blobService) {
		return parentNotFound(id)
	}
	account, err := c.ProvisionedAccount(id.Ancestor(1))
	switch {
	case err != nil:
		return err
	case !slices.Contains(servicesOf(account.Accepted.Doc), "blob"):
		return arm.Guessed("FeatureNotSupportedForAccount", "Blob is not supported for the account.")
	case id.Type == arm.Blobs && c.resources[id.Ancestor(3).Key()] == nil:
		return notFound(id.Ancestor(3))
	}
	return nil
}
