//! A BackupJob, from its class to its Backup.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::OptionFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenantry_controller::Object;

use super::child::Children;
use super::half_restored::HalfRestored;
use super::inputs::{self, Request};
use super::job::Job;
use super::{conflicts, take_slot};
use crate::api::class::{self, ClassOptions, Rules};
use crate::api::fields::merged;
use crate::api::job::{ACCEPT_STATE, JOB_UID, RestoreOptions};
use crate::api::kinds::BACKUPS;
use crate::api::record::{CLASS_KEY, READY, RESTORABLE, SUSPECT, VERIFIED};
use crate::api::writes::create;
use crate::api::{BackupJobSpec, BackupSpec, BackupStatus, Entry, Reason, Record, Result, Stop};
use crate::backup_data::{self, BackupData};
use crate::controllers::reconciler::Reconciler;
use crate::controllers::{catalogue, suspects};
use crate::drivers::{self, Driver, Progress};
use crate::storage::{Depth, Location, Verification};

/// The annotation on a child that holds its [`Draft`].
const DRAFT: &str = "tenantry.io/backup";

/// What was known of the Backup when its child was created. Later edits to the class or the
/// strategy cannot change what is recorded.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Draft {
    spec: BackupSpec,
    status: BackupStatus,
    timeout_seconds: u64,
    skips_read_back: bool,
}

/// Returns the message of a job that has succeeded; `None` if another controller serves its strategy.
pub(super) async fn advance(cx: &Reconciler<'_>, job: &mut Job<'_>) -> Result<Option<String>> {
    let spec: BackupJobSpec = job.spec()?;
    if let Some(driver) = job.driver() {
        let children = Children::read(cx.api, job, driver, driver.info().children).await?;
        return finish(cx, job, driver, &children).await.map(Some);
    }
    let entry = class::entry(cx.api, &spec.backup_class_name, &spec.application_ref).await?;
    let Some(driver) = drivers::of(&entry.strategy_ref)? else { return Ok(None) };
    let children = Children::read(cx.api, job, driver, driver.info().children).await?;
    if children.own.is_some() {
        return finish(cx, job, driver, &children).await.map(Some);
    }
    Err(start(cx, job, driver, &children, spec, entry).await?)
}

/// Returns what the job waits for once its child exists.
async fn start(
    cx: &Reconciler<'_>,
    job: &mut Job<'_>,
    driver: &'static dyn Driver,
    children: &Children,
    spec: BackupJobSpec,
    entry: Entry,
) -> Result<Stop> {
    let options = ClassOptions::of(&entry.parameters)?;
    job.state.timeout = options.timeout.unwrap_or(driver.info().timeout);
    take_slot(cx, job)?;
    if cx.api.get(&BACKUPS, job.namespace(), job.name()).await?.is_some() {
        return Err(name_taken(job));
    }
    conflicts::require_no_restore(cx.api, job, &spec.application_ref).await?;
    let half_restored = HalfRestored::read(cx, job, &spec.application_ref.qualified()).await?;
    if job.object.metadata.annotation(ACCEPT_STATE) == Some("true") {
        half_restored.clear(cx).await?;
    } else if let Some(cause) = half_restored.cause() {
        return Err(Stop::Fail(cause));
    }
    let mut backup = Record { namespace: job.namespace().into(), ..Record::default() };
    backup.spec.application_ref = spec.application_ref.with_group();
    (backup.spec.strategy_ref, backup.spec.plan_ref) = (entry.strategy_ref, spec.plan_ref);
    backup.set_metadata(CLASS_KEY, spec.backup_class_name);
    let request = Request {
        driver,
        strategy: backup_data::strategy(cx.api, driver, &backup.spec.strategy_ref.name).await?,
        target: &spec.application_ref,
        parameters: entry.parameters,
        options: RestoreOptions::default(),
        backup: None,
        adopted: children.to_adopt.as_ref(),
    };
    let mut inputs = inputs::gather(cx, job, request).await?;
    inputs.lets_tool_prune = driver.pruner().is_some() && lets_tool_prune(cx, &backup).await?;
    if let Some(preparer) = driver.preparer() {
        let preparation = preparer.prepare(cx.api, &inputs).await?;
        cx.write_all(preparation.writes).await?;
        preparation.wait.map_or(Ok(()), |cause| Err(Stop::Wait(cause)))?;
    }

    let child = driver.back_up(&inputs, &mut backup)?;
    let not_drilled = match driver.drill_arguments(&inputs.strategy) {
        Ok(_) => {
            Reason::NotDrilled.because("no drill has restored it: run `tenantry backup drill`")
        }
        Err(cause) => Reason::NoDrill.because(cause),
    };
    backup.status.conditions.set(RESTORABLE, None, &not_drilled, cx.now);
    let draft = Draft {
        spec: backup.spec,
        status: backup.status,
        timeout_seconds: job.state.timeout.as_secs(),
        skips_read_back: options.skips_read_back,
    };
    children.launch(cx, job, driver, child, &json!({DRAFT: json!(draft).to_string()})).await
}

