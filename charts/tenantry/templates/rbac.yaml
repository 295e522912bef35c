{{- /* The rules are those in rbac/, under which the tests run each part. The names are not, so that
a role which was applied by hand is not in the way. */}}
{{- with include "tenantry.parts" . }}
{{- $name := include "tenantry.name" $ }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenantry.metadata" $ | nindent 2 }}
{{- $roles := append (splitList "," .) "leader-election" }}
{{- if include "tenantry.probes" $ }}{{ $roles = append $roles "probe" }}{{ end }}
{{- if $.Values.api.enabled }}{{ $roles = append $roles "check" }}{{ end }}
{{- range $part := $roles }}
{{- $isLocal := eq $part "leader-election" }}
{{- $kind := ternary "Role" "ClusterRole" $isLocal }}
{{- $metadata := include "tenantry.metadata" $ | fromYaml }}
{{- $_ := set $metadata "name" (printf "%s:%s" $name $part) }}
{{- if not $isLocal }}{{ $_ := unset $metadata "namespace" }}{{ end }}
{{- $rules := ($.Files.Get (printf "rbac/%s.yaml" $part) | fromYaml).rules }}
{{- if has $part (list "backup" "api") }}{{ $rules = concat $rules $.Values.backup.extraRules }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $rules | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
