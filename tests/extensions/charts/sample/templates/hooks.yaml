{{- range list "pre-install" "post-upgrade" "pre-delete" "test" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: sample-{{ . }}
  namespace: default
  annotations:
    helm.sh/hook: {{ . }}
    {{- if eq . "pre-delete" }}
    helm.sh/resource-policy: keep
    {{- end }}
{{- end }}
