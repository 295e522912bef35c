rule_files: [operator.yaml]
tests:
- name: healthy, with a standby and one failed write
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_leader{job="tenantry", namespace="tenantry", pod="standby"}
    values: 0+0x120
  - series: tenantry_watch_up{job="tenantry", namespace="tenantry", part="meter"}
    values: 1+0x120
  - series: tenantry_api_writes_total{job="tenantry", namespace="tenantry", result="ok"}
    values: 0+9x120
  - series: tenantry_api_writes_total{job="tenantry", namespace="tenantry", result="failed"}
    values: 0+0x110 1+0x10
  - series: tenantry_omitted_series{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_watch_up{job="tenantry", namespace="tenantry", part="meter"}
    values: 0+0x120
  - series: tenantry_api_writes_total{job="tenantry", namespace="tenantry", result="refused"}
    values: 0+1x120
  - series: tenantry_omitted_series{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryCannotWatch"}', value: 1}
    - {labels: '{alertname="TenantryWritesFail"}', value: 1}
    - {labels: '{alertname="TenantryMetricsIncomplete"}', value: 1}
- name: failing to elect
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryNoLeader"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x60
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryNoLeader"}', value: 1}
- name: absent but for the leader's own series
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryWatchesNothing"}', value: 1}
