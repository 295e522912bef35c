groups:
- name: tenantry-grafana
  rules:
  - alert: TenantryGrafanaAbsent
    expr: |
      absent(tenantry_grafana_token_ready{job="tenantry", namespace="tenantry"})
      and on () tenantry_leader{job="tenantry", namespace="tenantry"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: tenantry runs, but knows of no GrafanaToken.
  - alert: TenantryGrafanaTokenNotReady
    expr: tenantry_grafana_token_ready{job="tenantry", namespace="tenantry"} == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The GrafanaToken {{ $labels.name }} is not known to work. Its status says why.
