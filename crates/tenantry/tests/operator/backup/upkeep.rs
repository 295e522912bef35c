//! Plans, retention, forged Backups, and staying idle for Cozystack.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_testbed::objects::{self, merged};
use tenantry_testbed::{Operator, Reply, StandIn, wait};

use super::{BACKUP, BUCKET, Bed, VERSION, condition, db, name_of, text, with_spec};
use crate::bed;

#[test]
fn it_takes_over_from_cozystack_and_expires_only_its_own_data() -> Result<()> {
    let bed = Bed::start()?;
    bed.tenant("a")?;
    let operator = hand_over(&bed)?;
    retention(&bed)?;
    forgeries(&bed)?;
    a_slow_or_absent_bucket(&bed)?;
    let missed = || operator.metric("tenantry_backup_plan_missed_slots", &[r#"plan="daily""#]);
    wait::for_value(13.0, missed)
}

fn lease(object: &str) -> Value {
    let spec = json!({"holderIdentity": "cozystack", "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", Timestamp::now())});
    with_spec("coordination.k8s.io/v1", "Lease", object, &spec)
}

fn hand_over(bed: &Bed) -> Result<Operator> {
    const LEASE: &str = "cozy-backup-controller/strategy.backups.cozystack.io";
    // Cozystack's last job for this Plan was two weeks ago.
    let spec =
        json!({"applicationRef": db(), "backupClassName": "plain", "schedule": {"cron": "@daily"}});
    bed.api.create(&with_spec(VERSION, "Plan", "a/daily", &spec))?;
    let today = Timestamp::now().as_second() / 86_400 * 1440;
    let (old, new) = (format!("a/daily-{}", today - 14 * 1440), format!("a/daily-{today}"));
    bed.ask(&old, "plain", &db())?;
    bed.api.set_status("BackupJob", &old, &json!({"phase": "Succeeded"}))?;
    // It has one job under way, and its finalizer on another.
    bed.ask("a/running", "plain", &db())?;
    bed.ask("a/overdue", "plain", &db())?;
    bed.api.set_status("BackupJob", "a/overdue", &json!({"startedAt": "2020-01-01T00:00:00Z"}))?;
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "dump", "image": "dump"}]}});
    for job in ["running", "overdue"] {
        let child =
            with_spec("batch/v1", "Job", &format!("a/{job}-backup"), &json!({"template": pod}));
        bed.api.create(&merged(child, &json!({"metadata": {"labels": {super::OWNER: job}}})))?;
    }
    let restore =
        with_spec(VERSION, "RestoreJob", "a/deleted", &json!({"backupRef": {"name": "any"}}));
    bed.api.create(&merged(
        restore,
        &json!({"metadata": {"finalizers": ["backups.cozystack.io/cleanup"]}}),
    ))?;
    bed.api.delete("RestoreJob", "a/deleted")?;
    let writes = || bed.api.writes_to(&["backupjobs", "restorejobs", "plans", "secrets", "jobs"]);
    let before = writes()?;

    let dry = bed.operator(&["--dry-run"])?;
    wait::until("it would make the job", || Ok(dry.process.log().contains(&new)))?;
    bed.api.apply(&objects::namespace("cozy-backup-controller", &json!({})))?;
    bed.api.create(&lease(LEASE))?;
    let operator = bed.operator(&[])?;
    assert!(bed::warning(&bed.api, LEASE, "ControllerElsewhere")?.contains("scale both to 0"));
    assert_eq!(
        (writes()?, operator.metric("tenantry_backup_idle", &[])?.to_string()),
        (before, "1".to_owned())
    );

    // A tenant's Lease of that name stops nothing.
    bed.api.create(&lease("a/core.backups.cozystack.io"))?;
    bed.api.patch("Lease", LEASE, &json!({"spec": {"leaseDurationSeconds": 1}}))?;
    bed.until("BackupJob", &new, "Running InProgress")?;
    bed.until("BackupJob", "a/running", "Running InProgress")?;
    bed.child("Job.batch", "a/running")?;
    bed.until("BackupJob", "a/overdue", "Failed DeadlineExceeded")?;
    assert!(bed.children("Job.batch", "a/overdue")?.is_empty(), "it was left running");
    wait::until("the finalizer is gone", || {
        Ok(bed.api.find("RestoreJob", "a/deleted")?.is_none())
    })?;
    assert_eq!(bed.api.list("BackupJob", "a")?.len(), 4);
    let plan = bed.api.get("Plan", "a/daily")?;
    assert!(
        condition(&plan, "MissedSlots")
            .is_some_and(|missed| text(&missed["message"]).starts_with("missed 13 "))
    );
    Ok(operator)
}

/// A Backup of the class `kept` in the namespace `a`.
fn stored(name: &str, application: &str, days_old: u64, uri: &str) -> Value {
    let spec = json!({
        "applicationRef": merged(db(), &json!({"name": application})),
        "strategyRef": {"apiGroup": "strategy.backups.cozystack.io", "kind": "Job", "name": "agent"},
        "takenAt": format!("{:.0}", Timestamp::now() - Duration::from_hours(24 * days_old)),
        "driverMetadata": {"tenantry.io/backup-class": "kept"},
    });
    let status = json!({"phase": "Ready", "artifact": {"uri": uri}});
    merged(with_spec(VERSION, "Backup", &format!("a/{name}"), &spec), &json!({"status": status}))
}

fn names(bed: &Bed) -> Result<Vec<String>> {
    Ok(bed.api.list(BACKUP, "a")?.iter().map(name_of).collect())
}

/// rke2#6115: pruning went wrong once there was a folder.
fn retention(bed: &Bed) -> Result<()> {
    for key in [
        "a/db/2",
        "a/db/3",
        "a/db/folder/4",
        "a/db/5",
        "a/db/unrecorded",
        "a/db2/6",
        "a/db2/7",
        "a/db2/9",
    ] {
        bed.weed.write(&format!("{BUCKET}/{key}"), b"data")?;
    }
    // The newest says Ready, and its object is gone.
    for (age, application, key) in [
        (1, "db", "1"),
        (2, "db", "2"),
        (3, "db", "3"),
        (4, "db", "folder/4"),
        (5, "db", "5"),
        (6, "db2", "6"),
        (7, "db2", "7"),
        // The last to go in a reconcile, so by then all of `db` that will go has gone.
        (9, "db2", "9"),
    ] {
        bed.api.create(&stored(
            &format!("day{age}"),
            application,
            age,
            &format!("s3://{BUCKET}/a/{application}/{key}"),
        ))?;
    }
    // Nor does one count that records no object.
    let blind = merged(stored("day0", "db", 0, ""), &json!({"status": {"artifact": null}}));
    bed.api.create(&blind)?;
    let all = bed.stored()?;
    bed.class(
        "kept",
        "Job",
        "agent",
        &json!({"tenantry.io/keep-last": "2", "tenantry.io/retention-dry-run": "true"}),
    )?;
    wait::for_value(3, || Ok(bed.api.events("a", "WouldExpire")?.len()))?;
    assert_eq!((names(bed)?.len(), bed.stored()?), (9, all));

    bed.class("kept", "Job", "agent", &json!({"tenantry.io/keep-last": "2"}))?;
    wait::for_value(["a/day0", "a/day1", "a/day2", "a/day3", "a/day6", "a/day7"], || names(bed))?;
    assert_eq!(bed.stored()?, ["a/db/2", "a/db/3", "a/db/unrecorded", "a/db2/6", "a/db2/7"]);
    bed.class("kept", "Job", "agent", &json!({"tenantry.io/max-age": "1h"}))?;
    wait::for_value(["a/day0", "a/day1", "a/day2", "a/day6"], || names(bed))?;
    assert_eq!(
        bed.stored()?,
        ["a/db/2", "a/db/unrecorded", "a/db2/6"],
        "each application's last good one stays"
    );
    Ok(())
}

fn forgeries(bed: &Bed) -> Result<()> {
    bed.weed.create_bucket("other")?;
    let victims = [&*format!("{BUCKET}/bank/db/1"), "other/a/db/1", &format!("{BUCKET}/a/db2/9")]
        .map(str::to_owned);
    victims.iter().try_for_each(|victim| bed.weed.write(victim, b"not theirs"))?;
    let uris = victims.iter().cloned().chain([format!("{BUCKET}/a/db/../../bank/db/1")]);
    for (index, uri) in uris.enumerate() {
        let name = format!("forged{index}");
        bed.api.create(&stored(&name, "db", 30, &format!("s3://{uri}")))?;
        assert!(
            bed::warning(&bed.api, &format!("a/{name}"), "OutsidePrefix")?.contains("but is kept")
        );
        bed.ask_restore(
            &format!("a/{name}"),
            &name,
            &json!({"options": {"skipVerification": true}}),
        )?;
        bed.until("RestoreJob", &format!("a/{name}"), "Failed OutsidePrefix")?;
    }
    for victim in victims {
        assert_eq!(bed.weed.read(&victim)?, b"not theirs");
    }

    // Nor does a recorded endpoint, or a recorded parameter, say where the operator connects.
    let lure = StandIn::start(None, |_| Reply::new(200, ""))?;
    bed.api.patch("Secret", "platform/bucket", &json!({"data": {"endpoint": null}}))?;
    bed.etcd_strategy("{{ .Parameters.endpoint }}")?;
    bed.class("etcd", "Etcd", "etcd", &json!({"endpoint": bed.weed.s3_url}))?;
    let lies = json!({
        "spec": {"strategyRef": {"kind": "Etcd", "name": "etcd"}, "driverMetadata": {"tenantry.io/backup-class": null, "etcd.aenix.io/endpoint": lure.url()}},
        "status": {"underlyingResources": {"parameters": {"endpoint": lure.url()}, "destination": {"s3": {"endpoint": lure.url()}}}},
    });
    bed.api
        .create(&merged(stored("lure", "db", 0, &format!("s3://{BUCKET}/a/db/absent")), &lies))?;
    bed.ask_restore("a/lure", "lure", &json!({}))?;
    bed.until("RestoreJob", "a/lure", "Failed ObjectMissing")?;
    assert!(lure.requests().is_empty());
    Ok(())
}

/// Goes on from [`forgeries`], where the class came to say which endpoint the operator reads.
fn a_slow_or_absent_bucket(bed: &Bed) -> Result<()> {
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let slow = StandIn::start(None, move |_| {
        let _ = released.lock().map(|receiver| receiver.recv());
        Reply::new(200, "other content")
    })?;
    bed.class("etcd", "Etcd", "etcd", &json!({"endpoint": slow.url()}))?;
    bed.api.patch(BACKUP, "a/lure", &json!({"status": {"artifact": {"checksum": "sha256:00"}}}))?;
    bed.ask_restore("a/slow", "lure", &json!({}))?;
    bed.until("RestoreJob", "a/slow", "Pending Verifying")?;
    drop(release);
    bed.until("RestoreJob", "a/slow", "Failed ChecksumDiffers")?;
    assert_eq!(slow.requests().len(), 1, "the read outlasts its reconcile, and is not begun again");

    drop(slow);
    bed.ask_restore("a/blind", "lure", &json!({}))?;
    assert!(bed.until("RestoreJob", "a/blind", "Failed StoreUnreachable")?.contains("not touched"));
    Ok(())
}
