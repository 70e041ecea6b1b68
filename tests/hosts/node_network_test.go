//go:build hosts && linux

package hosts

import (
	"archive/tar"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/lazuli-k8s/lazuli/internal/provision/host"
	"github.com/lazuli-k8s/lazuli/internal/provision/node"
	"github.com/lazuli-k8s/lazuli/internal/provision/spec"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
)

// oneImageRegistry serves the image of an archive under every name.
func oneImageRegistry(t *testing.T, archive string) http.Handler {
	t.Helper()
	file, err := os.Open(archive)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	blobs, described := map[string][]byte{}, map[string]map[string]any{}
	for members := tar.NewReader(file); ; {
		header, err := members.Next()
		if err != nil {
			break
		}
		content, _ := io.ReadAll(members)
		digest := "sha256:" + host.Digest(content)
		blobs[digest], described[header.Name] = content, map[string]any{"digest": digest, "size": len(content)}
	}
	const manifestType = "application/vnd.oci.image.manifest.v1+json"
	described["config.json"]["mediaType"] = "application/vnd.oci.image.config.v1+json"
	described["layer.tar"]["mediaType"] = "application/vnd.oci.image.layer.v1.tar"
	manifest, _ := json.Marshal(map[string]any{"schemaVersion": 2, "mediaType": manifestType, "config": described["config.json"], "layers": []any{described["layer.tar"]}})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content := manifest
		if _, digest, isBlob := strings.Cut(r.URL.Path, "/blobs/"); isBlob {
			content = blobs[digest]
		} else {
			w.Header().Set("Content-Type", manifestType)
		}
		w.Header().Set("Docker-Content-Digest", "sha256:"+host.Digest(content))
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		_, _ = w.Write(content)
	})
}

// serveInLab returns a server that hosts can reach. It is not started yet.
func serveInLab(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint(lab.Gateway, ":0"))
	if err != nil {
		t.Fatal(err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	t.Cleanup(server.Close)
	return server
}

// TestNodeRegistries starts no kubelet.
func TestNodeRegistries(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	r := newNodeRig(t, l, l.Boot("w1", lab.HostOptions{}))
	s, warm := &r.spec.Spec, node.Options{Warm: true}
	images := l.Images(lab.Kubernetes)
	registry := oneImageRegistry(t, images[slices.IndexFunc(images, func(path string) bool { return strings.HasSuffix(path, "/workload.tar") })])
	s.Images.Archives, s.Node.NTP.Managed, s.Node.Logrotate = nil, new(false), new(false)
	s.Assets.Mirror, s.Assets.Folder = "", l.Assets
	s.Assets.Overrides = append(s.Assets.Overrides, spec.AssetOverride{Name: spec.AssetCrictl, Version: r.Versions.Crictl})

	// The mirror's name exists nowhere, so only the proxy can answer for it.
	var proxied atomic.Int32
	proxy := serveInLab(t, func(w http.ResponseWriter, request *http.Request) {
		request.Header.Set("Authorization", request.Header.Get("Proxy-Authorization"))
		if _, password, _ := request.BasicAuth(); password != "a$b" || request.Host != "mirror.invalid" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		proxied.Add(1)
		registry.ServeHTTP(w, request)
	})
	proxy.Start()
	s.Proxy = &spec.Proxy{URL: spec.Source{Inline: "http://user:a$b@" + proxy.Listener.Addr().String()}, Except: []string{fmt.Sprint(lab.Gateway)}}
	s.Node.Containerd.Registries = []spec.Registry{{Name: "public.invalid", Mirrors: []string{"http://mirror.invalid"}}}
	s.Node.WarmImages = []string{"public.invalid/warm"}
	s.Images.Remap = []spec.Remap{{From: "registry.k8s.io", To: "public.invalid/k8s"}}
	r.do(node.Converge, warm)
	r.holds("ctr -n k8s.io images ls -q | grep -x public.invalid/warm:latest", "containerd config dump | grep 'sandbox_image.*public.invalid/k8s/pause'")
	before := proxied.Load()
	if again := r.do(node.Converge, warm); len(again) > 0 || proxied.Load() != before {
		t.Errorf("a second run changed %q, or pulled again", again)
	}

	private := serveInLab(t, func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != awkwardLine {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registry.ServeHTTP(w, request)
	})
	private.TLS = selfSigned(t, fmt.Sprint(lab.Gateway))
	private.StartTLS()
	name := private.Listener.Addr().String()
	s.Node.Containerd.Registries = append(s.Node.Containerd.Registries, spec.Registry{
		Name: name, Username: "user", Password: &spec.Source{Inline: awkwardLine},
		CA: &spec.Source{Inline: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: private.Certificate().Raw}))},
	})
	pull := func(tag string) {
		r.do(func(ctx context.Context, h host.Host, config node.Config, _ node.Facts, options node.Options) error {
			return node.Pull(ctx, h, config, []string{name + "/app:" + tag, "public.invalid/app:" + tag}, options)
		}, warm)
		r.holds(`[ "$(crictl images | grep -c '/app  *`+tag+`')" = 2 ]`, "! systemctl is-active kubelet")
	}
	r.do(node.Converge, warm)
	pull("package")

	t.Log("the same with containerd 2, and version 3 of its config")
	r.UseReleases(r.spec, r.Versions.Containerd2)
	s.Node.Containerd.Config = nil
	r.do(node.Converge, warm)
	r.holds("grep -x 'version = 3' /etc/containerd/config.toml", "crictl version | grep "+strings.TrimPrefix(r.Versions.Containerd2, "v"),
		"crictl info | grep pod-bridge.tmpl", "crictl info | grep -i 'SystemdCgroup.*true'", "! journalctl -u containerd | grep -i 'unknown key'")
	pull("release")

	t.Log("and back")
	s.Node.Containerd.From = spec.FromPackage
	r.do(node.Converge, warm)
	r.Must(r.machine.Reboot(t.Context()))
	r.await("crictl version | grep 'RuntimeVersion: *1'; [ ! -e /usr/local/bin/containerd ]")
	if again := r.do(node.Converge, warm); len(again) > 0 {
		t.Errorf("a second run changed %q", again)
	}
}

