package addon

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apicontent "k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

// maxManifestSize leaves room for the output of a chart with its CRDs.
const maxManifestSize = 16 << 20

var lineNumber = regexp.MustCompile(`line \d+`)

// read returns a manifest's objects: Namespaces, then CRDs, then the rest as they are written.
func (from origin) read(manifest string) ([]*object, error) {
	objects, err := from.parse(manifest)
	if err == nil && len(objects) == 0 {
		// Taken at its word, a failed download would delete the whole add-on.
		return nil, fmt.Errorf("%s holds no object; check its source, or take it out of the spec", from.field)
	}
	rank := map[schema.GroupKind]int{namespaceKind: -2, definitionKind: -1}
	slices.SortStableFunc(objects, func(a, b *object) int { return cmp.Compare(rank[a.groupKind()], rank[b.groupKind()]) })
	return objects, err
}

func (from origin) parse(manifest string) (objects []*object, _ error) {
	if len(manifest) > maxManifestSize {
		return nil, fmt.Errorf("%s is larger than 16 MiB; split it into several add-ons", from.field)
	}
	text, err := userfile.Text([]byte(manifest))
	if err != nil {
		return nil, fmt.Errorf("%s %w", from.field, err)
	}
	var faults []error
	decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)+1)
	for number := 1; ; number++ {
		var raw json.RawMessage
		var document any
		err := decoder.Decode(&raw)
		if err == nil && len(raw) > 0 {
			err = utiljson.Unmarshal(raw, &document)
		}
		if errors.Is(err, io.EOF) {
			return objects, errors.Join(faults...)
		}
		if err != nil {
			fault := fmt.Errorf("%s, document %d: %s%s", from.field, number, syntaxFault(err), userfile.PasteHint(text))
			return objects, errors.Join(append(faults, fault)...)
		}
		for _, item := range flatten(document) {
			if o, err := from.newObject(item); err != nil {
				faults = append(faults, fmt.Errorf("%s, document %d: %w", from.field, number, err))
			} else {
				objects = append(objects, o)
			}
		}
	}
}

// syntaxFault leaves out the parser's words, which may quote a secret.
func syntaxFault(err error) string {
	if line := lineNumber.FindString(err.Error()); line != "" {
		return "it is neither YAML nor JSON at its " + line + "; check the indentation and quotes there"
	}
	return "it is neither YAML nor JSON; check its indentation, and quote values that start with * or {"
}

// flatten replaces a List with its items, and an empty document with nothing.
func flatten(document any) (items []any) {
	if document == nil {
		return nil
	}
	fields, _ := document.(map[string]any)
	kind, _ := fields["kind"].(string)
	listed, isList := fields["items"].([]any)
	if !isList || !strings.HasSuffix(kind, "List") {
		return []any{document}
	}
	for _, item := range listed {
		items = append(items, flatten(item)...)
	}
	return items
}

func (from origin) newObject(document any) (*object, error) {
	fields, _ := document.(map[string]any)
	o := &object{Unstructured: &unstructured.Unstructured{Object: fields}, origin: from}
	switch kind := o.GroupVersionKind(); {
	case kind.Kind == "" || kind.Version == "":
		return nil, errors.New("it is not a Kubernetes object; give it apiVersion and kind")
	case o.GetName() == "":
		return nil, fmt.Errorf("the %s has no name; set metadata.name, as text", kind.Kind)
	case len(apicontent.IsPathSegmentName(o.GetName())) > 0 || len(apicontent.IsPathSegmentName(o.GetNamespace())) > 0:
		return nil, fmt.Errorf("%s cannot be so named; leave out / and %%", describe(o.Unstructured))
	}
	for _, field := range []string{"labels", "annotations"} {
		if value, _, _ := unstructured.NestedFieldNoCopy(fields, "metadata", field); value == nil {
			unstructured.RemoveNestedField(fields, "metadata", field)
		} else if _, _, err := unstructured.NestedNullCoercingStringMap(fields, "metadata", field); err != nil {
			return nil, fmt.Errorf("%s has %s that are not text; put their values in quotes", describe(o.Unstructured), field)
		}
	}
	dropBookkeeping(o.Unstructured)
	if o.groupKind() == secretKind && !foldStringData(fields) {
		return nil, fmt.Errorf("%s has stringData that is not text; put its values in quotes", describe(o.Unstructured))
	}
	if o.GetKind() == "ClusterRole" && fields["aggregationRule"] != nil {
		delete(fields, "rules") // A controller fills them in, and each apply would empty them again.
	}
	mark(o.Unstructured, "labels", Label, from.addon)
	if from.sensitive {
		mark(o.Unstructured, "annotations", sensitiveAnnotation, "true")
	}
	return o, nil
}

// mark sets a label or an annotation, in metadata that newObject has checked.
func mark(u *unstructured.Unstructured, field, key, value string) {
	_ = unstructured.SetNestedField(u.Object, value, "metadata", field, key)
}

// foldStringData moves stringData into data. Server-side apply never removes a key that leaves stringData.
func foldStringData(secret map[string]any) (ok bool) {
	plain, _, err := unstructured.NestedNullCoercingStringMap(secret, "stringData")
	if err != nil && secret["stringData"] != nil {
		return false
	}
	delete(secret, "stringData")
	if secret["data"] == nil {
		delete(secret, "data")
	}
	for key, value := range plain {
		if unstructured.SetNestedField(secret, base64.StdEncoding.EncodeToString([]byte(value)), "data", key) != nil {
			return false
		}
	}
	return true
}

// withoutRepeats keeps the first of objects that are alike. Two that differ would undo each other for ever.
func withoutRepeats(objects []*object) (unique []*object, _ error) {
	var faults []error
	seen := map[reference]*object{}
	for _, o := range objects {
		first, repeated := seen[o.reference()]
		if !repeated {
			seen[o.reference()], unique = o, append(unique, o)
			continue
		}
		same := o.DeepCopy()
		mark(same, "labels", Label, first.addon)
		if !reflect.DeepEqual(same, first.Unstructured) {
			faults = append(faults, fmt.Errorf("%s: %s is in %s already, and differs; keep one of them", o.field, describe(o.Unstructured), first.field))
		}
	}
	return unique, errors.Join(faults...)
}
