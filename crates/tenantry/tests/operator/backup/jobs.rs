//! The state machine, with the Job driver and the real agent.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;
use tenantry_testbed::objects::merged;
use tenantry_testbed::{Operator, SeaweedFs, kubelet, wait};

use super::{
    BACKUP, BUCKET, Bed, COPY, CORE_CRDS, VERSION, condition, db, name_of, object_of, text,
    verdict, with_spec,
};
use crate::bed;

const STRATEGIES: &str = "strategy.backups.cozystack.io/v1alpha1";

#[test]
fn our_crds_have_cozystacks_shapes() -> Result<()> {
    let Some(reference) = tenantry_testbed::reference() else { return Ok(()) };
    CORE_CRDS.iter().try_for_each(|plural| {
        bed::assert_same_shape(&reference, &format!("{plural}.backups.cozystack.io"))
    })
}

#[test]
fn a_backup_goes_to_the_bucket_and_back_and_only_real_data_counts() -> Result<()> {
    let bed = Bed::start()?;
    bed.tenant("shop")?;
    let operator = bed.operator(&[])?;
    round_trip(&bed)?;
    nothing_stored_is_no_backup(&bed)?;
    a_script_of_its_own(&bed)?;
    a_script_with_the_key(&bed)?;
    refusals(&bed)?;
    waits(&bed)?;

    let application = [r#"tenant="shop""#, r#"kind="StatefulSet""#, r#"application="db""#];
    let gauge = |name: &str, further: &[&str]| {
        operator.metric(
            &format!("tenantry_backup_last_{name}_timestamp_seconds"),
            &[&application, further].concat(),
        )
    };
    wait::until("both gauges are set", || {
        Ok(gauge("success", &[])? > 1e9
            && gauge("failure", &[r#"reason="DeadlineExceeded""#])? > 1e9)
    })?;
    let count = |reason: &str| {
        operator.metric("tenantry_backup_jobs_total", &[&format!("reason={reason:?}")])
    };
    assert_eq!(
        [count("NothingStored")?, count("RestoreCompleted")?].map(|count| count.to_string()),
        ["2", "3"]
    );
    assert!(!operator.process.log().contains(SeaweedFs::SECRET_KEY));
    super::commands::a_safety_snapshot_passes_only_if_every_backup_is_verified(&bed)
}

/// Under a private CA in both directions (rancher#40994), and byte for byte (velero#9951).
fn round_trip(bed: &Bed) -> Result<()> {
    let (data, first) = (bed.folder.join("data"), SeaweedFs::random_bytes(100_000));
    std::fs::write(&data, &first)?;
    let backup = bed.back_up("shop/first", "plain")?;
    assert_eq!(verdict(&backup), "Ready True ChecksumMatches");
    assert!(object_of(&backup).starts_with(&format!("{BUCKET}/shop/db/first-")));
    assert!(bed.weed.read(object_of(&backup))? == first);
    assert_eq!(bed.api.get("BackupJob", "shop/first")?["status"]["backupRef"]["name"], "first");
    assert_eq!(bed.child("Job.batch", "shop/first")?["metadata"]["name"], "first-backup");
    std::fs::write(&data, "a later state")?;
    bed.back_up("shop/second", "plain")?;

    bed.weed.write(object_of(&backup), &SeaweedFs::random_bytes(100_001)[1..])?;
    bed.ask_restore("shop/corrupt", "first", &json!({}))?;
    bed.until("RestoreJob", "shop/corrupt", "Failed ChecksumDiffers")?;
    assert!(bed.children("Job.batch", "shop/corrupt")?.is_empty());
    assert_eq!(verdict(&bed.api.get(BACKUP, "shop/first")?), "Failed False ChecksumDiffers");

    bed.weed.write(object_of(&backup), &first)?;
    bed.ask_restore("shop/mute", "first", &json!({}))?;
    kubelet::end_job(&bed.api, &bed.child("Job.batch", "shop/mute")?, true)?;
    assert!(bed.until("RestoreJob", "shop/mute", "Failed ChildFailed")?.contains("did not report"));

    // Nothing says what that restore did to the data, and deleting its job does not either.
    bed.api.delete("RestoreJob", "shop/mute")?;
    bed.ask("shop/half", "plain", &db())?;
    assert!(bed.until("BackupJob", "shop/half", "Failed HalfRestored")?.contains("mute"));

    let spec = json!({"applicationRef": db(), "backupClassName": "plain"});
    let accepted =
        json!({"metadata": {"annotations": {"tenantry.io/accept-current-state": "true"}}});
    bed.api.create(&tenantry_testbed::objects::merged(
        with_spec(VERSION, "BackupJob", "shop/before", &spec),
        &accepted,
    ))?;
    bed.until("BackupJob", "shop/before", "Running InProgress")?;
    bed.ask_restore("shop/back", "first", &json!({}))?;
    bed.until("RestoreJob", "shop/back", "Pending BackupInProgress")?;
    bed.api.delete("BackupJob", "shop/before")?;
    let restore = bed.child("Job.batch", "shop/back")?;
    bed.until("RestoreJob", "shop/back", "Running InProgress")?;
    bed.ask("shop/meanwhile", "plain", &db())?;
    bed.ask_restore("shop/rival", "second", &json!({}))?;
    bed.until("BackupJob", "shop/meanwhile", "Pending RestoreInProgress")?;
    bed.until("RestoreJob", "shop/rival", "Pending RestoreInProgress")?;
    bed.api.delete("BackupJob", "shop/meanwhile")?;
    bed.api.delete("RestoreJob", "shop/rival")?;
    bed.run_pod(&restore)?;
    bed.until("RestoreJob", "shop/back", "Succeeded RestoreCompleted")?;
    assert!(std::fs::read(&data)? == first, "the Backup that was named, not the newest");
    assert_eq!(verdict(&bed.api.get(BACKUP, "shop/first")?), "Ready True ChecksumMatches");
    Ok(())
}

/// k8up#910: the dump failed, and its wrapper reported success.
fn nothing_stored_is_no_backup(bed: &Bed) -> Result<()> {
    let before = bed.stored()?;
    std::fs::write(bed.folder.join("data"), "")?;
    for (name, tail, expected, said) in [
        ("honest", "", "Failed ChildFailed", "the command wrote nothing"),
        ("swallowed", "|| true", "Failed NothingStored", "the command wrote nothing"),
        ("silent", "; : >report", "Failed NothingStored", "reported no object"),
    ] {
        let job = format!("shop/{name}");
        bed.class(name, "Job", "agent", &json!({"tail": tail}))?;
        bed.ask(&job, name, &db())?;
        bed.run_pod(&bed.child("Job.batch", &job)?)?;
        let message = bed.until("BackupJob", &job, expected)?;
        assert!(message.contains(said), "{message}");
        assert!(bed.api.find(BACKUP, &job)?.is_none());
    }
    assert_eq!(bed.stored()?, before);
    Ok(())
}

pub(super) fn script(name: &str, script: &str) -> serde_json::Value {
    let container = json!({"name": "script", "image": "sh", "command": ["sh", "-c", script]});
    with_spec(STRATEGIES, "Job", name, &json!({"template": {"spec": {"containers": [container]}}}))
}

fn a_script_of_its_own(bed: &Bed) -> Result<()> {
    bed.api.apply(&script(
        "script",
        "echo {{ .Mode }} {{ .Parameters.flavour }} {{ .Release.Name }}",
    ))?;
    bed.class("script", "Job", "script", &json!({"flavour": "then"}))?;
    assert_eq!(verdict(&bed.back_up("shop/older", "script")?), "Ready Unknown NothingRecorded");
    bed.api.patch(BACKUP, "shop/older", &json!({"spec": {"takenAt": "2020-01-01T00:00:00Z"}}))?;
    bed.back_up("shop/newer", "script")?;

    bed.ask_restore("shop/to-older", "older", &json!({}))?;
    assert!(
        bed.until("RestoreJob", "shop/to-older", "Failed NotNewest")?.ends_with("the Backup newer")
    );
    bed.class("script", "Job", "script", &json!({"flavour": "now"}))?;
    bed.application("shop/copy")?;
    bed.ask_restore(
        "shop/to-copy",
        "newer",
        &json!({"targetApplicationRef": {"kind": "", "name": "copy"}}),
    )?;
    let job = bed.child("Job.batch", "shop/to-copy")?;
    assert_eq!(
        job["spec"]["template"]["spec"]["containers"][0]["command"][2],
        "echo restore then copy"
    );
    bed.run_pod(&job)?;
    bed.until("RestoreJob", "shop/to-copy", "Succeeded RestoreCompleted").map(drop)
}

fn a_script_with_the_key(bed: &Bed) -> Result<()> {
    bed.api.apply(&script("keyed", "echo {{ .Storage.Key }}"))?;
    bed.class("keyed", "Job", "keyed", &json!({}))?;
    let run = |job: &str, expected: &str| {
        bed.ask(job, "keyed", &db())?;
        bed.run_pod(&bed.child("Job.batch", job)?)?;
        bed.until("BackupJob", job, expected)
    };
    run("shop/unwritten", "Failed ObjectMissing")?;

    // The bucket is away as the job ends, and back for the restore.
    let endpoint = |url: &str| {
        bed.api.patch("Secret", "platform/bucket", &json!({"stringData": {"endpoint": url}}))
    };
    endpoint("http://127.0.0.1:1")?;
    run("shop/unseen", "Succeeded BackupCompleted")?;
    let backup = bed.api.get(BACKUP, "shop/unseen")?;
    assert_eq!(verdict(&backup), "Ready Unknown StoreUnreachable");
    endpoint(&bed.weed.tls_url)?;
    bed.weed.write(object_of(&backup), b"data")?;
    bed.ask_restore("shop/seen", "unseen", &json!({}))?;
    let child = bed.child("Job.batch", "shop/seen")?;
    let line = text(&child["spec"]["template"]["spec"]["containers"][0]["command"][2]);
    assert_eq!(line.replace("echo ", &format!("{BUCKET}/")), object_of(&backup));
    bed.run_pod(&child)?;
    bed.until("RestoreJob", "shop/seen", "Succeeded RestoreCompleted").map(drop)
}

fn refusals(bed: &Bed) -> Result<()> {
    bed.api.apply(&script("typo", "echo {{ .Application.metdata.name }}"))?;
    let misspelt = json!({"spec": {"template": {"spec": {"restartPolcy": "Never"}}}});
    bed.api.apply(&merged(script("misspelt", "true"), &misspelt))?;
    let s3 = json!({"endpoint": bed.weed.s3_url, "bucket": BUCKET, "key": "shop/db/{{ .Parameters.folder }}", "credentialsSecretRef": {"name": COPY}});
    bed.api.apply(&with_spec(
        STRATEGIES,
        "Etcd",
        "folder",
        &json!({"template": {"destination": {"s3": s3}}}),
    ))?;
    let (none, named) = (json!({}), |name: &str| merged(db(), &json!({"name": name})));
    let cases = [
        (
            "Job",
            "typo",
            &none,
            db(),
            "TemplateError",
            "spec.template.spec.containers[0].command[2]: .Application.metdata.name",
        ),
        ("Job", "misspelt", &none, db(), "ChildRefused", "restartPolcy"),
        ("Job", "absent", &none, db(), "StrategyNotReady", "no Job strategy"),
        (
            "Etcd",
            "folder",
            &json!({"folder": "../../bank/db"}),
            db(),
            "OutsidePrefix",
            "within shop/db/",
        ),
        (
            "Job",
            "agent",
            &json!({"tenantry.io/keep-lats": "3"}),
            db(),
            "InvalidParameter",
            "keep-lats",
        ),
        (
            "Bucket",
            "any",
            &none,
            db(),
            "UnsupportedStrategy",
            "Bucket strategies are not supported",
        ),
        ("Job", "agent", &none, named("../bank"), "InvalidSpec", "not a legal name"),
        ("Job", "agent", &none, named("nobody"), "ApplicationNotFound", "StatefulSet/nobody"),
        (
            "Job",
            "agent",
            &none,
            json!({"kind": "Redis", "name": "db"}),
            "NoStrategy",
            "Redis.apps.cozystack.io",
        ),
    ];
    for (index, (kind, strategy, parameters, application, reason, said)) in
        cases.into_iter().enumerate()
    {
        let (class, job) = (format!("case-{index}"), format!("shop/case-{index}"));
        bed.class(&class, kind, strategy, parameters)?;
        bed.ask(&job, &class, &application)?;
        let message = bed.until("BackupJob", &job, &format!("Failed {reason}"))?;
        assert!(message.contains(said), "{message}");
        assert!(bed.children("Job.batch", &job)?.is_empty());
    }

    bed.api.delete("BackupJob", "shop/first")?;
    bed.ask("shop/first", "plain", &db())?;
    bed.until("BackupJob", "shop/first", "Failed BackupExists")?;
    bed.ask_restore(
        "shop/option",
        "first",
        &json!({"options": {"restoreTimeoutSeconds": "soon"}}),
    )?;
    let message = bed.until("RestoreJob", "shop/option", "Failed InvalidSpec")?;
    assert!(message.starts_with("spec.options.restoreTimeoutSeconds"), "{message}");
    bed.ask_restore("shop/absent", "absent", &json!({}))?;
    bed.until("RestoreJob", "shop/absent", "Failed BackupNotFound").map(drop)
}

fn waits(bed: &Bed) -> Result<()> {
    bed.class("foreign", "Job", "agent", &json!({}))?;
    let mut class = bed.api.get("BackupClass", "foreign")?;
    class["spec"]["strategies"][0]["strategyRef"]["apiGroup"] = json!("example.org");
    bed.api.patch("BackupClass", "foreign", &json!({"spec": class["spec"]}))?;
    bed.ask("shop/foreign", "foreign", &db())?;

    bed.ask("shop/slow", "late", &db())?;
    bed.until("BackupJob", "shop/slow", "Pending BackupClassNotFound")?;
    bed.class("late", "Job", "agent", &json!({"tenantry.io/timeout": "1h"}))?;
    bed.until("BackupJob", "shop/slow", "Running InProgress")?;
    bed.api.set_status("BackupJob", "shop/slow", &json!({"startedAt": "2020-01-01T00:00:00Z"}))?;
    let message = bed.until("BackupJob", "shop/slow", "Failed DeadlineExceeded")?;
    assert!(message.starts_with("timed out after 1h") && message.contains("network"), "{message}");
    assert!(bed.children("Job.batch", "shop/slow")?.is_empty(), "the child is not left running");

    bed.ask("shop/lost", "plain", &db())?;
    bed.until("BackupJob", "shop/lost", "Running InProgress")?;
    bed.api.delete("Job.batch", &name_of(&bed.child("Job.batch", "shop/lost")?))?;
    bed.until("BackupJob", "shop/lost", "Failed ChildLost")?;
    assert!(bed.api.get("BackupJob", "shop/foreign")?["status"].is_null());
    Ok(())
}

/// Both are there as the operator starts, so it looks at them at the same moment.
#[test]
fn a_backup_and_a_restore_that_start_together_do_not_overlap() -> Result<()> {
    let bed = Bed::start()?;
    let tenants = ["a", "b", "c", "d", "e", "f"];
    let operator = bed.operator(&[])?;
    for tenant in tenants {
        bed.tenant(tenant)?;
        bed.back_up(&format!("{tenant}/first"), "plain")?;
    }
    drop(operator);
    let unchecked = json!({"options": {"skipVerification": true}});
    for tenant in tenants {
        bed.ask(&format!("{tenant}/rival"), "plain", &db())?;
        bed.ask_restore(&format!("{tenant}/rival"), "first", &unchecked)?;
    }

    let _operator = bed.operator(&[])?;
    for tenant in tenants {
        let phase = |kind| -> Result<String> {
            let job = bed.api.get(kind, &format!("{tenant}/rival"))?;
            Ok(job["status"]["phase"].as_str().context("no phase")?.to_owned())
        };
        let mut phases = wait::for_ok(|| Ok([phase("BackupJob")?, phase("RestoreJob")?]))?;
        phases.sort();
        assert_eq!(phases, ["Pending", "Running"], "in {tenant}");
    }
    Ok(())
}

/// An operator that may do all but write the status of these jobs.
fn without_status(bed: &Bed, plural: &str) -> Result<Operator> {
    let role = Operator::role("backup")?
        .replace("name: tenantry-backup", &format!("name: {plural}"))
        .replace(&format!(", {plural}/status"), "");
    bed.operator_as(plural, &role, &[])
}

/// The child is made before the status that tells of it, and here that status is refused.
#[test]
fn conflicting_jobs_wait_for_a_job_that_has_a_child_and_no_status() -> Result<()> {
    let bed = Bed::start()?;
    let operator = bed.operator(&[])?;
    for tenant in ["shop", "bank"] {
        bed.tenant(tenant)?;
        bed.back_up(&format!("{tenant}/first"), "plain")?;
    }
    drop(operator);

    let operator = without_status(&bed, "backupjobs")?;
    bed.ask("shop/mute", "plain", &db())?;
    bed.child("Job.batch", "shop/mute")?;
    bed.ask_restore("shop/rival", "first", &json!({}))?;
    bed.until("RestoreJob", "shop/rival", "Pending BackupInProgress")?;
    drop(operator);

    let _operator = without_status(&bed, "restorejobs")?;
    bed.ask_restore("bank/mute", "first", &json!({}))?;
    bed.child("Job.batch", "bank/mute")?;
    bed.ask("bank/rival", "plain", &db())?;
    bed.until("BackupJob", "bank/rival", "Pending RestoreInProgress").map(drop)
}

/// A role that lacks one right holds the operator between two writes, where it is then killed.
#[test]
fn killed_in_each_phase_it_leaves_one_child_and_one_backup() -> Result<()> {
    let bed = Bed::start()?;
    bed.tenant("shop")?;
    let until_refused = |resource: &str, job: &str| {
        let operator = without_status(&bed, resource)?;
        bed.child("Job.batch", job)?;
        let labels = [&*format!("resource={resource:?}"), r#"result="refused""#];
        wait::until("the status was refused", || {
            Ok(operator.metric("tenantry_api_writes_total", &labels)? > 0.0)
        })
    };

    for (kind, plural, job) in
        [("BackupJob", "backupjobs", "shop/taken"), ("RestoreJob", "restorejobs", "shop/back")]
    {
        let is_backup = kind == "BackupJob";
        if is_backup {
            bed.ask(job, "plain", &db())
        } else {
            bed.ask_restore(job, "taken", &json!({}))
        }?;
        // The child is made, and the job does not know.
        until_refused(plural, job)?;
        let child = bed.child("Job.batch", job)?;
        assert!(bed.api.get(kind, job)?["status"].is_null());

        let operator = bed.operator(&[])?;
        bed.until(kind, job, "Running InProgress")?;
        drop(operator);
        // The child ends unseen. Then the Backup is made, and the job does not know.
        bed.run_pod(&child)?;
        until_refused(plural, job)?;
        assert_eq!(bed.api.get(kind, job)?["status"]["phase"], "Running");
        let backup = bed.api.get(BACKUP, "shop/taken")?;

        let _operator = bed.operator(&[])?;
        bed.until(
            kind,
            job,
            if is_backup { "Succeeded BackupCompleted" } else { "Succeeded RestoreCompleted" },
        )?;
        assert_eq!(bed.child("Job.batch", job)?["metadata"]["uid"], child["metadata"]["uid"]);
        let uids: Vec<_> = bed
            .api
            .list(BACKUP, "")?
            .iter()
            .map(|backup| text(&backup["metadata"]["uid"]).to_owned())
            .collect();
        assert_eq!(uids, [text(&backup["metadata"]["uid"])]);
        assert_eq!(bed.stored()?.len(), 1);
    }
    Ok(())
}

#[test]
fn a_failed_read_or_a_refused_write_is_said_and_ends_no_job_early() -> Result<()> {
    let bed = Bed::start()?;
    bed.tenant("shop")?;
    bed.class("long", "Job", "agent", &json!({"tenantry.io/timeout": "4h 30m"}))?;
    let operator = bed.operator(&[])?;
    bed.ask("shop/long", "long", &db())?;
    bed.until("BackupJob", "shop/long", "Running InProgress")?;
    drop(operator);

    let an_hour_ago = format!("{:.0}", Timestamp::now() - Duration::from_hours(1));
    bed.api.set_status("BackupJob", "shop/long", &json!({"startedAt": an_hour_ago}))?;
    let role = Operator::role("backup")?
        .replace("name: tenantry-backup", "name: less")
        .replace("resources: [jobs]", "resources: [cronjobs]")
        .replace("watch, create, patch, delete]", "watch, patch, delete]")
        .replace("watch, create]", "watch]");
    let _operator = bed.operator_as("less", &role, &[])?;
    bed.until("BackupJob", "shop/long", "Running ApiError")?;

    bed.tenant("bank")?;
    let spec = json!({"applicationRef": db(), "backupClassName": "plain", "schedule": {"cron": "* * * * *"}});
    bed.api.create(&with_spec(VERSION, "Plan", "bank/often", &spec))?;
    for (reason, kind) in
        [("ChildRefused", "BackupJob"), ("CredentialsProjectionPending", "Secret")]
    {
        let message = bed::warning(&bed.api, "bank/often", reason)?;
        assert!(message.starts_with(&format!("cannot create the {kind}")), "{message}");
        assert!(!message.contains("system:"), "{message}");
    }
    let plan = bed.api.get("Plan", "bank/often")?;
    assert_eq!(
        condition(&plan, "Scheduled").map(|scheduled| text(&scheduled["status"])),
        Some("False")
    );
    Ok(())
}
