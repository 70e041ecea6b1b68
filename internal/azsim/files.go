package azsim

import (
	"bytes"
	"encoding/xml"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

// The file service, which reaches the same shares as Resource Manager, but with an account's key.

const (
	filePath       = "/file"
	quotaHeader    = "X-Ms-Share-Quota"
	metadataPrefix = "x-ms-meta-"
)

// shareHeaders are the headers that carry a share's textual properties.
var shareHeaders = map[string]string{"X-Ms-Access-Tier": "accessTier", "X-Ms-Enabled-Protocols": "enabledProtocols"}

// FileURL is the address of the file service, with no trailing slash. A share is at <FileURL>/<account>/<share>.
func (s *Server) FileURL() string { return s.url + filePath }

func isFileCall(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, filePath+"/") }

func (s *Server) fileRoute(r *http.Request) (Call, arm.ID, func(*exchange) reply) {
	accountName, share, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, filePath+"/"), "/")
	call, serve := Call{Kind: WriteCall, Type: FileShares, Name: share}, s.writeShare
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		call.Kind, serve = ReadCall, s.readShare
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	account := s.cloud.Account(accountName)
	if account == nil {
		return call, arm.ID{}, func(*exchange) reply { return refused(noSuchAccount(accountName)) }
	}
	call.Group = account.ID.Group
	return call, state.ShareID(account, share), serve
}

// noSuchAccount stands in for a host name that does not resolve.
func noSuchAccount(name string) *arm.Error {
	return arm.Guessed("ResourceNotFound", "The storage account %s does not exist.", name).WithStatus(http.StatusNotFound)
}

// admitToFiles checks a call's signature, its account's settings and its form. The caller holds mu.
func (s *Server) admitToFiles(x *exchange) *arm.Error {
	name, query := x.id.Names[0], x.URL.Query()
	account, err := s.cloud.ProvisionedAccount(x.id.Ancestor(1))
	if err != nil {
		return noSuchAccount(name)
	}
	if err := checkSharedKey(x.Request, name, s.cloud.AccountKeys(account)); err != nil {
		return err
	}
	if err := checkAccountTakes(x, account, true); err != nil {
		return err
	}
	switch component := query.Get("comp"); {
	case query.Get("restype") != "share" || x.id.Name() == "" || strings.Contains(x.id.Name(), "/"):
		return arm.Guessed("InvalidUri", "The simulator serves only shares: <account>/<share>?restype=share.")
	case query.Has("sharesnapshot"), component != "" && (component != "properties" || x.Method != http.MethodPut):
		return arm.Guessed("InvalidQueryParameterValue", "The simulator takes only comp=properties, on a PUT, and no snapshots.")
	}
	return s.cloud.CheckSharePath(x.id)
}

// checkAccountTakes makes the checks that the file and blob services share.
func checkAccountTakes(x *exchange, account *state.Resource, byKey bool) *arm.Error {
	switch props := account.Landed.Doc.Props(); {
	case byKey && props.Has("allowSharedKeyAccess") && !props.Bool("allowSharedKeyAccess"):
		return arm.Guessed("KeyBasedAuthenticationNotPermitted", "Key based authentication is not permitted on this storage account.").WithStatus(http.StatusForbidden)
	case strings.EqualFold(props.Str("publicNetworkAccess"), "Disabled"), strings.EqualFold(props.Str("networkAcls", "defaultAction"), "Deny"):
		return arm.Guessed("AuthorizationFailure", "This request is not authorized to perform this operation.").WithStatus(http.StatusForbidden)
	case x.Header.Get("X-Ms-Version") == "":
		return arm.Guessed("MissingRequiredHeader", "The header x-ms-version is missing.")
	}
	x.header.Set("X-Ms-Version", x.Header.Get("X-Ms-Version"))
	return nil
}

