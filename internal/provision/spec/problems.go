package spec

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// maxShown keeps the message for a wrong file to a few screens.
const maxShown = 100

// Problem is one mistake in a spec.
//
// +kubebuilder:object:generate=false
type Problem struct {
	// File and Line are known for a spec that was read from text.
	File string
	Line int
	// Object names the InstanceGroup that Path is in. It is empty for the Cluster.
	Object  string
	Path    string
	Message string
}

func (p Problem) String() string {
	place := p.File
	if p.Line > 0 {
		place += ":" + strconv.Itoa(p.Line)
	}
	var text strings.Builder
	for _, part := range []string{place, p.Object, p.Path} {
		if part != "" {
			text.WriteString(part + ": ")
		}
	}
	return text.String() + p.Message
}

// Problems is the error of every function that reads or checks a spec.
//
// +kubebuilder:object:generate=false
type Problems []Problem //nolint:errname // it reads better as a plural

func (ps Problems) Error() string {
	if len(ps) == 1 {
		return ps[0].String()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "the spec has %d mistakes:", len(ps))
	for _, p := range ps[:min(len(ps), maxShown)] {
		text.WriteString("\n  " + p.String())
	}
	if len(ps) > maxShown {
		fmt.Fprintf(&text, "\n  and %d more", len(ps)-maxShown)
	}
	return text.String()
}

func (ps *Problems) add(at fieldPath, format string, args ...any) {
	*ps = append(*ps, Problem{Path: string(at), Message: fmt.Sprintf(format, args...)})
}

func (ps Problems) orNil() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

// fieldPath is a place in an object, such as spec.node.files[0].path.
type fieldPath string

const (
	specPath   fieldPath = "spec"
	groupsPath fieldPath = "spec.instanceGroups"
)

func (p fieldPath) child(name string) fieldPath {
	if p == "" {
		return fieldPath(name)
	}
	return p + "." + fieldPath(name)
}

func (p fieldPath) index(i int) fieldPath { return p + "[" + fieldPath(strconv.Itoa(i)) + "]" }

// item is the place of one entry of a list.
func (p fieldPath) item(list string, i int) fieldPath { return p.child(list).index(i) }

func (p fieldPath) key(key string) fieldPath { return p + "[" + fieldPath(quoted(key)) + "]" }

// unknown is the place of a key that the user made up.
func (p fieldPath) unknown(key string) fieldPath {
	if plainKey.MatchString(key) {
		return p.child(key)
	}
	return p.key(key)
}

var plainKey = regexp.MustCompile(`^[\w-]{1,80}$`)

// parent is empty at the top.
func (p fieldPath) parent() fieldPath { return p[:max(0, strings.LastIndexAny(string(p), ".["))] }

// quoted makes a user's value safe, and short enough, for a message.
func quoted(value string) string {
	const most = 80
	if runes := []rune(value); len(runes) > most {
		value = string(runes[:most]) + "..."
	}
	return strconv.Quote(value)
}
