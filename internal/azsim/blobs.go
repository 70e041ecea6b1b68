package azsim

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

// The blob service: containers, and block blobs that are written in one call.

// StorageAudience is what a token for the blob service is asked for. Nothing dials it.
const StorageAudience = "https://storage.azure.com"

// oldestBearerVersion is the first x-ms-version that takes tokens.
const oldestBearerVersion = "2017-11-09"

var (
	blobPath  = regexp.MustCompile(`^/([a-z0-9]{3,24})/([^/]*)(?:/(.*))?$`)
	byteRange = regexp.MustCompile(`^bytes=(\d{1,15})-(\d{0,15})$`)
)

func isBlobCall(r *http.Request) bool {
	match := blobPath.FindStringSubmatch(r.URL.Path)
	return match != nil && match[1] != "subscriptions" && match[1] != "providers"
}

// Blob returns what a blob holds, and whether it exists.
func (s *Server) Blob(account, container, name string) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if holder := s.cloud.Account(account); holder != nil {
		if blob := s.cloud.Lookup(state.BlobID(state.ContainerID(holder, container), name).Key()); blob != nil {
			return state.BlobContent(blob), true
		}
	}
	return nil, false
}

func (s *Server) blobRoute(r *http.Request) (Call, arm.ID, func(*exchange) reply) {
	match := blobPath.FindStringSubmatch(r.URL.Path)
	accountName, container, blob := match[1], match[2], match[3]
	call, serve := Call{Kind: WriteCall, Type: BlobContainers, Name: container}, s.writeBlob
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		call.Kind, serve = ReadCall, s.readBlob
	}
	if blob != "" {
		call.Type, call.Name = Blobs, blob
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	account := s.cloud.Account(accountName)
	if account == nil {
		return call, arm.ID{}, func(*exchange) reply { return refused(noSuchAccount(accountName)) }
	}
	call.Group = account.ID.Group
	id := state.ContainerID(account, container)
	if blob != "" {
		id = state.BlobID(id, blob)
	}
	return call, id, serve
}

// admitToBlobs checks a call's key or token, its account's settings and its form. The caller holds mu.
func (s *Server) admitToBlobs(x *exchange) *arm.Error {
	name, query, authorization := x.id.Names[0], x.URL.Query(), x.Header.Get("Authorization")
	account, err := s.cloud.ProvisionedAccount(x.id.Ancestor(1))
	if err != nil {
		return noSuchAccount(name)
	}
	byKey := strings.HasPrefix(authorization, "SharedKey ")
	switch {
	case byKey:
		err = checkSharedKey(x.Request, name, s.cloud.AccountKeys(account))
	case authorization != "":
		err = s.checkBlobToken(x)
	case account.Landed.Doc.Props().Bool("allowBlobPublicAccess"):
		err = arm.Guessed("NoAuthenticationInformation", "The simulator serves no anonymous calls and no shared access signatures.").WithStatus(http.StatusUnauthorized)
	default:
		err = state.PublicAccessNotPermitted()
	}
	if err != nil {
		return err
	}
	if query.Has("comp") || query.Has("snapshot") || x.id.Names[2] == "" || (query.Get("restype") == "container") != (x.id.Type == BlobContainers) {
		return arm.Guessed("InvalidQueryParameterValue", "The simulator serves only <account>/<container>?restype=container, and whole blobs.")
	}
	return checkAccountTakes(x, account, byKey)
}

func (s *Server) checkBlobToken(x *exchange) *arm.Error {
	grant, err := s.login.check(x.Header.Get("Authorization"), StorageAudience)
	if err != nil || grant.Tenant != s.tenantOf(x.id.Subscription) {
		x.header.Set("WWW-Authenticate", "Bearer authorization_uri=https://"+x.Host+"/"+Tenant+"/oauth2/authorize resource_id="+StorageAudience)
		return arm.Guessed("InvalidAuthenticationInfo", "The token has expired, or is not for %s in this tenant.", StorageAudience).WithStatus(http.StatusUnauthorized)
	}
	x.call.Caller = grant
	if x.Header.Get("X-Ms-Version") < oldestBearerVersion {
		return arm.Guessed("AuthenticationFailed", "A token needs an x-ms-version of %s or later.", oldestBearerVersion).WithStatus(http.StatusForbidden)
	}
	action, allowed := actionOn(x.id, "read"), s.rightsOf(grant).allow
	if x.call.Kind == WriteCall {
		action = writeAction(x.id, x.Method)
	}
	if x.id.Type == Blobs {
		allowed = s.rightsOf(grant).allowData
	}
	if !allowed(action, x.id.Ancestor(3).String()) {
		return arm.Errorf(http.StatusForbidden, "AuthorizationPermissionMismatch", "This request is not authorized to perform this operation using this permission.")
	}
	return nil
}

// sameETag compares as Storage does, with or without quotes.
func sameETag(header string, r *state.Resource) bool {
	return r != nil && (header == "*" || strings.Trim(header, `"`) == strings.Trim(r.ETag(), `"`))
}

