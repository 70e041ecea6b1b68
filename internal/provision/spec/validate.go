package spec

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
)

// oldestMinor is the first release whose kubeadm reads the configuration that Lazuli writes.
const oldestMinor = 31

// Validate reports every mistake in a defaulted cluster, as Problems. It reads no file.
func (c *Cluster) Validate() error { return c.problems().orNil() }

// problems has one for each field at most, since the first is the most basic.
func (c *Cluster) problems() Problems {
	var ps Problems
	s := &c.Spec
	if c.Name == "" {
		ps.add("metadata.name", "is missing; give the cluster a name")
	}
	ps.match("metadata.name", c.Name, shortName)
	ps.everyValue(specPath, reflect.ValueOf(s))
	ps.version(s.KubernetesVersion)
	ps.infrastructure(s)
	ps.api(&s.API)
	ranges := ps.network(c)
	if s.Azure != nil {
		ps.azure(s, ranges)
	}
	ps.groups(c, ranges)
	ps.controlPlane(s)
	ps.supply(s)
	ps.node("spec.node", &s.Node, s)
	ps.timing(s)
	for _, use := range c.sources() {
		ps.source(use)
	}
	seen := taken{}
	return slices.DeleteFunc(ps, func(p Problem) bool {
		again := seen[p.Path]
		seen[p.Path] = true
		return again
	})
}

func (ps *Problems) version(text string) {
	const at = "spec.kubernetesVersion"
	release, err := version.ParseSemantic(text)
	switch {
	case text == "":
	case err != nil && digitsAndDots.MatchString(text) && strings.Count(text, ".") == 1:
		ps.add(at, "%s has no patch number; give a whole release, such as %s", quoted(text), quoted(text+".0"))
	case err != nil || release.Major() != 1 || release.String() != text:
		ps.add(at, "%s is not a release of Kubernetes; write it like 1.34.3", quoted(text))
	case release.Minor() < oldestMinor:
		ps.add(at, "%s is too old; give 1.%d.0 or later", quoted(text), oldestMinor)
	}
}

var moduleVariable = newForm(`[A-Za-z_][\w-]*`, "the name of a module's variable")

func (ps *Problems) infrastructure(s *ClusterSpec) {
	switch {
	case s.Azure == nil:
		ps.ssh(&s.SSH)
	case s.OpenTofu != nil:
		ps.add("spec.openTofu", "is given beside azure; keep the one that is to make the machines")
	default:
		ps.useless("spec.ssh", !reflect.ValueOf(s.SSH).IsZero(), "with azure, whose machines set themselves up")
	}
	if tofu := s.OpenTofu; tofu != nil {
		ps.singleLine("spec.openTofu.module", tofu.Module)
		ps.variables("spec.openTofu.secrets", tofu.Secrets, moduleVariable)
		ps.variables("spec.openTofu.env", tofu.Env, envName)
	}
	provider := s.CloudProvider
	if provider == nil {
		if s.Azure != nil {
			ps.add("spec.cloudProvider", "is missing, and azure needs it; give cloudProvider.image")
		}
		return
	}
	ps.match("spec.cloudProvider.image", provider.Image, imageName)
	if !strings.Contains(provider.Image[strings.LastIndex(provider.Image, "/")+1:], ":") {
		ps.add("spec.cloudProvider.image", "has no tag or digest; add one")
	}
	if provider.Config == nil && s.Azure == nil {
		ps.add("spec.cloudProvider.config", "is missing; without azure, give the controller's cloud config")
	}
	ps.baseURL("spec.cloudProvider.metadataEndpoint", provider.MetadataEndpoint)
}

func (ps *Problems) variables(at fieldPath, variables []EnvVar, f form) {
	seen := taken{}
	for i, variable := range variables {
		ps.match(at.index(i).child("name"), variable.Name, f)
		ps.unique(seen, at.index(i).child("name"), variable.Name)
	}
}

// reservedPorts are those of etcd, the kubelet, kube-proxy, the controller managers and the scheduler.
var reservedPorts = []int32{2379, 2380, 2381, 10248, 10249, 10250, 10256, 10257, 10258, 10259}

func (ps *Problems) api(api *API) {
	ps.nameOrAddress("spec.api.address", api.Address)
	ps.port("spec.api.port", api.Port)
	if slices.Contains(reservedPorts, api.Port) {
		ps.add("spec.api.port", "%d belongs to another part of Kubernetes; choose another", api.Port)
	}
	for i, name := range api.AdditionalSANs {
		ps.nameOrAddress(specPath.item("api.additionalSANs", i), strings.TrimPrefix(name, "*."))
	}
}

// namedRange is a range that no other may overlap.
type namedRange struct {
	at     fieldPath
	prefix netip.Prefix
}

