package task

// Command is a program that runs when it is triggered, or when its check fails.
type Command struct {
	// Name is what triggers call it, and continues "take away".
	Name string
	// What starts with a verb, and says what Run does.
	What string
	Run  []string
	// Check changes nothing, and succeeds if there is no need to run.
	Check []string
	// Undo runs when the task goes, while the files of other tasks are still there.
	Undo []string
}

func (c Command) identity() (kind, string) { return kindCommand, c.Name }

func (c Command) probe() call {
	if c.Check == nil {
		return call{"true"}
	}
	return append(call{"probe_command"}, c.Check...)
}

func (c Command) decide(found string, p *plan) error {
	if c.Undo != nil {
		p.keep(entry{Kind: kindCommand, Name: c.Name, Undo: c.Undo})
	}
	if c.Run != nil && (found != "" || p.owes(c.Name)) {
		p.add(step{stage: stageStart, what: c.What, call: append(call{"command"}, c.Run...), settles: c.Name})
	}
	return nil
}
