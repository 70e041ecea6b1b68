package spec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

// Load reads one Cluster and its InstanceGroups from files, of which "-" is stdin. The result is defaulted
// and valid, and its paths are absolute, so that they hold wherever the stored spec is used from.
func Load(paths []string, stdin io.Reader) (*Cluster, error) {
	if len(paths) == 0 {
		return nil, errors.New("no spec is given; name its file with -f, or write one with lazuli cluster init")
	}
	var l loader
	for _, path := range paths {
		name, text, dir, err := readSpec(path, stdin)
		if err != nil {
			l.unusable = append(l.unusable, Problem{File: name, Message: err.Error()})
			continue
		}
		l.parse(name, text, dir)
	}
	return l.finish()
}

// Parse is Load for one text. name is for messages, and relative paths start from dir, or with "" the working folder.
func Parse(name string, text []byte, dir string) (*Cluster, error) {
	var l loader
	l.parse(name, text, dir)
	return l.finish()
}

func readSpec(path string, stdin io.Reader) (name string, text []byte, dir string, err error) {
	if path == "-" {
		text, err = userfile.Read(stdin)
		return "standard input", text, "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return path, nil, "", unreadable(err)
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return path, nil, "", unreadable(err)
	case info.IsDir():
		return path, nil, "", errors.New("is a folder; name each file of the spec")
	case info.Mode().IsRegular() && path != "/dev/stdin":
		dir = filepath.Dir(path)
	}
	text, err = userfile.Read(file)
	return path, text, dir, err
}

// document is one object as it was read.
type document struct {
	decoder
	file string
	// object is as in Problem.
	object string
	// One of these is set.
	cluster *Cluster
	group   *InstanceGroup
}

// loader gathers the objects of several files.
type loader struct {
	files            []string
	clusters, groups []*document
	// unusable has the mistakes that kept a whole file or object from being read.
	unusable Problems
}

func (l *loader) refuse(file string, line int, format string, args ...any) {
	l.unusable = append(l.unusable, Problem{File: file, Line: line, Message: fmt.Sprintf(format, args...)})
}

func (l *loader) parse(file string, text []byte, dir string) {
	l.files = append(l.files, file)
	text, err := userfile.Read(bytes.NewReader(text))
	if err == nil {
		text, err = userfile.Text(text)
	}
	if err != nil {
		l.refuse(file, 0, "%v", err)
		return
	}
	budget := maxExpanded
	parser := yaml.NewDecoder(bytes.NewReader(asYAML(text)))
	for budget >= 0 {
		var root yaml.Node
		if err := parser.Decode(&root); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			l.refuse(file, 0, "%s", explainSyntax(err, text))
			return
		}
		l.take(file, dir, root.Content[0], &budget)
	}
	l.refuse(file, 0, "is larger than 8 MiB with its aliases expanded; check that none refers to itself")
}

// take reads one object, or a list of them as kubectl and jq print it.
func (l *loader) take(file, dir string, node *yaml.Node, budget *int) {
	kind := spelling(lookUp(node, "kind").Value, []string{KindCluster, KindInstanceGroup, "List"})
	doc := &document{file: file, decoder: decoder{lines: map[fieldPath]int{"": node.Line}, unread: map[fieldPath]bool{}, budget: budget}}
	switch {
	case isNull(node):
	case node.Kind == yaml.SequenceNode:
		for _, item := range node.Content {
			l.take(file, dir, item, budget)
		}
	case kind == "List" && lookUp(node, "items").Kind == yaml.SequenceNode:
		l.take(file, dir, lookUp(node, "items"), budget)
	case kind != KindCluster && kind != KindInstanceGroup:
		found := "has no kind"
		if kind != "" {
			found = "is of the kind " + quoted(kind)
		}
		l.refuse(file, node.Line, "this document %s; a spec holds only kind: Cluster and kind: InstanceGroup", found)
	case !strings.EqualFold(lookUp(node, "apiVersion").Value, APIVersion):
		l.refuse(file, node.Line, "apiVersion is %s, and this lazuli reads only %s; correct it, or check that this is a spec for lazuli", quoted(lookUp(node, "apiVersion").Value), APIVersion)
	case kind == KindCluster:
		c := &Cluster{}
		doc.value(node, reflect.ValueOf(c).Elem(), "")
		c.APIVersion, c.Kind, doc.cluster = APIVersion, kind, c
		// It is a copy of the spec, secrets included.
		delete(c.Annotations, corev1.LastAppliedConfigAnnotation)
		c.anchorPaths(dir)
		l.clusters = append(l.clusters, doc)
	default:
		g := &InstanceGroup{}
		doc.value(node, reflect.ValueOf(g).Elem(), "")
		alone := Cluster{Spec: ClusterSpec{InstanceGroups: []Group{{GroupSpec: g.Spec.GroupSpec}}}}
		alone.anchorPaths(dir)
		g.Spec.GroupSpec = alone.Spec.InstanceGroups[0].GroupSpec
		doc.group, doc.object = g, groupObject(g.Name)
		l.groups = append(l.groups, doc)
	}
}

// lookUp returns an empty node if the key is not there.
func lookUp(node *yaml.Node, key string) *yaml.Node {
	if node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			if spelling(pair[0].Value, []string{key}) == key {
				return cmp.Or(pair[1].Alias, pair[1])
			}
		}
	}
	return &yaml.Node{}
}

func (l *loader) finish() (*Cluster, error) {
	if len(l.clusters) > 1 {
		first, second := l.clusters[0], l.clusters[1]
		l.refuse(second.file, second.lines[""], "this is a second Cluster, after the one at %s:%d; give one at a time", first.file, first.lines[""])
	}
	if len(l.clusters) == 0 && len(l.unusable) == 0 {
		l.refuse(strings.Join(l.files, ", "), 0, "holds no Cluster; add the file that has it, or write one with lazuli cluster init")
	}
	if len(l.unusable) > 0 {
		return nil, l.unusable
	}
	main := l.clusters[0]
	c := main.cluster
	own := len(c.Spec.InstanceGroups)
	for _, doc := range l.groups {
		doc.place(c.checkOwner(doc.group)...)
		c.addGroup(doc.group)
	}
	c.Default()
	said := taken{}
	for _, p := range c.problems() {
		doc := main
		if i, rest, inGroup := fieldPath(p.Path).inGroup(); inGroup && i >= own {
			doc, p.Path = l.groups[i-own], "spec"+rest
			if rest == ".name" {
				p.Path = "metadata.name"
			}
		}
		// A default repeats the mistake of the field that it came from.
		if _, written := doc.lines[fieldPath(p.Path)]; written {
			said[p.Message] = !strings.HasPrefix(p.Message, "is missing")
		} else if said[p.Message] {
			continue
		}
		doc.place(p)
	}
	var problems Problems
	for _, doc := range append(l.clusters, l.groups...) {
		slices.SortStableFunc(doc.problems, func(a, b Problem) int { return a.Line - b.Line })
		for _, p := range doc.problems {
			p.File, p.Object = doc.file, doc.object
			problems = append(problems, p)
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return c, nil
}

// place gives each problem the line of its field, or of the nearest parent that is written.
// It drops those that only follow from a mistake of reading.
func (d *document) place(problems ...Problem) {
	for _, p := range problems {
		at := fieldPath(p.Path)
		for ; at != "" && !d.unread[at]; at = at.parent() {
			p.Line = cmp.Or(p.Line, d.lines[at])
		}
		if at == "" {
			p.Line = cmp.Or(p.Line, d.lines[""])
			d.problems = append(d.problems, p)
		}
	}
}
