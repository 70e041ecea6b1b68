package tofu

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lazuli-k8s/lazuli/internal/provision/report"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// plan is what we read of `tofu show -json`.
type plan struct {
	Changes       []resourceChange  `json:"resource_changes"`
	Drift         []resourceChange  `json:"resource_drift"`
	Outputs       map[string]change `json:"output_changes"`
	Configuration struct {
		Root struct {
			Variables map[string]struct{} `json:"variables"`
			Outputs   map[string]struct{} `json:"outputs"`
		} `json:"root_module"`
	} `json:"configuration"`
}

type resourceChange struct {
	Address         string `json:"address"`
	PreviousAddress string `json:"previous_address"`
	Change          change `json:"change"`
}

type change struct {
	Actions   []string        `json:"actions"`
	Before    json.RawMessage `json:"before"`
	After     json.RawMessage `json:"after"`
	Pending   json.RawMessage `json:"after_unknown"`
	Importing *struct{}       `json:"importing"`
}

func (w *workspace) plan(ctx context.Context, flags ...string) (*plan, error) {
	w.run.Log.Step(where, "planning")
	if _, err := w.follow(ctx, "plan", append(flags, "-input=false", "-out="+w.planFile())...); err != nil {
		return nil, err
	}
	var p plan
	return &p, w.decode(ctx, &p, "show", w.planFile())
}

func (w *workspace) outputMachines(ctx context.Context) (machines, error) {
	var outputs map[string]struct {
		Value json.RawMessage `json:"value"`
	}
	if err := w.decode(ctx, &outputs, "output"); err != nil {
		return nil, err
	}
	parsed, err := parseMachines(outputs["hosts"].Value, nil, w.run.Cluster)
	return parsed, w.secrets.hideIn(err)
}

// review checks what can be checked before anything is made, and returns the machines that the plan leaves in place.
func (p *plan) review(cluster *spec.Cluster, given *variables, before machines) (machines, error) {
	if err := given.checkDeclared(p.Configuration.Root.Variables); err != nil {
		return nil, err
	}
	if _, declared := p.Configuration.Root.Outputs["hosts"]; !declared {
		return nil, errors.New("the module has no output named hosts; add one that is " + shape)
	}
	destroys := slices.ContainsFunc(slices.Concat(p.Changes, p.Drift), func(c resourceChange) bool { return slices.Contains(c.Change.Actions, "delete") })
	output, staying := p.Outputs["hosts"], machines{}
	if string(output.Pending) == "true" {
		if destroys && len(before) > 0 {
			return nil, errors.New("the plan destroys something, and cannot tell which hosts remain. Nothing was changed. " +
				"Have the keys of the output hosts follow from the module's variables, as in { for name, vm in RESOURCE : name => { ... } }")
		}
		maps.Copy(staying, before)
		maps.DeleteFunc(staying, func(_ string, m machine) bool { return m.Leaving })
		return staying, nil
	}
	planned, err := parseMachines(output.After, output.Pending, cluster)
	if err != nil {
		return nil, err
	}
	for name, was := range before {
		will := planned[name]
		// An id is also unknown if it comes from a data source that is read late, which destroys nothing.
		same := will.ID == was.ID || will.ID == unknown && !destroys && !was.Leaving
		if same && (will.Address == was.Address || will.Address == unknown) {
			was.learn(will)
			staying[name] = was
		}
	}
	return staying, nil
}

// learn takes the values that a plan knows.
func (m *machine) learn(planned machine) {
	into := m.attributes()
	for name, value := range planned.attributes() {
		if *value != unknown {
			*into[name] = *value
		}
	}
}

// report logs the changes to the chosen resources.
func (w *workspace) report(p *plan, chosen func(address string) bool) {
	for _, c := range p.Changes {
		if what := c.describe(); what != "" && chosen(c.Address) {
			w.run.Log.Change(report.Change{Where: where, What: w.secrets.hide(what)})
		}
	}
}

// describe names attributes but shows no value, since a provider need not mark its secrets.
func (c resourceChange) describe() string {
	switch actions := strings.Join(c.Change.Actions, " "); {
	case actions == "create" || actions == "forget":
		return actions + " " + c.Address
	case actions == "delete":
		return "destroy " + c.Address
	case actions == "update":
		return "update " + c.Address + c.Change.attributes()
	case len(c.Change.Actions) > 1:
		return "replace " + c.Address + c.Change.attributes()
	case c.Change.Importing != nil:
		return "import " + c.Address
	case c.PreviousAddress != "":
		return "move " + c.PreviousAddress + " to " + c.Address
	}
	return ""
}

// attributes lists those that get another known value.
func (c change) attributes() string {
	var before, after map[string]json.RawMessage
	if json.Unmarshal(c.Before, &before) != nil || json.Unmarshal(c.After, &after) != nil {
		return ""
	}
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(after)), func(name string) bool { return bytes.Equal(before[name], after[name]) })
	if len(changed) == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s)", strings.Join(changed, ", "))
}
