//! Sizes and traffic of real SeaweedFS and real MinIO, through real Prometheus.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use tenantry_testbed::json::text;
use tenantry_testbed::{
    ControlPlane, MetricsStore, MinIo, Operator, S3Key, SeaweedFs, http, objects, wait,
};

use super::buckets::meter;
use super::{Ledger, now, total};
use crate::bed;
use crate::gateway::client::Client;

const OBJECTS: u32 = 64;
const OBJECT_BYTES: u32 = 128 << 10;

#[test]
fn a_stopped_volume_server_is_held_and_a_deletion_is_believed() -> Result<()> {
    let weed = SeaweedFs::start()?;
    let (mut second, second_metrics) = weed.add_volume_server()?;
    let prometheus = MetricsStore::prometheus(&[weed.metrics_address, second_metrics])?;
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let api = &plane.api;
    api.apply_yaml(&Operator::crds(bed::binary())?)?;
    api.create(&objects::monitor("default/db", "db"))?;
    let matcher = format!("--seaweedfs-metrics-matcher=instance={}", weed.metrics_address);
    let _operator =
        meter(&plane, &ledger, &["--seaweedfs-metrics-endpoint", &prometheus.url, &matcher])?;
    api.create(&objects::bucket_claim("default/empty", "db", "empty"))?;
    for bucket in ["photos", "empty"] {
        weed.create_bucket(bucket)?;
    }
    // Left to itself, the master might put all of the bucket's volumes on one server.
    for server in weed
        .ask_master("/dir/status")?
        .split("\"Url\":\"")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
    {
        weed.ask_master(&format!("/vol/grow?collection=photos&count=1&dataNode={server}"))?;
    }
    (0..OBJECTS).try_for_each(|n| weed.upload(&format!("photos/{n}"), OBJECT_BYTES as usize))?;
    weed.read("photos/0")?;

    let until_size = |bucket: &str, bytes: Range<u32>, expected: &str| {
        wait::for_ok_within(SeaweedFs::GAUGE_DEADLINE, || {
            let workload = api.get("Workload", &format!("default/bucket-{bucket}"))?;
            let note = |field| {
                text(
                    &workload["metadata"]["annotations"]
                        [format!("tenantry.io/s3-storage-bytes.{field}")],
                )
            };
            let size: u32 = workload["status"]["resources"]["s3-storage-bytes"]
                .as_str()
                .context("no size yet")?
                .parse()?;
            let state = format!("{} {}", note("state"), note("reason"));
            ensure!(bytes.contains(&size) && state.trim() == expected, "{size} {state}");
            Ok(size)
        })
    };
    let with_overhead = |objects: u32| objects * OBJECT_BYTES..objects * (OBJECT_BYTES + 1024);
    let full = until_size("photos", with_overhead(OBJECTS), "measured")?;
    until_size("empty", 0..1, "measured")?;
    let traffic = || {
        Ok(["s3-received-bytes", "s3-sent-bytes"].map(|resource| {
            ledger.statement().map_or(0.0, |statement| total(&statement, resource, "exact"))
        }))
    };
    wait::for_value([OBJECTS * OBJECT_BYTES, OBJECT_BYTES].map(f64::from), traffic)?;
    assert!(total(&ledger.statement()?, "s3-requests", "exact") > f64::from(OBJECTS));

    let stopped = now();
    second.kill();
    until_size("photos", full..full + 1, "held VolumeServerMissing")?;
    bed::warning(api, "default/db", "BucketVolumeServerMissing")?;
    ledger.until_current()?;
    let restarted = now();
    second.restart()?;
    until_size("photos", full..full + 1, "measured")?;

    (0..OBJECTS / 2).try_for_each(|n| weed.delete(&format!("photos/{n}")))?;
    wait::for_ok(|| {
        // Space is freed by a vacuum, which may outlast the request for it.
        let _ = weed.ask_master("/vol/vacuum?garbageThreshold=0.01");
        let disk = |address| {
            anyhow::Ok(http::sum_of(
                &http::get(&format!("http://{address}/metrics"))?.ok()?,
                "SeaweedFS_volumeServer_total_disk_size",
                &["collection=\"photos\"", "type=\"normal\""],
            ))
        };
        ensure!(
            disk(weed.metrics_address)? + disk(second_metrics)?
                < with_overhead(OBJECTS / 2).end.into(),
            "nothing is freed"
        );
        Ok(())
    })?;
    until_size("photos", with_overhead(OBJECTS / 2), "measured")?;

    let outage = ledger.between(stopped, restarted)?;
    let expected = i64::from(full) * (restarted - stopped);
    assert_eq!(total(&outage, "s3-storage-bytes", "exact").to_string(), expected.to_string());
    assert!(total(&outage, "s3-storage-bytes", "held_seconds") > 0.0);
    Ok(())
}

#[test]
fn minio_has_a_preset() -> Result<()> {
    let minio = MinIo::start()?;
    let address = minio.s3_url.trim_start_matches("http://").parse()?;
    let prometheus = MetricsStore::prometheus_at("/minio/v2/metrics/bucket", &[address])?;
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let _operator = meter(
        &plane,
        &ledger,
        &["--seaweedfs-metrics-endpoint", &prometheus.url, "--bucket-metrics=minio"],
    )?;
    let client = Client::new(&minio.s3_url, S3Key::of_platform());
    client.ask("PUT /photos")?.ok()?;
    client.send("PUT /photos/a", &[], &"a".repeat(50_000))?.ok()?;
    client.ask("GET /photos/a")?.ok()?;

    wait::for_ok_within(SeaweedFs::GAUGE_DEADLINE, || {
        let size = total(&ledger.last_second()?, "s3-storage-bytes", "exact");
        let statement = ledger.statement()?;
        let [received, sent, requests] = ["s3-received-bytes", "s3-sent-bytes", "s3-requests"]
            .map(|resource| total(&statement, resource, "exact"));
        // MinIO counts headers too.
        let is_right =
            [size, received, sent].iter().all(|bytes| (50_000.0..55_000.0).contains(bytes));
        ensure!(is_right && (2.0..=3.0).contains(&requests), "{size} {received} {sent} {requests}");
        ensure!(!statement.to_string().contains("physical"));
        Ok(())
    })
}
