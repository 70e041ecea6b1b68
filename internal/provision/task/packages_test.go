package task

import (
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
)

// fakeApt notes its verb. Its first calls fail, each with a line of the file "errors".
const fakeApt = `#!/bin/sh
case "$*" in *update*) echo update ;; *) echo install ;; esac >>calls
said=$(sed -n "$(wc -l <calls)p" errors)
[ -z "$said" ] || { echo "$said" >&2; exit 100; }
`

func TestAptWaitsForLocksAndForNothingElse(t *testing.T) {
	const (
		unknown   = "E: Unable to locate package a\n"
		lists     = "E: Could not get lock /var/lib/apt/lists/lock. It is held by process 7 (apt-get)\n"
		downloads = "E: Could not get lock /var/cache/apt/archives/lock. It is held by process 7 (unattended-upgr)\n"
	)
	for name, c := range map[string]struct{ errors, calls, refusal string }{
		"usable lists": {"", "install", ""},
		"locks":        {unknown + lists + "\n" + downloads + downloads, "install update update install install install", ""},
		"no package":   {unknown + "E: 403 blocked by the proxy\n" + unknown, "install update install", "blocked by the proxy\nE: Unable to locate"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.write("errors", c.errors, 0o644)
			r.write("apt-get.sh", fakeApt, 0o644)
			// The copy is made by the shell, since a program that this process has just written can be busy.
			const install = `
cd "$1"; cp apt-get.sh apt-get; chmod +x apt-get; PATH=$1:$PATH
sleep() { :; }; dpkg() { :; }
set +e; attempt change install_packages apt-get '' a`
			err := host.Run(t.Context(), r.Local, host.Script("install", library()+install, r.dir)...)
			if c.refusal != "" {
				refused(t, err, c.refusal)
			} else if err != nil {
				t.Error(err)
			}
			equal(t, "calls", strings.Join(strings.Fields(r.read("calls")), " "), c.calls)
		})
	}
}