func (ps *Problems) apart(at fieldPath, prefix netip.Prefix, others []namedRange) {
	for _, other := range others {
		if prefix.Overlaps(other.prefix) {
			ps.add(at, "%s overlaps %s, which is %s; change one of them", strings.TrimSuffix(prefix.String(), "/32"), other.at, other.prefix)
		}
	}
}

// network returns the ranges of pods and Services.
func (ps *Problems) network(c *Cluster) []namedRange {
	const podsAt, servicesAt, lengthAt = "spec.network.podCIDR", "spec.network.serviceCIDR", "spec.network.nodePrefixLength"
	n := &c.Spec.Network
	pods, services := ps.ipRange(podsAt, n.PodCIDR), ps.ipRange(servicesAt, n.ServiceCIDR)
	ranges := []namedRange{{podsAt, pods}, {servicesAt, services}}
	ps.apart(servicesAt, services, ranges[:1])
	// kubeadm takes no more than 20 bits, and gives DNS the tenth address.
	if services.IsValid() && (services.Bits() < 12 || services.Bits() > 28) {
		ps.add(servicesAt, "is a /%d; give a /12 to /28", services.Bits())
	}
	nodeBits, nodes := int(n.NodePrefixLength)-pods.Bits(), c.mostMachines(RoleControlPlane)+c.mostMachines(RoleWorker)
	switch {
	case !pods.IsValid():
	case pods.Bits() > 30:
		ps.add(podsAt, "is too small for a pod; give a range such as 10.244.0.0/16")
	case nodeBits < 0 || nodeBits > 16 || n.NodePrefixLength > 30:
		ps.add(lengthAt, "is %d; with the podCIDR %s, give %d to %d", n.NodePrefixLength, pods, pods.Bits(), min(pods.Bits()+16, 30))
	case 1<<nodeBits < nodes:
		ps.add(podsAt, "has room for %d nodes of /%d each, but the groups allow %d; widen it, or raise nodePrefixLength", 1<<nodeBits, n.NodePrefixLength, nodes)
	}
	ps.explained("spec.network.dnsDomain", n.DNSDomain, validation.IsDNS1123Subdomain)
	ps.useless("spec.network.routes", n.Manifest != nil && n.Routes != "", "beside a manifest, which brings its own")
	switch {
	case n.Routes == RoutesCloud && c.Spec.CloudProvider == nil && c.Spec.Azure == nil:
		ps.add("spec.network.routes", "Cloud needs a cloudProvider; add one, or give Static")
	case n.Routes == RoutesStatic && c.Spec.Azure != nil:
		ps.add("spec.network.routes", "Static does not work with azure, whose network ignores a host's routes; give Cloud")
	}
	return ranges
}

var preflightCheck = newForm(`[^\s,]+`, "the name of one preflight check, such as NumCPU")

func (ps *Problems) controlPlane(s *ClusterSpec) {
	ps.component("spec.apiServer", &s.APIServer.Component)
	ps.component("spec.controllerManager", &s.ControllerManager)
	ps.component("spec.scheduler", &s.Scheduler.Component)
	ps.args("spec.etcd.extraArgs", s.Etcd.ExtraArgs)
	ps.match("spec.etcd.imageTag", s.Etcd.ImageTag, imageTag)
	ps.match("spec.dns.imageTag", s.DNS.ImageTag, imageTag)
	ps.useless("spec.dns.imageTag", s.DNS.Disabled && s.DNS.ImageTag != "", "with CoreDNS disabled")
	if s.KubeProxy.Mode == ProxyNone {
		ps.useless("spec.kubeProxy.config", s.KubeProxy.Config != nil, "with mode: none")
		if s.Network.Manifest == nil {
			ps.add("spec.kubeProxy.mode", "none would leave Services unreachable; give a network.manifest that replaces kube-proxy")
		}
	}
	ps.matchAll("spec.ignorePreflightErrors", s.IgnorePreflightErrors, preflightCheck)
	if len(s.IgnorePreflightErrors) > 1 && slices.ContainsFunc(s.IgnorePreflightErrors, func(name string) bool { return strings.EqualFold(name, "all") }) {
		ps.add("spec.ignorePreflightErrors", "has all beside other names, which kubeadm refuses; keep all alone, or the names")
	}
	seen := taken{}
	for i, addon := range s.Addons {
		ps.match(specPath.item("addons", i).child("name"), addon.Name, shortName)
		ps.unique(seen, specPath.item("addons", i).child("name"), addon.Name)
	}
}

func (ps *Problems) component(at fieldPath, c *Component) {
	ps.args(at.child("extraArgs"), c.ExtraArgs)
	seen := taken{}
	for i, volume := range c.ExtraVolumes {
		ps.hostPath(at.item("extraVolumes", i).child("path"), volume.Path)
		ps.unique(seen, at.item("extraVolumes", i).child("path"), volume.Path)
	}
}

