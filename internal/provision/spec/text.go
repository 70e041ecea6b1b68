package spec

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// asYAML rewrites JSON, line for line, without what the YAML parser lacks: comments, tabs, some escapes,
// and objects in a row. Other text is returned as it is.
func asYAML(text []byte) []byte {
	plain := text
	if standard, err := hujson.Standardize(append(bytes.Clone(text), '\n')); err == nil {
		plain = standard
	}
	var rewritten []byte
	decoder := json.NewDecoder(bytes.NewReader(plain))
	for end := 0; len(bytes.TrimSpace(plain[end:])) > 0; end = int(decoder.InputOffset()) {
		var value json.RawMessage
		if decoder.Decode(&value) != nil || (value[0] != '{' && value[0] != '[') {
			return text
		}
		breaks := bytes.Count(plain[end:int(decoder.InputOffset())-len(value)], []byte("\n"))
		if end > 0 {
			breaks = max(breaks, 1)
		}
		rewritten = append(rewritten, strings.Repeat("\n", breaks)+"--- "...)
		rewritten = append(rewritten, jsonString.ReplaceAllFunc(bytes.ReplaceAll(value, []byte("\t"), []byte(" ")), requote)...)
	}
	return rewritten
}

// requote uses Go's escapes, all of which YAML has.
func requote(literal []byte) []byte {
	var value string
	if json.Unmarshal(literal, &value) != nil {
		return literal
	}
	return strconv.AppendQuote(nil, value)
}

var (
	syntaxLine = regexp.MustCompile(`line (\d+):`)
	// The parser's messages may quote the text, so they are only sorted by these words.
	syntaxHints = []struct{ words, hint string }{
		{"already defined", "a key is given twice"},
		{"tab character", "indent with spaces, not tabs"},
		{"cannot start any token", "indent with spaces, not tabs, and put quotes around a value that starts with @, % or `"},
		{"unknown anchor", "put quotes around a value that starts with *, or define the anchor first"},
		{"alphabetic or numeric", "put quotes around a value that starts with * or &"},
		{"escape", "use single quotes around a value with backslashes"},
		{"hexdecimal", "use single quotes around a value with backslashes"},
		{"mapping values", "check the indentation, and put quotes around a value that holds a colon"},
		{"aliasing", "its aliases expand too far"},
		{"control characters", "remove its control characters"},
	}
)

// explainSyntax continues a sentence that starts with the name of text.
func explainSyntax(err error, text []byte) string {
	message, hint := "is not valid YAML or JSON", "check the indentation, quotes, commas and brackets"
	if line := syntaxLine.FindStringSubmatch(err.Error()); line != nil {
		message += " near its line " + line[1]
	}
	for _, known := range syntaxHints {
		if strings.Contains(err.Error(), known.words) {
			hint = known.hint
			break
		}
	}
	return message + ": " + hint + userfile.PasteHint(text)
}
