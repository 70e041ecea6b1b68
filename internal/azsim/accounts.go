package azsim

import (
	"encoding/base64"
	"net/http"
	"strconv"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/throttle"
)

const listKeysAction = "listKeys"

// StorageSuffix ends the host names of storage accounts. It is reserved, so none of them resolves.
func (s *Server) StorageSuffix() string {
	if s.options.Stack {
		return stackStorageSuffix
	}
	return "azsim.invalid"
}

// BlobURL is the address of an account's blob service, with a trailing slash. As with
// the storage emulator, the account is the first part of the path.
func (s *Server) BlobURL(account string) string { return s.url + "/" + account + "/" }

// AccountKey returns the first key of the storage account with a name, or "" if there is none.
func (s *Server) AccountKey(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	account := s.cloud.Account(name)
	if account == nil {
		return ""
	}
	return base64.StdEncoding.EncodeToString(s.cloud.AccountKeys(account)[0])
}

func (s *Server) listKeys(x *exchange) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admit(x, actionOn(x.id, listKeysAction+"/action"), throttle.Call{ID: x.id}); err != nil {
		return refused(err)
	}
	account, err := s.cloud.ProvisionedAccount(x.id)
	if err != nil {
		return refused(err)
	}
	var keys []doc
	for i, key := range s.cloud.AccountKeys(account) {
		name := "key" + strconv.Itoa(i+1)
		keys = append(keys, doc{
			"keyName": name, "value": base64.StdEncoding.EncodeToString(key), "permissions": "FULL",
			"creationTime": account.Accepted.Doc.Props().Str("keyCreationTime", name),
		})
	}
	return ok(doc{"keys": keys})
}

// plainText is one of Storage's answers that have no body, yet a type.
func plainText(x *exchange, status int) reply {
	x.header.Set("Content-Type", "text/plain; charset=utf-8")
	return reply{status: status}
}

// checkShareName refuses to create a share soon after its namesake was deleted. The caller holds mu.
func (s *Server) checkShareName(req state.Request) *arm.Error {
	if req.Method == http.MethodPut && req.ID.Type == FileShares && time.Now().Before(s.shareNamesFree[req.ID.Key()]) {
		return state.ShareBeingDeleted()
	}
	return nil
}
