{{- if has "api" (include "tenantry.parts" . | splitList ",") }}
apiVersion: v1
kind: Service
metadata:
  {{- set (include "tenantry.metadata" . | fromYaml) "name" (printf "%s-api" (include "tenantry.name" .)) | toYaml | nindent 2 }}
spec:
  selector:
    {{- include "tenantry.selector" . | nindent 4 }}
  ports:
  - {name: api, targetPort: api, {{ ternary "port: 80, appProtocol: http" "port: 443, appProtocol: https" (empty .Values.api.tlsSecretName) }}}
{{- end }}
