//! Tenants' databases, with Plans and Backups that are made up. No data stands behind them.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::objects::{merged, new, stand_in_crd};
use crate::{Api, wait};

const VERSION: &str = "backups.cozystack.io/v1alpha1";
const APPLICATIONS: &str = "apps.cozystack.io/v1alpha1";

/// A stand-in for Cozystack's kind Postgres, and the BackupClass `daily`. It needs tenantry's CRDs.
pub fn install(api: &Api) -> anyhow::Result<()> {
    api.apply(&stand_in_crd(APPLICATIONS, "Postgres", "postgreses"))?;
    let entry = json!({"application": {"kind": "Postgres"}, "strategyRef": strategy()});
    api.apply(&merged(
        new(VERSION, "BackupClass", "daily"),
        &json!({"spec": {"strategies": [entry]}}),
    ))?;
    wait::for_ok(|| api.list("Postgres", "")).map(drop)
}

fn strategy() -> Value {
    json!({"apiGroup": "strategy.backups.cozystack.io", "kind": "Job", "name": "dump"})
}

fn reference(database: &str) -> Value {
    json!({"kind": "Postgres", "name": database.rsplit('/').next()})
}

pub fn database(object: &str) -> Value {
    new(APPLICATIONS, "Postgres", object)
}

/// Of the database's name. Whatever the time of day, a Backup of the last 26 hours satisfies it.
pub fn plan(database: &str) -> Value {
    let fields = json!({
        "metadata": {"annotations": {"tenantry.io/max-backup-age": "26h"}},
        "spec": {"applicationRef": reference(database), "backupClassName": "daily", "schedule": {"cron": "0 2 * * *"}},
    });
    merged(new(VERSION, "Plan", database), &fields)
}

/// Verified, taken that many days and three hours ago, and named `DATABASE-DAYS`.
pub fn backup(database: &str, days: u64) -> Value {
    let taken = format!("{:.0}", Timestamp::now() - Duration::from_hours(24 * days + 3));
    let fields = json!({
        "spec": {"applicationRef": reference(database), "strategyRef": strategy(), "takenAt": taken},
        "status": {
            "phase": "Ready",
            "artifact": {"uri": format!("s3://backups/{database}/{days}"), "sizeBytes": 52_428_800},
            "conditions": [condition("Verified", "True", "ChecksumMatches", &taken)],
        },
    });
    merged(new(VERSION, "Backup", &format!("{database}-{days}")), &fields)
}

/// The Backup, restored in a drill that took 41 seconds.
pub fn drilled(mut backup: Value) -> Value {
    let at = backup["spec"]["takenAt"].as_str().unwrap_or_default().to_owned();
    let verified = backup["status"]["conditions"][0].take();
    backup["status"]["conditions"] =
        json!([verified, condition("Restorable", "True", "DrillPassed", &at)]);
    merged(backup, &json!({"metadata": {"annotations": {"tenantry.io/drill-seconds": "41"}}}))
}

fn condition(name: &str, status: &str, reason: &str, at: &str) -> Value {
    json!({"type": name, "status": status, "reason": reason, "message": "", "lastTransitionTime": at})
}

/// A database, its Plan, and a Backup for each of the last days. The second newest was drilled.
pub fn protect(api: &Api, object: &str, days: u64) -> anyhow::Result<()> {
    let backups = (0..days).map(|day| (day, backup(object, day)));
    let backups = backups.map(|(day, backup)| if day == 1 { drilled(backup) } else { backup });
    [database(object), plan(object)]
        .into_iter()
        .chain(backups)
        .try_for_each(|it| api.create(&it).map(drop))
}
