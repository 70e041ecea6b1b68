---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: clusters.cluster.lazuli.io
spec:
  group: cluster.lazuli.io
  names:
    categories:
    - lazuli
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    shortNames:
    - lzc
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .spec.paused
      name: Paused
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.server
      name: Server
      priority: 1
      type: string
    - jsonPath: .status.lastJob.name
      name: Job
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Cluster is a Kubernetes cluster and the machines that it runs
          on.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ClusterSpec is what a cluster should be. With neither azure
              nor openTofu, its groups list their hosts.
            properties:
              addons:
                description: Manifests to keep applied, in this order.
                items:
                  description: Addon is a manifest to keep applied.
                  properties:
                    manifest:
                      description: Kubernetes objects, as YAML or JSON.
                      properties:
                        env:
                          description: An environment variable of lazuli. The operator
                            refuses it.
                          type: string
                        file:
                          description: A file where lazuli runs, relative to the spec.
                            The operator refuses it.
                          type: string
                        inline:
                          description: The text itself.
                          type: string
                        secretRef:
                          description: A key of a Secret in the Cluster's namespace.
                            On the command line, the file NAME/KEY under --secrets-dir.
                          properties:
                            key:
                              description: The key in its data.
                              type: string
                            name:
                              description: The Secret's name.
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        sensitive:
                          description: Keeps the text out of previews. It is implied
                            by env and secretRef.
                          type: boolean
                      type: object
                    name:
                      description: Marks its objects, so that those which leave the
                        manifest are deleted.
                      type: string
                  required:
                  - manifest
                  - name
                  type: object
                type: array
              api:
                description: Where the API server is found.
                properties:
                  additionalSANs:
                    description: More names and addresses for the API server's certificate.
                    items:
                      type: string
                    type: array
                  address:
                    description: A DNS name or IP address that leads to the control
                      planes, for kubeconfigs. Listed workers try it first if it is
                      an IP address, and then each control plane in turn.
                    type: string
                  port:
                    description: The port, on that address and on each control plane.
                      The default is 6443.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                type: object
              apiServer:
                description: Settings of kube-apiserver.
                properties:
                  auditPolicy:
                    description: An audit Policy. The log is /var/log/kubernetes/audit/audit.log.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  authenticationConfig:
                    description: An AuthenticationConfiguration, such as for OpenID
                      Connect.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  encryptionConfig:
                    description: An EncryptionConfiguration, for Secrets at rest.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  extraArgs:
                    description: Flags to add, or to replace kubeadm's.
                    items:
                      description: Arg is a flag of a Kubernetes program.
                      properties:
                        name:
                          description: The flag, without dashes.
                          type: string
                        value:
                          description: Its value.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  extraVolumes:
                    description: Files and folders of the host to mount, read-only
                      unless said otherwise.
                    items:
                      description: HostPath is a file or folder that a static pod
                        sees at the same path.
                      properties:
                        path:
                          description: The absolute path.
                          type: string
                        writable:
                          description: Lets the pod write there.
                          type: boolean
                      required:
                      - path
                      type: object
                    type: array
                type: object
              assets:
                description: Where programs come from.
                properties:
                  folder:
                    description: A folder where lazuli runs, relative to the spec.
                      With it, nothing is downloaded.
                    type: string
                  mirror:
                    description: The base URL of a mirror.
                    type: string
                  overrides:
                    description: Other versions, URLs or checksums.
                    items:
                      description: AssetOverride changes where one asset comes from.
                      properties:
                        architecture:
                          description: The architecture that url and sha256 are for.
                            The default is amd64.
                          enum:
                          - amd64
                          - arm64
                          type: string
                        name:
                          description: The asset. Lazuli's own two have no usual URL.
                          enum:
                          - kubelet
                          - kubeadm
                          - kubectl
                          - containerd
                          - runc
                          - cni-plugins
                          - crictl
                          - nerdctl
                          - acr-credential-provider
                          - lazuli
                          type: string
                        sha256:
                          description: The checksum, in place of the one that is published
                            beside the file.
                          type: string
                        url:
                          description: Another URL. It needs sha256.
                          type: string
                        version:
                          description: Another release. Kubernetes' own follow kubernetesVersion.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                type: object
              azure:
                description: Makes the machines, and all that they need, on Azure.
                properties:
                  adminKey:
                    description: That user's public SSH key.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  adminUser:
                    description: The administrator of each machine. The default is
                      azureuser.
                    type: string
                  apiAccess:
                    description: The ranges that may reach the API server.
                    items:
                      type: string
                    type: array
                  apiExposure:
                    description: Whether the API's load balancer is Public, the default,
                      or Private.
                    enum:
                    - Public
                    - Private
                    type: string
                  dnsZone:
                    description: The resource ID of a public or private DNS zone,
                      in which api.address gets a record.
                    type: string
                  location:
                    description: The region, such as westeurope.
                    type: string
                  login:
                    description: A cloud config whose cloud and login keys Lazuli
                      itself uses. Without one, it logs in as the environment or the
                      Azure CLI does.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  network:
                    description: The virtual network.
                    properties:
                      cidrs:
                        description: The ranges of a new one. The default is 10.0.0.0/16.
                        items:
                          type: string
                        type: array
                      id:
                        description: The resource ID of an existing virtual network.
                        type: string
                      outbound:
                        description: 'How machines reach the internet: by a NATGateway,
                          the default, or by what is Existing.'
                        enum:
                        - NATGateway
                        - Existing
                        type: string
                      securityGroupID:
                        description: The resource ID of an existing security group.
                        type: string
                      subnets:
                        description: The subnets. The default is one for all machines.
                        items:
                          description: Subnet is a subnet of the virtual network.
                          properties:
                            cidr:
                              description: The range of a new subnet. Without one,
                                it must exist.
                              type: string
                            name:
                              description: Its name in Azure.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                    type: object
                  nodePortAccess:
                    description: The ranges that may reach node ports.
                    items:
                      type: string
                    type: array
                  resourceGroup:
                    description: The resource group, which is made unless it exists.
                      The default is the cluster's name.
                    type: string
                  sshAccess:
                    description: The ranges that may reach SSH.
                    items:
                      type: string
                    type: array
                  subscriptionID:
                    description: The subscription's ID.
                    type: string
                  tags:
                    additionalProperties:
                      type: string
                    description: Tags of everything that is made.
                    type: object
                required:
                - adminKey
                - location
                - subscriptionID
                type: object
              certificates:
                description: How long certificates last.
                properties:
                  authorityValidity:
                    description: The life of a new cluster's authorities. The default
                      is 87600h.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                  validity:
                    description: The life of the control plane's and etcd's certificates.
                      The default is 8760h, a year.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                type: object
              cloudProvider:
                description: Installs Lazuli's controller and node manager. It is
                  needed with azure, and right for listed hosts that are Azure VMs.
                properties:
                  config:
                    description: The cloud config. With azure it is optional, and
                      its keys are laid over the generated one.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  image:
                    description: Lazuli's image, with a tag or digest.
                    type: string
                  metadataEndpoint:
                    description: The base URL of instance metadata on each machine.
                      The default is Azure's.
                    type: string
                  values:
                    description: Values for Lazuli's chart, laid over those that follow
                      from this spec.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                required:
                - image
                type: object
              controllerManager:
                description: Settings of kube-controller-manager.
                properties:
                  extraArgs:
                    description: Flags to add, or to replace kubeadm's.
                    items:
                      description: Arg is a flag of a Kubernetes program.
                      properties:
                        name:
                          description: The flag, without dashes.
                          type: string
                        value:
                          description: Its value.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  extraVolumes:
                    description: Files and folders of the host to mount, read-only
                      unless said otherwise.
                    items:
                      description: HostPath is a file or folder that a static pod
                        sees at the same path.
                      properties:
                        path:
                          description: The absolute path.
                          type: string
                        writable:
                          description: Lets the pod write there.
                          type: boolean
                      required:
                      - path
                      type: object
                    type: array
                type: object
              deletionPolicy:
                description: 'What deletion does: Destroy, the default, or Orphan,
                  which leaves the cluster running.'
                enum:
                - Destroy
                - Orphan
                type: string
              deletionProtection:
                description: Makes deletion wait until this is turned off.
                type: boolean
              dns:
                description: Settings of CoreDNS.
                properties:
                  disabled:
                    description: Leaves CoreDNS out, for an add-on that replaces it.
                    type: boolean
                  imageTag:
                    description: The tag of its image, in place of kubeadm's choice.
                    type: string
                type: object
              etcd:
                description: Settings of etcd. It runs on the Etcd groups, or if there
                  are none on the control planes.
                properties:
                  extraArgs:
                    description: Flags to add, or to replace kubeadm's.
                    items:
                      description: Arg is a flag of a Kubernetes program.
                      properties:
                        name:
                          description: The flag, without dashes.
                          type: string
                        value:
                          description: Its value.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  imageTag:
                    description: The tag of its image, in place of kubeadm's choice.
                    type: string
                type: object
              ignorePreflightErrors:
                description: Names of kubeadm's preflight checks to pass over, such
                  as NumCPU.
                items:
                  type: string
                type: array
              images:
                description: Where images come from.
                properties:
                  archives:
                    description: Archives to load on every machine, for those without
                      a registry.
                    items:
                      description: ImageArchive is a tar file of images.
                      properties:
                        file:
                          description: A file where lazuli runs, relative to the spec.
                          type: string
                        roles:
                          description: The roles that get it. The default is all.
                          items:
                            description: Role is what a group's machines do.
                            enum:
                            - ControlPlane
                            - Worker
                            - Etcd
                            - Bastion
                            type: string
                          type: array
                        sha256:
                          description: Its checksum.
                          type: string
                        url:
                          description: Its URL, in place of file. It needs sha256.
                          type: string
                      type: object
                    type: array
                  remap:
                    description: Changes to the names of the images that Lazuli installs.
                      The first that matches counts.
                    items:
                      description: Remap replaces the start of an image's name.
                      properties:
                        from:
                          description: A registry, or a path in one, such as registry.k8s.io.
                          type: string
                        to:
                          description: What takes its place.
                          type: string
                      required:
                      - from
                      - to
                      type: object
                    type: array
                type: object
              instanceGroups:
                description: The groups of machines. InstanceGroup objects add to
                  these.
                items:
                  description: Group is a named group of machines.
                  properties:
                    hosts:
                      description: Existing hosts, where Lazuli makes no machines.
                      items:
                        description: Host is an existing machine.
                        properties:
                          address:
                            description: The IPv4 address at which the other hosts
                              reach it.
                            type: string
                          hostKey:
                            description: 'Its public SSH key, as in a .pub file, or
                              the key''s SHA256: fingerprint.'
                            type: string
                          name:
                            description: The Node's name. On Azure, the VM's computer
                              name.
                            type: string
                          port:
                            description: The SSH port, in place of the cluster's.
                            format: int32
                            maximum: 65535
                            minimum: 1
                            type: integer
                          sshAddress:
                            description: The name or address for SSH, if that is another.
                            type: string
                          user:
                            description: The SSH user, in place of the cluster's.
                            type: string
                        required:
                        - address
                        - name
                        type: object
                      type: array
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels of its Nodes.
                      type: object
                    machines:
                      description: The machines to make, with azure or openTofu.
                      properties:
                        architecture:
                          description: The architecture of that size and image. The
                            default is amd64.
                          enum:
                          - amd64
                          - arm64
                          type: string
                        dataDisks:
                          description: More disks, at LUN 0 and up. node.volumes mounts
                            them.
                          items:
                            description: Disk is a machine's disk.
                            properties:
                              sizeGiB:
                                description: Its size in GiB.
                                format: int32
                                type: integer
                              type:
                                description: Its kind, such as Premium_LRS.
                                type: string
                            type: object
                          type: array
                        image:
                          description: 'The image: on Azure, publisher:offer:sku:version
                            or a resource ID. The default there is Ubuntu 24.04.'
                          type: string
                        max:
                          description: The most that an autoscaler may make. The default
                            is min.
                          format: int32
                          type: integer
                        min:
                          description: The fewest machines. The default is 1.
                          format: int32
                          type: integer
                        rootDisk:
                          description: The operating system's disk.
                          properties:
                            sizeGiB:
                              description: Its size in GiB.
                              format: int32
                              type: integer
                            type:
                              description: Its kind, such as Premium_LRS.
                              type: string
                          type: object
                        size:
                          description: The size, such as Standard_D4s_v5.
                          type: string
                        spot:
                          description: Makes them spot machines.
                          properties:
                            maxPrice:
                              description: The most to pay for an hour, in US dollars
                                and in quotes. The default is the regular price.
                              type: string
                          type: object
                        subnet:
                          description: The subnet. The default is the first.
                          type: string
                        tags:
                          additionalProperties:
                            type: string
                          description: Tags, beside the cluster's.
                          type: object
                        userData:
                          description: More parts for cloud-init.
                          items:
                            description: UserData is one part of a machine's cloud-init
                              data.
                            properties:
                              content:
                                description: What it holds. It is no place for a secret.
                                properties:
                                  env:
                                    description: An environment variable of lazuli.
                                      The operator refuses it.
                                    type: string
                                  file:
                                    description: A file where lazuli runs, relative
                                      to the spec. The operator refuses it.
                                    type: string
                                  inline:
                                    description: The text itself.
                                    type: string
                                  secretRef:
                                    description: A key of a Secret in the Cluster's
                                      namespace. On the command line, the file NAME/KEY
                                      under --secrets-dir.
                                    properties:
                                      key:
                                        description: The key in its data.
                                        type: string
                                      name:
                                        description: The Secret's name.
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                  sensitive:
                                    description: Keeps the text out of previews. It
                                      is implied by env and secretRef.
                                    type: boolean
                                type: object
                              name:
                                description: The part's file name.
                                type: string
                              type:
                                description: Its MIME type, such as text/cloud-config
                                  or text/x-shellscript.
                                type: string
                            required:
                            - content
                            - name
                            - type
                            type: object
                          type: array
                        zones:
                          description: The availability zones.
                          items:
                            type: string
                          type: array
                      type: object
                    name:
                      description: Unique in the cluster.
                      type: string
                    node:
                      description: Settings of its machines, laid over the cluster's.
                      properties:
                        containerd:
                          description: Settings of containerd.
                          properties:
                            config:
                              description: TOML to lay over the generated config.
                              properties:
                                env:
                                  description: An environment variable of lazuli.
                                    The operator refuses it.
                                  type: string
                                file:
                                  description: A file where lazuli runs, relative
                                    to the spec. The operator refuses it.
                                  type: string
                                inline:
                                  description: The text itself.
                                  type: string
                                secretRef:
                                  description: A key of a Secret in the Cluster's
                                    namespace. On the command line, the file NAME/KEY
                                    under --secrets-dir.
                                  properties:
                                    key:
                                      description: The key in its data.
                                      type: string
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                sensitive:
                                  description: Keeps the text out of previews. It
                                    is implied by env and secretRef.
                                  type: boolean
                              type: object
                            from:
                              description: 'Where containerd and runc come from: their
                                Release, the default, or the distribution''s Package.'
                              enum:
                              - Release
                              - Package
                              type: string
                            registries:
                              description: Mirrors and logins of registries.
                              items:
                                description: Registry is how containerd reaches one
                                  registry.
                                properties:
                                  ca:
                                    description: The authority of its certificate
                                      and theirs, in PEM.
                                    properties:
                                      env:
                                        description: An environment variable of lazuli.
                                          The operator refuses it.
                                        type: string
                                      file:
                                        description: A file where lazuli runs, relative
                                          to the spec. The operator refuses it.
                                        type: string
                                      inline:
                                        description: The text itself.
                                        type: string
                                      secretRef:
                                        description: A key of a Secret in the Cluster's
                                          namespace. On the command line, the file
                                          NAME/KEY under --secrets-dir.
                                        properties:
                                          key:
                                            description: The key in its data.
                                            type: string
                                          name:
                                            description: The Secret's name.
                                            type: string
                                        required:
                                        - key
                                        - name
                                        type: object
                                      sensitive:
                                        description: Keeps the text out of previews.
                                          It is implied by env and secretRef.
                                        type: boolean
                                    type: object
                                  mirrors:
                                    description: URLs to try first.
                                    items:
                                      type: string
                                    type: array
                                  name:
                                    description: The host in images' names, such as
                                      docker.io.
                                    type: string
                                  password:
                                    description: That user's password.
                                    properties:
                                      env:
                                        description: An environment variable of lazuli.
                                          The operator refuses it.
                                        type: string
                                      file:
                                        description: A file where lazuli runs, relative
                                          to the spec. The operator refuses it.
                                        type: string
                                      inline:
                                        description: The text itself.
                                        type: string
                                      secretRef:
                                        description: A key of a Secret in the Cluster's
                                          namespace. On the command line, the file
                                          NAME/KEY under --secrets-dir.
                                        properties:
                                          key:
                                            description: The key in its data.
                                            type: string
                                          name:
                                            description: The Secret's name.
                                            type: string
                                        required:
                                        - key
                                        - name
                                        type: object
                                      sensitive:
                                        description: Keeps the text out of previews.
                                          It is implied by env and secretRef.
                                        type: boolean
                                    type: object
                                  username:
                                    description: The user to log in as.
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                          type: object
                        directories:
                          description: Folders to make.
                          items:
                            description: Directory is a folder to make.
                            properties:
                              mode:
                                description: Octal, in quotes. The default is "0755".
                                type: string
                              path:
                                description: The absolute path.
                                type: string
                            required:
                            - path
                            type: object
                          type: array
                        files:
                          description: Files to write.
                          items:
                            description: File is a file to write.
                            properties:
                              content:
                                description: What it holds.
                                properties:
                                  env:
                                    description: An environment variable of lazuli.
                                      The operator refuses it.
                                    type: string
                                  file:
                                    description: A file where lazuli runs, relative
                                      to the spec. The operator refuses it.
                                    type: string
                                  inline:
                                    description: The text itself.
                                    type: string
                                  secretRef:
                                    description: A key of a Secret in the Cluster's
                                      namespace. On the command line, the file NAME/KEY
                                      under --secrets-dir.
                                    properties:
                                      key:
                                        description: The key in its data.
                                        type: string
                                      name:
                                        description: The Secret's name.
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                  sensitive:
                                    description: Keeps the text out of previews. It
                                      is implied by env and secretRef.
                                    type: boolean
                                type: object
                              mode:
                                description: Octal, in quotes. The default is "0644",
                                  or "0600" for a secret.
                                type: string
                              path:
                                description: The absolute path.
                                type: string
                              secret:
                                description: Keeps the content out of previews. It
                                  is implied by content from env or secretRef.
                                type: boolean
                            required:
                            - content
                            - path
                            type: object
                          type: array
                        firewall:
                          description: Settings of the host's firewall.
                          properties:
                            managed:
                              description: Lets the cluster's traffic, and the forwarding
                                of pods' packets, through the host's firewall. The
                                default is true.
                              type: boolean
                          type: object
                        hooks:
                          description: Commands that systemd runs at each boot, and
                            when they change.
                          items:
                            description: Hook is a command that systemd runs as a
                              one-shot unit.
                            properties:
                              before:
                                description: Units that wait for it, such as kubelet.service.
                                items:
                                  type: string
                                type: array
                              command:
                                description: The program and its arguments. No shell
                                  reads them.
                                items:
                                  type: string
                                type: array
                              disabled:
                                description: Takes the cluster's hook of this name
                                  away from a group.
                                type: boolean
                              env:
                                description: Its environment.
                                items:
                                  description: EnvVar is an environment variable.
                                  properties:
                                    name:
                                      description: Its name.
                                      type: string
                                    value:
                                      description: Its value.
                                      properties:
                                        env:
                                          description: An environment variable of
                                            lazuli. The operator refuses it.
                                          type: string
                                        file:
                                          description: A file where lazuli runs, relative
                                            to the spec. The operator refuses it.
                                          type: string
                                        inline:
                                          description: The text itself.
                                          type: string
                                        secretRef:
                                          description: A key of a Secret in the Cluster's
                                            namespace. On the command line, the file
                                            NAME/KEY under --secrets-dir.
                                          properties:
                                            key:
                                              description: The key in its data.
                                              type: string
                                            name:
                                              description: The Secret's name.
                                              type: string
                                          required:
                                          - key
                                          - name
                                          type: object
                                        sensitive:
                                          description: Keeps the text out of previews.
                                            It is implied by env and secretRef.
                                          type: boolean
                                      type: object
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              name:
                                description: Its unit is lazuli-hook-NAME.service.
                                type: string
                              requires:
                                description: Units that it needs and waits for.
                                items:
                                  type: string
                                type: array
                            required:
                            - name
                            type: object
                          type: array
                        hostAliases:
                          description: Lines for /etc/hosts.
                          items:
                            description: HostAlias is a line of /etc/hosts.
                            properties:
                              address:
                                description: The IP address.
                                type: string
                              names:
                                description: Its names.
                                items:
                                  type: string
                                type: array
                            required:
                            - address
                            - names
                            type: object
                          type: array
                        kernelModules:
                          description: Kernel modules, beside those that Kubernetes
                            needs.
                          items:
                            type: string
                          type: array
                        kubelet:
                          description: Settings of the kubelet.
                          properties:
                            acrLogin:
                              description: Installs the plugin that logs in to Azure
                                Container Registry. It needs a cloudProvider.
                              type: boolean
                            config:
                              description: Keys of a KubeletConfiguration. A group's
                                keys are laid over the cluster's.
                              properties:
                                env:
                                  description: An environment variable of lazuli.
                                    The operator refuses it.
                                  type: string
                                file:
                                  description: A file where lazuli runs, relative
                                    to the spec. The operator refuses it.
                                  type: string
                                inline:
                                  description: The text itself.
                                  type: string
                                secretRef:
                                  description: A key of a Secret in the Cluster's
                                    namespace. On the command line, the file NAME/KEY
                                    under --secrets-dir.
                                  properties:
                                    key:
                                      description: The key in its data.
                                      type: string
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                sensitive:
                                  description: Keeps the text out of previews. It
                                    is implied by env and secretRef.
                                  type: boolean
                              type: object
                            extraArgs:
                              description: Flags to add.
                              items:
                                description: Arg is a flag of a Kubernetes program.
                                properties:
                                  name:
                                    description: The flag, without dashes.
                                    type: string
                                  value:
                                    description: Its value.
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                          type: object
                        logrotate:
                          description: Rotates the logs under /var/log/kubernetes.
                            The default is true.
                          type: boolean
                        ntp:
                          description: Keeps the clock right.
                          properties:
                            managed:
                              description: Installs a time service unless one is there.
                                The default is true.
                              type: boolean
                            servers:
                              description: Time servers, in place of the distribution's.
                              items:
                                type: string
                              type: array
                          type: object
                        nvidia:
                          description: Gives containers NVIDIA GPUs.
                          properties:
                            driverPackage:
                              description: The driver's package, unless the image
                                has a driver.
                              type: string
                          type: object
                        packages:
                          description: More packages of the distribution.
                          items:
                            type: string
                          type: array
                        staticPods:
                          description: Pods that the kubelet runs without the API
                            server.
                          items:
                            description: StaticPod is a pod that the kubelet runs
                              from a file.
                            properties:
                              manifest:
                                description: A Pod, as YAML or JSON.
                                properties:
                                  env:
                                    description: An environment variable of lazuli.
                                      The operator refuses it.
                                    type: string
                                  file:
                                    description: A file where lazuli runs, relative
                                      to the spec. The operator refuses it.
                                    type: string
                                  inline:
                                    description: The text itself.
                                    type: string
                                  secretRef:
                                    description: A key of a Secret in the Cluster's
                                      namespace. On the command line, the file NAME/KEY
                                      under --secrets-dir.
                                    properties:
                                      key:
                                        description: The key in its data.
                                        type: string
                                      name:
                                        description: The Secret's name.
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                  sensitive:
                                    description: Keeps the text out of previews. It
                                      is implied by env and secretRef.
                                    type: boolean
                                type: object
                              name:
                                description: Its file is lazuli-NAME.yaml.
                                type: string
                            required:
                            - manifest
                            - name
                            type: object
                          type: array
                        sysctls:
                          description: Kernel settings, beside those that Kubernetes
                            needs.
                          items:
                            description: Sysctl is a kernel setting.
                            properties:
                              name:
                                description: Such as net.core.somaxconn.
                                type: string
                              value:
                                description: Its value.
                                type: string
                            required:
                            - name
                            - value
                            type: object
                          type: array
                        tools:
                          description: 'Programs for looking into a node: crictl and
                            nerdctl. Control planes always have kubectl.'
                          items:
                            description: Tool is an optional program.
                            enum:
                            - crictl
                            - nerdctl
                            - kubectl
                            type: string
                          type: array
                        updates:
                          description: 'The distribution''s automatic updates: Security,
                            Off, or Unmanaged, the default, which leaves them as they
                            are.'
                          enum:
                          - Unmanaged
                          - Security
                          - "Off"
                          type: string
                        volumes:
                          description: Block devices to mount. One that is blank is
                            formatted; one that holds anything never is.
                          items:
                            description: Volume is a block device and where it is
                              mounted.
                            properties:
                              device:
                                description: The device. On Azure, a data disk is
                                  /dev/disk/azure/scsi1/lunN.
                                type: string
                              filesystem:
                                description: 'For a blank device: ext4, the default,
                                  or xfs.'
                                enum:
                                - ext4
                                - xfs
                                type: string
                              options:
                                description: Mount options.
                                items:
                                  type: string
                                type: array
                              path:
                                description: The mount point.
                                type: string
                            required:
                            - device
                            - path
                            type: object
                          type: array
                        warmImages:
                          description: Images to pull before the kubelet starts.
                          items:
                            type: string
                          type: array
                      type: object
                    role:
                      description: ControlPlane, Worker, Etcd or Bastion.
                      enum:
                      - ControlPlane
                      - Worker
                      - Etcd
                      - Bastion
                      type: string
                    rollingUpdate:
                      description: How many of its workers are replaced at once, in
                        place of the cluster's bounds.
                      properties:
                        maxSurge:
                          anyOf:
                          - type: integer
                          - type: string
                          description: How many extra machines may be made, or a percentage.
                            The default is 1.
                          x-kubernetes-int-or-string: true
                        maxUnavailable:
                          anyOf:
                          - type: integer
                          - type: string
                          description: How many may be out of service, or a percentage.
                            The default is 0, or 1 where there is no surge.
                          x-kubernetes-int-or-string: true
                      type: object
                    schedulable:
                      description: Lets any pod run on these control planes.
                      type: boolean
                    taints:
                      description: Taints of its Nodes.
                      items:
                        description: Taint is a taint of a Node.
                        properties:
                          effect:
                            description: NoSchedule, PreferNoSchedule or NoExecute.
                            enum:
                            - NoSchedule
                            - PreferNoSchedule
                            - NoExecute
                            type: string
                          key:
                            description: Its key.
                            type: string
                          value:
                            description: Its value.
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      type: array
                  required:
                  - name
                  - role
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              kubeProxy:
                description: Settings of kube-proxy.
                properties:
                  config:
                    description: Keys of a KubeProxyConfiguration.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  mode:
                    description: iptables, the default, or nftables, or none for a
                      pod network that replaces kube-proxy.
                    enum:
                    - iptables
                    - nftables
                    - none
                    type: string
                type: object
              kubernetesVersion:
                description: The release to run, such as 1.34.3.
                pattern: ^[vV]?1\.[0-9]+\.[0-9]+([-+].+)?$
                type: string
              network:
                description: The networks of pods and Services.
                properties:
                  dnsDomain:
                    description: The suffix of names in the cluster. The default is
                      cluster.local.
                    type: string
                  manifest:
                    description: A pod network of your own. Without one, pods get
                      a CNI bridge and routes.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  nodePrefixLength:
                    description: The prefix length of each node's part of it. The
                      default is 24.
                    format: int32
                    type: integer
                  podCIDR:
                    description: The IPv4 range of all pods. The default is 10.244.0.0/16.
                    type: string
                  routes:
                    description: 'Who routes the bridge''s traffic between nodes:
                      Static routes on each host, or the Cloud''s route table. The
                      default is Cloud with a cloudProvider.'
                    enum:
                    - Static
                    - Cloud
                    type: string
                  serviceCIDR:
                    description: The IPv4 range of Services. The default is 10.96.0.0/12.
                    type: string
                type: object
              node:
                description: Settings of every machine. A group's own are laid over
                  them.
                properties:
                  containerd:
                    description: Settings of containerd.
                    properties:
                      config:
                        description: TOML to lay over the generated config.
                        properties:
                          env:
                            description: An environment variable of lazuli. The operator
                              refuses it.
                            type: string
                          file:
                            description: A file where lazuli runs, relative to the
                              spec. The operator refuses it.
                            type: string
                          inline:
                            description: The text itself.
                            type: string
                          secretRef:
                            description: A key of a Secret in the Cluster's namespace.
                              On the command line, the file NAME/KEY under --secrets-dir.
                            properties:
                              key:
                                description: The key in its data.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          sensitive:
                            description: Keeps the text out of previews. It is implied
                              by env and secretRef.
                            type: boolean
                        type: object
                      from:
                        description: 'Where containerd and runc come from: their Release,
                          the default, or the distribution''s Package.'
                        enum:
                        - Release
                        - Package
                        type: string
                      registries:
                        description: Mirrors and logins of registries.
                        items:
                          description: Registry is how containerd reaches one registry.
                          properties:
                            ca:
                              description: The authority of its certificate and theirs,
                                in PEM.
                              properties:
                                env:
                                  description: An environment variable of lazuli.
                                    The operator refuses it.
                                  type: string
                                file:
                                  description: A file where lazuli runs, relative
                                    to the spec. The operator refuses it.
                                  type: string
                                inline:
                                  description: The text itself.
                                  type: string
                                secretRef:
                                  description: A key of a Secret in the Cluster's
                                    namespace. On the command line, the file NAME/KEY
                                    under --secrets-dir.
                                  properties:
                                    key:
                                      description: The key in its data.
                                      type: string
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                sensitive:
                                  description: Keeps the text out of previews. It
                                    is implied by env and secretRef.
                                  type: boolean
                              type: object
                            mirrors:
                              description: URLs to try first.
                              items:
                                type: string
                              type: array
                            name:
                              description: The host in images' names, such as docker.io.
                              type: string
                            password:
                              description: That user's password.
                              properties:
                                env:
                                  description: An environment variable of lazuli.
                                    The operator refuses it.
                                  type: string
                                file:
                                  description: A file where lazuli runs, relative
                                    to the spec. The operator refuses it.
                                  type: string
                                inline:
                                  description: The text itself.
                                  type: string
                                secretRef:
                                  description: A key of a Secret in the Cluster's
                                    namespace. On the command line, the file NAME/KEY
                                    under --secrets-dir.
                                  properties:
                                    key:
                                      description: The key in its data.
                                      type: string
                                    name:
                                      description: The Secret's name.
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                sensitive:
                                  description: Keeps the text out of previews. It
                                    is implied by env and secretRef.
                                  type: boolean
                              type: object
                            username:
                              description: The user to log in as.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                    type: object
                  directories:
                    description: Folders to make.
                    items:
                      description: Directory is a folder to make.
                      properties:
                        mode:
                          description: Octal, in quotes. The default is "0755".
                          type: string
                        path:
                          description: The absolute path.
                          type: string
                      required:
                      - path
                      type: object
                    type: array
                  files:
                    description: Files to write.
                    items:
                      description: File is a file to write.
                      properties:
                        content:
                          description: What it holds.
                          properties:
                            env:
                              description: An environment variable of lazuli. The
                                operator refuses it.
                              type: string
                            file:
                              description: A file where lazuli runs, relative to the
                                spec. The operator refuses it.
                              type: string
                            inline:
                              description: The text itself.
                              type: string
                            secretRef:
                              description: A key of a Secret in the Cluster's namespace.
                                On the command line, the file NAME/KEY under --secrets-dir.
                              properties:
                                key:
                                  description: The key in its data.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            sensitive:
                              description: Keeps the text out of previews. It is implied
                                by env and secretRef.
                              type: boolean
                          type: object
                        mode:
                          description: Octal, in quotes. The default is "0644", or
                            "0600" for a secret.
                          type: string
                        path:
                          description: The absolute path.
                          type: string
                        secret:
                          description: Keeps the content out of previews. It is implied
                            by content from env or secretRef.
                          type: boolean
                      required:
                      - content
                      - path
                      type: object
                    type: array
                  firewall:
                    description: Settings of the host's firewall.
                    properties:
                      managed:
                        description: Lets the cluster's traffic, and the forwarding
                          of pods' packets, through the host's firewall. The default
                          is true.
                        type: boolean
                    type: object
                  hooks:
                    description: Commands that systemd runs at each boot, and when
                      they change.
                    items:
                      description: Hook is a command that systemd runs as a one-shot
                        unit.
                      properties:
                        before:
                          description: Units that wait for it, such as kubelet.service.
                          items:
                            type: string
                          type: array
                        command:
                          description: The program and its arguments. No shell reads
                            them.
                          items:
                            type: string
                          type: array
                        disabled:
                          description: Takes the cluster's hook of this name away
                            from a group.
                          type: boolean
                        env:
                          description: Its environment.
                          items:
                            description: EnvVar is an environment variable.
                            properties:
                              name:
                                description: Its name.
                                type: string
                              value:
                                description: Its value.
                                properties:
                                  env:
                                    description: An environment variable of lazuli.
                                      The operator refuses it.
                                    type: string
                                  file:
                                    description: A file where lazuli runs, relative
                                      to the spec. The operator refuses it.
                                    type: string
                                  inline:
                                    description: The text itself.
                                    type: string
                                  secretRef:
                                    description: A key of a Secret in the Cluster's
                                      namespace. On the command line, the file NAME/KEY
                                      under --secrets-dir.
                                    properties:
                                      key:
                                        description: The key in its data.
                                        type: string
                                      name:
                                        description: The Secret's name.
                                        type: string
                                    required:
                                    - key
                                    - name
                                    type: object
                                  sensitive:
                                    description: Keeps the text out of previews. It
                                      is implied by env and secretRef.
                                    type: boolean
                                type: object
                            required:
                            - name
                            - value
                            type: object
                          type: array
                        name:
                          description: Its unit is lazuli-hook-NAME.service.
                          type: string
                        requires:
                          description: Units that it needs and waits for.
                          items:
                            type: string
                          type: array
                      required:
                      - name
                      type: object
                    type: array
                  hostAliases:
                    description: Lines for /etc/hosts.
                    items:
                      description: HostAlias is a line of /etc/hosts.
                      properties:
                        address:
                          description: The IP address.
                          type: string
                        names:
                          description: Its names.
                          items:
                            type: string
                          type: array
                      required:
                      - address
                      - names
                      type: object
                    type: array
                  kernelModules:
                    description: Kernel modules, beside those that Kubernetes needs.
                    items:
                      type: string
                    type: array
                  kubelet:
                    description: Settings of the kubelet.
                    properties:
                      acrLogin:
                        description: Installs the plugin that logs in to Azure Container
                          Registry. It needs a cloudProvider.
                        type: boolean
                      config:
                        description: Keys of a KubeletConfiguration. A group's keys
                          are laid over the cluster's.
                        properties:
                          env:
                            description: An environment variable of lazuli. The operator
                              refuses it.
                            type: string
                          file:
                            description: A file where lazuli runs, relative to the
                              spec. The operator refuses it.
                            type: string
                          inline:
                            description: The text itself.
                            type: string
                          secretRef:
                            description: A key of a Secret in the Cluster's namespace.
                              On the command line, the file NAME/KEY under --secrets-dir.
                            properties:
                              key:
                                description: The key in its data.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          sensitive:
                            description: Keeps the text out of previews. It is implied
                              by env and secretRef.
                            type: boolean
                        type: object
                      extraArgs:
                        description: Flags to add.
                        items:
                          description: Arg is a flag of a Kubernetes program.
                          properties:
                            name:
                              description: The flag, without dashes.
                              type: string
                            value:
                              description: Its value.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                    type: object
                  logrotate:
                    description: Rotates the logs under /var/log/kubernetes. The default
                      is true.
                    type: boolean
                  ntp:
                    description: Keeps the clock right.
                    properties:
                      managed:
                        description: Installs a time service unless one is there.
                          The default is true.
                        type: boolean
                      servers:
                        description: Time servers, in place of the distribution's.
                        items:
                          type: string
                        type: array
                    type: object
                  nvidia:
                    description: Gives containers NVIDIA GPUs.
                    properties:
                      driverPackage:
                        description: The driver's package, unless the image has a
                          driver.
                        type: string
                    type: object
                  packages:
                    description: More packages of the distribution.
                    items:
                      type: string
                    type: array
                  staticPods:
                    description: Pods that the kubelet runs without the API server.
                    items:
                      description: StaticPod is a pod that the kubelet runs from a
                        file.
                      properties:
                        manifest:
                          description: A Pod, as YAML or JSON.
                          properties:
                            env:
                              description: An environment variable of lazuli. The
                                operator refuses it.
                              type: string
                            file:
                              description: A file where lazuli runs, relative to the
                                spec. The operator refuses it.
                              type: string
                            inline:
                              description: The text itself.
                              type: string
                            secretRef:
                              description: A key of a Secret in the Cluster's namespace.
                                On the command line, the file NAME/KEY under --secrets-dir.
                              properties:
                                key:
                                  description: The key in its data.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            sensitive:
                              description: Keeps the text out of previews. It is implied
                                by env and secretRef.
                              type: boolean
                          type: object
                        name:
                          description: Its file is lazuli-NAME.yaml.
                          type: string
                      required:
                      - manifest
                      - name
                      type: object
                    type: array
                  sysctls:
                    description: Kernel settings, beside those that Kubernetes needs.
                    items:
                      description: Sysctl is a kernel setting.
                      properties:
                        name:
                          description: Such as net.core.somaxconn.
                          type: string
                        value:
                          description: Its value.
                          type: string
                      required:
                      - name
                      - value
                      type: object
                    type: array
                  tools:
                    description: 'Programs for looking into a node: crictl and nerdctl.
                      Control planes always have kubectl.'
                    items:
                      description: Tool is an optional program.
                      enum:
                      - crictl
                      - nerdctl
                      - kubectl
                      type: string
                    type: array
                  updates:
                    description: 'The distribution''s automatic updates: Security,
                      Off, or Unmanaged, the default, which leaves them as they are.'
                    enum:
                    - Unmanaged
                    - Security
                    - "Off"
                    type: string
                  volumes:
                    description: Block devices to mount. One that is blank is formatted;
                      one that holds anything never is.
                    items:
                      description: Volume is a block device and where it is mounted.
                      properties:
                        device:
                          description: The device. On Azure, a data disk is /dev/disk/azure/scsi1/lunN.
                          type: string
                        filesystem:
                          description: 'For a blank device: ext4, the default, or
                            xfs.'
                          enum:
                          - ext4
                          - xfs
                          type: string
                        options:
                          description: Mount options.
                          items:
                            type: string
                          type: array
                        path:
                          description: The mount point.
                          type: string
                      required:
                      - device
                      - path
                      type: object
                    type: array
                  warmImages:
                    description: Images to pull before the kubelet starts.
                    items:
                      type: string
                    type: array
                type: object
              openTofu:
                description: Has an OpenTofu module make the machines.
                properties:
                  env:
                    description: The environment of tofu, such as a provider's login.
                    items:
                      description: EnvVar is an environment variable.
                      properties:
                        name:
                          description: Its name.
                          type: string
                        value:
                          description: Its value.
                          properties:
                            env:
                              description: An environment variable of lazuli. The
                                operator refuses it.
                              type: string
                            file:
                              description: A file where lazuli runs, relative to the
                                spec. The operator refuses it.
                              type: string
                            inline:
                              description: The text itself.
                              type: string
                            secretRef:
                              description: A key of a Secret in the Cluster's namespace.
                                On the command line, the file NAME/KEY under --secrets-dir.
                              properties:
                                key:
                                  description: The key in its data.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            sensitive:
                              description: Keeps the text out of previews. It is implied
                                by env and secretRef.
                              type: boolean
                          type: object
                      required:
                      - name
                      - value
                      type: object
                    type: array
                  module:
                    description: A folder, relative to the spec, or any module source
                      that OpenTofu can fetch.
                    type: string
                  secrets:
                    description: Variables that hold secrets.
                    items:
                      description: EnvVar is an environment variable.
                      properties:
                        name:
                          description: Its name.
                          type: string
                        value:
                          description: Its value.
                          properties:
                            env:
                              description: An environment variable of lazuli. The
                                operator refuses it.
                              type: string
                            file:
                              description: A file where lazuli runs, relative to the
                                spec. The operator refuses it.
                              type: string
                            inline:
                              description: The text itself.
                              type: string
                            secretRef:
                              description: A key of a Secret in the Cluster's namespace.
                                On the command line, the file NAME/KEY under --secrets-dir.
                              properties:
                                key:
                                  description: The key in its data.
                                  type: string
                                name:
                                  description: The Secret's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            sensitive:
                              description: Keeps the text out of previews. It is implied
                                by env and secretRef.
                              type: boolean
                          type: object
                      required:
                      - name
                      - value
                      type: object
                    type: array
                  values:
                    description: The module's own variables, as a YAML or JSON object.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                required:
                - module
                type: object
              patches:
                description: Changes to the static pods that kubeadm writes.
                items:
                  description: Patch is a strategic merge patch of a static pod.
                  properties:
                    patch:
                      description: The patch, as YAML or JSON.
                      properties:
                        env:
                          description: An environment variable of lazuli. The operator
                            refuses it.
                          type: string
                        file:
                          description: A file where lazuli runs, relative to the spec.
                            The operator refuses it.
                          type: string
                        inline:
                          description: The text itself.
                          type: string
                        secretRef:
                          description: A key of a Secret in the Cluster's namespace.
                            On the command line, the file NAME/KEY under --secrets-dir.
                          properties:
                            key:
                              description: The key in its data.
                              type: string
                            name:
                              description: The Secret's name.
                              type: string
                          required:
                          - key
                          - name
                          type: object
                        sensitive:
                          description: Keeps the text out of previews. It is implied
                            by env and secretRef.
                          type: boolean
                      type: object
                    target:
                      description: etcd, kube-apiserver, kube-controller-manager or
                        kube-scheduler.
                      enum:
                      - etcd
                      - kube-apiserver
                      - kube-controller-manager
                      - kube-scheduler
                      type: string
                  required:
                  - patch
                  - target
                  type: object
                type: array
              paused:
                description: Holds back every change to the cluster.
                type: boolean
              proxy:
                description: The HTTP proxy through which machines reach the outside.
                properties:
                  except:
                    description: Names, domains and ranges to reach directly, beside
                      the cluster's own.
                    items:
                      type: string
                    type: array
                  url:
                    description: Its URL, which may hold a password.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                required:
                - url
                type: object
              rollingUpdate:
                description: How machines are drained and replaced.
                properties:
                  bastionInterval:
                    description: The pause after each bastion. The default is 15s.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                  controlPlaneInterval:
                    description: The pause after each control plane. The default is
                      15s.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                  drainTimeout:
                    description: How long a node's pods may take to leave. The default
                      is 15m.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                  failOnDrainError:
                    description: Stops at a drain that fails. The default is true.
                    type: boolean
                  failOnValidate:
                    description: Stops at a validation that fails. The default is
                      true.
                    type: boolean
                  maxSurge:
                    anyOf:
                    - type: integer
                    - type: string
                    description: How many extra machines may be made, or a percentage.
                      The default is 1.
                    x-kubernetes-int-or-string: true
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: How many may be out of service, or a percentage.
                      The default is 0, or 1 where there is no surge.
                    x-kubernetes-int-or-string: true
                  postDrainDelay:
                    description: The pause after a drain, for connections to end.
                      The default is 5s.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                  workerInterval:
                    description: The pause after each worker, or each wave of them.
                      The default is 15s.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                type: object
              scheduler:
                description: Settings of kube-scheduler.
                properties:
                  config:
                    description: Keys of a KubeSchedulerConfiguration.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  extraArgs:
                    description: Flags to add, or to replace kubeadm's.
                    items:
                      description: Arg is a flag of a Kubernetes program.
                      properties:
                        name:
                          description: The flag, without dashes.
                          type: string
                        value:
                          description: Its value.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  extraVolumes:
                    description: Files and folders of the host to mount, read-only
                      unless said otherwise.
                    items:
                      description: HostPath is a file or folder that a static pod
                        sees at the same path.
                      properties:
                        path:
                          description: The absolute path.
                          type: string
                        writable:
                          description: Lets the pod write there.
                          type: boolean
                      required:
                      - path
                      type: object
                    type: array
                type: object
              ssh:
                description: How listed hosts, and those of a module, are reached.
                properties:
                  bastions:
                    description: Jump hosts, the nearest first.
                    items:
                      description: Bastion is a jump host.
                      properties:
                        address:
                          description: Its name or address.
                          type: string
                        hostKey:
                          description: 'Its public SSH key, or the key''s SHA256:
                            fingerprint.'
                          type: string
                        port:
                          description: The SSH port. The default is 22.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        user:
                          description: The SSH user, in place of the cluster's.
                          type: string
                      required:
                      - address
                      type: object
                    type: array
                  hostKeyPolicy:
                    description: 'What to do with a host whose key is not known: AcceptNew,
                      the default, records it, and Strict refuses. A changed key is
                      always refused.'
                    enum:
                    - AcceptNew
                    - Strict
                    type: string
                  knownHosts:
                    description: Host keys in the format of known_hosts.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  parallel:
                    description: How many hosts are worked on at once. The default
                      is 10.
                    format: int32
                    type: integer
                  passphrase:
                    description: That key's passphrase.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  port:
                    description: The port. The default is 22.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  privateKey:
                    description: A private key. Without one, the agent's keys and
                      those in ~/.ssh are tried.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  stepTimeout:
                    description: How long one step may take on one host. The default
                      is 15m.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                  sudoPassword:
                    description: The password that sudo asks for, if it does.
                    properties:
                      env:
                        description: An environment variable of lazuli. The operator
                          refuses it.
                        type: string
                      file:
                        description: A file where lazuli runs, relative to the spec.
                          The operator refuses it.
                        type: string
                      inline:
                        description: The text itself.
                        type: string
                      secretRef:
                        description: A key of a Secret in the Cluster's namespace.
                          On the command line, the file NAME/KEY under --secrets-dir.
                        properties:
                          key:
                            description: The key in its data.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                        required:
                        - key
                        - name
                        type: object
                      sensitive:
                        description: Keeps the text out of previews. It is implied
                          by env and secretRef.
                        type: boolean
                    type: object
                  user:
                    description: The user. Any but root needs sudo. The default is
                      root.
                    type: string
                type: object
              validation:
                description: How long to wait for a healthy cluster.
                properties:
                  count:
                    description: How many looks in a row must find it healthy. The
                      default is 2.
                    format: int32
                    type: integer
                  pollInterval:
                    description: The time between looks. The default is 2s.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                  timeout:
                    description: How long to wait. The default is 15m.
                    pattern: ^(0|([0-9.]+(ns|us|ms|s|m|h))+)$
                    type: string
                type: object
            required:
            - kubernetesVersion
            type: object
            x-kubernetes-validations:
            - message: give azure or openTofu, not both
              rule: '!has(self.azure) || !has(self.openTofu)'
          status:
            description: ClusterStatus is what the operator has found and done.
            properties:
              conditions:
                description: The checklist.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              inputs:
                description: A digest of the spec, its InstanceGroups and the Secrets
                  that they refer to.
                type: string
              inputsChanged:
                description: When that digest last changed.
                format: date-time
                type: string
              kubeconfigSecret:
                description: The Secret whose key "value" holds an administrator's
                  kubeconfig.
                type: string
              lastJob:
                description: The newest Job. It is remembered after the Job is gone.
                properties:
                  action:
                    description: Apply or Destroy.
                    type: string
                  applied:
                    description: Whether it has got past applying, to validating.
                    type: boolean
                  attempt:
                    description: Counts the Jobs in a row with that action and digest,
                      from 1.
                    format: int64
                    type: integer
                  failure:
                    description: Why it failed, if it did.
                    type: string
                  finished:
                    description: When it ended.
                    format: date-time
                    type: string
                  generation:
                    description: The Cluster's generation when it started.
                    format: int64
                    type: integer
                  inputs:
                    description: The digest of what it was given.
                    type: string
                  name:
                    description: The Job's name.
                    type: string
                  number:
                    description: Counts the cluster's Jobs, from 1.
                    format: int64
                    type: integer
                required:
                - action
                - attempt
                - generation
                - inputs
                - name
                - number
                type: object
              observedGeneration:
                description: The generation that this status is about.
                format: int64
                type: integer
              server:
                description: The API server's URL.
                type: string
              stateID:
                description: The ID in the cluster's state. Once it is set, no Job
                  runs without that state.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a cluster's name has up to 63 lower-case letters, digits and dashes
          rule: self.metadata.name.matches('^[a-z0-9-]{1,63}$')
    served: true
    storage: true
    subresources:
      status: {}
