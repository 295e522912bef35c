groups:
- name: tenantry-alerts
  rules:
  - alert: TenantryAlertRuleBroken
    expr: max by (tenant, object, rule, check) (tenantry_alert_findings{job="tenantry", namespace="tenantry", severity="error"}) > 0
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: The rule {{ $labels.rule }} in {{ $labels.object }} does not work.
      description: tenantry's log has the finding, and `tenantry explain {{ $labels.check }}` says what it means.
  - alert: TenantryAlertRulesNotChecked
    expr: |
      sum(tenantry_alert_rules_not_checked{job="tenantry", namespace="tenantry"})
      > sum(tenantry_alert_rules_checked{job="tenantry", namespace="tenantry"})
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Most alert rules are not being checked. `tenantry check --cluster --prometheus URL` says why.
  - alert: TenantryAlertCheckStale
    expr: |
      (
        time() - max(tenantry_alerts_last_check_timestamp_seconds{job="tenantry", namespace="tenantry"}) > 1800
        or absent(tenantry_alerts_last_check_timestamp_seconds{job="tenantry", namespace="tenantry"})
      )
      and on () tenantry_leader{job="tenantry", namespace="tenantry"} == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: tenantry runs, but has not checked the alert rules against their Prometheus lately. Its log says why.
