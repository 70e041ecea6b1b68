package azsim

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/smallstep/pkcs7"

	"github.com/lazuli-k8s/lazuli/internal/azsim/state"
)

const (
	attestedPath = "metadata/attested/document"
	// issuerPath is where the signer's certificate says that its issuer's is. Azure keeps that on a public web server.
	issuerPath = "pki/intermediate.crt"

	attestationSigner   = "metadata.azure.com"
	attestationLifetime = 6 * time.Hour
	attestationTime     = "01/02/06 15:04:05 -0000"
)

var validNonce = regexp.MustCompile(`^[0-9]{1,10}$`)

// attester signs attested documents.
type attester struct {
	root, intermediate, signer *x509.Certificate
	key                        *rsa.PrivateKey
}

// lazyAttester spares the many simulators that attest nothing the making of RSA keys.
func lazyAttester(issuerURL string) func() *attester {
	return sync.OnceValue(func() *attester {
		authority := func(name string) *x509.Certificate {
			return &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, KeyUsage: x509.KeyUsageCertSign}
		}
		root, rootKey := certify(authority("azsim attestation root"), nil, nil)
		intermediate, intermediateKey := certify(authority("azsim attestation issuer"), root, rootKey)
		signer, key := certify(&x509.Certificate{
			Subject: pkix.Name{CommonName: attestationSigner}, DNSNames: []string{attestationSigner, Location + "." + attestationSigner},
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
			IssuingCertificateURL: []string{issuerURL},
		}, intermediate, intermediateKey)
		return &attester{root: root, intermediate: intermediate, signer: signer, key: key}
	})
}

// certify issues a certificate for a new key; without a parent, by that key.
func certify(template, parent *x509.Certificate, parentKey *rsa.PrivateKey) (*x509.Certificate, *rsa.PrivateKey) {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = time.Now().AddDate(0, 0, -1), time.Now().AddDate(1, 0, 0), true
	if parent == nil {
		parent, parentKey = template, key
	}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, parent, &key.PublicKey, parentKey)))), key
}

// must is for cryptography whose inputs are all the simulator's own.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("make the certificates of attested documents: %v", err))
	}
	return value
}

// AttestationRootPEM returns the root under which attested documents are signed. It is not CAPEM.
func (s *Server) AttestationRootPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.attester().root.Raw})
}

// AttestationIssuerURL is the plain HTTP address, named in the signer's certificate, of the intermediate in DER.
func (s *Server) AttestationIssuerURL() string { return s.metadataURL + "/" + issuerPath }

func (s *Server) attestationIssuer(x *exchange) reply {
	x.header.Set("Content-Type", "application/octet-stream")
	return reply{status: http.StatusOK, body: s.attester().intermediate.Raw}
}

// attestedDocument is called with mu held.
func (s *Server) attestedDocument(x *exchange, machine *state.Resource) reply {
	now, nonce := time.Now().UTC(), x.URL.Query().Get("nonce")
	if nonce == "" {
		nonce = now.Format("20060102-150405")
	} else if !validNonce.MatchString(nonce) {
		return metadataError(http.StatusBadRequest, "Bad request. The nonce must have at most 10 digits")
	}
	props := machine.Accepted.Doc.Props()
	signature, err := s.attester().sign(doc{
		"nonce": nonce, "vmId": props.Str("vmId"), "subscriptionId": machine.ID.Subscription, "licenseType": props.Str("licenseType"),
		"sku": props.Str("storageProfile", "imageReference", "sku"), "plan": doc{"name": "", "product": "", "publisher": ""},
		"timeStamp": doc{"createdOn": now.Format(attestationTime), "expiresOn": now.Add(attestationLifetime).Format(attestationTime)},
	}.JSON())
	if err != nil {
		return metadataError(http.StatusInternalServerError, "The document could not be signed: "+err.Error())
	}
	return ok(doc{"encoding": "pkcs7", "signature": base64.StdEncoding.EncodeToString(signature)})
}

// sign wraps content with the signer's certificate alone and, like Azure, with no signed attributes.
func (a *attester) sign(content []byte) ([]byte, error) {
	signed, err := pkcs7.NewSignedData(content)
	if err != nil {
		return nil, err
	}
	signed.SetDigestAlgorithm(pkcs7.OIDDigestAlgorithmSHA256)
	signed.SetEncryptionAlgorithm(pkcs7.OIDEncryptionAlgorithmRSA)
	if err := signed.SignWithoutAttr(a.signer, a.key, pkcs7.SignerInfoConfig{}); err != nil {
		return nil, err
	}
	return signed.Finish()
}
