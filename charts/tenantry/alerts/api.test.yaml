rule_files: [api.yaml]
tests:
- name: healthy, with many bad tokens
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_status_requests_total{job="tenantry", namespace="tenantry", route="status", result="served"}
    values: 0+20x120
  - series: tenantry_status_requests_total{job="tenantry", namespace="tenantry", route="status", result="refused"}
    values: 0+900x120
  - series: tenantry_status_requests_total{job="tenantry", namespace="tenantry", route="status", result="failed"}
    values: 0+1x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_status_requests_total{job="tenantry", namespace="tenantry", route="status", result="served"}
    values: 0+20x120
  - series: tenantry_status_requests_total{job="tenantry", namespace="tenantry", route="status", result="refused"}
    values: 0+900x120
  - series: tenantry_status_requests_total{job="tenantry", namespace="tenantry", route="status", result="failed"}
    values: 0+5x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryStatusApiFails"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryStatusApiAbsent"}', value: 1}
