package azsim

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

const tokenPath = "metadata/identity/oauth2/token"

var metadataVersions = []string{"2025-04-07", "2021-10-01", "2020-10-01"}

// MetadataURL is the address of instance metadata, which answers for the node
// given to SetMetadataNode, or else for the first of Nodes.
func (s *Server) MetadataURL() string { return s.metadataURL }

// MetadataURLFor is a base URL, with a path, whose instance metadata is always that of one node.
func (s *Server) MetadataURLFor(nodeName string) string {
	return s.metadataURL + "/nodes/" + url.PathEscape(nodeName)
}

// SetMetadataNode chooses the machine that MetadataURL describes.
func (s *Server) SetMetadataNode(nodeName string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.metadataNode = nodeName
}

func (s *Server) metadataRoutes() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, node := r.URL.Path, ""
		if rest, scoped := strings.CutPrefix(path, "/nodes/"); scoped {
			node, path, _ = strings.Cut(rest, "/")
		}
		s.handle(w, r, Call{Kind: MetadataCall, Name: node}, arm.ID{}, func(x *exchange) reply { return s.metadata(x, node, strings.Trim(path, "/")) })
	})
}

func metadataError(status int, message string) reply {
	body := doc{"error": message}
	if strings.Contains(message, "api-version") {
		body["newest-versions"] = metadataVersions
	}
	return reply{status: status, body: body.JSON(), err: arm.Errorf(status, strings.ReplaceAll(http.StatusText(status), " ", ""), "%s", message)}
}

// checkMetadataRequest returns what is wrong with a request, or "".
func checkMetadataRequest(x *exchange, path string) string {
	query := x.URL.Query()
	for name, values := range query {
		if len(values) > 1 {
			return "Bad request. Query parameter " + name + " is repeated"
		}
	}
	_, err := time.Parse(time.DateOnly, query.Get("api-version"))
	switch {
	case !strings.EqualFold(x.Header.Get("Metadata"), "true"):
		return "Bad request. Required metadata header not specified"
	case x.Header.Get("X-Forwarded-For") != "":
		return "Bad request. X-Forwarded-For header is not allowed"
	case path != "metadata/versions" && (err != nil || query.Get("api-version") > metadataVersions[0]):
		return "Bad request. api-version is invalid or was not specified in the request"
	}
	return ""
}