func (s *Server) readShare(x *exchange) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.admitToFiles(x); err != nil {
		return refused(err)
	}
	share, err := s.stampStored(x)
	if err != nil {
		return refused(err)
	}
	x.header.Set(quotaHeader, strconv.Itoa(share.Int("shareQuota")))
	x.header.Set("X-Ms-Lease-Status", share.Str("leaseStatus"))
	x.header.Set("X-Ms-Lease-State", share.Str("leaseState"))
	for header, field := range shareHeaders {
		if share.Has(field) {
			x.header.Set(header, share.Str(field))
		}
	}
	for _, name := range share.Obj("metadata").Keys() {
		x.header.Set(metadataPrefix+name, share.Str("metadata", name))
	}
	return reply{status: http.StatusOK}
}

// stampStored sets the headers that name the version of a share, container or blob, and returns its properties. The caller holds mu.
func (s *Server) stampStored(x *exchange) (doc, *arm.Error) {
	body, etag, err := s.cloud.Get(x.id, state.Exact)
	if err != nil {
		return nil, err
	}
	stored, _ := jsondoc.Parse(body) // The simulator has just encoded it.
	x.header.Set("ETag", etag)
	if modified, err := time.Parse(time.RFC3339, stored.Props().Str("lastModifiedTime")); err == nil {
		x.header.Set("Last-Modified", modified.UTC().Format(http.TimeFormat))
	}
	return stored.Props(), nil
}

func (s *Server) writeShare(x *exchange) reply { return s.writeStored(x, s.acceptShare) }

// writeStored answers a write as the file and blob services do: with headers alone.
func (s *Server) writeStored(x *exchange, accept func(*exchange) (*operation, reply)) reply {
	op, answer := accept(x)
	if answer = s.await(x, op, answer); answer.err != nil || answer.status == 0 {
		return answer
	}
	if x.Method == http.MethodDelete {
		x.header.Del("Content-Type")
		return reply{status: http.StatusAccepted}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.stampStored(x) // Another client may have deleted it since.
	return reply{status: answer.status}
}

func (s *Server) acceptShare(x *exchange) (*operation, reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.admitToFiles(x)
	req := state.Request{Method: x.Method, ID: x.id}
	if err == nil {
		req.Body, err = shareBody(x.Request)
	}
	share, creates := s.cloud.Lookup(x.id.Key()), x.Method == http.MethodPut && x.URL.Query().Get("comp") == ""
	switch {
	case err != nil:
	case x.Method != http.MethodPut && x.Method != http.MethodDelete:
		err = arm.Errorf(http.StatusMethodNotAllowed, "UnsupportedHttpVerb", "The resource doesn't support the specified HTTP verb.")
	case creates && share != nil && share.State != state.Deleting:
		err = arm.Errorf(http.StatusConflict, "ShareAlreadyExists", "The specified share already exists.")
	case !creates && share == nil:
		err = state.ShareNotFound()
	}
	if err != nil {
		return nil, refused(err)
	}
	return s.submit(x, req)
}

// shareBody says in Resource Manager's terms what a request's headers ask for.
func shareBody(r *http.Request) (doc, *arm.Error) {
	props := doc{}
	if text := r.Header.Get(quotaHeader); text != "" {
		quota, err := strconv.Atoi(text)
		if err != nil {
			return nil, arm.Guessed("InvalidHeaderValue", "The value for one of the HTTP headers is not in the correct format: x-ms-share-quota must be a number.")
		}
		props.Set("shareQuota", quota)
	}
	for header := range r.Header {
		if field, known := shareHeaders[header]; known {
			props[field] = r.Header.Get(header)
		} else if name, isMetadata := strings.CutPrefix(strings.ToLower(header), metadataPrefix); isMetadata {
			props.Ensure("metadata")[name] = r.Header.Get(header)
		}
	}
	return doc{"properties": props}, nil
}

// wordFileError is the file and blob services' form of an error, injected ones too.
func wordFileError(x *exchange, err *arm.Error) []byte {
	x.header.Set("X-Ms-Error-Code", err.Code)
	x.header.Set("Content-Type", "application/xml")
	body := bytes.NewBufferString(xml.Header)
	_ = xml.NewEncoder(body).EncodeElement(struct{ Code, Message string }{err.Code, err.Message}, xml.StartElement{Name: xml.Name{Local: "Error"}}) // Two strings always encode.
	return body.Bytes()
}
