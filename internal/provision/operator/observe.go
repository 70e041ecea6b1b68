package operator

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// observed is all that is decided on. A pointer is nil for what does not exist.
type observed struct {
	owner
	now time.Time

	// object is the Cluster as it is stored, and cluster is as much of it as Go's types can hold.
	object  *unstructured.Unstructured
	cluster *spec.Cluster
	target  target
	// credentials has the Secrets that the target refers to.
	credentials     map[string]*corev1.Secret
	namespaceEnding bool

	// These are ours.
	jobs   []batchv1.Job
	pods   []corev1.Pod
	frozen []metav1.PartialObjectMetadata

	// These have our names, but may be someone else's.
	state, kubeconfig *corev1.Secret
	account           *corev1.ServiceAccount
	role              *rbacv1.Role
	binding           *rbacv1.RoleBinding

	// record is nil until a Job has stored a spec, which it does before it changes anything.
	record    *store.Record
	recordErr error
}

func (o *observed) deleting() bool { return o.cluster != nil && o.cluster.DeletionTimestamp != nil }

func (o *observed) skipsUnreachable() bool {
	return strings.EqualFold(o.cluster.Annotations[skipUnreachableAnnotation], "true")
}

func ourKind(kind string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: spec.APIGroup, Version: spec.Version, Kind: kind}
}

// untyped is how our kinds are read, so that one object which does not decode troubles no other.
func untyped(kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(ourKind(kind))
	return object
}

// observe asks the API server, never a cache: a Job that was missed would have a second one started beside it.
// With an error it returns what it had read until then.
func (r *reconciler) observe(ctx context.Context, key owner) (*observed, error) {
	o := &observed{owner: key, now: time.Now(), credentials: map[string]*corev1.Secret{}}
	// The state comes after the Jobs, so that it is no older than the end of one that is seen to have ended.
	for _, read := range []func(context.Context, *observed) error{r.readCluster, r.readJobs, r.readOwn, r.readTarget} {
		if err := read(ctx, o); err != nil {
			return o, err
		}
	}
	return o, nil
}

func (r *reconciler) readCluster(ctx context.Context, o *observed) error {
	object := untyped(spec.KindCluster)
	if err := r.client.Get(ctx, client.ObjectKey(o.owner), object); err != nil {
		return client.IgnoreNotFound(err)
	}
	cluster, err := typedCluster(object)
	if err != nil {
		return err
	}
	if cluster.DeletionTimestamp != nil && !slices.Contains(cluster.Finalizers, clusterFinalizer) {
		return nil // Only others keep it.
	}
	o.object, o.cluster = object, cluster
	return nil
}

// typedCluster keeps only the switches of a spec that does not decode, such as for a number out of range. The target says what is wrong.
func typedCluster(object *unstructured.Unstructured) (*spec.Cluster, error) {
	var whole, partial spec.Cluster
	if convert(object.Object, &whole) == nil {
		return &whole, nil
	}
	object = object.DeepCopy()
	fields, _ := object.Object["spec"].(map[string]any)
	maps.DeleteFunc(fields, func(key string, _ any) bool { return !slices.Contains(switches, key) })
	err := convert(object.Object, &partial)
	return &partial, err
}

func convert(from, to any) error {
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

func (r *reconciler) readJobs(ctx context.Context, o *observed) error {
	var jobs batchv1.JobList
	var pods corev1.PodList
	var frozen metav1.PartialObjectMetadataList
	frozen.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	here, ours := client.InNamespace(o.Namespace), client.MatchingLabels(o.labels())
	if err := r.client.List(ctx, &jobs, here, ours); err != nil {
		return err
	}
	if err := r.client.List(ctx, &pods, here, ours); err != nil {
		return err
	}
	err := r.client.List(ctx, &frozen, here, ours, client.HasLabels{frozenLabel})
	o.jobs, o.pods, o.frozen = jobs.Items, pods.Items, frozen.Items
	return err
}

func (r *reconciler) readOwn(ctx context.Context, o *observed) (err error) {
	if o.state, err = get[corev1.Secret](ctx, r.client, o.Namespace, o.stateName()); err != nil {
		return err
	}
	if o.state != nil && o.owns(o.state) {
		if o.record, o.recordErr = store.InSecret(o.state, o.Name); o.record != nil && o.record.Cluster == nil {
			o.record = nil
		}
	}
	if o.kubeconfig, err = get[corev1.Secret](ctx, r.client, o.Namespace, o.kubeconfigName()); err != nil {
		return err
	}
	if o.account, err = get[corev1.ServiceAccount](ctx, r.client, o.Namespace, o.accountName()); err != nil {
		return err
	}
	if o.role, err = get[rbacv1.Role](ctx, r.client, o.Namespace, o.accountName()); err != nil {
		return err
	}
	if o.binding, err = get[rbacv1.RoleBinding](ctx, r.client, o.Namespace, o.accountName()); err != nil || !o.deleting() {
		return err
	}
	namespace, err := get[corev1.Namespace](ctx, r.client, "", o.Namespace)
	o.namespaceEnding = namespace != nil && namespace.DeletionTimestamp != nil
	return err
}

func (r *reconciler) readTarget(ctx context.Context, o *observed) (err error) {
	switch {
	case o.cluster == nil:
	case !o.deleting():
		var groups unstructured.UnstructuredList
		groups.SetGroupVersionKind(ourKind(spec.KindInstanceGroup + "List"))
		if err := r.client.List(ctx, &groups, client.InNamespace(o.Namespace), client.MatchingFields{"spec.cluster": o.Name}); err != nil {
			return err
		}
		o.target = applyTarget(o.object, groups.Items)
	case o.record != nil:
		o.target = destroyTarget(o.record.Cluster, o.cluster)
	}
	names := slices.Collect(maps.Keys(o.target.keys()))
	// This comes first, so that no change to a Secret falls between reading and watching it.
	r.references.set(o.owner, names)
	for _, name := range names {
		if o.credentials[name], err = get[corev1.Secret](ctx, r.client, o.Namespace, name); err != nil {
			return err
		}
	}
	return nil
}

// pointer is an object's type, of which there may be none.
type pointer[T any] interface {
	*T
	client.Object
}

func get[T any, P pointer[T]](ctx context.Context, reader client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}
