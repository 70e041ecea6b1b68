package join

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/pkg/metadata"
)

const (
	dialTimeout = 5 * time.Second
	// attestTries allows for a metadata service that answers from its cache.
	attestTries = 10
)

// ticket is a grant, and the private key of its certificate.
type ticket struct {
	Grant *grant `json:"grant"`
	Key   string `json:"key"`
}

// applicant asks the join service, for one key.
type applicant struct {
	address string
	key     *ecdsa.PrivateKey
	client  *http.Client
}

func newApplicant(boot Boot, from host.Host) (*applicant, error) {
	settings, err := trusting(boot.Authority, serverName(boot.Cluster))
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Only the key in it counts.
	blank := &x509.Certificate{}
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, key.Public(), key)
	if err != nil {
		return nil, err
	}
	settings.Certificates = []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}
	return &applicant{address: net.JoinHostPort(boot.JoinAddress, strconv.Itoa(Port)), key: key, client: &http.Client{
		Timeout: answerTimeout + readTimeout,
		Transport: &http.Transport{
			TLSClientConfig: settings, TLSHandshakeTimeout: readTimeout, DisableKeepAlives: true,
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				ctx, cancel := context.WithTimeout(ctx, dialTimeout)
				defer cancel()
				return from.DialContext(ctx, network, address)
			},
		},
	}}, nil
}

// trusting returns TLS settings that accept one name under the cluster's authority, and nothing else.
func trusting(authority, name string) (*tls.Config, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(authority)) {
		return nil, errors.New("--boot: authority is not a certificate in PEM")
	}
	return &tls.Config{RootCAs: roots, ServerName: name, MinVersion: tls.VersionTLS12}, nil
}

// apply proves to a control plane which VM this is.
func (m *machine) apply(ctx context.Context) (*ticket, error) {
	a, err := newApplicant(m.boot, m.host)
	if err != nil {
		return nil, err
	}
	asked, err := call[challenge](ctx, a, http.MethodGet, noncePath, nil)
	if err != nil {
		return nil, err
	}
	der, attested, err := attest(ctx, m.metadata, asked.Nonce)
	if err != nil {
		return nil, err
	}
	request := application{Group: m.boot.Group, Document: der}
	granted, err := a.submit(ctx, request)
	if hasStatus(err, statusNeedsIssuers) {
		// The control plane has another issuer than we do, or cannot reach it.
		issuers, fetchErr := fetchIssuers(ctx, outsideClient(m.boot.proxyFor, m.roots), attested.signer, x509.NewCertPool())
		for _, issuer := range issuers {
			request.Issuers = append(request.Issuers, issuer.Raw)
		}
		if granted, err = a.submit(ctx, request); err != nil {
			err = errors.Join(err, fetchErr)
		}
	}
	if err != nil {
		return nil, err
	}
	key, err := keyutil.MarshalPrivateKeyToPEM(a.key)
	return &ticket{Grant: granted, Key: string(key)}, err
}

func attest(ctx context.Context, service *metadata.Client, nonce string) ([]byte, *document, error) {
	for range attestTries {
		der, err := service.AttestedDocument(ctx, nonce)
		if err != nil {
			return nil, nil, err
		}
		if attested, err := parseDocument(der); err != nil || attested.Nonce == nonce {
			return der, attested, err
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		}
	}
	return nil, nil, errors.New("instance metadata keeps answering with an attested document from its cache; the next try asks again")
}

func (a *applicant) submit(ctx context.Context, request application) (*grant, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return call[grant](ctx, a, http.MethodPost, joinPath, body)
}

func call[T challenge | grant](ctx context.Context, a *applicant, method, path string, body []byte) (*T, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://"+a.address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := a.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no control plane of this cluster answers yet: %w", err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxBundleSize))
	if err != nil {
		return nil, fmt.Errorf("reading the answer of the join service at %s: %w", a.address, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, refuse(response.StatusCode, "the join service at %s says: %.500s", a.address, strings.TrimSpace(string(content)))
	}
	answer := new(T)
	if json.Unmarshal(content, answer) != nil { // The parser's error may quote a secret.
		return nil, fmt.Errorf("the answer of the join service at %s is not what this lazuli expects", a.address)
	}
	return answer, nil
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*refusalError](err)
	return ok && refusal.status == status
}
