//! Starting, stopping, running without writes, and outliving the API server.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tenantry_testbed::{ControlPlane, Operator, objects, wait};

use super::{
    BUCKET_CLAIMS, Crds, MONITORS, POLLS, WORKLOADS, meter, small_pod, tenant, until_size,
    until_workloads,
};
use crate::bed;

with_both_crds!(from_an_empty_cluster_to_sigterm, writes_are_made_only_when_allowed_and_needed);

/// Nothing listens there, so each poll fails at once, and polls serve as the operator's clock.
const DEAD_ENDPOINT: &str = "--seaweedfs-metrics-endpoint=http://127.0.0.1:1";

fn from_an_empty_cluster_to_sigterm(crds: &Crds) -> Result<()> {
    let mut plane = ControlPlane::start()?;
    let api = &plane.api.clone();
    let account = plane.account_with("meter", &Operator::role("meter")?)?;
    let mut operator = Operator::spawn(
        bed::binary(),
        &account,
        &[DEAD_ENDPOINT],
        &[("TENANTRY_ENABLE", "meter")],
    )?;
    wait::for_ok(|| {
        let answer = operator.probe("/readyz")?;
        ensure!(
            answer.status == 503 && answer.body.contains("workloads: the CRD is not installed"),
            answer.body
        );
        Ok(())
    })?;
    assert_eq!(operator.probe("/healthz")?.status, 200);

    crds.install(api, &[MONITORS, WORKLOADS])?;
    operator.until_ready()?;
    tenant(api, "t", &json!({}))?;
    api.create(&small_pod("t/a"))?;
    until_workloads(api, "t", &["pod-a"])?;

    crds.install(api, &[BUCKET_CLAIMS])?;
    api.create(&objects::bucket_claim("t/late", "db", "late"))?;
    until_size(api, "t/bucket-late", "- unknown Unreachable")?;
    wait::for_value(1.0, || {
        operator.metric("tenantry_meter_bucket_sizes", &[r#"state="unknown""#])
    })?;

    plane.restart_api_server()?;
    api.delete("Pod", "t/a")?;
    api.create(&small_pod("t/b"))?;
    until_workloads(api, "t", &["bucket-late", "pod-b"])?;

    // The collector waits for the Workload to go, so putting it back would hang the deletion.
    plane.start_controller_manager()?;
    let foreground = json!({"propagationPolicy": "Foreground", "gracePeriodSeconds": 0});
    api.send("DELETE", &api.path("Pod", "t/b")?, "application/json", &foreground)?.ok()?;
    wait::until("the pod is gone", || Ok(api.find("Pod", "t/b")?.is_none()))?;
    until_workloads(api, "t", &["bucket-late"])?;

    assert_eq!(operator.terminate()?.code(), Some(0));
    for line in operator.process.log().lines() {
        let line: Value = serde_json::from_str(line)?;
        assert!(
            ["timestamp", "level", "message"].iter().all(|key| line[key].is_string()),
            "{line}"
        );
    }
    Ok(())
}

fn writes_are_made_only_when_allowed_and_needed(crds: &Crds) -> Result<()> {
    let plane = crds.cluster()?;
    let api = &plane.api;
    tenant(api, "t", &json!({}))?;
    api.create(&small_pod("t/a"))?;
    api.create(&objects::bound_volume("t/a", "db", None, "1Gi"))?;
    api.create(&objects::load_balancer("t/a", "db", &["192.0.2.1"]))?;
    api.create(&objects::bucket_claim("t/a", "db", "a"))?;
    let writes = || api.writes_to(&["workloads", "workloadmonitors", "events"]);
    // Returns the log of a run that must not write.
    let run_silently = |arguments: &[&str]| -> Result<String> {
        let before = writes()?;
        let operator = meter(&plane, &[&[DEAD_ENDPOINT], arguments].concat())?;
        operator.until_counted(POLLS, &[], 2)?;
        assert_eq!(writes()?, before, "{arguments:?}");
        Ok(operator.process.log())
    };

    run_silently(&["--write-workloads=false"])?;
    let log = run_silently(&["--dry-run"])?;
    assert!(
        log.lines()
            .any(|line| ["would write", "t/pod-a", "cpu:1"].iter().all(|word| line.contains(word))),
        "{log}"
    );

    let operator = meter(&plane, &[DEAD_ENDPOINT])?;
    until_workloads(api, "t", &["bucket-a", "pod-a", "pvc-a", "svc-a"])?;
    bed::warning(api, "t/db", "BucketMetricsUnavailable")?;
    operator.until_counted(POLLS, &[], 2)?;
    wait::for_value(0.0, || operator.metric("tenantry_meter_unfinished_objects", &[]))?;
    drop(operator);
    run_silently(&[]).map(drop)
}
