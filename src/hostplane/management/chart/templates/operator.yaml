{{- $flags := dict
  "image" (list .Values.image)
  "registry" (list .Values.registry)
  "etcd-version" (list .Values.etcdVersion)
  "allow-image" .Values.allowedImages
  "allow-flag" .Values.allowedFlags
  "reachable-cidr" .Values.reachableCIDRs
  "blocked-cidr" .Values.blockedCIDRs
-}}
{{- $claim := .Values.backups.existingClaim -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostplane
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: hostplane}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 2
  strategy:
    {{- if $claim }}
    # The old pod goes first, as the claim may attach to only one node.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: hostplane}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostplane
        hostplane.dev/fingerprint: {{ omit .Values "replicas" | toJson | sha256sum | trunc 32 | quote }}
    spec:
      {{- include "hostplane.pod" . | nindent 6 }}
      serviceAccountName: hostplane
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: hostplane}
      containers:
        - name: operator
          {{- include "hostplane.container" . | nindent 10 }}
          args:
            - operator
            - --health-address=  # every address, of both families
            - --health-port=8080
            {{- range $flag, $values := $flags }}
            {{- range compact (default list $values) }}
            - {{ printf "--%s=%s" $flag . | replace "$" "$$" | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- if $claim }}
            - {name: HOSTPLANE_BACKUPS, value: /var/lib/hostplane/backups}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 10
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            initialDelaySeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $claim }}
            - {name: backups, mountPath: /var/lib/hostplane/backups}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $claim }}
        - name: backups
          persistentVolumeClaim: {claimName: {{ quote $claim }}}
        {{- end }}
