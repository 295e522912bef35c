{{- /* The rules are those in alerts/, which promtool tests, with this release's names put in. */}}
{{- if .Values.prometheusRule.enabled }}
{{- $name := include "tenantry.name" . }}
{{- $files := include "tenantry.parts" . | splitList "," | compact }}
{{- if $files }}{{ $files = prepend $files "operator" }}{{ end }}
{{- if or .Values.ledger.volume.enabled .Values.ledger.postgres.secretName }}{{ $files = append $files "ledger" }}{{ end }}
{{- if .Values.backup.enabled }}{{ $files = append $files "gateway" }}{{ end }}
{{- if .Values.grafanaToken.enabled }}{{ $files = append $files "grafana-token" }}{{ end }}
{{- $groups := list }}
{{- range $files }}
{{- $rules := $.Files.Get (printf "alerts/%s.yaml" .) }}
{{- $rules = replace `job="tenantry` (printf `job="%s` $name) $rules }}
{{- $rules = replace `namespace="tenantry"` (printf `namespace="%s"` $.Release.Namespace) $rules }}
{{- $groups = concat $groups (fromYaml $rules).groups }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- mergeOverwrite (include "tenantry.metadata" . | fromYaml) (dict "labels" .Values.prometheusRule.labels) | toYaml | nindent 2 }}
spec:
  groups:
  {{- toYaml $groups | nindent 2 }}
{{- end }}
