{{- /* The rules are those in rbac/gateway.yaml, with this release's Secrets. A Role would fail the
install while `backupStorage.namespace` does not exist yet. */}}
{{- if .Values.backup.enabled }}
{{- $name := printf "%s:gateway" (include "tenantry.name" .) }}
{{- $rules := (.Files.Get "rbac/gateway.yaml" | fromYaml).rules }}
{{- range $rules }}
{{- if .resourceNames }}
{{- $secrets := list (first .resourceNames) $.Values.backupStorage.systemSecretName (include "tenantry.gateway.storeCASecret" $) }}
{{- $_ := set . "resourceNames" (compact $secrets | uniq) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenantry.gateway.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
rules:
  {{- toYaml $rules | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "tenantry.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ include "tenantry.gateway.name" . }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
