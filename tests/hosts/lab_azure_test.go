//go:build hosts && linux

package hosts

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"github.com/lazuli-k8s/lazuli/internal/azsim"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab"
	"github.com/lazuli-k8s/lazuli/internal/testbed/lab/azurelab"
)

// serveName is custom data that answers with the host's name, and fails /health while /run/sick exists.
const serveName = `#!/bin/sh
cat >/run/serve.py <<END
import http.server, os, socket
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503 if self.path == "/health" and os.path.exists("/run/sick") else 200)
        self.end_headers()
        self.wfile.write((self.connection.getsockname()[0] if self.path == "/address" else socket.gethostname()).encode())
http.server.ThreadingHTTPServer(("", 8080), Handler).serve_forever()
END
systemd-run python3 /run/serve.py
`

const labBalancer = `location: eastus
sku: {name: Standard}
properties:
  frontendIPConfigurations: [{name: front, properties: %[2]s}]
  backendAddressPools: [{name: pool}]
  probes: [{name: health, properties: {protocol: Http, port: 8080, requestPath: /health, intervalInSeconds: 5}}]
  loadBalancingRules:
  - name: web
    properties:
      protocol: Tcp
      frontendPort: %[3]d
      backendPort: 8080
      enableFloatingIP: %[4]t
      frontendIPConfiguration: {id: %[1]s/frontendIPConfigurations/front}
      backendAddressPool: {id: %[1]s/backendAddressPools/pool}
      probe: {id: %[1]s/probes/health}
`

const labScaleSet = `location: eastus
sku: {name: Standard_D2s_v5, capacity: 2}
properties:
  orchestrationMode: Uniform
  overprovision: false
  upgradePolicy: {mode: Manual}
  virtualMachineProfile:
    osProfile:
      computerNamePrefix: web
      adminUsername: boss
      customData: %s
      linuxConfiguration: {ssh: {publicKeys: [{path: /home/boss/.ssh/authorized_keys, keyData: %q}]}}
    storageProfile:
      osDisk: {osType: Linux, createOption: FromImage}
      dataDisks: [{lun: 3, createOption: Empty, diskSizeGB: 4}]
    networkProfile:
      networkInterfaceConfigurations:
      - name: nic
        properties:
          primary: true
          enableIPForwarding: true
          ipConfigurations:
          - name: first
            properties: {primary: true, subnet: {id: %s}, loadBalancerBackendAddressPools: [{id: %s}, {id: %s}]}
`

func putYAML(l *lab.Lab, cloud *azurelab.Cloud, id, format string, args ...any) {
	body, err := yaml.YAMLToJSON(fmt.Appendf(nil, format, args...))
	l.Must(err)
	l.Must(cloud.Put(id, json.RawMessage(body)))
}

// answeredBy returns a check that twenty requests are answered by exactly those named.
func answeredBy(get func(context.Context) (string, error), names ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		seen := map[string]bool{}
		for range 20 {
			answer, err := get(ctx)
			if err != nil {
				return err
			}
			seen[answer] = true
		}
		if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, names) {
			return fmt.Errorf("%q answered", got)
		}
		return nil
	}
}

func fromTest(url string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) { return lab.Get(ctx, url) }
}

func fromHost(h *lab.Host, url string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) { return h.Run(ctx, "curl", "-fsS", "--max-time", "2", url) }
}

func unanswered(get func(context.Context) (string, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		if answer, err := get(ctx); err == nil {
			return fmt.Errorf("%q answered", answer)
		}
		return nil
	}
}

// startWebScaleSet puts two machines that run serveName behind an internal load balancer, and a public one with a floating address.
func startWebScaleSet(l *lab.Lab, cloud *azurelab.Cloud) (internal, public netip.Addr) {
	l.Must(cloud.AddCluster(azsim.Cluster{}))
	subnet, address := azsim.ID(azsim.Subnets, azsim.VirtualNetwork, azsim.NodeSubnet), azsim.ID(azsim.PublicIPs, "web")
	inner, outer := azsim.ID(azsim.LoadBalancers, "inner"), azsim.ID(azsim.LoadBalancers, "outer")
	putYAML(l, cloud, address, "{location: eastus, sku: {name: Standard}, properties: {publicIPAllocationMethod: Static}}")
	putYAML(l, cloud, inner, labBalancer, inner, "{subnet: {id: "+subnet+"}}", 80, false)
	putYAML(l, cloud, outer, labBalancer, outer, "{publicIPAddress: {id: "+address+"}}", 8080, true)

	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(serveName))
	l.Must(errors.Join(err, writer.Close()))
	putYAML(l, cloud, azsim.ID(azsim.ScaleSets, "web"), labScaleSet, base64.StdEncoding.EncodeToString(packed.Bytes()),
		bytes.TrimSpace(ssh.MarshalAuthorizedKey(l.PublicKey)), subnet, inner+"/backendAddressPools/pool", outer+"/backendAddressPools/pool")
	frontends := cloud.Forwarding().Frontends
	return frontends[0].Address, frontends[1].Address
}

