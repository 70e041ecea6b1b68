package operator

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/store"
)

// checkState returns what keeps the state from being used. An apply with a fresh state would give a running cluster new
// authorities, and a destroy would find nothing to do.
func (d *decider) checkState() *hold {
	known := d.status.StateID
	switch {
	case d.state != nil && !d.owns(d.state):
		return taken(d.owner, "Secret", d.state)
	case d.recordErr != nil:
		return &hold{reasonStateLost, fmt.Sprintf("The Secret %s cannot be used: %v.", d.stateName(), d.recordErr)}
	case d.record == nil && len(d.strayKeys()) > 0:
		return &hold{reasonStateLost, fmt.Sprintf("The Secret %s has %s, but no record of this cluster. Put the gzipped record under the key %s.json.gz, or for a new cluster empty the Secret.",
			d.stateName(), strings.Join(d.strayKeys(), ", "), d.Name)}
	case known == "":
		return nil
	case d.state == nil:
		return d.stateLost("is gone")
	case d.record == nil:
		return d.stateLost("no longer holds the cluster's state")
	case d.record.UID != known:
		return d.stateLost("holds the state of another cluster")
	}
	return nil
}

func (d *decider) stateLost(how string) *hold {
	return &hold{reasonStateLost, fmt.Sprintf("The Secret %s %s. Restore it from a backup, with its labels. "+
		"To give the cluster up and leave its machines as they are, delete this object with spec.deletionPolicy: Orphan.", d.stateName(), how)}
}

// holdsKeys reports whether our state Secret has anything to lose.
func (o *observed) holdsKeys() bool { return o.record != nil || o.recordErr != nil }

// strayKeys are those of the state's Secret that no Job wrote, such as a record that was handed over under the wrong key.
func (o *observed) strayKeys() []string {
	if o.state == nil {
		return nil
	}
	return store.OtherKeys(o.state, o.Name)
}

func (d *decider) stateAtRisk() string {
	return fmt.Sprintf("The Secret %s, which holds the cluster's keys, is being deleted. Copy it, and remove its finalizer %s.", d.stateName(), stateFinalizer)
}

// guardState keeps the finalizer on the state, such as one that was restored or orphaned.
func (d *decider) guardState() {
	switch {
	case d.state == nil || !d.owns(d.state):
	case d.state.DeletionTimestamp != nil:
		if !d.holdsKeys() && !d.deleting() && d.running() == "" {
			d.releaseState(stepReady)
		}
	case !slices.Contains(d.state.Finalizers, stateFinalizer):
		state := d.state.DeepCopy()
		state.Finalizers = append(state.Finalizers, stateFinalizer)
		d.write(stepReady, update, state)
	}
}

func (d *decider) releaseState(s step) {
	if i := slices.Index(d.state.Finalizers, stateFinalizer); i >= 0 {
		state := d.state.DeepCopy()
		state.Finalizers = slices.Delete(state.Finalizers, i, i+1)
		d.write(s, update, state)
	}
}