func (s *Server) metadata(x *exchange, nodeName, path string) reply {
	if x.Method != http.MethodGet && (x.Method != http.MethodPost || path != eventsPath) {
		return metadataError(http.StatusMethodNotAllowed, "Method not allowed")
	}
	if path == issuerPath {
		return s.attestationIssuer(x)
	}
	if problem := checkMetadataRequest(x, path); problem != "" {
		return metadataError(http.StatusBadRequest, problem)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	machine := s.metadataMachine(x, nodeName)
	switch {
	case path == "metadata/versions":
		return ok(doc{"apiVersions": metadataVersions})
	case path == tokenPath && (machine != nil || !s.options.MetadataBySource && len(s.machines()) == 0): // A test of logins needs no machine.
		return s.managedIdentityToken(x, machine)
	case machine == nil:
		return metadataError(http.StatusNotFound, "The simulator has no such machine: add one, or choose another node")
	}
	if !s.budgets.AdmitMetadata(s.now(), machine.Key) {
		return metadataError(http.StatusTooManyRequests, "Too many requests")
	}
	switch path {
	case "metadata/loadbalancer":
		return s.loadBalancerMetadata(machine)
	case attestedPath:
		return s.attestedDocument(x, machine)
	case eventsPath:
		return s.scheduledEvents(x, machine)
	}
	if rest, isInstance := strings.CutPrefix(path+"/", "metadata/instance/"); isInstance {
		return selectMetadata(x, doc{"compute": s.computeMetadata(machine), "network": s.networkMetadata(machine)}.Clone(), rest)
	}
	return metadataError(http.StatusNotFound, "Not found")
}

func (s *Server) metadataMachine(x *exchange, nodeName string) *state.Resource {
	if nodeName == "" && s.options.MetadataBySource {
		source, _ := netip.ParseAddrPort(x.RemoteAddr) // No machine has the zero address.
		return s.machineAt(source.Addr().Unmap())
	}
	if nodeName = cmp.Or(nodeName, s.metadataNode); nodeName != "" {
		return s.cloud.Machine(nodeName)
	}
	for _, t := range []Type{ScaleSetVMs, VMs} {
		if machines := s.cloud.OfType(t); len(machines) > 0 {
			return machines[0]
		}
	}
	return nil
}

// selectMetadata answers with the part of the instance document that path names.
func selectMetadata(x *exchange, instance doc, path string) reply {
	keys := strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
	switch {
	case instance.Obj(keys...) != nil:
		return ok(instance.Obj(keys...))
	case !instance.Has(keys...):
		return metadataError(http.StatusNotFound, "Not found")
	case x.URL.Query().Get("format") != "text":
		return metadataError(http.StatusBadRequest, "Bad request. A leaf needs format=text")
	}
	x.header.Set("Content-Type", "text/plain; charset=utf-8")
	return reply{status: http.StatusOK, body: []byte(instance.Str(keys...))}
}

func (s *Server) computeMetadata(machine *state.Resource) doc {
	body := machine.Accepted.Doc
	props := body.Props()
	set := props.Str("virtualMachineScaleSet", "id")
	terms := props
	if machine.ID.Type == ScaleSetVMs {
		set = machine.ID.Ancestor(1).String()
		terms = s.cloud.Lookup(arm.Key(set)).Accepted.Doc.Props().Obj("virtualMachineProfile")
	}
	var tags []string
	tagsList := []doc{}
	for _, name := range body.Obj("tags").Keys() {
		tags = append(tags, name+":"+body.Str("tags", name))
		tagsList = append(tagsList, doc{"name": name, "value": body.Str("tags", name)})
	}
	return doc{
		"azEnvironment": "AzurePublicCloud", "name": body.Str("name"), "location": body.Str("location"), "zone": strings.Join(body.Strs("zones"), ""),
		"resourceId": machine.ID.String(), "subscriptionId": machine.ID.Subscription, "resourceGroupName": machine.ID.Group,
		"vmId": props.Str("vmId"), "vmSize": props.Str("hardwareProfile", "vmSize"), "vmScaleSetName": lastSegment(set),
		"osType": props.Str("storageProfile", "osDisk", "osType"), "sku": props.Str("storageProfile", "imageReference", "sku"),
		"osProfile":            doc{"computerName": props.Str("osProfile", "computerName"), "adminUsername": props.Str("osProfile", "adminUsername")},
		"platformFaultDomain":  strconv.Itoa(props.Int("instanceView", "platformFaultDomain")),
		"platformUpdateDomain": strconv.Itoa(props.Int("instanceView", "platformUpdateDomain")), "platformSubFaultDomain": "",
		"provider": string(Compute), "tags": strings.Join(tags, ";"), "tagsList": tagsList, "userData": props.Str("userData"),
		"priority": terms.Str("priority"), "evictionPolicy": terms.Str("evictionPolicy"),
	}
}

func (s *Server) networkMetadata(machine *state.Resource) doc {
	interfaces := []doc{}
	for _, nic := range s.cloud.NICsOf(machine) {
		var v4, v6, subnets []doc
		for _, config := range state.View(nic.Accepted, view.ReadNIC).Configs {
			if config.Address.Is6() {
				v6 = append(v6, doc{"privateIpAddress": config.Address.String()})
				continue
			}
			public := "" // A Standard IP shows only under /metadata/loadbalancer.
			if ip := s.cloud.Lookup(config.PublicIP); ip != nil && !view.IsStandard(ip.Accepted.Doc) {
				public = ip.Accepted.Doc.Props().Str("ipAddress")
			}
			v4 = append(v4, doc{"privateIpAddress": config.Address.String(), "publicIpAddress": public})
			if prefix := s.prefixOf(config); prefix.IsValid() && subnets == nil {
				subnets = []doc{{"address": prefix.Addr().String(), "prefix": strconv.Itoa(prefix.Bits())}}
			}
		}
		interfaces = append(interfaces, doc{
			"ipv4": doc{"ipAddress": v4, "subnet": subnets}, "ipv6": doc{"ipAddress": v6}, "macAddress": strings.ReplaceAll(nic.MACAddress(), "-", ""),
		})
	}
	return doc{"interface": interfaces}
}

func (s *Server) prefixOf(config view.IPConfig) netip.Prefix {
	if network := s.cloud.Lookup(arm.Root(config.Subnet)); network != nil {
		if subnet := state.View(network.Accepted, view.ReadVirtualNetwork).SubnetOf(config.Address); subnet != nil {
			return subnet.Prefixes[slices.IndexFunc(subnet.Prefixes, func(p netip.Prefix) bool { return p.Contains(config.Address) })]
		}
	}
	return netip.Prefix{}
}

// loadBalancerMetadata lists a machine's own Standard public IPs.
func (s *Server) loadBalancerMetadata(machine *state.Resource) reply {
	bracketed := func(address netip.Addr) string {
		if address.Is6() {
			return "[" + address.String() + "]"
		}
		return address.String()
	}
	addresses, pooled := []doc{}, false
	for _, nic := range s.cloud.NICsOf(machine) {
		for _, config := range state.View(nic.Accepted, view.ReadNIC).Configs {
			pooled = pooled || len(config.Pools) > 0
			if public := s.publicAddress(config.PublicIP); public.IsValid() && view.IsStandard(s.cloud.Lookup(config.PublicIP).Accepted.Doc) {
				addresses = append(addresses, doc{"frontendIpAddress": bracketed(public), "privateIpAddress": bracketed(config.Address)})
			}
		}
	}
	if len(addresses) == 0 && !pooled {
		return metadataError(http.StatusNotFound, "No load balancer metadata is found. Please check if your VM is using any non-basic SKU load balancer and retry later.")
	}
	return ok(doc{"loadbalancer": doc{"publicIpAddresses": addresses, "inboundRules": []doc{}, "outboundRules": []doc{}}})
}
