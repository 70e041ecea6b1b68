package state

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/azsim/arm"
	"github.com/lazuli-k8s/lazuli/internal/azsim/view"
)

const (
	globalLocation   = "global"
	maxRecordsInASet = 20
	maxTTL           = 1<<31 - 1
)

var (
	zoneName   = regexp.MustCompile(`^[\w-]{1,63}(\.[\w-]{1,63})+$`)
	recordName = regexp.MustCompile(`^(@|(\*|[\w-]{1,63})(\.[\w-]{1,63})*)$`)
)

func dnsZoneKind() kind {
	return kind{
		etags: plainETags,
		fill: func(w *write) *arm.Error {
			w.body.Props().Set("maxNumberOfRecordSets", 10_000)
			if w.id.Type == arm.DNSZones {
				w.body.Props().Merge(doc{"zoneType": "Public", "nameServers": []string{"ns1.azsim.invalid.", "ns2.azsim.invalid."}})
			}
			return nil
		},
		check: func(w *write) *arm.Error {
			if !zoneName.MatchString(w.id.Name()) {
				return arm.Guessed("BadRequest", "The zone name '%s' is invalid. It needs two or more labels, and no dot at its end.", w.id.Name())
			}
			return nil
		},
		answer: func(w *write, change *Change) {
			change.Synchronous, change.NoOperation = w.id.Type == arm.DNSZones, w.id.Type == arm.DNSZones
		},
		removed: (*Cloud).removeWithin,
	}
}

// recordKind is for A records. The public and the private service spell their fields differently.
func recordKind(ttl, records string) kind {
	return kind{
		etags:     plainETags,
		immediate: true,
		fill: func(w *write) *arm.Error {
			props := w.body.Props()
			if w.Method == http.MethodPatch {
				props.Merge(w.Body.Props())
			}
			props.Default(doc{records: []doc{}})
			props["fqdn"] = strings.TrimPrefix(strings.ToLower(w.id.Name()+"."+w.id.Names[0]+"."), "@.")
			return nil
		},
		check: func(w *write) *arm.Error { return checkRecord(w, ttl, records) },
	}
}

func checkRecord(w *write, ttl, records string) *arm.Error {
	props := w.body.Props()
	switch {
	case !recordName.MatchString(w.id.Name()):
		return arm.Guessed("BadRequest", "The record name '%s' is invalid. It is relative to its zone, with '@' for the zone itself.", w.id.Name())
	case !props.Has(ttl) || props.Int(ttl) < 0 || props.Int(ttl) > maxTTL:
		return arm.Guessed("BadRequest", "Record set '%s' needs a %s between 0 and %d.", w.id.Name(), ttl, maxTTL)
	case len(props.Objs(records)) > maxRecordsInASet:
		return arm.Guessed("BadRequest", "Record set '%s' can have %d records at most.", w.id.Name(), maxRecordsInASet)
	}
	seen := map[string]bool{}
	for _, record := range props.Objs(records) {
		address := record.Str("ipv4Address")
		if !view.Address(address).Is4() || seen[address] {
			return arm.Guessed("BadRequest", "The address '%s' in record set '%s' is given twice, or is not IPv4.", address, w.id.Name())
		}
		seen[address] = true
	}
	return nil
}
