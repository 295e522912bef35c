//! After the storm: nothing happened twice, and all is as a fresh start makes it.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Storm;
use super::churn::Lives;
use super::platform::{BUCKET, Platform};
use crate::json::{items, name_of, text};
use crate::{Api, Process, wait};

/// Kinds of which the operator writes whole objects, and those of which it writes the status.
const MADE: [&str; 2] = ["Workload", "NetworkPolicy"];
const REPORTED: [&str; 2] = ["WorkloadMonitor", "SharedService"];
/// How late a deletion, which has no timestamp, may be noticed on a busy machine, in seconds.
const LAG: i64 = 5;

#[derive(Debug)]
pub struct Summary {
    pub pod_changes: usize,
    pub backups: usize,
    /// How many objects were the same after a fresh start.
    pub objects: usize,
    /// How many pods had the same seconds in a fresh ledger.
    pub pods_in_both_ledgers: usize,
}

impl Storm {
    /// Counts and then deletes what backups have left in the cluster, which so keeps its size.
    pub fn clear_backups(&mut self) -> anyhow::Result<()> {
        nothing_was_made_twice(&self.platform, self.backups, self.cleared)?;
        let api = &self.platform.plane.api;
        for kind in ["BackupJob", "Backup.backups.cozystack.io", "Job.batch", "Pod"] {
            let is_a_backups =
                |it: &&Value| kind != "Pod" || text(&it["metadata"]["name"]).starts_with("pod-");
            for object in api.list(kind, "")?.iter().filter(is_a_backups) {
                api.delete(kind, &name_of(object))?;
            }
        }
        self.cleared = self.backups;
        Ok(())
    }

    pub fn end(mut self) -> anyhow::Result<Summary> {
        let lives = self.churn.stop()?;
        let (platform, end) = (&self.platform, Timestamp::now().as_second() + 1);
        let weathered_usage = usage(platform, &platform.ledger, end)?;
        // Two ticks of the ledger have passed since the last change, so this rarely has to wait.
        wait::until("all is written", || {
            Ok(self.leader.metric("tenantry_meter_unfinished_objects", &[])? < 1.0)
        })?;
        self.leader.terminate()?;
        let api = &platform.plane.api;
        let weathered = snapshot(api)?;

        erase(api)?;
        let new_ledger = platform.postgres.create_database("fresh")?;
        let _fresh = platform.replica(&new_ledger)?;
        wait::for_ok(|| same("objects", &weathered, &snapshot(api)?))?;
        let fresh_usage = usage(platform, &new_ledger, end)?;
        let mut still_there = weathered_usage.clone();
        still_there.retain(|pod, _| !matches!(api.find("Pod", pod), Ok(None)));
        same("core-seconds", &still_there, &fresh_usage)?;

        nothing_was_billed_twice(platform, &lives, &weathered_usage)?;
        nothing_was_made_twice(platform, self.backups, self.cleared)?;
        Ok(Summary {
            pod_changes: self.churn.changes(),
            backups: self.backups,
            objects: weathered.len(),
            pods_in_both_ledgers: fresh_usage.len(),
        })
    }
}

fn same<T: PartialEq + std::fmt::Debug>(
    what: &str,
    weathered: &BTreeMap<String, T>,
    fresh: &BTreeMap<String, T>,
) -> anyhow::Result<()> {
    for name in weathered.keys().chain(fresh.keys()) {
        let (weathered, fresh) = (weathered.get(name), fresh.get(name));
        ensure!(weathered == fresh, "{what} differ at {name}:\n{weathered:?}\nafresh:\n{fresh:?}");
    }
    Ok(())
}

/// All that the operator derives, without what says when or by whom it was stored.
fn snapshot(api: &Api) -> anyhow::Result<BTreeMap<String, Value>> {
    let mut objects = BTreeMap::new();
    for kind in MADE.into_iter().chain(REPORTED) {
        for mut object in api.list(kind, "")? {
            for field in
                ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"]
            {
                object["metadata"][field].take();
            }
            let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
            for condition in conditions.into_iter().flatten() {
                condition["lastTransitionTime"].take();
            }
            objects.insert(format!("{kind} {}", name_of(&object)), object);
        }
    }
    Ok(objects)
}

