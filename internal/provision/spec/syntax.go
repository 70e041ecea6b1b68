package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"
	"k8s.io/client-go/util/cert"

	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

// syntax is what a field needs its Source to hold. Any of them may be a secret,
// so an error here gives a line at most, and never a parser's own words.
type syntax int

const (
	// verbatim is a file for a host, which gets it byte for byte.
	verbatim syntax = iota
	// plainValue is any text. A single line in a file loses the line end that editors add.
	plainValue
	plainText
	oneLine
	proxyURL
	publicKey
	privateKey
	certificates
	cloudConfig
	yamlObject
	manifest
	pod
	tomlTable
)

func (s syntax) mayBeEmpty() bool { return s == verbatim || s == plainValue }

// clean undoes what an editor did to text that is not inline.
func (s syntax) clean(text string) (string, error) {
	if s == verbatim {
		return text, nil
	}
	cleaned, err := userfile.Text([]byte(text))
	if line, rest, _ := bytes.Cut(cleaned, []byte("\n")); s == plainValue && len(rest) == 0 {
		cleaned = line
	}
	return string(cleaned), err
}

// check returns the text as it is to be used.
func (s syntax) check(text string) (string, error) {
	if !s.mayBeEmpty() && strings.TrimSpace(text) == "" {
		return "", errors.New("is empty; fill it in, or remove the field")
	}
	switch s {
	case oneLine:
		if text = strings.TrimRight(text, "\n"); strings.ContainsAny(text, "\r\n\x00") {
			return "", errors.New("has several lines; give one")
		}
	case proxyURL:
		text = strings.TrimSpace(text)
		return text, checkProxyURL(text)
	case publicKey:
		text = strings.TrimSpace(text)
		return text, checkPublicKey(text)
	case privateKey:
		if !strings.Contains(text, "PRIVATE KEY-----") {
			return "", errors.New("is not a private key in OpenSSH or PEM format; give the file without .pub, or convert a PuTTY key")
		}
	case certificates:
		if _, err := cert.ParseCertsPEM([]byte(text)); err != nil {
			return "", errors.New("is not a certificate in PEM; give one that starts with -----BEGIN CERTIFICATE-----")
		}
	case cloudConfig:
		// The controller takes JSON with comments too.
		if _, err := hujson.Parse([]byte(text)); err != nil {
			return text, yamlObject.checkObjects(text)
		}
	case yamlObject, pod:
		return unambiguous(text), s.checkObjects(text)
	case manifest:
		return text, s.checkObjects(text)
	case tomlTable:
		return text, checkTOML(text)
	default:
	}
	return text, nil
}

// unambiguous is for Kubernetes' programs, which take whatever starts with a brace for strict JSON.
func unambiguous(text string) string {
	if plain, err := hujson.Standardize([]byte(text + "\n")); err == nil && !json.Valid([]byte(text)) {
		return strings.TrimSpace(string(plain))
	} else if err != nil && strings.HasPrefix(strings.TrimSpace(text), "{") {
		return "---\n" + text
	}
	return text
}

func checkProxyURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https"}, u.Scheme) || u.Hostname() == "" {
		return errors.New("is not a proxy's URL; write it like http://proxy.example.com:3128, with any password percent-encoded")
	}
	return nil
}

func checkPublicKey(text string) error {
	if strings.Contains(text, "PRIVATE KEY") {
		return errors.New("is a private key; give the .pub file beside it")
	}
	if _, _, options, _, err := ssh.ParseAuthorizedKey([]byte(text)); err != nil || len(options) > 0 || strings.Contains(text, "\n") {
		return errors.New("is not one public SSH key; give the line of a .pub file, such as ssh-ed25519 AAAA")
	}
	return nil
}

func checkTOML(text string) error {
	var table map[string]any
	err := toml.Unmarshal([]byte(text), &table)
	if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := decodeErr.Position()
		return fmt.Errorf("is not valid TOML at its line %d%s", line, userfile.PasteHint([]byte(text)))
	}
	if err != nil {
		return errors.New("is not valid TOML; look for a key or table that is given twice")
	}
	return nil
}

// checkObjects wants YAML or JSON objects: any number in a manifest, and otherwise one.
func (s syntax) checkObjects(text string) error {
	decoder := yaml.NewDecoder(bytes.NewReader(asYAML([]byte(text))))
	count := 0
	for {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return errors.New(explainSyntax(err, []byte(text)))
		}
		if document == nil {
			continue
		}
		count++
		object, isObject := document.(map[string]any)
		switch {
		case !isObject:
			return errors.New("is not a YAML or JSON object; write keys with values, as in key: value")
		case s == pod && object["kind"] != "Pod":
			return errors.New("is not a Pod; it needs kind: Pod")
		case s == manifest && (object["kind"] == nil || object["apiVersion"] == nil):
			return fmt.Errorf("has no apiVersion or kind in its document %d; give Kubernetes objects", count)
		}
	}
	switch {
	case count == 0:
		return errors.New("holds no object; fill it in, or remove the field")
	case count > 1 && s != manifest:
		return fmt.Errorf("holds %d documents; give one", count)
	}
	return nil
}
