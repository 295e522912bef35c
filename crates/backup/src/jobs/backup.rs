//! A BackupJob, from its class to its Backup.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tenantry_controller::Object;

use super::run::Request;
use super::{End, JOB_UID, Job, Options, Run, child, rivals};
use crate::api::{BackupJobSpec, BackupSpec, BackupStatus};
use crate::class::{self, Tuning};
use crate::drivers::{self, Driver};
use crate::fields::{manifest, merged};
use crate::kinds::BACKUPS;
use crate::pass::{Flow, Halt, Pass, create};
use crate::reason::Reason;
use crate::record::{CLASS_KEY, Record, VERIFIED};
use crate::store::{Depth, Finding, Reader, Shape};

/// On the child, so that an edit to the class or the strategy cannot change what is recorded.
const DRAFT: &str = "tenantry.io/backup";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Draft {
    spec: BackupSpec,
    status: BackupStatus,
    timeout_seconds: u64,
    skips_read_back: bool,
}

pub(super) fn advance(pass: &Pass<'_>, job: &Job) -> Flow<End> {
    let spec: BackupJobSpec = job.spec()?;
    if let Some(driver) = job.driver() {
        let child = job.child(pass, driver.children())?;
        return finish(pass, job, driver, child.as_deref());
    }
    let entry = class::entry(pass, &spec.backup_class_name, &spec.application_ref)?;
    let Some(driver) = drivers::of(&entry.strategy_ref)? else { return Ok(End::NotOurs) };
    if let Some(child) = job.child(pass, driver.children())? {
        return finish(pass, job, driver, Some(&child));
    }

    let tuning = Tuning::of(&entry.parameters)?;
    job.timeout.set(tuning.timeout.unwrap_or(driver.timeout()));
    if pass.get(&BACKUPS, &job.key)?.is_some() {
        return Err(name_taken(job));
    }
    rivals::require_no_restore_of(pass, job, &spec.application_ref)?;
    job.look_for_one_to_adopt(pass, driver.children())?;
    let request = Request {
        driver,
        strategy: &entry.strategy_ref.name,
        target: &spec.application_ref,
        parameters: entry.parameters.clone(),
        options: Options::default(),
        backup: None,
    };
    let run = Run::prepare(pass, job, request)?;
    let mut backup = Record { namespace: job.key.namespace.clone(), ..Record::default() };
    backup.spec.application_ref = spec.application_ref.spelt_out();
    (backup.spec.strategy_ref, backup.spec.plan_ref) = (entry.strategy_ref.clone(), spec.plan_ref);
    backup.note(CLASS_KEY, spec.backup_class_name);
    let child = driver.back_up(&run, &mut backup)?;
    let draft = Draft {
        spec: backup.spec,
        status: backup.status,
        timeout_seconds: run.timeout.as_secs(),
        skips_read_back: tuning.skips_read_back,
    };
    Err(job.launch(
        pass,
        driver,
        driver.children(),
        child,
        &json!({DRAFT: json!(draft).to_string()}),
    )?)
}

fn finish(pass: &Pass<'_>, job: &Job, driver: &dyn Driver, child: Option<&Object>) -> Flow<End> {
    let kind = driver.children();
    let backup = match pass.get(&BACKUPS, &job.key)? {
        Some(made) if made.metadata.labels.get(JOB_UID) == Some(&job.object.metadata.uid) => {
            Record::of(&made).unwrap_or_default()
        }
        Some(_) => return Err(name_taken(job)),
        None => {
            let child = child.ok_or_else(|| child::lost(kind))?;
            let draft = child
                .metadata
                .annotation(DRAFT)
                .and_then(|it| serde_json::from_str::<Draft>(it).ok());
            let draft = draft.ok_or_else(|| {
                Reason::ChildLost
                    .fail(format!("the job's {} has lost its annotation {DRAFT}", kind.kind))
            })?;
            job.timeout.set(Duration::from_secs(draft.timeout_seconds));
            job.follow(pass, driver, kind, child, driver.backup_progress(child))?;
            record(pass, job, driver, child, draft)?
        }
    };
    pass.attempt(child.and_then(|it| driver.settle(it)));
    let found = backup.verification().map_or("", |it| &it.message);
    let verdict = if backup.is_verified() == Some(true) { "verified" } else { "not verified" };
    Ok(End::Succeeded(format!("the Backup was taken, and is {verdict}: {found}")))
}

fn record(
    pass: &Pass<'_>,
    job: &Job,
    driver: &dyn Driver,
    child: &Object,
    draft: Draft,
) -> Flow<Record> {
    let mut backup = Record {
        namespace: job.key.namespace.clone(),
        name: job.key.name.clone(),
        created: None,
        spec: BackupSpec { taken_at: pass.now, ..draft.spec },
        status: BackupStatus { phase: Some("Ready".to_owned()), ..draft.status },
    };
    let reader = Reader::open(pass, driver, &backup)?;
    driver.record(pass, child, &reader, &mut backup)?;
    let place = reader.place(driver, &backup)?;
    let depth = if draft.skips_read_back { Depth::Presence } else { Depth::Content };
    let Finding { holds, why } = reader.verify(driver, &backup, depth)?;
    // An object that the uploader itself named must be there. Other places follow from a tool's
    // layout, which a newer version may change, so the Backup is kept and says what was found.
    if holds == Some(false) && place.is_some_and(|it| matches!(it.shape, Shape::Whole { .. })) {
        return Err(Halt::Fail(why));
    }
    if holds == Some(false) {
        pass.report(job.mode.kind(), &job.object, &why);
    }
    backup.status.conditions.set(VERIFIED, holds, &why, pass.now);
    let labels = json!({"metadata": {"labels": {JOB_UID: job.object.metadata.uid}}});
    let body = manifest(&BACKUPS, &job.key, &merged(backup.body(), &labels));
    pass.write(create(&BACKUPS, job.key.clone(), body, &why.message));
    Ok(backup)
}

fn name_taken(job: &Job) -> Halt {
    Reason::BackupExists
        .fail(format!("a Backup named {} exists: give the job another name", job.key.name))
}
