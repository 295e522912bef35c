{{- /*
CRDs that Cozystack also ships. Each is installed only where it is absent or is this release's already.
In crds/, Helm or Flux could overwrite Cozystack's own.
*/}}
{{- range $part := list "meter" "backup" }}
{{- if (index $.Values $part).enabled }}
{{- range $path, $_ := $.Files.Glob (printf "cozystack-crds/%s/*" $part) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" dict $live }}
{{- $isOurs := and (eq (get $owner "meta.helm.sh/release-name") $.Release.Name) (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- /* `helm template` cannot look anything up, but can be told what is served. */}}
{{- $isServed := $.Capabilities.APIVersions.Has (printf "%s/v1alpha1/%s" $crd.spec.group $crd.spec.names.kind) }}
{{- if and $.Values.installCozystackCRDs (or $isOurs (not (or $live $isServed))) }}
{{- $_ := set $crd.metadata "annotations" (include "tenantry.keep" $ | fromYaml) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
