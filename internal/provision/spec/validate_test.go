package spec

import (
	"strings"
	"testing"
)

const (
	subscription = "00000000-0000-0000-0000-000000000001"
	networkIDs   = "/subscriptions/" + subscription + "/resourceGroups/net/providers/Microsoft.Network/"
	sshKey       = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"
)

// based returns a function that reads a spec with a change laid over it. A change of group is to the second group.
func based(fields, control, workers string) func(change string) (*Cluster, error) {
	over := func(base, change string) string {
		return overlayKeys(&Source{Inline: "{" + base + "}"}, &Source{Inline: "{" + change + "}"}).Text()
	}
	return func(change string) (*Cluster, error) {
		groupChange, isGroup := strings.CutPrefix(change, "group ")
		if isGroup {
			change = ""
		} else {
			groupChange = ""
		}
		groups := "{name: control, role: ControlPlane, " + control + "}, " + over("name: workers, role: Worker, "+workers, groupChange)
		return parse(head + "spec: " + over("kubernetesVersion: 1.34.3, instanceGroups: ["+groups+"], "+fields, change))
	}
}

var (
	onHosts    = based("", "hosts: [{name: cp-1, address: 192.0.2.1}]", "hosts: [{name: w-1, address: 192.0.2.2}]")
	onOpenTofu = based("openTofu: {module: ./infra}", "", "")
	onAzure    = based("cloudProvider: {image: example.com/lazuli:v1}, azure: {subscriptionID: "+subscription+", location: West Europe, adminKey: {inline: "+sshKey+"}}",
		"machines: {size: Standard_D2s_v5}", "machines: {size: Standard_D2s_v5}")
)

// wantVerdicts wants each change to give the one problem beside it, or with "" none.
func wantVerdicts(t *testing.T, read func(string) (*Cluster, error), verdicts map[string]string) {
	t.Helper()
	for change, want := range verdicts {
		t.Run(change, func(t *testing.T) {
			_, err := read(change)
			wantProblems(t, err, strings.FieldsFunc(want, func(r rune) bool { return r == '|' })...)
		})
	}
}

func TestValidateTheCluster(t *testing.T) {
	wantVerdicts(t, onHosts, map[string]string{
		"kubernetesVersion: 1.31.0":                            "",
		"kubernetesVersion: 1.35.0-rc.1":                       "",
		"kubernetesVersion: 1.30.9":                            "is too old",
		"kubernetesVersion: latest":                            "is not a release",
		"kubernetesVersion: null":                              "kubernetesVersion: is missing",
		"instanceGroups: []":                                   "has no control plane",
		"api: {address: 'https://a.example'}":                  "api.address: ",
		"api: {address: 10.0.0.256}":                           "api.address: ",
		"api: {port: 2379}":                                    "belongs to another",
		"api: {additionalSANs: ['*.a.example', '::1']}":        "",
		"network: {podCIDR: 10.244.0.1/16}":                    "did you mean 10.244.0.0/16?",
		"network: {podCIDR: 'fd00::/48'}":                      "not an IPv4 range",
		"network: {podCIDR: 10.100.0.0/16}":                    "overlaps spec.network.podCIDR",
		"network: {podCIDR: 10.244.0.0/24}":                    "has room for 1 nodes",
		"network: {nodePrefixLength: 8}":                       "give 16 to 30",
		"network: {serviceCIDR: 11.0.0.0/8}":                   "give a /12 to /28",
		"network: {dnsDomain: 'a b'}":                          "dnsDomain: ",
		"network: {routes: Cloud}":                             "needs a cloudProvider",
		"network: {routes: Static, manifest: {file: a}}":       "routes: has no effect",
		"kubeProxy: {mode: none}":                              "Services unreachable",
		"dns: {disabled: true, imageTag: v1}":                  "has no effect",
		"cloudProvider: {image: 'r:5000/a'}":                   "no tag or digest|config: is missing",
		"etcd: {extraArgs: [{name: --a}]}":                     "leading dashes",
		"apiServer: {extraVolumes: [{path: /a/../b}]}":         `write "/b"`,
		"apiServer: {auditPolicy: {file: a, env: A}}":          "given in 2 ways",
		"apiServer: {auditPolicy: {inline: text}}":             "not a YAML or JSON object",
		"addons: [{name: a}]":                                  "manifest: is missing",
		"patches: [{patch: {file: a}}]":                        "target: is missing; give etcd,",
		"ignorePreflightErrors: [NumCPU, Port-6443]":           "",
		"ignorePreflightErrors: ['NumCPU,Mem']":                "one preflight check",
		"ignorePreflightErrors: [all, Mem]":                    "all beside other",
		"certificates: {validity: 90000h}":                     "longer than authorityValidity",
		"validation: {timeout: 0s, count: -1}":                 "timeout: is 0s|count: is -1",
		"rollingUpdate: {maxSurge: 1}":                         "has no effect without azure",
		"rollingUpdate: {bastionInterval: 1s}":                 "has no effect without azure",
		"rollingUpdate: {maxUnavailable: 0}":                   "could ever be replaced",
		"rollingUpdate: {maxUnavailable: 101%}":                "up to 100%",
		"ssh: {passphrase: {env: A}}":                          "without privateKey",
		"ssh: {sudoPassword: {env: $A}}":                       "with no $",
		"ssh: {bastions: [{address: me@jump}]}":                "no scheme, user or port",
		"proxy: {url: {inline: 'proxy:3128'}}":                 "not a proxy's URL",
		"assets: {mirror: 'https://u:p@a.example'}":            "has a user or password",
		"assets: {mirror: 'https://a.example', folder: a}":     "mirror: has no effect",
		"assets: {overrides: [{name: runc}]}":                  "has no effect",
		"assets: {overrides: [{name: runc, url: 'http://a'}]}": "sha256: is missing",
		"assets: {overrides: [{name: kubelet, version: v1}]}":  "follows kubernetesVersion",
		"images: {remap: [{from: a.io/, to: b.io}]}":           "last slash",
		"images: {archives: [{}]}":                             "one of file and url",
	})
}

