apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata:
  name: shop
spec:
  kubernetesVersion: 1.34.3
  azure:
    subscriptionID: 00000000-0000-0000-0000-000000000001
    location: eastus
    adminKey:
      inline: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIIAVSOdTeJDcU+h46LbvjmCTwaLHFJSZP3Y1gW3YF3Kj test
    tags: {team: platform}
    apiAccess: [203.0.113.0/24, 203.0.113.7/32]
    sshAccess: [198.51.100.0/24]
    nodePortAccess: [192.0.2.0/24]
  network: {podCIDR: 100.64.0.0/10}
  cloudProvider:
    image: registry.invalid/lazuli:v1
  assets:
    overrides:
      - name: lazuli
        url: https://downloads.invalid/lazuli
        sha256: 1111111111111111111111111111111111111111111111111111111111111111
  validation: {timeout: 20s, pollInterval: 100ms}
  rollingUpdate: {postDrainDelay: 0s}
  instanceGroups:
    - name: control
      role: ControlPlane
      machines:
        size: Standard_D2s_v5
        min: 3
        zones: ["1", "2", "3"]
        dataDisks: [{sizeGiB: 16, type: Premium_LRS}]
    - name: workers
      role: Worker
      labels: {example.com/pool_name: general}
      taints: [{key: example.com/spot, value: "yes", effect: NoSchedule}]
      machines:
        size: Standard_D4s_v5
        min: 2
        max: 5
        zones: ["1", "2"]
        spot: {maxPrice: "0.05"}
        rootDisk: {sizeGiB: 64, type: Premium_LRS}
        tags: {pool: general}
        userData:
          - {name: hello, type: text/x-shellscript, content: {inline: "echo hello"}}
    - name: jump
      role: Bastion
      machines:
        size: Standard_D2s_v5
