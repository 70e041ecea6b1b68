package spec

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lazuli-k8s/lazuli/internal/suggest"
)

const (
	// maxExpanded bounds what aliases may make of a file, in bytes. Each value counts valueCost beside its text.
	maxExpanded   = 8 << 20
	valueCost     = 16
	maxMergeDepth = 16
)

// notRead is what an API server adds to an object, so that the output of kubectl get loads.
var notRead = []fieldPath{
	"status", "metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp", "metadata.selfLink",
	"metadata.deletionTimestamp", "metadata.deletionGracePeriodSeconds", "metadata.finalizers", "metadata.ownerReferences", "metadata.managedFields",
}

// decoder fills one object from YAML. Unlike the libraries' decoders it goes on after a mistake, knows each
// field's path and line, and keeps a value's text, so that 1.30 and 0644 are not read as numbers.
type decoder struct {
	problems Problems
	lines    map[fieldPath]int
	// unread has the places that lack a value only because of a mistake in problems.
	unread map[fieldPath]bool
	// budget is what is left of the file's maxExpanded.
	budget *int
}

func (d *decoder) fail(node *yaml.Node, at fieldPath, format string, args ...any) {
	d.problems.add(at, format, args...)
	d.problems[len(d.problems)-1].Line = node.Line
	d.unread[at] = true
}