// TestNodeFirewall starts no kubelet. A network namespace on each host stands in for a pod.
func TestNodeFirewall(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	machines := l.BootAll("w1", "w2")
	var rigs []*nodeRig
	for i, h := range machines {
		r, other := newNodeRig(t, l, h), machines[1-i]
		s := &r.spec.Spec
		s.Images.Archives, s.Node.NTP.Managed, s.Node.Logrotate, s.Node.Packages = nil, new(false), new(false), []string{"busybox-static"}
		r.config.Peers = []node.Peer{{Name: other.Name, Address: other.Address, PodCIDR: fmt.Sprintf("10.244.%d.0/24", 1-i)}}
		r.sh(`apt-get -qq update; apt-get -qq -y install iptables >/dev/null
iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT; iptables -A INPUT -p tcp --dport 22 -j ACCEPT
iptables -A INPUT -j REJECT; iptables -P FORWARD DROP`)
		r.do(node.Converge, node.Options{Warm: true})
		r.sh(strings.ReplaceAll(`ip netns add pod; ip link add pod type veth peer name eth0 netns pod; ip address add 10.244.N.1/24 dev pod; ip link set pod up
ip -n pod address add 10.244.N.2/24 dev eth0; ip -n pod link set eth0 up; ip -n pod route add default via 10.244.N.1
mkdir -p /srv/www/cgi-bin; printf '#!/bin/sh\necho; echo $REMOTE_ADDR' >/srv/www/cgi-bin/who; chmod +x /srv/www/cgi-bin/who
systemd-run ip netns exec pod busybox httpd -f -p 0.0.0.0:80 -h /srv/www
for port in 80 30080; do systemd-run busybox httpd -f -p 0.0.0.0:$port -h /srv/www; done`, ".N.", fmt.Sprintf(".%d.", i)))
		rigs = append(rigs, r)
	}

	const fromPod = "ip netns exec pod curl -sf -m 3 "
	rigs[0].await(fromPod + "10.244.1.2/cgi-bin/who | grep -x 10.244.0.2")
	rigs[0].await(fromPod + machines[1].Address + "/cgi-bin/who | grep -x " + machines[0].Address)
	l.Eventually("a node port is open to all", func(ctx context.Context) error {
		_, err := lab.Get(ctx, "http://"+net.JoinHostPort(machines[1].Address, "30080")+"/cgi-bin/who")
		return err
	})
	if _, err := lab.Get(t.Context(), "http://"+machines[1].Address+"/cgi-bin/who"); err == nil {
		t.Error("port 80 is open to a machine outside the cluster")
	}

	rigs[1].spec.Spec.Node.Firewall.Managed = new(false)
	rigs[1].do(node.Converge, node.Options{Warm: true})
	rigs[0].holds("! "+fromPod+"10.244.1.2/cgi-bin/who", "! curl -sf -m 3 "+machines[1].Address+"/cgi-bin/who")
	rigs[1].remove()
	rigs[1].holds("iptables -C INPUT -j REJECT", "! iptables-save | grep LAZULI", "! systemctl is-active containerd")
}

func selfSigned(t *testing.T, address string) *tls.Config {
	t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(address, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}
}
