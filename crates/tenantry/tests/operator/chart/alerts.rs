//! The shipped alerts.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;
use tenantry_testbed::json::items;
use tenantry_testbed::{Process, objects, programs, sandbox, workspace_root};

use super::{everything, helm};
use crate::bed;

#[test]
fn tenantry_finds_no_fault_in_its_own_alerts() -> Result<()> {
    let rendered = sandbox::file(
        "chart.yaml",
        helm(None, "template tenantry CHART -s templates/alerts.yaml", &everything())?,
    )?;
    let mut check = Process::command(bed::binary(), &sandbox::folder("check")?);
    let report = Process::output(check.args(["check", "--format=json"]).arg(rendered))?;
    let report: Value = serde_json::from_str(&report)?;
    assert_eq!(report["findings"], Value::Array(vec![]));
    assert!(report["coverage"]["rules"].as_u64() > Some(10), "{report}");
    Ok(())
}

#[test]
fn each_alert_is_tested_healthy_failing_and_absent() -> Result<()> {
    programs::promtools_or_skip()
        .iter()
        .flatten()
        .try_for_each(|promtool| test_the_alerts_with(promtool))
}

fn test_the_alerts_with(promtool: &std::path::Path) -> Result<()> {
    let folder = workspace_root().join("charts/tenantry/alerts");
    let read = |name: &str| -> Result<Value> {
        objects::from_yaml(&fs::read_to_string(folder.join(name))?)?.pop().context("empty")
    };
    let mut command = Process::command(promtool, &sandbox::folder("promtool")?);
    command.args(["test", "rules"]);

    for entry in fs::read_dir(&folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.ends_with(".test.yaml") {
            continue;
        }
        let test_file = name.replace(".yaml", ".test.yaml");
        command.arg(folder.join(&test_file));
        let (rules, tests) = (read(&name)?, read(&test_file)?);
        let rules = items(&rules["groups"]).flat_map(|group| items(&group["rules"]));
        let alerts: BTreeSet<_> = rules.filter_map(|rule| rule["alert"].as_str()).collect();

        // A test lists all that fires, so it speaks for every alert in the file.
        let fired = |scenario: &str| -> Result<BTreeSet<&str>> {
            let is_wanted = |test: &&Value| {
                test["name"].as_str().is_some_and(|name| name.starts_with(scenario))
            };
            let checks = items(&tests["tests"])
                .filter(is_wanted)
                .flat_map(|test| items(&test["promql_expr_test"]));
            let checks: Vec<_> =
                checks.filter(|check| check["expr"].to_string().contains("ALERTS")).collect();
            anyhow::ensure!(!checks.is_empty(), "{test_file} has no test `{scenario}`");
            let samples = checks.iter().flat_map(|check| items(&check["exp_samples"]));
            let labels: Vec<_> = samples.filter_map(|sample| sample["labels"].as_str()).collect();
            let is_named =
                |alert: &&str| labels.iter().any(|labels| labels.contains(&format!("\"{alert}\"")));
            Ok(alerts.iter().copied().filter(is_named).collect())
        };
        assert_eq!(fired("healthy")?, BTreeSet::new(), "{name}");
        assert!(!fired("absent")?.is_empty(), "nothing in {name} fires when its metrics are gone");
        assert_eq!(&fired("failing")? | &fired("absent")?, alerts, "{name}");
    }
    Process::output(&mut command).map(drop)
}

#[test]
fn the_runbook_has_each_alert_and_no_other() -> Result<()> {
    let rendered = helm(None, "template tenantry CHART -s templates/alerts.yaml", &everything())?;
    let rules = objects::from_yaml(&rendered)?.remove(0);
    let rules = items(&rules["spec"]["groups"]).flat_map(|group| items(&group["rules"]));
    let shipped: BTreeSet<_> = rules.filter_map(|rule| rule["alert"].as_str()).collect();
    let runbook = fs::read_to_string(workspace_root().join("docs/runbook.md"))?;
    let named = runbook.split('`').filter(|word| word.starts_with("Tenantry"));
    assert_eq!(named.collect::<BTreeSet<_>>(), shipped);
    Ok(())
}
