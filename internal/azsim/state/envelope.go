package state

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
)

const (
	maxTags           = 50
	maxTagNameLength  = 512
	maxTagValueLength = 256
	maxNameLength     = 80
)

var networkName = regexp.MustCompile(`^[a-zA-Z0-9]([\w.-]*\w)?$`)

// identify sets the IDs, names and types, and drops what only Azure may set.
func (w *write) identify() *arm.Error {
	name := w.id.Name()
	if w.id.Type == arm.ScaleSetVMs {
		name = w.old.Str("name")
	}
	w.body.Merge(doc{"id": w.id.String(), "name": name, "type": string(w.id.Type), "location": regionName(w.body.Str("location"))})
	if !hasLocation(w.id.Type) {
		w.body.Delete("location")
	}
	props := w.body.Ensure("properties")
	stripDerived(w.kind, w.body)
	if w.id.Type.IsNetworking() {
		props.Keep(w.old.Props(), "resourceGuid")
		if !props.Has("resourceGuid") {
			props["resourceGuid"] = w.cloud.GUID()
		}
	}
	for _, array := range w.kind.children {
		children := props.Objs(array)
		props.SetObjs(array, children)
		seen := make(map[string]bool, len(children))
		for _, child := range children {
			identifyChild(w.body, array, child)
			name := strings.ToLower(child.Str("name"))
			if name == "" {
				return arm.Guessed("InvalidResourceName", "An entry of %s in %s has no name.", array, w.id)
			}
			if seen[name] {
				return arm.Guessed("DuplicateResourceName", "Resource %s is defined twice.", child.Str("id"))
			}
			seen[name] = true
		}
	}
	return nil
}

func identifyChild(parent doc, array string, child doc) {
	child["id"] = parent.Str("id") + "/" + array + "/" + child.Str("name")
	child["type"] = parent.Str("type") + "/" + array
	child.Ensure("properties")
}

// stripDerived removes everything that rendering adds.
func stripDerived(k kind, body doc) {
	strip := func(d doc, array string) {
		d.Delete("etag")
		d.Props().Delete("provisioningState")
		d.Props().Delete(k.derived[array]...)
	}
	strip(body, "")
	for _, array := range k.children {
		for _, child := range body.Props().Objs(array) {
			strip(child, array)
		}
	}
}

func regionName(location string) string {
	return strings.ToLower(strings.ReplaceAll(location, " ", ""))
}

// checkEnvelope validates what all resources share: location, zones, tags and names.
func (w *write) checkEnvelope() *arm.Error {
	if !hasLocation(w.id.Type) {
		return nil
	}
	location := w.body.Str("location")
	if w.id.Type.IsDNS() {
		if location != globalLocation {
			return arm.Guessed("LocationNotAvailableForResourceType", "The provided location '%s' is not available for a DNS zone. It must be '%s'.", location, globalLocation)
		}
		return checkTags(w.body.Obj("tags"))
	}
	if w.old != nil && location != w.old.Str("location") {
		return arm.Errorf(http.StatusConflict, "InvalidResourceLocation", "The resource '%s' already exists in location '%s'.", w.id, w.old.Str("location")).AtGateway()
	}
	if w.old != nil && !sameZones(w.body, w.old) && !w.addsZones() {
		return zonesChanged(w.id.String())
	}
	return firstError(
		func() *arm.Error { return checkZones(w.id.String(), location, w.body.Strs("zones")) },
		func() *arm.Error { return checkTags(w.body.Obj("tags")) },
		w.checkNames,
	)
}

// addsZones reports whether a scale set keeps all its zones, which is all that it must.
func (w *write) addsZones() bool {
	return w.id.Type == arm.ScaleSets && !slices.ContainsFunc(w.old.Strs("zones"), func(zone string) bool { return !oneOf(zone, w.body.Strs("zones")...) })
}

func sameZones(a, b doc) bool {
	return slices.Equal(slices.Sorted(slices.Values(a.Strs("zones"))), slices.Sorted(slices.Values(b.Strs("zones"))))
}

func zonesChanged(id string) *arm.Error {
	return arm.Guessed("ResourceAvailabilityZonesCannotBeModified", "Resource %s has an existing availability zone constraint, which cannot be changed.", id)
}

func checkZones(id, location string, zones []string) *arm.Error {
	regions := Regions()
	at := slices.IndexFunc(regions, func(r Region) bool { return r.Name == location })
	if at < 0 {
		var names []string
		for _, region := range regions {
			names = append(names, region.Name)
		}
		return arm.Guessed("LocationNotAvailableForResourceType", "The provided location '%s' is not available. List of available regions is '%s'.", location, strings.Join(names, ","))
	}
	for _, zone := range zones {
		if len(regions[at].Zones) == 0 {
			return arm.Invalid("LocationNotSupportAvailabilityZones", "The resource '%s' does not support availability zones at location '%s'.", id, location)
		}
		if !slices.Contains(regions[at].Zones, zone) {
			return arm.Invalid("InvalidAvailabilityZone", "The zone(s) '%s' for resource '%s' is not supported. The supported zones for location '%s' are '%s'.", zone, id, location, strings.Join(regions[at].Zones, ","))
		}
	}
	return nil
}

func checkTags(tags doc) *arm.Error {
	if len(tags) > maxTags {
		return arm.Guessed("TooManyTags", "The resource has %d tags. The maximum is %d.", len(tags), maxTags)
	}
	seen := map[string]bool{}
	for _, name := range tags.Keys() {
		switch {
		case utf8.RuneCountInString(name) > maxTagNameLength:
			return arm.Guessed("InvalidTagNameLength", "Tag name '%s' is too large. The maximum is %d characters.", name, maxTagNameLength)
		case name == "" || strings.ContainsAny(name, `<>%&\?/`):
			return arm.Guessed("InvalidTagNameCharacters", `The tag name '%s' is empty or has one of the reserved characters '<,>,%%,&,\,?,/'.`, name)
		case seen[strings.ToLower(name)]:
			return arm.Guessed("DuplicateTagName", "Tag name '%s' is given twice. Tag names ignore case.", name)
		case utf8.RuneCountInString(tags.Str(name)) > maxTagValueLength:
			return arm.Invalid("InvalidTagValueLength", "Tag value too large. Following tag value '%s' exceeded the maximum length. Maximum allowed length for tag value - '%d' characters.", tags.Str(name), maxTagValueLength)
		}
		seen[strings.ToLower(name)] = true
	}
	return nil
}

func (w *write) checkNames() *arm.Error {
	if !w.id.Type.IsNetworking() {
		return nil
	}
	all := []doc{w.body}
	for _, array := range w.kind.children {
		all = append(all, w.body.Props().Objs(array)...)
	}
	for _, d := range all {
		if name := d.Str("name"); len(name) > maxNameLength || !networkName.MatchString(name) {
			return arm.Guessed("InvalidResourceName",
				"The name of resource %s is invalid. It can be up to %d characters long, must begin with a letter or digit, must end with a word character, and may contain word characters, '.' and '-'.", d.Str("id"), maxNameLength)
		}
	}
	return nil
}
