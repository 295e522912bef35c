groups:
- name: tenantry-api
  rules:
  - alert: TenantryStatusApiAbsent
    expr: |
      absent(tenantry_status_requests_total{job="tenantry", namespace="tenantry"})
      and on () tenantry_leader{job="tenantry", namespace="tenantry"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: tenantry runs, but says nothing of its API.
  - alert: TenantryStatusApiFails
    expr: |
      sum(rate(tenantry_status_requests_total{job="tenantry", namespace="tenantry", result="failed"}[15m]))
      > 0.1 * sum(rate(tenantry_status_requests_total{job="tenantry", namespace="tenantry", result!="refused"}[15m]))
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: More than a tenth of the requests for status and statements fail. tenantry's log says why.
