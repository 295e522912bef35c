groups:
- name: tenantry-meter
  rules:
  - alert: TenantryMeterAbsent
    expr: |
      absent(tenantry_meter_bucket_sizes{job="tenantry", namespace="tenantry"})
      and on () tenantry_leader{job="tenantry", namespace="tenantry"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: tenantry runs, but says nothing of the meter.
  - alert: TenantryBucketSizesNotMeasured
    expr: tenantry_meter_bucket_sizes{job="tenantry", namespace="tenantry", state!="measured", reason!~"NotProvisioned|TenantRunsStack"} > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} bucket sizes are {{ $labels.state }}: {{ $labels.reason }}."
  - alert: TenantryMeterBehind
    expr: tenantry_meter_unfinished_objects{job="tenantry", namespace="tenantry"} > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} Workloads or monitors wait to be written."
