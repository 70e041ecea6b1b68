// Package join makes an Azure machine a node. Its custom data holds no secret: a control plane reads what it
// needs from a blob, as its managed identity, and any other machine proves to a control plane which VM it is.
package join

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/userfile"
)

// Port is where each control plane serves joins. The internal load balancer forwards it, with a TCP probe.
const Port = 6444

// Boot is what a machine knows when it first starts. It holds no secret, and nothing in it expires.
type Boot struct {
	Cluster string    `json:"cluster"`
	Group   string    `json:"group"`
	Role    spec.Role `json:"role"`
	// Fingerprint is the group's, when this was made.
	Fingerprint string `json:"fingerprint"`
	// MetadataEndpoint is empty for Azure's own.
	MetadataEndpoint string `json:"metadataEndpoint,omitempty"`
	// Proxy has no password. It is for lazuli's download and the bundle, unless ProxyExcept covers them.
	Proxy       string   `json:"proxy,omitempty"`
	ProxyExcept []string `json:"proxyExcept,omitempty"`

	Sources
}

// Sources is the part of a Boot that does not follow from the spec.
type Sources struct {
	// Authority is the certificate of the cluster's authority, in PEM.
	Authority string `json:"authority"`
	// LazuliURL and LazuliSHA256 are of the program for the group's architecture.
	LazuliURL    string `json:"lazuliURL"`
	LazuliSHA256 string `json:"lazuliSHA256"`
	// BundleURL is the blob's, without a signature, and ClientID the managed identity that may read it. Both are for control planes.
	BundleURL string `json:"bundleURL,omitempty"`
	ClientID  string `json:"clientID,omitempty"`
	// JoinAddress is the internal load balancer's IP address, for all others.
	JoinAddress string `json:"joinAddress,omitempty"`
}

// NewBoot returns a group's Boot, with only those of the sources that its role needs.
func NewBoot(c *spec.Cluster, group *spec.Group, sources Sources) (Boot, error) {
	boot := Boot{Cluster: c.Name, Group: group.Name, Role: group.Role, Fingerprint: Fingerprint(c, group), Sources: sources}
	if group.Role == spec.RoleControlPlane {
		boot.JoinAddress = ""
	} else {
		boot.BundleURL, boot.ClientID = "", ""
	}
	if c.Spec.CloudProvider != nil {
		boot.MetadataEndpoint = c.Spec.CloudProvider.MetadataEndpoint
	}
	if c.Spec.Proxy != nil {
		if err := boot.setProxy(c.Spec.Proxy); err != nil {
			return Boot{}, err
		}
	}
	return boot, boot.check()
}

// setProxy leaves out a proxy with a login, which a machine then learns with its settings.
func (b *Boot) setProxy(proxy *spec.Proxy) error {
	b.Proxy, b.ProxyExcept = strings.TrimSpace(proxy.URL.Inline), proxy.Except
	if !strings.Contains(b.Proxy, "@") {
		return nil
	}
	for _, address := range []string{b.LazuliURL, b.BundleURL} {
		target, err := url.Parse(address)
		if address == "" || err != nil {
			continue
		}
		if through, err := b.proxyFor(target); through != nil || err != nil {
			return fmt.Errorf("proxy.url holds a login, which custom data must not, so a new machine cannot use the proxy to reach %s; "+
				"let machines reach that host directly and add it to proxy.except, or use a proxy without a login", target.Hostname())
		}
	}
	b.Proxy, b.ProxyExcept = "", nil
	return nil
}

func (b Boot) proxyFor(target *url.URL) (*url.URL, error) {
	return (&httpproxy.Config{HTTPProxy: b.Proxy, HTTPSProxy: b.Proxy, NoProxy: strings.Join(b.ProxyExcept, ",")}).ProxyFunc()(target)
}

func (b Boot) check() error {
	var faults []error
	need := func(name, value string) {
		if value == "" {
			faults = append(faults, fmt.Errorf("%s is missing", name))
		}
	}
	need("cluster", b.Cluster)
	need("group", b.Group)
	need("authority", b.Authority)
	need("lazuliSHA256", b.LazuliSHA256)
	faults = append(faults, checkPublic("the URL of the asset lazuli", b.LazuliURL))
	switch b.Role {
	case spec.RoleControlPlane:
		need("clientID", b.ClientID)
		faults = append(faults, checkPublic("bundleURL", b.BundleURL))
	case spec.RoleWorker, spec.RoleBastion:
		need("joinAddress", b.JoinAddress)
	default:
		faults = append(faults, fmt.Errorf("role is %q, and must be ControlPlane, Worker or Bastion", b.Role))
	}
	if b.Proxy != "" {
		faults = append(faults, checkPublic("proxy.url", b.Proxy))
	}
	if strings.Contains(b.Authority, "PRIVATE KEY") {
		faults = append(faults, errors.New("authority holds a private key; give only the certificate"))
	}
	return errors.Join(faults...)
}

// checkPublic never repeats the URL, which may be a secret.
func checkPublic(name, address string) error {
	switch parsed, err := url.Parse(address); {
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return fmt.Errorf("%s must be an http or https URL", name)
	case parsed.User != nil || parsed.RawQuery != "":
		return fmt.Errorf("%s has a login or a query, such as a signature; custom data holds no secret and must work months from now, so use a URL with neither", name)
	}
	return nil
}

func readBoot(path string) (Boot, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return Boot{}, fmt.Errorf("--boot: %w", err)
	}
	var boot Boot
	if content, err = userfile.Text(content); err == nil {
		err = json.Unmarshal(content, &boot)
	}
	if err == nil {
		err = boot.check()
	}
	if err != nil {
		return Boot{}, fmt.Errorf("--boot: %s is not what a machine's custom data writes to %s: %w", path, bootFile, err)
	}
	return boot, nil
}
