package ssh

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
)

// KeyRecord keeps each host's key from one run to the next. An address is "host:port", and a key is as in a .pub file.
type KeyRecord interface {
	HostKey(address string) (string, bool)
	RecordHostKey(ctx context.Context, address, key string) error
}

// knownHosts is spec.ssh.knownHosts.
type knownHosts struct {
	check ssh.HostKeyCallback
	lines []string
}

func parseKnownHosts(text string) (knownHosts, error) {
	if text == "" {
		return knownHosts{check: func(string, net.Addr, ssh.PublicKey) error { return &knownhosts.KeyError{} }}, nil
	}
	text = clean(text)
	file, err := os.CreateTemp("", "lazuli-known-hosts-") // The library reads only files.
	if err != nil {
		return knownHosts{}, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return knownHosts{}, err
	}
	check, err := knownhosts.New(file.Name())
	if err != nil {
		return knownHosts{}, fmt.Errorf("spec.ssh.knownHosts is not in the format that ssh-keyscan prints: %s",
			strings.Replace(err.Error(), "knownhosts: "+file.Name()+":", "line ", 1))
	}
	return knownHosts{check: check, lines: strings.Split(text, "\n")}, nil
}

// of returns the keys listed for an address, and whether an authority is among them.
func (k knownHosts) of(address string) (keys []ssh.PublicKey, certified bool) {
	// The library tells what it knows only when it refuses a key.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if refusal, ok := errors.AsType[*knownhosts.KeyError](k.check(address, &net.TCPAddr{}, nobody)); ok {
		for _, known := range refusal.Want {
			keys = append(keys, known.Key)
			certified = certified || strings.HasPrefix(k.lines[known.Line-1], "@cert-authority")
		}
	}
	return keys, certified
}

// expectation is what one host must present.
type expectation struct {
	target target
	// fingerprints is those that are accepted. If there is none, any is, unless strict.
	fingerprints []string
	origin       string
	strict       bool
	// list has the last word on revoked keys and certificates.
	list ssh.HostKeyCallback
	// algorithms starts with those of the known keys. A host has several keys, and shows the first that is asked for.
	algorithms []string
	// anyType says that only a fingerprint is known, which could be that of any of the host's keys.
	anyType bool
}

// expect decides what a host must present: the key in the spec, else those of knownHosts, else the recorded one.
func (d *Dialer) expect(t target) (expectation, error) {
	e := expectation{target: t, strict: d.settings.HostKeyPolicy == spec.HostKeyStrict, list: d.knownHosts.check}
	text, isRecorded := d.record.HostKey(t.address)
	recorded, damaged := parsePublicKey(text)
	keys, certified := d.knownHosts.of(t.address)
	switch pinned := strings.TrimSpace(t.hostKey); {
	case strings.HasPrefix(pinned, "SHA256:"):
		e.origin, e.fingerprints, e.anyType = "its hostKey in the spec", []string{strings.TrimRight(pinned, "=")}, true
		keys, certified, e.list = nil, false, nil
		if damaged == nil && fingerprint(recorded) == e.fingerprints[0] {
			keys, e.fingerprints, e.anyType = []ssh.PublicKey{recorded}, nil, false
		}
	case pinned != "":
		key, err := parsePublicKey(pinned)
		if err != nil {
			return e, fmt.Errorf("the hostKey of %s is neither a line of a .pub file nor a SHA256: fingerprint", t.name)
		}
		e.origin, keys, certified, e.list = "its hostKey in the spec", []ssh.PublicKey{key}, false, nil
	case len(keys) > 0:
		e.origin = "its key in spec.ssh.knownHosts"
	case isRecorded && damaged != nil:
		return e, fmt.Errorf("the recorded SSH key of %s is damaged: set its hostKey in the spec", t)
	case isRecorded:
		e.origin, keys = "the key recorded earlier", []ssh.PublicKey{recorded}
	}

	if certified {
		e.algorithms = []string{ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01}
	}
	for _, key := range keys {
		e.fingerprints = append(e.fingerprints, fingerprint(key))
	}
	var others []string
	for _, algorithm := range []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256} {
		if slices.ContainsFunc(keys, func(key ssh.PublicKey) bool { return signsWith(key, algorithm) }) {
			e.algorithms = append(e.algorithms, algorithm)
		} else {
			others = append(others, algorithm)
		}
	}
	e.algorithms = append(e.algorithms, others...)
	return e, nil
}

// check returns a *HostKeyError unless the key is acceptable.
func (e expectation) check(key ssh.PublicKey) error {
	refusal := &HostKeyError{Host: e.target.name, Address: e.target.address, Presented: fingerprint(key), Known: e.fingerprints, Origin: e.origin}
	if e.list != nil {
		err := e.list(e.target.address, &net.TCPAddr{}, key)
		if _, unlisted := errors.AsType[*knownhosts.KeyError](err); !unlisted {
			if refusal.Problem = err; err != nil {
				return refusal
			}
			return nil
		}
	}
	if slices.Contains(e.fingerprints, refusal.Presented) || len(e.fingerprints) == 0 && !e.strict {
		return nil
	}
	return refusal
}

// remember records the key of a host that has let us in.
func (d *Dialer) remember(ctx context.Context, t target, key ssh.PublicKey) error {
	text := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(plain(key))))
	if recorded, _ := d.record.HostKey(t.address); recorded == text {
		return nil
	}
	if err := d.record.RecordHostKey(ctx, t.address, text); err != nil {
		return fmt.Errorf("recording the SSH key of %s: %w", t, err)
	}
	return nil
}

func signsWith(key ssh.PublicKey, algorithm string) bool {
	return key.Type() == algorithm || key.Type() == ssh.KeyAlgoRSA && strings.HasPrefix(algorithm, "rsa-")
}

// plain returns the key that a certificate is for, and any other key as it is.
func plain(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func fingerprint(key ssh.PublicKey) string { return ssh.FingerprintSHA256(plain(key)) }

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }
