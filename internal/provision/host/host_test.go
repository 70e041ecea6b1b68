//go:build linux

package host

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestValuesOfAScriptStayText(t *testing.T) {
	const value = "a 'b' \"c\"\n$(echo d) `echo e` *"
	if got, err := Output(t.Context(), Local{}, Script("show", `printf %s "$1"`, value)...); got != value || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestAFailureHasItsStatusAndTheEndOfItsOutput(t *testing.T) {
	err := Run(t.Context(), Local{}, Script("probe", "echo out; echo err >&2; (exit 3); echo on", "x")...)
	if ExitCode(fmt.Errorf("wrapped: %w", err)) != 3 || err.Error() != "probe x exited with 3: out\nerr" {
		t.Errorf("got %v", err)
	}
	err = Run(t.Context(), Local{}, Script("count", "seq 100000; false")...)
	if message := fmt.Sprint(err); !strings.HasSuffix(message, "99999\n100000") || len(message) > tailSize+100 {
		t.Errorf("got %d bytes: %.100s", len(message), message)
	}
	if err := Run(t.Context(), Local{}); err == nil || ExitCode(err) != 0 {
		t.Errorf("an empty command gave %v", err)
	}
}

func TestProgramsAreFoundInPathAndSpeakEnglish(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("LC_ALL", "de_DE.UTF-8")
	if got, err := Output(t.Context(), Local{}, "printenv", "PATH", "LC_ALL"); got != Path+"\nC\n" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestTheEndOfTheContextEndsAScriptsChildren(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	reader, writer := io.Pipe()
	var pid string
	go func() {
		defer cancel()
		pid, _ = bufio.NewReader(reader).ReadString('\n')
	}()
	err := Local{}.Exec(ctx, Command{Args: Script("nap", "echo dozing >&2; (trap '' TERM; exec sleep 300) >/dev/null 2>&1 & echo $!; wait"), Stdout: writer})
	if !errors.Is(err, context.Canceled) || err.Error() != "nap: context canceled, after printing: dozing" {
		t.Errorf("got %v", err)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if line, _ := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/cmdline"); len(line) == 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("%q still runs", line)
		}
	}
}

func TestFilesAreWrittenAndReadByteForByte(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new 'folder'", "-$(x)\n*")
	if _, err := ReadFile(t.Context(), Local{}, path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	for content, mode := range map[string]fs.FileMode{"": 0o644, "\x00\xff\r\n\n": 0o600, "#!": 0o755} {
		if err := WriteFile(t.Context(), Local{}, path, []byte(content), mode); err != nil {
			t.Fatal(err)
		}
		got, err := ReadFile(t.Context(), Local{}, path)
		if info, _ := os.Stat(path); err != nil || string(got) != content || info.Mode() != mode {
			t.Errorf("got %q, %v and %v, want %q and %v", got, info, err, content, mode)
		}
	}
	if _, err := ReadFile(t.Context(), Local{}, filepath.Dir(path)); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading a folder gave %v", err)
	}
}

func TestAFailedWriteLeavesAllAsItWas(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "sub", "file")
	if err := WriteFile(t.Context(), Local{}, path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := Upload(t.Context(), Local{}, path, strings.NewReader("ne"), Digest([]byte("new")), 0o644); !strings.Contains(fmt.Sprint(err), "damaged") {
		t.Errorf("content that was cut short gave %v", err)
	}
	if err := WriteFile(t.Context(), Local{}, filepath.Dir(path), []byte("new"), 0o644); err == nil {
		t.Error("a folder was written as a file")
	}
	top, _ := os.ReadDir(dir)
	sub, _ := os.ReadDir(filepath.Dir(path))
	if content, _ := os.ReadFile(path); string(content) != "old" || len(top) != 1 || len(sub) != 1 {
		t.Errorf("the file holds %q, and the folders %v and %v", content, top, sub)
	}
}
