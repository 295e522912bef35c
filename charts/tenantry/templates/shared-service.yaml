{{- if .Values.backupStorage.endpoint }}
{{- with .Values.backupStorage }}
apiVersion: tenantry.io/v1alpha1
kind: SharedService
metadata:
  name: backups
  labels:
    {{- include "tenantry.labels" $ | nindent 4 }}
spec:
  consumers:
    {{- with .consumers }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    namespaceSelector:
      matchExpressions: [{key: tenant.cozystack.io/tenant-root, operator: Exists}]
    namespaces: [tenant-root]
    {{- end }}
  endpoints:
  - url: {{ quote .endpoint }}
    {{- with .endpointNamespace }}
    namespace: {{ quote . }}
    {{- end }}
    {{- if .endpointCASecretName }}
    ca: {namespace: {{ quote .namespace }}, name: {{ quote .endpointCASecretName }}}
    {{- end }}
  {{- range .fallbackEndpoints }}
  - {{ toJson . }}
  {{- end }}
  open: {{ .open }}
  {{- if include "tenantry.probes" $ }}
  probe: {protocol: {{ ternary "s3" "tcp" $.Values.backup.enabled }}}
  {{- end }}
{{- end }}
{{- end }}
