package operator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// destroy decides for a Cluster that is being deleted. No apply starts, as its InstanceGroups may have gone with it.
func (d *decider) destroy() {
	var h *hold
	switch s := d.cluster.Spec; {
	case (s.DeletionProtection || s.DeletionPolicy == spec.DeletionOrphan) && d.lastWasDestroy() && d.running() != "":
		// Whoever sets either this late wants what is left.
		h = d.stopJobs()
	case s.DeletionProtection:
		h = &hold{reasonProtected, "spec.deletionProtection is on. Turn it off to let the deletion go on; to keep the cluster running, set spec.deletionPolicy: Orphan first."}
	case s.Paused:
		h = paused
	case s.DeletionPolicy == spec.DeletionOrphan:
		h = d.orphan()
	default:
		h = d.tearDown()
	}
	if h != nil {
		d.checklist.stop(stepDestroy, h)
	}
}

func (d *decider) lastWasDestroy() bool {
	return d.status.LastJob != nil && d.status.LastJob.Action == spec.JobDestroy
}

func (d *decider) stopJobs() *hold {
	for i := range d.jobs {
		if job := &d.jobs[i]; endOf(job) == nil && job.DeletionTimestamp == nil {
			d.write(stepDestroy, interrupt, job.DeepCopy())
		}
	}
	return &hold{reasonWaiting, fmt.Sprintf("Waiting for %s to save its state and stop.", d.running())}
}

func (d *decider) orphan() *hold {
	last := d.status.LastJob
	switch {
	case d.running() != "":
		return d.awaitRunning()
	case d.holdsKeys() && d.state.DeletionTimestamp != nil:
		return &hold{reasonStateDeleted, d.stateAtRisk()}
	case d.holdsKeys() && d.lastWasDestroy():
		d.finish(reasonOrphaned, fmt.Sprintf("What the Job %s did not destroy is left, and its state stays in the Secret %s.", last.Name, d.stateName()))
	case d.holdsKeys():
		d.finish(reasonOrphaned, fmt.Sprintf("The cluster keeps running, and its state stays in the Secret %s.", d.stateName()))
	case d.lastWasDestroy() && last.Failure == "":
		d.finish(reasonDestroyed, "The cluster was destroyed before it could be orphaned.")
	case d.lastWasDestroy():
		d.finish(reasonOrphaned, fmt.Sprintf("What the Job %s did not destroy is left, and there is no state to keep.", last.Name))
	default:
		d.finish(reasonOrphaned, "Nothing was destroyed, and there is no state to keep.")
	}
	return nil
}

func (d *decider) tearDown() *hold {
	last, destroying := d.status.LastJob, d.lastWasDestroy()
	if d.running() != "" {
		if destroying && last.Finished == nil {
			return d.progress(last)
		}
		return d.stopJobs()
	}
	switch {
	case d.holdsKeys():
	case d.status.StateID == "" && destroying:
		d.finish(reasonDestroyed, "The cluster is destroyed.")
		return nil
	case d.status.StateID == "":
		d.finish(reasonDestroyed, "Nothing had been made.")
		return nil
	case destroying && last.Failure == "" && d.state != nil && d.owns(d.state):
		// Removing the record is a destroy Job's last act. That is noted before the Secret goes, or a restart would take it for lost.
		// After a Job that failed, an empty Secret may as well be a botched restore.
		d.status.StateID = ""
		d.wake(time.Millisecond)
		return d.progress(last)
	}
	return d.startDestroying()
}

func (d *decider) startDestroying() *hold {
	if h := d.checkState(); h != nil {
		return h
	}
	if d.namespaceEnding {
		return &hold{reasonNamespaceEnding, fmt.Sprintf("The namespace is being deleted, so no Job can start in it, and the cluster keeps running. "+
			"Copy the Secret %s, with which lazuli cluster delete can destroy the cluster. Then remove that Secret's finalizer, and set spec.deletionPolicy: Orphan here.", d.stateName())}
	}
	if h := d.checkTarget(); h != nil {
		return h
	}
	if h := d.checkCredentials(); h != nil {
		return h
	}
	if h := d.grantRights(stepDestroy); h != nil {
		return h
	}
	if last := d.status.LastJob; d.lastWasDestroy() {
		last.Failure = cmp.Or(last.Failure, "it ended, but the state still holds the cluster")
	}
	return d.runJob(stepDestroy, spec.JobDestroy, d.inputs(), time.Time{})
}

func (d *decider) finish(r reason, message string) {
	d.checklist = checklist{{stepDestroy, true, hold{r, message}}}
	d.clearAway()
	d.removeFinalizer = true
}

// clearAway removes all that was made for a Cluster, but never a state that holds a cluster, or anything that we did not put there.
func (d *decider) clearAway() {
	for i := range d.jobs {
		d.write(stepDestroy, remove, d.jobs[i].DeepCopy())
	}
	for _, frozen := range d.frozen {
		d.write(stepDestroy, remove, &corev1.Secret{ObjectMeta: frozen.ObjectMeta})
	}
	removeOwn(d, d.binding)
	removeOwn(d, d.role)
	removeOwn(d, d.account)
	removeOwn(d, d.kubeconfig)
	switch {
	case d.state == nil || !d.owns(d.state):
	case !d.holdsKeys() && len(d.strayKeys()) == 0 && d.cluster != nil:
		d.releaseState(stepDestroy)
		removeOwn(d, d.state)
	case !d.holdsKeys() || d.state.DeletionTimestamp == nil:
		d.releaseState(stepDestroy)
	}
}

func removeOwn[T any, P pointer[T]](d *decider, object P) {
	if object != nil && d.owns(object) {
		d.write(stepDestroy, remove, object)
	}
}

// dropOldJobs keeps the newest few, for their logs, and the specs that those were given.
func (d *decider) dropOldJobs() {
	needed := map[string]bool{}
	for _, w := range d.writes {
		if job, ok := w.object.(*batchv1.Job); ok {
			needed[job.Annotations[frozenAnnotation]] = true
		}
	}
	for i := range d.jobs {
		job := &d.jobs[i]
		status := d.started(job)
		if endOf(job) == nil || status != nil && status.Number > d.status.LastJob.Number-keptJobs {
			needed[job.Annotations[frozenAnnotation]] = true
		} else if job.DeletionTimestamp == nil {
			d.write(stepReady, remove, job.DeepCopy())
		}
	}
	for _, frozen := range d.frozen {
		// A pod may outlive the Job that says which one it has.
		if !needed[frozen.Name] && d.running() == "" {
			d.write(stepReady, remove, &corev1.Secret{ObjectMeta: frozen.ObjectMeta})
		}
	}
}

func (o *observed) hasFrozen(name string) bool {
	return slices.ContainsFunc(o.frozen, func(frozen metav1.PartialObjectMetadata) bool { return frozen.Name == name })
}
