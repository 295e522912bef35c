//! Cozystack as it ships, with nothing of tenantry's running.

use std::fs;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tenantry_check::{Listing, Settings};
use tenantry_findings::Report;
use tenantry_testbed::{ControlPlane, Operator, objects, reference};

use super::{Checked, checker};
use crate::bed;
use crate::paths::backups;
use crate::paths::cozystack::platform;

const VERSION: &str = "backups.cozystack.io/v1alpha1";
const FALLBACK: &str = "seaweedfs-s3.tenant-root.svc.cozy.local:8333";

fn install(plane: &ControlPlane, group: &str, plurals: &[&str]) -> Result<()> {
    let reference = reference().ok_or_else(|| anyhow::anyhow!("no reference data"))?;
    for plural in plurals {
        plane.api.apply(&bed::real_crd(&reference, &format!("{plural}.{group}"))?)?;
    }
    Ok(())
}

#[test]
fn the_default_strategies_are_judged_from_each_tenant() -> Result<()> {
    let (Some(plane), Some(reference)) = (platform()?, reference()) else { return Ok(()) };
    let (api, checker) = (&plane.api, checker(&plane)?);
    install(&plane, "backups.cozystack.io", &["backupclasses"])?;
    let strategies =
        ["altinities", "cnpgs", "etcds", "foundationdbs", "mariadbs", "mongodbs", "veleroes"];
    install(&plane, "strategy.backups.cozystack.io", &strategies)?;
    let class = fs::read_to_string(reference.join("cozystack/default-backup-class.yaml"))?;

    api.apply_yaml(&class)?;
    let shipped = Checked::run(&checker)?;
    let children = ["tenant-alpha", "tenant-alpha-dev", "tenant-beta"];
    assert_eq!(shipped.found(), children.map(|tenant| format!("error cut-off {tenant}")));
    assert_eq!((shipped.skipped().len(), &shipped.report["coverage"]["paths"]), (0, &json!(4)));
    let title = shipped.about("tenant-beta", "file");
    assert_eq!(title, "BackupClass cozy-default (CNPG, Etcd, MariaDB)");

    // Cozystack's own fix, the ingress, leaves the grandchild out.
    let public = class.replace(&format!("http://{FALLBACK}"), "https://s3.example.org");
    let public = public.replace(FALLBACK, "s3.example.org");
    api.apply_yaml(&public.replace("enabled: false", "enabled: true"))?;
    let moved = Checked::run(&checker)?;
    assert_eq!(moved.found(), ["error cut-off tenant-alpha-dev"]);

    let replaced = "--cluster --backup-service=backups";
    assert_eq!(Checked::of(&checker, replaced)?.skipped(), ["the backup path"]);
    let consumers = json!({"namespaces": children});
    api.apply(&backups(&consumers, &json!([{"url": "https://store.example.net"}]), false))?;
    assert_eq!(Checked::of(&checker, replaced)?.code, Some(0));

    api.apply_yaml(moved.about("tenant-alpha-dev", "fix"))?;
    assert_eq!(Checked::run(&checker)?.code, Some(0));
    Ok(())
}

fn of_database(kind: &str, name: &str, database: &str, mut fields: Value) -> Value {
    fields["spec"]["applicationRef"] = json!({"kind": "MariaDB", "name": database});
    objects::merged(objects::new(VERSION, kind, &format!("shop/{name}")), &fields)
}

fn plan(database: &str, cron: &str) -> Value {
    let spec = json!({"backupClassName": "c", "schedule": {"cron": cron}});
    of_database("Plan", database, database, json!({"spec": spec}))
}

/// The job that a Plan made for the midnight so many days before the last but one.
fn job(database: &str, days_ago: i64) -> Value {
    let day = Timestamp::now().as_second() / 86_400 - 1 - days_ago;
    let spec = json!({"backupClassName": "c", "planRef": {"name": database}});
    of_database("BackupJob", &format!("{database}-{}", day * 1440), database, json!({"spec": spec}))
}

