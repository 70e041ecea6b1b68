//go:build linux

package lab

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Host is one machine of a lab, with the link eth0. Any goroutine may use it.
type Host struct {
	Name, Address string
	HostKey       ssh.PublicKey

	site       *Site
	privateKey ed25519.PrivateKey
	// running is set from the moment that commands can enter the host.
	running atomic.Pointer[run]

	mu        sync.Mutex
	plan      bootPlan
	disks     map[string]*Disk
	destroyed bool
}

// StartHost boots a fresh host and waits until it accepts SSH logins.
func (s *Site) StartHost(ctx context.Context, name string, options HostOptions) (*Host, error) {
	h, err := s.newHost(name, options)
	if err != nil {
		return nil, fmt.Errorf("host %q: %w", name, err)
	}
	h.mu.Lock()
	if err = s.register(h); err == nil {
		if err = h.createDisk(ctx); err == nil {
			err = h.powerOn(ctx)
		}
	}
	h.mu.Unlock()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("booting %s: %w", name, err), h.Destroy())
	}
	return h, nil
}

func (s *Site) newHost(name string, options HostOptions) (_ *Host, err error) {
	if problems := validation.IsDNS1123Subdomain(strings.ToLower(name)); len(problems) > 0 {
		return nil, errors.New(strings.Join(problems, "; "))
	}
	address := options.Address
	if !address.IsValid() {
		if address, err = s.AddressFor(name); err != nil {
			return nil, err
		}
	}
	if !address.Addr().Is4() || address.Bits() > 30 || address.Addr().Compare(gatewayOf(address).Addr()) <= 0 {
		return nil, fmt.Errorf("%s is no IPv4 address that comes after the gateway of its subnet, such as 10.0.0.4/24", address)
	}
	h := &Host{Name: name, Address: address.Addr().String(), site: s, disks: map[string]*Disk{}}
	maps.Copy(h.disks, options.Disks)
	h.plan = bootPlan{Name: name, Kit: s.layout.Kit, Address: address, Binds: map[string]string{}}
	for target, source := range options.Binds {
		if source, err = filepath.Abs(source); err != nil {
			return nil, err
		}
		if h.plan.Binds[target], err = filepath.EvalSymlinks(source); err != nil {
			return nil, err
		}
	}
	if options.SameKeyAs != nil {
		h.privateKey = options.SameKeyAs.privateKey
	} else if _, h.privateKey, err = ed25519.GenerateKey(nil); err != nil {
		return nil, err
	}
	h.plan.Files, err = h.firstFiles(options)
	return h, err
}

// createDisk puts /var/lib in memory. That spares etcd its waits for the disk, and containerd's
// overlays cannot be stacked on the root, which is one itself.
func (h *Host) createDisk(ctx context.Context) error {
	var m mounter
	hosts := filepath.Join(h.site.layout.Folder, "hosts")
	m.mkdir(hosts)
	m.do("making the host's folder", func() (err error) {
		h.plan.Folder, err = os.MkdirTemp(hosts, h.Name+".")
		return err
	})
	m.mkdir(h.plan.Folder + "/log/journal")
	m.mkdir(h.plan.Folder + "/log/apt")
	m.mount("var-lib", h.plan.Folder+"/disk/var-lib", "tmpfs", 0, "mode=755,size=8g")
	if m.err != nil {
		return m.err
	}
	_, err := output(exec.CommandContext(ctx, "cp", "-a", h.plan.Kit+"/root/var/lib/.", h.plan.Folder+"/disk/var-lib"), "copying /var/lib")
	return err
}

// AuthorizedHostKey returns HostKey as one line of text, such as "ssh-ed25519 AAAA...".
func (h *Host) AuthorizedHostKey() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(h.HostKey)))
}

// Kill cuts the power. The host keeps its disk, and Reboot starts it again.
func (h *Host) Kill() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.powerOff()
}

// Reboot cuts the power if it is on, and boots from the same disk. All else is lost, routes and sysctls included.
func (h *Host) Reboot(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.destroyed {
		return fmt.Errorf("%s has been destroyed", h.Name)
	}
	if err := h.powerOff(); err != nil {
		return err
	}
	return h.powerOn(ctx)
}

// Destroy removes the host and its disk, and frees its name and address.
func (h *Host) Destroy() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.destroyed {
		return nil
	}
	h.destroyed = true
	defer h.site.forget(h)
	if err := h.powerOff(); err != nil || h.plan.Folder == "" {
		return err
	}
	// Its logs stay until the lab ends.
	disk := h.plan.Folder + "/disk"
	return errors.Join(unix.Unmount(disk+"/var-lib", unix.MNT_DETACH), os.RemoveAll(disk))
}
