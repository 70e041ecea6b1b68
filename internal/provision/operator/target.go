package operator

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

// switches are the fields that steer the operator. No Job sees them, so a change to one starts none.
var switches = []string{"paused", "deletionProtection", "deletionPolicy"}

var errTooLarge = errors.New("the spec, with its InstanceGroups and defaults, is larger than 1 MiB; give long inline text as a secretRef")

// target is the spec that the next Job is to be given, or the reason that there is none.
type target struct {
	// cluster is defaulted and valid, and frozen is its text.
	cluster *spec.Cluster
	frozen  []byte
	// written is what the user wrote. It has no defaults, so that a release which adds one rolls no cluster.
	written []byte
	err     error
}

// applyTarget reads a Cluster and its InstanceGroups just as the command line reads them from a file.
func applyTarget(cluster *unstructured.Unstructured, groups []unstructured.Unstructured) target {
	documents := []map[string]any{document(cluster)}
	byName := func(a, b unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) }
	for _, group := range slices.SortedFunc(slices.Values(groups), byName) {
		documents = append(documents, document(&group))
	}
	written, err := json.Marshal(documents)
	if err != nil {
		return target{err: err}
	}
	if len(written) > userfile.MaxSize {
		return target{err: errTooLarge}
	}
	parsed, err := spec.Parse("", written, "/")
	if problems, ok := errors.AsType[spec.Problems](err); ok {
		for i := range problems {
			problems[i].Line = 0
		}
	}
	if err != nil {
		return target{err: err}
	}
	t := freeze(parsed)
	t.written = written
	return t
}

func document(object *unstructured.Unstructured) map[string]any {
	fields, _ := object.Object["spec"].(map[string]any)
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(key string, _ any) bool { return slices.Contains(switches, key) })
	return map[string]any{"apiVersion": spec.APIVersion, "kind": object.GetKind(), "metadata": map[string]any{"name": object.GetName()}, "spec": fields}
}

// destroyTarget is the spec that was last applied, since the InstanceGroups may be gone and the object
// may have had edits that never ran. The ways to log in are the object's, so that they can be mended.
func destroyTarget(stored, current *spec.Cluster) target {
	c := &spec.Cluster{ObjectMeta: metav1.ObjectMeta{Name: current.Name}, Spec: *stored.Spec.DeepCopy()}
	s, now := &c.Spec, current.Spec.DeepCopy()
	s.Paused, s.DeletionProtection, s.DeletionPolicy = false, false, spec.DeletionDestroy
	// Their Secrets need not outlive them.
	s.Addons = nil
	if s.Azure != nil && now.Azure != nil && now.Azure.Login != nil {
		s.Azure.Login = now.Azure.Login
	}
	if s.Azure == nil && now.SSH.PrivateKey != nil {
		s.SSH = now.SSH
	}
	if s.OpenTofu != nil && now.OpenTofu != nil {
		s.OpenTofu = now.OpenTofu
	}
	c.Default()
	if err := c.Validate(); err != nil {
		return target{err: err}
	}
	return freeze(c)
}

func freeze(c *spec.Cluster) target {
	if problems := confine(c); len(problems) > 0 {
		return target{err: problems}
	}
	text, err := json.Marshal(c)
	if err == nil && len(text) > userfile.MaxSize {
		err = errTooLarge
	}
	if err != nil {
		return target{err: err}
	}
	return target{cluster: c, frozen: text, written: text}
}

// keys returns the keys that the spec uses of each Secret, in order.
func (t target) keys() map[string][]string {
	keys := map[string][]string{}
	if t.cluster == nil {
		return keys
	}
	for _, source := range t.cluster.Sources() {
		if ref := source.SecretRef; ref != nil && !slices.Contains(keys[ref.Name], ref.Key) {
			keys[ref.Name] = append(keys[ref.Name], ref.Key)
			slices.Sort(keys[ref.Name])
		}
	}
	return keys
}
