package task

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/lazuli-k8s/lazuli/internal/provision/asset"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/report"
)

func TestAFileIsWrittenOnceAndTakenAwayWithItsFolders(t *testing.T) {
	r := newRig(t)
	file := File{Path: r.path("a/b/file"), Content: "one\n", Mode: "0640", Triggers: []string{"counter"}}
	equal(t, "first run", r.apply(r.counter(), file), "write a/b/file; count")
	equal(t, "round trips", len(r.arguments), 2)
	equal(t, "second run", r.apply(r.counter(), file), "")
	equal(t, "round trips", len(r.arguments), 1)

	r.write("a/b/file", "one\n", 0o666)
	equal(t, "another mode", r.apply(r.counter(), file), "give a/b/file to root, with the mode 640")
	r.write("a/b/file", "drift\n", 0o640)
	equal(t, "other content", r.apply(r.counter(), file), "write a/b/file; count")
	equal(t, "content", r.read("a/b/file"), "one\n")

	equal(t, "without the file", r.apply(r.counter()), "remove a/b/file; count")
	equal(t, "runs", r.read("runs"), "xxx")
	equal(t, "what is left", r.tree(), "runs:644")
	if _, err := os.Stat(filepath.Dir(r.state)); err == nil {
		t.Error("the state is still there")
	}
}

func TestWhatWasThereBeforeComesBack(t *testing.T) {
	r := newRig(t)
	r.write("dir/replaced", "theirs", 0o604)
	r.write("dir/same", "same", 0o644)
	r.write("taken", "theirs", 0o644)
	before := r.tree()
	for _, content := range []string{"first", "second"} {
		r.apply(
			Directory{Path: r.path("dir"), Mode: "2700"}, Directory{Path: r.path("new/empty")},
			File{Path: r.path("dir/replaced"), Content: content}, File{Path: r.path("dir/same"), Content: "same"},
			Link{Path: r.path("taken"), Target: "/nowhere"}, Link{Path: r.path("links/free"), Target: "/nowhere"},
		)
	}
	equal(t, "with the tasks", r.tree(), "dir/replaced:644 dir/same:644 dir:2700 links/free:777 links:755 new/empty:755 new:755 taken:644")
	r.apply()
	equal(t, "without them", r.tree(), before)
	equal(t, "contents", r.read("dir/replaced")+r.read("dir/same")+r.read("taken"), "theirssametheirs")
}

func TestAFolderThatOthersUseStays(t *testing.T) {
	r := newRig(t)
	r.apply(Directory{Path: r.path("dir")}, File{Path: r.path("dir/ours")})
	r.write("dir/theirs", "", 0o644)
	r.apply()
	equal(t, "what is left", r.tree(), "dir/theirs:644 dir:755")
}

func TestValuesStayText(t *testing.T) {
	r := newRig(t)
	awkward := "-n it's \"x\" \\n %s * $(touch " + r.path("ran") + ") `touch " + r.path("ran") + "` $HOME\n}\nline\\"
	name := strings.ReplaceAll(awkward, "/", "_")
	name = name[len(name)-60:]
	tasks := []Task{
		File{Path: r.path(name), Content: awkward + "\x00\xff\n\n"},
		Block{Path: r.path("block"), Lines: []string{awkward}},
		Command{Name: awkward, What: "run", Run: []string{"sh", "-c", `printf %s "$1" >"$0"`, r.path("argument"), awkward}, Check: []string{"test", "-e", r.path("argument")}},
	}
	r.apply(tasks...)
	equal(t, "file", r.read(name), awkward+"\x00\xff\n\n")
	equal(t, "block", r.read("block"), "# BEGIN lazuli\n"+awkward+"\n# END lazuli\n")
	equal(t, "argument", r.read("argument"), awkward)
	equal(t, "second run", r.apply(tasks...), "")
	equal(t, "the command in the values", r.read("ran"), absent)

	_, err := r.try(Options{}, File{Path: r.path("a\x00b")})
	refused(t, err, "NUL")
}

