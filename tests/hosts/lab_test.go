//go:build hosts && linux

package hosts

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

const installMkfs = "apt-get update; apt-get install -y e2fsprogs; "

// wantPrinted runs a shell script on a host, and compares what it prints.
func wantPrinted(t *testing.T, h *lab.Host, script, want string) {
	t.Helper()
	got, err := h.Run(t.Context(), "sh", "-euc", script)
	if got = strings.TrimSpace(got); err != nil || got != want {
		t.Errorf("on %s, %q printed %q, want %q (error: %v)", h.Name, script, got, want, err)
	}
}

func TestLabHostsAreBareAndConfined(t *testing.T) {
	l := newLab(t)
	if l == nil {
		return
	}
	hosts := l.BootAll("a", "b")
	a, b := hosts[0], hosts[1]
	if got, err := b.SSH(t.Context(), "whoami; sudo hostname").CombinedOutput(); err != nil || string(got) != "lab\nb\n" {
		t.Errorf("over SSH: %q, %v", got, err)
	}
	wantPrinted(t, a, "systemctl is-system-running --wait || systemctl --failed", "running")
	wantPrinted(t, a, "for p in containerd runc iptables nft conntrack kubelet; do command -v $p || true; done", "")
	wantPrinted(t, a, "ssh-keyscan -t ed25519 "+b.Address, b.Address+" "+b.AuthorizedHostKey())
	wantPrinted(t, a, "curl -fsS "+l.MirrorURL+"/dl.k8s.io/release/"+lab.Kubernetes+"/bin/linux/amd64/kubeadm.sha256",
		l.Run(a, "sha256sum", lab.HostAssets+"/dl.k8s.io/release/"+lab.Kubernetes+"/bin/linux/amd64/kubeadm")[:64])

	routes, err := os.ReadFile("/proc/net/route")
	l.Must(err)
	if lines := strings.Count(string(routes), "\n"); lines != 2 || !strings.Contains(string(routes), lab.Bridge) {
		t.Errorf("the lab has routes beyond its bridge:\n%s", routes)
	}

	// Rights are read and not tried, since a fault would change this machine.
	wantPrinted(t, a, "for f in vm/max_map_count kernel/pid_max net/ipv4/ip_forward; do [ ! -w /proc/sys/$f ] || echo $f; done", "net/ipv4/ip_forward")
	for _, process := range []string{"1", "self"} {
		status := l.Run(a, "cat", "/proc/"+process+"/status")
		bounds, err := strconv.ParseUint(regexp.MustCompile(`CapBnd:\t(\w+)`).FindStringSubmatch(status)[1], 16, 64)
		l.Must(err)
		if bounds&(1<<unix.CAP_SYS_TIME|1<<unix.CAP_SYS_MODULE) != 0 || !strings.Contains(status, "Seccomp:\t2") {
			t.Errorf("process %s is not confined:\n%s", process, status)
		}
	}
}

func TestLabHostsInstallPackages(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	h := l.Boot("a", lab.HostOptions{})
	l.Run(h, "sh", "-ec", `export DEBIAN_FRONTEND=noninteractive; apt-get update; apt-get install -y systemd-timesyncd
		apt-get install -y containerd runc containernetworking-plugins iptables nftables conntrack ethtool socat ebtables \
			logrotate chrony unattended-upgrades e2fsprogs xfsprogs util-linux tar jq`)
	wantPrinted(t, h, "systemctl is-active chrony containerd; modprobe -a overlay br_netfilter; chronyc -c tracking | wc -l", "active\nactive\n1")
}

func TestLabHostsRebootAndAreReplaced(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	ctx, shared := t.Context(), t.TempDir()
	l.Must(os.WriteFile(filepath.Join(shared, "note"), []byte("shared"), 0o600))
	disk := l.NewDisk(64 << 20)
	first := l.Boot("a", lab.HostOptions{Disks: map[string]*lab.Disk{"/dev/sdb": disk}, Binds: map[string]string{"/mnt/shared": shared}})
	wantPrinted(t, first, "cat /mnt/shared/note; [ ! -w /mnt/shared/note ]", "shared")
	for _, path := range []string{"/etc/it's $(kept)", "/var/lib/new/kept", "/run/lost"} {
		l.Must(first.WriteFile(ctx, path, []byte("before"), 0o640))
	}
	l.Run(first, "sh", "-ec", installMkfs+"mkfs.ext4 -q /dev/sdb; mkdir /data; mount /dev/sdb /data; echo data >/data/file; umount /data")

	l.Must(first.Kill())
	if _, err := first.Run(ctx, "true"); err == nil || first.Running() {
		t.Error("a killed host still runs commands")
	}
	l.Must(first.Reboot(ctx))
	wantPrinted(t, first, "cat /etc/it*kept* /var/lib/new/kept; stat -c %a /var/lib/new/kept", "beforebefore640")
	if _, err := first.ReadFile(ctx, "/run/lost"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("reading /run/lost after a reboot: %v", err)
	}
	if _, err := l.StartHost(ctx, "a", lab.HostOptions{}); err == nil || l.Host("a") != first {
		t.Error("a second host took a name in use")
	}

	l.Must(first.Destroy())
	second := l.Boot("a", lab.HostOptions{SameKeyAs: first})
	l.Must(second.Attach(ctx, "/dev/disk/late", disk))
	wantPrinted(t, second, "[ ! -e /var/lib/new ]; mount /dev/disk/late /mnt; cat /mnt/file", "data")
	l.Must(second.Destroy())
	third := l.Boot("a", lab.HostOptions{})
	if third.Address != first.Address || second.AuthorizedHostKey() != first.AuthorizedHostKey() || third.AuthorizedHostKey() == first.AuthorizedHostKey() {
		t.Errorf("the three hosts have the addresses %s, %s and %s, and the keys\n%s\n%s\n%s", first.Address, second.Address, third.Address,
			first.AuthorizedHostKey(), second.AuthorizedHostKey(), third.AuthorizedHostKey())
	}
	l.Must(third.SSH(ctx, "true").Run())
}

func TestLabHostsRunCloudInitInAnotherSubnet(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	plain := l.Boot("plain", lab.HostOptions{})
	seeded := l.Boot("seeded", lab.HostOptions{
		Address: netip.MustParsePrefix("10.1.2.4/24"),
		Seed:    &lab.Seed{UserData: "#cloud-config\nruncmd:\n- hostname >/run/ran\n"},
	})
	wantPrinted(t, seeded, "cloud-init status --wait | tail -n 1; cat /run/ran", "status: done\nseeded")
	wantPrinted(t, plain, "cloud-init status", "status: disabled")
	wantPrinted(t, plain, "ssh-keyscan -t ed25519 10.1.2.4", "10.1.2.4 "+seeded.AuthorizedHostKey())
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", "10.1.2.4:22")
	l.Must(err)
	conn.Close()
}
