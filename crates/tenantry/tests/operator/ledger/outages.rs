//! The database, the metrics store or the leader is away.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tenantry_testbed::{
    BucketGauges, ControlPlane, MetricsStore, Operator, Postgres, Reply, Signal, StandIn, objects,
    wait,
};

use super::{Ledger, finish_pod, now, row, start_pod, used};
use crate::bed;

#[test]
fn workloads_go_on_without_the_database_and_a_deposed_leader_writes_nothing() -> Result<()> {
    let (plane, mut server) = (ControlPlane::start()?, Postgres::start()?);
    let (api, ledger) = (&plane.api, Ledger(server.create_database("usage")?));
    api.apply_yaml(&Operator::crds(bed::binary())?)?;
    api.create(&objects::monitor("default/db", "db"))?;
    start_pod(api, "default/steady")?;
    let mut operator =
        ledger.operator(&plane, &["--leader-elect", "--leader-elect-duration=6s"])?;

    // Each row's version too: an idle cluster does not even rewrite one.
    let tables =
        ["objects", "intervals", "open_intervals", "series", "gaps", "namespaces", "backfills"];
    let versions =
        tables.map(|table| format!("SELECT xmin::text FROM {table}")).join(" UNION ALL ");
    let before = server.sql("usage", &versions)?;
    ledger.until_current()?;
    assert!(!before.is_empty() && server.sql("usage", &versions)? == before);

    server.stop()?;
    wait::for_value(0.0, || operator.metric("tenantry_ledger_up", &[]))?;
    let began = start_pod(api, "default/meanwhile")?;
    wait::for_ok(|| api.get("Workload", "default/pod-meanwhile"))?;
    wait::until("it has run", || Ok(now() > began + 1))?;
    finish_pod(api, "default/meanwhile", began + 1)?;
    api.delete("Pod", "default/meanwhile")?;
    wait::until("changes wait", || {
        Ok(operator.metric("tenantry_ledger_waiting_changes", &[])? > 0.0)
    })?;
    operator.probe("/readyz")?.ok()?;
    server.start_again()?;
    let statement = ledger.until_current()?;
    assert_eq!((used(&statement, "pod-meanwhile")?, &statement["gaps"]), (1, &json!([])));

    // No successor has come to the ledger yet, so only the leader's own fence stands in its way.
    operator.process.signal(Signal::STOP)?;
    let paused = now();
    api.patch("Lease", "default/tenantry", &json!({"spec": {"holderIdentity": "another"}}))?;
    api.delete("Pod", "default/steady")?;
    wait::until("its lease has run out", || Ok(now() > paused + 4))?;
    let head = server.sql("usage", "TABLE tenantry_ledger")?;
    operator.process.signal(Signal::CONT)?;
    assert_eq!(operator.process.until_exit()?.code(), Some(1));
    assert_eq!(server.sql("usage", "TABLE tenantry_ledger")?, head);
    let log = operator.process.log();
    assert!(log.contains("cannot record usage") && !log.contains(Postgres::PASSWORD));

    let successor = ledger.operator(&plane, &[])?;
    assert_eq!(ledger.statement()?["gaps"][0]["reason"], "OperatorDown");
    wait::for_value(4.0, || successor.metric("tenantry_ledger_gaps_total", &[]))
}

#[test]
fn held_sizes_outlast_a_restart_and_are_back_filled() -> Result<()> {
    let gauges = BucketGauges::start()?;
    gauges.set("photos", 1);
    let prometheus = MetricsStore::prometheus(&[gauges.address()])?;
    let (is_cut_off, url) = (Arc::new(AtomicBool::new(false)), prometheus.url.clone());
    let switch = is_cut_off.clone();
    // Prometheus goes on scraping; only the way to it fails.
    let proxy = StandIn::start(None, move |request| {
        if switch.load(Ordering::SeqCst) {
            Reply::new(503, "")
        } else {
            request.forward(&url, &request.path)
        }
    })?;
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    plane.api.apply_yaml(objects::BUCKET_CLAIM_CRD)?;
    plane.api.create(&objects::bucket_claim("default/photos", "db", "photos"))?;
    let endpoint = format!("--seaweedfs-metrics-endpoint={}", proxy.url());
    let mut operator = ledger.operator(
        &plane,
        &[&endpoint, "--bucket-poll-interval=250ms", "--write-workloads=false"],
    )?;
    let seconds = |field: &str| {
        let statement = ledger.statement()?;
        row(&statement, "bucket-photos").and_then(|row| row[field].as_u64()).context("no row")
    };
    wait::until("it is measured", || Ok(used(&ledger.statement()?, "bucket-photos")? > 0))?;

    is_cut_off.store(true, Ordering::SeqCst);
    wait::until("it is held", || Ok(seconds("held_seconds")? > 0))?;
    gauges.set("photos", 1_000_000);
    let (grown, unknown) = (now(), seconds("unknown_seconds")?);
    operator.restart()?;
    wait::until("it is still held", || Ok(seconds("held_seconds")? > 6))?;
    assert!(
        used(&ledger.statement()?, "bucket-photos")? < 1000
            && seconds("unknown_seconds")? <= unknown
    );

    is_cut_off.store(false, Ordering::SeqCst);
    wait::for_ok(|| {
        let statement = ledger.statement()?;
        let held = &row(&statement, "bucket-photos").context("no row")?["held_seconds"];
        let since_grown = super::second(&statement["recorded"]["to"])? - grown;
        let recorded = used(&statement, "bucket-photos")? / 1_000_000;
        // A scrape that a busy machine misses stays held.
        ensure!(
            held.as_u64() < Some(3) && (since_grown - 3..=since_grown + 1).contains(&recorded),
            "{statement}"
        );
        Ok(())
    })
}

#[test]
fn an_api_server_that_hangs_is_a_gap() -> Result<()> {
    let (mut plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let _operator = ledger.operator(&plane, &[])?;
    // Its connections stay open, so no watch fails.
    plane.api_server.signal(Signal::STOP)?;
    wait::until("the ledger stops vouching", || {
        Ok(now() - super::second(&ledger.statement()?["recorded"]["to"])? > 3)
    })?;
    plane.api_server.signal(Signal::CONT)?;
    assert_eq!(ledger.until_current()?["gaps"][0]["reason"], "WatchLost");
    Ok(())
}
