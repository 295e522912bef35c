//! A BackupJob, from its class to its Backup.

use std::time::Duration;

use futures::future::OptionFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenantry_controller::Object;

use super::child::Children;
use super::conflicts;
use super::inputs::{self, Request};
use super::job::Job;
use crate::api::class::{self, ClassOptions};
use crate::api::fields::merged;
use crate::api::job::{JOB_UID, RestoreOptions};
use crate::api::kinds::BACKUPS;
use crate::api::record::{CLASS_KEY, READY, VERIFIED};
use crate::api::writes::create;
use crate::api::{BackupJobSpec, BackupSpec, BackupStatus, Entry, Reason, Record, Result, Stop};
use crate::backup_data::{self, BackupData};
use crate::controllers::catalogue;
use crate::controllers::reconciler::Reconciler;
use crate::drivers::{self, Driver};
use crate::storage::{self, Depth, Location, Verification};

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
        let children = Children::read(cx.api, job, driver.info().children).await?;
        return finish(cx, job, driver, &children).await.map(Some);
    }
    let entry = class::entry(cx.api, &spec.backup_class_name, &spec.application_ref).await?;
    let Some(driver) = drivers::of(&entry.strategy_ref)? else { return Ok(None) };
    let children = Children::read(cx.api, job, driver.info().children).await?;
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
    if cx.api.get(&BACKUPS, job.namespace(), job.name()).await?.is_some() {
        return Err(name_taken(job));
    }
    conflicts::require_no_restore(cx.api, job, &spec.application_ref).await?;
    let request = Request {
        driver,
        strategy: backup_data::strategy(cx.api, driver, &entry.strategy_ref.name).await?,
        target: &spec.application_ref,
        parameters: entry.parameters,
        options: RestoreOptions::default(),
        backup: None,
        adopted: children.to_adopt.as_ref(),
    };
    let inputs = inputs::gather(cx, job, request).await?;
    if let Some(preparer) = driver.preparer() {
        let preparation = preparer.prepare(cx.api, &inputs).await?;
        cx.write_all(preparation.writes).await?;
        preparation.wait.map_or(Ok(()), |cause| Err(Stop::Wait(cause)))?;
    }

    let mut backup = Record { namespace: job.namespace().into(), ..Record::default() };
    backup.spec.application_ref = spec.application_ref.with_group();
    (backup.spec.strategy_ref, backup.spec.plan_ref) = (entry.strategy_ref, spec.plan_ref);
    backup.set_metadata(CLASS_KEY, spec.backup_class_name);
    let child = driver.back_up(&inputs, &mut backup)?;
    let draft = Draft {
        spec: backup.spec,
        status: backup.status,
        timeout_seconds: job.state.timeout.as_secs(),
        skips_read_back: options.skips_read_back,
    };
    children.launch(cx, job, driver, child, &json!({DRAFT: json!(draft).to_string()})).await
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
    Ok(format!("the Backup was taken, and is {verdict}: {found}{remark}"))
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
    let reports = children.follow(cx.api, job, driver, driver.backup_progress(child)).await?;

    let mut backup = Record {
        namespace: job.namespace().into(),
        name: job.name().into(),
        created: None,
        spec: BackupSpec { taken_at: cx.now, ..draft.spec },
        status: BackupStatus { phase: Some(READY.to_owned()), ..draft.status },
    };
    driver.complete(child, &reports, &mut backup)?;
    let data = BackupData::open(cx.platform, driver, &backup).await?;
    if let Some(finder) = driver.finder() {
        finder.after_backup(&data.bucket, child, &mut backup).await?;
    }
    let location = data.location(&backup)?;
    let depth =
        if draft.skips_read_back { Depth::Presence } else { Depth::Content(&cx.checksum_read) };
    let Verification { is_intact, cause } =
        storage::verify(&data.bucket, location.as_ref(), depth).await?;
    // An object that the uploader itself named must be there. Other locations follow from a tool's
    // layout, which a newer version may change, so the Backup is kept and says what was found.
    if is_intact == Some(false) && location.as_ref().is_some_and(Location::is_one_object) {
        return Err(Stop::Fail(cause));
    }

    backup.status.conditions.set(VERIFIED, is_intact, &cause, cx.now);
    let labels = json!({"metadata": {"labels": {JOB_UID: job.object.metadata.uid}}});
    let body = merged(backup.body(), &labels);
    cx.write(&create(&BACKUPS, &job.object.metadata.key(), &body, &cause.message)).await?;
    if is_intact == Some(false) {
        cx.report(job.mode.kind(), job.object, &cause);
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
