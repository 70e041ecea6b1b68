//go:build linux

package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// layout says where one lab's things are. It is kept in the lab's folder.
type layout struct {
	Folder, Kit string
	Cgroups     cgroups
	// PID is that of the lab's first process, as the machine sees it.
	PID int
}

func readLayout(folder string) (l layout, err error) {
	data, err := os.ReadFile(filepath.Join(folder, "layout.json")) //nolint:gosec // The supervisor made the folder.
	if err != nil {
		return l, err
	}
	return l, json.Unmarshal(data, &l)
}

func (l layout) write() error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(l.Folder, "layout.json"), data, 0o600)
}

// remove deletes what outlasts a lab's processes. Its mounts and loop devices go with them.
func (l layout) remove() error {
	if err := l.Cgroups.remove(); err != nil {
		return err
	}
	return os.RemoveAll(l.Folder)
}

// supervise runs a lab from outside its namespaces. The arguments are the kit, then the program's own.
func supervise(ctx context.Context, args []string) (err error) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin) // any end of it means that the caller has gone
	}()

	l := layout{Kit: args[0]}
	runs := filepath.Join(filepath.Dir(l.Kit), "runs")
	if err := os.MkdirAll(runs, 0o700); err != nil { //nolint:gosec // The caller is this program.
		return err
	}
	removeAbandoned(runs)
	if l.Folder, err = os.MkdirTemp(runs, ""); err != nil {
		return err
	}
	lock, err := lockFolder(l.Folder, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	own, err := ownCgroups()
	if err != nil {
		return errors.Join(err, l.remove())
	}
	l.Cgroups = own.child("lazuli-lab-" + filepath.Base(l.Folder))
	if err := errors.Join(l.write(), l.Cgroups.create(), l.Cgroups.favour()); err != nil {
		return errors.Join(err, l.remove())
	}

	cmd := stage(ctx, labInitStage, args[1:]...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), leadsOutside), folderVariable+"="+l.Folder, "GOPROXY=off")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	if err = cmd.Run(); cmd.ProcessState != nil && err != nil && ctx.Err() == nil {
		l.keepLogs(ctx)
		err = errReported
	}
	if removal := l.remove(); removal != nil {
		return removal
	}
	return err
}

func leadsOutside(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	return slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "SSH_AUTH_SOCK", "KUBECONFIG"}, name)
}

func lockFolder(folder string, how int) (*os.File, error) {
	file, err := os.Open(folder) //nolint:gosec // A supervisor made the folder.
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// removeAbandoned tidies up after supervisors that were killed. A living one locks its folder
// before it writes the layout.
func removeAbandoned(runs string) {
	folders, _ := filepath.Glob(filepath.Join(runs, "*"))
	for _, folder := range folders {
		lock, err := lockFolder(folder, unix.LOCK_EX|unix.LOCK_NB)
		if err != nil {
			continue
		}
		if l, err := readLayout(folder); err == nil && l.Folder == folder {
			if err := l.remove(); err != nil {
				fmt.Fprintf(os.Stderr, "cannot remove the abandoned lab %s: %v\n", folder, err)
			}
		}
		lock.Close()
	}
}

// keepLogs copies each host's /var/log out of the lab, with its journal as text.
func (l layout) keepLogs(ctx context.Context) {
	logs, _ := filepath.Glob(filepath.Join(l.Folder, "hosts", "*", "log"))
	if len(logs) == 0 {
		return
	}
	kept, err := os.MkdirTemp("", "lazuli-lab-logs-")
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot keep the hosts' logs:", err)
		return
	}
	root := filepath.Join(l.Kit, "root")
	libraries := filepath.Join(root, "usr/lib/x86_64-linux-gnu")
	for _, log := range logs {
		target := filepath.Join(kept, filepath.Base(filepath.Dir(log)))
		// The hosts' own journalctl, since the machine may have none.
		journal, _ := exec.CommandContext(ctx, filepath.Join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries+":"+libraries+"/systemd",
			filepath.Join(root, "usr/bin/journalctl"), "--output=short-precise", "--merge", "--directory", filepath.Join(log, "journal")).CombinedOutput()
		err := errors.Join(os.WriteFile(filepath.Join(log, "journal.txt"), journal, 0o600), os.RemoveAll(filepath.Join(log, "journal")))
		if _, copying := output(exec.CommandContext(ctx, "cp", "-R", log, target), "cp"); err != nil || copying != nil {
			fmt.Fprintf(os.Stderr, "cannot keep %s: %v\n", target, errors.Join(err, copying))
		}
	}
	fmt.Fprintln(os.Stderr, "The hosts' journals and pod logs are in", kept)
}

// initLab is the lab's first process. It runs the program, and the kernel kills all else when it ends.
func initLab(ctx context.Context, args []string) error {
	if os.Getpid() != 1 {
		return errors.New("not in a new PID namespace")
	}
	l, err := readLayout(os.Getenv(folderVariable))
	if err != nil {
		return err
	}
	outer, err := os.Readlink("/proc/self")
	if err != nil {
		return err
	}
	if l.PID, err = strconv.Atoi(outer); err != nil {
		return err
	}
	var m mounter
	m.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	m.mount("proc", "/proc", "proc", 0, "")
	temporary := filepath.Join(l.Folder, "tmp")
	if err := errors.Join(m.err, l.write(), os.Mkdir(temporary, 0o700), ip(ctx, "link set lo up")); err != nil {
		return err
	}

	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+temporary)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, unix.EINTR):
			return err
		case pid != cmd.Process.Pid: // an orphan
		case status.Signaled():
			return fmt.Errorf("%s: %s", self, status.Signal())
		case status.ExitStatus() != 0:
			return errReported
		default:
			return nil
		}
	}
}
