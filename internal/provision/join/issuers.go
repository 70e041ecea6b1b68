package join

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// maxIssuers allows for an intermediate, a cross-signed root above it, and change.
	maxIssuers    = 4
	maxIssuerSize = 8 << 10
	issuerTimeout = 10 * time.Second
)

// fetchIssuers follows a signer's links upwards until it reaches a trusted root, since Azure encloses no intermediate.
// The signer must come from this machine's own metadata service: a stranger's would choose what we call.
// With an error, it returns those that it did get.
func fetchIssuers(ctx context.Context, client *http.Client, signer *x509.Certificate, roots *x509.CertPool) ([]*x509.Certificate, error) {
	var issuers []*x509.Certificate
	for last := signer; len(issuers) < maxIssuers && len(last.IssuingCertificateURL) > 0; {
		if bytes.Equal(last.RawIssuer, last.RawSubject) || verifyChain(signer, issuers, roots, time.Now()) == nil {
			break
		}
		var err error
		if last, err = fetchIssuer(ctx, client, last); err != nil {
			return issuers, err
		}
		issuers = append(issuers, last)
	}
	return issuers, nil
}

func fetchIssuer(ctx context.Context, client *http.Client, of *x509.Certificate) (*x509.Certificate, error) {
	var faults []error
	for _, address := range of.IssuingCertificateURL {
		issuer, err := fetchCertificate(ctx, client, address)
		if err == nil {
			err = of.CheckSignatureFrom(issuer)
		}
		if err == nil {
			return issuer, nil
		}
		faults = append(faults, fmt.Errorf("fetching Azure's intermediate certificate from %s: %w", address, err))
	}
	return nil, errors.Join(faults...)
}

func fetchCertificate(ctx context.Context, client *http.Client, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, issuerTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	der, err := io.ReadAll(io.LimitReader(response.Body, maxIssuerSize))
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
