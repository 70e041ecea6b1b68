package etcdbed

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/lazuli-k8s/lazuli/internal/provision/etcd"
	"github.com/lazuli-k8s/lazuli/internal/provision/pki"
	"github.com/lazuli-k8s/lazuli/internal/testbed"
)

// Authorities are the same for all tests of a package, as they take a while to make.
var Authorities = sync.OnceValues(func() (*pki.Authorities, error) { return pki.NewAuthorities(24 * time.Hour) })

// Bed is one etcd cluster. Its members end with the test.
type Bed struct {
	tb           testing.TB
	program, dir string
	subnet       string
	flags        []string
	authority    pki.Pair
	addresses    []string
	processes    map[string]*exec.Cmd
}

// New returns a cluster with no members. Each will get flags.
func New(tb testing.TB, flags ...string) *Bed {
	tb.Helper()
	programs, err := testbed.ControlPlanePrograms(tb.Context())
	if err != nil {
		tb.Fatal(err)
	}
	authorities, err := Authorities()
	if err != nil {
		tb.Fatal(err)
	}
	b := &Bed{
		tb: tb, program: filepath.Join(programs, "etcd"), dir: tb.TempDir(), flags: flags, authority: authorities.Etcd,
		// The ports are fixed, so tests that run at once need other addresses.
		subnet: fmt.Sprintf("127.%d.%d", 1+mathrand.IntN(254), mathrand.IntN(256)), processes: map[string]*exec.Cmd{},
	}
	tb.Cleanup(func() {
		for address := range b.processes {
			b.Kill(address)
		}
	})
	return b
}

// Dial reaches a member.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Client returns one that knows all members so far.
func (b *Bed) Client() *etcd.Client {
	b.tb.Helper()
	client, err := etcd.Connect(b.tb.Context(), Dial, b.addresses, b.authority)
	if err != nil {
		b.tb.Fatal(err)
	}
	b.tb.Cleanup(func() { client.Close() })
	return client
}

// Found starts the first members, and returns their addresses once others can join them.
func (b *Bed) Found(names ...string) []string {
	b.tb.Helper()
	var members etcd.Members
	for _, name := range names {
		members = append(members, etcd.Member{Name: name, Address: b.NewAddress()})
	}
	for _, member := range members {
		if err := b.start(member, members, "new"); err != nil {
			b.tb.Fatal(err)
		}
	}
	client := b.Client()
	var last error
	err := wait.PollUntilContextTimeout(b.tb.Context(), 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		members, last = client.Members(ctx)
		for _, member := range members {
			last = errors.Join(last, b.knowsClusterVersion(ctx, member.Address))
		}
		return last == nil && len(members.Unhealthy()) == 0, nil
	})
	if err != nil {
		b.tb.Fatalf("etcd did not start: %v\n%s", errors.Join(err, last), b.log(b.addresses[0]))
	}
	return b.addresses[:len(names):len(names)]
}

// knowsClusterVersion fails for the first seconds of a cluster, in which a member that joins exits as incompatible.
// On a host, the kubelet would start it again.
func (b *Bed) knowsClusterVersion(ctx context.Context, address string) error {
	base := filepath.Join(b.dir, address)
	config, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: base + ".ca", CertFile: base + ".crt", KeyFile: base + ".key"}})
	if err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, etcd.ClientURL(address)+"/version", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var versions version.Versions
	if err := json.NewDecoder(response.Body).Decode(&versions); err != nil {
		return err
	}
	if versions.Cluster == "not_decided" {
		return fmt.Errorf("%s does not know the cluster's version", address)
	}
	return nil
}

func (b *Bed) log(address string) []byte {
	log, _ := os.ReadFile(filepath.Join(b.dir, address+".log"))
	return log
}

// NewAddress returns one that no member has had.
func (b *Bed) NewAddress() string {
	b.addresses = append(b.addresses, fmt.Sprintf("%s.%d", b.subnet, len(b.addresses)+1))
	return b.addresses[len(b.addresses)-1]
}

// Join adds a member as kubeadm does: as a learner that is then promoted.
func (b *Bed) Join(ctx context.Context, name, address string) error {
	client := b.Client()
	members, err := client.AddLearner(ctx, address)
	if err != nil {
		return err
	}
	member, _ := members.Find("", address)
	member.Name = name
	if err := b.start(member, members, "existing"); err != nil {
		return err
	}
	if err := client.Promote(ctx, member); err != nil {
		return fmt.Errorf("%w\n%s", err, b.log(address))
	}
	return nil
}

// Kill ends a member, and tells no other.
func (b *Bed) Kill(address string) {
	if process := b.processes[address]; process != nil {
		_ = process.Process.Kill() // A removed member has ended by itself.
		_ = process.Wait()
		delete(b.processes, address)
	}
}

func (b *Bed) start(member etcd.Member, members etcd.Members, clusterState string) error {
	base := filepath.Join(b.dir, member.Address)
	if err := b.writeCertificate(base, member.Address); err != nil {
		return err
	}
	var peers []string
	for _, peer := range members {
		if peer.Address == member.Address {
			peer = member
		}
		peers = append(peers, peer.String()+"="+etcd.PeerURL(peer.Address))
	}
	log, err := os.Create(base + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	process := exec.CommandContext(b.tb.Context(), b.program, append([]string{
		"--name=" + member.Name, "--data-dir=" + base + ".data", "--heartbeat-interval=50", "--election-timeout=500",
		"--listen-client-urls=" + etcd.ClientURL(member.Address), "--advertise-client-urls=" + etcd.ClientURL(member.Address),
		"--listen-peer-urls=" + etcd.PeerURL(member.Address), "--initial-advertise-peer-urls=" + etcd.PeerURL(member.Address),
		"--initial-cluster=" + strings.Join(peers, ","), "--initial-cluster-state=" + clusterState, "--peer-auto-tls",
		"--client-cert-auth", "--trusted-ca-file=" + base + ".ca", "--cert-file=" + base + ".crt", "--key-file=" + base + ".key",
	}, b.flags...)...)
	process.Stdout, process.Stderr, process.Env = log, log, []string{}
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := process.Start(); err != nil {
		return err
	}
	b.processes[member.Address] = process
	return nil
}

// writeCertificate makes one that is good for the address alone. It has the authority's key.
func (b *Bed) writeCertificate(base, address string) error {
	authority, err := tls.X509KeyPair([]byte(b.authority.Cert), []byte(b.authority.Key))
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		NotBefore: authority.Leaf.NotBefore, NotAfter: authority.Leaf.NotAfter, IPAddresses: []net.IP{net.ParseIP(address)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, authority.Leaf.PublicKey, authority.PrivateKey)
	return errors.Join(err,
		os.WriteFile(base+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
		os.WriteFile(base+".key", []byte(b.authority.Key), 0o600),
		os.WriteFile(base+".ca", []byte(b.authority.Cert), 0o600))
}
