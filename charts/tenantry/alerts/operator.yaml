groups:
- name: tenantry-operator
  rules:
  # The parts' own alerts rely on this one: they are silent while it fires.
  - alert: TenantryNoLeader
    expr: absent(tenantry_leader{job="tenantry", namespace="tenantry"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of tenantry leads, or none is scraped. Nothing is metered, backed up or renewed.
  - alert: TenantryWatchesNothing
    expr: |
      absent(tenantry_watch_up{job="tenantry", namespace="tenantry"})
      and on () tenantry_leader{job="tenantry", namespace="tenantry"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: tenantry leads, but says nothing of any watch.
  - alert: TenantryCannotWatch
    expr: tenantry_watch_up{job="tenantry", namespace="tenantry"} == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The part {{ $labels.part }} cannot watch {{ $labels.resource }}. Its log says why.
  - alert: TenantryWritesFail
    expr: sum by (resource) (rate(tenantry_api_writes_total{job="tenantry", namespace="tenantry", result=~"refused|failed"}[20m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Writes to {{ $labels.resource }} keep failing. The log says why.
  - alert: TenantryMetricsIncomplete
    expr: tenantry_omitted_series{job="tenantry", namespace="tenantry"} > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A tenant has more series in {{ $labels.metric }} than are shown, so alerts on it may be missing.
