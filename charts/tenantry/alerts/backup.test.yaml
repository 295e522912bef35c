rule_files: [backup.yaml]
tests:
- name: healthy again after a failure
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_backup_idle{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  - series: tenantry_backup_last_failure_timestamp_seconds{job="tenantry", namespace="tenantry", application="db"}
    values: 60+0x120
  - series: tenantry_backup_last_success_timestamp_seconds{job="tenantry", namespace="tenantry", application="db"}
    values: 90+0x120
  - series: tenantry_backup_plan_missed_slots{job="tenantry", namespace="tenantry", plan="nightly"}
    values: 4+0x120
  - series: tenantry_backup_due_timestamp_seconds{job="tenantry", namespace="tenantry"}
    values: 9000+0x120
  - series: tenantry_backup_uncatalogued{job="tenantry", namespace="tenantry", tenant="shop"}
    values: 0x100 1x19 0
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples: []
- name: failing
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_backup_idle{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_backup_last_failure_timestamp_seconds{job="tenantry", namespace="tenantry", application="db"}
    values: 90+0x120
  - series: tenantry_backup_last_success_timestamp_seconds{job="tenantry", namespace="tenantry", application="db"}
    values: 60+0x120
  - series: tenantry_backup_plan_missed_slots{job="tenantry", namespace="tenantry", plan="nightly"}
    values: 4+0x60 5+0x60
  - series: tenantry_backup_uncatalogued{job="tenantry", namespace="tenantry", tenant="shop"}
    values: 2+0x120
  - series: tenantry_backup_earlier_tenant{job="tenantry", namespace="tenantry", tenant="shop"}
    values: 1+0x120
  - series: tenantry_backup_platform_key_exposed{job="tenantry", namespace="tenantry", tenant="shop"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryBackupIdle"}', value: 1}
    - {labels: '{alertname="TenantryBackupFails"}', value: 1}
    - {labels: '{alertname="TenantryPlanMissedRuns"}', value: 1}
    - {labels: '{alertname="TenantryNoBackupIsDue"}', value: 1}
    - {labels: '{alertname="TenantryPlatformKeyExposed"}', value: 1}
    - {labels: '{alertname="TenantryEarlierTenant"}', value: 1}
    - {labels: '{alertname="TenantryBackupsNotCatalogued"}', value: 1}
- name: failing with no success ever
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_backup_idle{job="tenantry", namespace="tenantry"}
    values: 0+0x120
  - series: tenantry_backup_last_failure_timestamp_seconds{job="tenantry", namespace="tenantry", application="db"}
    values: 90+0x120
  - series: tenantry_backup_last_success_timestamp_seconds{job="tenantry", namespace="tenantry", application="other"}
    values: 99+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryBackupFails"}', value: 1}
- name: absent
  interval: 1m
  input_series:
  - series: tenantry_leader{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryBackupAbsent"}', value: 1}
- name: failing with lost, overdue and unprotected Backups
  interval: 1m
  input_series:
  - series: tenantry_backup_unhealthy{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_backup_due_timestamp_seconds{job="tenantry", namespace="tenantry", plan="late"}
    values: 3600+0x120
  - series: tenantry_backup_due_timestamp_seconds{job="tenantry", namespace="tenantry", plan="in-time"}
    values: 9000+0x120
  - series: tenantry_backup_plan_broken{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  - series: tenantry_backup_policy_failing{job="tenantry", namespace="tenantry"}
    values: 1+0x120
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 2h
    exp_samples:
    - {labels: '{alertname="TenantryBackupUnhealthy"}', value: 1}
    - {labels: '{alertname="TenantryBackupOverdue"}', value: 1}
    - {labels: '{alertname="TenantryPlanBroken"}', value: 1}
    - {labels: '{alertname="TenantryBackupPolicyFails"}', value: 1}
