package azsim

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/jsondoc"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/throttle"
)

// managerRoutes serves Resource Manager, the token service, and the file and blob services.
func (s *Server) managerRoutes() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Clients that join an endpoint and a path carelessly send two slashes.
		r.URL.Path = "/" + strings.TrimLeft(r.URL.Path, "/")
		if serve := s.loginRoute(r); serve != nil {
			s.handle(w, r, Call{Kind: LoginCall}, arm.ID{}, serve)
			return
		}
		route := s.resourceRoute
		if isFileCall(r) {
			route = s.fileRoute
		} else if isBlobCall(r) {
			route = s.blobRoute
		}
		call, id, serve := route(r)
		s.handle(w, r, call, id, serve)
	})
}

const (
	instanceViewSuffix = "/instanceview"
	migrateAction      = "migrateToIpBased"
	deleteAction       = "delete"
)

func wantsInstanceView(r *http.Request) bool {
	return strings.HasSuffix(arm.Key(r.URL.Path), instanceViewSuffix) && strings.Count(r.URL.Path, "/")%2 == 1
}

// isAction reports whether a request is a POST of an action on a resource of type t.
func isAction(r *http.Request, id arm.ID, t Type, action string) bool {
	return r.Method == http.MethodPost && id.IsList() && strings.EqualFold(string(id.Type), string(t)+"/"+action)
}

func (s *Server) resourceRoute(r *http.Request) (Call, arm.ID, func(*exchange) reply) {
	path, call := r.URL.Path, Call{Kind: WriteCall}
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		call.Kind = ReadCall
		if wantsInstanceView(r) {
			path = path[:len(path)-len(instanceViewSuffix)]
		}
	}
	path, asksPermissions := cutPermissions(r.Method, path)
	id, err := arm.Parse(path)
	if err == nil && id.Type == Blobs {
		err = errors.New("only the blob service has blobs")
	}
	if err != nil {
		return call, id, func(*exchange) reply {
			return refused(arm.Errorf(http.StatusNotFound, "InvalidResourceId", "%v", err).AtGateway())
		}
	}
	if asksPermissions {
		call.Type, call.Group, call.List = Permissions, id.Group, true
		return call, id, s.listPermissions
	}
	if isOperation(id) && r.Method == http.MethodGet {
		return s.pollRoute(id)
	}
	var act func(*exchange) reply
	switch {
	case isAction(r, id, LoadBalancers, migrateAction):
		id.Type, act = LoadBalancers, s.write
	case isAction(r, id, ScaleSets, deleteAction):
		id.Type, act = ScaleSets, s.write
	case isAction(r, id, StorageAccounts, listKeysAction):
		id.Type, call.Kind, act = StorageAccounts, ReadCall, s.listKeys
	}
	call.Type, call.Group, call.List = id.Type, id.Group, id.IsList()
	if len(id.Names) > 0 || id.Type == ResourceGroups {
		call.Name = id.Name()
	}
	switch id.Type {
	case arm.AllScaleSetNICs:
		call.Type = ScaleSetNICs
	case arm.AllScaleSetPublicIPs:
		call.Type = ScaleSetPublicIPs
	default:
	}
	switch r.Method {
	case http.MethodGet:
		return call, id, s.read
	case http.MethodHead:
		if id.Type == ResourceGroups && !id.IsList() {
			return call, id, s.checkExistence
		}
	case http.MethodPut, http.MethodPatch, http.MethodDelete:
		return call, id, s.write
	case http.MethodPost:
		if act != nil {
			return call, id, act
		}
	}
	return call, id, func(*exchange) reply {
		return refused(arm.Errorf(http.StatusMethodNotAllowed, "MethodNotAllowed", "The simulator does not take %s on %s.", r.Method, path))
	}
}

// admit makes the gateway's checks: token, API version, role and budgets. The caller holds mu.
func (s *Server) admit(x *exchange, action string, call throttle.Call) *arm.Error {
	if err := s.authenticate(x); err != nil {
		return err
	}
	if x.URL.Query().Get("api-version") == "" {
		return arm.Errorf(http.StatusBadRequest, "MissingApiVersionParameter", "The api-version query parameter (?api-version=) is required for all requests.").AtGateway()
	}
	if s.options.Stack {
		if err := checkStack(x); err != nil {
			return err
		}
	}
	if len(x.body) > maxRequestBytes {
		return arm.Errorf(http.StatusRequestEntityTooLarge, "RequestEntityTooLarge", "The request content size exceeds the maximum size of %d bytes.", maxRequestBytes).AtGateway()
	}
	if err := s.authorize(x, action); err != nil {
		return err
	}
	if call.Method = x.Method; x.Method == http.MethodHead {
		call.Method = http.MethodGet
	}
	err := s.budgets.Admit(s.now(), call, x.header)
	if s.cloud.Assume.ReadsShowOnlyGlobalBudget {
		x.header.Del(throttle.RemainingReads)
	}
	return err
}

