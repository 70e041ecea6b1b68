package spec

import (
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The structs that are written as one value, and the one that may hold a secret.
var (
	durationType = reflect.TypeFor[metav1.Duration]()
	amountType   = reflect.TypeFor[intstr.IntOrString]()
	sourceType   = reflect.TypeFor[Source]()
)

// field is a key of the object that a struct is written as.
type field struct {
	reflect.StructField
	key      string
	required bool
}

// fieldsOf includes those of inlined structs.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for f := range t.Fields() {
		key, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if key != "" {
			// A flag's value must be written, but may be empty.
			fields = append(fields, field{f, key, options == "" && (t != reflect.TypeFor[Arg]() || key != "value")})
			continue
		}
		for _, inner := range fieldsOf(f.Type) {
			inner.Index = append([]int{f.Index[0]}, inner.Index...)
			fields = append(fields, inner)
		}
	}
	return fields
}
