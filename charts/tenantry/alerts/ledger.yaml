groups:
- name: tenantry-ledger
  rules:
  - alert: TenantryLedgerAbsent
    expr: |
      (
        absent(tenantry_ledger_up{job="tenantry", namespace="tenantry"})
        or absent(tenantry_usage_up{job="tenantry", namespace="tenantry"})
      )
      and on () tenantry_leader{job="tenantry", namespace="tenantry"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: tenantry runs, but says nothing of the ledger.
  - alert: TenantryLedgerAway
    expr: tenantry_ledger_up{job="tenantry", namespace="tenantry"} == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The ledger cannot be written. Changes wait in memory, and a restart would lose them.
  - alert: TenantryLedgerLostChanges
    expr: increase(tenantry_ledger_dropped_changes_total{job="tenantry", namespace="tenantry"}[1h]) > 0
    labels: {severity: warning}
    annotations:
      summary: Changes in usage could not be kept. Statements list the gap.
  - alert: TenantryUsageUnreadable
    expr: tenantry_usage_up{job="tenantry", namespace="tenantry"} == 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: This month's usage cannot be read, or the price file has a mistake. The operator's log says which.
