package operator

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

const (
	// lookAgain is the wait for a change that no watch reports.
	lookAgain = time.Minute
	// mostDoublings bounds the wait after a failure, at 64 times the first.
	mostDoublings = 6
	keptJobs      = 3
)

type verb int

const (
	create verb = iota
	update
	remove
	// interrupt deletes a Job, which stays until its pod has ended.
	interrupt
)

// write is one change to an object.
type write struct {
	// step is the one that needs it. A failure there ends all steps. Writes of stepReady stand alone.
	step   step
	verb   verb
	object client.Object
}

// plan is what to do about one Cluster, in the order of its fields.
type plan struct {
	addFinalizer    bool
	writes          []write
	issueKubeconfig bool
	// status lacks its conditions, which follow from the checklist.
	status          spec.ClusterStatus
	checklist       checklist
	removeFinalizer bool
	// wakeAfter is 0 if only a change calls for another look.
	wakeAfter time.Duration
}

// decider makes a plan.
type decider struct {
	*observed
	plan
	options *Options
}

// decide does no I/O, reads no clock and changes nothing that it is given.
func decide(o *observed, options *Options) plan {
	d := &decider{observed: o, options: options}
	if o.cluster == nil {
		// Someone removed the finalizer.
		if d.running() == "" {
			d.clearAway()
		}
		return d.plan
	}
	d.addFinalizer = !slices.Contains(o.cluster.Finalizers, clusterFinalizer)
	d.status = *o.cluster.Status.DeepCopy()
	d.status.ObservedGeneration, d.status.LastJob = o.cluster.Generation, o.lastJob()
	if o.record != nil && (d.status.StateID == "" || d.status.StateID == o.record.UID) {
		d.status.StateID, d.status.Server = o.record.UID, o.record.Server
	}
	if o.deleting() {
		d.destroy()
	} else {
		d.apply()
	}
	if !d.removeFinalizer && !o.namespaceEnding {
		d.guardState()
		d.keepKubeconfig()
		d.dropOldJobs()
	}
	if last := d.checklist[len(d.checklist)-1]; slices.Contains([]reason{reasonNameTaken, reasonStateLost, reasonNamespaceEnding}, last.reason) {
		d.wake(lookAgain)
	}
	return d.plan
}

func (d *decider) write(s step, v verb, object client.Object) {
	d.writes = append(d.writes, write{s, v, object})
}

func (d *decider) wake(after time.Duration) {
	if d.wakeAfter == 0 || after < d.wakeAfter {
		d.wakeAfter = after
	}
}

func (d *decider) apply() {
	if !d.checklist.gate(stepDefaults, d.checkTarget(), "The spec is valid. Jobs get a copy with its defaults.") ||
		!d.checklist.gate(stepPrerequisites, d.prerequisites(), "The state and the Secrets that the spec refers to are there.") ||
		!d.checklist.gate(stepRBAC, d.grantRights(stepRBAC), fmt.Sprintf("Jobs run as %s, which may use only the Secret %s.", d.accountName(), d.stateName())) {
		return
	}
	if d.state == nil {
		d.checklist.stop(stepApply, settling)
		return
	}
	inputs := d.inputs()
	if d.status.Inputs != inputs || d.status.InputsChanged == nil {
		d.status.Inputs, d.status.InputsChanged = inputs, new(stamp(d.now))
	}
	at := stepApply
	h := d.runJob(stepApply, spec.JobApply, inputs, d.status.InputsChanged.Add(d.options.Settle))
	last := d.status.LastJob
	if last != nil && last.Inputs == inputs && last.Applied && (h == nil || h.reason != reasonApplying) {
		d.checklist.pass(stepApply, fmt.Sprintf("The Job %s has applied the spec.", last.Name))
		at = stepValidate
	}
	switch {
	case h != nil:
		d.checklist.stop(at, h)
	case d.record == nil || !d.record.Founded:
		d.checklist.stop(at, d.stateLost("knows of no running cluster"))
	default:
		d.checklist.pass(at, fmt.Sprintf("The Job %s found the cluster healthy.", last.Name))
	}
}

