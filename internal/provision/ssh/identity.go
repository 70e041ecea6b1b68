package ssh

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// identity is the keys that log in.
type identity struct {
	signers     []ssh.Signer
	agentSocket string
	// skipped says why keys were left out, for when no other is accepted.
	skipped []string
}

func newIdentity(privateKey, passphrase string, options Options) (identity, error) {
	passphrase = oneLine(passphrase)
	if privateKey != "" {
		signer, err := parsePrivateKey(privateKey, passphrase)
		if err != nil {
			return identity{}, fmt.Errorf("spec.ssh.privateKey %w", err)
		}
		return identity{signers: []ssh.Signer{signer}}, nil
	}
	id := identity{agentSocket: options.AgentSocket}
	if options.Home == "" {
		return id, nil
	}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
		path := filepath.Join(options.Home, ".ssh", name)
		if err := id.addFile(path, passphrase); err != nil && !errors.Is(err, fs.ErrNotExist) {
			id.skipped = append(id.skipped, path+" "+err.Error())
		}
	}
	return id, nil
}

// addFile adds a key, after its certificate if one lies beside it.
func (id *identity) addFile(path, passphrase string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	signer, err := parsePrivateKey(string(text), passphrase)
	if err != nil {
		return err
	}
	if certified, err := withCertificate(signer, path+"-cert.pub"); err == nil {
		id.signers = append(id.signers, certified)
	} else if !errors.Is(err, fs.ErrNotExist) {
		id.skipped = append(id.skipped, fmt.Sprintf("%s-cert.pub cannot be used: %v", path, err))
	}
	id.signers = append(id.signers, signer)
	return nil
}

func withCertificate(signer ssh.Signer, path string) (ssh.Signer, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	key, err := parsePublicKey(string(text))
	if err != nil {
		return nil, err
	}
	certificate, ok := key.(*ssh.Certificate)
	if !ok {
		return nil, errors.New("it is not a certificate")
	}
	return ssh.NewCertSigner(certificate, signer)
}

// withAgent returns the identity with the agent's keys first. They work until the context ends.
func (id identity) withAgent(ctx context.Context) identity {
	if id.agentSocket == "" {
		return id
	}
	var signers []ssh.Signer
	conn, err := new(net.Dialer).DialContext(ctx, "unix", id.agentSocket)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		signers, err = agent.NewClient(conn).Signers()
	}
	if err != nil {
		id.skipped = append(slices.Clone(id.skipped), fmt.Sprintf("the agent does not answer (%v)", err))
	}
	// Each key that is offered in vain counts against sshd's MaxAuthTries.
	for _, signer := range id.signers {
		if !slices.ContainsFunc(signers, func(other ssh.Signer) bool { return sameKey(other.PublicKey(), signer.PublicKey()) }) {
			signers = append(signers, signer)
		}
	}
	id.signers = signers
	return id
}

// advice says what was offered to a host that refused the login, and what to do.
func (id identity) advice() string {
	advice := "there is no key to offer: set spec.ssh.privateKey, or add a key to the SSH agent"
	if len(id.signers) > 0 {
		var fingerprints []string
		for _, signer := range id.signers {
			fingerprints = append(fingerprints, fingerprint(signer.PublicKey()))
		}
		advice = fmt.Sprintf("the keys on offer are %s. Check the user and its authorized_keys, or name the right key in spec.ssh.privateKey", strings.Join(fingerprints, ", "))
	}
	return strings.Join(append([]string{advice}, id.skipped...), "; ")
}

// parsePrivateKey words its errors to follow the key's name.
func parsePrivateKey(text, passphrase string) (ssh.Signer, error) {
	text = clean(text)
	signer, err := ssh.ParsePrivateKey([]byte(text))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if passphrase == "" {
			return nil, errors.New("has a passphrase: set spec.ssh.passphrase, or use the key through the SSH agent")
		}
		signer, err = ssh.ParsePrivateKeyWithPassphrase([]byte(text), []byte(passphrase))
	}
	if err == nil {
		return signer, nil
	}
	_, notPublic := parsePublicKey(text)
	switch {
	case errors.Is(err, x509.IncorrectPasswordError):
		return nil, errors.New("does not open with spec.ssh.passphrase: check the passphrase")
	case strings.HasPrefix(text, "PuTTY-User-Key-File"):
		return nil, errors.New("is in PuTTY's format: convert it with `puttygen KEY.ppk -O private-openssh -o KEY`")
	case notPublic == nil || strings.Contains(text, "PUBLIC KEY"):
		return nil, errors.New("is a public key: give the private one, which is the file without .pub")
	}
	return nil, fmt.Errorf("is not a private key in OpenSSH's or PEM format (%w): give the whole file, from its BEGIN line to its END line", err)
}

func parsePublicKey(text string) (ssh.PublicKey, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(clean(text)))
	return key, err
}

// clean undoes what editors and pasting do to keys: a byte order mark, CRLF and indentation.
func clean(text string) string {
	var cleaned strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		cleaned.WriteString(strings.TrimSpace(line) + "\n")
	}
	return cleaned.String()
}

// oneLine drops what saving a password in a file adds to it.
func oneLine(text string) string {
	return strings.TrimRight(strings.TrimPrefix(text, "\ufeff"), "\r\n")
}
