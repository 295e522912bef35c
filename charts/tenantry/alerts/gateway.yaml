groups:
- name: tenantry-gateway
  rules:
  - alert: TenantryGatewayDown
    expr: absent(tenantry_gateway_store_configured{job="tenantry-gateway-metrics", namespace="tenantry"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of the backup gateway is scraped and has the platform's key. No backup or WAL gets through it.
  - alert: TenantryGatewayRequestsFail
    expr: |
      sum(rate(tenantry_gateway_requests_total{job="tenantry-gateway-metrics", namespace="tenantry", result="failed"}[15m]))
      > 0.1 * sum(rate(tenantry_gateway_requests_total{job="tenantry-gateway-metrics", namespace="tenantry", result!="denied"}[15m]))
    for: 20m
    labels: {severity: critical}
    annotations:
      summary: More than a tenth of the backup gateway's requests fail on the platform's side. Its log says why.
  - alert: TenantryGatewayCannotWatch
    expr: |
      tenantry_watch_up{job="tenantry-gateway-metrics", namespace="tenantry"} == 0
      or absent(tenantry_watch_up{job="tenantry-gateway-metrics", namespace="tenantry"})
      and on () tenantry_gateway_store_configured{job="tenantry-gateway-metrics", namespace="tenantry"}
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The backup gateway cannot watch {{ $labels.resource }}, so no key begins or ends. Its log says why.
  - alert: TenantryGatewayKeysUnusable
    expr: max(tenantry_gateway_keys{job="tenantry-gateway-metrics", namespace="tenantry", state="unusable"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The backup gateway cannot read some tenants' keys. Its log names them.
  - alert: TenantryGatewayDeniesTenant
    expr: |
      sum by (tenant, reason) (rate(tenantry_gateway_denials_total{job="tenantry-gateway-metrics", namespace="tenantry", tenant!="", reason!="operation"}[15m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The backup gateway keeps refusing requests of {{ $labels.tenant }} ({{ $labels.reason }}). Its log names them.
