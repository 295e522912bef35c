{{- with .Values.ledger.prices }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tenantry.name" $ }}-prices
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tenantry.labels" $ | nindent 4 }}
data:
  prices.yaml: {{ ternary . (toYaml .) (kindIs "string" .) | toJson }}
{{- end }}
