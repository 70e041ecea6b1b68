//go:build hosts && linux

package hosts

import (
	"bufio"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

const failingLabVariable = "LAZULI_FAILING_LAB"

// TestLabLeavesNothingBehind runs itself again as a test that fails, and as one that is killed while its lab is kept.
func TestLabLeavesNothingBehind(t *testing.T) {
	fullSuite(t)
	if os.Getenv(failingLabVariable) != "" {
		if l := newLab(t); l != nil {
			h := l.Boot("a", lab.HostOptions{Disks: map[string]*lab.Disk{"/dev/sdb": l.NewDisk(16 << 20)}})
			l.Run(h, "sh", "-ec", installMkfs+"mkfs.ext4 -q /dev/sdb; mount /dev/sdb /mnt; echo last words | systemd-cat; sleep 1; journalctl --sync")
			t.Errorf("folder=%s", filepath.Dir(os.TempDir()))
		}
		return
	}
	failing := func(keep string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), failingLabVariable+"=1", "LAZULI_LAB_KEEP="+keep, "TMPDIR="+t.TempDir())
		return cmd
	}
	find := func(pattern, printed string) string {
		match := regexp.MustCompile(pattern).FindStringSubmatch(printed)
		if match == nil {
			t.Fatalf("no %q in:\n%s", pattern, printed)
		}
		return match[1]
	}

	printed, err := failing("0").CombinedOutput()
	if err == nil {
		t.Errorf("the failing test passed:\n%s", printed)
	}
	if left := remainsOf(find(`folder=(\S+)`, string(printed))); len(left) > 0 {
		t.Errorf("a failed test left %q", left)
	}
	journals, _ := filepath.Glob(filepath.Join(find(`pod logs are in (\S+)`, string(printed)), "a.*", "journal.txt"))
	if len(journals) != 1 {
		t.Fatalf("the kept journals are %q", journals)
	}
	if journal, err := os.ReadFile(journals[0]); !strings.Contains(string(journal), "last words") {
		t.Errorf("the kept journal lacks the last line (error: %v):\n%s", err, journal)
	}

	kept := failing("10m")
	pipe, err := kept.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := kept.Start(); err != nil {
		t.Fatal(err)
	}
	var seen strings.Builder
	for lines := bufio.NewScanner(pipe); !strings.Contains(seen.String(), " -a\n") && lines.Scan(); {
		fmt.Fprintln(&seen, lines.Text())
	}
	folder, enter := find(`folder=(\S+)`, seen.String()), strings.Fields(find(`(nsenter .* -a)\n`, seen.String()))
	if name, err := exec.CommandContext(t.Context(), enter[0], append(enter[1:], "hostname")...).CombinedOutput(); string(name) != "a\n" {
		t.Errorf("%q leads to %q (error: %v)", enter, name, err)
	}
	if left := strings.Join(remainsOf(folder), " "); !strings.Contains(left, "/loop") || !strings.Contains(left, "/cgroup/") {
		t.Errorf("of a living lab, the search finds only %s", left)
	}
	if err := kept.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = kept.Wait()
	for deadline := time.Now().Add(time.Minute); len(remainsOf(folder)) > 0; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("a killed test left %q", remainsOf(folder))
		}
	}
}

// remainsOf lists a lab's folder, loop devices, mounts and cgroups. Those last as long as its hosts' processes do.
func remainsOf(folder string) (left []string) {
	if _, err := os.Stat(folder); err == nil {
		left = append(left, folder)
	}
	files, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, file := range append(files, "/proc/self/mounts") {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), folder) {
			left = append(left, file)
		}
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), "lazuli-lab-") {
			if entry.Name() == "lazuli-lab-"+filepath.Base(folder) {
				left = append(left, path)
			}
			return fs.SkipDir
		}
		return nil
	})
	return left
}
