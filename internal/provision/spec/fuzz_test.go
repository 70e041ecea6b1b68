package spec

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add(sample())
	for _, kind := range []Infrastructure{OnAzure, OnHosts, OnOpenTofu} {
		f.Add(strings.ReplaceAll(string(must(Starter("demo", kind))), placeholder, "10.0.0.4"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse(text)
		if err != nil {
			if problems, _ := errors.AsType[Problems](err); len(problems) == 0 {
				t.Fatalf("the error %q lists no problem", err)
			}
			return
		}
		// What is accepted is stored as JSON, and must open again.
		stored := must(json.Marshal(c))
		again, err := parse(string(stored))
		if err != nil {
			t.Fatalf("%s is refused: %v", stored, err)
		}
		wantEqual(t, string(must(json.Marshal(again))), string(stored))
	})
}
