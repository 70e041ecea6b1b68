# Every value that starts with "secret-" must reach only the machines that its name says.
apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata:
  name: demo
spec:
  kubernetesVersion: 1.34.3
  azure:
    subscriptionID: 00000000-0000-0000-0000-000000000001
    location: eastus
    login:
      inline: '{"tenantId": "tenant", "aadClientId": "client", "aadClientSecret": "secret-operator"}'
    adminKey:
      inline: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f
  cloudProvider:
    image: registry.example.com/lazuli:v1
    metadataEndpoint: http://127.0.0.1:1
    config:
      inline: '{"aadClientSecret": "secret-control-cloud"}'
  addons:
    - name: login
      manifest:
        inline: '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"key": "secret-operator-addon"}}'
  apiServer:
    extraArgs:
      - {name: oidc-client-id, value: secret-control-flag}
  assets:
    overrides:
      - name: lazuli
        url: https://files.example.com/lazuli
        sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
  node:
    files:
      - {path: /etc/everyone, secret: true, content: {inline: secret-everyone}}
  instanceGroups:
    - name: control
      role: ControlPlane
      machines: {size: Standard_D2s_v5}
      labels: {tier: control}
      node:
        files:
          - {path: /etc/own, secret: true, content: {inline: secret-control-file}}
    - name: web
      role: Worker
      machines: {size: Standard_D2s_v5, min: 2, max: 250}
      labels: {node-role.kubernetes.io/web: "", node-restriction.kubernetes.io/tier: web}
      taints:
        - {key: web, effect: NoSchedule}
      node:
        files:
          - {path: /etc/own, secret: true, content: {inline: secret-web}}
        containerd:
          registries:
            - {name: registry.example.com, username: web, password: {inline: secret-web-registry}}
    - name: payments
      role: Worker
      machines: {size: Standard_D2s_v5}
      labels: {node-restriction.kubernetes.io/tier: payments}
      node:
        kubelet: {acrLogin: true}
        files:
          - {path: /etc/own, secret: true, content: {inline: secret-payments}}
    - name: jump
      role: Bastion
      machines: {size: Standard_D2s_v5}
