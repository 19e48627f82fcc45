{{- $operator := list (dict "kind" "ServiceAccount" "name" "hostplane" "namespace" .Release.Namespace) | toJson -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostplane
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostplane
rules:
  - apiGroups: [hostplane.dev, core.gardener.cloud]
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  # What a control plane is made of. Each has a namespace of its own, so these cannot be named in advance.
  - apiGroups: [""]
    resources: [namespaces, secrets, configmaps, services, serviceaccounts]
    verbs: &keep [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: *keep
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: *keep
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: *keep
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: *keep
  - apiGroups: [gateway.networking.k8s.io]
    resources: [tlsroutes]
    verbs: *keep
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch, create, patch]
  # A patch makes a pod see new certificates at once, and an etcd member whose log shows lost data is replaced.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostplane
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostplane}
subjects: {{ $operator }}
---
# The Lease is in kube-system, where an operator that is run by hand looks for it too.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostplane-election
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hostplane-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostplane-election
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostplane-election}
subjects: {{ $operator }}
{{- if .Values.extensions.managementCluster }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostplane-extensions
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: {{ $operator }}
{{- end }}
