# One broken rule for each kind of fault.
groups:
- name: annotation-dropped-label
  rules:
  - alert: AnnotationDroppedLabel
    expr: sum by (site) (rate(lift_faults_total[5m])) > 0
    for: 5m
    labels:
      form: broken
    annotations:
      summary: car [{{ $labels.car }}] is faulting
- name: bool
  rules:
  - alert: Bool
    expr: kiln_backlog_items > bool 50
    for: 5m
    labels:
      form: broken
- name: contradiction
  rules:
  - alert: Contradiction
    expr: cellar_celsius < 8 and cellar_celsius > 14
    for: 5m
    labels:
      form: broken
- name: count-zero
  rules:
  - alert: CountZero
    expr: count by (site) (pump_running) == 0
    for: 5m
    labels:
      form: broken
- name: join-absent
  rules:
  - alert: JoinAbsent
    expr: crate_packed{site="x"} == 1 and absent(crate_shipped)
    for: 5m
    labels:
      form: broken
- name: join-conflicting-values
  rules:
  - alert: JoinConflictingValues
    expr: silo_tonnes{grain="oat"} + silo_tonnes{grain="rye"} > 500
    for: 5m
    labels:
      form: broken
- name: join-dropped-label
  rules:
  - alert: JoinDroppedLabel
    expr: sum(increase(press_sheets_total[5m])) < 1 and press_standby{site="x"} == 0
    for: 5m
    labels:
      form: broken
- name: negative-rate
  rules:
  - alert: NegativeRate
    expr: rate(radio_syncs_total[5m]) < 0
    for: 5m
    labels:
      form: broken
- name: no-comparison
  rules:
  - alert: NoComparison
    expr: sum by (queue) (rate(ferry_rejects_total[5m]))
    for: 5m
    labels:
      form: broken
- name: quantile-no-le
  rules:
  - alert: QuantileNoLe
    expr: histogram_quantile(0.9, sum by (queue) (rate(oven_bake_seconds_bucket[5m]))) > 2
    for: 5m
    labels:
      form: broken
- name: raw-buckets
  rules:
  - alert: RawBuckets
    expr: histogram_quantile(0.9, sum by (queue, le) (oven_bake_seconds_bucket)) > 2
    for: 5m
    labels:
      form: broken
- name: raw-counter
  rules:
  - alert: RawCounter
    expr: sum by (queue) (mill_jams_total) > 0
    for: 5m
    labels:
      form: broken
- name: sum-of-zeros
  rules:
  - alert: SumOfZeros
    expr: sum by (site) (till_config_valid == 0) > 0
    for: 5m
    labels:
      form: broken
- name: timestamp-lookback
  rules:
  - alert: TimestampLookback
    expr: time() - timestamp(buoy_reading) > 900
    for: 5m
    labels:
      form: broken
- name: value-in-label
  rules:
  - alert: ValueInLabel
    expr: tank_fill_percent > 70
    for: 5m
    labels:
      form: broken
      level: '{{ $value }}'
- name: vanished-target
  rules:
  - alert: VanishedTarget
    expr: up{job="turnstile"} == 0
    for: 5m
    labels:
      form: broken
- name: vector-fallback-unmatched
  rules:
  - alert: VectorFallbackUnmatched
    expr: sum by (site) (rate(relay_timeouts_total[5m])) + (sum by (site) (rate(relay_refusals_total[5m])) or vector(0)) > 0.1
    for: 5m
    labels:
      form: broken
- name: vector-phantom
  rules:
  - alert: VectorPhantom
    expr: time() - (ledger_export_last_ok_seconds{task="nightly"} or vector(0)) > 1800
    for: 5m
    labels:
      form: broken
