# A cluster on machines that an OpenTofu module makes.
# Fill in the placeholders, then preview with: lazuli cluster apply -f FILE
# A line that starts with "#" and no space is an optional setting. docs/spec.md has every field.
apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata:
  name: "$NAME"
spec:
  kubernetesVersion: 1.34.3

  openTofu:
    module: CHANGE-ME # a folder beside this file, or any source that OpenTofu can fetch
    # The module's own variables.
    #values: {file: values.yaml}
    #secrets: [{name: api_token, value: {env: API_TOKEN}}]

  # How the module's machines are reached.
  ssh:
    user: root # any other user needs sudo
    #privateKey: {file: ~/.ssh/id_ed25519}

  # These cannot change later, and must not overlap the machines' own network.
  network:
    podCIDR: 10.244.0.0/16
    serviceCIDR: 10.96.0.0/12

  # The module is told of these groups, and outputs their hosts.
  instanceGroups:
    - name: control
      role: ControlPlane
      machines:
        min: 3 # three keep etcd going while one is down
        #size: medium
    - name: workers
      role: Worker
      machines:
        min: 2
        #size: large
      #labels: {example.com/pool: general}
