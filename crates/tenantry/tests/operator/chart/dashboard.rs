//! The dashboard's queries, on a real Prometheus that scrapes tenantry. No Grafana draws it.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{MetricsStore, Operator, databases, sandbox, workspace_root};

use super::{of_kind, render};
use crate::bed;
use crate::status::{platform, rule};

const FAULTS: &str = "
apiVersion: backups.cozystack.io/v1alpha1
kind: BackupJob
metadata: {name: unserved, namespace: open}
spec: {applicationRef: {kind: Queue, name: jobs}, backupClassName: daily}
---
apiVersion: tenantry.io/v1alpha1
kind: GrafanaToken
metadata: {name: reports}
spec:
  url: http://127.0.0.1:1
  account: reports
  adminSecretRef: {namespace: default, name: grafana}
  secretRef: {namespace: default, name: token}
";

#[test]
fn every_query_returns_series() -> Result<()> {
    let rendered = render(&json!({"dashboard": {"enabled": true}}))?;
    let map = of_kind(&rendered, "ConfigMap").next().context("no ConfigMap")?;
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value = serde_json::from_str(text(&map["data"]["tenantry.json"]))?;

    // One of each thing that a panel is there to show.
    let plane = platform()?;
    let api = &plane.api;
    api.apply_yaml(FAULTS)?;
    api.create(&databases::plan("open/gone"))?;
    api.create(&rule("open/alerts", "Never", "up > 1 < 0"))?;
    api.create(&objects::ready_pod("open/web", "web", &json!({"cpu": "1"})))?;
    let mut lost = databases::backup("open/shop", 5);
    lost["status"]["conditions"][0] = merged(
        lost["status"]["conditions"][0].take(),
        &json!({"status": "False", "reason": "ObjectMissing"}),
    );
    api.create(&lost)?;

    let checked = MetricsStore::prometheus(&[])?;
    let arguments = [
        "--enable=meter,paths,backup,alerts,grafana,api",
        "--api-bind-address=127.0.0.1:0",
        &format!("--prometheus={}", checked.url),
        &format!("--ledger={}", sandbox::folder("ledger")?.join("usage.db").display()),
        &format!("--prices={}", workspace_root().join("examples/usage/prices.yaml").display()),
    ];
    let operator = Operator::start(bed::binary(), &plane.kubeconfig, &arguments)?;
    let prometheus = MetricsStore::prometheus(&[operator.metrics_address()])?;

    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = targets.map(|target| text(&target["expr"])).collect();
    assert!(queries.len() > 15);
    for query in queries {
        prometheus.until_returns(
            &query.replace("$tenant", "(open|shut)").replace("$__rate_interval", "1m"),
        )?;
    }
    let tenants = text(&dashboard["templating"]["list"][1]["query"]).strip_prefix("label_values(");
    let selector = tenants.and_then(|rest| rest.strip_suffix(", tenant)")).context("no tenants")?;
    assert!(prometheus.query(selector)?.iter().any(|series| series["metric"]["tenant"] == "open"));
    Ok(())
}
