{{- define "tenantry.name" -}}
{{- /* A CronJob's name has 52 characters at most, and ours adds 14. */ -}}
{{- ternary .Release.Name (printf "%s-tenantry" .Release.Name) (contains "tenantry" .Release.Name) | trunc 38 | trimSuffix "-" -}}
{{- end }}

{{- define "tenantry.selector" -}}
app.kubernetes.io/name: tenantry
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "tenantry.labels" -}}
app.kubernetes.io/name: tenantry
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tenantry.metadata" -}}
name: {{ include "tenantry.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "tenantry.labels" . | nindent 2 }}
{{- end }}

{{- /* For what holds users' data: neither Helm nor Argo CD may delete it. */}}
{{- define "tenantry.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Delete=false,Prune=false
{{- end }}

{{- define "tenantry.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{- /* `helm upgrade --reuse-values` brings no default for a value that the earlier release lacked. */}}
{{- define "tenantry.addDefaults" -}}
{{- $defaults := fromYaml `
alerts: {enabled: false, prometheus: "", ruler: "", prometheusSecret: {name: ""}}
api: {enabled: false}
dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}
tenantRoles: {enabled: true}
` -}}
{{- range $name, $default := $defaults -}}
{{- $given := index $.Values $name | default dict -}}
{{- range $key, $value := $default }}{{ if not (hasKey $given $key) }}{{ $_ := set $given $key $value }}{{ end }}{{ end -}}
{{- $_ := set $.Values $name $given -}}
{{- end -}}
{{- end }}

{{- /* The parts that are on, separated by commas. Without any, there is no operator. */}}
{{- define "tenantry.parts" -}}
{{- include "tenantry.addDefaults" . -}}
{{- $parts := list -}}
{{- range list "meter" "paths" "backup" "alerts" "grafana" "api" -}}
{{- if or (index $.Values .).enabled (and (eq . "paths") (include "tenantry.gateway.opensPath" $)) }}{{ $parts = append $parts . }}{{ end -}}
{{- end -}}
{{- join "," $parts -}}
{{- end }}

{{- /* Not empty on Cozystack. Its API drops out of discovery while it is down, but its APIService and CRDs stay. */}}
{{- define "tenantry.isCozystack" -}}
{{- $found := lookup "apiregistration.k8s.io/v1" "APIService" "" "v1alpha1.apps.cozystack.io" -}}
{{- range list "apps.cozystack.io/v1alpha1" "cozystack.io/v1alpha1/ApplicationDefinition" "cozystack.io/v1alpha1/CozystackResourceDefinition" "cozystack.io/v1alpha1/Package" -}}
{{- $found = or $found ($.Capabilities.APIVersions.Has .) -}}
{{- end -}}
{{- if $found }}true{{ end -}}
{{- end }}

{{- define "tenantry.writeWorkloads" -}}
{{- if eq (toString .Values.meter.writeWorkloads) "auto" -}}
{{- not (include "tenantry.isCozystack" .) -}}
{{- else -}}
{{- .Values.meter.writeWorkloads -}}
{{- end -}}
{{- end }}

{{- /* Not empty if the operator looks after the SharedService `backups`. */}}
{{- define "tenantry.watchesBackupPath" -}}
{{- if and .Values.paths.enabled .Values.backupStorage.endpoint }}true{{ end -}}
{{- end }}

{{- /* Not empty if it may start probes. */}}
{{- define "tenantry.probes" -}}
{{- $probe := ternary .Values.backup.enabled .Values.paths.probe (eq (toString .Values.paths.probe) "auto") -}}
{{- if and .Values.paths.enabled $probe }}true{{ end -}}
{{- end }}

{{- /* What the operator's pods and the CronJob's have in common. */}}
{{- define "tenantry.pod" -}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with index $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "tenantry.container" -}}
name: tenantry
image: {{ include "tenantry.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
