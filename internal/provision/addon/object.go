package addon

import (
	"cmp"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// adoptedAnnotation marks an object that was there before an add-on had it. It is never deleted.
	adoptedAnnotation = spec.APIGroup + "/adopted"
	// sensitiveAnnotation keeps an object's content out of the diff that replaces it.
	sensitiveAnnotation = spec.APIGroup + "/sensitive"
)

var (
	namespaceKind  = schema.GroupKind{Kind: "Namespace"}
	secretKind     = schema.GroupKind{Kind: "Secret"}
	definitionKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// origin is the manifest that an object comes from.
type origin struct {
	addon, field string
	sensitive    bool
}

// object is one object of a manifest.
type object struct {
	*unstructured.Unstructured
	origin
	// readsProxy marks a workload whose pods must restart when the proxy's Secret changes.
	readsProxy bool
}

// reference names an object. One of a kind that has no namespaces has "default".
type reference struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r reference) groupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

func (o *object) groupKind() schema.GroupKind { return o.GroupVersionKind().GroupKind() }

func (o *object) reference() reference {
	return reference{o.groupKind().Group, o.GetKind(), cmp.Or(o.GetNamespace(), metav1.NamespaceDefault), o.GetName()}
}

func (o *object) isSecret() bool { return o.sensitive || o.groupKind() == secretKind }

func describe(u *unstructured.Unstructured) string {
	return u.GetKind() + " " + strings.TrimPrefix(u.GetNamespace()+"/"+u.GetName(), "/")
}

// change describes the step from before, which is nil for a new object, to after.
func (o *object) change(before, after *unstructured.Unstructured) report.Change {
	change := report.Change{Where: where, What: "create " + describe(after)}
	if before != nil {
		change.What = "update " + describe(after)
	}
	if !o.isSecret() && (before == nil || before.GetAnnotations()[sensitiveAnnotation] == "") {
		change.Diff = udiff.Unified(describe(after), describe(after), content(before), content(after))
	}
	return change
}

// content is an object as YAML, without what the API server and controllers keep in it.
func content(u *unstructured.Unstructured) string {
	if u == nil {
		return ""
	}
	u = u.DeepCopy()
	dropBookkeeping(u)
	text, _ := yaml.Marshal(u.Object) // It was decoded from JSON.
	return string(text)
}

func dropBookkeeping(u *unstructured.Unstructured) {
	delete(u.Object, "status")
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"} {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(u.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
}
