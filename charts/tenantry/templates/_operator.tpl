{{- /* The operator's arguments and variables, each as a YAML list. */}}

{{- define "tenantry.args" -}}
- run
- --enable={{ include "tenantry.parts" . }}
{{- /* Even one replica overlaps with its successor. */}}
- --leader-elect
- --leader-elect-lease={{ include "tenantry.name" . }}
- --log-level={{ .Values.logLevel }}
{{- if .Values.dryRun }}
- --dry-run
{{- end }}

{{- if .Values.meter.enabled }}
- --write-workloads={{ include "tenantry.writeWorkloads" . }}
{{- with .Values.meter.seaweedfsMetricsEndpoint }}
- {{ printf "--seaweedfs-metrics-endpoint=%s" . | quote }}
{{- end }}
{{- with .Values.meter.seaweedfsMetricsMatcher }}
- {{ printf "--seaweedfs-metrics-matcher=%s" . | quote }}
{{- end }}
{{- with .Values.meter.bucketMetrics }}
- --bucket-metrics={{ . }}
{{- end }}
{{- with .Values.meter.seaweedfsMetricsSecret.tokenKey }}
- --seaweedfs-metrics-token-file=/etc/tenantry/seaweedfs-metrics/{{ . }}
{{- end }}
{{- with .Values.meter.seaweedfsMetricsSecret.caKey }}
- --seaweedfs-metrics-ca-file=/etc/tenantry/seaweedfs-metrics/{{ . }}
{{- end }}
{{- end }}

{{- if or .Values.api.enabled (has "paths" (include "tenantry.parts" . | splitList ",")) }}
- --cni={{ .Values.paths.cni | default (ternary "cilium" "kubernetes" (.Capabilities.APIVersions.Has "cilium.io/v2/CiliumNetworkPolicy")) }}
{{- with .Values.paths.clusterDomain }}
- {{ printf "--cluster-domain=%s" . | quote }}
{{- end }}
{{- end }}

{{- if or (include "tenantry.probes" .) .Values.backup.enabled }}
- {{ printf "--agent-image=%s" (include "tenantry.image" .) | quote }}
{{- end }}

{{- if .Values.backup.enabled }}
{{- with .Values.backupStorage }}
- {{ printf "--backup-credentials=%s/%s" .namespace .systemSecretName | quote }}
- --backup-force-path-style={{ .forcePathStyle }}
{{- range $flag, $value := dict "endpoint" .endpoint "region" .region "system-namespaces" (join "," .systemNamespaces) }}
{{- if $value }}
- {{ printf "--backup-%s=%s" $flag $value | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- with .Values.backup.concurrency }}
- --backup-concurrency={{ . }}
{{- end }}
{{- include "tenantry.gateway.storeArgs" . }}
{{- $ways := include "tenantry.gateway.endpoints" . | fromYamlArray }}
- --gateway-url={{ (first $ways).url }}
- --gateway-ca-secret={{ .Release.Namespace }}/{{ include "tenantry.gateway.tlsSecret" . }}
{{- with rest $ways }}
- --gateway-public-url={{ (first .).url }}
{{- end }}
{{- if include "tenantry.watchesBackupPath" . }}
- --backup-service=backups
{{- end }}
{{- end }}

{{- if .Values.alerts.enabled }}
{{- with .Values.alerts }}
{{- range $flag, $value := dict "prometheus" .prometheus "ruler" .ruler "history" .history "alerts-rule-selector" .ruleSelector }}
{{- if $value }}
- {{ printf "--%s=%s" $flag $value | quote }}
{{- end }}
{{- end }}
{{- range $flag, $key := dict "token" .prometheusSecret.tokenKey "ca" .prometheusSecret.caKey }}
{{- if $key }}
- --prometheus-{{ $flag }}-file=/etc/tenantry/prometheus/{{ $key }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.api.enabled }}
- --api-bind-address=:8443
{{- if .Values.api.tlsSecretName }}
- --api-tls-cert=/etc/tenantry/api/tls.crt
- --api-tls-key=/etc/tenantry/api/tls.key
{{- else }}
- --plain-http
{{- end }}
{{- end }}

{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "tenantry.env" -}}
{{- if .Values.meter.enabled }}
{{- $secret := .Values.meter.seaweedfsMetricsSecret }}
{{- range $variable, $key := dict "ENDPOINT" $secret.endpointKey "HEADER" $secret.headersKey }}
{{- if $key }}
- name: TENANTRY_SEAWEEDFS_METRICS_{{ $variable }}
  valueFrom:
    secretKeyRef: {name: {{ quote $secret.name }}, key: {{ quote $key }}}
{{- end }}
{{- end }}
{{- end }}

{{- if .Values.alerts.enabled }}
{{- $secret := .Values.alerts.prometheusSecret }}
{{- range $variable, $key := dict "PROMETHEUS" $secret.endpointKey "PROMETHEUS_HEADER" $secret.headersKey }}
{{- if $key }}
- name: TENANTRY_{{ $variable }}
  valueFrom:
    secretKeyRef: {name: {{ quote $secret.name }}, key: {{ quote $key }}}
{{- end }}
{{- end }}
{{- end }}

{{- /* A variable, so that `kubectl exec ... tenantry usage` finds the ledger too. */}}
{{- if .Values.ledger.volume.enabled }}
- name: TENANTRY_LEDGER
  value: /var/lib/tenantry/ledger.db
{{- else if .Values.ledger.postgres.secretName }}
- name: TENANTRY_LEDGER
  valueFrom:
    secretKeyRef: {name: {{ quote .Values.ledger.postgres.secretName }}, key: {{ quote .Values.ledger.postgres.secretKey }}}
{{- end }}
{{- if .Values.ledger.prices }}
- name: TENANTRY_PRICES
  value: /etc/tenantry/prices/prices.yaml
{{- end }}

{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
