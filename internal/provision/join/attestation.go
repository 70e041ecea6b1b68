package join

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/smallstep/pkcs7"

	"github.com/lazuli-k8s/lazuli/internal/identity"
)

const (
	// maxDocumentSize is some five times a real one.
	maxDocumentSize = 16 << 10
	clockSkew       = 5 * time.Minute
	attestedTime    = "01/02/06 15:04:05 -0700"
)

// statement is what Azure attests.
type statement struct {
	Nonce        string `json:"nonce"`
	VMID         string `json:"vmId"`
	Subscription string `json:"subscriptionId"`
	TimeStamp    struct {
		CreatedOn string `json:"createdOn"`
		ExpiresOn string `json:"expiresOn"`
	} `json:"timeStamp"`
}

// document is an attested document whose signature fits its signer. Who that is remains to be checked.
type document struct {
	statement
	signer   *x509.Certificate
	enclosed []*x509.Certificate
}

func parseDocument(der []byte) (parsed *document, err error) {
	if len(der) > maxDocumentSize {
		return nil, fmt.Errorf("the attested document has %d bytes, and the limit is %d", len(der), maxDocumentSize)
	}
	malformed := errors.New("the attested document is not PKCS #7 with one signer")
	defer func() {
		// The library's BER reader runs past the end of some truncated input.
		if recover() != nil {
			parsed, err = nil, malformed
		}
	}()
	signed, err := pkcs7.Parse(der)
	if err != nil || signed.GetOnlySigner() == nil {
		return nil, malformed
	}
	if signed.Verify() != nil {
		return nil, errors.New("the attested document's signature does not fit its content")
	}
	parsed = &document{signer: signed.GetOnlySigner(), enclosed: signed.Certificates}
	if json.Unmarshal(signed.Content, &parsed.statement) != nil || parsed.VMID == "" {
		return nil, errors.New("the attested document names no VM")
	}
	return parsed, nil
}

// signerDomain is the name, or the parent of the name, under which a cloud signs.
func signerDomain(cloud identity.Cloud) string {
	if manager, err := url.Parse(cloud.ResourceManager); err == nil {
		switch strings.ToLower(manager.Hostname()) {
		case "management.chinacloudapi.cn":
			return "metadata.azure.cn"
		case "management.usgovcloudapi.net":
			return "metadata.azure.us"
		}
	}
	return "metadata.azure.com"
}

// checkSigner trusts the issuers only as far as they lead to a root. Nil roots are the system's.
func (d *document) checkSigner(domain string, issuers []*x509.Certificate, roots *x509.CertPool, now time.Time) error {
	if !slices.ContainsFunc(d.signer.DNSNames, func(name string) bool { return strings.HasSuffix("."+strings.ToLower(name), "."+domain) }) {
		return refuse(http.StatusForbidden, "the attested document is not signed by %s", domain)
	}
	err := verifyChain(d.signer, slices.Concat(d.enclosed, issuers), roots, now)
	if _, gap := errors.AsType[x509.UnknownAuthorityError](err); gap {
		return refuse(statusNeedsIssuers, "the attested document's signer, issued by %.100q, does not lead to a root that the control plane trusts", d.signer.Issuer.CommonName)
	} else if err != nil {
		return refuse(http.StatusForbidden, "the attested document's signer is not valid: %.200v", err)
	}
	return nil
}

func verifyChain(signer *x509.Certificate, issuers []*x509.Certificate, roots *x509.CertPool, now time.Time) error {
	pool := x509.NewCertPool()
	for _, issuer := range issuers {
		pool.AddCert(issuer)
	}
	_, err := signer.Verify(x509.VerifyOptions{Roots: roots, Intermediates: pool, CurrentTime: now})
	return err
}

// check leaves most of freshness to the nonce, since Azure's documents last for hours.
func (s statement) check(subscription string, now time.Time) error {
	if !strings.EqualFold(s.Subscription, subscription) {
		return refuse(http.StatusForbidden, "the VM is in another subscription than the cluster")
	}
	created, errCreated := time.Parse(attestedTime, s.TimeStamp.CreatedOn)
	expires, errExpires := time.Parse(attestedTime, s.TimeStamp.ExpiresOn)
	if errCreated != nil || errExpires != nil || now.Before(created.Add(-clockSkew)) || now.After(expires.Add(clockSkew)) {
		return refuse(http.StatusForbidden, "the attested document is valid from %.30q to %.30q, and the control plane's clock says %s",
			s.TimeStamp.CreatedOn, s.TimeStamp.ExpiresOn, now.UTC().Format(attestedTime))
	}
	return nil
}
