//go:build linux

package lab

import (
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/crypto/ssh"
)

const (
	// User can log in to every host with Site.KeyFile, and use sudo without a password.
	User = "lab"

	userID   = 1000
	userKeys = "/home/" + User + "/.ssh/authorized_keys"
)

// HostOptions describes a fresh host. The zero value is a plain one.
type HostOptions struct {
	// Address is the host's, with the length of its subnet, whose first address becomes its gateway.
	// By default it is Site.AddressFor the name.
	Address netip.Prefix
	// SameKeyAs is an earlier host whose SSH host key this one has, instead of a new one.
	SameKeyAs *Host
	// Disks gives the block device to find at each path under /dev.
	Disks map[string]*Disk
	// Binds gives the file or folder of this machine to find, read-only, at each path.
	Binds map[string]string
	// Files are on the disk before the first boot.
	Files map[string]File
	// Seed, if set, has cloud-init run. 'cloud-init status --wait' tells when it has finished.
	Seed *Seed
}

// File is the content of a file of root's. Its mode is 0644 unless set.
type File struct {
	Content string
	Mode    os.FileMode
}

func (f File) mode() os.FileMode { return cmp.Or(f.Mode, 0o644) }

// Seed is the data of cloud-init's NoCloud source. MetaData defaults to the host's name and a new instance ID.
type Seed struct{ UserData, MetaData string }

// firstFiles returns what sets a host apart from the others.
func (h *Host) firstFiles(options HostOptions) (map[string]File, error) {
	private, public, err := encodeKey(h.privateKey)
	if err != nil {
		return nil, err
	}
	h.HostKey = public
	authorized := File{Content: string(ssh.MarshalAuthorizedKey(h.site.PublicKey)), Mode: 0o600}
	files := map[string]File{
		"/etc/hostname":   {Content: h.Name + "\n"},
		"/etc/hosts":      {Content: fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n%s %s\n", h.Address, h.Name)},
		"/etc/machine-id": {Content: strings.ReplaceAll(uuid.NewString(), "-", "") + "\n"},
		// Nothing answers there, but CoreDNS does not start without a server to forward to.
		"/etc/resolv.conf":                  {Content: "nameserver " + gatewayOf(h.plan.Address).Addr().String() + "\n"},
		"/etc/ssh/ssh_host_ed25519_key":     {Content: private, Mode: 0o600},
		"/etc/ssh/ssh_host_ed25519_key.pub": {Content: string(ssh.MarshalAuthorizedKey(public))},
		"/root/.ssh/authorized_keys":        authorized,
		userKeys:                            authorized,
	}
	if seed := options.Seed; seed == nil {
		files["/etc/cloud/cloud-init.disabled"] = File{}
	} else {
		metaData := cmp.Or(seed.MetaData, fmt.Sprintf("instance-id: %q\nlocal-hostname: %q\n", uuid.NewString(), h.Name))
		files["/var/lib/cloud/seed/nocloud/meta-data"] = File{Content: metaData}
		files["/var/lib/cloud/seed/nocloud/user-data"] = File{Content: seed.UserData, Mode: 0o600}
	}
	maps.Copy(files, options.Files)
	return files, nil
}

func encodeKey(key ed25519.PrivateKey) (private string, public ssh.PublicKey, err error) {
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return "", nil, err
	}
	public, err = ssh.NewPublicKey(key.Public())
	return string(pem.EncodeToMemory(block)), public, err
}
