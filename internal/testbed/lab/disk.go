//go:build linux

package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const loopMajor = 7

// Disk is a loop device of the lab's own. It keeps its content from one host to the next.
type Disk struct {
	number int
	close  func() error
}

func loopPath(number int) string { return "/dev/loop" + strconv.Itoa(number) }

// CreateDisk returns an empty block device of so many bytes. Only those written take room.
func (s *Site) CreateDisk(size int64) (*Disk, error) {
	backing, err := os.CreateTemp(s.layout.Folder, "disk-")
	if err != nil {
		return nil, err
	}
	defer backing.Close()
	if err := errors.Join(backing.Truncate(size), os.Remove(backing.Name())); err != nil {
		return nil, err
	}
	disk, err := attachLoop(backing)
	// Another process may take a free device first.
	for attempt := 0; errors.Is(err, unix.EBUSY) && attempt < 100; attempt++ {
		disk, err = attachLoop(backing)
	}
	if err != nil {
		return nil, fmt.Errorf("attaching a loop device: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disks = append(s.disks, disk)
	return disk, nil
}

// attachLoop leaves it to the kernel to detach the device once nothing has it open, however the lab ends.
func attachLoop(backing *os.File) (*Disk, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, err
	}
	device, err := os.OpenFile(loopPath(number), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(device.Fd()), &config); err != nil {
		return nil, errors.Join(err, device.Close())
	}
	return &Disk{number: number, close: sync.OnceValue(device.Close)}, nil
}

// Destroy frees the device. Detach the disk first, or destroy its host: its number may go to another.
func (d *Disk) Destroy() error { return d.close() }

// Attach shows a disk at a path under /dev, which is a link to the device's own name there.
func (h *Host) Attach(ctx context.Context, path string, disk *Disk) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.disks[path] != nil {
		return fmt.Errorf("%s already has a disk at %s", h.Name, path)
	}
	h.disks[path] = disk
	if !h.Running() {
		return nil
	}
	_, err := h.Run(ctx, "sh", "-c", `mknod -m 660 "$2" b $3 $4 && mkdir -p "${1%/*}" && ln -s "$2" "$1"`, "sh",
		path, loopPath(disk.number), strconv.Itoa(loopMajor), strconv.Itoa(disk.number))
	return err
}

// Detach takes the disk at a path away. A file system that the host has mounted from it stays mounted.
func (h *Host) Detach(ctx context.Context, path string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	disk := h.disks[path]
	delete(h.disks, path)
	if disk == nil || !h.Running() {
		return nil
	}
	_, err := h.Run(ctx, "rm", "-f", "--", path, loopPath(disk.number))
	return err
}
