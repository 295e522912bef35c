//! Finding the metrics endpoint, and living with one that fails. A stand-in in front of real
//! Prometheus injects the faults.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::{BucketGauges, MetricsStore, Operator, Reply, StandIn, objects};

use super::{
    Crds, POLLS, meter, meter_with_role, size_note, small_pod, tenant, until_resources, until_size,
};
use crate::bed::warning;

with_both_crds!(
    a_failing_endpoint_holds_sizes_and_leaks_nothing,
    endpoints_are_discovered_by_label
);

/// `bill:hunter2`, as basic auth sends it.
const ENCODED_LOGIN: &str = "YmlsbDpodW50ZXIy";

fn a_failing_endpoint_holds_sizes_and_leaks_nothing(crds: &Crds) -> Result<()> {
    let gauges = BucketGauges::start()?;
    gauges.set("data", 5u64 << 30);
    let prometheus = MetricsStore::prometheus(&[gauges.address()])?;
    let fault = Arc::new(Mutex::new(None::<Reply>));
    let inject = |reply| *fault.lock().expect("no panic") = reply;
    let (injected, upstream) = (fault.clone(), prometheus.url.clone());
    let proxy = StandIn::start(None, move |request| {
        let fault = injected.lock().expect("no panic").clone();
        fault.unwrap_or_else(|| request.forward(&upstream, &request.path))
    })?;

    let plane = crds.cluster()?;
    let api = &plane.api;
    // The label would lead nowhere: the flag wins over it.
    tenant(api, "t", &json!({"namespace.cozystack.io/monitoring": "t"}))?;
    api.create(&objects::bucket_claim("t/data", "db", "data"))?;
    let endpoint = format!("--seaweedfs-metrics-endpoint=http://bill:hunter2@{}/", proxy.address());
    let mut operator = meter(&plane, &[&endpoint, "--seaweedfs-metrics-timeout=2s"])?;
    until_size(api, "t/bucket-data", "5Gi measured")?;
    assert_eq!(
        proxy.requests()[0].header("authorization"),
        Some(&*format!("Basic {ENCODED_LOGIN}"))
    );

    let partial = json!({"status": "success", "isPartial": true, "data": {"resultType": "vector", "result": []}});
    let mut held_since = None;
    for (reply, cause) in [
        (Reply::Hang, "Timeout"),
        (Reply::new(401, format!("bill:hunter2 ({ENCODED_LOGIN}) is refused")), "Unauthorized"),
        (Reply::new(200, r#"{"status": "succ"#), "BadAnswer"),
        (Reply::new(200, partial.to_string()), "PartialAnswer"),
        (Reply::new(503, "overloaded"), "QueryFailed"),
    ] {
        inject(Some(reply));
        until_size(api, "t/bucket-data", &format!("5Gi held {cause}"))?;
        let since = size_note(&api.get("Workload", "t/bucket-data")?, "since").map(str::to_owned);
        assert!(since.is_some());
        assert_eq!(held_since.get_or_insert(since.clone()), &since, "one outage has one start");
    }
    warning(api, "t/db", "BucketMetricsUnavailable")?;

    api.delete("Workload", "t/bucket-data")?;
    until_size(api, "t/bucket-data", "5Gi held QueryFailed")?;
    operator.until_counted(POLLS, &[], 1)?;
    let writes = api.writes_to(&["workloads", "events"])?;
    operator.restart()?;
    operator.until_counted(POLLS, &[], 2)?;
    until_size(api, "t/bucket-data", "5Gi held QueryFailed")?;
    assert_eq!(api.writes_to(&["workloads", "events"])?, writes, "a lasting outage writes nothing");

    let for_tenants = json!([
        api.list("Event", "t")?,
        api.list("Workload", "t")?,
        api.list("WorkloadMonitor", "t")?
    ])
    .to_string();
    assert!(
        !["bill", "127.0.0.1", "SeaweedFS_"].iter().any(|secret| for_tenants.contains(secret)),
        "{for_tenants}"
    );
    let everything = [for_tenants, operator.process.log(), operator.metrics()?].concat();
    assert!(everything.contains("is refused"), "the server's words reach the log");
    assert!(!everything.contains("hunter2") && !everything.contains(ENCODED_LOGIN));

    gauges.set("data", 6u64 << 30);
    inject(None);
    until_size(api, "t/bucket-data", "6Gi measured")
}

fn endpoints_are_discovered_by_label(crds: &Crds) -> Result<()> {
    let gauges = BucketGauges::start()?;
    let prometheus = MetricsStore::prometheus(&[gauges.address()])?;
    let upstream = prometheus.url.clone();
    let stacks = StandIn::start(None, move |request| {
        request
            .path
            .strip_prefix("/root")
            .map_or(Reply::Hang, |path| request.forward(&upstream, path))
    })?;

    let plane = crds.cluster()?;
    let api = &plane.api;
    for (name, monitoring, seaweedfs) in [
        ("root", "root", "root"),
        ("child", "child", "root"),
        ("dead", "dead", "dead"),
        ("bare", "", ""),
    ] {
        let labels = json!({"namespace.cozystack.io/monitoring": monitoring, "namespace.cozystack.io/seaweedfs": seaweedfs});
        tenant(api, name, &labels)?;
        api.create(&objects::bucket_claim(&format!("{name}/data"), "db", name))?;
        gauges.set(name, 1024);
    }
    let pattern = format!("--seaweedfs-metrics-url-pattern={}/{{namespace}}", stacks.url());
    // Longer than the test may take, so whatever waited for the dead endpoint would fail it.
    let arguments = [&*pattern, "--seaweedfs-metrics-timeout=1h"];
    let operator = meter(&plane, &arguments)?;

    until_size(api, "root/bucket-data", "1Ki held TenantRunsStack")?;
    until_size(api, "child/bucket-data", "1Ki measured")?;
    until_size(api, "dead/bucket-data", "- unknown NotYetMeasured")?;
    assert!(stacks.requests().iter().any(|request| request.path.starts_with("/dead/")));
    api.create(&small_pod("dead/a"))?;
    until_resources(api, "dead/pod-a", &json!({"cpu": "1"}))?;

    until_size(api, "bare/bucket-data", "- unknown NoEndpoint")?;
    assert!(warning(api, "bare/db", "BucketMetricsUnavailable")?.contains("NoEndpoint"));
    api.patch(
        "Namespace",
        "bare",
        &json!({"metadata": {"labels": {"namespace.cozystack.io/monitoring": "root"}}}),
    )?;
    until_size(api, "bare/bucket-data", "1Ki measured")?;
    drop(operator);

    let role =
        Operator::role("meter")?.replace(", namespaces]", "]").replace("tenantry-meter", "narrow");
    let _operator = meter_with_role(&plane, "narrow", &role, &arguments)?;
    until_size(api, "root/bucket-data", "1Ki held NamespaceUnreadable")?;
    warning(api, "root/db", "BucketMetricsUnavailable")?;
    api.create(&small_pod("root/a"))?;
    until_resources(api, "root/pod-a", &json!({"cpu": "1"}))
}
