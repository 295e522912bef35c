//! The decisions of jobs and restores, as tables.

use std::time::Duration;

use serde_json::{Value, json};
use tenantry_controller::{Action as Verb, Object, Retry};

use super::job::Job;
use super::rebuild::{Action, next_action};
use super::restore_checks;
use crate::api::fields::{Fields, merged};
use crate::api::job::{Mode, RestoreOptions};
use crate::api::job_state::{JobState, Step};
use crate::api::saved_cluster::{ApplicationPatch, SavedCluster};
use crate::api::{Phase, Reason, Record, Reference, Result, Stop, WriteError};
use crate::drivers::{self, Driver, Newest, Restorer, Selection};
use crate::samples::{january, named, object};
use crate::storage::Verification;

fn driver(strategy_kind: &str) -> &'static dyn Driver {
    drivers::for_kind(strategy_kind).unwrap()
}

/// Started at the beginning of January, with these conditions, which became true at 00:20.
fn stored_job(conditions: &[(&str, &str, &str)]) -> Object {
    let condition = |&(name, reason, message)| json!({"type": name, "status": "True", "reason": reason, "message": message, "lastTransitionTime": january("01T00:20")});
    let conditions: Vec<_> = conditions.iter().map(condition).collect();
    object(&named(
        "job",
        &json!({"status": {"startedAt": january("01T00:00"), "conditions": conditions}}),
    ))
}

fn application(kind: &str, name: &str) -> Reference {
    Reference { api_group: None, kind: kind.to_owned(), name: name.to_owned() }
}

/// A Ready Backup of Postgres/db, taken on this day of January.
fn backup(strategy: &str, day: u8) -> Record {
    let (kind, name) = strategy.split_once('/').unwrap();
    let spec = json!({
        "applicationRef": application("Postgres", "db"),
        "strategyRef": {"kind": kind, "name": name},
        "takenAt": january(&format!("{day:02}T00:00")),
    });
    Record::of(&object(&named(
        &format!("day{day}"),
        &json!({"spec": spec, "status": {"phase": "Ready"}}),
    )))
    .unwrap()
}

fn failure<T>(result: Result<T>) -> Option<Reason> {
    result.err().map(|stop| stop.into_cause().reason)
}

#[test]
fn a_result_and_the_time_decide_the_phase() {
    use Mode::{Backup, Restore};
    use Phase::{Failed, Pending, Running, Succeeded};
    use Reason::{
        BackupCompleted, ChildFailed, ChildRefused, DeadlineExceeded, InProgress, RestoreCompleted,
    };

    let (new, started) = (stored_job(&[]), stored_job(&[("Started", "Job", "")]));
    let (wait, busy) = (|| Err(InProgress.wait("")), || Err(InProgress.busy("")));
    let refused = |is_invalid| {
        Err(Stop::Write(WriteError {
            cause: ChildRefused.because(""),
            retry: Retry::Later,
            is_invalid,
        }))
    };
    for (mode, stored, time, result, expected) in [
        (Backup, &new, "00:29", wait(), (Pending, InProgress)),
        (Backup, &new, "00:30", wait(), (Failed, DeadlineExceeded)),
        (Backup, &started, "00:29", wait(), (Running, InProgress)),
        (Backup, &started, "00:30", wait(), (Failed, DeadlineExceeded)),
        (Backup, &started, "09:00", busy(), (Running, InProgress)),
        (Backup, &started, "09:00", Ok(String::new()), (Succeeded, BackupCompleted)),
        (Backup, &started, "09:00", Err(ChildFailed.fail("")), (Failed, ChildFailed)),
        (Backup, &new, "00:01", refused(false), (Pending, ChildRefused)),
        (Backup, &new, "00:30", refused(false), (Failed, DeadlineExceeded)),
        (Backup, &new, "00:01", refused(true), (Failed, ChildRefused)),
        // A restore's work has the whole timeout again.
        (Restore, &new, "00:30", wait(), (Failed, DeadlineExceeded)),
        (Restore, &started, "00:49", wait(), (Running, InProgress)),
        (Restore, &started, "00:50", wait(), (Failed, DeadlineExceeded)),
        (Restore, &started, "00:21", Ok(String::new()), (Succeeded, RestoreCompleted)),
    ] {
        let job = Job::new(mode, stored, january(&format!("01T{time}")));
        let (phase, cause) = job.conclude(result.clone());
        assert_eq!((phase, cause.reason), expected, "{mode:?} at {time}: {result:?}");
        assert_eq!(job.requeue(phase).is_some(), matches!(phase, Pending | Running));
    }
}

