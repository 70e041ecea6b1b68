//go:build linux

package lab

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// run is a host between power on and power off.
type run struct {
	process *os.Process
	exited  chan struct{}
	cgroups cgroups
	// link is the bridge's end of the host's eth0, once that exists.
	link string
}

// Running reports whether the host is on. It is off after Kill, and after it has shut itself down.
func (h *Host) Running() bool {
	_, err := h.pid()
	return err == nil
}

func (h *Host) pid() (int, error) {
	if r := h.running.Load(); r != nil {
		select {
		case <-r.exited:
		default:
			return r.process.Pid, nil
		}
	}
	return 0, fmt.Errorf("%s is off", h.Name)
}

func (h *Host) powerOn(ctx context.Context) error {
	console, err := os.Create(h.plan.Folder + "/log/console.log")
	if err != nil {
		return err
	}
	defer console.Close()
	cmd := stage(context.WithoutCancel(ctx), hostInitStage)
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
	}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r := &run{process: cmd.Process, exited: make(chan struct{})}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	go func() {
		err := cmd.Wait()
		printed, _ := os.ReadFile(console.Name())
		abort(errors.Join(fmt.Errorf("the host stopped: %s", printed), err))
		close(r.exited)
	}()

	if err = h.connect(ctx, r); err == nil {
		err = errors.Join(gob.NewEncoder(input).Encode(h.plan), input.Close())
	}
	if err == nil {
		err = poll(ctx, "sshd", 20*time.Millisecond, func(context.Context) error { return r.acceptsLogins() })
	}
	if err != nil {
		return errors.Join(err, r.stop())
	}
	h.plan.Files = nil
	h.running.Store(r)
	return nil
}

// connect gives a host's first process its cgroups and its link, and completes its plan.
func (h *Host) connect(ctx context.Context, r *run) error {
	name := "host" + strconv.FormatInt(h.site.serial.Add(1), 10)
	r.cgroups = h.site.layout.Cgroups.child(name)
	if err := r.cgroups.create(); err != nil {
		return err
	}
	if err := r.cgroups.add(r.process.Pid); err != nil {
		return err
	}
	h.plan.Cgroups, h.plan.Devices = r.cgroups, map[string]int{}
	for path, disk := range h.disks {
		h.plan.Devices[path] = disk.number
	}
	r.link = name
	return ip(ctx,
		fmt.Sprintf("link add %s type veth peer name eth0 address %s netns %d", name, macOf(h.plan.Address.Addr()), r.process.Pid),
		"link set "+name+" master "+Bridge+" up",
		"address replace "+gatewayOf(h.plan.Address).String()+" dev "+Bridge)
}

// acceptsLogins looks at files, so that sshd's log holds only the test's connections.
func (r *run) acceptsLogins() error {
	dir := "/proc/" + strconv.Itoa(r.process.Pid) + "/root/run/"
	// Until the host has changed its root, these paths are the machine's, which has no /run/lab.
	for _, name := range []string{"lab/proc", "sshd.pid"} {
		if _, err := os.Stat(dir + name); err != nil {
			return err
		}
	}
	if _, err := os.Stat(dir + "nologin"); err == nil {
		return errors.New("only root may log in")
	}
	return nil
}

func (h *Host) powerOff() error {
	if r := h.running.Swap(nil); r != nil {
		return r.stop()
	}
	return nil
}

func (r *run) stop() error {
	if r.link != "" {
		// First, so that peers hear nothing, as when power fails. A host that shut itself down has no link left.
		_ = ip(context.Background(), "link delete "+r.link)
	}
	if err := r.process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-r.exited
	return r.cgroups.remove()
}