func TestADryRunShowsDiffsButNoSecretsAndChangesNothing(t *testing.T) {
	r := newRig(t)
	r.apply(File{Path: r.path("was-secret"), Content: "hush", Secret: true, Mode: "644"})
	if arguments := strings.Join(r.arguments, " "); strings.Contains(arguments, "hush") || strings.Contains(arguments, encode([]byte("hush"))) {
		t.Error("the secret was a process's argument")
	}
	r.write("plain", "old\n", 0o644)
	r.write("private", "hush", 0o600)
	r.write("secret", "hush", 0o644)
	before := r.tree()
	changes, err := r.try(Options{DryRun: true},
		File{Path: r.path("plain"), Content: "new\n"}, File{Path: r.path("private"), Content: "open"}, File{Path: r.path("was-secret"), Content: "open"},
		File{Path: r.path("secret"), Content: "hush hush", Secret: true}, File{Path: r.path("new-secret"), Content: "hush", Secret: true})
	if err != nil || len(changes) != 5 {
		t.Fatal(changes, err)
	}
	if !strings.HasSuffix(changes[0].Diff, "-old\n+new\n") {
		t.Errorf("the diff is %q", changes[0].Diff)
	}
	for _, change := range changes[1:] {
		equal(t, change.What, change.Diff, "")
	}
	equal(t, "round trips", len(r.arguments), 1)
	equal(t, "files", r.tree()+r.read("plain"), before+"old\n")
}

func TestATriggerOutlastsAFailedRun(t *testing.T) {
	r := newRig(t)
	file := File{Path: r.path("file"), Triggers: []string{"counter"}}
	broken := Command{Name: "broken", What: "break", Check: []string{"false"}, Run: []string{"sh", "-c", "echo the reason; exit 3"}}

	changes, err := r.try(Options{}, file, broken, r.counter())
	refused(t, err, "cannot break: it exited with 3: the reason")
	equal(t, "changes", len(changes), 1)
	_, err = r.try(Options{Partial: true}, File{Path: r.path("other")})
	equal(t, "a partial run", err, nil)
	equal(t, "runs before the trigger is answered", r.read("runs")+r.read("file"), absent)

	_, err = r.try(Options{}, file, r.counter(), broken)
	refused(t, err, "the reason")
	equal(t, "the run that succeeds", r.apply(file, r.counter()), "remove other")
	equal(t, "runs", r.read("runs"), "x")
}

func TestARequestThatIsCutShortChangesNothing(t *testing.T) {
	r := newRig(t)
	r.tamper = func(number int, command *host.Command) {
		if script, _ := io.ReadAll(command.Stdin); number == 2 {
			command.Stdin = strings.NewReader(string(script[:strings.LastIndex(string(script), "attempt change")]))
		} else {
			command.Stdin = strings.NewReader(string(script))
		}
	}
	if _, err := r.try(Options{}, File{Path: r.path("file")}); err == nil {
		t.Error("no error")
	}
	equal(t, "files", r.tree(), "")
}

func TestABlockLeavesOtherLinesAlone(t *testing.T) {
	r := newRig(t)
	r.write("real", "first\\n  \r\nno line end", 0o640)
	if err := os.Symlink("real", r.path("hosts")); err != nil {
		t.Fatal(err)
	}
	r.apply(Block{Path: r.path("hosts"), Lines: []string{"a", "b"}})
	r.write("real", r.read("real")+"last\n", 0o640)
	r.apply(Block{Path: r.path("hosts"), Lines: []string{"c"}})
	equal(t, "with the block", r.read("real"), "first\\n  \r\nno line end\nlast\n# BEGIN lazuli\nc\n# END lazuli\n")
	r.apply()
	equal(t, "without it", r.read("real"), "first\\n  \r\nno line end\nlast\n")
	equal(t, "files", r.tree(), "hosts:777 real:640")

	r.write("real", "# BEGIN lazuli\ntheirs\n", 0o640)
	_, err := r.try(Options{}, Block{Path: r.path("hosts"), Lines: []string{"c"}})
	refused(t, err, "but not '# END lazuli'")
}

