// Package pki makes a cluster's certificate authorities, and short-lived credentials under them.
// kubeadm issues every certificate that the control plane and etcd use.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// clockSkew is how far behind another machine's clock may be.
const clockSkew = 5 * time.Minute

// Pair is a certificate, or for service accounts a public key, and its private key, both in PEM.
type Pair struct {
	Cert string `json:"cert"`
	Key  string `json:"key,omitempty"`
}

// String keeps the key out of messages.
func (Pair) String() string { return "(key pair)" }

// GoString does the same for %#v.
func (p Pair) GoString() string { return p.String() }

// Authorities is what all control planes of a cluster share.
type Authorities struct {
	Kubernetes      Pair `json:"kubernetes"`
	FrontProxy      Pair `json:"frontProxy"`
	Etcd            Pair `json:"etcd"`
	ServiceAccounts Pair `json:"serviceAccounts"`
}

// NewAuthorities makes those of a new cluster, with kubeadm's names and kind of key.
func NewAuthorities(validity time.Duration) (*Authorities, error) {
	var a Authorities
	var group errgroup.Group
	for name, pair := range map[string]*Pair{"kubernetes": &a.Kubernetes, "front-proxy-ca": &a.FrontProxy, "etcd-ca": &a.Etcd, "": &a.ServiceAccounts} {
		group.Go(func() (err error) {
			*pair, err = newAuthority(name, validity)
			return err
		})
	}
	return &a, group.Wait()
}

// newAuthority returns a bare key pair if there is no name.
func newAuthority(name string, validity time.Duration) (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return Pair{}, err
	}
	if name == "" {
		public, err := x509.MarshalPKIXPublicKey(key.Public())
		if err != nil {
			return Pair{}, err
		}
		return encode(keyutil.PublicKeyBlockType, public, key)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(validity),
		KeyUsage:              x509.KeyUsageKeyEncipherment | x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		BasicConstraintsValid: true, IsCA: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Pair{}, err
	}
	return encode(cert.CertificateBlockType, der, key)
}

func encode(kind string, der []byte, key crypto.PrivateKey) (Pair, error) {
	private, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), Key: string(private)}, err
}

// Subject is whom a certificate is for.
type Subject struct {
	Name   string
	Groups []string
	// ServerNames makes it a server's certificate, and not a client's.
	ServerNames []string
}

// Admin has every right, by a binding that kubeadm makes and that can be taken away.
func Admin() Subject {
	return Subject{Name: "kubernetes-admin", Groups: []string{"kubeadm:cluster-admins"}}
}

// Node is one kubelet. It can join under its own name and no other.
func Node(name string) Subject {
	return Subject{Name: "system:node:" + name, Groups: []string{"system:nodes"}}
}

// Issue makes a key and its certificate under this authority.
func (p Pair) Issue(subject Subject, validity time.Duration) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	certificate, err := p.Sign(subject, key.Public(), validity)
	if err != nil {
		return Pair{}, err
	}
	private, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: certificate, Key: string(private)}, err
}

// Sign makes a certificate under this authority for another's key.
func (p Pair) Sign(subject Subject, public crypto.PublicKey, validity time.Duration) (string, error) {
	authority, err := p.Certificate()
	if err != nil {
		return "", err
	}
	key, err := keyutil.ParsePrivateKeyPEM([]byte(p.Key))
	if err != nil {
		return "", errors.New("the authority's key is missing or damaged")
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: subject.Name, Organization: subject.Groups}, DNSNames: subject.ServerNames,
		NotBefore: time.Now().Add(-clockSkew), NotAfter: time.Now().Add(validity),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if len(subject.ServerNames) > 0 {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority, public, key)
	if err != nil {
		return "", fmt.Errorf("signing a certificate for %s: %w", subject.Name, err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})), nil
}

// Certificate parses the pair's certificate.
func (p Pair) Certificate() (*x509.Certificate, error) {
	certificates, err := cert.ParseCertsPEM([]byte(p.Cert))
	if err != nil {
		return nil, fmt.Errorf("the certificate is missing or damaged: %w", err)
	}
	return certificates[0], nil
}
