{{- if include "tenantry.parts" . }}
{{- $secret := .Values.meter.seaweedfsMetricsSecret }}
{{- $mountsSecret := and .Values.meter.enabled (or $secret.tokenKey $secret.caKey) }}
{{- $prometheus := .Values.alerts.prometheusSecret }}
{{- $mountsPrometheus := and .Values.alerts.enabled (or $prometheus.tokenKey $prometheus.caKey) }}
{{- $apiSecret := and .Values.api.enabled .Values.api.tlsSecretName }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tenantry.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels:
      {{- include "tenantry.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    {{- /* The volume has one user at a time. `Recreate` would say so too, but an upgrade cannot always switch to it. */}}
    rollingUpdate: {{ ternary "{maxSurge: 0, maxUnavailable: 1}" "{maxSurge: 1, maxUnavailable: 0}" .Values.ledger.volume.enabled }}
  template:
    metadata:
      labels:
        {{- merge (include "tenantry.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "tenantry.name" . }}
      {{- include "tenantry.pod" . | nindent 6 }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "tenantry.selector" . | nindent 18 }}
        {{- end }}
      containers:
      - {{ include "tenantry.container" . | indent 8 | trim }}
        args:
        {{- include "tenantry.args" . | nindent 8 }}
        {{- with include "tenantry.env" . | trim }}
        env:
        {{- nindent 8 . }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: probes, containerPort: 8081}
        {{- if .Values.api.enabled }}
        - {name: api, containerPort: 8443}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: probes}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: probes}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $mountsSecret }}
        - {name: seaweedfs-metrics, mountPath: /etc/tenantry/seaweedfs-metrics, readOnly: true}
        {{- end }}
        {{- if $mountsPrometheus }}
        - {name: prometheus, mountPath: /etc/tenantry/prometheus, readOnly: true}
        {{- end }}
        {{- if .Values.ledger.volume.enabled }}
        - {name: ledger, mountPath: /var/lib/tenantry}
        {{- end }}
        {{- if .Values.ledger.prices }}
        - {name: prices, mountPath: /etc/tenantry/prices, readOnly: true}
        {{- end }}
        {{- if $apiSecret }}
        - {name: api, mountPath: /etc/tenantry/api, readOnly: true}
        {{- end }}
        {{- range .Values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      {{- /* SQLite sorts there. */}}
      - {name: tmp, emptyDir: {}}
      {{- if $mountsSecret }}
      - name: seaweedfs-metrics
        secret: {secretName: {{ quote $secret.name }}}
      {{- end }}
      {{- if $mountsPrometheus }}
      - name: prometheus
        secret: {secretName: {{ quote $prometheus.name }}}
      {{- end }}
      {{- if .Values.ledger.volume.enabled }}
      - name: ledger
        persistentVolumeClaim:
          claimName: {{ .Values.ledger.volume.existingClaim | default (printf "%s-ledger" (include "tenantry.name" .)) | quote }}
      {{- end }}
      {{- if .Values.ledger.prices }}
      - name: prices
        configMap: {name: {{ include "tenantry.name" . }}-prices}
      {{- end }}
      {{- with $apiSecret }}
      - name: api
        secret: {secretName: {{ quote . }}}
      {{- end }}
      {{- range .Values.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tenantry.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenantry.selector" . | nindent 6 }}
{{- end }}
