//go:build linux

package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

func TestArgumentsStayText(t *testing.T) {
	conn, trap := newBed(t).connect(), filepath.Join(t.TempDir(), "ran")
	words := []string{
		"", " ", "a b", "'", `"`, `\`, "a\nb\n", "\n", "\r\t", "*", "~", "!!", "#", "$nl", `'"$nl"'`, "é\x81\xff", "-n", "A=b", readyMarker, passwordMarker,
		"$(touch " + trap + ")", "`touch " + trap + "`", "'; touch " + trap + "; '", strings.Repeat("long ", 10000),
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		word := make([]byte, random.IntN(12))
		for i := range word {
			const alphabet = "'\"\\$`\n (){};&|<>*a\x01\x7f\x88"
			word[i] = alphabet[random.IntN(len(alphabet))]
		}
		words = append(words, string(word))
	}
	got, err := host.Output(t.Context(), conn, append([]string{"printf", `%s\0`}, words...)...)
	must(t, err)
	if want := strings.Join(words, "\x00") + "\x00"; got != want {
		t.Errorf("got %.600q, want %.600q", got, want)
	}
	if _, err := os.Stat(trap); err == nil {
		t.Error("an argument was run")
	}
	wantError(t, host.Run(t.Context(), conn, "echo", "a\x00b"), "NUL")
	wantError(t, host.Run(t.Context(), conn), "needs a program")
}

func TestInputAndOutputPassUnchangedByANoisyLogin(t *testing.T) {
	b := newBed(t)
	b.config.Profile = "echo Welcome; printf 'You have mail' >&2; set -x"
	conn := b.connect()
	for _, size := range []int{0, 1, chunkSize, 3*chunkSize + 7} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		var out bytes.Buffer
		must(t, conn.Exec(t.Context(), host.Command{Args: []string{"cat"}, Stdin: bytes.NewReader(content), Stdout: &out}))
		if !bytes.Equal(out.Bytes(), content) {
			t.Errorf("%d bytes came back as %d others", size, out.Len())
		}
	}
	must(t, host.Run(t.Context(), conn, "cat"))
	must(t, conn.Exec(t.Context(), host.Command{Args: []string{"true"}, Stdin: bytes.NewReader(make([]byte, 8*chunkSize))}))
}

func TestAFailureHasItsStatusAndOutput(t *testing.T) {
	b := newBed(t)
	b.config.Profile = "echo Welcome >&2"
	conn := b.connect()
	out, err := host.Output(t.Context(), conn, host.Script("probe", "echo result; echo reason >&2; exit 7")...)
	if out != "result\n" || host.ExitCode(err) != 7 || err.Error() != "probe exited with 7: reason" {
		t.Errorf("got %q and %v", out, err)
	}
	if err := host.Run(t.Context(), conn, "no-such-program"); host.ExitCode(err) != 127 {
		t.Errorf("got %v, want status 127", err)
	}

	b.config.Profile = `echo 'Please login as the user "ubuntu"'; exit 66`
	err = host.Run(t.Context(), b.connect(), "true")
	if wantError(t, err, "Please login as"); host.ExitCode(err) != 0 {
		t.Errorf("the login's status passes for the command's: %v", err)
	}
}

func TestInputThatIsCutShortNeverLooksWhole(t *testing.T) {
	done := filepath.Join(t.TempDir(), "done")
	input := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("the disk failed")))
	err := newBed(t).connect().Exec(t.Context(), host.Command{Args: host.Script("save", `cat; touch "$1"`, done), Stdin: input})
	wantError(t, err, "the disk failed")
	if _, err := os.Stat(done); err == nil {
		t.Error("the command went on")
	}
}

// sleeper runs a script whose child sleeps, and returns once it does.
func sleeper(ctx context.Context, t *testing.T, conn *Conn, first string, input io.Reader) (alive func() bool, result <-chan error) {
	t.Helper()
	file, errs := filepath.Join(t.TempDir(), "pid"), make(chan error, 1)
	go func() {
		errs <- conn.Exec(ctx, host.Command{Args: host.Script("nap", first+`; echo dozing; sleep 300 & echo $! >"$1"; wait`, file), Stdin: input})
	}()
	var pid []byte
	eventually(t, "the command runs", func() bool {
		pid, _ = os.ReadFile(file)
		return len(pid) > 0
	})
	return func() bool {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%s/cmdline", bytes.TrimSpace(pid))) // That of a zombie is empty.
		return len(line) > 0
	}, errs
}

func TestTheEndOfTheContextEndsTheCommandAndItsChildren(t *testing.T) {
	for name, first := range map[string]string{"that heeds SIGTERM": ":", "that ignores it": "trap '' TERM"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := newBed(t).connect()
			ctx, cancel := context.WithCancel(t.Context())
			alive, result := sleeper(ctx, t, conn, first, nil)
			cancel()
			err := <-result
			if wantError(t, err, "nap", "dozing"); !errors.Is(err, context.Canceled) {
				t.Errorf("%v is not the context's", err)
			}
			eventually(t, "the child has ended", func() bool { return !alive() })
			must(t, host.Run(t.Context(), conn, "true"))
		})
	}
}

func TestALostConnectionEndsTheCommandAndIsMadeAgain(t *testing.T) {
	for name, input := range map[string]io.Reader{"without input": nil, "with unread input": bytes.NewReader(make([]byte, 8*chunkSize))} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBed(t)
			conn := b.connect()
			alive, result := sleeper(t.Context(), t, conn, ":", input)
			b.Drop()
			if err := <-result; !IsUnreachable(err) || host.ExitCode(err) != 0 {
				t.Errorf("got %v, want a lost connection", err)
			}
			eventually(t, "the child has ended", func() bool { return !alive() })
			must(t, host.Run(t.Context(), conn, "true"))
			if b.Connections.Load() != 2 || b.Sessions.Load() != 2 {
				t.Errorf("%d connections and %d sessions, want 2 of each", b.Connections.Load(), b.Sessions.Load())
			}
		})
	}
}

