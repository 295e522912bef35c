{{- if .Values.backup.enabled }}
{{- $gateway := include "tenantry.gateway.values" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tenantry.gateway.metadata" . | nindent 2 }}
spec:
  replicas: {{ $gateway.replicaCount }}
  selector:
    matchLabels:
      {{- include "tenantry.gateway.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- merge (include "tenantry.gateway.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tenantry.gateway.name" . }}
      {{- include "tenantry.pod" . | nindent 6 }}
      {{- /* The shutdown delay, and two minutes for the requests under way. */}}
      terminationGracePeriodSeconds: 135
      {{- with .Values.affinity.nodeAffinity }}
      affinity:
        nodeAffinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "tenantry.gateway.selector" . | nindent 12 }}
      containers:
      - {{ include "tenantry.container" . | indent 8 | trim }}
        args:
        {{- include "tenantry.gateway.args" . | nindent 8 }}
        {{- with $gateway.extraEnv }}
        env:
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: https, containerPort: 8443}
        {{- if include "tenantry.gateway.plainHTTP" . }}
        - {name: http, containerPort: 8333}
        {{- end }}
        - {name: metrics, containerPort: 8080}
        - {name: probes, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          {{- toYaml $gateway.resources | nindent 10 }}
        volumeMounts:
        - {name: gateway-tls, mountPath: /etc/tenantry/tls, readOnly: true}
        {{- range $gateway.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      - name: gateway-tls
        secret:
          secretName: {{ include "tenantry.gateway.tlsSecret" . | quote }}
          items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
      {{- range $gateway.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tenantry.gateway.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenantry.gateway.selector" . | nindent 6 }}
{{- end }}
