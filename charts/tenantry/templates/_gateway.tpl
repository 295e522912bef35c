{{- /* The gateway's values. `helm upgrade --reuse-values` from a release without them brings none. */}}
{{- define "tenantry.gateway.values" -}}
{{- $defaults := dict "replicaCount" 2 "open" true "plainHTTP" "auto" "tlsSecretName" "" "extraArgs" list -}}
{{- $_ := set $defaults "ingress" (dict "host" "") -}}
{{- $_ := set $defaults "resources" (fromYaml "{requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 512Mi}}") -}}
{{- range $name, $value := .Values.gateway }}{{ $_ := set $defaults $name $value }}{{ end -}}
{{- toYaml $defaults -}}
{{- end }}

{{- define "tenantry.gateway.name" -}}
{{ include "tenantry.name" . }}-gateway
{{- end }}

{{- define "tenantry.gateway.metadata" -}}
{{- set (include "tenantry.metadata" . | fromYaml) "name" (include "tenantry.gateway.name" .) | toYaml -}}
{{- end }}

{{- define "tenantry.gateway.selector" -}}
{{- set (include "tenantry.selector" . | fromYaml) "app.kubernetes.io/component" "gateway" | toYaml -}}
{{- end }}

{{- define "tenantry.gateway.host" -}}
{{ include "tenantry.gateway.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- /* It has tls.crt, tls.key and ca.crt. */}}
{{- define "tenantry.gateway.tlsSecret" -}}
{{- (include "tenantry.gateway.values" . | fromYaml).tlsSecretName | default (printf "%s-tls" (include "tenantry.gateway.name" .)) -}}
{{- end }}

{{- /* Not empty if the gateway also speaks plain HTTP. */}}
{{- define "tenantry.gateway.plainHTTP" -}}
{{- $gateway := include "tenantry.gateway.values" . | fromYaml -}}
{{- if ternary (not $gateway.ingress.host) $gateway.plainHTTP (eq (toString $gateway.plainHTTP) "auto") }}true{{ end -}}
{{- end }}

{{- /* Not empty if the operator opens tenants' paths to the gateway. Cozystack's tenants reach no
other namespace unless it does, so there it needs no asking. */}}
{{- define "tenantry.gateway.opensPath" -}}
{{- $isCozystack := include "tenantry.isCozystack" . -}}
{{- $open := (include "tenantry.gateway.values" . | fromYaml).open -}}
{{- if and .Values.backup.enabled $open (or $isCozystack (include "tenantry.watchesBackupPath" .)) }}true{{ end -}}
{{- end }}

{{- /* The ways to the gateway, best first, as a SharedService's endpoints. */}}
{{- define "tenantry.gateway.endpoints" -}}
{{- $ingress := (include "tenantry.gateway.values" . | fromYaml).ingress -}}
- url: https://{{ include "tenantry.gateway.host" . }}:8443
  ca: {namespace: {{ quote .Release.Namespace }}, name: {{ include "tenantry.gateway.tlsSecret" . | quote }}}
{{- if $ingress.host }}
- url: https://{{ $ingress.host }}
  namespace: {{ quote .Release.Namespace }}
  {{- with $ingress.controllerNamespace }}
  controllerNamespace: {{ quote . }}
  {{- end }}
{{- end }}
{{- if include "tenantry.gateway.plainHTTP" . }}
- url: http://{{ include "tenantry.gateway.host" . }}:8333
{{- end }}
{{- end }}

{{- /* The Secret with the store's CA, where `backupStorage.endpoint` is the one to use. */}}
{{- define "tenantry.gateway.storeCASecret" -}}
{{- if .Values.backupStorage.endpoint }}{{ .Values.backupStorage.endpointCASecretName }}{{ end -}}
{{- end }}

{{- /* How to reach the store. With `paths` or a CA of its own, `endpoint` beats the Secret's. */}}
{{- define "tenantry.gateway.storeArgs" -}}
{{- $ca := include "tenantry.gateway.storeCASecret" . }}
{{- if or $ca (include "tenantry.watchesBackupPath" .) }}
- {{ printf "--gateway-store-url=%s" .Values.backupStorage.endpoint | quote }}
{{- end }}
{{- with $ca }}
- --gateway-store-ca-secret={{ . }}
{{- end }}
{{- end }}

{{- define "tenantry.gateway.args" -}}
- run
- --enable=gateway
- --log-level={{ .Values.logLevel }}
- --gateway-bind-address=:8443
- --gateway-tls-cert=/etc/tenantry/tls/tls.crt
- --gateway-tls-key=/etc/tenantry/tls/tls.key
- --gateway-shutdown-delay=10s
{{- if include "tenantry.gateway.plainHTTP" . }}
- --gateway-plain-bind-address=:8333
- --plain-http
{{- end }}
{{- with .Values.backupStorage }}
- {{ printf "--backup-credentials=%s/%s" .namespace .systemSecretName | quote }}
{{- range $flag, $value := dict "endpoint" .endpoint "region" .region }}
{{- if $value }}
- {{ printf "--backup-%s=%s" $flag $value | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- include "tenantry.gateway.storeArgs" . }}
{{- range (include "tenantry.gateway.values" . | fromYaml).extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
