apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  kubernetesVersion: 1.34.3
  instanceGroups:
    - {name: control, role: ControlPlane, hosts: [{name: cp1, address: 10.0.0.5}]}
