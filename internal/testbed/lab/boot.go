//go:build linux

package lab

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

// bootPlan is what a host's first process needs to know before it becomes systemd.
type bootPlan struct {
	Name, Folder, Kit string
	Address           netip.Prefix
	Cgroups           cgroups
	Binds             map[string]string
	// Devices gives the number of the loop device for each path.
	Devices map[string]int
	// Files are written at the first boot only.
	Files map[string]File
}

// initHost runs in a host's new namespaces. Its plan arrives once it has its cgroups and its link.
func initHost(ctx context.Context, _ []string) error {
	if os.Getpid() != 1 {
		return errors.New("not in a new PID namespace")
	}
	var p bootPlan
	if err := gob.NewDecoder(os.Stdin).Decode(&p); err != nil {
		return err
	}
	unix.Umask(0)
	var m mounter
	m.do("entering a cgroup namespace", func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) })
	m.do("setting the name", func() error { return unix.Sethostname([]byte(p.Name)) })
	m.do("setting up the network", func() error {
		return ip(ctx, "link set lo up", "address add "+p.Address.String()+" dev eth0", "link set eth0 up",
			"route add default via "+gatewayOf(p.Address).Addr().String())
	})

	root := filepath.Join(p.Folder, "disk", "root")
	p.mountDisk(&m, root)
	p.mountDevices(&m, root)
	mountProc(&m, root)
	p.mountSys(&m, root)
	// From here on, no link or path in the plan can lead to the machine's own files.
	const oldRoot = "/run/machine"
	m.mkdir(root + oldRoot)
	m.do("changing the root", func() error { return errors.Join(unix.PivotRoot(root, root+oldRoot), os.Chdir("/")) })
	for _, target := range slices.Sorted(maps.Keys(p.Binds)) {
		m.bindReadOnly(oldRoot+p.Binds[target], target)
	}
	m.do("leaving the machine's root", func() error { return errors.Join(unix.Unmount(oldRoot, unix.MNT_DETACH), os.Remove(oldRoot)) })
	m.mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")

	for path, number := range p.Devices {
		m.do("adding "+path, func() error {
			return unix.Mknod(loopPath(number), unix.S_IFBLK|0o660, int(unix.Mkdev(loopMajor, uint32(number))))
		})
		m.symlink(loopPath(number), path)
	}
	for path, file := range p.Files {
		m.write(path, file)
	}
	if p.Files != nil {
		m.do("giving "+User+" its keys", func() error {
			return errors.Join(os.Chown(filepath.Dir(userKeys), userID, userID), os.Chown(userKeys, userID, userID))
		})
	}
	if m.err != nil {
		return m.err
	}
	return execConfined("/lib/systemd/systemd", []string{"/lib/systemd/systemd"}, []string{"container=lab"})
}

func (p bootPlan) mountDisk(m *mounter, root string) {
	disk := filepath.Dir(root)
	m.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	// A volatile overlay never waits for the machine's disk. Its work folder records that, and so serves once.
	m.do("clearing the overlay's work", func() error { return os.RemoveAll(disk + "/work") })
	m.mkdir(disk + "/work")
	m.mkdir(disk + "/upper")
	m.mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%s/settings:%[1]s/root,upperdir=%s/upper,workdir=%[2]s/work,volatile", p.Kit, disk))
	m.bind(disk+"/var-lib", root+"/var/lib")
	m.bind(p.Folder+"/log", root+"/var/log")
	m.mount("tmpfs", root+"/run", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	for _, name := range []string{"packages", "assets", "images"} {
		m.bindReadOnly(filepath.Join(p.Kit, name), filepath.Join(root, hostKit, name))
	}
}

func (p bootPlan) mountDevices(m *mounter, root string) {
	dev := root + "/dev/"
	m.mount("tmpfs", dev, "tmpfs", unix.MS_NOSUID, "mode=755")
	null := unix.Mkdev(1, 3)
	for name, number := range map[string]uint64{
		"null": null, "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7), "random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9),
		"tty": unix.Mkdev(5, 0), "kmsg": null, // kubelet insists on a kernel log
	} {
		m.do("adding /dev/"+name, func() error { return unix.Mknod(dev+name, unix.S_IFCHR|0o666, int(number)) })
	}
	m.mount("devpts", dev+"pts", "devpts", 0, "newinstance,ptmxmode=666,mode=620,gid=5")
	m.symlink("pts/ptmx", dev+"ptmx")
}

// mountProc leaves only the settings of the host's own network writable.
func mountProc(m *mounter, root string) {
	proc := root + "/proc/"
	m.mount("proc", proc, "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
	m.bind(proc+"sys/net", proc+"sys/net")
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus", "fs"} {
		if _, err := os.Stat(proc + name); err == nil {
			m.bindReadOnly(proc+name, proc+name)
		}
	}
	// Plain files stand in for what kubelet insists on writing, and for what has to differ from the machine.
	for name, content := range map[string]string{
		"sys/vm/overcommit_memory":      "1\n",
		"sys/vm/panic_on_oom":           "0\n",
		"sys/kernel/panic":              "10\n",
		"sys/kernel/panic_on_oops":      "1\n",
		"sys/kernel/keys/root_maxkeys":  "1000000\n",
		"sys/kernel/keys/root_maxbytes": "25000000\n",
		"sys/kernel/random/boot_id":     uuid.NewString() + "\n",
		"swaps":                         "Filename\tType\tSize\tUsed\tPriority\n",
		"cmdline":                       "\n",
	} {
		standIn := filepath.Join(root, "run/lab/proc", name)
		m.write(standIn, File{Content: content})
		if _, err := os.Stat(proc + name); err == nil {
			m.bind(standIn, proc+name)
		}
	}
}

func (p bootPlan) mountSys(m *mounter, root string) {
	const flags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	m.mount("sysfs", root+"/sys", "sysfs", flags|unix.MS_RDONLY, "")
	if _, err := os.Stat(root + "/sys/devices/virtual/dmi"); err == nil {
		// Otherwise every host would have the machine's product UUID.
		m.mount("tmpfs", root+"/sys/devices/virtual/dmi", "tmpfs", flags|unix.MS_RDONLY, "")
	}
	if p.Cgroups[0].Mount != cgroupRoot {
		m.mount("tmpfs", root+cgroupRoot, "tmpfs", flags, "mode=755")
	}
	for _, group := range p.Cgroups {
		if group.Controllers == "" {
			m.mount("cgroup2", root+group.Mount, "cgroup2", flags, "")
			continue
		}
		m.mount("cgroup", root+group.Mount, "cgroup", flags, group.Controllers)
		if controllers := strings.Split(group.Controllers, ","); len(controllers) > 1 {
			for _, controller := range controllers {
				m.symlink(group.Controllers, filepath.Join(root, cgroupRoot, controller))
			}
		}
	}
}
