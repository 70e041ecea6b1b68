package spec

import (
	"embed"
	"fmt"
	"strings"
)

// Infrastructure is where a cluster's machines come from.
type Infrastructure string

// The kinds of infrastructure.
const (
	OnAzure    Infrastructure = "azure"
	OnHosts    Infrastructure = "hosts"
	OnOpenTofu Infrastructure = "opentofu"
)

// placeholder marks what only the user knows. Validate refuses it.
const placeholder = "CHANGE-ME"

//go:embed starters
var starters embed.FS

// Starter returns a commented spec, which is valid once each CHANGE-ME is filled in.
func Starter(name string, kind Infrastructure) ([]byte, error) {
	if !shortName.pattern.MatchString(name) {
		return nil, fmt.Errorf("%s is not %s", quoted(name), shortName.wanted)
	}
	kinds := []string{string(OnAzure), string(OnHosts), string(OnOpenTofu)}
	text, err := starters.ReadFile("starters/" + spelling(string(kind), kinds) + ".yaml")
	if err != nil {
		return nil, fmt.Errorf("there is no starter spec for %s; choose %s", quoted(string(kind)), either(kinds))
	}
	return []byte(strings.ReplaceAll(string(text), "$NAME", name)), nil
}
