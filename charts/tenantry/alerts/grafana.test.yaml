rule_files: [grafana.yaml]
tests:
- name: healthy, with one failed cycle
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_grafana_token_ready{job="tenantry", namespace="tenantry"}
    values: 1+0x115 0+0x5
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_grafana_token_ready{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryGrafanaTokenNotReady"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryGrafanaAbsent"}', value: 1}
