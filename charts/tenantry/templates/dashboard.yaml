{{- if and (include "tenantry.parts" .) .Values.dashboard.enabled }}
{{- $own := dict "name" (printf "%s-dashboard" (include "tenantry.name" .)) "labels" .Values.dashboard.labels }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- mergeOverwrite (include "tenantry.metadata" . | fromYaml) $own | toYaml | nindent 2 }}
data:
  tenantry.json: {{ .Files.Get "dashboards/tenantry.json" | toJson }}
{{- end }}
