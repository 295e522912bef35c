rule_files: [paths.yaml]
tests:
- name: healthy, with a tenant that is being opened
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_paths_surveyed{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_paths_consumers{job="tenantry", namespace="tenantry", state="open"}
    values: 3+0x120
  - series: tenantry_paths_consumers{job="tenantry", namespace="tenantry", state="blocked"}
    values: 0+0x118 1 1
  - series: tenantry_paths_consumers{job="tenantry", namespace="tenantry", state="depends"}
    values: 0+0x120
  - series: tenantry_paths_probe{job="tenantry", namespace="tenantry", result="passed"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_paths_surveyed{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  - series: tenantry_paths_consumers{job="tenantry", namespace="tenantry", state="blocked"}
    values: 1+0x120
  - series: tenantry_paths_consumers{job="tenantry", namespace="tenantry", state="depends"}
    values: 1+0x120
  - series: tenantry_paths_probe{job="tenantry", namespace="tenantry", result="failed"}
    values: 1+0x120
  - series: tenantry_paths_probe{job="tenantry", namespace="tenantry", result="untested"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryTenantsCutOff"}', value: 1}
    - {labels: '{alertname="TenantryPathsUncertain"}', value: 1}
    - {labels: '{alertname="TenantrySharedServiceNotSurveyed"}', value: 1}
    - {labels: '{alertname="TenantryProbesFail"}', value: 1}
    - {labels: '{alertname="TenantryProbesDoNotRun"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryPathsAbsent"}', value: 1}
