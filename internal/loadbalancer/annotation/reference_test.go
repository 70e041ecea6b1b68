package annotation

import (
	"cmp"
	_ "embed"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the generated files")

//go:embed testdata/reference.md
var prose string

//go:embed keys.go
var keysFile string

func referencePage() string {
	var tables strings.Builder
	section := ""
	// Go initialises the keys by their dependencies, which would scatter each section over the page.
	place := func(d info) int { return strings.Index(keysFile, `"`+d.name+`"`) }
	for _, d := range slices.SortedFunc(slices.Values(declared), func(a, b info) int { return place(a) - place(b) }) {
		if d.section != section {
			section = d.section
			fmt.Fprintf(&tables, "\n## %s\n\n| Annotation | Value | Default | Effect |\n|---|---|---|---|\n", section)
		}
		fmt.Fprintf(&tables, "| `%s` | %s | %s | %s |\n", d.name, d.allowed, cmp.Or(d.fallback, "none"), d.description)
	}
	const notice = "<!-- Generated from keys.go and testdata/reference.md in internal/loadbalancer/annotation. Edit those, then run `make generate`. -->\n\n"
	return notice + strings.Replace(prose, "\n<!-- tables -->\n", tables.String(), 1)
}

func TestGeneratedFiles(t *testing.T) {
	for name, want := range map[string]string{"docs/annotations.md": referencePage(), "deploy/admission-policy.yaml": admissionPolicy()} {
		path := "../../../" + name
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := gocmp.Diff(string(got), want); diff != "" {
			t.Errorf("%s is stale; run make generate:\n%s", name, diff)
		}
	}
}

func TestEveryKeyIsDeclaredOnce(t *testing.T) {
	seen := map[string]bool{}
	for _, d := range declared {
		seen[d.name] = true
		if !strings.Contains(referencePage(), "| `"+d.name+"` |") || !strings.HasSuffix(d.description, ".") || strings.Contains(d.allowed+d.description, "|") {
			t.Errorf("%s has no proper row on the page", d.name)
		}
	}
	for _, d := range declared {
		if n := strings.Count(referencePage(), "\n## "+d.section+"\n"); n != 1 {
			t.Errorf("the section of %s stands %d times on the page", d.name, n)
		}
	}
	if len(seen) != 47 || len(declared) != 47 {
		t.Errorf("got %d keys in %d declarations, want 47", len(seen), len(declared))
	}
}
