//! What is counted, and what it costs.

use super::*;

on_both!(
    a_ledger_of_version_1_keeps_its_totals,
    a_pod_counts_by_the_clusters_times,
    pods_of_one_name_are_kept_apart,
    looking_again_adds_nothing,
    downtime_is_a_gap_and_what_remains_is_exact,
    what_nobody_saw_is_held_or_unknown,
    samples_replace_what_was_held,
    sums_are_exact_beyond_64_bits,
    costs_are_rounded_once_and_unpriced_is_not_free,
    descendants_are_rolled_up_once,
    nothing_counts_from_before_its_creation,
    a_jump_of_the_clock_is_not_billed,
    time_before_the_ledger_began_is_held,
);

/// github.com/opencost/opencost/issues/232 and /2960: evicted pods were charged for ever, and pods
/// that were scheduled but not running were free.
fn a_pod_counts_by_the_clusters_times(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.see(7, pod("evicted", 0, 2))?;
    ledger.see(7, object(Source::Pods, "pulling", 0, "nvidia.com/gpu", Reading::Measured(ONE)))?;
    ledger.see(630, finished(pod("evicted", 0, 2), 600))?;
    ledger.tell(2000, Event::Deleted("evicted".into()))?;
    ledger.watch_until(HOUR)?;
    let rows = ledger.rows(0..HOUR, &["resource", "exact", "quantity", "unit"])?;
    assert_eq!(rows, ["cpu 1200 0.33 core-hours", "nvidia.com/gpu 3600 1.00 GPU-hours"]);
    assert_eq!(ledger.json(request(0..HOUR))?["complete"], true);
    assert_eq!(ledger.json(request(-1..HOUR))?["complete"], false, "the ledger began later");
    assert_eq!(ledger.json(request(0..HOUR + 1))?["complete"], false, "it is not final");
    Ok(())
}

/// github.com/opencost/opencost/issues/991: they were merged, with the time between them.
fn pods_of_one_name_are_kept_apart(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    for (uid, start) in [("first", 0), ("second", 3000)] {
        ledger.see(start, ObjectState { name: "pod-db-0".into(), ..pod(uid, start, 1) })?;
        ledger.tell(start + 600, Event::Deleted(uid.into()))?;
    }
    assert_eq!(ledger.rows(0..DAY, &["exact"])?, ["1200"]);
    let rows = &ledger.json(Request { grouping: Grouping::Workload, ..request(0..DAY) })?["rows"];
    assert_eq!(
        pick(rows, &["workload", "uid", "exact"]),
        ["pod-db-0 first 600", "pod-db-0 second 600"]
    );
    Ok(())
}

/// github.com/project-koku/koku-metrics-operator/pull/81: a sum was multiplied by its samples.
fn looking_again_adds_nothing(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    for minute in 0..60 {
        ledger.see(minute * 60, pod("steady", 0, 1))?;
        ledger.watch_until(minute * 60 + 60)?;
    }
    assert_eq!(ledger.rows(0..DAY, &["exact"])?, ["3600"]);
    let rows = "SELECT (SELECT COUNT(*) FROM intervals) + (SELECT COUNT(*) FROM open_intervals)";
    assert_eq!(ledger.count(rows)?, 1);
    Ok(())
}

fn downtime_is_a_gap_and_what_remains_is_exact(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    for uid in ["stays", "finishes", "vanishes", "fails"] {
        ledger.see(0, pod(uid, 0, 1))?;
    }
    ledger.watch_until(100)?;
    assert_eq!(ledger.gaps(0..500)?, ["2026-03-01T00:01:40Z 400 NotRecording"]);
    assert_eq!(ledger.rows(0..500, &["exact"])?, ["400"]);

    let some_time_after = |uid, start, at| ObjectState {
        end: Some(End::NotBefore(MARCH + at)),
        ..pod(uid, start, 1)
    };
    let found = [
        pod("stays", 0, 1),
        finished(pod("finishes", 0, 1), 250),
        some_time_after("fails", 0, 40),
        pod("new", 300, 1),
        finished(pod("brief", 400, 1), 420),
        some_time_after("old", -50, -40),
    ];
    ledger.restart(1000, &found)?;
    ledger.watch_until(2000)?;
    let rows = &ledger.json(Request { grouping: Grouping::Workload, ..request(0..2000) })?["rows"];
    let expected =
        ["brief 20", "fails 100", "finishes 250", "new 1700", "stays 2000", "vanishes 100"];
    assert_eq!(pick(rows, &["uid", "exact"]), expected);
    assert_eq!(ledger.rows(0..2000, &["held_seconds"])?, ["0"]);
    assert_eq!(ledger.gaps(0..2000)?, ["2026-03-01T00:01:40Z 900 OperatorDown"]);
    assert_eq!(ledger.gaps(990..2000)?, ["2026-03-01T00:16:30Z 10 OperatorDown"]);
    assert!(ledger.gaps(0..100)?.is_empty() && ledger.gaps(1000..2000)?.is_empty());
    Ok(())
}