#[test]
fn the_stored_state_reads_back_without_the_other_conditions_and_is_written_once() {
    let (new, cause) = (stored_job(&[]), Reason::Purging.because("deleting"));
    let mut job = Job::new(Mode::Restore, &new, january("01T00:01"));
    job.start(Step::Purging, driver("Etcd"), driver("Etcd").info().children, "etcd");
    job.claim(&application("Etcd", "db"));
    (job.state.timeout, job.state.verified) =
        (Duration::from_mins(7), Some(("uid".into(), Some(2))));
    let state = job.state.clone();
    let write = job.into_status_write(Phase::Running, &cause).unwrap();
    let Verb::MergeStatus(mut body) = write.action else { panic!("{write:?}") };

    let stored = object(&named("job", &body));
    let again = Job::new(Mode::Restore, &stored, january("01T00:02"));
    assert_eq!(again.into_status_write(Phase::Running, &cause), None);
    body["status"]["conditions"] = json!([body.condition("State")]);
    assert_eq!(JobState::of(&object(&body)), state);
}

#[test]
fn a_job_of_the_first_release_goes_on_at_its_step() {
    let conditions = [
        ("TimeLimited", "Timeout", "4h 30m"),
        ("TargetClaimed", "RestoreInProgress", "Postgres.apps.cozystack.io/db"),
        ("Started", "CNPG", "Cluster.postgresql.cnpg.io/postgres-db"),
        ("ClusterSpecCaptured", "Captured", "{}"),
        ("TargetPurged", "Purged", ""),
        ("ApplicationUpdated", "Updated", ""),
    ];
    let steps = [Step::Preparing, Step::Working, Step::Purging, Step::Recreating, Step::Recovering];
    for (count, step) in (2..).zip(steps) {
        let state = JobState::of(&stored_job(&conditions[..count]));
        assert_eq!((state.step, state.timeout), (step, Duration::from_mins(270)));
        assert!(state.is_restoring(&application("Postgres", "db")));
        let work = state.work.map(|work| (work.strategy, work.started_at));
        assert_eq!(
            work,
            (step != Step::Preparing).then(|| ("CNPG".to_owned(), january("01T00:20")))
        );
    }
}

#[test]
fn a_rebuild_deletes_only_while_purging_and_only_in_time() {
    use Step::{Purging, Recovering, Recreating};

    let thing = |rest: Value| object(&named("db", &rest));
    let (old, going) =
        (thing(json!({})), thing(json!({"metadata": {"deletionTimestamp": january("01T00:21")}})));
    let new = thing(json!({"spec": {"bootstrap": {"recovery": {}}}}));
    let patch = ApplicationPatch {
        afterwards: None,
        kind: "Postgres".into(),
        name: "db".into(),
        spec: json!({}),
    };
    let saved = SavedCluster {
        name: "db".into(),
        release: "db".into(),
        metadata: json!({}),
        spec: json!({}),
        application: Some(patch),
    };
    let stored = stored_job(&[("Started", "CNPG", "")]);
    for (kind, step, is_late, cluster, volume, expected) in [
        ("CNPG", Purging, false, Some(&old), Some(&old), "delete Cluster PersistentVolumeClaim"),
        ("Etcd", Purging, false, Some(&old), Some(&old), "delete EtcdCluster"),
        ("CNPG", Purging, true, Some(&old), Some(&old), "InProgress"),
        ("CNPG", Purging, true, Some(&going), Some(&old), "delete PersistentVolumeClaim"),
        ("CNPG", Purging, false, None, Some(&going), "delete "),
        ("CNPG", Purging, true, None, None, "end the purge"),
        ("CNPG", Recreating, true, None, None, "create"),
        ("CNPG", Recreating, false, Some(&old), None, "TargetReplaced"),
        ("CNPG", Recreating, false, Some(&new), Some(&old), "update the application"),
        ("CNPG", Recovering, false, Some(&new), Some(&old), "follow"),
        ("CNPG", Recovering, false, None, None, "create"),
        ("CNPG", Step::Working, false, Some(&old), None, "ChildLost"),
    ] {
        let Restorer::Rebuild(restorer) = driver(kind).restorer() else { panic!("{kind}") };
        let mut job = Job::new(
            Mode::Restore,
            &stored,
            january(if is_late { "01T00:50" } else { "01T00:49" }),
        );
        job.state.step = step;
        let volumes = Vec::from_iter(volume.cloned());
        let action = match next_action(&job, restorer.cluster_info(), &saved, cluster, &volumes) {
            Ok(Action::Purge(writes)) => {
                let kinds: Vec<_> = writes.iter().map(|write| &*write.resource.kind).collect();
                format!("delete {}", kinds.join(" "))
            }
            Ok(Action::EndPurge) => "end the purge".to_owned(),
            Ok(Action::Create) => "create".to_owned(),
            Ok(Action::UpdateApplication(_)) => "update the application".to_owned(),
            Ok(Action::Follow(_)) => "follow".to_owned(),
            Err(stop) => stop.into_cause().reason.name().to_owned(),
        };
        assert_eq!(action, expected, "{kind} in {step:?}");
    }
}