// follow resolves an alias. It returns nil once the budget is spent.
func (d *decoder) follow(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if *d.budget -= valueCost + len(node.Value); *d.budget < 0 {
		return nil
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func (d *decoder) value(node *yaml.Node, v reflect.Value, at fieldPath) {
	if node = d.follow(node); node == nil || slices.Contains(notRead, at) {
		return
	}
	t := v.Type()
	switch {
	case isNull(node):
		if node.Value == "" && (t == reflect.TypeFor[*Spot]() || t == reflect.TypeFor[*NVIDIA]()) {
			d.fail(node, at, "has no value; write {} to turn it on, or remove it")
		}
	case node.Tag != "" && (!strings.HasPrefix(node.Tag, "!!") || node.Tag == "!!binary"):
		d.fail(node, at, "has a YAML tag; put quotes around a value that starts with !")
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		d.value(node, v.Elem(), at)
	case t.Kind() == reflect.Slice:
		d.list(node, v, at)
	case t.Kind() == reflect.Map:
		d.dictionary(node, v, at)
	case t.Kind() == reflect.Struct && t != durationType && t != amountType:
		d.object(node, v, at)
	case node.Kind != yaml.ScalarNode && strings.HasSuffix(string(at), ".inline"):
		d.fail(node, at, "must be text; write inline: | and indent the text below it")
	case node.Kind != yaml.ScalarNode:
		d.fail(node, at, "must be a single value; put quotes around one that has brackets or a colon")
	default:
		if wanted := setScalar(v, node.Value); wanted != "" {
			d.fail(node, at, "%s is not %s", quoted(node.Value), wanted)
		}
	}
}

// setScalar says what is wanted if text is not that.
func setScalar(v reflect.Value, text string) (wanted string) {
	word := strings.ToLower(strings.TrimSpace(text))
	number, numberErr := strconv.ParseInt(strings.TrimSuffix(word, ".0"), 10, 32)
	switch {
	case v.Kind() == reflect.String:
		v.SetString(spelling(text, enums[v.Type()]))
	case v.Kind() == reflect.Bool:
		if v.SetBool(slices.Contains([]string{"true", "yes", "on"}, word)); !v.Bool() && !slices.Contains([]string{"false", "no", "off"}, word) {
			return "true or false"
		}
	case v.Type() == durationType:
		duration, err := time.ParseDuration(strings.ReplaceAll(word, " ", ""))
		if err != nil {
			return "a duration; write it like 30s, 15m or 720h (the largest unit is h)"
		}
		v.Set(reflect.ValueOf(metav1.Duration{Duration: duration}))
	case v.Type() == amountType && numberErr == nil:
		v.Set(reflect.ValueOf(intstr.FromInt32(int32(number))))
	case v.Type() == amountType:
		v.Set(reflect.ValueOf(intstr.FromString(word)))
	case numberErr != nil:
		return "a whole number below 2147483648; write digits alone"
	default:
		v.SetInt(number)
	}
	return ""
}

func (d *decoder) list(node *yaml.Node, v reflect.Value, at fieldPath) {
	if node.Kind != yaml.SequenceNode {
		d.fail(node, at, "must be a list; put it in [ ], or start each entry with a dash")
		return
	}
	for i, entry := range node.Content {
		if *d.budget < 0 {
			return
		}
		d.lines[at.index(i)] = entry.Line
		if isNull(entry) {
			d.fail(entry, at.index(i), "is empty; fill it in, or remove it")
		}
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		d.value(entry, v.Index(i), at.index(i))
	}
}

func (d *decoder) dictionary(node *yaml.Node, v reflect.Value, at fieldPath) {
	for _, entry := range d.entries(node, at, func(key string) string { return key }, 0) {
		var text string
		d.lines[at.key(entry.key)] = entry.keyNode.Line
		d.value(entry.value, reflect.ValueOf(&text).Elem(), at.key(entry.key))
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		v.SetMapIndex(reflect.ValueOf(entry.key), reflect.ValueOf(text))
	}
}

func (d *decoder) object(node *yaml.Node, v reflect.Value, at fieldPath) {
	isSource := v.Type() == sourceType
	if isSource && node.Kind != yaml.MappingNode {
		d.fail(node, at, "must say where its text is; write {inline: TEXT}, {file: PATH}, {env: NAME} or {secretRef: {name: NAME, key: KEY}}")
		return
	}
	fields := fieldsOf(v.Type())
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	for _, entry := range d.entries(node, at, func(key string) string { return spelling(key, keys) }, 0) {
		if i := slices.Index(keys, entry.key); i >= 0 {
			d.lines[at.child(entry.key)] = entry.keyNode.Line
			d.value(entry.value, v.FieldByIndex(fields[i].Index), at.child(entry.key))
			continue
		}
		nearest, isNear := suggest.Nearest(entry.key, keys)
		switch {
		case isNear:
			d.fail(entry.keyNode, at.unknown(entry.key), "is not a field; did you mean %s?", nearest)
			d.unread[at.child(nearest)] = true
		case isSource:
			// The key may be the part of a password that follows a comma.
			d.fail(entry.keyNode, at, "has a key other than %s; put inline text in quotes, or below inline: |", either(keys))
		default:
			d.fail(entry.keyNode, at.unknown(entry.key), "is not a field here; check its indentation, or use %s", either(keys))
		}
	}
}

type entry struct {
	key            string
	keyNode, value *yaml.Node
}

// entries returns a mapping's own, and then those that << adds. spell gives a key its one spelling.
func (d *decoder) entries(node *yaml.Node, at fieldPath, spell func(string) string, depth int) []entry {
	if node.Kind != yaml.MappingNode {
		d.fail(node, at, "must be keys with values, as in key: value; check the indentation, the dashes and the space after each colon")
		return nil
	}
	var own, merged []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		keyNode := d.follow(pair[0])
		if keyNode == nil {
			return nil
		}
		key := spell(keyNode.Value)
		switch line, twice := seen[key]; {
		case keyNode.Kind != yaml.ScalarNode:
			d.fail(keyNode, at, "has a key that is not text; fill in any {{ template }}")
		case keyNode.ShortTag() == "!!merge":
			merged = append(merged, d.merge(pair[1], at, spell, depth+1)...)
		case twice:
			d.fail(keyNode, at.unknown(key), "is given twice, here and at line %d; keep one, or put --- between two objects", line)
		default:
			seen[key] = keyNode.Line
			own = append(own, entry{key, keyNode, pair[1]})
		}
	}
	for _, inherited := range merged {
		if _, replaced := seen[inherited.key]; !replaced {
			seen[inherited.key] = inherited.keyNode.Line
			own = append(own, inherited)
		}
	}
	return own
}

func (d *decoder) merge(node *yaml.Node, at fieldPath, spell func(string) string, depth int) []entry {
	if depth > maxMergeDepth {
		*d.budget = -1
	}
	if node = d.follow(node); node == nil {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return d.entries(node, at, spell, depth)
	}
	var merged []entry
	for _, part := range node.Content {
		merged = append(merged, d.merge(part, at, spell, depth+1)...)
	}
	return merged
}
