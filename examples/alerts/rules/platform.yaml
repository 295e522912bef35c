apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: platform
spec:
  groups:
  - name: storage
    rules:
    - alert: BucketNearQuota
      expr: bucket_bytes{kind="used"} / bucket_bytes{kind="quota"} > 0.9
      for: 15m
    - record: tenant:s3_errors:rate5m
      expr: sum by (tenant) (rate(s3_errors_total[5m]))
    - alert: S3Failing
      expr: tenant:s3_errors:rate5m > 1
      for: 10m
      annotations:
        summary: Requests for {{ $labels.bucket }} are failing
  - name: databases
    rules:
    - alert: DatabaseWithoutPrimary
      expr: |
        count by (tenant) (
          postgres_is_primary == 1
        ) == 0
      for: 2m
    - alert: Watchdog
      expr: vector(1)
---
apiVersion: operator.victoriametrics.com/v1beta1
kind: VMRule
metadata:
  name: metering
spec:
  groups:
  - name: metering
    rules:
    - alert: MeterSilent
      expr: lag(bucket_bytes[1h]) > 600