func (s *Server) read(x *exchange) reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	form := formOf(x)
	if err := s.admit(x, readAction(x.id, form), throttle.Call{ID: x.id, InstanceView: form == state.InstanceView}); err != nil {
		return refused(err)
	}
	var answer reply
	switch regional := x.id.IsList() && x.id.Group == "" && len(x.id.Names) == 1; {
	case x.id.Type == Compute || x.id.Type == Network:
		answer = ok(describeProvider(x.id))
	case x.id.Type == NetworkUsages && regional:
		answer = s.listUsages(x)
	case x.id.Type == VMSizes && regional:
		answer = s.listVMSizes(x)
	case x.id.IsList():
		answer = s.list(x, form)
	default:
		body, etag, err := s.cloud.Get(x.id, form)
		if err != nil {
			return refused(err)
		}
		if etag != "" && form != state.InstanceView {
			x.header.Set("ETag", etag)
		}
		answer = reply{status: http.StatusOK, body: body}
	}
	s.budgets.Answered(s.now(), x.id, len(answer.body))
	return answer
}

func (s *Server) checkExistence(x *exchange) reply {
	if answer := s.read(x); answer.err != nil {
		return answer
	}
	return reply{status: http.StatusNoContent}
}

func formOf(x *exchange) state.Form {
	query := x.URL.Query()
	expands := func(what string) bool { return strings.Contains(strings.ToLower(query.Get("$expand")), what) }
	switch {
	case x.id.Type == AllResources && expands("provisioningstate"):
		return state.Expanded
	case x.id.Type.Provider() == Compute && !x.id.IsList() && expands("userdata"):
		return state.WithUserData
	case x.id.Type != VMs && x.id.Type != ScaleSetVMs:
		return state.Plain
	case wantsInstanceView(x.Request):
		return state.InstanceView
	case x.id.Group == "" && strings.EqualFold(query.Get("statusOnly"), "true"):
		return state.StatusOnly
	case x.id.Type == VMs && x.id.IsList() && query.Get("$filter") == "":
		return state.Plain // Compute expands a list of VMs only when it is filtered.
	case expands("instanceview"):
		return state.Expanded
	}
	return state.Plain
}

const (
	skipToken = "$skiptoken"
	emptyPage = "empty-"
)

func (s *Server) list(x *exchange, form state.Form) reply {
	query := x.URL.Query()
	q := state.Query{Form: form, Size: s.options.PageSize}
	if err := readFilter(x.id.Type, query.Get("$filter"), &q); err != nil {
		return refused(err)
	}
	token := query.Get(skipToken)
	if next, isEmpty := strings.CutPrefix(token, emptyPage); isEmpty {
		return s.page(x, nil, next)
	}
	var err error
	if q.From, err = strconv.Atoi(cmp.Or(token, "0")); err != nil {
		return refused(arm.Guessed("InvalidSkipToken", "The skip token %q is not valid. Follow nextLink unchanged.", token))
	}
	page, refusal := s.cloud.List(x.id, q)
	switch {
	case refusal != nil:
		return refused(refusal)
	case page.Next == 0:
		return s.page(x, page.Items, "")
	case token == "" && !s.options.NoEmptyPages:
		return s.page(x, page.Items, emptyPage+strconv.Itoa(page.Next))
	}
	return s.page(x, page.Items, strconv.Itoa(page.Next))
}

func (s *Server) page(x *exchange, items [][]byte, next string) reply {
	end := "]}"
	if next != "" {
		query := x.URL.Query()
		query.Set(skipToken, next)
		link := url.URL{Scheme: "https", Host: x.Host, Path: x.URL.Path, RawQuery: query.Encode()}
		end = `],"nextLink":` + strconv.Quote(link.String()) + "}"
	}
	return reply{status: http.StatusOK, body: slices.Concat([]byte(`{"value":[`), bytes.Join(items, []byte(",")), []byte(end))}
}

// describeProvider gives a provider's registration, from which clients learn each region's zones.
func describeProvider(id arm.ID) jsondoc.Doc {
	var locations []string
	var mappings, types []jsondoc.Doc
	for _, region := range state.Regions() {
		locations = append(locations, region.Display)
		if len(region.Zones) > 0 {
			mappings = append(mappings, jsondoc.Doc{"location": region.Display, "zones": region.Zones})
		}
	}
	for _, t := range []Type{ScaleSets, VMs, PublicIPs, PublicIPPrefixes} {
		if t.Provider() == id.Type {
			types = append(types, jsondoc.Doc{"resourceType": t.Last(), "locations": locations, "zoneMappings": mappings})
		}
	}
	return jsondoc.Doc{"id": id.String(), "namespace": string(id.Type), "registrationState": "Registered", "resourceTypes": types}
}