func TestValidateNodeSettings(t *testing.T) {
	wantVerdicts(t, func(change string) (*Cluster, error) { return onHosts("node: {" + change + "}") }, map[string]string{
		`hooks: [{name: a, command: [sh, -c, "echo \"$(id)\"\n", ""]}]`:           "",
		`files: [{path: "/etc/it's $(a)", content: {}}]`:                          "",
		`files: [{path: "/etc/a\nb", content: {}}]`:                               "line break",
		"files: [{path: /a, content: {}}], directories: [{path: /a}]":             "given twice",
		"directories: [{path: a, mode: '999'}]":                                   "start it with a slash|octal mode",
		"hooks: [{name: a}]":                                                      "command: is missing",
		"hooks: [{name: a, disabled: true}]":                                      "has no effect",
		"hooks: [{name: a, command: [a], before: [kubelet]}]":                     "whole name",
		"packages: [jq, --force, '']":                                             "packages[2]: is empty|packages[1]: ",
		"tools: [docker]":                                                         "give crictl, nerdctl or kubectl",
		`sysctls: [{name: vm.swappiness, value: "1\na=2"}]`:                       "line break",
		"hostAliases: [{address: a, names: [b c]}]":                               "not an IP address|not one DNS name",
		"ntp: {managed: false, servers: [a.example]}":                             "has no effect",
		"kubelet: {acrLogin: true}":                                               "needs a cloudProvider",
		"containerd: {registries: [{name: a.io, username: u}]}":                   "give both",
		"containerd: {config: {inline: 'a = '}}":                                  "not valid TOML",
		"staticPods: [{name: a, manifest: {inline: 'kind: Job'}}]":                "is not a Pod",
		"volumes: [{path: /a, device: /dev/sdb}, {path: /b, device: /dev/sdb}]":   "device: ",
		"warmImages: ['a.io:5000/b/c:v1@sha256:" + strings.Repeat("0", 64) + "']": "",
	})
}

func TestValidateGroups(t *testing.T) {
	wantVerdicts(t, onHosts, map[string]string{
		"group hosts: []":                                                        "",
		"group role: Etcd, hosts: []":                                            "no machine with the role Etcd",
		"group role: Etcd, labels: {a: b}":                                       "labels: has no effect",
		"group role: Bastion":                                                    "needs azure",
		"group schedulable: true":                                                "has no effect with the role Worker",
		"group machines: {min: 2}":                                               "has no effect without azure",
		"group labels: {a.io/b: 'c d'}":                                          `labels["a.io/b"]: "c d" is not valid`,
		"group taints: [{key: a}]":                                               "effect: is missing",
		"group hosts: [{name: cp-1, address: 192.0.2.2}]":                        "name: \"cp-1\" is given twice",
		"group hosts: [{name: W, address: w.example}]":                           "name: |not an IPv4 address",
		"group hosts: [{name: w, address: 10.96.0.7}]":                           "overlaps spec.network.serviceCIDR",
		"group hosts: [{name: w, address: 192.0.2.2, sshAddress: 192.0.2.1}]":    `"192.0.2.1:22" is given twice`,
		"group hosts: [{name: w, address: 192.0.2.2, hostKey: abc}]":             "not a public SSH key",
		"group hosts: [{name: w, address: 192.0.2.2, hostKey: " + sshKey + "}]":  "",
		"group hosts: [{name: w, address: 192.0.2.2, port: 70000, user: -oFoo}]": "port: is 70000|user: ",
	})
	wantVerdicts(t, onOpenTofu, map[string]string{
		"group role: Bastion":                                 "",
		"group role: Bastion, node: {packages: [jq]}":         "nothing is installed",
		"group machines: {size: cx22, zones: [fsn1], min: 0}": "",
		"group hosts: [{name: w, address: 192.0.2.2}]":        "hosts: has no effect",
		"openTofu: {env: [{name: A-B, value: {env: A}}]}":     "not a variable's name",
	})
}

