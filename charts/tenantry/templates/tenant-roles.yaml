{{- if and (include "tenantry.parts" .) .Values.tenantRoles.enabled }}
{{- range $name := list "tenant-view" "tenant-edit" }}
{{- $role := $.Files.Get (printf "rbac/%s.yaml" $name) | fromYaml }}
{{- $_ := set $role.metadata "name" (printf "%s:%s" (include "tenantry.name" $) $name) }}
{{- $_ := merge $role.metadata.labels (include "tenantry.labels" $ | fromYaml) }}
---
{{ toYaml $role }}
{{- end }}
{{- end }}