var (
	settling = &hold{reasonWaiting, "Waiting a moment for more changes."}
	paused   = &hold{reasonPaused, "spec.paused holds back every change; turn it off to go on."}
)

func (d *decider) checkTarget() *hold {
	if d.target.err != nil {
		return &hold{reasonInvalidSpec, d.target.err.Error()}
	}
	return nil
}

func (d *decider) prerequisites() *hold {
	if h := first(d.checkState(), taken(d.owner, "Secret", d.kubeconfig), d.checkCredentials()); h != nil {
		return h
	}
	switch {
	case d.state == nil && d.cluster.Spec.Paused:
		return paused
	case d.state == nil:
		state := &corev1.Secret{ObjectMeta: d.meta(d.stateName())}
		state.Finalizers = []string{stateFinalizer}
		d.write(stepPrerequisites, create, state)
	case d.state.DeletionTimestamp != nil:
		return &hold{reasonStateDeleted, d.stateAtRisk() + " Then make it again from the copy."}
	}
	return nil
}

func first(holds ...*hold) *hold {
	for _, h := range holds {
		if h != nil {
			return h
		}
	}
	return nil
}

// runJob returns nil once a Job has succeeded with these inputs. Until then it starts one when it may, though not before notBefore.
func (d *decider) runJob(s step, action spec.JobAction, inputs string, notBefore time.Time) *hold {
	next := spec.JobStatus{Number: 1, Action: action, Generation: d.cluster.Generation, Inputs: inputs, Attempt: 1}
	waiting := settling
	if last := d.status.LastJob; last != nil {
		next.Number = last.Number + 1
		if last.Action == action && last.Inputs == inputs {
			switch {
			case last.Finished == nil:
				return d.progress(last)
			case last.Failure == "":
				return nil
			}
			next.Attempt = last.Attempt + 1
			notBefore = last.Finished.Add(d.options.RetryAfter << min(max(last.Attempt-1, 0), mostDoublings))
			waiting = &hold{reasonJobFailed, fmt.Sprintf("The Job %s failed at attempt %d, and the next is due at %s: %s",
				last.Name, last.Attempt, notBefore.UTC().Format(time.RFC3339), last.Failure)}
		}
	}
	switch {
	case d.cluster.Spec.Paused:
		return paused
	case d.running() != "":
		return d.awaitRunning()
	case d.now.Before(notBefore):
		d.wake(notBefore.Sub(d.now))
		return waiting
	}
	next.Name = d.jobName(d.cluster.UID, next.Number)
	frozen := d.frozenSecret()
	if !d.hasFrozen(frozen.Name) {
		d.write(s, create, frozen)
	}
	d.write(s, create, d.job(next, frozen.Name))
	return d.progress(&next)
}

func (d *decider) awaitRunning() *hold {
	if last := d.status.LastJob; last != nil && last.Finished == nil {
		if h := d.progress(last); h.reason == reasonJobStuck {
			return h
		}
	}
	return &hold{reasonWaiting, fmt.Sprintf("Waiting for %s to end.", d.running())}
}

func (d *decider) progress(job *spec.JobStatus) *hold {
	if len(d.podsOf(job.Name)) == 0 {
		d.wake(lookAgain)
	}
	if h := d.stuck(job.Name); h != nil {
		return h
	}
	switch {
	case job.Action == spec.JobDestroy:
		return &hold{reasonDestroying, fmt.Sprintf("The Job %s is destroying the cluster.", job.Name)}
	case job.Applied:
		return &hold{reasonValidating, fmt.Sprintf("The Job %s is waiting for the cluster to be healthy.", job.Name)}
	}
	return &hold{reasonApplying, fmt.Sprintf("The Job %s is applying the spec.", job.Name)}
}
