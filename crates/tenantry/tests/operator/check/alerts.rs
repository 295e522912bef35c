//! `run --enable alerts`, and `check --cluster --prometheus`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde_json::json;
use tenantry_testbed::json::items;
use tenantry_testbed::{
    ControlPlane, MetricsStore, Operator, Reply, StandIn, objects, programs, sandbox, wait,
    workspace_root,
};

use super::{Checked, VM_RULE_CRD, checker, rule};
use crate::bed;

const FINDINGS: &str = "tenantry_alert_findings";
const QUEUE_LONG: &str = "render_queue_length > 200";

/// A Prometheus 3 that has loaded these rules.
fn prometheus(mut config: serde_json::Value, rules: &serde_json::Value) -> Result<MetricsStore> {
    let folder = sandbox::folder("metrics")?;
    std::fs::write(folder.join("rules.yml"), rules.to_string())?;
    config["rule_files"] = json!(["rules.yml"]);
    MetricsStore::prometheus_in(&programs::newest("prometheus")?, &folder, &config, &[])
}

#[test]
fn an_upgrade_that_blinds_an_alert_is_noticed_and_an_outage_mends_nothing() -> Result<()> {
    let metric = Arc::new(Mutex::new("render_queue_length"));
    let served = Arc::clone(&metric);
    let exporter = StandIn::start(None, move |_| {
        Reply::new(200, format!("{} 5\n", served.lock().expect("a lock")))
            .with_header("content-type", "text/plain; version=0.0.4")
    })?;
    let loaded = json!([{"alert": "QueueLong", "expr": QUEUE_LONG}, {"alert": "FromAFile", "expr": "vector(0)"}]);
    let store = prometheus(
        MetricsStore::scraping("render", &[exporter.address()]),
        &json!({"groups": [{"name": "g", "rules": loaded}]}),
    )?;
    let (is_down, url) = (Arc::new(AtomicBool::new(false)), store.url.clone());
    let refuses = Arc::clone(&is_down);
    let proxy = StandIn::start(None, move |request| {
        if refuses.load(Ordering::SeqCst) {
            Reply::new(503, "")
        } else {
            request.forward(&url, &request.path)
        }
    })?;

    let plane = ControlPlane::start()?;
    let api = &plane.api;
    api.apply_yaml(VM_RULE_CRD)?;
    for (namespace, alert, expr) in
        [("shop", "QueueLong", QUEUE_LONG), ("other", "Curious", "somebody_elses_metric > 1")]
    {
        api.apply(&objects::namespace(namespace, &json!({})))?;
        api.apply(&rule("VMRule", &format!("{namespace}/rules"), alert, expr))?;
    }
    store.until_returns("render_queue_length offset 15s")?;
    let arguments = [
        "--enable=alerts",
        &format!("--prometheus={}", proxy.url()),
        "--history=15s",
        "--alerts-interval=1s",
    ];
    let operator = Operator::start(
        bed::binary(),
        &plane.account_with("alerts", &Operator::role("alerts")?)?,
        &arguments,
    )?;
    let of = |tenant: &str, check: &str| {
        operator.metric(FINDINGS, &[&format!("tenant={tenant:?}"), &format!("check={check:?}")])
    };
    wait::for_value([1.0, 1.0, 2.0, 2.0], || {
        Ok([
            of("other", "not-loaded")?,
            of("", "constant")?,
            operator.metric(FINDINGS, &[])?,
            operator.metric("tenantry_alert_rules_checked", &[])?,
        ])
    })?;
    let is_asked = |request: &tenantry_testbed::Request| {
        format!("{} {}", request.path, String::from_utf8_lossy(&request.body)).contains("somebody")
    };
    assert!(
        !proxy.requests().iter().any(is_asked),
        "a rule that the server does not run is not sent to it"
    );

    *metric.lock().expect("a lock") = "render_queue_waiting_jobs";
    wait::for_value(1.0, || of("shop", "vanished-series"))?;
    is_down.store(true, Ordering::SeqCst);
    let told = bed::warning(api, "shop/rules", "BrokenRule")?;
    assert!(
        told.starts_with("QueueLong: error[")
            && !told.contains("waiting_jobs")
            && !told.contains("127.0.0.1"),
        "{told}"
    );
    assert!(operator.process.log().contains("when `render_queue_waiting_jobs` appeared"));

    wait::for_value(1.0, || {
        operator.metric("tenantry_alert_rules_not_checked", &["tenant=\"shop\""])
    })?;
    let held = operator.metric(FINDINGS, &["tenant=\"shop\"", "severity=\"error\""])?;
    assert!(held > 0.0 && of("", "constant")? > 0.0, "findings outlast an outage");
    api.delete("VMRule", "shop/rules")?;
    wait::for_value(0.0, || operator.metric(FINDINGS, &["tenant=\"shop\""]))?;

    // Somebody who runs the command chooses the server, so every rule is put to it.
    let checked = Checked::of(
        &checker(&plane)?,
        &format!("--cluster --prometheus {} --history 15s", store.url),
    )?;
    assert_eq!(checked.found(), ["error unknown-metric Curious", "warning not-loaded Curious"]);
    Ok(())
}

/// Every part runs, with nothing to do. So some `absent` alerts hold, and no other finding may come.
#[test]
fn every_finding_in_tenantrys_own_alerts_is_true() -> Result<()> {
    let plane = ControlPlane::start()?;
    plane.api.apply_yaml(&Operator::crds(bed::binary())?)?;
    let folder = workspace_root().join("charts/tenantry/alerts");
    let files = ["operator", "meter", "ledger", "paths", "backup", "grafana", "alerts"]
        .map(|part| folder.join(format!("{part}.yaml")).display().to_string());
    let (port, ledger) = (sandbox::port()?, sandbox::folder("ledger")?.join("ledger.db"));
    let mut config = MetricsStore::scraping("tenantry", &[([127, 0, 0, 1], port).into()]);
    config["scrape_configs"][0]["static_configs"][0]["labels"] = json!({"namespace": "tenantry"});
    let store = prometheus(config, &json!({"groups": []}))?;
    let arguments = [
        "--enable=meter,paths,backup,grafana,alerts",
        &format!("--metrics-bind-address=127.0.0.1:{port}"),
        &format!("--ledger={}", ledger.display()),
        &format!("--prometheus={}", store.url),
    ];
    let _operator = Operator::start(bed::binary(), &plane.kubeconfig, &arguments)?;
    store.until_returns("tenantry_alert_rules_checked offset 10s")?;

    let checked = Checked::of(
        &plane.kubeconfig,
        &format!("{} --prometheus {} --history 10s", files.join(" "), store.url),
    )?;
    assert!(
        checked.skipped().is_empty() && checked.report["coverage"]["rules"].as_u64() > Some(20),
        "{:#}",
        checked.report
    );
    for finding in
        items(&checked.report["findings"]).filter(|finding| finding["severity"] != "advice")
    {
        let holds = finding["check"] == "fired-throughout"
            && !store.query(finding["query"].as_str().unwrap_or_default())?.is_empty();
        assert!(holds, "{finding:#}");
    }
    Ok(())
}
