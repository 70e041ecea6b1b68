apiVersion: v2
name: lazuli-operator
description: Makes, changes and destroys Kubernetes clusters from Cluster objects
type: application
version: 0.1.0
appVersion: v0.0.0-dev
# InstanceGroups are listed by a selectable field.
kubeVersion: ">=1.31.0-0"
home: https://github.com/lazuli-k8s/lazuli
keywords: [azure, cluster, operator, kubeadm]
annotations:
  artifacthub.io/license: Apache-2.0
