//go:build linux

package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup is a group in one hierarchy.
type cgroup struct {
	// Controllers are the mount options of a version 1 hierarchy, and empty for version 2.
	Controllers string
	Mount, Dir  string
}

// cgroups is the same group in every hierarchy.
type cgroups []cgroup

// ownCgroups returns the groups under which to make a lab's.
func ownCgroups() (cgroups, error) {
	if _, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers")); err == nil {
		// With version 2 alone, a group that holds processes hands down no controllers.
		return cgroups{{Mount: cgroupRoot, Dir: cgroupRoot}}, nil
	}
	list, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var own cgroups
	for line := range strings.Lines(string(list)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		mount := filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="))
		if fields[1] == "" {
			mount = filepath.Join(cgroupRoot, "unified")
		}
		if _, err := os.Stat(mount); err == nil {
			own = append(own, cgroup{Controllers: fields[1], Mount: mount, Dir: filepath.Join(mount, fields[2])})
		}
	}
	if len(own) == 0 {
		return nil, fmt.Errorf("no cgroups are mounted under %s", cgroupRoot)
	}
	return own, nil
}

func (c cgroups) child(name string) cgroups {
	children := slices.Clone(c)
	for i := range children {
		children[i].Dir = filepath.Join(children[i].Dir, name)
	}
	return children
}

func (c cgroups) create() error {
	for _, group := range c {
		if err := os.Mkdir(group.Dir, 0o755); err != nil { //nolint:gosec // Hosts' users read their own groups.
			return err
		}
		if err := group.inherit(); err != nil {
			return fmt.Errorf("setting up the cgroup %s: %w", group.Dir, err)
		}
	}
	return nil
}

// inherit gives a new group what its parent has.
func (g cgroup) inherit() error {
	parent := filepath.Dir(g.Dir)
	if g.Mount == cgroupRoot {
		controllers, err := os.ReadFile(filepath.Join(parent, "cgroup.controllers"))
		if err != nil {
			return err
		}
		return writeSetting(filepath.Join(parent, "cgroup.subtree_control"), "+"+strings.Join(strings.Fields(string(controllers)), " +"))
	}
	if g.Controllers != "cpuset" {
		return nil
	}
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		value, err := os.ReadFile(filepath.Join(parent, name))
		if err != nil {
			return err
		}
		if err := writeSetting(filepath.Join(g.Dir, name), string(value)); err != nil {
			return err
		}
	}
	return nil
}

// favour gives the groups the processor time of four programs, not one: a cluster that is starved loses its leases.
func (c cgroups) favour() error {
	for _, group := range c {
		for name, value := range map[string]string{"cpu.shares": "4096", "cpu.weight": "400"} {
			path := filepath.Join(group.Dir, name)
			if _, err := os.Stat(path); err != nil {
				continue
			}
			if err := writeSetting(path, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c cgroups) add(pid int) error {
	for _, group := range c {
		if err := writeSetting(filepath.Join(group.Dir, "cgroup.procs"), strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the groups and all below them, once their last processes have finished dying.
func (c cgroups) remove() error {
	var errs []error
	for _, group := range c {
		err := removeTree(group.Dir)
		for attempt := 0; errors.Is(err, unix.EBUSY) && attempt < 300; attempt++ {
			time.Sleep(100 * time.Millisecond)
			err = removeTree(group.Dir)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(dir))
}

// writeSetting writes to one of the kernel's files.
func writeSetting(path, value string) error {
	return os.WriteFile(path, []byte(value), 0o600) //nolint:gosec // The paths are those of the lab's own groups and network.
}
