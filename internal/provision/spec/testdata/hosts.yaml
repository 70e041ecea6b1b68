apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata:
  name: demo
spec:
  kubernetesVersion: 1.34.3
  ssh:
    user: ops
    port: 2222
    stepTimeout: 10m
  node:
    updates: Off
    files:
      - path: /etc/motd
        mode: 0644
        content:
          inline: |
            Grüße from "demo" $(hostname)
  instanceGroups:
    - name: control
      role: ControlPlane
      schedulable: true
      labels:
        release: 1.30
      hosts:
        - name: cp-1
          address: 192.0.2.1
---
apiVersion: cluster.lazuli.io/v1alpha1
kind: InstanceGroup
metadata:
  name: workers
spec:
  role: Worker
  hosts:
    - name: w-1
      address: 192.0.2.2