/// A Ready Backup as Cozystack leaves one, and mariadb-operator's own, which is `Complete` either way.
fn backup(database: &str, taken_at: Timestamp, reason: &str) -> [Value; 2] {
    let (name, child) = (format!("{database}-run"), format!("{database}-run-x7k2p"));
    let spec = json!({"takenAt": taken_at, "driverMetadata": {"k8s.mariadb.com/backup-name": child},
        "strategyRef": {"apiGroup": "strategy.backups.cozystack.io", "kind": "MariaDB", "name": "s"}});
    let complete = json!({"type": "Complete", "status": "True", "reason": reason,
        "message": "", "lastTransitionTime": taken_at});
    let own = json!({
        "metadata": {"labels": {"backups.cozystack.io/owned-by.BackupJobName": name}},
        "spec": {"mariaDbRef": {"name": database}, "storage": {}},
        "status": {"conditions": [complete]},
    });
    let child = objects::new("k8s.mariadb.com/v1alpha1", "Backup", &format!("shop/{child}"));
    [
        of_database("Backup", &name, database, json!({"spec": spec, "status": {"phase": "Ready"}})),
        objects::merged(child, &own),
    ]
}

#[test]
fn neglected_plans_and_backups_that_failed_are_found() -> Result<()> {
    if reference().is_none() {
        return Ok(());
    }
    let plane = ControlPlane::start()?;
    let (api, checker) = (&plane.api, checker(&plane)?);
    install(&plane, "backups.cozystack.io", &["plans", "backupjobs", "backups"])?;
    install(&plane, "k8s.mariadb.com", &["backups"])?;
    api.apply(&objects::namespace("shop", &json!({})))?;
    // No Plan can be made in the past, so its lack of a Backup is asked about for the future.
    let (now, later) = (Timestamp::now(), Timestamp::now() + SignedDuration::from_hours(50));
    let schedules = [plan("kept", "@daily"), plan("gappy", "@daily"), plan("typo", "0 25 * * *")];
    let jobs = [job("gappy", 3), job("gappy", 1), job("gappy", 0), job("gappy", -1)];
    let taken = [backup("kept", later, "JobComplete"), backup("lost", now, "JobFailed")];
    for object in schedules.iter().chain(&jobs).chain(taken.as_flattened()) {
        api.create(object)?;
    }

    let all = Checked::run(&checker)?;
    assert_eq!(
        all.found(),
        [
            "error failed-backup shop/lost-run",
            "warning missed-runs shop/gappy",
            "error invalid-schedule shop/typo",
        ]
    );
    assert!(all.about("shop/gappy", "message").contains(": 1 of its slots"));
    assert_eq!(
        ["plans", "backups"].map(|kind| all.report["coverage"][kind].as_u64()),
        [Some(3), Some(2)]
    );

    let listing = tokio::runtime::Runtime::new()?.block_on(async {
        let client = tenantry_controller::connect::client(Some(&checker), None).await?;
        anyhow::Ok(Listing::take(&client, &Settings::default()).await?)
    })?;
    let mut report = Report::default();
    tenantry_check::check(listing, &Settings::default(), None, later, &mut report);
    let stale = report.findings.iter().filter(|finding| finding.check.name == "no-recent-backup");
    assert_eq!(stale.map(|finding| &finding.subject).collect::<Vec<_>>(), ["shop/gappy"]);

    let role = Operator::role("check")?.replace("tenantry-check", "less");
    let role = role.replace("backupjobs, ", "").replace("k8s.mariadb.com, ", "");
    let some = Checked::run(&plane.account_with("less", &role)?)?;
    assert_eq!((some.code, some.found().len()), (Some(2), 0));
    assert_eq!(some.skipped(), ["Backups", "Plans"]);
    Ok(())
}
