//go:build hosts && linux

package hosts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/join"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// A script that fails once stands in for lazuli, so that this is a test of cloud-init and the boot unit alone.
func TestCompressedCustomDataBootsAfterTheUsersPartsAndRetries(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	program := filepath.Join(t.TempDir(), "lazuli")
	l.Must(os.WriteFile(program, []byte("#!/bin/sh\necho \"$HOME $*\" >>/root/order\n[ -e /root/failed ] || { : >/root/failed; exit 1; }\n"), 0o600))
	url, checksum, err := l.Publish(program)
	l.Must(err)
	data, err := join.CustomData(
		join.Boot{Cluster: "demo", Group: "web", Role: spec.RoleWorker, Sources: join.Sources{Authority: "none", LazuliURL: url, LazuliSHA256: checksum, JoinAddress: "none"}},
		[]spec.UserData{
			{Name: "config", Type: "text/cloud-config", Content: spec.Source{Inline: "#cloud-config\nruncmd:\n- echo runcmd >>/root/order\n"}},
			{Name: "long", Type: "text/x-shellscript", Content: spec.Source{Inline: "#!/bin/sh\necho café >>/root/order\n" + strings.Repeat("#\n", join.MaxCustomData)}},
		})
	l.Must(err)

	h := l.Boot("web", lab.HostOptions{Seed: &lab.Seed{UserData: string(data)}})
	l.Await(h, "test", "-e", "/etc/lazuli/booted")
	const attempt = "\n/root node up --boot /etc/lazuli/boot.json"
	wantPrinted(t, h, "cat /root/order", "café\nruncmd"+attempt+attempt)

	l.Must(h.Reboot(t.Context()))
	wantPrinted(t, h, "systemctl is-system-running --wait >/dev/null || true; systemctl show -P ConditionResult -P UnitFileState lazuli-boot; wc -l </root/order", "enabled\nno\n4")
}
