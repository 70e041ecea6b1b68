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

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

// holdingKinds take with them data or objects that were never in a manifest.
var holdingKinds = []schema.GroupKind{namespaceKind, definitionKind, {Kind: "PersistentVolumeClaim"}, {Kind: "PersistentVolume"}}

// prune deletes an object that has left its manifest, if it is still ours.
func (a *applier) prune(ctx context.Context, r reference) error {
	client, err := a.resourceOf(ctx, r)
	if errors.Is(err, errUnknownKind) {
		return nil
	}
	if err != nil {
		return err
	}
	live, err := client.Get(ctx, r.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return ignoreNotFound(err)
	case a.current[live.GetUID()] || !isOurs(live):
		return nil
	case live.GetAnnotations()[adoptedAnnotation] != "":
		return a.release(ctx, client, live, "it was there before the add-on")
	case slices.Contains(holdingKinds, r.groupKind()):
		return a.release(ctx, client, live, "what it holds would go with it")
	}
	if live.GetDeletionTimestamp() == nil {
		if !a.dryRun {
			options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground)}
			if err := client.Delete(ctx, r.Name, options); err != nil {
				return ignoreNotFound(err)
			}
		}
		a.log.Change(report.Change{Where: where, What: "delete " + describe(live)})
	}
	if len(live.GetFinalizers()) > 0 && !a.dryRun {
		return errTerminating // The controller that will finish it may be the next to go.
	}
	return nil
}

// isOurs tells an object that we applied from one that has been made again under its name.
func isOurs(live *unstructured.Unstructured) bool {
	return live.GetLabels()[Label] != "" && slices.ContainsFunc(live.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool { return f.Manager == fieldManager })
}

// release leaves an object as it is, but for our label.
func (a *applier) release(ctx context.Context, client dynamic.ResourceInterface, live *unstructured.Unstructured, reason string) error {
	if !a.dryRun {
		patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null},"annotations":{%q:null}}}`, Label, adoptedAnnotation)
		if _, err := client.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}); err != nil {
			return ignoreNotFound(err)
		}
	}
	a.log.Change(report.Change{Where: where, What: "stop managing " + describe(live)})
	a.log.Warn(where, "%s has left its add-on and is kept, since %s", describe(live), reason)
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
