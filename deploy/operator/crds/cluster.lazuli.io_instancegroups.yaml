---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.22.0
  name: instancegroups.cluster.lazuli.io
spec:
  group: cluster.lazuli.io
  names:
    categories:
    - lazuli
    kind: InstanceGroup
    listKind: InstanceGroupList
    plural: instancegroups
    shortNames:
    - lzg
    singular: instancegroup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .spec.machines.size
      name: Size
      type: string
    - jsonPath: .spec.machines.min
      name: Min
      type: integer
    - jsonPath: .spec.machines.max
      name: Max
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: InstanceGroup is a group of machines, kept apart from its Cluster.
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
            description: InstanceGroupSpec is a group and the cluster that it belongs
              to.
            properties:
              cluster:
                description: The Cluster's name. Beside the Cluster in a file, it
                  may be left out.
                pattern: ^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$
                type: string
              hosts:
                description: Existing hosts, where Lazuli makes no machines.
                items:
                  description: Host is an existing machine.
                  properties:
                    address:
                      description: The IPv4 address at which the other hosts reach
                        it.
                      type: string
                    hostKey:
                      description: 'Its public SSH key, as in a .pub file, or the
                        key''s SHA256: fingerprint.'
                      type: string
                    name:
                      description: The Node's name. On Azure, the VM's computer name.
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
                    description: The architecture of that size and image. The default
                      is amd64.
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
                        description: The most to pay for an hour, in US dollars and
                          in quotes. The default is the regular price.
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
                          description: The part's file name.
                          type: string
                        type:
                          description: Its MIME type, such as text/cloud-config or
                            text/x-shellscript.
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
              role:
                description: ControlPlane, Worker, Etcd or Bastion.
                enum:
                - ControlPlane
                - Worker
                - Etcd
                - Bastion
                type: string
              rollingUpdate:
                description: How many of its workers are replaced at once, in place
                  of the cluster's bounds.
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
            - cluster
            - role
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.cluster
    served: true
    storage: true
    subresources: {}
