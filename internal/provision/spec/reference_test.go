package spec

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	referencePath = "../../../docs/spec.md"
	referenceMark = "<!-- The rest is written by go generate, from the types in internal/provision/spec. -->\n"
)

var update = flag.Bool("update", false, "rewrite the fields in docs/spec.md")

// comments maps Type and Type.Field to its comment.
func comments() map[string]string {
	found := map[string]string{}
	for _, name := range must(filepath.Glob("*.go")) {
		ast.Inspect(must(parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)), func(node ast.Node) bool {
			declaration, ok := node.(*ast.GenDecl)
			if !ok || declaration.Tok != token.TYPE {
				return true
			}
			named := declaration.Specs[0].(*ast.TypeSpec)
			found[named.Name.Name] = declaration.Doc.Text()
			if structure, ok := named.Type.(*ast.StructType); ok {
				for _, f := range structure.Fields.List {
					for _, name := range f.Names {
						found[named.Name.Name+"."+name.Name] = f.Doc.Text()
					}
				}
			}
			return false
		})
	}
	return found
}

func TestEnumsAgreeWithTheMarkersForCRDs(t *testing.T) {
	marked, listed := map[string]string{}, map[string]string{}
	for name, comment := range comments() {
		if _, values, found := strings.Cut(comment, "+kubebuilder:validation:Enum="); found {
			marked[strings.ReplaceAll(name, ".", "")], _, _ = strings.Cut(values, "\n")
		}
	}
	for enum, values := range enums {
		listed[enum.Name()] = strings.Join(values, ";")
	}
	wantEqual(t, listed, marked)
}

// reference describes each struct once, in the order of first use.
type reference struct {
	comments map[string]string
	queue    []reflect.Type
}

func (r *reference) typeName(t reflect.Type) string {
	switch {
	case enums[t] != nil:
		return "`" + strings.Join(enums[t], "`, `") + "`"
	case t == durationType:
		return "duration"
	case t == amountType:
		return "number or percentage"
	case t.Kind() == reflect.Pointer:
		return r.typeName(t.Elem())
	case t.Kind() == reflect.Slice:
		return "list of " + r.typeName(t.Elem())
	case t.Kind() == reflect.Struct:
		if !slices.Contains(r.queue, t) {
			r.queue = append(r.queue, t)
		}
		return fmt.Sprintf("[%s](#%s)", t.Name(), strings.ToLower(t.Name()))
	}
	return map[reflect.Kind]string{reflect.String: "text", reflect.Bool: "boolean", reflect.Int32: "number", reflect.Map: "map of text"}[t.Kind()]
}

func (r *reference) meaning(t reflect.Type, f field) string {
	owner := t
	if len(f.Index) > 1 {
		owner = t.FieldByIndex(f.Index[:len(f.Index)-1]).Type
	}
	comment, _, _ := strings.Cut("\n"+r.comments[owner.Name()+"."+f.Name], "\n+")
	return strings.Join(strings.Fields(comment), " ")
}

func TestReferenceIsCurrent(t *testing.T) {
	r := reference{comments(), []reflect.Type{reflect.TypeFor[ClusterSpec]()}}
	var tables strings.Builder
	for i := 0; i < len(r.queue); i++ { //nolint:intrange // The queue grows meanwhile.
		fmt.Fprintf(&tables, "\n### %s\n\n| Field | Type | Meaning |\n|---|---|---|\n", r.queue[i].Name())
		for _, f := range fieldsOf(r.queue[i]) {
			kind, meaning := r.typeName(f.Type), r.meaning(r.queue[i], f)
			if kind == "" || meaning == "" {
				t.Errorf("%s.%s has no comment, or a type that the decoder does not read", r.queue[i].Name(), f.Name)
			}
			if f.required {
				kind += " (required)"
			}
			fmt.Fprintf(&tables, "| `%s` | %s | %s |\n", f.key, kind, meaning)
		}
	}
	page := string(must(os.ReadFile(referencePath)))
	prose, _, _ := strings.Cut(page, referenceMark)
	if want := prose + referenceMark + tables.String(); *update {
		write(t, referencePath, want)
	} else if page != want {
		t.Error("docs/spec.md is out of date; run go generate ./internal/provision/spec")
	}
	_, example, _ := strings.Cut(prose, "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	if _, err := parse(example); err != nil {
		t.Errorf("the page's example: %v", err)
	}
}
