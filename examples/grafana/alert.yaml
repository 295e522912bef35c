# `absent` covers a job that has never succeeded, for which kube-state-metrics has no series.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: grafana-token, namespace: monitoring}
spec:
  groups:
  - name: grafana-token
    rules:
    - alert: GrafanaTokenNotChecked
      expr: |
        absent(kube_cronjob_status_last_successful_time{namespace="monitoring", cronjob="grafana-token"})
        or
        (time() - kube_cronjob_status_last_successful_time{namespace="monitoring", cronjob="grafana-token"} > 3600)
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: The CronJob {{ $labels.namespace }}/{{ $labels.cronjob }} has not seen its Grafana token work for an hour.
