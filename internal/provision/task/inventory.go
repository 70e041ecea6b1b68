package task

import (
	"encoding/json"
	"fmt"
	"slices"
)

const (
	// DefaultStateDir holds the inventory, and the originals of files that were replaced.
	DefaultStateDir = "/var/lib/lazuli/node"

	inventoryFormat = 1
)

// kind is stored on hosts, so no value may ever change.
type kind string

const (
	kindFile      kind = "file"
	kindBlock     kind = "block"
	kindDirectory kind = "directory"
	kindLink      kind = "link"
	kindPackage   kind = "package"
	kindAsset     kind = "asset"
	kindArchive   kind = "archive"
	kindMount     kind = "mount"
	kindSysctl    kind = "sysctl"
	kindUnit      kind = "unit"
	kindCommand   kind = "command"
)

type inventory struct {
	Format  int     `json:"format"`
	Entries []entry `json:"entries"`
	// Owed names the units and commands whose inputs changed since they last ran.
	Owed []string `json:"owed,omitempty"`
}

// entry is what it takes to undo a task.
type entry struct {
	Kind kind   `json:"kind"`
	Name string `json:"name"`
	// Before is what the host had when the task was first seen.
	Before   string   `json:"before,omitempty"`
	Secret   bool     `json:"secret,omitempty"`
	Triggers []string `json:"triggers,omitempty"`
	Undo     []string `json:"undo,omitempty"`
}

func parseInventory(text, stateDir string) (inventory, error) {
	parsed := inventory{Format: inventoryFormat}
	if text == "" {
		return parsed, nil
	}
	if err := json.Unmarshal([]byte(text), &parsed); err != nil {
		return parsed, fmt.Errorf("%s/inventory.json is damaged (%w); delete it, and the next run takes stock again", stateDir, err)
	}
	if parsed.Format != inventoryFormat {
		return parsed, fmt.Errorf("%s/inventory.json has format %d, and this lazuli knows %d; use the release that last changed the host",
			stateDir, parsed.Format, inventoryFormat)
	}
	return parsed, nil
}

func (i inventory) text() string {
	if len(i.Entries) == 0 && len(i.Owed) == 0 {
		return ""
	}
	text, _ := json.MarshalIndent(i, "", " ") // Strings and numbers cannot fail.
	return string(text)
}

func (i inventory) save() step {
	if text := i.text(); text != "" {
		return step{call: call{"save_inventory", encode([]byte(text))}}
	}
	return step{call: call{"drop_inventory"}}
}

func indexOf(entries []entry, k kind, name string) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.Kind == k && e.Name == name })
}

// undo returns the step that takes the entry away, if there is anything to take.
func (e entry) undo() (step, bool) {
	remove := step{stage: stageDelete, what: "remove " + e.Name}
	switch e.Kind {
	case kindFile:
		remove.call = call{"release", e.Name}
	case kindLink:
		remove.what, remove.call = "remove Lazuli's link "+e.Name, append(call{"remove_link", e.Name}, e.Undo...)
	case kindBlock:
		remove.what, remove.call = "remove Lazuli's lines from "+e.Name, call{"remove_block", e.Name, blockLabel}
	case kindDirectory:
		remove.what, remove.call = "give up the folder "+e.Name, call{"remove_directory", e.Name, e.Before}
	case kindPackage:
		remove.what, remove.call = "uninstall "+e.Name+", unless another package needs it", call{"remove_package", e.Name}
	case kindAsset:
		remove.call = call{"remove_asset", e.Name}
	case kindArchive:
		remove.what, remove.call = "", call{"forget_archive", e.Name}
	case kindMount:
		remove.what, remove.call = "unmount "+e.Name+", or if it is busy leave that to the next boot", call{"remove_mount", e.Name}
	case kindSysctl:
		remove.what, remove.call = "set "+e.Name+" back to "+e.Before, call{"set_sysctl", sysctlPath(e.Name), e.Before}
		return remove, e.Before != ""
	case kindUnit:
		return undoUnit(e)
	case kindCommand:
		return step{stage: stageStop, what: "take away " + e.Name, call: append(call{"command"}, e.Undo...)}, true
	default:
		return step{}, false
	}
	return remove, true
}
