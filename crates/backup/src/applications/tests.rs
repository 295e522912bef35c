use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_controller::Object;

use super::judge::{Application, Concern, Found, Plan, Presence, Protection, Sight, Taken};
use crate::api::fields::merged;
use crate::api::{Record, Reference};

const NOW: &str = "2026-03-10T12:00:00Z";

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn object(value: Value) -> Object {
    serde_json::from_value(value).unwrap()
}

fn shop() -> Reference {
    Reference { api_group: None, kind: "Postgres".into(), name: "shop".into() }
}

fn condition(name: &str, status: &str, reason: &str) -> Value {
    json!({"status": {"conditions": [{
        "type": name, "status": status, "reason": reason, "message": "s3.platform.example",
        "lastTransitionTime": "2026-03-10T03:00:00Z",
    }]}})
}

fn plan(change: &Value) -> Plan {
    let daily = json!({
        "metadata": {"name": "daily", "creationTimestamp": "2026-03-01T00:00:00Z"},
        "spec": {"applicationRef": shop(), "backupClassName": "gold", "schedule": {"cron": "0 2 * * *"}},
    });
    let plan = object(merged(daily, change));
    Plan::of(&plan, plan.decode("spec").unwrap())
}

fn backup(day: u8, change: &Value) -> Taken {
    let ready = json!({
        "metadata": {"name": format!("day-{day}")},
        "spec": {
            "applicationRef": shop(),
            "strategyRef": {"kind": "Job", "name": "dump"},
            "takenAt": format!("2026-03-{day:02}T02:00:30Z"),
        },
        "status": {"phase": "Ready"},
    });
    let stored = object(merged(ready, change));
    Taken::of(&stored, &Record::of(&stored).unwrap())
}

