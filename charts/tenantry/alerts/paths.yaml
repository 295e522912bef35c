groups:
- name: tenantry-paths
  rules:
  - alert: TenantryPathsAbsent
    expr: |
      absent(tenantry_paths_surveyed{job="tenantry", namespace="tenantry"})
      and on () tenantry_leader{job="tenantry", namespace="tenantry"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: tenantry runs, but knows of no SharedService.
  - alert: TenantryTenantsCutOff
    expr: tenantry_paths_consumers{job="tenantry", namespace="tenantry", state="blocked"} > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} tenants cannot reach the SharedService {{ $labels.shared_service }}."
  - alert: TenantryPathsUncertain
    expr: tenantry_paths_consumers{job="tenantry", namespace="tenantry", state="depends"} > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: It is not known whether {{ $value }} tenants reach the SharedService {{ $labels.shared_service }}.
  - alert: TenantrySharedServiceNotSurveyed
    expr: tenantry_paths_surveyed{job="tenantry", namespace="tenantry"} == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Nothing is known of the SharedService {{ $labels.shared_service }}. Its status says why.
  - alert: TenantryProbesFail
    expr: |
      count by (shared_service, endpoint, reason) (tenantry_paths_probe{job="tenantry", namespace="tenantry", result="failed"})
      > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Pods in {{ $value }} tenants cannot use {{ $labels.endpoint }} ({{ $labels.reason }}).
  - alert: TenantryProbesDoNotRun
    expr: count by (shared_service) (tenantry_paths_probe{job="tenantry", namespace="tenantry", result="untested"}) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} paths to the SharedService {{ $labels.shared_service }} are untested. Its status says why."