// args lets a name repeat, as some flags do.
func (ps *Problems) args(at fieldPath, args []Arg) {
	for i, arg := range args {
		ps.match(at.index(i).child("name"), arg.Name, flagName)
	}
}

func (ps *Problems) timing(s *ClusterSpec) {
	const at fieldPath = "spec.rollingUpdate"
	r := &s.RollingUpdate
	ps.bounds(at, r.Bounds, Bounds{}, s)
	ps.atLeast(at.child("drainTimeout"), r.DrainTimeout, time.Millisecond)
	ps.atLeast(at.child("postDrainDelay"), r.PostDrainDelay, 0)
	ps.atLeast(at.child("controlPlaneInterval"), r.ControlPlaneInterval, 0)
	ps.atLeast(at.child("workerInterval"), r.WorkerInterval, 0)
	ps.atLeast(at.child("bastionInterval"), r.BastionInterval, 0)
	ps.useless(at.child("bastionInterval"), s.Azure == nil && r.BastionInterval != nil && r.BastionInterval.Duration != defaultInterval, "without azure")
	ps.atLeast("spec.validation.timeout", s.Validation.Timeout, time.Millisecond)
	ps.atLeast("spec.validation.pollInterval", s.Validation.PollInterval, time.Millisecond)
	ps.between("spec.validation.count", s.Validation.Count, 1, 1000)
	certificates := s.Certificates
	ps.atLeast("spec.certificates.validity", certificates.Validity, time.Second)
	ps.atLeast("spec.certificates.authorityValidity", certificates.AuthorityValidity, time.Second)
	if certificates.Validity != nil && certificates.AuthorityValidity != nil && certificates.Validity.Duration > certificates.AuthorityValidity.Duration {
		ps.add("spec.certificates.validity", "is longer than authorityValidity, %v; shorten it", certificates.AuthorityValidity.Duration)
	}
}

var amount = newForm(`\d+|(100|\d\d?)%`, "a number, or a percentage up to 100%")

func (ps *Problems) bounds(at fieldPath, own, inherited Bounds, s *ClusterSpec) {
	if own.MaxSurge != nil {
		ps.amount(at.child("maxSurge"), own.MaxSurge)
		ps.useless(at.child("maxSurge"), s.Azure == nil && !isNone(own.MaxSurge), "without azure, since hosts are upgraded in place")
	}
	if own.MaxUnavailable != nil {
		ps.amount(at.child("maxUnavailable"), own.MaxUnavailable)
	}
	if own == (Bounds{}) {
		return
	}
	fill(&own.MaxSurge, inherited.MaxSurge)
	fill(&own.MaxUnavailable, inherited.MaxUnavailable)
	if isNone(own.MaxUnavailable) && (s.Azure == nil || isNone(own.MaxSurge)) {
		ps.add(at.child("maxUnavailable"), "is 0 with no surge, so that no worker could ever be replaced; raise it")
	}
}

func (ps *Problems) amount(at fieldPath, value *intstr.IntOrString) {
	if value.Type == intstr.String && !strings.HasSuffix(value.StrVal, "%") {
		ps.add(at, "%s is not %s; write a number without quotes", quoted(value.StrVal), amount.wanted)
	}
	ps.match(at, value.String(), amount)
}

func isNone(value *intstr.IntOrString) bool {
	return value != nil && strings.Trim(value.String(), "0%") == ""
}

const wasHidden = "was hidden when this spec was printed; put the real text back"

func (ps *Problems) source(use sourceUse) {
	s, ways := use.source, 0
	for _, given := range []bool{s.Inline != "", s.File != "", s.Env != "", s.SecretRef != nil} {
		if given {
			ways++
		}
	}
	switch {
	case ways > 1:
		ps.add(use.at, "is given in %d ways; keep one of inline, file, env and secretRef", ways)
	case ways == 0 && !use.syntax.mayBeEmpty():
		ps.add(use.at, "is missing; give one of inline, file, env and secretRef")
	case s.Inline == hidden:
		ps.add(use.at, wasHidden)
	case s.Inline != "":
		if _, err := use.resolve(""); err != nil {
			ps.add(use.at, "%v", err)
		}
	case s.SecretRef != nil:
		ps.explained(use.at.child("secretRef.name"), s.SecretRef.Name, validation.IsDNS1123Subdomain)
		ps.explained(use.at.child("secretRef.key"), s.SecretRef.Key, validation.IsConfigMapKey)
	case s.Env != "" && !envName.pattern.MatchString(s.Env):
		// A shell may have put the variable's value here.
		ps.add(use.at.child("env"), "is not %s", envName.wanted)
	case strings.Contains(s.File, "\n"):
		ps.add(use.at.child("file"), "has several lines; give a path here, or the text as inline")
	}
}
