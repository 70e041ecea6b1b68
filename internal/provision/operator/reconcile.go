package operator

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// afterConflict is the wait after someone else has changed an object since it was read.
const afterConflict = 200 * time.Millisecond

// reconciler observes, has a plan decided, and carries it out.
type reconciler struct {
	// client has no cache.
	client     client.Client
	options    *Options
	references references
	announcer  *announcer
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	o, err := r.observe(ctx, owner(request.NamespacedName))
	if apierrors.IsForbidden(err) && o.cluster != nil {
		err = errors.Join(err, r.writeStatus(ctx, o, lockedOut(o, err)))
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	p := decide(o, r.options)
	switch err := r.carryOut(ctx, o, &p); {
	case apierrors.IsConflict(err):
		return reconcile.Result{RequeueAfter: afterConflict}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.wakeAfter}, nil
}

func (r *reconciler) carryOut(ctx context.Context, o *observed, p *plan) error {
	if o.cluster == nil {
		forget(o.owner)
		_, err := r.writeAll(ctx, o, p)
		return err
	}
	if p.addFinalizer {
		if err := r.patchFinalizers(ctx, o.object, controllerutil.AddFinalizer); err != nil {
			return err
		}
	}
	failed, writeErr := r.writeAll(ctx, o, p)
	if apierrors.IsConflict(writeErr) {
		return writeErr
	}
	// A failure in upkeep does not hide why the cluster is not ready.
	if writeErr != nil && (failed != stepReady || p.checklist[len(p.checklist)-1].done) {
		p.checklist.stop(failed, &hold{reasonWriteFailed, writeErr.Error()})
	}
	p.status.Conditions = p.checklist.over(o.cluster.Status.Conditions, o.cluster.Generation, o.now)
	if err := r.writeStatus(ctx, o, &p.status); err != nil || writeErr != nil || !p.removeFinalizer {
		return errors.Join(err, writeErr)
	}
	return r.patchFinalizers(ctx, o.object, controllerutil.RemoveFinalizer)
}

// writeAll returns the first failure, and the step whose write it was.
func (r *reconciler) writeAll(ctx context.Context, o *observed, p *plan) (failed step, failure error) {
	note := func(s step, err error) {
		if failure == nil && err != nil {
			failed, failure = s, err
		}
	}
	for _, w := range p.writes {
		if failure == nil || w.step == stepReady {
			note(w.step, r.write(ctx, w))
		}
	}
	if p.issueKubeconfig {
		w, err := o.kubeconfigWrite(r.options.KubeconfigValidity)
		if err == nil {
			err = r.write(ctx, w)
		}
		note(stepReady, err)
	}
	return failed, failure
}

func (r *reconciler) write(ctx context.Context, w write) (err error) {
	switch w.verb {
	case create:
		err = r.client.Create(ctx, w.object)
	case update:
		err = r.client.Update(ctx, w.object)
	case remove, interrupt:
		policy := metav1.DeletePropagationBackground
		if w.verb == interrupt {
			policy = metav1.DeletePropagationForeground
		}
		err = client.IgnoreNotFound(r.client.Delete(ctx, w.object, client.Preconditions{UID: new(w.object.GetUID())}, client.PropagationPolicy(policy)))
	}
	if err != nil {
		return fmt.Errorf("writing the %s %s: %w", reflect.TypeOf(w.object).Elem().Name(), w.object.GetName(), err)
	}
	return nil
}

// patchFinalizers fails if the object has changed since it was observed, and leaves it as the server has it.
func (r *reconciler) patchFinalizers(ctx context.Context, object *unstructured.Unstructured, change func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(object.DeepCopy(), client.MergeFromWithOptimisticLock{})
	change(object, clusterFinalizer)
	return r.client.Patch(ctx, object, patch)
}

func (r *reconciler) writeStatus(ctx context.Context, o *observed, status *spec.ClusterStatus) (err error) {
	if !equality.Semantic.DeepEqual(status, &o.cluster.Status) {
		if o.object.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(status); err != nil {
			return err
		}
		if err := r.client.Status().Update(ctx, o.object); err != nil {
			return err
		}
		r.announcer.announce(ctx, o, status)
	}
	measure(o, status)
	return nil
}
