# yq .spec alert.yaml > rules.yaml && promtool test rules alert.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: healthy
  interval: 5m
  input_series:
  - series: kube_cronjob_status_last_successful_time{namespace="monitoring", cronjob="grafana-token"}
    values: 0+300x36
  alert_rule_test:
  - {eval_time: 3h, alertname: GrafanaTokenNotChecked, exp_alerts: []}
- name: stale
  interval: 1m
  input_series:
  - series: kube_cronjob_status_last_successful_time{namespace="monitoring", cronjob="grafana-token"}
    values: 0+0x120
  alert_rule_test:
  - {eval_time: 75m, alertname: GrafanaTokenNotChecked, exp_alerts: []}
  - eval_time: 76m
    alertname: GrafanaTokenNotChecked
    exp_alerts: &fires
    - exp_labels: {severity: warning, namespace: monitoring, cronjob: grafana-token}
      exp_annotations:
        summary: The CronJob monitoring/grafana-token has not seen its Grafana token work for an hour.
- name: never succeeded
  interval: 1m
  input_series:
  - series: kube_cronjob_status_last_successful_time{namespace="monitoring", cronjob="another"}
    values: 0+60x30
  alert_rule_test:
  - {eval_time: 14m, alertname: GrafanaTokenNotChecked, exp_alerts: []}
  - {eval_time: 15m, alertname: GrafanaTokenNotChecked, exp_alerts: *fires}