/// A tool's pruning knows nothing of Plans or holds, and applies to all of an application's data.
async fn lets_tool_prune(cx: &Reconciler<'_>, new: &Record) -> Result<bool> {
    let (rules, others) = (Rules::read(cx.api).await?, same_application(cx, new).await?);
    Ok(others.iter().chain([new]).all(|backup| {
        !backup.outlives_max_age(cx.now)
            && rules.options(backup).is_none_or(|options| !options.retention.is_on())
    }))
}

/// The stored Backups of this one's application, oldest first.
async fn same_application(cx: &Reconciler<'_>, new: &Record) -> Result<Vec<Record>> {
    let alike = |stored: Object| {
        Record::of(&stored)
            .ok()
            .filter(|other| other.spec.application_ref.is_same(&new.spec.application_ref))
    };
    let mut others = cx.api.list_some(&BACKUPS, &new.namespace, "", alike).await?;
    others.sort_by_key(Record::recency);
    Ok(others)
}

/// `None` if there is nothing to judge it by.
async fn judge(
    cx: &Reconciler<'_>,
    job: &Job<'_>,
    backup: &Record,
) -> Result<Option<suspects::Verdict>> {
    let half_restored =
        HalfRestored::read(cx, job, &backup.spec.application_ref.qualified()).await?;
    if half_restored.cause().is_some() {
        return Ok(Some((
            true,
            Reason::HalfRestored.because("it was taken while the application was half restored"),
        )));
    }
    let (rules, others) = (Rules::read(cx.api).await?, same_application(cx, backup).await?);
    let min_size = |backup: &Record| rules.options(backup).unwrap_or_default().min_size_percent();
    let last = suspects::judge_sizes(others.iter().chain([backup]), min_size).pop();
    Ok(last.filter(|(index, _)| *index == others.len()).map(|(_, verdict)| verdict))
}

async fn finish(
    cx: &Reconciler<'_>,
    job: &mut Job<'_>,
    driver: &'static dyn Driver,
    children: &Children,
) -> Result<String> {
    let backup = match cx.api.get(&BACKUPS, job.namespace(), job.name()).await? {
        Some(stored) if stored.metadata.labels.get(JOB_UID) == Some(&job.object.metadata.uid) => {
            Record::of(&stored).unwrap_or_default()
        }
        Some(_) => return Err(name_taken(job)),
        None => record(cx, job, driver, children).await?,
    };
    let running = driver.info().stop.zip(children.own.as_ref());
    cx.try_write(running.and_then(|(stop, child)| stop(child))).await?;
    let found = backup.verification().map_or("", |verified| &verified.message);
    let verdict = if backup.is_verified() == Some(true) { "verified" } else { "not verified" };
    let stored = cx.api.get(&BACKUPS, job.namespace(), job.name()).await?;
    let added = OptionFuture::from(stored.as_ref().map(|stored| catalogue::add(cx, stored))).await;
    let remark = match added {
        Some(Err(stop)) if stop.is_api_error() => return Err(Stop::Busy(stop.into_cause())),
        Some(Err(stop)) => {
            format!(". It is not in the catalogue yet: {}", stop.into_cause().message)
        }
        _ => String::new(),
    };
    let doubt = backup
        .suspicion()
        .map(|why| format!(". It is suspect: {}", why.message))
        .unwrap_or_default();
    Ok(format!("the Backup was taken, and is {verdict}: {found}{doubt}{remark}"))
}

