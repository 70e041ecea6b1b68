package spec

import (
	"maps"
	"net/netip"
	"net/url"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lazuli-k8s/lazuli/internal/suggest"
)

// The checks of single values pass over an empty one, which everyValue reports if it is required.

// everyValue makes the checks that follow from the types alone.
func (ps *Problems) everyValue(at fieldPath, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			ps.everyValue(at, v.Elem())
		}
	case reflect.Slice:
		for i := range v.Len() {
			if v.Index(i).Kind() == reflect.String && v.Index(i).IsZero() && !strings.HasSuffix(string(at), ".command") {
				ps.add(at.index(i), "is empty; fill it in, or remove it")
			}
			ps.everyValue(at.index(i), v.Index(i))
		}
	case reflect.Struct:
		if v.Type() == durationType || v.Type() == amountType {
			return
		}
		for _, f := range fieldsOf(v.Type()) {
			value := v.FieldByIndex(f.Index)
			if f.required && (value.IsZero() || value.Kind() == reflect.Slice && value.Len() == 0) && f.Type != sourceType {
				ps.missing(at.child(f.key), f.Type)
			}
			if f.key != "inline" {
				ps.everyValue(at.child(f.key), value)
			}
		}
	case reflect.String:
		ps.text(at, v.String(), enums[v.Type()])
	default:
	}
}

func (ps *Problems) missing(at fieldPath, t reflect.Type) {
	if values := enums[t]; values != nil {
		ps.add(at, "is missing; give %s", either(values))
		return
	}
	ps.add(at, "is missing; add it")
}

func (ps *Problems) text(at fieldPath, value string, allowed []string) {
	switch {
	case strings.EqualFold(filepath.Base(value), placeholder):
		ps.add(at, "is still %s; fill it in", placeholder)
	case strings.Contains(value, hidden):
		ps.add(at, wasHidden)
	case strings.ContainsRune(value, 0):
		ps.add(at, "has a NUL character; remove it")
	case value != "" && allowed != nil && !slices.Contains(allowed, value):
		ps.notAmong(at, value, allowed)
	}
}

func (ps *Problems) notAmong(at fieldPath, value string, allowed []string) {
	if nearest, isNear := suggest.Nearest(value, allowed); isNear {
		ps.add(at, "%s is not known; did you mean %s?", quoted(value), nearest)
		return
	}
	ps.add(at, "%s is not known; give %s", quoted(value), either(allowed))
}

// form is a pattern for a value, and what to call it.
type form struct {
	pattern *regexp.Regexp
	wanted  string
}

func newForm(pattern, wanted string) form {
	return form{regexp.MustCompile(`^(?:` + pattern + `)$`), wanted}
}

const imageNamePattern = `[a-zA-Z0-9][a-zA-Z0-9._-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*`

var (
	shortName = newForm(`[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?`, "a name of up to 63 lower-case letters, digits and inner dashes")
	userName  = newForm(`[\w][\w.@\\-]{0,255}\$?`, "a user's name")
	envName   = newForm(`[A-Za-z_]\w*`, "a variable's name; use letters, digits and _, with no $")
	flagName  = newForm(`[A-Za-z0-9][\w.-]*`, "a flag's name; leave out the leading dashes, and give its value as value")
	checksum  = newForm(`[0-9a-f]{64}`, "a SHA-256 checksum of 64 hexadecimal digits")
	imageTag  = newForm(`\w[\w.-]{0,127}`, "an image's tag, such as v1.12.1")
	imagePath = newForm(imageNamePattern, "a registry or a path in one, such as registry.example.com/k8s, with no scheme, tag or last slash")
	imageName = newForm(imageNamePattern+`(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?`, "an image's name, such as registry.example.com/app:v1")
)

func (ps *Problems) match(at fieldPath, value string, f form) {
	if value != "" && !f.pattern.MatchString(value) {
		ps.add(at, "%s is not %s", quoted(value), f.wanted)
	}
}

func (ps *Problems) matchAll(at fieldPath, values []string, f form) {
	for i, value := range values {
		ps.match(at.index(i), value, f)
	}
}

