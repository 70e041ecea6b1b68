# Names follow the cloud-provider-azure chart, so its values file works here.
# A flag whose value is "" is not passed, which leaves the program's default.

# One image holds every program. None is published; docs/building.md says how to build one.
image:
  # Such as myregistry.azurecr.io/lazuli. Once set, it wins over the image keys further down.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:0123...
  digest: ""
  # Names of Secrets in kube-system.
  pullSecrets: []

rbac:
  # Adds the rights that cloud-provider-azure's programs need, such as reading every Secret, to the
  # ClusterRoles, which have the same names as its own. "" adds them for a program whose image
  # comes from an imageName other than lazuli.
  allowCloudProviderAzure: ""

infra:
  # Names the load balancers. In a running cluster it must stay what it is.
  clusterName: kubernetes

cloudControllerManager:
  enabled: true
  # Each needs a node of its own. With one control-plane node, set 1.
  replicas: 2

  # The cloud config on the node. Its directory is mounted, read-only.
  # To read a Secret instead, set this to "" and name the Secret.
  cloudConfig: /etc/kubernetes/azure.json
  cloudConfigSecretName: ""
  cloudConfigSecretNamespace: ""
  cloudConfigKey: ""
  enableDynamicReloading: ""

  # The node's certificate authorities, trusted beside those in the image. "" mounts none.
  # On RHEL and Azure Linux, where this holds only links to elsewhere, use /etc/pki/ca-trust/extracted/pem.
  caCertDir: /etc/ssl/certs
  # Where the workload identity token is put, as the file azure-identity-token. "" puts none.
  federatedTokenPath: /var/run/secrets/azure/tokens

  allocateNodeCidrs: true
  # For dual-stack, one of each family with a comma between.
  clusterCIDR: 10.244.0.0/16
  configureCloudRoutes: true
  routeReconciliationPeriod: 10s
  # The node manager initialises nodes. Where none runs, set "*".
  controllers: "*,-cloud-node"
  logVerbosity: 2

  # With a class or a dry run, the release stands beside the one with the cluster's controller, so
  # install it under another name. Its objects have names of their own, it has no node manager, and
  # useServiceAccountCredentials and rbac.allowCloudProviderAzure do not apply.
  #
  # Serves only the Services with this spec.loadBalancerClass, such as lazuli.io/fast.
  loadBalancerClass: ""
  # Selects the nodes behind that class's load balancers, such as pool=fast. Keep them out of the
  # other controller's with the label node.kubernetes.io/exclude-from-external-load-balancers.
  loadBalancerNodeSelector: ""
  # Logs what the controller would change, from one replica whose role allows no change.
  dryRun: false
  # Takes the place of securePort in such a release, unless that is 0. The default is 10269 for a
  # class, 10270 for a dry run and 10271 for both. Give a second class another.
  sideBySidePort: ""

  # Serves the probes and /metrics. 0 turns them off.
  securePort: 10268
  bindAddress: ""
  certDir: ""
  contentionProfiling: ""
  http2MaxStreamsPerConnection: ""
  profiling: ""

  leaderElect: true
  leaderElectLeaseDuration: ""
  leaderElectRenewDeadline: ""
  leaderElectResourceLock: ""
  leaderElectRetryPeriod: ""

  controllerStartInterval: ""
  # Low values spread a burst of Services over many writes to Azure.
  kubeAPIBurst: ""
  kubeAPIQPS: ""
  kubeAPIContentType: ""
  # A file on the node. Its directory is mounted, read-only.
  kubeconfig: ""
  master: ""
  minResyncPeriod: ""
  nodeStatusUpdateFrequency: ""
  useServiceAccountCredentials: ""

  # The image is imageRepository/imageName:imageTag, unless image.repository is set.
  imageRepository: ""
  imageName: ""
  imageTag: ""
  imagePullPolicy: IfNotPresent

  # "" leaves one out.
  containerResourceManagement:
    requestsCPU: 100m
    requestsMem: 128Mi
    limitsCPU: ""
    limitsMem: 2Gi

  nodeSelector:
    node-role.kubernetes.io/control-plane: ""
  # A node stays uninitialised, unrouted and not ready until this controller has done its part.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: node-role.kubernetes.io/master, operator: Exists}
    - {key: node-role.kubernetes.io/etcd, operator: Exists}
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
    - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
  # Replaces the default, which keeps replicas apart.
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # Keys to lay over the container's security context.
  securityContext: {}
  # These follow the chart's flags, and so override them: ["--node-cidr-mask-size-ipv4=25"].
  extraArgs: []
  env: []
  extraVolumes: []
  extraVolumeMounts: []

cloudNodeManager:
  enabled: true
  enableLinux: true
  enableWindows: true

  # With false, nodes ask Resource Manager and need cloudConfig, a file on the node.
  useInstanceMetadata: ""
  cloudConfig: ""
  waitRoutes: ""
  # With true, a Node is marked before Azure evicts, deletes or reboots its VM. To take it out of
  # the load balancers then, set drainInterruptedNodes in the cloud config.
  watchScheduledEvents: ""
  rebootLeadTime: ""
  logVerbosity: 2
  # Serves the probes, on 127.0.0.1. 0 turns them off.
  securePort: 10263

  kubeAPIBurst: ""
  kubeAPIQPS: ""
  kubeAPIContentType: ""
  kubeconfig: ""
  master: ""
  minResyncPeriod: ""
  nodeStatusUpdateFrequency: ""

  # The files on Windows nodes, such as C:/k/azure.json and C:/k/config.
  # The defaults are cloudConfig and kubeconfig.
  cloudConfigWindows: ""
  kubeconfigWindows: ""

  # A sidecar that takes the PROXY protocol header off shared health probes, ahead of kube-proxy.
  enableHealthProbeProxy: false
  healthCheckPort: 10356
  targetPort: 10256
  # The default is the node manager's image. Not used if image.repository is set.
  healthProbeProxyImage: ""
  healthProbeProxyImageWindows: ""

  imageRepository: ""
  imageName: ""
  imageTag: ""
  imagePullPolicy: IfNotPresent

  containerResourceManagement:
    requestsCPU: 50m
    requestsMem: 50Mi
    limitsCPU: ""
    limitsMem: 512Mi
    requestsCPUWin: 50m
    requestsMemWin: 50Mi
    limitsCPUWin: ""
    limitsMemWin: 512Mi

  nodeSelector: {}
  # No other pod starts on a node before this one has run.
  tolerations:
    - operator: Exists
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  env: []
  # These three are for Linux.
  securityContext: {}
  extraVolumes: []
  extraVolumeMounts: []