/// Waits for the child, verifies what it stored, and creates the Backup.
async fn record(
    cx: &Reconciler<'_>,
    job: &mut Job<'_>,
    driver: &'static dyn Driver,
    children: &Children,
) -> Result<Record> {
    let child = children.require_own()?;
    let draft = draft(driver, child)?;
    job.state.timeout = Duration::from_secs(draft.timeout_seconds);
    let progress = driver.backup_progress(child);
    // The write that stops the child names its version, which a refresh would change.
    let refresh = driver
        .info()
        .refresh
        .filter(|_| matches!(progress, Progress::Running(_)) && !job.is_late());
    cx.try_write(refresh.and_then(|refresh| refresh(child, cx.now))).await?;
    let reports = children.follow(cx.api, job, driver, progress).await?;

    let mut backup = Record {
        namespace: job.namespace().into(),
        name: job.name().into(),
        created: None,
        annotations: BTreeMap::new(),
        spec: BackupSpec { taken_at: cx.now, ..draft.spec },
        status: BackupStatus { phase: Some(READY.to_owned()), ..draft.status },
    };
    driver.complete(child, &reports, &mut backup)?;
    let data = BackupData::open(cx.platform, driver, &backup).await?;
    if let Some(finder) = driver.finder() {
        finder.after_backup(cx.api, &data.bucket, child, &mut backup).await?;
    }
    let location = data.location(&backup)?;
    let depth =
        if draft.skips_read_back { Depth::Presence } else { Depth::Content(&cx.checksum_read) };
    let Verification { is_intact, cause } = data.verify(cx.api, &backup, depth).await?;
    // An object that the uploader itself named must be there. Other locations follow from a tool's
    // layout, which a newer version may change, so the Backup is kept and says what was found.
    if is_intact == Some(false) && location.as_ref().is_some_and(Location::is_one_object) {
        return Err(Stop::Fail(cause));
    }

    backup.status.conditions.set(VERIFIED, is_intact, &cause, cx.now);
    let verdict = judge(cx, job, &backup).await?;
    if let Some((is_suspect, cause)) = &verdict {
        backup.status.conditions.set(SUSPECT, Some(*is_suspect), cause, cx.now);
    }
    let labels = json!({"metadata": {"labels": {JOB_UID: job.object.metadata.uid}}});
    let body = merged(backup.body(), &labels);
    cx.write(&create(&BACKUPS, &job.object.metadata.key(), &body, &cause.message)).await?;
    if is_intact == Some(false) {
        cx.report(job.mode.kind(), job.object, &cause);
    }
    if let Some((true, cause)) = &verdict {
        cx.report(job.mode.kind(), job.object, cause);
    }
    Ok(backup)
}

fn draft(driver: &dyn Driver, child: &Object) -> Result<Draft> {
    let draft = child.metadata.annotation(DRAFT).and_then(|json| serde_json::from_str(json).ok());
    draft.ok_or_else(|| {
        let kind = &driver.info().children.kind;
        Reason::ChildLost.fail(format!("the job's {kind} has lost its annotation {DRAFT}"))
    })
}

fn name_taken(job: &Job<'_>) -> Stop {
    Reason::BackupExists
        .fail(format!("a Backup named {} exists: give the job another name", job.name()))
}
