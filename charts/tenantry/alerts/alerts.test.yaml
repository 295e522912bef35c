rule_files: [alerts.yaml]
tests:
- name: healthy, with a warning and an error that is new
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_alert_rules_checked{job="tenantry", namespace="tenantry"}
    values: 40+0x120
  - series: tenantry_alert_rules_not_checked{job="tenantry", namespace="tenantry", tenant="shop"}
    values: 2+0x120
  - series: tenantry_alerts_last_check_timestamp_seconds{job="tenantry", namespace="tenantry"}
    values: 0+60x120
  - series: tenantry_alert_findings{job="tenantry", namespace="tenantry", tenant="shop", object="PrometheusRule shop/queues", rule="QueueLong", check="vanished-series", severity="warning"}
    values: 1+0x120
  - series: tenantry_alert_findings{job="tenantry", namespace="tenantry", tenant="shop", object="PrometheusRule shop/queues", rule="QueueLong", check="vanished-series", severity="error"}
    values: _x105 1+0x15
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_alert_rules_checked{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  - series: tenantry_alert_rules_not_checked{job="tenantry", namespace="tenantry", tenant="shop"}
    values: 42+0x120
  - series: tenantry_alerts_last_check_timestamp_seconds{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  - series: tenantry_alert_findings{job="tenantry", namespace="tenantry", tenant="shop", object="PrometheusRule shop/queues", rule="QueueLong", check="vanished-series", severity="error"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryAlertRuleBroken"}', value: 1}
    - {labels: '{alertname="TenantryAlertRulesNotChecked"}', value: 1}
    - {labels: '{alertname="TenantryAlertCheckStale"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryAlertCheckStale"}', value: 1}
