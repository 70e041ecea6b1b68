package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"golang.org/x/net/http/httpproxy"

	"github.com/lazuli-k8s/lazuli/internal/arm"
	"github.com/lazuli-k8s/lazuli/internal/identity"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/pkg/provider/config"
	"github.com/lazuli-k8s/lazuli/pkg/retry"
)

const bundleTimeout = 30 * time.Second

type proxyFunc func(*url.URL) (*url.URL, error)

// proxyOf is for a machine that has its settings. Until then it has only Boot.proxyFor.
func proxyOf(c *spec.Cluster) proxyFunc {
	var settings httpproxy.Config
	if proxy := c.Spec.Proxy; proxy != nil {
		address := strings.TrimSpace(proxy.URL.Inline)
		settings = httpproxy.Config{HTTPProxy: address, HTTPSProxy: address, NoProxy: strings.Join(slices.Concat(proxy.Except, c.Spec.Azure.Network.CIDRs), ",")}
	}
	return settings.ProxyFunc()
}

// outsideClient reaches what is not the cluster's. Nil roots are the system's.
func outsideClient(proxy proxyFunc, roots *x509.CertPool) *http.Client {
	client := identity.NewTransport()
	if transport, ok := client.Transport.(*http.Transport); ok {
		transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxy(r.URL) }
		transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	return client
}

// sdkOptions leaves retries to our own policy, which heeds Azure's throttling.
func sdkOptions(client *http.Client) policy.ClientOptions {
	return policy.ClientOptions{
		Transport: client, Retry: policy.RetryOptions{MaxRetries: -1}, Telemetry: policy.TelemetryOptions{Disabled: true},
		PerCallPolicies: []policy.Policy{retry.NewPolicy(retry.Options{})},
	}
}

// bundleReader is a control plane's way to the bundle.
type bundleReader struct {
	boot  Boot
	login azcore.TokenCredential
	blob  *blob.Client
}

func newBundleReader(boot Boot, roots *x509.CertPool) (*bundleReader, error) {
	var settings config.Config
	settings.UseManagedIdentityExtension, settings.UserAssignedIdentityID, settings.InstanceMetadataEndpoint = true, boot.ClientID, boot.MetadataEndpoint
	login, err := identity.NewCredential(&settings, identity.Cloud{}, identity.Options{})
	if err != nil {
		return nil, err
	}
	options := sdkOptions(outsideClient(boot.proxyFor, roots))
	options.PerRetryPolicies = []policy.Policy{boundedDownload{}}
	client, err := blob.NewClient(boot.BundleURL, login, &blob.ClientOptions{ClientOptions: options})
	return &bundleReader{boot: boot, login: login, blob: client}, err
}

func (r *bundleReader) read(ctx context.Context) (*stored, error) {
	content, err := r.download(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading %s as the managed identity %s: %w; a new role can take ten minutes to count, and `lazuli cluster apply` restores the blob and the role",
			r.boot.BundleURL, r.boot.ClientID, err)
	}
	bundle, err := decodeBundle(content)
	if err != nil {
		return nil, err
	}
	if bundle.Cluster.Name != r.boot.Cluster || strings.TrimSpace(bundle.Authorities.Kubernetes.Cert) != strings.TrimSpace(r.boot.Authority) {
		return nil, fmt.Errorf("%s is the bundle of another cluster than the one that this machine was made for; delete the machine", r.boot.BundleURL)
	}
	return bundle, nil
}

func (r *bundleReader) download(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, bundleTimeout)
	defer cancel()
	response, err := r.blob.DownloadStream(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if arm.Value(response.ContentLength) > maxBundleSize {
		return nil, fmt.Errorf("it is larger than %d MiB", maxBundleSize>>20)
	}
	return io.ReadAll(response.Body)
}

// boundedDownload reads a body of a bundle's size at once, since retry.Policy ends each attempt's context.
type boundedDownload struct{}

func (boundedDownload) Do(request *policy.Request) (*http.Response, error) {
	response, err := request.Next()
	if err == nil && response.ContentLength <= maxBundleSize {
		_, err = runtime.Payload(response)
	}
	return response, err
}
