//! Slots, BackupPolicy, and what must not look healthy.

use anyhow::Result;
use serde_json::{Value, json};
use tenantry_testbed::json::{items, text};
use tenantry_testbed::{Operator, Process, objects, wait};

use super::{BACKUP, Bed, VERSION, application_crd, db, name_of, state, with_spec};
use crate::bed;

#[test]
fn tenants_take_turns_restores_go_first_and_waiting_costs_no_time() -> Result<()> {
    let bed = Bed::start()?;
    ["a", "b", "c"].into_iter().try_for_each(|name| bed.tenant(name))?;
    bed.class("hasty", "Job", "agent", &json!({"tenantry.io/timeout": "5m"}))?;
    let mut operator = bed.operator(&["--backup-concurrency=2"])?;
    bed.back_up("c/good", "plain")?;
    let ask = |job: &str, expected: &str| {
        bed.ask(job, "hasty", &db()).and_then(|()| bed.until("BackupJob", job, expected))
    };
    ask("a/one", "Running InProgress")?;
    ask("a/two", "Pending Queued")?;
    ask("b/one", "Running InProgress")?;
    ask("b/two", "Pending Queued")?;
    bed.ask_restore("c/back", "good", &json!({}))?;
    bed.until("RestoreJob", "c/back", "Pending Queued")?;

    // `a/two` has now been in the queue for years.
    operator.process.kill();
    let status = bed.api.get("BackupJob", "a/two")?["status"].to_string();
    let year = jiff::Timestamp::now().strftime("%Y-").to_string();
    bed.api.set_status(
        "BackupJob",
        "a/two",
        &serde_json::from_str(&status.replace(&year, "2020-"))?,
    )?;
    operator.restart()?;
    wait::for_value(3.0, || operator.metric("tenantry_backup_queued", &[]))?;

    bed.run_pod(&bed.child("Job.batch", "a/one")?)?;
    let restore = bed.child("Job.batch", "c/back")?;
    assert!(bed.children("Job.batch", "a/two")?.is_empty());
    bed.run_pod(&restore)?;
    bed.run_pod(&bed.child("Job.batch", "a/two")?)?;
    bed.until("BackupJob", "a/two", "Succeeded BackupCompleted")?;
    assert!(bed.children("Job.batch", "b/two")?.is_empty(), "b holds half of the slots");
    bed.api.delete("BackupJob", "b/one")?;
    bed.until("BackupJob", "b/two", "Running InProgress").map(drop)
}

#[test]
fn a_policy_protects_new_tenants_and_nothing_broken_looks_healthy() -> Result<()> {
    let mut bed = Bed::start()?;
    ["paid", "free"].into_iter().try_for_each(|name| bed.tenant(name))?;
    let operator = bed.operator(&[])?;
    a_policy(&bed, &operator)?;
    a_broken_plan(&bed, &operator)?;
    what_is_passed_over(&bed)?;

    bed.plane.start_controller_manager()?;
    bed.api.create(&with_spec(
        "v1",
        "ResourceQuota",
        "free/none",
        &json!({"hard": {"pods": "0"}}),
    ))?;
    wait::until("the quota counts", || {
        Ok(bed.api.get("ResourceQuota", "free/none")?["status"]["hard"].is_object())
    })?;
    bed.ask("free/refused", "plain", &db())?;
    assert!(
        bed.until("BackupJob", "free/refused", "Running PodRefused")?.contains("exceeded quota")
    );
    Ok(())
}

/// The findings of `check --cluster` about backups, as `check subject`.
fn findings(bed: &Bed) -> Result<Vec<String>> {
    let mut command = Process::command(bed::binary(), &bed.folder);
    command.args(["check", "--cluster", "--format=json"]);
    let output = command
        .env("KUBECONFIG", bed.plane.account_with("check", &Operator::role("check")?)?)
        .output()?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    Ok(items(&report["findings"])
        .map(|found| format!("{} {}", text(&found["check"]), text(&found["subject"])))
        .collect())
}

