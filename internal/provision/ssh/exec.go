package ssh

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
)

const (
	// startTimeout is for login scripts and sudo, which is slow on a host that cannot resolve its own name.
	startTimeout = 2 * time.Minute
	// stopTimeout is a little more than the supervisor leaves between SIGTERM and SIGKILL.
	stopTimeout = 7 * time.Second
	noStatus    = -1
)

var errBadPassword = errors.New("sudo refuses spec.ssh.sudoPassword")

// Exec runs a command as root. If the context ends, the command and its children are ended, and waited for.
func (c *Conn) Exec(ctx context.Context, command host.Command) error {
	if err := c.provePassword(ctx); err != nil {
		return err
	}
	return c.exec(ctx, command)
}

// provePassword tries the sudo password once, and alone. A few wrong ones would lock the account.
func (c *Conn) provePassword(ctx context.Context) error {
	if c.dialer.sudoPassword == "" || c.target.user == "root" {
		return nil
	}
	select {
	case c.proving <- struct{}{}:
		defer func() { <-c.proving }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if c.goodPassword || c.badPassword != nil {
		return c.badPassword
	}
	err := c.exec(ctx, host.Command{Args: []string{"true"}})
	if c.goodPassword = err == nil; errors.Is(err, errBadPassword) {
		c.badPassword = errors.Unwrap(err) // without the name of the command
		return c.badPassword
	}
	return err
}

func (c *Conn) exec(ctx context.Context, command host.Command) error {
	line, err := commandLine(c.dialer.path(), command.Args, command.Stdin != nil)
	if err != nil {
		return err
	}
	s, err := opening(ctx, c, func(l *link) (*session, error) { return l.openSession(ctx) })
	if err != nil {
		return err
	}
	e := &execution{conn: c, session: s, command: command, line: line, ready: make(chan struct{}), output: command.Stdout}
	if e.output == nil {
		e.output = &e.tail
	}
	return e.run(ctx)
}

// execution is one command on its way.
type execution struct {
	conn    *Conn
	session *session
	command host.Command
	line    string
	// ready is closed once the first stage runs as root.
	ready chan struct{}
	abort context.CancelCauseFunc
	// noise is what was printed before that, and tail what came after.
	noise, tail host.Tail

	mu     sync.Mutex
	output io.Writer
}

func (e *execution) run(ctx context.Context) error {
	ctx, e.abort = context.WithCancelCause(ctx)
	defer e.abort(nil)
	slow := time.AfterFunc(startTimeout, func() {
		if !e.started() {
			e.abort(e.notStarted(fmt.Errorf("nothing happened in %s", startTimeout)))
		}
	})
	defer slow.Stop()

	statuses := make(chan int, 1)
	go func() {
		status := e.converse(ctx)
		_ = e.session.Close()
		<-e.session.link.sessions
		statuses <- status
	}()
	select {
	case status := <-statuses:
		if ctx.Err() == nil {
			return e.outcome(status)
		}
	case <-ctx.Done():
		e.stop(statuses)
	}
	return host.Stopped(e.command.Args, context.Cause(ctx), e.tail.String())
}

// stop has the supervisor end the command, and waits for that. Writes get goroutines, since they block if the host is dead.
func (e *execution) stop(statuses <-chan int) {
	if e.command.Stdout != nil { // Otherwise what is still on its way belongs in the message.
		e.mu.Lock()
		e.output = io.Discard // The caller's writer is the caller's again.
		e.mu.Unlock()
	}
	if e.started() {
		go func() { _ = e.session.CloseWrite() }()
		select {
		case <-statuses:
		case <-time.After(stopTimeout):
		}
	}
	go func() { _ = e.session.Close() }()
}

// converse returns the command's status once the host has closed the session.
func (e *execution) converse(ctx context.Context) int {
	c := e.conn
	var streams sync.WaitGroup
	streams.Go(func() { e.readOutput(ctx) })
	streams.Go(e.readErrors)
	login := loginLine(c.dialer.path(), c.target.user != "root", c.dialer.sudoPassword != "")
	if accepted, err := e.session.SendRequest("exec", true, ssh.Marshal(struct{ Command string }{login})); err == nil && !accepted {
		e.abort(e.notStarted(errors.New("sshd refuses commands")))
	}
	status := noStatus
	for request := range e.session.requests {
		var exit struct{ Status uint32 }
		if request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &exit) == nil {
			status = int(exit.Status)
			_ = e.session.CloseWrite() // lets the supervisor's helpers go
		}
		_ = request.Reply(false, nil)
	}
	streams.Wait()
	return status
}

func (e *execution) readOutput(ctx context.Context) {
	stream := bufio.NewReader(e.session)
	if skipTo(stream, &e.noise, readyMarker) == "" || ctx.Err() != nil {
		return
	}
	close(e.ready)
	go func() {
		_, _ = io.WriteString(e.session, e.line)
		if err := sendInput(e.session, e.command.Stdin); err != nil {
			e.abort(err)
		}
	}()
	if _, err := io.Copy(writerFunc(e.writeOutput), stream); err != nil {
		e.abort(fmt.Errorf("writing its output: %w", err))
		_, _ = io.Copy(io.Discard, stream)
	}
}

func (e *execution) writeOutput(data []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.output.Write(data)
}

func (e *execution) readErrors() {
	c, stream := e.conn, bufio.NewReader(e.session.Stderr())
	for asked := false; skipTo(stream, &e.noise, readyMarker, passwordMarker) == passwordMarker; asked = true {
		if asked {
			e.abort(fmt.Errorf("%w for %s on %s: check the password", errBadPassword, c.target.user, c.target))
			return
		}
		_, _ = io.WriteString(e.session, c.dialer.sudoPassword+"\n")
	}
	_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
		_, err := e.tail.Write(bytes.ReplaceAll(data, []byte{0}, nil)) // the supervisor's beats
		return len(data), err
	}), stream)
}

func (e *execution) outcome(status int) error {
	switch l := e.session.link; {
	case status == noStatus && pause(l.life, time.Second) != nil: // A lost connection closes its sessions first.
		return host.Stopped(e.command.Args, context.Cause(l.life), e.tail.String())
	case !e.started():
		return e.notStarted(fmt.Errorf("the login ended with status %d", status))
	case status != 0:
		return &host.ExitError{Args: e.command.Args, Code: status, Output: e.tail.String()}
	}
	return nil
}

// notStarted is no host.ExitError, since the status of sudo or a login script must not pass for the command's.
func (e *execution) notStarted(reason error) error {
	t, advice := e.conn.target, "Check the user, and its login shell and scripts"
	if t.user != "root" {
		advice = "The user must be allowed to run any command with sudo, without a terminal. If sudo needs a password, set spec.ssh.sudoPassword"
	}
	noise := strings.TrimSpace(strings.ReplaceAll(e.noise.String(), passwordMarker, ""))
	return fmt.Errorf("%s cannot run commands as root on %s: %w, after printing %q. %s", t.user, t, reason, noise, advice)
}

func (e *execution) started() bool {
	select {
	case <-e.ready:
		return true
	default:
		return false
	}
}

// skipTo reads up to the first of the markers and returns it, or "" at the end of the stream.
func skipTo(stream io.ByteReader, skipped io.Writer, markers ...string) string {
	const longestMarker = 32
	var recent []byte
	for {
		next, err := stream.ReadByte()
		if err != nil {
			return ""
		}
		recent = append(recent[max(0, len(recent)-longestMarker):], next)
		_, _ = skipped.Write([]byte{next})
		for _, marker := range markers {
			if bytes.HasSuffix(recent, []byte(marker)) {
				return marker
			}
		}
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }
