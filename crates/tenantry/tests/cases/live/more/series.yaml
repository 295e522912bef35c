metrics:
  tank_fill_ratio: gauge Share of the tank that is full.
  mill_pause_seconds: summary Time that the mill stands still.
  mill_sacks: counter Sacks filled.
  mill_spills_failed_total: counter Spills that could not be swept up.
  mill_order_errors_total: counter Orders that failed.
  mill_orders_pending: gauge Orders that wait.
  mill_crashes_total: counter Crashes.
  mill_calls_total: counter Calls answered.
  mill_store_free_bytes: gauge Free space.
  mill_store_size_bytes: gauge All space.
  mill_memory_megabytes: gauge Memory in use.
  mill_last_run_timestamp: gauge When it last ran.
  mill_lag_seconds: gauge How far behind it is.
  mill_door_state: gauge 1 for the state that a door is in.
  mill_flour_level: gauge Flour in store.
  mill_stone_load: gauge Load on a stone.
  mill_stone_info: gauge Facts about a stone.
  mill_wheel_load: gauge Load on a wheel.
  mill_wheel_info: gauge Facts about a wheel.
  mill_audits_total: counter Audits, counted every five minutes.
  sluice_open_ratio: gauge How far the sluice is open.
  dock_crane_load: gauge Load on a crane.
  dock_crane_info: gauge Facts about a crane.
  dock_berth_depth: gauge Depth of the water.
  dock_berth_info: gauge Facts about a berth.
  dock_berth_limit: gauge The least depth that is safe.
  dock_lifts_total: counter Lifts.
  dock_lift_errors_total: counter Lifts that failed.
  dock_calls_total: counter Calls answered.
  dock_queue_trucks: gauge Trucks that wait.
  dock_fill: gauge How full the yard is, from 0 to 1.
  dock_cpu_utilization: gauge Use of the processor.
  dock_permit_expiry_seconds: gauge Time until the permit ends.
  dock_uptime_days: gauge Time since the start.
  dock_tide_metres: gauge Read every ten minutes.
  dock_surveys_total: counter Surveys, counted every hour.
  dock_turn_milliseconds: gauge Time that a turn takes.
  dock_strike: gauge There while a strike lasts.
  dock_swell_metres: gauge Height of the swell.
  dock_visitors: gauge Visitors.
  dock_radio_latency_seconds: gauge Time to answer a call.
  yard_breaker_trips_total: counter Trips of a breaker.
  yard_restarts_total: counter Restarts.
  yard_faults_total: counter Faults, from the first on.
  yard_jobs_total: counter Jobs.
  yard_calls_total: counter Calls answered.
  slipway_retries_total: counter Calls made again.
  slipway_bad_orders_total: counter Orders that were refused.
  yard_misses_total: counter Look-ups that missed.
  yard_hits_total: counter Look-ups that hit.
  yard_batch_duration_seconds: gauge Time that the last batch took.
  yard_used: gauge Depth in use.
  yard_limit: gauge Depth allowed.
  yard_run_status: gauge 1 for the state of the last run.
  lk_lvl: gauge Height of the water.
  sluice_water_metres: gauge Height of the water.
