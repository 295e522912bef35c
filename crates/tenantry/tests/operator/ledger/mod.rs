//! `--ledger`, read with `tenantry usage` while the operator runs.

mod buckets;
mod commands;
mod crashes;
mod inputs;
mod outages;
mod stores;
mod tenant_model;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_testbed::json::{items, name_of, text};
use tenantry_testbed::kubelet::finish_pod;
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{Api, ControlPlane, Operator, Process, sandbox, wait, workspace_root};

use crate::bed;

/// What `--ledger` is given.
pub(crate) struct Ledger(pub String);

impl Ledger {
    pub(crate) fn file() -> Result<Self> {
        Ok(Self(sandbox::folder("ledger")?.join("usage.db").display().to_string()))
    }

    fn operator(&self, plane: &ControlPlane, arguments: &[&str]) -> Result<Operator> {
        let roles = [Operator::role("meter")?, Operator::role("leader-election")?].join("---\n");
        let account = plane.account_with("ledger", &roles)?;
        let arguments = [&["--enable=meter"], arguments].concat();
        let mut operator =
            Operator::spawn(bed::binary(), &account, &arguments, &[("TENANTRY_LEDGER", &self.0)])?;
        operator.until_ready()?;
        self.until_current()?;
        Ok(operator)
    }

    /// By workload, and of all time.
    pub(crate) fn statement(&self) -> Result<Value> {
        self.usage("--by=workload --from=2010-01-01 --to=2100-01-01")
    }

    /// By tenant.
    fn between(&self, from: i64, to: i64) -> Result<Value> {
        self.usage(&format!(
            "--from={} --to={}",
            Timestamp::from_second(from)?,
            Timestamp::from_second(to)?
        ))
    }

    /// In which each row's `exact` is what is held now.
    pub(crate) fn last_second(&self) -> Result<Value> {
        let end = second(&self.statement()?["recorded"]["to"])?;
        self.between(end - 1, end)
    }

    fn usage(&self, arguments: &str) -> Result<Value> {
        Ok(serde_json::from_str(&Process::output(
            &mut self.command(&format!("usage --format=json {arguments}")),
        )?)?)
    }

    /// The arguments are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Process::command(bed::binary(), &workspace_root().join("examples/usage"));
        command.args(arguments.split(' ')).env("TENANTRY_LEDGER", &self.0);
        command
    }

    /// A statement that has all that has happened so far.
    #[track_caller]
    fn until_current(&self) -> Result<Value> {
        let asked = now();
        wait::for_ok(|| {
            let statement = self.statement()?;
            ensure!(second(&statement["recorded"]["to"])? > asked, "it lags");
            Ok(statement)
        })
    }
}

fn now() -> i64 {
    Timestamp::now().as_second()
}

fn second(time: &Value) -> Result<i64> {
    Ok(time.as_str().context("no time")?.parse::<Timestamp>()?.as_second())
}

fn row<'a>(statement: &'a Value, workload: &str) -> Option<&'a Value> {
    items(&statement["rows"]).find(|row| row["workload"] == workload)
}

/// In unit-seconds. A workload without a row has none.
fn used(statement: &Value, workload: &str) -> Result<i64> {
    row(statement, workload)
        .map_or(Ok(0), |row| Ok(row["exact"].as_str().context("unknown")?.parse()?))
}

/// Makes a pod of one core, as the scheduler and the kubelet would leave it. Returns its start.
fn start_pod(api: &Api, pod: &str) -> Result<i64> {
    start(api, objects::ready_pod(pod, "db", &json!({"cpu": "1"})))
}

fn start(api: &Api, mut pod: Value) -> Result<i64> {
    let status = pod["status"].take();
    let created = api.create(&pod)?["metadata"]["creationTimestamp"].take();
    let condition =
        json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": created});
    api.set_status("Pod", &name_of(&pod), &merged(status, &json!({"conditions": [condition]})))?;
    second(&created)
}

/// Each row as its workload and resource.
fn brief(statement: &Value) -> Vec<String> {
    items(&statement["rows"])
        .map(|row| format!("{} {}", text(&row["workload"]), text(&row["resource"])))
        .collect()
}

/// A figure of one resource, over all rows. A row that lacks it counts as 0.
fn total(statement: &Value, resource: &str, field: &str) -> f64 {
    let rows = items(&statement["rows"]).filter(|row| row["resource"] == resource);
    rows.filter_map(|row| row[field].as_f64().or_else(|| row[field].as_str()?.parse().ok())).sum()
}

#[test]
fn a_cluster_without_cozystack_is_recorded() -> Result<()> {
    let (plane, ledger) = (ControlPlane::start()?, Ledger::file()?);
    let api = &plane.api;
    api.create(&objects::namespace("shop", &json!({"billed": "yes"})))?;
    let earlier = start_pod(api, "shop/earlier")?;
    let operator = ledger.operator(&plane, &["--ledger-namespace-selector=billed=yes"])?;

    let began = now();
    start_pod(api, "default/not-selected")?;
    api.create(&objects::pending_pod("shop/waiting", "db", &json!({"cpu": "1"})))?;
    let job = start_pod(api, "shop/job")?;
    wait::until("it has run", || Ok(now() > job + 1))?;
    finish_pod(api, "shop/job", job + 1)?;
    api.delete("Pod", "shop/job")?;
    api.create(&objects::bound_volume("shop/data", "db", None, "10Gi"))?;
    for name in ["shop/a", "shop/b-shares-it"] {
        api.create(&objects::load_balancer(name, "db", &["192.0.2.1"]))?;
    }
    ledger.until_current()?;
    let statement = ledger.until_current()?;
    let brief = |row: &Value| {
        format!("{} {} {}", row["workload"], row["resource"], row["unit"]).replace('"', "")
    };
    assert_eq!(
        items(&statement["rows"]).map(brief).collect::<Vec<_>>(),
        [
            "pod-earlier cpu core-hours",
            "pod-job cpu core-hours",
            "pvc-data default.storageclass.storage.k8s.io/requests.storage GiB-hours",
            "svc-a default.ipaddresspool.metallb.io/requests.ipaddresses address-hours",
        ]
    );
    assert_eq!(used(&statement, "pod-job")?, 1);
    assert_eq!(used(&statement, "pod-earlier")?, second(&statement["recorded"]["to"])? - earlier);
    let since_began = 1..=second(&statement["recorded"]["to"])? - began;
    assert!(since_began.contains(&(used(&statement, "pvc-data")? / (10 << 30))), "{statement}");
    assert_eq!(statement["gaps"], json!([]));
    assert!(operator.metric("tenantry_ledger_up", &[])? > 0.0);

    api.apply_yaml(&Operator::crds(bed::binary())?)?;
    api.create(&objects::monitor("shop/db", "db"))?;
    wait::for_value(json!(["db", "server"]), || {
        let statement = ledger.statement()?;
        Ok(row(&statement, "pod-earlier")
            .map(|row| json!([row["kind"], row["type"]]))
            .unwrap_or_default())
    })
}

#[test]
fn a_file_that_is_no_ledger_stops_the_start() -> Result<()> {
    let file = sandbox::file("usage.db", "my notes")?;
    let arguments = ["--enable=meter", "--ledger", &file.to_string_lossy()];
    let mut operator = Operator::spawn(bed::binary(), "/nonexistent".as_ref(), &arguments, &[])?;
    assert_eq!(operator.process.until_exit()?.code(), Some(2));
    assert!(operator.process.log().contains("usage.db: it is not a tenantry ledger"));
    assert_eq!(std::fs::read_to_string(&file)?, "my notes");
    Ok(())
}
