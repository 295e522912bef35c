{{- /* Made once, and kept by each upgrade: uploaders that are running trust this CA and no later one. */}}
{{- if and .Values.backup.enabled (not (include "tenantry.gateway.values" . | fromYaml).tlsSecretName) }}
{{- $name := include "tenantry.gateway.tlsSecret" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- $host := include "tenantry.gateway.host" . }}
{{- $domains := list "cluster.local" "cozy.local" .Values.paths.clusterDomain | compact | uniq }}
{{- $hosts := list $host (trimSuffix ".svc" $host) }}
{{- range $domains }}{{ $hosts = append $hosts (printf "%s.%s" $host .) }}{{ end }}
{{- $ca := genCA "tenantry gateway CA" 3650 }}
{{- $certificate := genSignedCert "tenantry gateway" nil $hosts 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- set (include "tenantry.metadata" . | fromYaml) "name" $name | toYaml | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
