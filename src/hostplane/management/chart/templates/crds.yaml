{{- /* The CRDs come from the image, so they always match the operator, and they are no part of the release. */ -}}
{{- define "hostplane.hook" -}}
name: hostplane-crds
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  helm.sh/hook-weight: {{ quote . }}
{{- end }}
{{- if .Values.crds.install }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "hostplane.hook" 0 | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "hostplane.hook" 0 | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "hostplane.hook" 1 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostplane-crds}
subjects:
  - {kind: ServiceAccount, name: hostplane-crds, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "hostplane.hook" 2 | nindent 2 }}
  namespace: {{ .Release.Namespace }}
spec:
  backoffLimit: 2
  template:
    spec:
      {{- include "hostplane.pod" . | nindent 6 }}
      serviceAccountName: hostplane-crds
      restartPolicy: Never
      containers:
        - name: crds
          {{- include "hostplane.container" . | nindent 10 }}
          args: [operator, --apply-crds-and-exit]
{{- end }}
