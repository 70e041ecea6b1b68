package task

import (
	"os"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/testbed/golden"
)

const (
	running = "LoadState=loaded\nUnitFileState=enabled\nActiveState=active"
	halted  = "LoadState=loaded\nUnitFileState=enabled\nActiveState=failed"
	unknown = "LoadState=not-found\nUnitFileState=\nActiveState=inactive\nConditionResult=no\nConditionTimestampMonotonic=0"
)

func mustPlan(t *testing.T, old inventory, tasks []Task, found ...string) *plan {
	t.Helper()
	p, err := makePlan(old, tasks, found, false)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func calls(p *plan) string {
	var all []string
	for _, s := range p.steps {
		switch {
		case s.call == nil:
			all = append(all, s.what)
		case s.call[0] != "true":
			all = append(all, strings.TrimSpace(strings.Join(s.call, " ")))
		}
	}
	return strings.Join(all, "; ")
}

func TestUnits(t *testing.T) {
	const name = "a.service"
	for title, c := range map[string]struct {
		unit            Unit
		found           string
		owed, stillOwed bool
		want            string
	}{
		"running":            {found: running},
		"its inputs changed": {found: running, owed: true, want: "run_unit restart a.service"},
		"failed":             {found: halted, want: "run_unit start a.service"},
		"new":                {found: unknown, owed: true, want: "enable_unit a.service; systemctl daemon-reload; run_unit restart a.service"},
		"a new one-shot":     {unit: Unit{OneShot: true}, found: halted, owed: true, want: "run_unit start a.service"},
		"waiting for a file": {unit: Unit{Needs: "/f"}, found: halted + "\nblocked", owed: true},
		"its file has come":  {unit: Unit{Needs: "/f"}, found: halted + "\nConditionResult=no", want: "run_unit start a.service"},
		"not for this host":  {found: halted + "\nConditionResult=no\nConditionTimestampMonotonic=7"},
		"only enabled":       {unit: Unit{State: Enabled}, found: running, owed: true, stillOwed: true},
		"optional":           {unit: Unit{Optional: true}, found: unknown},
		"to be stopped":      {unit: Unit{State: Stopped}, found: running, want: "stop_unit a.service"},
		"stopped":            {unit: Unit{State: Stopped}, found: unknown},
	} {
		var old inventory
		if c.unit.Name = name; c.owed {
			old.Owed = []string{name}
		}
		p := mustPlan(t, old, []Task{c.unit}, c.found)
		equal(t, title, calls(p), c.want)
		equal(t, title+": still owed", len(p.after(p.steps).Owed) > 0, c.stillOwed)
	}
}

func TestAUnitGoesBackToWhatItWas(t *testing.T) {
	config := File{Path: "/f", Triggers: []string{"a.service"}}
	for title, c := range map[string]struct {
		unit        Unit
		found, want string
	}{
		"ours":               {found: unknown, want: "stop_unit a.service; release /f"},
		"it ran before":      {found: running, want: "release /f; restart_if_running a.service"},
		"the distribution's": {unit: Unit{System: true}, found: unknown, want: "release /f; restart_if_running a.service"},
		"we stopped it":      {unit: Unit{State: Stopped}, found: running, want: "release /f; start_if_present a.service; restart_if_running a.service"},
	} {
		c.unit.Name = "a.service"
		first := mustPlan(t, inventory{}, []Task{config, c.unit}, absent, c.found)
		second := mustPlan(t, first.after(first.steps), []Task{config, c.unit}, "same 644", running)
		last := mustPlan(t, second.after(second.steps), nil)
		equal(t, title, calls(last), c.want)
		equal(t, title+": the inventory", last.after(last.steps).text(), "")
	}
}

func TestOnlyExtraPackagesThatWeInstalledAreUninstalled(t *testing.T) {
	first := mustPlan(t, inventory{}, []Task{Packages{Manager: DNF, Needed: []string{"base"}, Extra: []string{"had", "new=1"}}}, "new=1\nbase")
	equal(t, "first run", calls(first), "install_packages dnf  base new=1")
	equal(t, "without them", calls(mustPlan(t, first.after(first.steps), nil)), "remove_package new")
}

func TestImagesAreLoadedAndPulledOnlyIfMissing(t *testing.T) {
	images := Images{
		Archives: []Archive{{Name: "whole", SHA256: "1"}, {Name: "collected", SHA256: "2"}, {Name: "new", SHA256: "3"}, {Name: "copy", SHA256: "3"}},
		Names:    []string{"busybox", "r.example/b:1", "r.example/b:1"},
	}
	p := mustPlan(t, inventory{}, []Task{images}, "docker.io/library/busybox:latest\narchive 1 docker.io/library/busybox:latest\narchive 2 r.example/gone:1")
	equal(t, "steps", calls(p), "load the images of collected; load the images of new; pull_image r.example/b:1   false")
}

func TestSysctlPaths(t *testing.T) {
	for _, name := range []string{"net.ipv4.conf.eth0/7.rp_filter", "net/ipv4/conf/eth0.7/rp_filter"} {
		equal(t, name, sysctlPath(name), "/proc/sys/net/ipv4/conf/eth0.7/rp_filter")
	}
}

func TestTheInventoryKeepsItsFormat(t *testing.T) {
	p := mustPlan(t, inventory{}, []Task{
		Mount{Device: "/dev/sdc", Path: "/data"}, Packages{Extra: []string{"jq"}}, Directory{Path: "/dir", Mode: "700"},
		File{Path: UnitDir + "/a.service", Secret: true, Triggers: []string{"a.service"}}, Block{Path: "/etc/hosts"}, Link{Path: "/link", Target: "/target"},
		Asset{Name: "tool"}, Images{Archives: []Archive{{SHA256: "abc"}}}, Sysctl{Name: "net.a", Value: "1", Restore: true},
		Command{Name: "the rules", Undo: []string{"undo"}}, Unit{Name: "a.service"},
	}, "blank", "jq", "755", absent, "", absent, "", "", "0", "", unknown)
	golden.Check(t, "inventory-1.json", p.during().text()+"\n")

	text, err := os.ReadFile("testdata/inventory-1.json")
	if err != nil {
		t.Fatal(err)
	}
	stored, err := parseInventory(string(text), "")
	equal(t, "reading it", err, nil)
	equal(t, "undoing it", calls(mustPlan(t, stored, nil)), "stop_unit a.service; command undo; set_sysctl /proc/sys/net/a 0; forget_archive abc; remove_asset tool; "+
		"remove_link /link /target; remove_block /etc/hosts lazuli; release /etc/systemd/system/a.service; remove_directory /dir 755; remove_package jq; "+
		"remove_mount /data; systemctl daemon-reload")
}
