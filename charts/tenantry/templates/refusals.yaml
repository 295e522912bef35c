{{- /* Values that are each valid, but would not do what was meant. */}}
{{- $secret := .Values.meter.seaweedfsMetricsSecret }}
{{- $keys := compact (list $secret.endpointKey $secret.tokenKey $secret.caKey $secret.headersKey) }}
{{- $ledgers := compact (list .Values.ledger.volume.enabled .Values.ledger.postgres.secretName) }}

{{- if not (or (include "tenantry.parts" .) .Values.grafanaToken.enabled) }}
{{- fail "nothing is switched on: set meter, paths, backup, alerts, api, grafana or grafanaToken .enabled" }}
{{- end }}

{{- if contains "@" .Values.meter.seaweedfsMetricsEndpoint }}
{{- fail "meter.seaweedfsMetricsEndpoint would put credentials in the pod's arguments: keep that URL in a Secret, and set meter.seaweedfsMetricsSecret.name and .endpointKey" }}
{{- end }}
{{- /* Not in the schema, whose errors quote the value. */}}
{{- if not (regexMatch "^(https?://.+)?$" .Values.meter.seaweedfsMetricsEndpoint) }}
{{- fail "meter.seaweedfsMetricsEndpoint must start with http:// or https://" }}
{{- end }}
{{- if ne (empty $secret.name) (empty $keys) }}
{{- fail "meter.seaweedfsMetricsSecret needs a name, and at least one of endpointKey, tokenKey, caKey and headersKey" }}
{{- end }}
{{- if and $keys (eq (empty $secret.endpointKey) (empty .Values.meter.seaweedfsMetricsEndpoint)) }}
{{- fail "meter.seaweedfsMetricsSecret needs exactly one endpoint: its own endpointKey, or meter.seaweedfsMetricsEndpoint" }}
{{- end }}

{{- if gt (len $ledgers) 1 }}
{{- fail "choose ledger.volume or ledger.postgres, not both" }}
{{- end }}
{{- if and .Values.ledger.prices (not $ledgers) }}
{{- fail "ledger.prices needs a ledger: set ledger.volume.enabled or ledger.postgres.secretName" }}
{{- end }}
{{- if and $ledgers (not .Values.meter.enabled) }}
{{- fail "the meter writes the ledger: set meter.enabled" }}
{{- end }}
{{- if and .Values.ledger.volume.enabled (gt (int .Values.replicaCount) 1) }}
{{- fail "replicas cannot share a SQLite ledger: set replicaCount to 1, or use ledger.postgres" }}
{{- end }}

{{- if contains "@" .Values.backupStorage.endpoint }}
{{- fail "backupStorage.endpoint takes no credentials: they are in backupStorage.systemSecretName" }}
{{- end }}
{{- if and .Values.backupStorage.open (not (include "tenantry.watchesBackupPath" .)) }}
{{- fail "backupStorage.open needs paths.enabled and backupStorage.endpoint" }}
{{- end }}

{{- with .Values.alerts }}
{{- range $name, $url := dict "prometheus" .prometheus "ruler" .ruler }}
{{- if contains "@" $url }}
{{- fail (printf "alerts.%s would put credentials in the pod's arguments: keep them in alerts.prometheusSecret" $name) }}
{{- end }}
{{- if not (regexMatch "^(https?://.+)?$" $url) }}
{{- fail (printf "alerts.%s must start with http:// or https://" $name) }}
{{- end }}
{{- end }}
{{- if ne (empty .prometheusSecret.name) (empty (omit .prometheusSecret "name" | values | compact)) }}
{{- fail "alerts.prometheusSecret needs a name, and at least one of endpointKey, tokenKey, caKey and headersKey" }}
{{- end }}
{{- if and .enabled (eq (empty .prometheus) (empty .prometheusSecret.endpointKey)) }}
{{- fail "alerts needs exactly one server: alerts.prometheus, or alerts.prometheusSecret.endpointKey" }}
{{- end }}
{{- end }}

{{- if and .Values.api.enabled (eq (empty .Values.api.tlsSecretName) (empty .Values.api.plainHTTP)) }}
{{- fail "callers send the API their tokens: set exactly one of api.tlsSecretName and api.plainHTTP" }}
{{- end }}

{{- if and .Values.grafanaToken.enabled (not (and .Values.grafanaToken.url .Values.grafanaToken.account)) }}
{{- fail "grafanaToken needs a url and an account" }}
{{- end }}
{{- if contains "@" .Values.grafanaToken.url }}
{{- fail "grafanaToken.url would put credentials in the pod's arguments: use grafanaToken.adminSecret" }}
{{- end }}
