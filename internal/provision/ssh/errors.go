package ssh

import (
	"errors"
	"fmt"
	"strings"
)

var errClosed = errors.New("the SSH connection has been closed")

// HostKeyError is a host that could not prove who it is. It was sent no login, command or secret.
type HostKeyError struct {
	// Host is its name, and Address is where it was dialled.
	Host, Address string
	// Presented is the fingerprint of the key that it showed.
	Presented string
	// Known holds the fingerprints that would have been accepted, and Origin says where they are from.
	Known  []string
	Origin string
	// Problem is why spec.ssh.knownHosts refuses a certificate or a revoked key.
	Problem error
}

func (e *HostKeyError) Error() string {
	const check = "compare it with `ssh-keygen -l -f` of the /etc/ssh/ssh_host_*_key.pub files on the machine's console"
	switch {
	case e.Problem != nil:
		return fmt.Sprintf("%s (%s) presents the SSH key %s, which spec.ssh.knownHosts refuses (%v). Nothing was sent to it. Give the host a new key or certificate, or correct that list",
			e.Host, e.Address, e.Presented, e.Problem)
	case len(e.Known) == 0:
		return fmt.Sprintf("%s (%s) presents the unknown SSH key %s, and spec.ssh.hostKeyPolicy is Strict. Nothing was sent to it. To accept the key, %s, then set it as the host's hostKey or add it to spec.ssh.knownHosts",
			e.Host, e.Address, e.Presented, check)
	}
	return fmt.Sprintf("the SSH key of %s (%s) has changed: it presents %s, and %s is %s. Nothing was sent to it, since another machine may be answering. If the host was reinstalled, %s, then set `hostKey: %s` for it in the spec",
		e.Host, e.Address, e.Presented, e.Origin, strings.Join(e.Known, " or "), check, e.Presented)
}

// unreachableError is a host that did not answer, or stopped answering.
type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

// IsUnreachable reports whether a host did not answer, or its connection was lost. A host that refuses
// the login or shows the wrong key is not unreachable. Neither is one behind a bastion that is
// down, since nothing is known of it.
func IsUnreachable(err error) bool {
	_, ok := errors.AsType[unreachableError](err)
	return ok
}

// loginError is a host that answered, and let none of the keys in.
type loginError struct{ error }

// IsLoginRefused reports whether a host accepted none of the keys, as a new one does until it has installed them.
func IsLoginRefused(err error) bool {
	_, ok := errors.AsType[loginError](err)
	return ok
}

// bastionDownError hides its cause from IsUnreachable, since nothing is known of the host behind the bastion.
type bastionDownError struct{ error }
