//go:build linux

package lab

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const (
	// Gateway is the address at which hosts reach the test. Servers for them listen there.
	Gateway = "10.77.0.1"
	// Subnet holds the addresses that hosts get unless they choose. Those from .200 up are never given out.
	Subnet = "10.77.0.0/24"
	// Bridge is the link that joins the hosts, in the test's network.
	Bridge = "br0"
)

// Site is a lab's network and its hosts. Any goroutine may use it.
type Site struct {
	Kit
	// KeyFile holds the private SSH key of User and of root, on every host.
	KeyFile   string
	PublicKey ssh.PublicKey
	// KnownHostsFile lists the key of each address's latest host.
	KnownHostsFile string
	// MirrorURL serves Assets over HTTP at Gateway.
	MirrorURL string

	layout layout
	mirror mirror
	// serial numbers links, folders and cgroups, whose names are never used twice.
	serial atomic.Int64

	mu        sync.Mutex
	closed    bool
	hosts     map[string]*Host
	addresses map[string]netip.Prefix
	hostKeys  map[netip.Addr]ssh.PublicKey
	disks     []*Disk
}

// Open sets up the network of the lab that this process runs in. One Site can be open at a time.
func Open(ctx context.Context) (_ *Site, err error) {
	if os.Getenv(folderVariable) == "" {
		return nil, errors.New("this process is outside a lab; call lab.Isolate first")
	}
	s := &Site{hosts: map[string]*Host{}, addresses: map[string]netip.Prefix{}, hostKeys: map[netip.Addr]ssh.PublicKey{}}
	if s.layout, err = readLayout(os.Getenv(folderVariable)); err != nil {
		return nil, err
	}
	if s.Kit, err = readKit(s.layout.Kit); err != nil {
		return nil, err
	}
	if err := errors.Join(s.writeKeys(), createBridge(ctx)); err != nil {
		return nil, err
	}
	s.MirrorURL, err = s.mirror.start(ctx, s.Assets)
	return s, err
}

func (s *Site) writeKeys() error {
	dir, err := os.MkdirTemp(s.layout.Folder, "keys-")
	if err != nil {
		return err
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	var private string
	if private, s.PublicKey, err = encodeKey(key); err != nil {
		return err
	}
	s.KeyFile, s.KnownHostsFile = filepath.Join(dir, "id_ed25519"), filepath.Join(dir, "known_hosts")
	return errors.Join(os.WriteFile(s.KeyFile, []byte(private), 0o600), os.WriteFile(s.KnownHostsFile, nil, 0o600))
}

func createBridge(ctx context.Context) error {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("this network already has the link %s; close the open lab first, or call lab.Isolate", link.Name)
		}
	}
	gateway := gatewayOf(netip.MustParsePrefix(Subnet))
	// Without an address of its own, the bridge would borrow that of one host after another.
	if err := ip(ctx, "link add "+Bridge+" address "+macOf(gateway.Addr())+" type bridge",
		"address add "+gateway.String()+" dev "+Bridge, "link set "+Bridge+" up"); err != nil {
		return err
	}
	var errs []error
	for name, value := range map[string]string{"ip_forward": "1", "conf/all/send_redirects": "0", "conf/" + Bridge + "/send_redirects": "0"} {
		errs = append(errs, writeSetting("/proc/sys/net/ipv4/"+name, value))
	}
	return errors.Join(errs...)
}

// gatewayOf returns the first address of a subnet, at which the test's network routes for it.
func gatewayOf(subnet netip.Prefix) netip.Prefix {
	return netip.PrefixFrom(subnet.Masked().Addr().Next(), subnet.Bits())
}

// macOf gives an address the same hardware address every time, so that no neighbour remembers a wrong one.
func macOf(address netip.Addr) string {
	return net.HardwareAddr(append([]byte{2, 0}, address.AsSlice()...)).String()
}

// AddressFor returns the address that a host of this name has, had, or will get.
func (s *Site) AddressFor(name string) (netip.Prefix, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if address, ok := s.addresses[name]; ok {
		return address, nil
	}
	taken := slices.Collect(maps.Values(s.addresses))
	subnet := netip.MustParsePrefix(Subnet)
	octets := subnet.Addr().As4()
	for octets[3] = 11; octets[3] < 200; octets[3]++ {
		if address := netip.PrefixFrom(netip.AddrFrom4(octets), subnet.Bits()); !slices.Contains(taken, address) {
			s.addresses[name] = address
			return address, nil
		}
	}
	return netip.Prefix{}, fmt.Errorf("%s has no address left for %s", Subnet, name)
}

// register claims a host's name and address.
func (s *Site) register(h *Host) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errors.New("the lab is closed")
	}
	for _, other := range s.hosts {
		if other.Name == h.Name || other.Address == h.Address {
			return fmt.Errorf("%s already exists at %s; destroy it first", other.Name, other.Address)
		}
	}
	s.hosts[h.Name], s.addresses[h.Name], s.hostKeys[h.plan.Address.Addr()] = h, h.plan.Address, h.HostKey
	var known strings.Builder
	for address, key := range s.hostKeys {
		fmt.Fprintln(&known, knownhosts.Line([]string{address.String()}, key))
	}
	return errors.Join(os.WriteFile(s.KnownHostsFile+".new", []byte(known.String()), 0o600), os.Rename(s.KnownHostsFile+".new", s.KnownHostsFile))
}

func (s *Site) forget(h *Host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hosts[h.Name] == h {
		delete(s.hosts, h.Name)
	}
}

// Host returns the host of a name, or nil if there is none.
func (s *Site) Host(name string) *Host {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hosts[name]
}

// Hosts returns those that have not been destroyed, by name.
func (s *Site) Hosts() []*Host {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.hosts), func(a, b *Host) int { return strings.Compare(a.Name, b.Name) })
}

// Close destroys the hosts, the disks and the network.
func (s *Site) Close() error {
	s.mu.Lock()
	s.closed = true
	disks := s.disks
	s.mu.Unlock()

	hosts := s.Hosts()
	errs := make([]error, len(hosts))
	var group sync.WaitGroup
	for i, h := range hosts {
		group.Go(func() { errs[i] = h.Destroy() })
	}
	group.Wait()
	err := errors.Join(errs...)
	for _, disk := range disks {
		err = errors.Join(err, disk.Destroy())
	}
	return errors.Join(err, s.mirror.server.Close(), ip(context.Background(), "link delete "+Bridge))
}
