//go:build linux

// Package sshbed is an SSH server on loopback that treats commands as sshd does. It runs them as this user.
package sshbed

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Key is a private key in each form that tests need.
type Key struct {
	ssh.Signer
	Private ed25519.PrivateKey
	// PEM is the private file, and Line the .pub file.
	PEM, Line, Fingerprint string
}

// NewKey makes an Ed25519 key.
func NewKey(tb testing.TB) Key {
	tb.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		tb.Fatal(err)
	}
	signer, signerErr := ssh.NewSignerFromKey(private)
	block, err := ssh.MarshalPrivateKey(private, "")
	if err = errors.Join(err, signerErr); err != nil {
		tb.Fatal(err)
	}
	return Key{
		Signer: signer, Private: private, PEM: string(pem.EncodeToMemory(block)),
		Line: string(bytes.TrimSpace(ssh.MarshalAuthorizedKey(signer.PublicKey()))), Fingerprint: ssh.FingerprintSHA256(signer.PublicKey()),
	}
}

// Config is what sshd_config and the machine would decide.
type Config struct {
	HostKeys   []ssh.Signer
	Authorized ssh.PublicKey
	// MaxSessions is per connection. The default is sshd's 10.
	MaxSessions  int32
	NoForwarding bool
	// Profile is a script that the login shell runs first.
	Profile string
	// HangUps is how many connections are closed at once, and Refusals how many logins fail, as on a host that is booting.
	HangUps, Refusals int32
}

// Server counts what reaches it.
type Server struct {
	Port                                   int32
	Connections, Logins, Sessions, Tunnels atomic.Int32
	// Silent makes it discard what arrives, as a host does that has lost power.
	Silent atomic.Bool

	config atomic.Pointer[Config]
	mu     sync.Mutex
	conns  []net.Conn
}

// Start serves until the test ends.
func Start(tb testing.TB, config Config) *Server {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	s := &Server{Port: int32(listener.Addr().(*net.TCPAddr).Port)}
	s.Configure(config)
	tb.Cleanup(func() {
		_ = listener.Close()
		s.Drop()
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.mu.Lock()
			s.conns = append(s.conns, conn)
			s.mu.Unlock()
			go s.serve(conn)
		}
	}()
	return s
}

// Configure holds for connections from now on.
func (s *Server) Configure(config Config) {
	if config.MaxSessions == 0 {
		config.MaxSessions = 10
	}
	s.config.Store(&config)
}

// Address is where it listens.
func (s *Server) Address() string { return "127.0.0.1:" + strconv.Itoa(int(s.Port)) }

// Drop closes every connection.
func (s *Server) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
	s.conns = nil
}

type silenceable struct {
	net.Conn
	silent *atomic.Bool
}

func (c silenceable) Read(data []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(data); err != nil || !c.silent.Load() {
			return n, err
		}
	}
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	config := s.config.Load()
	if s.Connections.Add(1) <= config.HangUps {
		return
	}
	server := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if s.Logins.Add(1) <= config.Refusals || !bytes.Equal(key.Marshal(), config.Authorized.Marshal()) {
			return nil, errors.New("not authorized")
		}
		return &ssh.Permissions{}, nil
	}}
	for _, key := range config.HostKeys {
		server.AddHostKey(key)
	}
	_, channels, requests, err := ssh.NewServerConn(silenceable{conn, &s.Silent}, server)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	var open atomic.Int32
	for channel := range channels {
		switch {
		case channel.ChannelType() == "session" && open.Load() < config.MaxSessions:
			s.Sessions.Add(1)
			open.Add(1)
			go func() {
				defer open.Add(-1)
				session(channel, config.Profile)
			}()
		case channel.ChannelType() == "direct-tcpip" && !config.NoForwarding:
			s.Tunnels.Add(1)
			go tunnel(channel)
		default:
			_ = channel.Reject(ssh.Prohibited, "open failed")
		}
	}
}

// session never signals its command. Like sshd without a terminal, it only closes the pipes.
func session(opening ssh.NewChannel, profile string) {
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	ctx, closed := context.WithCancel(context.Background())
	defer closed()
	for request := range requests {
		var payload struct{ Command string }
		isExec := request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		_ = request.Reply(isExec, nil)
		if isExec {
			go func() {
				defer channel.Close()
				execute(ctx, channel, profile+"\n"+payload.Command)
			}()
		}
	}
}

func execute(ctx context.Context, channel ssh.Channel, script string) {
	var ours, theirs [3]*os.File
	for i := range ours {
		var err error
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			return
		}
	}
	ours[0], theirs[0] = theirs[0], ours[0]
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/bin/sh", "-c", script)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err := cmd.Start()
	for i := range ours {
		_ = theirs[i].Close()
		context.AfterFunc(ctx, func() { _ = ours[i].Close() })
	}
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(ours[0], channel)
		_ = ours[0].Close()
	}()
	var output sync.WaitGroup
	output.Go(func() { _, _ = io.Copy(channel, ours[1]) })
	output.Go(func() { _, _ = io.Copy(channel.Stderr(), ours[2]) })
	_ = cmd.Wait()
	_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(cmd.ProcessState.ExitCode())}))
	output.Wait()
}

func tunnel(opening ssh.NewChannel) {
	var to struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	if ssh.Unmarshal(opening.ExtraData(), &to) != nil || !net.ParseIP(to.Host).IsLoopback() {
		_ = opening.Reject(ssh.ConnectionFailed, "only loopback is reached from here")
		return
	}
	far, err := new(net.Dialer).DialContext(context.Background(), "tcp", net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port))))
	if err != nil {
		_ = opening.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer far.Close()
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() {
		_, _ = io.Copy(channel, far)
		_ = channel.Close()
	}()
	_, _ = io.Copy(far, channel)
}
