# No image is published; docs/building.md says how to build one.
image:
  # Such as myregistry.azurecr.io/lazuli.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:0123...
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# The namespaces whose Clusters are served. They must exist: take one out before you delete it. Elsewhere
# the operator may only read a Cluster and write its status. With none it serves all, and may read
# every Secret of the management cluster.
namespaces: []

job:
  # The default is the operator's. For spec.openTofu, name one that also has tofu on its PATH.
  image: ""
  # How long a Job may take. The next goes on from where it stopped.
  timeout: 12h
  # How long a change must stand before its Job starts, so that objects applied together count together.
  settle: 5s
  # The wait after a failed Job. It doubles with each failure, six times at most.
  retryAfter: 30s
  pod:
    imagePullPolicy: IfNotPresent
    # Such as [{name: registry}]. They are looked for in each Cluster's namespace.
    imagePullSecrets: []
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 2Gi}
    # Such as HTTPS_PROXY. Put no credential here: every Cluster's Jobs would have it.
    env: []
    nodeSelector: {kubernetes.io/os: linux}
    tolerations: []
    priorityClassName: ""
    labels: {}
    annotations: {}

# How long a cluster's kubeconfig works. It is renewed half-way, and cannot be revoked.
kubeconfigValidity: 168h

webhook:
  # Where to post each change of a Cluster's conditions. It shows in the pod's arguments, so put no token in it.
  url: ""
  # A Secret in the release's namespace, whose key "key" signs the posts.
  secretName: ""

# One acts, and the others stand by.
replicas: 1
logVerbosity: 0
resources:
  requests: {cpu: 20m, memory: 96Mi}
  limits: {memory: 512Mi}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
env: []