targets:
  dock dock-0:9400:
    dock_radio_latency_seconds: 0.05~0.2
    dock_crane_load{crane="a"}: 1~5
    dock_crane_info{crane="a",maker="x"}: 1; -2d _
    dock_crane_info{crane_name="a",maker="x"}: _; -2d 1
    dock_berth_depth{berth="1",pier="north"}: 8~9
    dock_berth_depth{berth="2",pier="south"}: 8~9
    dock_berth_limit{berth="2",pier="north"}: 5
    dock_berth_limit{berth="1",pier="south"}: 5
    dock_berth_info{berth="1",owner="a"}: 1
    dock_berth_info{berth="1",owner="b"}: 1
    dock_lifts_total{line="Nordic",result="ok"}: "+1"
    dock_lifts_total{line="Nordic",result="failure"}: "+0.01"
    dock_lift_errors_total{line="nordic"}: "+0.01"
    dock_calls_total{code="200"}: "+1"
    dock_queue_trucks{queue="import",gate="east"}: 1~9
    dock_queue_trucks{queue="spare",gate="trial"}: 1~9; -30h 500; -29h 1~9
    dock_queue_trucks{queue="export",gate="west"}: 1~9; -2d _
    dock_fill: 0.2~0.7
    dock_cpu_utilization: 0.2~0.7
    dock_permit_expiry_seconds: 5e6~6e6
    dock_uptime_days: 1~9
    dock_tide_metres: 3,_*9
    dock_surveys_total: 7,_*59
    dock_turn_milliseconds: _; -3d 200~400
    dock_strike: _; -3d 1
    dock_swell_metres: 1~5
    dock_visitors{group="crew"}: 1~5
    dock_visitors{group="press",escort="a"}: _; -5d 2; -3d _
  yard yard-0:9400:
    yard_breaker_trips_total: _; -6d 1; -5d 2; -1d _
    yard_restarts_total{namespace="shop"}: 0
    yard_faults_total{namespace="shop"}: 1; -2d 2
    yard_jobs_total{status="failed"}: +0.01; -2d _
    yard_jobs_total{status="error"}: _; -2d +0.01
    yard_calls_total{code="500"}: +0.01; -2d _
    yard_calls_total{code="5xx"}: _; -2d +0.01
    slipway_retries_total: +0.5; -2d _
    slipway_bad_orders_total: _; -2d +0.01
    yard_misses_total: "+0.1"
    yard_hits_total: "+1"
    yard_batch_duration_seconds: 20~40
    yard_used{berth="1",pier="north"}: 1~9
    yard_used{berth="2",pier="south"}: 1~9
    yard_limit{berth="2",pier="north",kind="depth"}: 100
    yard_limit{berth="1",pier="south",kind="depth"}: 100
    yard_run_status{status="passed"}: 1
  tug tug-0:9400:
    dock_calls_total{status="200"}: "+1"
  mill mill-0:9400:
    tank_fill_ratio: 0.3~0.8
    mill_pause_seconds_sum: "+0.2"
    mill_pause_seconds_count: "+1"
    mill_sacks: "+2"
    mill_spills_failed_total: _
    mill_order_errors_total: "+0.01"
    mill_orders_pending: 10~60; -2d _
    mill_crashes_total: 2; -2d _
    mill_calls_total{path="/api/sacks",code="200"}: "+5"
    mill_store_free_bytes: 2e9~8e9
    mill_store_size_bytes: 1e10
    mill_memory_megabytes: 900~2000
    mill_last_run_timestamp: 1.7e15
    mill_lag_seconds: 0.1~0.9
    mill_door_state{door="east",state="Open"}: 1
    mill_door_state{door="west",state="Closed"}: 1
    mill_door_state{door="west",state="Jammed"}: _; -5d 1; -3d _
    mill_flour_level{silo="north"}: _; -1d 5
    mill_flour_level{bin="north"}: 5; -1d _
    mill_stone_load{stone="upper"}: 1~5; -30h 9; -28h 1~5
    mill_stone_info{stone="upper",maker="a"}: 1
    mill_stone_info{stone="upper",maker="b"}: _; -31h 1; -27h _
    mill_wheel_load{wheel="w-1"}: 1~5
    mill_wheel_info{wheel="w-1",version="1"}: 1; -3000m _
    mill_wheel_info{wheel="w-1",version="2"}: _; -3000m 1
    mill_audits_total: 7,_*4
  sluice sluice-0:9100:
    lk_lvl: 1~3; -2d _
    sluice_water_metres: _; -2d 1~3
    sluice_open_ratio{site="mill"}: 0.4
rules:
  job:mill_loads:sum: sum by (job) (mill_stone_laod)
  job:mill_failures:rate5m: sum by (job) (rate(mill_calls_total{code=~"5.."}[5m]))
