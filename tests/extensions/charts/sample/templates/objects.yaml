apiVersion: v1
kind: ConfigMap
metadata:
  name: facts
data:
  greeting: {{ .Values.greeting }}
  widgets: {{ .Capabilities.APIVersions.Has "sample.test/v1/Widget" | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Major | quote }}
---
apiVersion: sample.test/v1
kind: Widget
metadata:
  name: own
