//go:build hosts && linux

package hosts

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lazuli-k8s/lazuli/internal/provision/fleet"
	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/provision/ssh"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// sshBed reaches a lab's hosts, and remembers their keys.
type sshBed struct {
	*lab.Lab
	t    *testing.T
	keys sync.Map
}

func (b *sshBed) HostKey(address string) (string, bool) {
	key, ok := b.keys.Load(address)
	text, _ := key.(string)
	return text, ok
}

func (b *sshBed) RecordHostKey(_ context.Context, address, key string) error {
	b.keys.Store(address, key)
	return nil
}

func (b *sshBed) source(file string) *spec.Source {
	text, err := os.ReadFile(file)
	b.Must(err)
	return &spec.Source{Inline: string(text)}
}

func (b *sshBed) dialer(settings spec.SSH, options ssh.Options) *ssh.Dialer {
	b.t.Helper()
	if settings.PrivateKey == nil && options.AgentSocket == "" {
		settings.PrivateKey = b.source(b.KeyFile)
	}
	dialer, err := ssh.NewDialerWith(settings, b, options)
	b.Must(err)
	b.t.Cleanup(dialer.Close)
	return dialer
}

func (b *sshBed) connect(h *lab.Host, settings spec.SSH) *ssh.Conn {
	b.t.Helper()
	conn, err := b.dialer(settings, ssh.Options{}).Connect(b.t.Context(), spec.Host{Name: h.Name, Address: h.Address})
	b.Must(err)
	return conn
}