func TestWhatCannotBeDoneIsRefusedBeforeAnyChange(t *testing.T) {
	r := newRig(t)
	r.write("dir/file", "", 0o644)
	for words, bad := range map[string]Task{
		"is a folder":              File{Path: r.path("dir")},
		"should be a folder":       Directory{Path: r.path("dir/file")},
		"written by Lazuli itself": Block{Path: r.path("good"), Lines: []string{"a"}},
	} {
		_, err := r.try(Options{}, File{Path: r.path("good")}, bad)
		refused(t, err, words)
	}
	r.state = r.path("state")
	for words, text := range map[string]string{"is damaged": "{", "has format 2": `{"format": 2}`} {
		r.write("state/inventory.json", text, 0o600)
		_, err := r.try(Options{}, File{Path: r.path("good")})
		refused(t, err, words)
	}
	equal(t, "the good file", r.read("good"), absent)
}

func TestAssets(t *testing.T) {
	r := newRig(t)
	source, fetches := t.TempDir(), 0
	release := func(version string, names ...string) Asset {
		programs := asset.Programs{SHA256: "sum-" + version}
		for _, name := range names {
			content := []byte(name + version)
			path := filepath.Join(source, string(content))
			if err := os.WriteFile(path, content, 0o600); err != nil {
				t.Fatal(err)
			}
			programs.Files = append(programs.Files, asset.File{Name: name, Path: path, Size: int64(len(content)), SHA256: host.Digest(content)})
		}
		return Asset{Name: "tools", Version: version, Dir: r.path("bin"), Fetch: func(context.Context) (asset.Programs, error) {
			fetches++
			return programs, nil
		}}
	}
	r.write("bin/a", "theirs", 0o700)
	first := release("1", "a", "b")
	equal(t, "first run", r.apply(first), "install tools 1")
	equal(t, "programs", r.read("bin/a")+r.read("bin/b")+" "+r.tree(), "a1b1 bin/a:755 bin/b:755 bin:755")

	r.write("bin/b", "b1", 0o755)
	first.Pin = "sum-1"
	equal(t, "new times, and a checksum that fits", r.apply(first), "")
	equal(t, "fetches", fetches, 1)
	r.write("bin/b", "b?", 0o755)
	first.Shared = true
	equal(t, "a shared program was replaced", r.apply(first), "")
	first.Shared = false
	equal(t, "a program was replaced", r.apply(first), "install tools 1")

	second := release("2", "a", "c")
	r.tamper = func(_ int, command *host.Command) {
		if command.Args[3] == "install_asset" {
			command.Stdin = io.LimitReader(command.Stdin, 1)
		}
	}
	_, err := r.try(Options{}, second)
	refused(t, err, "arrived damaged")
	equal(t, "after a lost connection", r.read("bin/a")+" "+r.tree(), "a1 bin/a:755 bin/b:755 bin:755")
	r.tamper = nil
	r.apply(second)
	equal(t, "the next release", r.read("bin/a")+" "+r.tree(), "a2 bin/a:755 bin/c:755 bin:755")

	r.apply()
	equal(t, "without the task", r.read("bin/a")+" "+r.tree(), "theirs bin/a:700 bin:755")
}

func TestImageArchivesAreLoadedInTurnAndOtherSlowStepsSideBySide(t *testing.T) {
	for stage, want := range map[stage]int{stageLoad: 1, stagePull: sideBySide} {
		synctest.Test(t, func(t *testing.T) {
			var started atomic.Int32
			release := make(chan struct{})
			held := step{stage: stage, slow: true, what: "wait", stream: func(context.Context) (call, io.ReadCloser, error) {
				started.Add(1)
				<-release
				return nil, nil, errors.New("nothing to send")
			}}
			r := &runner{options: Options{Log: report.New(io.Discard)}}
			result := make(chan error)
			go func() { result <- r.run(t.Context(), slices.Repeat([]step{held}, sideBySide+2)) }()
			synctest.Wait()
			equal(t, "steps at once", int(started.Load()), want)
			close(release)
			refused(t, <-result, "nothing to send")
			equal(t, "steps in all", int(started.Load()), sideBySide+2)
		})
	}
}
