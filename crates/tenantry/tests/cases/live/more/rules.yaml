groups:
- name: more
  rules:
  - alert: RatioAsPercent
    expr: tank_fill_ratio > 90
    labels: {expect: wrong-unit}
  - alert: ShareAsPercent
    expr: 1 - mill_store_free_bytes / mill_store_size_bytes > 90
    labels: {expect: wrong-unit}
  - alert: MeanAsMilliseconds
    expr: rate(mill_pause_seconds_sum[5m]) / rate(mill_pause_seconds_count[5m]) > 500
    labels: {expect: wrong-unit}
  - alert: BytesAsGigabytes
    expr: mill_store_free_bytes < 5
    labels: {expect: wrong-unit}
  - alert: MegabytesAsBytes
    expr: mill_memory_megabytes > 4 * 1e9
    labels: {expect: wrong-unit}
  - alert: MicrosecondsAsSeconds
    expr: time() - mill_last_run_timestamp > 3600 or absent(mill_last_run_timestamp)
    labels: {expect: wrong-unit}
  - alert: QuietLag
    expr: mill_lag_seconds > 100
    labels: {expect: none}
  - alert: BucketsOfSummary
    expr: histogram_quantile(0.9, rate(mill_pause_seconds_bucket[5m])) > 1
    labels: {expect: unknown-metric}
  - alert: BareFamily
    expr: mill_pause_seconds > 1
    labels: {expect: unknown-metric}
  - alert: SurplusSuffix
    expr: rate(mill_sacks_total[5m]) > 10
    labels: {expect: unknown-metric}
  - alert: MisspeltDeclaredCounter
    expr: increase(mill_spils_failed_total[10m]) > 0
    labels: {expect: unknown-metric}
  - alert: OtherWordForFailure
    expr: rate(mill_order_failures_total[5m]) > 1
    labels: {expect: unknown-metric}
  - alert: UndeclaredErrorCounter
    expr: increase(mill_belt_errors_total[10m]) > 0
    labels: {expect: none}
  - alert: RecordedFromNothing
    expr: job:mill_loads:sum > 10
    labels: {expect: unknown-metric}
  - alert: RecordedFromRareState
    expr: job:mill_failures:rate5m > 1
    labels: {expect: none}
  - alert: GaugeVanished
    expr: mill_orders_pending > 100
    labels: {expect: vanished-series}
  - alert: LabelRenamed
    expr: mill_flour_level{bin="north"} > 9
    labels: {expect: vanished-series}
  - alert: CounterWentWithItsProcess
    expr: increase(mill_crashes_total[10m]) > 0
    labels: {expect: none}
  - alert: StatePassed
    expr: mill_door_state{state="Jammed"} == 1
    labels: {expect: none}
  - alert: ValueInAnotherStyle
    expr: mill_door_state{state="broken"} == 1
    labels: {expect: unknown-value}
  - alert: PatternMatchesAPart
    expr: rate(mill_calls_total{path=~"/api"}[5m]) > 10
    labels: {expect: unknown-value}
  - alert: StatusClass
    expr: rate(mill_calls_total{code="5xx"}[5m]) > 1
    labels: {expect: unknown-value}
  - alert: OtherLabelForStatus
    expr: rate(mill_calls_total{status=~"5.."}[5m]) > 1
    labels: {expect: unknown-label}
  - alert: InstancesDiffer
    expr: tank_fill_ratio * on (instance) sluice_open_ratio > 0.5
    labels: {expect: impossible-join}
  - alert: RelabelledApart
    expr: label_replace(tank_fill_ratio, "site", "$1", "instance", "(.*):.*") * on (site) sluice_open_ratio > 0.5
    labels: {expect: impossible-join}
  - alert: RelabelledTogether
    expr: label_replace(tank_fill_ratio, "site", "$1", "instance", "(.*)-.*") * on (site) sluice_open_ratio > 0.5
    labels: {expect: none}
  - alert: DuplicateForHours
    expr: mill_stone_load * on (stone) group_left () mill_stone_info > 8
    labels: {expect: failing-evaluation}
  - alert: DuplicateDuringAnUpdate
    expr: mill_wheel_load * on (wheel) group_left () mill_wheel_info > 8
    labels: {expect: none}
  - alert: SlowTarget
    expr: increase(mill_audits_total[5m]) > 3
    labels: {expect: short-window}
  - alert: WindowBetweenSamples
    expr: max_over_time(tank_fill_ratio[30s]) > 0.9
    labels: {expect: short-window}
  - alert: AbsentAllAlong
    expr: absent(up{job="granary"})
    labels: {expect: fired-throughout}
  - alert: JoinLabelRenamed
    expr: dock_crane_load * on (crane) group_left (maker) dock_crane_info > 8
    labels: {expect: impossible-join vanished-series}
  - alert: PrintedLabelRenamed
    expr: dock_crane_info > 1
    annotations: {summary: '{{ $labels.crane }}'}
    labels: {expect: missing-label}
  - alert: PrintedLabelComesAndGoes
    expr: dock_visitors > 9
    annotations: {summary: '{{ $labels.escort }}'}
    labels: {expect: none}
  - alert: EachLabelMatchesButNotBoth
    expr: dock_berth_depth < dock_berth_limit
    labels: {expect: impossible-join}
  - alert: ErrorsWithoutTheirTotal
    expr: sum by (line) (rate(dock_lift_errors_total[5m])) / sum by (line) (rate(dock_lifts_total[5m])) > 0.1
    labels: {expect: impossible-join}
  - alert: DuplicateBehindAFilter
    expr: (dock_berth_depth < 5) * on (berth) group_left () dock_berth_info
    labels: {expect: failing-evaluation}
  - alert: UniqueBehindAFilter
    expr: (dock_berth_depth < 5) * on (berth) group_left () max by (berth) (dock_berth_info)
    labels: {expect: none}
  - alert: OtherWordForAnOutcome
    expr: rate(dock_lifts_total{result="error"}[5m]) > 1
    labels: {expect: unknown-value}
  - alert: RareOutcome
    expr: rate(dock_lifts_total{result="timeout"}[5m]) > 1
    labels: {expect: none}
  - alert: LabelOfAnotherJob
    expr: rate(dock_calls_total{job="dock", status=~"5.."}[5m]) > 1
    labels: {expect: unknown-value}
  - alert: RareStatusOfThatJob
    expr: rate(dock_calls_total{job="tug", status=~"5.."}[5m]) > 1
    labels: {expect: none}
  - alert: InstanceOfAnotherJob
    expr: rate(dock_calls_total{job="dock", instance="tug-0:9400"}[5m]) > 9
    labels: {expect: unknown-value}
  - alert: NoSuchQueue
    expr: dock_queue_trucks{queue="transit"} > 100
    labels: {expect: unknown-value}
  - alert: QueueOfFailures
    expr: dock_queue_trucks{queue="dead-letter"} > 0
    labels: {expect: none}
  - alert: QueueVanished
    expr: dock_queue_trucks{queue="export"} > 100
    labels: {expect: vanished-series}
  - alert: GateVanished
    expr: dock_queue_trucks{gate="west"} > 100
    labels: {expect: vanished-series}
  - alert: ExclusionOnAnotherLabel
    expr: dock_queue_trucks{name!="spare"} > 100
    labels: {expect: idle-exclusion}
  - alert: RatioByItsHelp
    expr: dock_fill > 80
    labels: {expect: wrong-unit}
  - alert: RatioByItsValues
    expr: dock_cpu_utilization > 80
    labels: {expect: wrong-unit}
  - alert: SecondsAsDays
    expr: dock_permit_expiry_seconds < 30
    labels: {expect: wrong-unit}
  - alert: DaysAsSeconds
    expr: dock_uptime_days > 30 * 86400
    labels: {expect: wrong-unit}
  - alert: SlowerThanTheLookBack
    expr: dock_tide_metres > 4
    for: 15m
    labels: {expect: short-window}
  - alert: SlowButBridged
    expr: last_over_time(dock_tide_metres[20m]) > 4
    for: 15m
    labels: {expect: none}
  - alert: HourlyTarget
    expr: increase(dock_surveys_total[1h]) > 3
    labels: {expect: short-window}
  - alert: FiringSinceItsMetricAppeared
    expr: dock_turn_milliseconds > 0.5
    labels: {expect: fired-throughout}
  - alert: MarkerOfALongState
    expr: dock_strike > 0
    labels: {expect: none}
  - alert: EightTimesEveryDay
    expr: dock_swell_metres > 4
    labels: {expect: flapping-alert}
  - alert: OutcomeIsALabel
    expr: rate(dock_lifts_failed_total[5m]) > 1
    labels: {expect: unknown-metric}
  - alert: UndeclaredCounterOfRareEvents
    expr: sum(increase(dock_collisions_total[1h])) > 0
    labels: {expect: none}
  - alert: NoSuchLevel
    expr: dock_pending_containers > 100
    labels: {expect: unknown-metric}
  - alert: LatencyAsMilliseconds
    expr: dock_radio_latency_seconds > 300
    labels: {expect: wrong-unit}
  - alert: LazyCounterOfAnyName
    expr: increase(yard_breaker_trips_total[10m]) > 0
    labels: {expect: none}
  - alert: UndeclaredCounterOfFewEvents
    expr: increase(yard_chargebacks_total[1h]) > 3
    labels: {expect: none}
  - alert: RestartsInNoSuchNamespace
    expr: increase(yard_restarts_total{namespace="shopping"}[10m]) > 3
    labels: {expect: unknown-value}
  - alert: NoErrorInThatNamespaceYet
    expr: increase(yard_faults_total{namespace="mail"}[10m]) > 3
    labels: {expect: none}
  - alert: OutcomeRenamed
    expr: rate(yard_jobs_total{status="failed"}[5m]) > 1
    labels: {expect: vanished-series}
  - alert: StatusCodeBecameAClass
    expr: rate(yard_calls_total{code=~"5[0-9][0-9]"}[5m]) > 1
    labels: {expect: vanished-series}
  - alert: UnrelatedQuotient
    expr: dock_queue_trucks{queue="import"} / on () group_left yard_limit{pier="south"} > 80
    labels: {expect: none}
  - alert: Odds
    expr: rate(yard_misses_total[5m]) / rate(yard_hits_total[5m]) > 10
    labels: {expect: none}
  - alert: QuietBatch
    expr: yard_batch_duration_seconds > 4000
    labels: {expect: none}
  - alert: SelectedDivisorNeverPairs
    expr: yard_used / on (berth, pier) yard_limit{kind="depth"} > 0.9
    labels: {expect: impossible-join}
  - alert: NamePatternMatchesNothing
    expr: '{__name__=~"yard_usd_.*"} > 9'
    labels: {expect: unknown-metric}
  - alert: NamePatternMatches
    expr: '{__name__=~"yard_use.*"} > 9'
    labels: {expect: none}
  - alert: NamePatternOfErrors
    expr: '{__name__=~"yard_.*_errors_total"} > 0'
    labels: {expect: none}
  - alert: StateOneLetterAway
    expr: yard_run_status{status="paused"} == 1
    labels: {expect: none}
