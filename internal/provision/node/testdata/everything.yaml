apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  kubernetesVersion: 1.34.3
  instanceGroups:
    - {name: control, role: ControlPlane, hosts: [{name: cp1, address: 10.0.0.5}]}
  network: {routes: Static}
  cloudProvider:
    image: registry.example/lazuli:1
    config: {inline: '{"aadClientSecret": "hush"}'}
    metadataEndpoint: http://127.0.0.1:8080
  apiServer:
    extraArgs: [{name: service-node-port-range, value: 20000-22767}]
  proxy:
    url: {inline: "http://user:hush$1@proxy.example:3128"}
    except: [.example]
  images:
    remap: [{from: registry.k8s.io, to: registry.example/k8s}]
  assets:
    overrides:
      - {name: acr-credential-provider, url: "https://files.example/amd64", sha256: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
      - {name: acr-credential-provider, architecture: arm64, url: "https://files.example/arm64", sha256: bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb}
  node:
    kubelet:
      config: {inline: "maxPods: 50"}
      extraArgs: [{name: node-ip, value: 10.0.0.44}, {name: provider-id, value: 'a "b" %h $(id) \'}]
      acrLogin: true
    containerd:
      from: Package
      config: {inline: "[debug]\nlevel = 'warn'"}
      registries:
        - {name: docker.io, mirrors: ["https://z.example", "https://a.example/v2/hub"], username: user, password: {inline: "hush'\"\\"}}
    tools: [nerdctl, kubectl]
    packages: [jq]
    directories: [{path: /srv/data/cache, mode: "0700"}]
    files:
      - {path: /etc/token, content: {inline: hush}, secret: true}
      - {path: /usr/share/keyrings/own.asc, content: {inline: key}}
      - {path: /usr/local/bin/tune, content: {inline: "#!/bin/sh"}, mode: "0755"}
    hooks:
      - {name: last, command: [/usr/local/bin/tune], requires: [kubelet.service]}
      - name: awkward
        command: [echo, "it's \"x\" 100%h $HOME $(id) `id`\nsecond line\\", ";", ""]
        env: [{name: TOKEN, value: {inline: "hush \"x\" $(id) `id`\nsecond line\\"}}]
      - {name: second, command: ["true"], before: [containerd.service], requires: [lazuli-hook-first.service]}
      - {name: first, command: ["true"]}
    staticPods:
      - {name: web, manifest: {inline: "{apiVersion: v1, kind: Pod, metadata: {name: web}}"}}
    hostAliases: [{address: 192.0.2.7, names: [db.example, db]}]
    sysctls: [{name: vm.max_map_count, value: "262144"}]
    kernelModules: [ip_vs]
    ntp: {servers: [time.example]}
    updates: Security
    volumes:
      - {path: /srv/data/logs, device: /dev/sdd, filesystem: xfs}
      - {path: /srv/data, device: /dev/sdc, options: [noatime]}
    nvidia: {driverPackage: nvidia-open}
    warmImages: [registry.example/app:1]
