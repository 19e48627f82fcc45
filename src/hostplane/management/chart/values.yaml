# hostplane's image. None is published: see Containerfile.
image: ""
# Names of Secrets in the release's namespace.
imagePullSecrets: []
# One leads, and the others stand by.
replicas: 1

# Where upstream's images come from, and which etcd to run. Empty means the operator's default.
registry: ""
etcdVersion: ""
# Shell patterns of the images that specs may name.
allowedImages: []
# Flags that name a file or an address and that specs may set, each as COMPONENT/FLAG.
allowedFlags: []
# Private ranges that control planes may connect to, and public ones that they may not.
reachableCIDRs: []
blockedCIDRs: []
# More arguments of `hostplane operator`.
extraArgs: []

crds:
  # Run a Job that applies the image's CRDs before each install and upgrade. Nothing ever deletes them.
  install: true

extensions:
  # Bind the operator to cluster-admin, so that it can install extensions into this cluster.
  managementCluster: false

backups:
  # A PersistentVolumeClaim in the release's namespace, on which the operator keeps backups.
  existingClaim: ""

resources:
  requests: {cpu: 50m, memory: 96Mi}
nodeSelector: {}
tolerations: []
priorityClassName: ""
