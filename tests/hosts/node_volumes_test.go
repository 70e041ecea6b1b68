//go:build hosts && linux

package hosts

import (
	"context"
	"strings"
	"testing"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// asBastion leaves Kubernetes out. A spec of listed hosts cannot name that role.
func asBastion(ctx context.Context, h host.Host, config node.Config, facts node.Facts, options node.Options) error {
	config.Group.Role = spec.RoleBastion
	return node.Converge(ctx, h, config, facts, options)
}

func TestNodeVolumes(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	disks := map[string]*lab.Disk{}
	for _, name := range []string{"blank", "used", "raw", "parted", "spare"} {
		disks["/dev/lab/"+name] = l.NewDisk(96 << 20)
	}
	r := newNodeRig(t, l, l.Boot("w1", lab.HostOptions{Disks: disks}))
	n := &r.spec.Spec.Node
	n.NTP.Managed = new(false)
	r.sh("touch /etc/fstab")
	fstab := r.sh("cat /etc/fstab")

	t.Log("a blank device is formatted, but not by a dry run")
	n.Volumes = []spec.Volume{{Device: "/dev/lab/blank", Path: "/srv/my data", Options: []string{"noatime"}}}
	n.Files = []spec.File{{Path: "/srv/my data/file", Content: spec.Source{Inline: "on the volume"}}}
	r.do(asBastion, node.Options{DryRun: true})
	r.holds("! blkid -p /dev/lab/blank")
	r.do(asBastion, node.Options{})
	r.holds(`findmnt -T '/srv/my data/file' | grep 'ext4.*noatime'`)

	t.Log("one with a file system is mounted as it is")
	r.sh(`mkdir /run/content; echo precious >/run/content/data; mkfs.ext4 -q -d /run/content /dev/lab/used
printf 'no signature' | dd of=/dev/lab/raw bs=1M seek=40 conv=notrunc,fsync status=none
printf '\0\0\0\0\203\0\0\0\0\10\0\0\0\0\1\0' | dd of=/dev/lab/parted bs=1 seek=446 conv=notrunc status=none
printf '\125\252' | dd of=/dev/lab/parted bs=1 seek=510 conv=notrunc,fsync status=none
mkdir -p /srv/full/inner; echo precious >/srv/full/inner/data
mkdir -p /srv/outer/taken; mount -t tmpfs tmpfs /srv/outer/taken`)
	n.Volumes = append(n.Volumes, spec.Volume{Device: "/dev/lab/used", Path: "/srv/used"})
	r.do(asBastion, node.Options{})
	r.holds("grep precious /srv/used/data")

	t.Log("what would lose or hide data is refused")
	const contents = "cat /dev/lab/raw /dev/lab/parted /dev/lab/spare /srv/full/inner/data /etc/fstab | cksum"
	good, before := n.Volumes, r.sh(contents)
	for want, volume := range map[string]spec.Volume{
		"data of an unknown kind":   {Device: "/dev/lab/raw", Path: "/srv/other"},
		"a partition table":         {Device: "/dev/lab/parted", Path: "/srv/other"},
		"hide /srv/full/inner/data": {Device: "/dev/lab/spare", Path: "/srv/full"},
		"no such block device":      {Device: "/dev/lab/missing", Path: "/srv/other"},
		"is mounted there":          {Device: "/dev/lab/spare", Path: "/srv/outer/taken"},
		"hide /srv/outer/taken":     {Device: "/dev/lab/spare", Path: "/srv/outer"},
	} {
		n.Volumes = []spec.Volume{good[0], good[1], volume}
		if _, err := r.try(asBastion, node.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", volume, err, want)
		}
	}
	if r.sh(contents) != before {
		t.Error("a refused volume changed something")
	}

	t.Log("new options take effect, and all outlasts a reboot")
	n.Volumes = good
	n.Volumes[1].Options = []string{"noexec"}
	r.do(asBastion, node.Options{})
	r.holds("findmnt /srv/used | grep noexec", "sync -f /srv/used '/srv/my data'")
	r.Must(r.machine.Reboot(t.Context()))
	// In a container, systemd leaves out the devices of /etc/fstab.
	r.holds("findmnt --verify", "mount -a; findmnt /srv/used | grep noexec; grep precious /srv/used/data; grep volume '/srv/my data/file'")
	if again := r.do(asBastion, node.Options{}); len(again) > 0 {
		t.Errorf("a second run changed %q", again)
	}

	t.Log("Remove unmounts, and keeps the data")
	r.remove()
	r.holds("! findmnt /srv/used", "! findmnt '/srv/my data'", "mount /dev/lab/used /mnt; grep precious /mnt/data",
		"umount /mnt; mount /dev/lab/blank /mnt; [ ! -e /mnt/file ]")
	if now := r.sh("cat /etc/fstab"); now != fstab {
		t.Errorf("/etc/fstab is now %q, and was %q", now, fstab)
	}
}