func (b *sshBed) wantError(err error, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			b.t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// exercise does all that must work whoever logs in.
func (b *sshBed) exercise(h *lab.Host, settings spec.SSH) {
	b.t.Helper()
	ctx, conn := b.t.Context(), b.connect(h, settings)
	const hostile = "it's \"a\"\n$(touch /ran) `touch /ran`; \\ !! *"
	var commands errgroup.Group
	for range 25 {
		commands.Go(func() error {
			got, err := host.Output(ctx, conn, host.Script("show", `id -u; printf %s "$1"; [ ! -e /ran ]`, hostile)...)
			if err == nil && got != "0\n"+hostile {
				return fmt.Errorf("got %q", got)
			}
			return err
		})
	}
	b.Must(commands.Wait())

	content := make([]byte, 5<<20)
	_, _ = rand.Read(content)
	b.Must(host.WriteFile(ctx, conn, "/root/"+hostile, content, 0o600))
	if got, err := host.ReadFile(ctx, conn, "/root/"+hostile); err != nil || !bytes.Equal(got, content) {
		b.t.Errorf("a file came back as %d other bytes, with %v", len(got), err)
	}

	interrupt := func(ctx context.Context, end func()) {
		result := make(chan error)
		go func() { result <- host.Run(ctx, conn, host.Script("nap", "sleep 4711 & wait")...) }()
		b.awaitSleepers(h, "1")
		end()
		b.wantError(<-result, "nap")
		b.awaitSleepers(h, "0")
	}
	interrupt(context.WithCancel(ctx))
	interrupt(ctx, func() { _ = conn.Close() })
}

func (b *sshBed) awaitSleepers(h *lab.Host, want string) {
	b.t.Helper()
	b.Eventually(want+" sleeping commands", func(ctx context.Context) error {
		count, err := h.Run(ctx, "sh", "-c", "pgrep -cfx 'sleep 4711' || true")
		if strings.TrimSpace(count) != want {
			return errors.Join(err, fmt.Errorf("there are %s", count))
		}
		return nil
	})
}

func TestSSHWithRealSudo(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	const password = `pass 'word' $(x)`
	b := &sshBed{Lab: l, t: t}
	h := l.Boot("one", lab.HostOptions{Files: map[string]lab.File{"/etc/ssh/sshd_config.d/few.conf": {Content: "MaxSessions 3\n"}}})
	b.exercise(h, spec.SSH{User: "root"})
	b.exercise(h, spec.SSH{User: lab.User})

	l.Run(h, "sh", "-ec", `echo "lab:$0" | chpasswd; echo 'lab ALL=(ALL) ALL' >/etc/sudoers.d/lab
		usermod --shell /bin/bash lab; echo 'echo Welcome; echo Mind the gap >&2' >/home/lab/.bashrc`, password)
	b.wantError(host.Run(t.Context(), b.connect(h, spec.SSH{User: lab.User}), "true"), "a password is required", "spec.ssh.sudoPassword")
	b.wantError(host.Run(t.Context(), b.connect(h, spec.SSH{User: lab.User, SudoPassword: &spec.Source{Inline: "wrong"}}), "true"), "sudo refuses spec.ssh.sudoPassword for lab on one")
	b.exercise(h, spec.SSH{User: lab.User, SudoPassword: &spec.Source{Inline: password}})
	if journal := l.Run(h, "journalctl", "--no-pager", "-t", "sudo"); !strings.Contains(journal, "COMMAND=") || strings.Contains(journal, "$(x)") || strings.Contains(journal, "4711") {
		t.Errorf("sudo's log is empty, or has the password or a command's text:\n%s", journal)
	}

	l.Run(h, "sh", "-c", "echo 'Defaults requiretty' >>/etc/sudoers.d/lab")
	b.wantError(host.Run(t.Context(), b.connect(h, spec.SSH{User: lab.User}), "true"), "must have a tty", "without a terminal")
}

func TestSSHWithOpenSSHsKeysAgentAndBastion(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	b, dir := &sshBed{Lab: l, t: t}, t.TempDir()
	hosts := l.BootAll("jump", "inner")
	jump, inner := hosts[0], hosts[1]
	tool := func(argv ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = dir, []string{"SSH_AUTH_SOCK=socket"}
		printed, err := cmd.Output()
		l.Must(err)
		return string(printed)
	}
	known := &spec.Source{Inline: tool("ssh-keyscan", "-H", jump.Address, inner.Address)}
	for _, kind := range []string{"rsa", "ecdsa", "ed25519"} {
		tool("ssh-keygen", "-q", "-t", kind, "-N", "open sesame", "-f", kind)
		l.Run(jump, "sh", "-c", `printf %s "$0" >/root/.ssh/authorized_keys`, b.source(filepath.Join(dir, kind+".pub")).Inline)
		b.connect(jump, spec.SSH{PrivateKey: b.source(filepath.Join(dir, kind)), Passphrase: &spec.Source{Inline: "open sesame"}, KnownHosts: known, HostKeyPolicy: spec.HostKeyStrict})
	}

	t.Chdir(dir) // A socket's path must be short.
	agent := exec.CommandContext(t.Context(), "ssh-agent", "-D", "-a", "socket")
	l.Must(agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	l.Eventually("the agent", func(context.Context) error {
		_, err := os.Stat("socket")
		return err
	})
	tool("ssh-add", l.KeyFile)
	l.Run(inner, "sh", "-c", `sed -i "s/^/from=\"$0\" /" /root/.ssh/authorized_keys`, jump.Address)
	settings, target := spec.SSH{KnownHosts: known, HostKeyPolicy: spec.HostKeyStrict}, spec.Host{Name: inner.Name, Address: inner.Address}
	if _, err := b.dialer(settings, ssh.Options{AgentSocket: "socket"}).Connect(t.Context(), target); !ssh.IsLoginRefused(err) {
		t.Errorf("without the bastion: %v", err)
	}
	settings.Bastions = []spec.Bastion{{Address: jump.Address, User: lab.User}}
	conn, err := b.dialer(settings, ssh.Options{AgentSocket: "socket"}).Connect(t.Context(), target)
	l.Must(err)
	tunnel, err := conn.DialContext(t.Context(), "tcp", net.JoinHostPort("127.0.0.1", "22"))
	l.Must(err)
	var banner string
	if _, err := fmt.Fscan(tunnel, &banner); !strings.HasPrefix(banner, "SSH-2.0-OpenSSH") {
		t.Errorf("the host's loopback says %q, with %v", banner, err)
	}

	l.Must(jump.Reboot(t.Context()))
	l.Eventually("a new connection through the bastion", func(ctx context.Context) error { return host.Run(ctx, conn, "true") })
}

func TestP04AndOtherFailuresOfHostsAreEachReported(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	b := &sshBed{Lab: l, t: t}
	hosts := l.BootAll("fine", "failing", "stuck", "swapped")
	members := fleet.List(l.Spec("demo", lab.Group("all", spec.RoleWorker, hosts...)))
	run := func(script string) error {
		dialer := b.dialer(spec.SSH{User: lab.User}, ssh.Options{})
		runner := fleet.New(func(ctx context.Context, h spec.Host) (fleet.Conn, error) { return dialer.Connect(ctx, h) }, fleet.Options{Timeout: 20 * time.Second})
		defer runner.Close()
		return runner.Run(t.Context(), members, fleet.Step{Name: "work", Do: func(ctx context.Context, m *fleet.Member, h host.Host) error {
			return host.Run(ctx, h, host.Script("script", script, m.Name)...)
		}})
	}
	l.Must(run("true"))
	fingerprint := func(h *lab.Host) string {
		return strings.Fields(l.Run(h, "ssh-keygen", "-l", "-f", "/etc/ssh/ssh_host_ed25519_key.pub"))[1]
	}
	recorded := fingerprint(hosts[3])
	l.Must(hosts[3].Destroy())
	swapped := l.Boot("swapped", lab.HostOptions{})

	err := run(`case $1 in failing) echo the disk is full; exit 3;; stuck) echo waiting for a lock; sleep 4711;; esac; touch /done`)
	b.wantError(err, "failing: work: script failing exited with 3: the disk is full", "stuck: work: timed out", "waiting for a lock", "swapped: ", recorded, fingerprint(swapped))
	if failures, _ := errors.AsType[fleet.Failures](err); len(failures) != 3 {
		t.Errorf("got %v, want three failures", err)
	}
	l.Run(hosts[0], "test", "-e", "/done")
	b.awaitSleepers(hosts[2], "0")
	if journal := l.Run(swapped, "journalctl", "--no-pager", "-u", "ssh"); !strings.Contains(journal, "listening") || strings.Contains(journal, "Accepted") || strings.Contains(journal, "authenticating user") {
		t.Errorf("the other machine was sent a login:\n%s", journal)
	}
}
