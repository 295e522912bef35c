groups:
- name: tenantry-backup
  rules:
  - alert: TenantryBackupAbsent
    expr: |
      absent(tenantry_backup_idle{job="tenantry", namespace="tenantry"})
      and on () tenantry_leader{job="tenantry", namespace="tenantry"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: tenantry runs, but says nothing of backups.
  - alert: TenantryBackupIdle
    expr: tenantry_backup_idle{job="tenantry", namespace="tenantry"} == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: tenantry runs no backups, as Cozystack's controllers hold their leases.
  # With `unless`, an application that has never had a success counts too.
  - alert: TenantryBackupFails
    expr: |
      max by (tenant, kind, application) (tenantry_backup_last_failure_timestamp_seconds{job="tenantry", namespace="tenantry"})
      unless (
        max by (tenant, kind, application) (tenantry_backup_last_success_timestamp_seconds{job="tenantry", namespace="tenantry"})
        > max by (tenant, kind, application) (tenantry_backup_last_failure_timestamp_seconds{job="tenantry", namespace="tenantry"})
      )
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The last backup of {{ $labels.kind }} {{ $labels.tenant }}/{{ $labels.application }} failed.
  - alert: TenantryPlanMissedRuns
    expr: |
      max by (tenant, plan) (tenantry_backup_plan_missed_slots{job="tenantry", namespace="tenantry"})
      > min by (tenant, plan) (min_over_time(tenantry_backup_plan_missed_slots{job="tenantry", namespace="tenantry"}[1d]))
    labels: {severity: warning}
    annotations:
      summary: The Plan {{ $labels.tenant }}/{{ $labels.plan }} has missed a run in the last day.
  - alert: TenantryPlatformKeyExposed
    expr: tenantry_backup_platform_key_exposed{job="tenantry", namespace="tenantry"} == 1
    labels: {severity: critical}
    annotations:
      summary: The platform's key to the bucket has been in the namespace {{ $labels.tenant }}. Rotate it.
  - alert: TenantryEarlierTenant
    expr: tenantry_backup_earlier_tenant{job="tenantry", namespace="tenantry"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The namespace {{ $labels.tenant }} gets no backups until those of an earlier one of its name are handed over or cleared.
  - alert: TenantryBackupsNotCatalogued
    expr: tenantry_backup_uncatalogued{job="tenantry", namespace="tenantry"} > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Backups of {{ $labels.tenant }} are not in the bucket's catalogue, and would be lost with the cluster.
  - alert: TenantryBackupUnhealthy
    expr: tenantry_backup_unhealthy{job="tenantry", namespace="tenantry"} > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: A Backup of {{ $labels.kind }} {{ $labels.tenant }}/{{ $labels.application }} is lost or suspect ({{ $labels.reason }}).
  - alert: TenantryBackupOverdue
    expr: time() > tenantry_backup_due_timestamp_seconds{job="tenantry", namespace="tenantry"}
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The newest good Backup of {{ $labels.kind }} {{ $labels.tenant }}/{{ $labels.application }} is too old, or there is none.
  - alert: TenantryNoBackupIsDue
    expr: |
      absent(tenantry_backup_due_timestamp_seconds{job="tenantry", namespace="tenantry"})
      and on () tenantry_backup_plan_missed_slots{job="tenantry", namespace="tenantry"}
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: There are Plans, and no Backup is due. All are suspended, or Backups cannot be watched.
  - alert: TenantryPlanBroken
    expr: tenantry_backup_plan_broken{job="tenantry", namespace="tenantry"} == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The Plan {{ $labels.tenant }}/{{ $labels.plan }} cannot give a Backup ({{ $labels.reason }}).
  - alert: TenantryBackupPolicyFails
    expr: tenantry_backup_policy_failing{job="tenantry", namespace="tenantry"} == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The BackupPolicy {{ $labels.policy }} does not protect all that it selects ({{ $labels.reason }}).