fn erase(api: &Api) -> anyhow::Result<()> {
    for kind in MADE {
        for object in api.list(kind, "")?.iter().filter(|it| it["metadata"]["name"] != "isolate") {
            api.delete(kind, &name_of(object))?;
        }
    }
    for kind in REPORTED {
        for object in api.list(kind, "")? {
            api.set_status(kind, &name_of(&object), &Value::Null)?;
            api.patch(kind, &name_of(&object), &json!({"metadata": {"annotations": null}}))?;
        }
    }
    Ok(())
}

/// Each pod's core-seconds until `end`, once the ledger reaches past that.
fn usage(platform: &Platform, ledger: &str, end: i64) -> anyhow::Result<BTreeMap<String, i64>> {
    let end = Timestamp::from_second(end)?;
    let mut command = Command::new(&platform.tenantry);
    command.args(["usage", "--format=json", "--by=workload", "--from=2020-01-01"]);
    command.args([format!("--to={end}"), format!("--ledger={ledger}")]);
    let statement = wait::for_ok(|| {
        let statement: Value = serde_json::from_str(&Process::output(&mut command)?)?;
        ensure!(text(&statement["recorded"]["to"]).parse::<Timestamp>()? > end, "the ledger lags");
        Ok(statement)
    })?;
    let mut seconds = BTreeMap::new();
    for row in items(&statement["rows"]).filter(|row| row["resource"] == "cpu") {
        let pod = text(&row["workload"]).strip_prefix("pod-").context("not a pod")?;
        *seconds.entry(format!("{}/{pod}", text(&row["namespace"]))).or_default() +=
            text(&row["exact"]).parse::<i64>()?;
    }
    Ok(seconds)
}

fn nothing_was_billed_twice(
    platform: &Platform,
    lives: &Lives,
    usage: &BTreeMap<String, i64>,
) -> anyhow::Result<()> {
    for (pod, lived) in lives {
        let billed = usage.get(pod).copied().unwrap_or(0);
        ensure!(billed <= lived + LAG, "{pod} lived {lived} s, and is billed for {billed} s");
    }
    let overlaps = platform.postgres.sql(
        "ledger",
        "WITH spans AS (
            SELECT object, resource, started, ended FROM intervals JOIN series ON series = id
            UNION ALL
            SELECT object, resource, started, 1e12 FROM open_intervals JOIN series ON series = id
        )
        SELECT * FROM (
            SELECT *, lag(ended) OVER (PARTITION BY object, resource ORDER BY started) AS before
            FROM spans
        ) ordered WHERE before > started",
    )?;
    ensure!(overlaps.trim().is_empty(), "intervals overlap:\n{overlaps}");
    Ok(())
}

fn nothing_was_made_twice(
    platform: &Platform,
    backups: usize,
    cleared: usize,
) -> anyhow::Result<()> {
    let api = &platform.plane.api;
    let is_verified = |backup: &&Value| {
        items(&backup["status"]["conditions"])
            .any(|it| it["type"] == "Verified" && it["status"] == "True")
    };
    let made = [
        cleared + api.list("Job.batch", "")?.len(),
        cleared + api.list("Backup.backups.cozystack.io", "")?.iter().filter(is_verified).count(),
        platform.seaweedfs.keys(BUCKET)?.iter().filter(|key| *key != "first").count(),
    ];
    ensure!(
        made == [backups; 3],
        "{backups} backups made these Jobs, verified Backups and objects: {made:?}"
    );
    let tokens = platform.grafana.database().tokens.len();
    ensure!(tokens == 1 && platform.grafana.writes() == 2, "Grafana has {tokens} tokens");
    Ok(())
}
