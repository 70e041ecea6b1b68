package azure

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// document is one of the SDK's models as JSON.
type document = map[string]any

func toDocument[T any](model *T) (doc document) {
	convert(model, &doc)
	return doc
}

func toModel[T any](doc document) (model *T) {
	convert(doc, &model)
	return model
}

func convert(from, to any) {
	data, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(data, to)
	}
	if err != nil {
		panic(fmt.Sprintf("a model does not survive JSON: %v", err))
	}
}

// overlay returns have with all that want says, and keeps what Azure and other writers have added: fields that
// want leaves out, and list entries with other names or IDs. Letter case and the order of plain lists are no difference.
func overlay[T any](have, want *T) *T {
	if have == nil {
		return want
	}
	return toModel[T](overlayObject(toDocument(have), toDocument(want)))
}

// satisfies reports whether overlay would change nothing.
func satisfies[T any](have, want *T) bool {
	return have != nil && reflect.DeepEqual(toDocument(have), toDocument(overlay(have, want)))
}

func overlayValue(have, want any) any {
	switch want := want.(type) {
	case document:
		if have, ok := have.(document); ok {
			return overlayObject(have, want)
		}
	case []any:
		entries, _ := have.([]any)
		if len(entries)+len(want) == 0 {
			return have
		}
		return overlayList(entries, want)
	case string:
		if have, ok := have.(string); ok && strings.EqualFold(have, want) {
			return have
		}
	}
	return want
}

func overlayObject(have, want document) document {
	for name, value := range want {
		for present := range have {
			if strings.EqualFold(present, name) {
				name = present
			}
		}
		if value = overlayValue(have[name], value); value != nil {
			have[name] = value
		}
	}
	return have
}

func overlayList(have, want []any) []any {
	if len(want) == 0 {
		return want
	}
	first, ofObjects := want[0].(document)
	for _, key := range []string{"name", "id"} {
		if first[key] != nil {
			return overlayByKey(have, want, key)
		}
	}
	switch {
	case len(have) != len(want):
		return want
	case ofObjects:
		for i := range want {
			have[i] = overlayValue(have[i], want[i])
		}
	case slices.ContainsFunc(want, func(w any) bool { return !slices.ContainsFunc(have, func(h any) bool { return sameText(h, w) }) }):
		return want
	}
	return have
}

func overlayByKey(have, want []any, key string) []any {
	keyOf := func(entry any) any {
		object, _ := entry.(document)
		return object[key]
	}
	for _, entry := range want {
		if i := slices.IndexFunc(have, func(h any) bool { return sameText(keyOf(h), keyOf(entry)) }); i >= 0 {
			have[i] = overlayValue(have[i], entry)
		} else {
			have = append(have, entry)
		}
	}
	return have
}

func sameText(a, b any) bool { return strings.EqualFold(fmt.Sprint(a), fmt.Sprint(b)) }
