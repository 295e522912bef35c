//! Values that were written for the release's chart, and an upgrade from that chart.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::chart::helm;
use tenantry_testbed::json::{items, name_of, text};
use tenantry_testbed::{ControlPlane, Operator, objects, sandbox, wait};

use crate::{Facts, Run, binary, ensure_kept, leaves, released, text_of};

/// An upgrade that renamed one of these would delete it. Roles and the like may come and go.
const LASTING_KINDS: [&str; 6] = [
    "CronJob",
    "Deployment",
    "PersistentVolumeClaim",
    "PrometheusRule",
    "ServiceMonitor",
    "SharedService",
];

#[test]
fn values_are_accepted_and_take_effect() -> Result<()> {
    let mut facts = Facts::new();
    for set in ["default", "all", "volume", "claim"] {
        let yaml = fs::read_to_string(released(&format!("input/values-{set}.yaml")))?;
        let values = objects::from_yaml(&yaml)?.remove(0);
        let made = objects::from_yaml(&helm(None, "template tenantry CHART", &values)?)?;
        for object in made.iter().filter(|object| LASTING_KINDS.contains(&text(&object["kind"]))) {
            let name = format!("{set} makes {} {}", text(&object["kind"]), name_of(object));
            // A Deployment's selector cannot be changed in place.
            if object["kind"] == "Deployment" {
                facts.insert(format!("{name} selecting {}", object["spec"]["selector"]));
            }
            facts.insert(name);
        }
        let made = Value::from(made).to_string();
        for (path, value) in leaves("", &values) {
            let is_marker = value.as_str().is_some_and(|value| value.contains("kept"));
            if is_marker && made.contains(value.to_string().trim_matches('"')) {
                facts.insert(format!("{set} uses {path}"));
            }
        }
    }
    ensure_kept("chart", &facts)
}

/// No pod runs, so a file stands in for the ledger's volume.
#[test]
fn an_upgrade_keeps_the_ledger_and_the_backups() -> Result<()> {
    let plane = ControlPlane::start()?;
    let (api, admin) = (&plane.api, Some(&*plane.kubeconfig));
    for name in ["platform", "shop"] {
        api.create(&objects::namespace(name, &json!({})))?;
    }
    let chart = released("stored/chart.tgz");
    let set = "--set=ledger.volume.enabled=true,backup.enabled=true";
    helm(admin, &format!("install tenantry {} {set}", text_of(&chart)?), &json!({}))?;
    let stored: Value = serde_json::from_slice(&fs::read(released("stored/backups.json"))?)?;
    for backup in items(&stored).filter(|object| object["kind"] == "Backup") {
        wait::for_ok(|| api.create(backup))?;
    }
    let kept = || {
        let pod = api.get("Deployment", "platform/tenantry")?["spec"]["template"]["spec"].take();
        let ledger = |all: &Value| {
            items(all).find(|it| text(&it["name"]).to_lowercase().ends_with("ledger")).cloned()
        };
        let way =
            [&pod["volumes"], &pod["containers"][0]["volumeMounts"], &pod["containers"][0]["env"]]
                .map(ledger);
        let claim = api.get("PersistentVolumeClaim", "platform/tenantry-ledger")?;
        let backups = api.list("Backup.backups.cozystack.io", "shop")?;
        let backups: Vec<_> = backups
            .iter()
            .map(|it| json!([it["metadata"]["uid"], it["spec"], it["status"]["artifact"]]))
            .collect();
        assert!(way.iter().all(Option::is_some) && backups.len() == 2);
        anyhow::Ok(json!([
            way,
            claim["metadata"]["uid"],
            claim["metadata"]["deletionTimestamp"],
            backups
        ]))
    };
    let before = kept()?;

    for entry in fs::read_dir(tenantry_testbed::workspace_root().join("charts/tenantry/crds"))? {
        api.apply_yaml(&fs::read_to_string(entry?.path())?)?;
    }
    for values in
        ["--reuse-values", "--reuse-values --set=api.enabled=true,api.plainHTTP=true", set]
    {
        helm(admin, &format!("upgrade tenantry CHART {values}"), &json!({}))?;
        assert_eq!(kept()?, before, "{values}");
    }

    let ledger = sandbox::file("ledger.db", fs::read(released("stored/ledger.db"))?)?;
    let environment = [("TENANTRY_LEDGER", text_of(&ledger)?)];
    let rows = || {
        anyhow::Ok(
            Run::new(&format!("usage --format json {}", crate::ledger::PERIOD), &environment)?
                .ok()?
                .json()?["rows"]
                .take(),
        )
    };
    let figures = rows()?;
    let container =
        api.get("Deployment", "platform/tenantry")?["spec"]["template"]["spec"]["containers"][0]
            .take();
    // In a pod, that namespace is the default.
    let arguments: Vec<_> = items(&container["args"])
        .skip(1)
        .map(|it| text(it).replace("-lease=", "-lease=platform/"))
        .collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let operator = Operator::spawn(
        &binary(),
        &plane.kubeconfig_of("platform/tenantry")?,
        &arguments,
        &environment,
    )?;
    wait::until("it writes the ledger, and knows the Backups", || {
        let metric = |name| operator.metric(name, &[]);
        Ok(metric("tenantry_ledger_up")? > 0.0
            && metric("tenantry_backup_last_success_timestamp_seconds")? > 0.0)
    })?;
    assert_eq!((rows()?, kept()?), (figures, before));
    Ok(())
}
