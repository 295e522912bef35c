rule_files: [grafana-token.yaml]
tests:
- name: healthy
  interval: 1m
  input_series:
  - series: kube_cronjob_status_last_successful_time{cronjob="tenantry-grafana-token", namespace="tenantry"}
    values: 0+60x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: kube_cronjob_status_last_successful_time{cronjob="tenantry-grafana-token", namespace="tenantry"}
    values: 0+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryGrafanaTokenNotChecked"}', value: 1}
- name: absent
  interval: 1m
  input_series: []
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryGrafanaTokenNotChecked"}', value: 1}