#[test]
fn a_driver_says_what_may_be_restored_onto() {
    for (strategy, kind, name, expected) in [
        ("Etcd", "", "", Some("Postgres/db")),
        ("Etcd", "", "copy", None),
        ("CNPG", "", "copy", Some("Postgres/copy")),
        ("CNPG", "MariaDB", "", None),
        ("Altinity", "MariaDB", "", None),
        ("Job", "MariaDB", "", Some("MariaDB/db")),
    ] {
        let spec = json!({"backupRef": {}, "targetApplicationRef": application(kind, name)});
        let spec = serde_json::from_value(spec).unwrap();
        let target = restore_checks::target(&spec, &backup("Any/any", 1), driver(strategy).info());
        assert_eq!(target.ok().map(|target| target.to_string()).as_deref(), expected, "{strategy}");
    }
}

#[test]
fn a_restore_needs_a_usable_backup_and_options_that_its_driver_takes() {
    let damaged = json!([{"type": "Verified", "status": "False", "reason": "ObjectMissing", "message": "", "lastTransitionTime": january("01T00:00")}]);
    let to_a_time = json!({"recoveryTime": january("02T00:00")});
    for (strategy, change, options, expected) in [
        ("Job", json!({}), json!({}), None),
        ("Job", json!({"status": {"phase": "Pending"}}), json!({}), Some(Reason::BackupNotReady)),
        ("Job", json!({"status": {"phase": "Failed", "conditions": damaged}}), json!({}), None),
        (
            "Job",
            json!({"spec": {"applicationRef": {"name": "../db"}}}),
            json!({}),
            Some(Reason::InvalidSpec),
        ),
        ("Job", json!({}), to_a_time.clone(), Some(Reason::InvalidSpec)),
        ("CNPG", json!({}), to_a_time, None),
    ] {
        let backup = Record::of(&object(&merged(backup("Any/any", 1).body(), &change))).unwrap();
        let options: RestoreOptions = serde_json::from_value(options).unwrap();
        let result = restore_checks::require_usable(&backup, &options, driver(strategy).info());
        assert_eq!(failure(result), expected, "{strategy}: {change}");
    }
}

#[test]
fn a_strategy_that_loads_the_newest_copy_refuses_an_older_backup() {
    for (selection, in_bucket, other, is_allowed) in [
        (Selection::Newest, Newest::Unknown, backup("Job/a", 1), true),
        (Selection::Newest, Newest::Unknown, backup("Job/b", 3), false),
        (Selection::Newest, Newest::Unknown, backup("CNPG/a", 3), true),
        (Selection::NewestOfStrategy, Newest::Unknown, backup("Job/b", 3), true),
        (Selection::NewestOfStrategy, Newest::Unknown, backup("Job/a", 3), false),
        (Selection::Newest, Newest::ThisBackup, backup("Job/a", 3), true),
        (Selection::Newest, Newest::Other("copy".into()), backup("Job/a", 1), false),
    ] {
        let case = format!("{selection:?} beside {}", other.spec.strategy_ref);
        let result =
            restore_checks::require_newest(&backup("Job/a", 2), selection, in_bucket, &[other]);
        assert_eq!(failure(result), (!is_allowed).then_some(Reason::NotNewest), "{case}");
    }
}

#[test]
fn without_an_answer_from_the_bucket_only_a_harmless_restore_starts() {
    for (strategy, selection, is_intact, is_allowed) in [
        ("Job", Selection::Exact, None, true),
        ("Job", Selection::Exact, Some(false), false),
        ("MariaDB", Selection::Nearest, None, false),
        ("Etcd", Selection::Exact, None, false),
        ("Etcd", Selection::Exact, Some(true), true),
    ] {
        let verification = Verification { is_intact, cause: Reason::StoreUnreachable.because("") };
        let result = restore_checks::require_intact(&verification, driver(strategy), selection);
        assert_eq!(result.is_ok(), is_allowed, "{strategy}, {is_intact:?}");
    }
}