func TestLabBacksAzure(t *testing.T) {
	fullSuite(t)
	l := newLab(t)
	if l == nil {
		return
	}
	cloud := azurelab.New(t, l, azsim.Options{})
	internal, public := startWebScaleSet(l, cloud)
	internalURL, publicURL := fmt.Sprintf("http://%s/", internal), fmt.Sprintf("http://%s/", netip.AddrPortFrom(public, 8080))
	a, b := cloud.Host("web000000"), cloud.Host("web000001")

	t.Log("Machines are what Azure says they are.")
	for _, h := range []*lab.Host{a, b} {
		wantPrinted(t, h, "cloud-init status --wait | tail -n 1; blockdev --getsize64 /dev/disk/azure/scsi1/lun3", "status: done\n4294967296")
		wantPrinted(t, h, "curl -fsS -H Metadata:true '"+cloud.MetadataURL()+"/metadata/instance/compute/osProfile/computerName?api-version=2021-10-01&format=text'", h.Name)
	}
	wantPrinted(t, a, "cat /home/boss/.ssh/authorized_keys", strings.TrimSpace(string(ssh.MarshalAuthorizedKey(l.PublicKey))))
	wantPrinted(t, a, "curl -sS -o /dev/null -w '%{http_code}' '"+cloud.URL()+azsim.ID(azsim.ScaleSets, "web")+"?api-version=2024-11-01'", "401")
	wantPrinted(t, a, "curl -fsS "+cloud.AttestationIssuerURL()+" | openssl x509 -inform DER | openssl verify -CAfile /etc/ssl/certs/ca-certificates.crt", "stdin: OK")

	t.Log("An internal load balancer follows its probe, and does not hairpin.")
	l.Eventually("both to answer", answeredBy(fromTest(internalURL), a.Name, b.Name))
	l.Must(b.WriteFile(t.Context(), "/run/sick", nil, 0o600))
	l.Eventually("the healthy one to answer", answeredBy(fromHost(b, internalURL), a.Name))
	l.Must(unanswered(fromHost(a, internalURL))(t.Context()))
	l.Run(b, "rm", "/run/sick")

	t.Log("A floating address arrives as it is, once the security group admits it.")
	for _, h := range []*lab.Host{a, b} {
		l.Run(h, "ip", "address", "add", public.String()+"/32", "dev", "lo")
	}
	l.Must(unanswered(fromTest(publicURL))(t.Context()))
	putYAML(l, cloud, azsim.ID(azsim.SecurityRules, azsim.SecurityGroup, "web"), `properties: {priority: 500, direction: Inbound, access: Allow,
  protocol: Tcp, sourceAddressPrefix: Internet, sourcePortRange: "*", destinationAddressPrefix: %s, destinationPortRange: "8080"}`, public)
	l.Eventually("the floating address", answeredBy(fromTest(publicURL+"address"), public.String()))
	l.Eventually("both to answer", answeredBy(fromTest(publicURL), a.Name, b.Name))

	t.Log("A route carries packets while it exists.")
	l.Run(b, "ip", "address", "add", "10.244.1.7/32", "dev", "lo")
	pod, route := fromHost(a, "http://10.244.1.7:8080/"), azsim.ID(azsim.Routes, azsim.RouteTable, "pods")
	l.Must(unanswered(pod)(t.Context()))
	putYAML(l, cloud, route, "properties: {addressPrefix: 10.244.1.0/24, nextHopType: VirtualAppliance, nextHopIpAddress: %s}", b.Address)
	l.Eventually("the route", answeredBy(pod, b.Name))
	l.Must(cloud.Delete(route))
	l.Eventually("the route to go", unanswered(pod))

	t.Log("Hosts stop, start and go with their machines.")
	l.Must(cloud.SetPowerState(a.Name, "stopped"))
	l.Must(cloud.DeleteNode(b.Name))
	l.Eventually("the hosts to follow", func(context.Context) error {
		if a.Running() || b.Running() || l.Host(b.Name) != nil {
			return errors.New("they have not")
		}
		return nil
	})
	l.Must(cloud.SetPowerState(a.Name, "running"))
	wantPrinted(t, cloud.Host(a.Name), "ls /home; [ ! -e /run/serve.py ]", "boss\nlab")
}
