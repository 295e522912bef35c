//! Falls and dips, from what real Prometheus has scraped of stand-ins.

use anyhow::{Result, ensure};
use serde_json::json;
use tenantry_testbed::{BucketGauges, ControlPlane, MetricsStore, Operator, objects, wait};

use super::{Ledger, now, total};

const SIZE: &str = "s3-storage-bytes";
const DISK: &str = r#"SeaweedFS_volumeServer_total_disk_size{collection="photos",type="normal"}"#;
const RECEIVED: &str = r#"SeaweedFS_s3_bucket_traffic_received_bytes_total{bucket="photos"}"#;

/// With the claim `default/photos`, and no Workloads.
pub(super) fn meter(plane: &ControlPlane, ledger: &Ledger, arguments: &[&str]) -> Result<Operator> {
    plane.api.apply_yaml(objects::BUCKET_CLAIM_CRD)?;
    let operator = ledger.operator(
        plane,
        &[&["--bucket-poll-interval=500ms", "--bucket-zero-wait=2s"], arguments].concat(),
    )?;
    plane.api.create(&objects::bucket_claim("default/photos", "db", "photos"))?;
    Ok(operator)
}

impl Ledger {
    /// Waits until the size reads like `900 held`, and has for some seconds. Returns the time.
    #[track_caller]
    fn until_size(&self, expected: &str) -> Result<i64> {
        let mut since = now();
        wait::for_ok(|| {
            let statement = self.last_second()?;
            let state =
                if total(&statement, SIZE, "held_seconds") > 0.0 { "held" } else { "measured" };
            let found = format!("{} {state}", total(&statement, SIZE, "exact"));
            since = if found == expected { since } else { now() };
            ensure!(now() > since + 3, "it is {found}, and has not been {expected} for long");
            Ok(now())
        })
    }

    #[track_caller]
    fn until_mean_size(&self, from: i64, to: i64, expected: i64) -> Result<()> {
        wait::for_value((expected * (to - from)).to_string(), || {
            Ok(total(&self.between(from, to)?, SIZE, "exact").to_string())
        })
    }
}

#[test]
fn a_size_is_held_while_a_volume_server_is_away_even_across_a_restart() -> Result<()> {
    let [gateway, first, second] =
        [BucketGauges::start()?, BucketGauges::start()?, BucketGauges::start()?];
    let set = |sizes: [u64; 2]| {
        for (server, size) in [&first, &second].into_iter().zip(sizes) {
            if size == 0 { server.clear() } else { server.set_series(DISK, size) }
        }
        gateway.set("photos", sizes[0] + sizes[1]);
    };
    set([300, 600]);
    let prometheus =
        MetricsStore::prometheus(&[&gateway, &first, &second].map(BucketGauges::address))?;
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let matcher = format!("--seaweedfs-metrics-matcher=instance={}", gateway.address());
    let mut operator =
        meter(&plane, &ledger, &["--seaweedfs-metrics-endpoint", &prometheus.url, &matcher])?;
    let from = ledger.until_size("900 measured")?;

    set([300, 0]);
    ledger.until_size("900 held")?;
    operator.restart()?;
    ledger.until_current()?;
    ledger.until_size("900 held")?;
    set([0, 0]);
    ledger.until_size("900 held")?;
    set([300, 600]);
    let to = ledger.until_size("900 measured")?;

    set([100, 200]);
    ledger.until_size("300 measured")?;
    // By now the back-fill has had its say.
    ledger.until_mean_size(from, to, 900)
}

#[test]
fn without_volume_servers_a_dip_is_corrected_unless_uploads_explain_it() -> Result<()> {
    let gateway = BucketGauges::start()?;
    gateway.set("photos", 900);
    gateway.set_series(RECEIVED, 900);
    let prometheus = MetricsStore::prometheus(&[gateway.address()])?;
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let _operator = meter(&plane, &ledger, &["--seaweedfs-metrics-endpoint", &prometheus.url])?;
    ledger.until_size("900 measured")?;

    gateway.set("photos", 200);
    let deleted = ledger.until_size("200 measured")?;
    gateway.set_series(RECEIVED, 1600);
    gateway.set("photos", 900);
    let from = ledger.until_size("900 measured")?;

    for dip in [300, 0] {
        gateway.set("photos", dip);
        ledger.until_size(&format!("{dip} measured"))?;
        gateway.set("photos", 900);
        ledger.until_mean_size(from, ledger.until_size("900 measured")?, 900)?;
    }
    ledger.until_mean_size(deleted - 2, deleted, 200)
}

#[test]
fn what_a_tenant_s_own_stack_says_is_billed_but_not_called_measured() -> Result<()> {
    let gateway = BucketGauges::start()?;
    gateway.set_series(r#"sizes{name="photos"}"#, 900);
    let prometheus = MetricsStore::prometheus(&[gateway.address()])?;
    let upstream = prometheus.url.clone();
    let stack = tenantry_testbed::StandIn::start(None, move |request| {
        request.forward(&upstream, request.path.trim_start_matches("/default"))
    })?;
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    plane.api.patch(
        "Namespace",
        "default",
        &json!({"metadata": {"labels": {"namespace.cozystack.io/monitoring": "default"}}}),
    )?;
    let pattern = format!("--seaweedfs-metrics-url-pattern={}/{{namespace}}", stack.url());
    let _operator = meter(
        &plane,
        &ledger,
        &[
            &pattern,
            "--bucket-size-metric=sizes",
            "--bucket-name-label=name",
            "--bucket-physical-size-metric=",
        ],
    )?;
    ledger.until_size("900 held")?;
    let statement = ledger.statement()?;
    assert_eq!(super::brief(&statement), ["bucket-photos s3-storage-bytes"]);
    assert!(statement["caveats"].to_string().contains("runs itself"), "{statement}");
    assert_eq!(statement["rows"][0]["measured"], "0.000000");
    Ok(())
}
