# A cluster that Lazuli makes on Azure.
# Fill in the placeholders, then preview with: lazuli cluster apply -f FILE
# A line that starts with "#" and no space is an optional setting. docs/spec.md has every field.
apiVersion: cluster.lazuli.io/v1alpha1
kind: Cluster
metadata:
  name: "$NAME"
spec:
  kubernetesVersion: 1.34.3

  azure:
    subscriptionID: CHANGE-ME # az account show --query id
    location: CHANGE-ME # such as westeurope
    # The public SSH key of each machine's administrator.
    adminKey:
      file: ~/.ssh/id_ed25519.pub
    # Who may reach the API server. The machine where lazuli runs must.
    apiAccess:
      - CHANGE-ME # such as 203.0.113.7/32
    #apiExposure: Private
    #tags: {team: platform}

  cloudProvider:
    image: CHANGE-ME # Lazuli's image with its tag, where the machines can pull it

  assets:
    overrides:
      # Each machine downloads lazuli, built for Linux, when it first boots.
      - name: lazuli
        url: CHANGE-ME
        sha256: CHANGE-ME

  # These cannot change later, and must not overlap the machines' own network.
  network:
    podCIDR: 10.244.0.0/16
    serviceCIDR: 10.96.0.0/12

  instanceGroups:
    - name: control
      role: ControlPlane
      machines:
        size: Standard_D2s_v5
        min: 3 # three keep etcd going while one is down
        #zones: ["1", "2", "3"]
    - name: workers
      role: Worker
      machines:
        size: Standard_D4s_v5
        min: 2
        #max: 10 # for an autoscaler
        #spot: {}
        #rootDisk: {sizeGiB: 128, type: Premium_LRS}
      #labels: {example.com/pool: general}