func conditionNotMet(status int) *arm.Error {
	return arm.Errorf(status, "ConditionNotMet", "The condition specified using HTTP conditional header(s) is not met.")
}

func (s *Server) readBlob(x *exchange) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admitToBlobs(x); err != nil {
		return refused(err)
	}
	props, err := s.stampStored(x)
	if err != nil {
		return refused(err)
	}
	stored := s.cloud.Lookup(x.id.Key())
	if match := x.Header.Get("If-Match"); match != "" && !sameETag(match, stored) {
		return refused(conditionNotMet(http.StatusPreconditionFailed))
	}
	if sameETag(x.Header.Get("If-None-Match"), stored) {
		x.header.Set("X-Ms-Error-Code", "ConditionNotMet")
		return reply{status: http.StatusNotModified}
	}
	for _, name := range props.Obj("metadata").Keys() {
		x.header.Set(metadataPrefix+name, props.Str("metadata", name))
	}
	if x.id.Type == BlobContainers {
		return reply{status: http.StatusOK}
	}
	x.header.Set("X-Ms-Blob-Type", "BlockBlob")
	x.header.Set("Content-Type", props.Str("contentType"))
	return selectRange(x, state.BlobContent(stored))
}

func selectRange(x *exchange, content []byte) reply {
	match := byteRange.FindStringSubmatch(cmp.Or(x.Header.Get("X-Ms-Range"), x.Header.Get("Range")))
	if match == nil {
		return reply{status: http.StatusOK, body: content}
	}
	first, _ := strconv.Atoi(match[1]) // The pattern allows only numbers.
	last := len(content) - 1
	if asked, err := strconv.Atoi(match[2]); err == nil {
		last = min(last, asked)
	}
	if first > last {
		return refused(arm.Errorf(http.StatusRequestedRangeNotSatisfiable, "InvalidRange", "The range specified is invalid for the current size of the resource."))
	}
	x.header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", first, last, len(content)))
	return reply{status: http.StatusPartialContent, body: content[first : last+1]}
}

func (s *Server) writeBlob(x *exchange) reply {
	answer := s.writeStored(x, s.acceptBlob)
	if answer.status == http.StatusOK {
		answer.status = http.StatusCreated // Also when a blob is replaced.
	}
	return answer
}

func (s *Server) acceptBlob(x *exchange) (*operation, reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admitToBlobs(x); err != nil {
		return nil, refused(err)
	}
	if err := s.checkBlobWrite(x); err != nil {
		return nil, refused(err)
	}
	props := doc{}
	for header := range x.Header {
		if name, isMetadata := strings.CutPrefix(strings.ToLower(header), metadataPrefix); isMetadata {
			props.Ensure("metadata")[name] = x.Header.Get(header)
		}
	}
	if access := x.Header.Get("X-Ms-Blob-Public-Access"); access != "" {
		props["publicAccess"] = access
	}
	if x.id.Type == Blobs {
		props.Merge(doc{
			"content": base64.StdEncoding.EncodeToString(x.body), "lastModifiedTime": time.Now().UTC().Format(time.RFC3339),
			"contentType": cmp.Or(x.Header.Get("X-Ms-Blob-Content-Type"), x.Header.Get("Content-Type"), "application/octet-stream"),
		})
	}
	return s.submit(x, state.Request{Method: x.Method, ID: x.id, Body: doc{"properties": props}})
}

// checkBlobWrite is called with mu held.
func (s *Server) checkBlobWrite(x *exchange) *arm.Error {
	_, _, missing := s.cloud.Get(x.id, state.Exact)
	stored, puts := s.cloud.Lookup(x.id.Key()), x.Method == http.MethodPut
	match, noneMatch := x.Header.Get("If-Match"), x.Header.Get("If-None-Match")
	switch {
	case !puts && x.Method != http.MethodDelete:
		return arm.Errorf(http.StatusMethodNotAllowed, "UnsupportedHttpVerb", "The resource doesn't support the specified HTTP verb.")
	case !puts && missing != nil:
		return missing
	case puts && x.id.Type == BlobContainers && stored != nil:
		return arm.Errorf(http.StatusConflict, "ContainerAlreadyExists", "The specified container already exists.")
	case puts && x.id.Type == Blobs && x.Header.Get("X-Ms-Blob-Type") != "BlockBlob":
		return arm.Guessed("MissingRequiredHeader", "The header x-ms-blob-type must be BlockBlob.")
	case len(x.body) > maxRequestBytes:
		return arm.Errorf(http.StatusRequestEntityTooLarge, "RequestBodyTooLarge", "The simulator takes blobs of up to %d bytes.", maxRequestBytes)
	case puts && noneMatch == "*" && stored != nil:
		return arm.Errorf(http.StatusConflict, "BlobAlreadyExists", "The specified blob already exists.")
	case match != "" && !sameETag(match, stored), sameETag(noneMatch, stored):
		return conditionNotMet(http.StatusPreconditionFailed)
	}
	return nil
}