// explained reports the first reason that one of Kubernetes' own checks gives.
func (ps *Problems) explained(at fieldPath, value string, check func(string) []string) {
	if reasons := check(value); value != "" && len(reasons) > 0 {
		reason, _, _ := strings.Cut(reasons[0], " (e.g.")
		ps.add(at, "%s is not valid: %s", quoted(value), reason)
	}
}

// useless reports a field that is set where it would do nothing.
func (ps *Problems) useless(at fieldPath, isSet bool, why string) {
	if isSet {
		ps.add(at, "has no effect %s; remove it", why)
	}
}

func (ps *Problems) between(at fieldPath, value, least, most int32) {
	if value < least || value > most {
		ps.add(at, "is %d; give %d to %d", value, least, most)
	}
}

func (ps *Problems) port(at fieldPath, port int32) { ps.between(at, port, 1, 65535) }

func (ps *Problems) atLeast(at fieldPath, d *metav1.Duration, least time.Duration) {
	if d != nil && d.Duration < least {
		ps.add(at, "is %v; give %v or more", d.Duration, least)
	}
}

func (ps *Problems) singleLine(at fieldPath, value string) {
	if strings.ContainsFunc(value, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
		ps.add(at, "has a line break or control character; give one line")
	}
}

func (ps *Problems) hostPath(at fieldPath, value string) {
	ps.singleLine(at, value)
	switch clean := path.Clean(value); {
	case value == "":
	case !path.IsAbs(value) || clean == "/":
		ps.add(at, "%s is not a path below /; start it with a slash", quoted(value))
	case clean != value:
		ps.add(at, "%s is not in its shortest form; write %s", quoted(value), quoted(clean))
	}
}

func isAddress(value string) bool {
	address, err := netip.ParseAddr(value)
	return err == nil && address.Zone() == ""
}

var digitsAndDots = regexp.MustCompile(`^[\d.]+$`)

func isDNSName(value string) bool {
	return len(validation.IsDNS1123Subdomain(strings.ToLower(value))) == 0 && !digitsAndDots.MatchString(value)
}

func (ps *Problems) nameOrAddress(at fieldPath, value string) {
	if value != "" && !isAddress(value) && !isDNSName(value) {
		ps.add(at, "%s is not a DNS name or an IP address; give one with no scheme, user or port", quoted(value))
	}
}

// webURL never quotes the value, which may hold a password or a signature.
func (ps *Problems) webURL(at fieldPath, value string) {
	u, err := url.Parse(value)
	switch {
	case value == "":
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || strings.ContainsFunc(value, unicode.IsSpace):
		ps.add(at, "is not a URL; write it like https://example.com/path")
	case u.User != nil:
		ps.add(at, "has a user or password, which logs would show; remove it")
	}
}

func (ps *Problems) baseURL(at fieldPath, value string) {
	ps.webURL(at, value)
	if strings.ContainsAny(value, "?#") {
		ps.add(at, "has a query or fragment, but paths are added to it; remove that part")
	}
}

// ipRange returns the zero Prefix, which overlaps nothing, unless value is an IPv4 range.
func (ps *Problems) ipRange(at fieldPath, value string) netip.Prefix {
	prefix, err := netip.ParsePrefix(value)
	switch {
	case value == "":
	case isAddress(value) && !strings.Contains(value, ":"):
		ps.add(at, "%s is not a range; for that one address write %s/32", quoted(value), value)
	case err != nil || !prefix.Addr().Is4():
		ps.add(at, "%s is not an IPv4 range; write it like 10.0.0.0/16", quoted(value))
	case prefix != prefix.Masked():
		ps.add(at, "%s does not start at its range's first address; did you mean %s?", value, prefix.Masked())
	default:
		return prefix
	}
	return netip.Prefix{}
}

// taken is the values that a list has used so far.
type taken map[string]bool

func (ps *Problems) unique(seen taken, at fieldPath, value string) {
	if seen[value] && value != "" {
		ps.add(at, "%s is given twice; change or remove one", quoted(value))
	}
	seen[value] = true
}

func sortedKeys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }
