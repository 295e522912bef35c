groups:
- name: tenantry-grafana-token
  rules:
  # The metric is from kube-state-metrics, which has none for a job that has never succeeded.
  - alert: TenantryGrafanaTokenNotChecked
    expr: |
      absent(kube_cronjob_status_last_successful_time{cronjob="tenantry-grafana-token", namespace="tenantry"})
      or (time() - kube_cronjob_status_last_successful_time{cronjob="tenantry-grafana-token", namespace="tenantry"} > 3600)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The CronJob has not seen its Grafana token work for an hour.