func TestAHostThatFallsSilentIsNoticed(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.options.KeepAlive = 300 * time.Millisecond
	_, result := sleeper(t.Context(), t, b.connect(), ":", nil)
	b.Silent.Store(true)
	err := <-result
	if wantError(t, err, "no answer"); !IsUnreachable(err) {
		t.Errorf("%v is not unreachable", err)
	}
}

func TestADaemonOutlivesTheCommandThatStartedIt(t *testing.T) {
	conn, dir := newBed(t).connect(), t.TempDir()
	must(t, host.Run(t.Context(), conn, host.Script("start", `cd "$1"; (for i in $(seq 600); do [ -e go ] && exec touch done; sleep 0.1; done) >/dev/null 2>&1 &`, dir)...))
	must(t, host.Run(t.Context(), conn, "touch", dir+"/go"))
	eventually(t, "the daemon answers", func() bool {
		_, err := os.Stat(dir + "/done")
		return err == nil
	})
}

func TestMoreCommandsAtOnceThanMaxSessions(t *testing.T) {
	for _, limit := range []int32{1, 3, 10} {
		b := newBed(t)
		b.config.MaxSessions = limit
		conn := b.connect()
		var commands errgroup.Group
		for i := range 25 {
			commands.Go(func() error {
				got, err := host.Output(t.Context(), conn, "echo", fmt.Sprint(i))
				if err == nil && got != fmt.Sprintln(i) {
					return fmt.Errorf("command %d printed %q", i, got)
				}
				return err
			})
		}
		must(t, commands.Wait())
		if b.Connections.Load() != 1 || b.Sessions.Load() != 25 {
			t.Errorf("MaxSessions %d: %d connections and %d sessions, want 1 and 25", limit, b.Connections.Load(), b.Sessions.Load())
		}
	}
}

func TestAClosedConnectionStaysClosed(t *testing.T) {
	conn := newBed(t).connect()
	must(t, conn.Close())
	if err := host.Run(t.Context(), conn, "true"); !errors.Is(err, errClosed) {
		t.Errorf("got %v", err)
	}
}

// fakeSudo asks for the password in the file beside it, if there is one, and notes its arguments and what it is told.
const fakeSudo = `#!/bin/sh
dir=${0%/*}
echo "$*" >>"$dir/arguments"
flag=$1 prompt=$3
while [ "$1" != -- ]; do shift; done; shift
[ -e "$dir/password" ] || exec "$@"
[ "$flag" = -S ] || { echo "sudo: a password is required" >&2; exit 1; }
while printf "$prompt" >&2; IFS= read -r answer; do
	echo try >>"$dir/tries"
	[ "$answer" != "$(cat "$dir/password")" ] || exec "$@"
	echo "Sorry, try again." >&2
done
exit 1`

func TestSudo(t *testing.T) {
	const password = ` it's $(a) "secret" \`
	for _, c := range []struct {
		name, needed, given, wantError string
		wantTries                      int
	}{
		{name: "without a password"},
		{name: "with a password that is not needed", given: password},
		{name: "with a password", needed: password, given: password + "\n", wantTries: 3},
		{name: "with a missing password", needed: password, wantError: "set spec.ssh.sudoPassword"},
		{name: "with a wrong password", needed: "another", given: password, wantError: "sudo refuses spec.ssh.sudoPassword for admin on w1", wantTries: 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			b, dir := newBed(t), t.TempDir()
			b.options.PathPrefix, b.settings.User, b.settings.SudoPassword = dir, "admin", &spec.Source{Inline: c.given}
			write(t, dir+"/sudo", fakeSudo)
			if c.needed != "" {
				write(t, dir+"/password", c.needed)
			}
			conn := b.connect()
			var seen strings.Builder
			for range 2 {
				var out strings.Builder
				err := conn.Exec(t.Context(), host.Command{Args: []string{"cat"}, Stdin: strings.NewReader("input"), Stdout: &out})
				if c.wantError != "" {
					wantError(t, err, c.wantError)
				} else if err != nil || out.String() != "input" {
					t.Errorf("got %q and %v", &out, err)
				}
				fmt.Fprintln(&seen, err)
			}
			tries, _ := os.ReadFile(dir + "/tries")
			arguments, err := os.ReadFile(dir + "/arguments")
			must(t, err)
			if n := bytes.Count(tries, []byte("\n")); n != c.wantTries || strings.Contains(seen.String()+string(arguments), "secret") {
				t.Errorf("%d tries, want %d and no password in %s%s", n, c.wantTries, &seen, arguments)
			}
		})
	}
}

func TestCommandsAtOnceTryAWrongPasswordOnce(t *testing.T) {
	b, dir := newBed(t), t.TempDir()
	b.options.PathPrefix, b.settings.User, b.settings.SudoPassword = dir, "admin", &spec.Source{Inline: "wrong"}
	write(t, dir+"/sudo", fakeSudo)
	write(t, dir+"/password", "right")
	conn := b.connect()
	errs := make(chan error)
	for range 8 {
		go func() { errs <- host.Run(t.Context(), conn, "true") }()
	}
	for range 8 {
		wantError(t, <-errs, "sudo refuses")
	}
	if tries, _ := os.ReadFile(dir + "/tries"); string(tries) != "try\n" {
		t.Errorf("the tries are %q, and three would lock the account", tries)
	}
}
