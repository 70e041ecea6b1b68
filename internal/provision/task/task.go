// Package task brings a host to a list of typed tasks. It looks at all of them in one round trip, decides
// what to change without further I/O, and makes the changes in a few batches.
//
// An inventory on the host says what was written, so that it can be taken away when no task wants it, and
// which restarts are still owed, so that an interrupted run loses none.
package task

import (
	"context"
	"io"
)

// Task is something that a host should have.
type Task interface {
	// probe is the call that prints what the host has now. It changes nothing.
	probe() call
	// decide adds to the plan what is to be done about that.
	decide(found string, p *plan) error
}

// call is a function of the scripts, and its arguments.
type call []string

// stage orders the steps. Within a stage they keep the order of their tasks.
type stage int

const (
	stageStop    stage = iota // units and commands that are no longer wanted
	stageEarly                // what packages and mounts depend on
	stageMount                // before anything can put data where a volume belongs
	stageInstall              // packages and assets, side by side
	stageDelete
	stageWrite
	stageEnable
	stageReload
	stageStart
	stageLoad
	stagePull
	stageLate
)

// step is one change.
type step struct {
	stage stage
	// what starts with a verb. A step without it is not reported.
	what string
	diff string
	call call
	// slow steps of a stage run side by side.
	slow bool
	// stream stands in for call where the step has input. It is called only when the step runs.
	stream func(context.Context) (call, io.ReadCloser, error)
	// settles is the trigger that is no longer owed after this step.
	settles string
}
