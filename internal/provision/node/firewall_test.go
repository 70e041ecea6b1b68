package node

import (
	"runtime"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
)

func TestTheChainComesAheadOfWhatRefusesEverything(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the scripts are for Linux")
	}
	const linkInput = `
listed=$1 chain=INPUT
rules() { case $1 in -C) return 1 ;; -S) printf '%s\n' "$listed" ;; *) echo "$*" ;; esac; }
link`
	for _, c := range []struct {
		rules []string
		want  string
	}{
		{[]string{"-s 192.0.2.1/32 -j DROP", "-m comment --comment one -s 192.0.2.2/32 -j DROP"}, "-A INPUT"},
		{[]string{"-i lo -j ACCEPT", "-j REJECT --reject-with icmp-host-prohibited"}, "-I INPUT 2"},
		{[]string{"-i lo -j ACCEPT", `-m comment --comment "999 drop all" -j DROP`}, "-I INPUT 2"},
		{[]string{"-j ufw-before-logging-input", "-j ufw-before-input", "-j ufw-after-input", "-j ufw-after-logging-input", "-j ufw-reject-input"}, "-I INPUT 4"},
	} {
		listed := "-P INPUT DROP\n-A INPUT " + strings.Join(c.rules, "\n-A INPUT ")
		got, err := host.Output(t.Context(), host.Local{}, host.Script("link", firewallScript+linkInput, listed)...)
		if want := c.want + " -j LAZULI-INPUT"; err != nil || strings.TrimSpace(got) != want {
			t.Errorf("%q: got %q and %v, want %q", c.rules, got, err, want)
		}
	}
}
