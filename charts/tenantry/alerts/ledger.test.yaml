rule_files: [ledger.yaml]
tests:
- name: healthy, with a short outage
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_ledger_up{job="tenantry", namespace="tenantry"}
    values: 1+0x117 0+0x3
  - series: tenantry_ledger_dropped_changes_total{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  - series: tenantry_usage_up{job="tenantry", namespace="tenantry"}
    values: 0 1+0x119
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_ledger_up{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  - series: tenantry_ledger_dropped_changes_total{job="tenantry", namespace="tenantry"}
    values: 0+0x90 7+0x30
  - series: tenantry_usage_up{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryLedgerAway"}', value: 1}
    - {labels: '{alertname="TenantryLedgerLostChanges"}', value: 1}
    - {labels: '{alertname="TenantryUsageUnreadable"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryLedgerAbsent"}', value: 1}