fn judge_with(found: Found, blind: impl Fn(&mut Sight<'_>)) -> Application {
    let entry = json!({"application": {"kind": "Postgres"}, "strategyRef": {"kind": "Job", "name": "dump"}});
    let classes = [object(json!({"metadata": {"name": "gold"}, "spec": {"strategies": [entry]}}))];
    let mut sight =
        Sight { classes: Some(&classes), has_plans: true, has_backups: true, has_kind: true };
    blind(&mut sight);
    found.judge(&shop(), sight, time(NOW))
}

fn found(plans: Vec<Plan>, backups: Vec<Taken>) -> Found {
    Found { presence: Presence::NeedsBackups, plans, backups }
}

fn verdict(found: Found) -> (Protection, Vec<Concern>) {
    let judged = judge_with(found, |_| {});
    (judged.protection, judged.concerns)
}

fn healthy() -> Found {
    found(vec![plan(&json!({}))], vec![backup(9, &json!({})), backup(10, &json!({}))])
}

#[test]
fn protected_takes_a_plan_and_a_recent_good_backup() {
    let judged = judge_with(healthy(), |_| {});
    assert_eq!((judged.protection, &*judged.concerns), (Protection::Protected, &[][..]));
    assert_eq!(judged.newest_good_backup, Some(time("2026-03-10T02:00:30Z")));
    assert_eq!(judged.backup_due, Some(time("2026-03-11T03:00:00Z")));

    let by_hand = Found { plans: vec![], ..healthy() };
    assert_eq!(verdict(by_hand), (Protection::Unprotected, vec![Concern::NoPlan]));
    let old = Found { backups: vec![backup(8, &json!({}))], ..healthy() };
    let overdue = Concern::Overdue { since: time("2026-03-09T03:00:00Z") };
    assert_eq!(verdict(old), (Protection::Unprotected, vec![overdue]));
}

#[test]
fn a_new_plan_protects_nothing_yet() {
    let new = || vec![plan(&json!({"metadata": {"creationTimestamp": "2026-03-10T11:00:00Z"}}))];
    for backups in [vec![], vec![backup(2, &json!({}))]] {
        assert_eq!(
            verdict(found(new(), backups)),
            (Protection::Unknown, vec![Concern::AwaitsBackup])
        );
    }
    assert_eq!(verdict(found(new(), vec![backup(10, &json!({}))])).0, Protection::Protected);
}

#[test]
fn a_recent_backup_does_not_excuse_a_plan_that_cannot_run() {
    let daily = || "daily".to_owned();
    let broken = |reason: &str| Concern::BrokenPlan { plan: daily(), reason: reason.to_owned() };
    let suspended = json!({"metadata": {"annotations": {"tenantry.io/suspend": "true"}}});
    for (change, concern) in [
        (suspended.clone(), Concern::Suspended { plan: daily() }),
        (json!({"spec": {"schedule": {"cron": "0 25 * * *"}}}), broken("InvalidSchedule")),
        (json!({"spec": {"backupClassName": "tin"}}), broken("BackupClassNotFound")),
        (condition("Error", "True", "StrategyNotFound"), broken("StrategyNotFound")),
        (condition("BackedUp", "False", "BackupFailed"), Concern::LastJobFailed { plan: daily() }),
    ] {
        let found = Found { plans: vec![plan(&change)], ..healthy() };
        assert_eq!(verdict(found), (Protection::Unprotected, vec![concern]));
    }
    let gone = Found { presence: Presence::NotSeen, ..healthy() };
    assert_eq!(verdict(gone).1, [broken("ApplicationNotFound")]);
    let spare = Found { plans: vec![plan(&suspended), plan(&json!({}))], ..healthy() };
    assert_eq!(verdict(spare).0, Protection::Protected);
}

#[test]
fn the_newest_backup_must_be_good_and_the_last_drill_must_pass() {
    let with = |change: &Value| {
        let lenient = json!({"metadata": {"annotations": {"tenantry.io/max-backup-age": "3d"}}});
        found(vec![plan(&lenient)], vec![backup(9, &json!({})), backup(10, change)])
    };
    let (backup, text) = (|| "day-10".to_owned(), str::to_owned);
    for (change, protection, concern) in [
        (
            condition("Verified", "False", "ObjectMissing"),
            Protection::Unprotected,
            Concern::BadBackup { backup: backup(), reason: text("ObjectMissing") },
        ),
        (
            json!({"status": {"phase": "Failed"}}),
            Protection::Unprotected,
            Concern::BadBackup { backup: backup(), reason: text("Failed") },
        ),
        (
            condition("Restorable", "False", "DrillFailed"),
            Protection::Unprotected,
            Concern::DrillFailed { backup: backup() },
        ),
        (
            condition("Verified", "Unknown", "StoreUnreachable"),
            Protection::Unknown,
            Concern::Unverified { backup: backup(), reason: text("StoreUnreachable") },
        ),
    ] {
        assert_eq!(verdict(with(&change)), (protection, vec![concern]));
    }
    assert_eq!(verdict(with(&json!({"status": {"phase": "Pending"}}))).0, Protection::Protected);

    let annotations = json!({"tenantry.io/accepted": "true", "tenantry.io/drill-seconds": "41"});
    let accepted = json!({"metadata": {"annotations": annotations}});
    let accepted = merged(condition("Restorable", "False", "DrillFailed"), &accepted);
    let judged = judge_with(with(&accepted), |_| {});
    let drill = judged.last_drill.unwrap();
    assert_eq!(
        (judged.protection, drill.restored, drill.seconds),
        (Protection::Protected, false, Some(41))
    );
}

#[test]
fn what_was_not_listed_gives_neither_verdict() {
    type Blind = fn(&mut Sight<'_>);
    let blind: [(Found, Blind); 3] = [
        (Found { plans: vec![], ..healthy() }, |sight| sight.has_plans = false),
        (Found { backups: vec![], ..healthy() }, |sight| sight.has_backups = false),
        (Found { presence: Presence::NotSeen, ..healthy() }, |sight| sight.has_kind = false),
    ];
    for (found, blind) in blind {
        let judged = judge_with(found, blind);
        assert_eq!((judged.protection, judged.concerns), (Protection::Unknown, vec![]));
    }
}

#[test]
fn what_needs_no_backups_is_not_called_protected() {
    for (presence, protection) in
        [(Presence::Exempt, Protection::Exempt), (Presence::NotSeen, Protection::Deleted)]
    {
        assert_eq!(verdict(Found { presence, plans: vec![], ..healthy() }), (protection, vec![]));
    }
}

#[test]
fn what_may_need_backups_is_neither_exempt_nor_deleted() {
    for (presence, concern) in [
        (Presence::NotLookedFor, Concern::NoClass),
        (Presence::OfUnknownKind, Concern::UnknownKind),
    ] {
        let found = Found { presence, plans: vec![], ..healthy() };
        assert_eq!(verdict(found), (Protection::Unknown, vec![concern]));
    }
}

#[test]
fn a_drill_that_passes_shows_what_verification_could_not() {
    let mut change = condition("Verified", "Unknown", "NothingRecorded");
    let drill = condition("Restorable", "True", "DrillPassed")["status"]["conditions"][0].take();
    change["status"]["conditions"].as_array_mut().unwrap().push(drill);
    let judged = judge_with(Found { backups: vec![backup(10, &change)], ..healthy() }, |_| {});
    assert_eq!((judged.protection, judged.is_unverified()), (Protection::Protected, false));
    assert!(judge_with(healthy(), |_| {}).is_unverified());
}