fn what_nobody_saw_is_held_or_unknown(store: Store) -> Result<()> {
    let mut ledger = Ledger::at(&store.empty()?);
    let hidden = object(Source::Addresses, "lb", 0, "lb", Reading::Unknown);
    ledger.list(
        0,
        &[volume("data", -HOUR, "fast", 10), bucket(Reading::Measured(2 * GIB)), hidden.clone()],
    )?;
    ledger.watch_until(HOUR)?;
    ledger.restart(
        2 * HOUR,
        &[volume("data", -HOUR, "fast", 30), bucket(Reading::NoAnswer), hidden],
    )?;
    ledger.see(3 * HOUR, bucket(Reading::EarlyZero))?;
    ledger.see(4 * HOUR, bucket(Reading::Unknown))?;
    ledger.see(4 * HOUR, ObjectState { readings: None, ..volume("data", -HOUR, "fast", 0) })?;
    ledger.watch_until(5 * HOUR)?;
    let rows =
        ledger.rows(-HOUR..5 * HOUR, &["quantity", "measured", "held", "unknown_seconds"])?;
    assert_eq!(rows, ["null null null 18000", "120.00 70.00 50.00 0", "8.00 2.00 6.00 3600"]);
    Ok(())
}

fn samples_replace_what_was_held(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    // The outage spans the end of the month.
    let outage = 31 * DAY - 2 * HOUR;
    ledger.see(0, bucket(Reading::Measured(GIB)))?;
    ledger.see(outage, bucket(Reading::Held(GIB)))?;
    ledger.see(outage + 4 * HOUR, bucket(Reading::Measured(5 * GIB)))?;
    let later = outage + 5 * HOUR;
    ledger.restart(outage + 4 * HOUR, &[])?;
    let range = ledger.writer.backfills(MARCH + later)?.pop().unwrap();
    let figures = |ledger: &Ledger| ledger.rows(outage..outage + 4 * HOUR, &["measured", "held"]);
    assert_eq!(figures(&ledger)?, ["0.00 4.00"]);

    let span = |hours: Range<i64>, gibibytes: u64| SizeSpan {
        during: MARCH + outage + hours.start * HOUR..MARCH + outage + hours.end * HOUR,
        bytes: gibibytes << 30,
        provenance: Provenance::Measured,
    };
    for _ in 0..2 {
        ledger.tell(
            later,
            Event::Samples(range.clone().into(), Some(vec![span(-9..1, 2), span(1..3, 3)])),
        )?;
        assert_eq!(figures(&ledger)?, ["8.00 1.00"]);
    }
    assert!(ledger.writer.backfills(MARCH + later)?.is_empty());
    let again = ledger.writer.backfills(MARCH + later + HOUR)?.pop().unwrap();
    ledger.tell(
        later + HOUR,
        Event::Samples(again.into(), Some(vec![span(0..1, 2), span(1..9, 3)])),
    )?;
    assert_eq!(figures(&ledger)?, ["11.00 0.00"]);
    assert!(ledger.writer.backfills(MARCH + 99 * DAY)?.is_empty());
    assert_eq!(ledger.rows(outage - HOUR..outage, &["measured"])?, ["1.00"]);
    Ok(())
}

fn sums_are_exact_beyond_64_bits(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    let amount = i128::from(i64::MAX) * ONE + 1;
    for uid in ["closed", "open"] {
        ledger.see(0, object(Source::Pods, uid, 0, "memory", Reading::Measured(amount)))?;
    }
    ledger.tell(31 * DAY, Event::Deleted("closed".into()))?;
    ledger.watch_until(31 * DAY)?;
    let whole = i128::from(i64::MAX) * i128::from(62 * DAY);
    assert_eq!(ledger.rows(0..31 * DAY, &["exact"])?, [format!("{whole}.0053568")]);
    Ok(())
}

