{{- if include "tenantry.parts" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tenantry.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is not ready is the one whose metrics are wanted.
  publishNotReadyAddresses: true
  selector:
    {{- include "tenantry.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- mergeOverwrite (include "tenantry.metadata" . | fromYaml) (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tenantry
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  endpoints:
  - port: metrics
    interval: {{ .Values.serviceMonitor.interval }}
    # tenantry's own `endpoint` label is a URL, and would be renamed for the port's.
    relabelings:
    - {action: labeldrop, regex: endpoint}
{{- end }}
{{- end }}
