//! The checks after a storm: nothing happened twice, and a fresh start gives the same results.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::churn::Lifetimes;
use super::platform::{BUCKET, Platform};
use crate::json::{items, name_of, text};
use crate::{Api, Process, wait};

/// Kinds of which the operator writes whole objects, and those of which it writes the status.
const MADE: [&str; 2] = ["Workload", "NetworkPolicy"];
const REPORTED: [&str; 2] = ["WorkloadMonitor", "SharedService"];
/// How late a deletion, which has no timestamp, may be noticed on a busy machine, in seconds.
const MAX_LAG: i64 = 5;

pub(super) fn same<T: PartialEq + std::fmt::Debug>(
    what: &str,
    after_faults: &BTreeMap<String, T>,
    fresh: &BTreeMap<String, T>,
) -> anyhow::Result<()> {
    for name in after_faults.keys().chain(fresh.keys()) {
        let (after_faults, fresh) = (after_faults.get(name), fresh.get(name));
        ensure!(
            after_faults == fresh,
            "{what} differ at {name}:\n{after_faults:?}\nafresh:\n{fresh:?}"
        );
    }
    Ok(())
}

/// All that the operator derives, without what says when or by whom it was stored.
pub(super) fn snapshot(api: &Api) -> anyhow::Result<BTreeMap<String, Value>> {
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

pub(super) fn erase(api: &Api) -> anyhow::Result<()> {
    for kind in MADE {
        for object in
            api.list(kind, "")?.iter().filter(|object| object["metadata"]["name"] != "isolate")
        {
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
pub(super) fn usage(
    platform: &Platform,
    ledger: &str,
    end: i64,
) -> anyhow::Result<BTreeMap<String, i64>> {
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

pub(super) fn nothing_was_billed_twice(
    platform: &Platform,
    lifetimes: &Lifetimes,
    usage: &BTreeMap<String, i64>,
) -> anyhow::Result<()> {
    for (pod, lived) in lifetimes {
        let billed = usage.get(pod).copied().unwrap_or(0);
        ensure!(billed <= lived + MAX_LAG, "{pod} lived {lived} s, and is billed for {billed} s");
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

pub(super) fn nothing_was_made_twice(
    platform: &Platform,
    backups: usize,
    cleared: usize,
) -> anyhow::Result<()> {
    let api = &platform.plane.api;
    let is_verified = |backup: &&Value| {
        items(&backup["status"]["conditions"])
            .any(|condition| condition["type"] == "Verified" && condition["status"] == "True")
    };
    // An entry that the bucket did not take at once is written later.
    crate::wait::for_ok(|| {
        let keys = platform.seaweedfs.keys(BUCKET)?;
        let made = [
            cleared + api.list("Job.batch", "")?.len(),
            cleared
                + api.list("Backup.backups.cozystack.io", "")?.iter().filter(is_verified).count(),
            keys.iter().filter(|key| key.starts_with("tenant-")).count(),
            keys.iter().filter(|key| key.starts_with(".tenantry/catalogue/")).count(),
        ];
        ensure!(
            made == [backups; 4],
            "{backups} backups made these Jobs, verified Backups, objects and catalogue entries: {made:?}"
        );
        Ok(())
    })?;
    let tokens = platform.grafana.database().tokens.len();
    ensure!(tokens == 1 && platform.grafana.writes() == 2, "Grafana has {tokens} tokens");
    Ok(())
}