fn costs_are_rounded_once_and_unpriced_is_not_free(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    for uid in ["a", "b", "c"] {
        ledger.see(0, finished(pod(uid, -1200, 1), 0))?;
    }
    ledger.see(0, volume("fast", 0, "fast", 10))?;
    ledger.see(0, volume("slow", 0, "slow", 10))?;
    ledger.watch_until(HOUR)?;
    let list = "currency: EUR\nrounding: {mode: half-even}\nresources: {cpu: 0.025}\nstorageClasses: {fast: 10}";
    let priced = Request { prices: Some(prices(list)), ..request(-HOUR..HOUR) };
    let statement = ledger.json(priced.clone())?;
    assert_eq!(
        pick(&statement["rows"], &["quantity", "cost"]),
        ["1.00 0.02", "10.00 100.00", "10.00 null"]
    );
    assert_eq!(statement["total"], serde_json::json!({"cost": "100.02", "fully_priced": false}));
    assert_eq!(statement["unpriced"][0], "slow.storageclass.storage.k8s.io/requests.storage");
    let shares = ledger.json(Request { grouping: Grouping::Workload, ..priced })?;
    assert_eq!(
        (&shares["rows"][0]["cost"], &shares["total"]),
        (&"0.008333".into(), &statement["total"])
    );
    Ok(())
}

fn descendants_are_rolled_up_once(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    let tree = [
        ("root", "", 1),
        ("a", "root", 2),
        // Its labels name only its parent, as before Cozystack 1.6.
        ("dev", "a", 4),
        ("b", "root", 8),
        ("system", "", 16),
    ];
    for (tenant, ancestors, cores) in tree {
        ledger.tell(0, namespace(tenant, tenant, 0, ancestors))?;
        ledger.see(0, ObjectState { tenant: tenant.into(), ..pod(tenant, 0, cores) })?;
    }
    ledger.watch_until(1)?;
    let rows = |roll_up: &str, tenants: &str| {
        let [roll_up, tenants] =
            [roll_up, tenants].map(|names| names.split_whitespace().map(str::to_owned).collect());
        let statement = ledger.json(Request { tenants, roll_up, ..request(0..1) });
        statement.map_or_else(
            |error| error.to_string(),
            |statement| pick(&statement["rows"], &["tenant", "exact"]).join(", "),
        )
    };
    assert_eq!(rows("root", ""), "root 15, system 16");
    assert_eq!(rows("root/*", ""), "a 6, b 8, root 1, system 16");
    assert_eq!(rows("root a", "root a"), "a 6, root 9");
    assert_eq!(rows("", "dev"), "dev 4");
    assert_eq!(rows("", "deb"), "it has no tenant `deb`");
    assert!(rows("a", "dev").contains("rolled up into `a`"));
    Ok(())
}

fn a_ledger_of_version_1_keeps_its_totals(store: Store) -> Result<()> {
    let mut ledger = store.version_1()?;
    let totals = |ledger: &Ledger| -> Result<String> {
        let rows = ledger
            .rows(0..31 * DAY, &["tenant", "resource", "exact", "held", "unknown_seconds"])?;
        Ok([rows, ledger.gaps(0..31 * DAY)?].concat().join("\n") + "\n")
    };
    assert_eq!(totals(&ledger)?, include_str!("version-1.txt"));
    ledger.list(40 * DAY, &[pod("new", 35 * DAY, 1)])?;
    assert_eq!(totals(&ledger)?, include_str!("version-1.txt"), "once it has been written to");
    Ok(())
}

fn nothing_counts_from_before_its_creation(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.see(100, ObjectState { started: Some(1_420_070_400), ..pod("from-2015", 100, 1) })?;
    ledger.watch_until(200)?;
    assert_eq!(ledger.rows(-4500 * DAY..200, &["exact"])?, ["100"]);
    Ok(())
}

fn a_jump_of_the_clock_is_not_billed(store: Store) -> Result<()> {
    let mut ledger = store.ledger()?;
    ledger.see(0, pod("steady", 0, 1))?;
    ledger.watch_until(100)?;
    let objects = vec![pod("steady", 0, 1)];
    ledger.tell(
        DAY,
        Event::Listed { source: Source::Pods, after: GapReason::ClockJumped, objects },
    )?;
    ledger.watch_until(DAY + 50)?;
    assert_eq!(ledger.rows(0..DAY + 50, &["exact"])?, ["150"]);
    assert_eq!(ledger.gaps(0..DAY + 50)?, ["2026-03-01T00:01:40Z 86300 ClockJumped"]);
    Ok(())
}

fn time_before_the_ledger_began_is_held(store: Store) -> Result<()> {
    let mut ledger = Ledger::at(&store.empty()?);
    ledger.list(0, &[pod("old", -3 * HOUR, 1)])?;
    ledger.watch_until(HOUR)?;
    assert_eq!(ledger.rows(-DAY..HOUR, &["measured", "held"])?, ["1.00 3.00"]);
    Ok(())
}