func TestValidateAzure(t *testing.T) {
	existing := "id: " + networkIDs + "virtualNetworks/v"
	wantVerdicts(t, onAzure, map[string]string{
		"ssh: {user: a}":                                              "ssh: has no effect",
		"openTofu: {module: a}":                                       "beside azure",
		"cloudProvider: null":                                         "azure needs it",
		"api: {port: 6444}":                                           "new machines join",
		"network: {routes: Static}":                                   "give Cloud",
		"assets: {folder: a}":                                         "folder: has no effect",
		"rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}":           "",
		"rollingUpdate: {maxSurge: 0%, maxUnavailable: 0}":            "could ever be replaced",
		"azure: {subscriptionID: prod, adminUser: root}":              "subscriptionID: |refuses the name root",
		"azure: {adminKey: {inline: 'BEGIN PRIVATE KEY'}}":            "is a private key",
		"azure: {apiAccess: [203.0.113.7]}":                           "write 203.0.113.7/32",
		"azure: {tags: {a/b: c, T: u, t: v}}":                         "not a tag's name|given twice",
		"azure: {dnsZone: " + networkIDs + "dnsZones/a.example}":      "such as api.a.example",
		"azure: {network: {cidrs: [10.0.0.0/9]}}":                     "overlaps spec.network.serviceCIDR",
		"azure: {network: {outbound: Existing}}":                      "no way out",
		"azure: {network: {subnets: [{name: a}]}}":                    "cidr: is missing",
		"azure: {network: {subnets: [{name: a, cidr: 10.1.0.0/24}]}}": "outside the network",
		"azure: {network: {subnets: [{name: a, cidr: 10.0.0.0/20}, {name: b, cidr: 10.0.1.0/24}]}}": "overlaps spec.azure.network.subnets[0]",
		"azure: {network: {" + existing + "}}":                                                      "subnets: is missing",
		"azure: {network: {" + existing + ", subnets: [{name: a}]}}":                                "",
		"group role: Etcd": "not offered with azure",
		"group role: Bastion, node: {tools: [crictl]}":           "runs no containers",
		"group role: ControlPlane, machines: {spot: {}, max: 3}": "max: has no effect|spot: ",
		"group machines: null":                                   "size: is missing",
		"group machines: {min: 3, max: 2}":                       "give 3 to 1000",
		"group machines: {max: 300}":                             "has room for 256 nodes",
		"group machines: {image: ubuntu, zones: [a]}":            "image: |zones[0]: ",
		"group machines: {subnet: node}":                         "did you mean nodes?",
		"group machines: {spot: {maxPrice: '0.00'}}":             "a price above 0",
		"group machines: {dataDisks: [{type: Premium}]}":         "sizeGiB: is 0|type: ",
		"group machines: {spot: {maxPrice: 0.05}, zones: [1], subnet: Nodes, rootDisk: {type: premium_lrs}}": "",
		"group machines: {userData: [{name: a, type: text/cloud-config, content: {env: A}}]}":                "is a secret",
	})
}

func TestDefaultsHoldTheSecondTime(t *testing.T) {
	for _, c := range []*Cluster{must(onHosts("")), must(onAzure("")), must(onOpenTofu(""))} {
		again := c.DeepCopy()
		again.Default()
		wantEqual(t, again, c)
	}
	azure := must(onAzure("")).Spec.Azure
	wantEqual(t, []string{azure.Location, azure.ResourceGroup, azure.Network.Subnets[0].CIDR}, []string{"westeurope", "demo", "10.0.0.0/20"})
}

func TestValidateChange(t *testing.T) {
	from := func(read func(string) (*Cluster, error), before string) func(string) (*Cluster, error) {
		return func(change string) (*Cluster, error) {
			return nil, must(read(change)).ValidateChange(must(read(before)))
		}
	}
	wantVerdicts(t, from(onHosts, ""), map[string]string{
		"kubernetesVersion: 1.34.4":                         "",
		"kubernetesVersion: 1.35.0, node: {packages: [jq]}": "",
		"network: {podCIDR: 10.245.0.0/16, dnsDomain: a}":   "podCIDR: cannot change|dnsDomain: cannot change",
		"network: {manifest: {file: a}}":                    "cannot be added",
		"group hosts: []":                                   "",
		"group name: renamed":                               "",
		"group role: Etcd":                                  "etcd cannot move|role: cannot change",
		"group hosts: [{name: w-1, address: 192.0.2.3}]":    "neither can change",
	})
	wantVerdicts(t, from(onHosts, "apiServer: {encryptionConfig: {file: a}}"), map[string]string{"": "cannot be removed"})
	wantVerdicts(t, from(onAzure, ""), map[string]string{
		"azure: {resourceGroup: DEMO}":   "",
		"azure: {location: northeurope}": "location: cannot change",
	})
}
