//! Measured, held or unknown, from what real Prometheus has scraped.

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{BucketGauges, MetricsStore, objects};

use super::{Crds, meter, size_note, tenant, until_resources, until_size};
use crate::bed::warning;

with_both_crds!(
    a_size_is_absent_until_it_is_measured,
    an_impossible_value_holds_the_last_size,
    two_gateways_are_never_added,
    a_zero_and_a_missing_series_are_believed_only_after_their_waits,
);

fn a_size_is_absent_until_it_is_measured(crds: &Crds) -> Result<()> {
    let (api, [gauges, _]) = (crds.tenant("first")?, &crds.shared().gateways);
    api.create(&objects::bucket_claim("first/a", "db", "first"))?;
    until_size(api, "first/bucket-a", "- unknown SeriesMissing")?;
    gauges.set("first", 0);
    until_size(api, "first/bucket-a", "0 measured")?;
    gauges.set("first", 5u64 << 30);
    until_resources(
        api,
        "first/bucket-a",
        &json!({"s3-storage-bytes": "5Gi", "s3-physical-storage-bytes": "5Gi"}),
    )?;

    api.delete("BucketClaim", "first/a")?;
    api.create(&objects::bucket_claim("first/a", "db", "another"))?;
    until_size(api, "first/bucket-a", "- unknown SeriesMissing")
}

fn an_impossible_value_holds_the_last_size(crds: &Crds) -> Result<()> {
    let (api, [gauges, _]) = (crds.tenant("impossible")?, &crds.shared().gateways);
    let values = [("nan", "NaN"), ("negative", "-1"), ("absurd", "1.8e19")];
    for (name, _) in values {
        gauges.set(name, 2048);
        api.create(&objects::bucket_claim(&format!("impossible/{name}"), "db", name))?;
    }
    for (name, value) in values {
        until_size(api, &format!("impossible/bucket-{name}"), "2Ki measured")?;
        gauges.set(name, value);
    }
    for (name, _) in values {
        until_size(api, &format!("impossible/bucket-{name}"), "2Ki held ImpossibleValue")?;
    }
    assert!(warning(api, "impossible/db", "BucketMetricsUnavailable")?.contains("ImpossibleValue"));
    Ok(())
}

/// github.com/kubecost/kubecost/issues/358: two exporters' figures were added.
fn two_gateways_are_never_added(crds: &Crds) -> Result<()> {
    let (api, [former, leader]) = (crds.tenant("gateways")?, &crds.shared().gateways);
    for name in ["both", "clock"] {
        api.create(&objects::bucket_claim(&format!("gateways/{name}"), "db", name))?;
    }
    former.set("both", 5u64 << 30);
    leader.set("both", 5u64 << 30);
    // Scrapes with no change, so that the change which follows is certainly the later event.
    for tick in 1..=3 {
        leader.set("clock", tick);
        until_size(api, "gateways/bucket-clock", &format!("{tick} measured"))?;
    }
    until_size(api, "gateways/bucket-both", "5Gi measured")?;
    leader.set("both", 3u64 << 30);
    until_size(api, "gateways/bucket-both", "3Gi measured")?;
    warning(api, "gateways/db", "BucketGatewaysDisagree").map(drop)
}

fn a_zero_and_a_missing_series_are_believed_only_after_their_waits(crds: &Crds) -> Result<()> {
    let gauges = BucketGauges::start()?;
    let prometheus = MetricsStore::prometheus(&[gauges.address()])?;
    let plane = crds.cluster()?;
    let (api, endpoint) = (&plane.api, format!("--seaweedfs-metrics-endpoint={}", prometheus.url));
    tenant(api, "t", &json!({}))?;
    let patient = meter(&plane, &[&endpoint])?;
    for name in ["emptied", "deleted"] {
        gauges.set(name, 3u64 << 30);
        api.create(&objects::bucket_claim(&format!("t/{name}"), "db", name))?;
        until_size(api, &format!("t/bucket-{name}"), "3Gi measured")?;
    }

    gauges.set("emptied", 0);
    gauges.remove("deleted");
    until_size(api, "t/bucket-emptied", "3Gi held FellToZero")?;
    until_size(api, "t/bucket-deleted", "3Gi held SeriesMissing")?;
    warning(api, "t/db", "BucketSizeFellToZero")?;
    warning(api, "t/db", "BucketSeriesMissing")?;
    assert!(size_note(&api.get("Workload", "t/bucket-deleted")?, "waiting-since").is_some());
    assert!(api.events("t", "BucketMetricsUnavailable")?.is_empty());
    drop(patient);

    let _brisk = meter(&plane, &[&endpoint, "--bucket-zero-wait=1s", "--bucket-missing-hold=1s"])?;
    until_size(api, "t/bucket-emptied", "0 measured")?;
    until_size(api, "t/bucket-deleted", "- unknown SeriesMissing")
}
