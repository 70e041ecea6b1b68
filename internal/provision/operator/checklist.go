package operator

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// step is the type of a condition.
type step string

const (
	stepDefaults      step = "DefaultsApplied"
	stepPrerequisites step = "PrerequisitesReady"
	stepRBAC          step = "JobRBACReady"
	stepApply         step = "ApplyJobFinished"
	stepValidate      step = "ClusterValidated"
	stepDestroy       step = "DestroyJobFinished"
	stepReady         step = "Ready"
)

var applySteps = []step{stepDefaults, stepPrerequisites, stepRBAC, stepApply, stepValidate}

// reason is that of a condition, and of its event.
type reason string

const (
	reasonDone       reason = "Done"
	reasonReady      reason = "Ready"
	reasonNotReached reason = "NotReached"
	reasonWaiting    reason = "Waiting"
	reasonPaused     reason = "Paused"
	reasonApplying   reason = "Applying"
	reasonValidating reason = "Validating"
	reasonDestroying reason = "Destroying"
	reasonDestroyed  reason = "Destroyed"
	reasonOrphaned   reason = "Orphaned"

	reasonInvalidSpec     reason = "InvalidSpec"
	reasonSecretMissing   reason = "SecretMissing"
	reasonSecretRefused   reason = "SecretRefused"
	reasonNameTaken       reason = "NameTaken"
	reasonStateLost       reason = "StateLost"
	reasonStateDeleted    reason = "StateBeingDeleted"
	reasonNamespaceEnding reason = "NamespaceTerminating"
	reasonProtected       reason = "DeletionProtected"
	reasonJobStuck        reason = "JobStuck"
	reasonJobFailed       reason = "JobFailed"
	reasonWriteFailed     reason = "WriteFailed"
	reasonForbidden       reason = "Forbidden"
)

// calmReasons are those that ask nothing of anyone.
var calmReasons = []reason{
	reasonDone, reasonReady, reasonNotReached, reasonWaiting, reasonPaused, reasonApplying, reasonValidating, reasonDestroying, reasonDestroyed, reasonOrphaned,
}

const maxMessage = 4096

// hold is why a step is not done.
type hold struct {
	reason  reason
	message string
}

// check is the outcome of one step.
type check struct {
	step step
	done bool
	hold
}

// checklist is the steps that were reached, in order. Only the last can be unfinished.
type checklist []check

func (l *checklist) pass(s step, message string) {
	*l = append(*l, check{s, true, hold{reasonDone, message}})
}

// stop ends the list at a step, even one that had passed.
func (l *checklist) stop(s step, h *hold) {
	if i := slices.IndexFunc(*l, func(c check) bool { return c.step == s }); i >= 0 {
		*l = (*l)[:i]
	}
	*l = append(*l, check{s, false, *h})
}

// gate passes a step unless there is a hold, and reports whether it did.
func (l *checklist) gate(s step, h *hold, passed string) bool {
	if h != nil {
		l.stop(s, h)
	} else {
		l.pass(s, passed)
	}
	return h == nil
}

// over lays the checklist over earlier conditions. Those of applying stay as they were once deletion has begun.
func (l checklist) over(earlier []metav1.Condition, generation int64, now time.Time) []metav1.Condition {
	conditions := slices.Clone(earlier)
	set := func(s step, status metav1.ConditionStatus, h hold) {
		meta.SetStatusCondition(&conditions, metav1.Condition{
			Type: string(s), Status: status, Reason: string(h.reason), Message: clip(h.message, maxMessage),
			ObservedGeneration: generation, LastTransitionTime: stamp(now),
		})
	}
	for _, c := range l {
		if c.step != stepReady {
			set(c.step, map[bool]metav1.ConditionStatus{true: metav1.ConditionTrue, false: metav1.ConditionFalse}[c.done], c.hold)
		}
	}
	if l[0].step != stepDestroy {
		for _, s := range applySteps[min(len(l), len(applySteps)):] {
			set(s, metav1.ConditionUnknown, hold{reasonNotReached, "An earlier step is not done."})
		}
	}
	if last := l[len(l)-1]; last.done && last.step == stepValidate {
		set(stepReady, metav1.ConditionTrue, hold{reasonReady, "The cluster is as its spec says."})
	} else {
		set(stepReady, metav1.ConditionFalse, last.hold)
	}
	return conditions
}

// stamp keeps as much of a time as the API server does.
func stamp(at time.Time) metav1.Time { return metav1.NewTime(at.Truncate(time.Second)) }

// clip shortens text to at most so many bytes.
func clip(text string, most int) string {
	if len(text) > most {
		text = text[:most-len("...")] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
