package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func newFolder(t *testing.T) place {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "state")
	return place{
		open: func() *Store { return must(Open(t.Context(), dir, Options{})) },
		put: func(name, text string) {
			succeed(t, os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, name+recordSuffix), []byte(text), 0o600))
		},
	}
}

func TestFolder(t *testing.T) { testContract(t, newFolder) }

func TestAFolderIsItsOwnersAlone(t *testing.T) {
	p := newFolder(t)
	succeed(t, p.lock(t, "demo").Update(t.Context(), setServer("a")))
	modes := map[string]fs.FileMode{}
	succeed(t, filepath.WalkDir(p.open().String(), func(_ string, entry fs.DirEntry, err error) error {
		modes[entry.Name()] = must(entry.Info()).Mode().Perm()
		return err
	}))
	wantEqual(t, modes, map[string]fs.FileMode{"state": 0o700, "demo.json": 0o600, ".locks": 0o700, "demo.lock": 0o600, "demo.holder": 0o600})
}

func TestAKilledProcessLosesItsLock(t *testing.T) {
	const holdVariable = "STORE_TEST_HOLD"
	if dir := os.Getenv(holdVariable); dir != "" {
		session := must(must(Open(t.Context(), dir, Options{})).Lock(t.Context(), "demo"))
		fmt.Println(session.Update(t.Context(), setServer("saved")))
		must(io.ReadAll(os.Stdin))
		succeed(t, session.Close())
		return
	}
	p := newFolder(t)
	holder := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
	holder.Env = append(os.Environ(), holdVariable+"="+p.open().String())
	must(holder.StdinPipe())
	output := bufio.NewReader(must(holder.StdoutPipe()))
	succeed(t, holder.Start())
	wantEqual(t, must(output.ReadString('\n')), "<nil>\n")
	_, err := p.open().Lock(t.Context(), "demo")
	wantError(t, err, fmt.Sprintf("process %d", holder.Process.Pid))

	succeed(t, holder.Process.Kill())
	wantError(t, holder.Wait(), "killed")
	wantEqual(t, p.lock(t, "demo").Record().Server, "saved")
}

func TestRemovingTheLocksFileFencesItsHolder(t *testing.T) {
	p := newFolder(t)
	first := p.lock(t, "demo")
	succeed(t, os.RemoveAll(filepath.Join(p.open().String(), locksDir)))
	second := p.lock(t, "demo")
	wantEqual(t, errors.Is(first.Update(t.Context(), setServer("first")), ErrLockLost), true)
	succeed(t, second.Update(t.Context(), setServer("second")))
}

func TestLocations(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv(LocationVariable, "/srv/state")
	for location, want := range map[string]string{
		"":                                 "/srv/state",
		"~/state":                          "/home/me/state",
		"HTTPS://a.example/c/p/?sig=quiet": "https://a.example/c/p",
	} {
		wantEqual(t, must(Open(t.Context(), location, Options{})).String(), want)
	}
	for location, want := range map[string]string{
		"s3://bucket":                  "cannot be kept at",
		"https://a.example/?sig=quiet": "https://a.example/ names no container",
		"http://a.example/c":           "use https",
		"secret://only":                "write secret://NAMESPACE/NAME",
		"AccountName=a;AccountKey=k":   "is a connection string",
	} {
		_, err := Open(t.Context(), location, Options{})
		wantError(t, err, want)
	}
}
