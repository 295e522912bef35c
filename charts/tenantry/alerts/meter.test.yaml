rule_files: [meter.yaml]
tests:
- name: healthy, with a short outage
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_meter_bucket_sizes{job="tenantry", namespace="tenantry", state="measured"}
    values: 3+0x120
  - series: tenantry_meter_bucket_sizes{job="tenantry", namespace="tenantry", state="held", reason="Timeout"}
    values: 0+0x100 3+0x20
  - series: tenantry_meter_bucket_sizes{job="tenantry", namespace="tenantry", state="unknown", reason="NotProvisioned"}
    values: 1+0x120
  - series: tenantry_meter_unfinished_objects{job="tenantry", namespace="tenantry"}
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
  - series: tenantry_meter_bucket_sizes{job="tenantry", namespace="tenantry", state="held", reason="Timeout"}
    values: 3+0x120
  - series: tenantry_meter_unfinished_objects{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryBucketSizesNotMeasured"}', value: 1}
    - {labels: '{alertname="TenantryMeterBehind"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryMeterAbsent"}', value: 1}
