package operator

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const workers = 4

// labelledKinds are watched only where they have our label. Secrets are all watched, since any may be referred to.
func labelledKinds() []client.Object {
	return []client.Object{&batchv1.Job{}, &corev1.Pod{}, &corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{}}
}

// cacheOptions are for caches that only say when to look, and so hold little but metadata.
func cacheOptions(namespaces []string) cache.Options {
	options := cache.Options{DefaultTransform: slim, ByObject: map[client.Object]cache.ByObject{}}
	for _, kind := range labelledKinds() {
		options.ByObject[kind] = cache.ByObject{Label: labels.SelectorFromSet(labels.Set{managerLabel: operatorName})}
	}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		for _, name := range namespaces {
			options.DefaultNamespaces[name] = cache.Config{}
		}
	}
	return options
}

// slim drops other annotations, among them kubectl's copy of a Secret's data.
func slim(item any) (any, error) {
	if object, ok := item.(*metav1.PartialObjectMetadata); ok {
		object.ManagedFields = nil
		maps.DeleteFunc(object.Annotations, func(key, _ string) bool { return key != rerunAnnotation && key != skipUnreachableAnnotation })
	}
	return item, nil
}

func (r *reconciler) watch(mgr manager.Manager) error {
	cluster := &metav1.PartialObjectMetadata{}
	cluster.SetGroupVersionKind(ourKind(spec.KindCluster))
	b := builder.ControllerManagedBy(mgr).Named("cluster").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers, ReconciliationTimeout: 2 * time.Minute, SkipNameValidation: new(true),
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, 5*time.Minute),
		}).
		For(cluster, builder.OnlyMetadata, builder.WithPredicates(predicate.Funcs{UpdateFunc: metadataChanged})).
		Watches(untyped(spec.KindInstanceGroup), handler.EnqueueRequestsFromMapFunc(clusterOfGroup), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesMetadata(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(r.clustersOfSecret), builder.WithPredicates(predicate.Funcs{UpdateFunc: secretChanged}))
	for _, kind := range labelledKinds() {
		b = b.WatchesMetadata(kind, handler.EnqueueRequestsFromMapFunc(clusterOfOwn))
	}
	return b.Complete(r)
}

// metadataChanged passes over a change of a Cluster's status, or of a Secret's data.
func metadataChanged(e event.UpdateEvent) bool {
	was, is := e.ObjectOld, e.ObjectNew
	return was.GetUID() != is.GetUID() || was.GetGeneration() != is.GetGeneration() || !was.GetDeletionTimestamp().Equal(is.GetDeletionTimestamp()) ||
		!slices.Equal(was.GetFinalizers(), is.GetFinalizers()) || !maps.Equal(was.GetLabels(), is.GetLabels()) || !maps.Equal(was.GetAnnotations(), is.GetAnnotations())
}

// secretChanged passes over the state's data, which a Job rewrites every few seconds to keep its lock.
func secretChanged(e event.UpdateEvent) bool {
	o, ours := ownerOf(e.ObjectNew)
	return !ours || e.ObjectNew.GetName() != o.stateName() || metadataChanged(e)
}

func requestFor(o owner) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName(o)}
}

func clusterOfGroup(_ context.Context, object client.Object) []reconcile.Request {
	group, ok := object.(*unstructured.Unstructured)
	if !ok {
		return nil
	}
	name, _, _ := unstructured.NestedString(group.Object, "spec", "cluster") // The CRD requires it.
	return []reconcile.Request{requestFor(owner{Namespace: group.GetNamespace(), Name: name})}
}

func clusterOfOwn(_ context.Context, object client.Object) []reconcile.Request {
	if o, ours := ownerOf(object); ours {
		return []reconcile.Request{requestFor(o)}
	}
	return nil
}

func (r *reconciler) clustersOfSecret(ctx context.Context, secret client.Object) []reconcile.Request {
	return append(clusterOfOwn(ctx, secret), r.references.to(secret)...)
}

// references knows which Secrets each Cluster referred to when it was last observed.
type references struct {
	mu    sync.Mutex
	names map[owner][]string
}

func (r *references) set(o owner, secrets []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.names == nil {
		r.names = map[owner][]string{}
	}
	if r.names[o] = secrets; len(secrets) == 0 {
		delete(r.names, o)
	}
}

func (r *references) to(secret client.Object) (requests []reconcile.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for o, names := range r.names {
		if o.Namespace == secret.GetNamespace() && slices.Contains(names, secret.GetName()) {
			requests = append(requests, requestFor(o))
		}
	}
	return requests
}
