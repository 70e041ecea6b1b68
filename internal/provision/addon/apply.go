package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	fieldManager           = "lazuli-addons"
	proxyVersionAnnotation = spec.APIGroup + "/proxy-version"
)

// applier is one run of Apply.
type applier struct {
	*server
	dryRun bool
	// current holds the objects that are in a manifest now, under whatever reference.
	current map[types.UID]bool
	// redefined holds the kinds whose CRD a dry run has found to change, so that the server cannot judge their objects.
	redefined    map[schema.GroupKind]bool
	changed      bool
	proxyVersion string
}

func newApplier(s *server, options Options) *applier {
	return &applier{server: s, dryRun: options.DryRun, current: map[types.UID]bool{}, redefined: map[schema.GroupKind]bool{}}
}

func (a *applier) run(ctx context.Context, objects []*object) error {
	recorded, err := a.readInventory(ctx)
	if err != nil {
		return err
	}
	wanted, isWanted := make([]reference, len(objects)), map[reference]bool{}
	for i, o := range objects {
		wanted[i], isWanted[o.reference()] = o.reference(), true
	}
	leaving := slices.DeleteFunc(slices.Clone(recorded), func(r reference) bool { return isWanted[r] })
	// Recorded first, so that an interrupted run leaves nothing that a later one cannot find.
	both := slices.Concat(leaving, wanted)
	if err := a.writeInventory(ctx, recorded, both); err != nil {
		return err
	}
	for _, o := range objects {
		what := fmt.Sprintf("applying %s of %s", describe(o.Unstructured), o.field)
		if err := a.persist(ctx, what, func() error { return a.apply(ctx, o) }); err != nil {
			return err
		}
	}
	for _, r := range slices.Backward(leaving) {
		if err := a.persist(ctx, fmt.Sprintf("deleting %s %s", r.Kind, r.Name), func() error { return a.prune(ctx, r) }); err != nil {
			return err
		}
	}
	return a.writeInventory(ctx, both, wanted)
}

func (a *applier) apply(ctx context.Context, o *object) error {
	before, after, err := a.converge(ctx, o)
	if err != nil {
		if o.isSecret() {
			return withoutValues(err)
		}
		return err
	}
	a.current[after.GetUID()] = true
	if before != nil {
		a.current[before.GetUID()] = true
	}
	unchanged := content(before) == content(after)
	if o.addon == Chart && o.groupKind() == secretKind {
		// A checksum would let the password be guessed from a diff.
		if a.proxyVersion = after.GetResourceVersion(); a.dryRun && !unchanged {
			a.proxyVersion = "(new)"
		}
	}
	if unchanged {
		return nil
	}
	a.log.Change(o.change(before, after))
	a.changed = true
	if a.dryRun && o.groupKind() == definitionKind {
		group, _, _ := unstructured.NestedString(o.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
		a.redefined[schema.GroupKind{Group: group, Kind: kind}] = true
	}
	return nil
}

// converge returns the object as it was, or nil, and as it is or would be now.
func (a *applier) converge(ctx context.Context, o *object) (before, after *unstructured.Unstructured, err error) {
	want := o.DeepCopy()
	client, namespaced, err := a.resource(ctx, o.GroupVersionKind(), o.reference().Namespace)
	if a.dryRun && errors.Is(err, errUnknownKind) && a.changed {
		return nil, want, nil // A CRD or an operator that comes before it may bring the kind.
	}
	if err != nil {
		return nil, nil, err
	}
	want.SetNamespace("")
	if namespaced {
		want.SetNamespace(o.reference().Namespace)
	}
	if o.readsProxy {
		if err := unstructured.SetNestedField(want.Object, a.proxyVersion, "spec", "template", "metadata", "annotations", proxyVersionAnnotation); err != nil {
			return nil, nil, err
		}
	}

	before, err = client.Get(ctx, o.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		after, err = a.create(ctx, client, want)
		return nil, after, err
	case err != nil:
		return nil, nil, err
	case before.GetDeletionTimestamp() != nil:
		return nil, nil, errTerminating
	}
	if before.GetLabels()[Label] == "" || before.GetAnnotations()[adoptedAnnotation] != "" {
		mark(want, "annotations", adoptedAnnotation, "true")
	}
	after, err = a.update(ctx, client, before, want)
	return before, after, err
}

func (a *applier) create(ctx context.Context, client dynamic.ResourceInterface, want *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	made, err := send(ctx, client, want, a.dryRun)
	if err != nil && (!a.dryRun || !a.cannotJudge(want, err)) {
		return nil, err
	}
	if !a.dryRun {
		want.SetUID(made.GetUID())
		want.SetResourceVersion(made.GetResourceVersion())
	}
	return want, nil // The server's defaults would bury it in the diff.
}

// cannotJudge reports whether a dry run's refusal may come from the want of an object that it has only pretended to make.
func (a *applier) cannotJudge(want *unstructured.Unstructured, err error) bool {
	return a.redefined[want.GroupVersionKind().GroupKind()] || a.changed && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err))
}

func (a *applier) update(ctx context.Context, client dynamic.ResourceInterface, live, want *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	// With the version, a controller's write meanwhile is a conflict and cannot pass for a change of ours.
	trial := want.DeepCopy()
	trial.SetResourceVersion(live.GetResourceVersion())
	after, err := send(ctx, client, trial, true)
	switch {
	case err != nil && a.dryRun && a.redefined[want.GroupVersionKind().GroupKind()]:
		return want, nil
	case err != nil || a.dryRun || content(after) == content(live):
		return after, err
	}
	return send(ctx, client, want, false)
}

func send(ctx context.Context, client dynamic.ResourceInterface, want *unstructured.Unstructured, dryRun bool) (*unstructured.Unstructured, error) {
	options := metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return client.Apply(ctx, want.GetName(), want, options)
}