fn a_policy(bed: &Bed, operator: &Operator) -> Result<()> {
    // The kind appears while the operator runs.
    bed.api.apply(&bed::own_crd("backuppolicies.tenantry.io")?)?;
    let spec = json!({
        "namespaceSelector": {"matchLabels": {"tier": "paid"}},
        "backupClassName": "plain",
        "schedule": "0 0 29 2 *",
        "retention": {"keepLast": 0},
    });
    bed.api.create(&with_spec("tenantry.io/v1alpha1", "BackupPolicy", "all", &spec))?;
    let until = |expected: &str| {
        wait::for_value(expected, || Ok(state(&bed.api.get("BackupPolicy", "all")?, "Protected")))
    };
    let change = |spec: Value| bed.api.patch("BackupPolicy", "all", &json!({"spec": spec}));
    until("False InvalidSpec")?;
    change(json!({"retention": {"keepLast": 1}}))?;
    until("Unknown NoApplications")?;
    bed.api.apply(&objects::namespace("paid", &json!({"tier": "paid"})))?;
    until("Unknown InProgress")?;
    let plans = bed.api.list("Plan", "")?;
    assert!(plans.len() == 1 && plans[0]["spec"]["applicationRef"] == db(), "{plans:?}");
    let plan = name_of(&plans[0]);

    change(json!({"maxBackupAge": "1s"}))?;
    until("False Overdue")?;
    assert_eq!(
        bed.api.get("BackupPolicy", "all")?["status"]["problems"][0]["application"],
        "StatefulSet/db"
    );
    assert_eq!(
        findings(bed)?,
        ["unprotected-application all".to_owned(), format!("no-recent-backup {plan}")]
    );
    wait::for_value(1.0, || {
        operator.metric("tenantry_backup_policy_failing", &[r#"reason="Overdue""#])
    })?;
    for job in ["paid/first", "paid/second"] {
        let spec = json!({"applicationRef": db(), "backupClassName": "plain", "planRef": {"name": plan[5..]}});
        bed.api.create(&with_spec(VERSION, "BackupJob", job, &spec))?;
        bed.run_pod(&bed.child("Job.batch", job)?)?;
        bed.until("BackupJob", job, "Succeeded BackupCompleted")?;
    }
    wait::for_value(["paid/second"], || {
        Ok(bed.api.list(BACKUP, "paid")?.iter().map(name_of).collect::<Vec<_>>())
    })?;
    change(json!({"maxBackupAge": "1h"}))?;
    until("True AllProtected")?;
    let taken: jiff::Timestamp =
        text(&bed.api.get(BACKUP, "paid/second")?["spec"]["takenAt"]).parse()?;
    let due = || Ok(operator.metric("tenantry_backup_due_timestamp_seconds", &[])?.to_string());
    wait::for_value((taken.as_second() + 3600).to_string(), due)?;

    change(json!({"suspend": true, "schedule": "* * * * *"}))?;
    wait::for_value("False Suspended", || Ok(state(&bed.api.get("Plan", &plan)?, "Scheduled")))?;
    assert_eq!(bed.api.list("BackupJob", "paid")?.len(), 2, "a slot is due, and is not run");
    change(json!({"applicationSelector": {"matchLabels": {"no": "such"}}}))?;
    until("Unknown NoApplications")?;
    assert_eq!((bed.api.list("Plan", "")?.len(), bed.api.list(BACKUP, "paid")?.len()), (0, 1));
    Ok(())
}

fn a_broken_plan(bed: &Bed, operator: &Operator) -> Result<()> {
    let application = json!({"apiGroup": "apps", "kind": "StatefulSet", "name": "gone"});
    let spec = json!({"applicationRef": application, "backupClassName": "later", "schedule": {"cron": "0 0 29 2 *"}});
    bed.api.create(&with_spec(VERSION, "Plan", "free/broken", &spec))?;
    let until = |name, expected: &str| {
        wait::for_value(expected, || Ok(state(&bed.api.get("Plan", "free/broken")?, name)))
    };
    until("Error", "True BackupClassNotFound")?;
    bed.class("later", "Job", "agent", &json!({}))?;
    until("Scheduled", "False ApplicationNotFound")?;
    wait::for_value(1.0, || {
        operator.metric("tenantry_backup_plan_broken", &[r#"reason="ApplicationNotFound""#])
    })?;
    bed.class("unserved", "Bucket", "any", &json!({}))?;
    assert_eq!(findings(bed)?, ["lost-at-hand-over unserved", "broken-plan free/broken"]);

    bed.application("free/gone")?;
    for (command, expected) in [("suspend", "False Suspended"), ("resume", "True Scheduled")] {
        assert_eq!(bed.run(&format!("{command} broken -n free"))?.0, Some(0));
        until("Scheduled", expected)?;
    }
    Ok(())
}

fn what_is_passed_over(bed: &Bed) -> Result<()> {
    bed.api.apply(&application_crd("Kafka", "kafkas"))?;
    bed.api.create(&with_spec("apps.cozystack.io/v1alpha1", "Kafka", "free/queue", &json!({})))?;
    let (_, printed) = bed.run("now -A --class plain")?;
    assert!(
        printed.contains("their kind:\n  free Kafka/queue\n") && printed.contains("default, kube-"),
        "{printed}"
    );
    Ok(())
}
