# A cluster on Linux hosts that you already have.
# Fill in the placeholders, then preview with: lazuli cluster apply -f FILE
# A line that starts with "#" and no space is an optional setting. docs/spec.md has every field.
apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata:
  name: "$NAME"
spec:
  kubernetesVersion: 1.34.3

  ssh:
    user: root # any other user needs sudo
    # Without a key, those of the agent and in ~/.ssh are tried.
    #privateKey: {file: ~/.ssh/id_ed25519}
    #sudoPassword: {env: SUDO_PASSWORD}
    #bastions: [{address: jump.example.com}]

  # A name or address that leads to all the control planes, if you have one.
  #api: {address: k8s.example.com}

  # These cannot change later, and must not overlap the machines' own network.
  network:
    podCIDR: 10.244.0.0/16
    serviceCIDR: 10.96.0.0/12

  instanceGroups:
    - name: control
      role: ControlPlane
      #schedulable: true # lets any pod run here
      # Three hosts keep etcd going while one is down.
      hosts:
        - name: control-1
          address: CHANGE-ME # the IPv4 address at which the other hosts reach it
          #sshAddress: control-1.example.com
    - name: workers
      role: Worker
      hosts:
        - name: worker-1
          address: CHANGE-ME
      #labels: {example.com/pool: general}
