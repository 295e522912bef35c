{{- $storage := .Values.backupStorage }}
{{- $tenants := $storage.consumers | default (fromYaml "{namespaces: [tenant-root], namespaceSelector: {matchExpressions: [{key: tenant.cozystack.io/tenant-root, operator: Exists}]}}") }}
{{- $store := dict "url" $storage.endpoint }}
{{- with $storage.endpointNamespace }}{{ $_ := set $store "namespace" . }}{{ end }}
{{- with $storage.endpointCASecretName }}{{ $_ := set $store "ca" (dict "namespace" $storage.namespace "name" .) }}{{ end }}
{{- $toStore := dict "consumers" $tenants "endpoints" (prepend $storage.fallbackEndpoints $store) "open" $storage.open }}
{{- $services := dict }}

{{- if not .Values.backup.enabled }}
{{- /* Cozystack's controllers take the backups, and send tenants straight to the store. */}}
{{- if $storage.endpoint }}{{ $_ := set $services "backups" $toStore }}{{ end }}
{{- else }}
{{- $opens := not (empty (include "tenantry.gateway.opensPath" .)) }}
{{- $ways := include "tenantry.gateway.endpoints" . | fromYamlArray }}
{{- if or $storage.endpoint $opens }}
{{- $_ := set $services "backups" (dict "consumers" $tenants "endpoints" $ways "open" $opens) }}
{{- end }}
{{- /* A SharedService opens one endpoint, and some uploaders cannot use the first. */}}
{{- if and $opens (rest $ways) }}
{{- $_ := set $services "backups-without-ca" (dict "consumers" $tenants "endpoints" (rest $ways) "open" true) }}
{{- end }}
{{- /* The gateway needs the store, and so does a tenant with a source of its own. */}}
{{- if $storage.endpoint }}
{{- $consumers := deepCopy (ternary $tenants dict $storage.open) }}
{{- $_ := set $consumers "namespaces" (append ($consumers.namespaces | default list) .Release.Namespace | uniq) }}
{{- $_ := set $services "backup-store" (set $toStore "consumers" $consumers) }}
{{- end }}
{{- end }}

{{- range $name, $spec := $services }}
{{- if and (eq $name "backups") (include "tenantry.probes" $) }}
{{- $_ := set $spec "probe" (dict "protocol" (ternary "s3" "tcp" $.Values.backup.enabled)) }}
{{- end }}
---
apiVersion: tenantry.io/v1alpha1
kind: SharedService
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenantry.labels" $ | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
