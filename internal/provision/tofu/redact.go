package tofu

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	hidden = "(hidden)"
	// shortestPart keeps words such as "true", in something that is only partly secret, from being hidden everywhere.
	shortestPart = 8
)

// The address of a module or provider may hold a login, or a key in its query.
var (
	urlLogin = regexp.MustCompile(`(https?://)[^/@\s]+@`)
	urlKey   = regexp.MustCompile(`(?i)([?&]\w*(?:key|secret|token|sig)\w*=)[^&\s"']+`)
)

// redactor hides secrets in what tofu prints. tofu does so only for variables that the module marks as
// sensitive, and not in a provider's errors.
type redactor struct{ replacer *strings.Replacer }

func newRedactor(settings *spec.OpenTofu, given *variables) redactor {
	var secrets []string
	for _, secret := range settings.Secrets {
		secrets = append(append(secrets, secret.Value.Text()), partsOf(secret.Value.Text())...)
	}
	for _, variable := range settings.Env {
		if variable.Value.Secret() {
			secrets = append(secrets, variable.Value.Text())
		}
		secrets = append(secrets, partsOf(variable.Value.Text())...)
	}
	if settings.Values.Secret() {
		text, _ := json.Marshal(given.values) // They came from JSON.
		secrets = append(secrets, partsOf(string(text))...)
	}

	var forms []string
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); secret != "" {
			inJSON, _ := json.Marshal(secret) // A string always encodes.
			inGo := strconv.Quote(secret)
			forms = append(forms, secret, string(inJSON[1:len(inJSON)-1]), inGo[1:len(inGo)-1], url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	}
	// The replacer takes the first that fits, and one secret may start with another.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, hidden)
	}
	return redactor{strings.NewReplacer(pairs...)}
}

// partsOf returns the lines of a text, and if it is JSON, such as a service account's key, those of its strings.
func partsOf(text string) (parts []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); len(line) >= shortestPart {
			parts = append(parts, line)
		}
	}
	var content any
	if json.Unmarshal([]byte(text), &content) == nil {
		parts = append(parts, partsIn(content)...)
	}
	return parts
}

func partsIn(content any) (parts []string) {
	switch content := content.(type) {
	case string:
		return partsOf(content)
	case []any:
		for _, item := range content {
			parts = append(parts, partsIn(item)...)
		}
	case map[string]any:
		for _, item := range content {
			parts = append(parts, partsIn(item)...)
		}
	}
	return parts
}

func (r redactor) hide(text string) string {
	text = urlLogin.ReplaceAllString(r.replacer.Replace(text), "${1}"+hidden+"@")
	return urlKey.ReplaceAllString(text, "${1}"+hidden)
}

func (r redactor) hideIn(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(r.hide(err.Error()))
}
