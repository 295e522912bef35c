//! A RestoreJob: every check comes first, and only then anything that touches the target.

use serde_json::json;
use tenantry_controller::Object;

use super::child::Children;
use super::half_restored::HalfRestored;
use super::inputs::{self, Request};
use super::job::Job;
use super::{conflicts, old_volumes, rebuild, restore_checks, take_slot};
use crate::api::job::{DEFAULT_TIMEOUT, RestoreOptions};
use crate::api::job_state::Step;
use crate::api::kinds::{BACKUPS, CLASSES};
use crate::api::record::VERIFIED;
use crate::api::{Reason, Record, RestoreJobSpec, Result, Stop, class, passwords};
use crate::backup_data::{self, BackupData};
use crate::controllers::reconciler::Reconciler;
use crate::controllers::{helm_release, verification};
use crate::drivers::{self, Clearing, Driver, Newest, Restorer, Selection};
use crate::storage::Depth;

/// Returns the message of a job that has succeeded.
pub(super) async fn advance(cx: &Reconciler<'_>, job: &mut Job<'_>) -> Result<String> {
    let given =
        job.spec::<RestoreJobSpec>().and_then(|spec| Ok((RestoreOptions::of(&spec)?, spec)));
    job.state.timeout = given.as_ref().map_or(DEFAULT_TIMEOUT, |(options, _)| options.timeout());
    // Once it has started, an edit to its spec must not leave the target half restored.
    if let Some(driver) = job.driver() {
        return follow(cx, job, driver).await;
    }
    let (options, spec) = given?;

    let name = &spec.backup_ref.name;
    let stored = cx.api.get(&BACKUPS, job.namespace(), name).await?;
    let stored = stored
        .ok_or_else(|| Reason::BackupNotFound.fail(format!("the Backup {name:?} is not found")))?;
    let mut backup =
        Record::of(&stored).map_err(|error| Reason::BackupNotReady.fail(error.to_string()))?;
    let driver = drivers::of(&backup.spec.strategy_ref)?.ok_or_else(|| {
        Reason::UnsupportedStrategy.fail("the Backup was taken by a strategy of another API group")
    })?;
    let target = restore_checks::target(&spec, &backup, driver.info())?;
    if job.state.step != Step::Preparing
        && job.state.target.is_some()
        && !job.state.is_restoring(&target)
    {
        return Err(Reason::InvalidSpec.fail("the job's target was changed after it had begun"));
    }
    // A copy in another namespace leaves the application here as it is.
    let is_in_place = options.other_namespace(job.namespace()).is_none();
    if let Restorer::Child(restorer) = driver.restorer()
        && Children::read(cx.api, job, driver, restorer.restore_kind()).await?.own.is_some()
    {
        if is_in_place {
            job.claim(&target);
        }
        return follow(cx, job, driver).await;
    }

    restore_checks::require_usable(&backup, &options, driver.info())?;
    conflicts::require_no_restore(cx.api, job, &target).await?;
    take_slot(cx, job)?;
    let strategy = backup_data::strategy(cx.api, driver, &backup.spec.strategy_ref.name).await?;
    let data = BackupData::open(cx.platform, driver, &backup).await?;
    data.find(cx.api, &mut backup).await?;
    let selection = driver.selection(&strategy, &backup, &options);
    if matches!(selection, Selection::Newest | Selection::NewestOfStrategy) {
        require_newest(cx, &data, &backup, selection).await?;
    }
    // No option lets a Backup point at what is not its own.
    data.location(&backup)?;
    if !options.skip_verification {
        verify_once(cx, job, &data, (&stored, &backup), selection).await?;
    }
    conflicts::require_no_backup(cx.api, job, &target).await?;

    let mut parameters = (driver.info().saved_parameters)(&backup);
    // The catalogue keeps no password, so an imported Backup takes them from its class.
    let classes = cx.api.list(&CLASSES, "", "").await?;
    for (name, value) in class::of_backup(&classes, &backup).unwrap_or_default().1 {
        if passwords::is_secret_name(&name) {
            parameters.entry(name).or_insert(value);
        }
    }
    let request = Request {
        driver,
        strategy,
        target: &target,
        parameters,
        options,
        backup: Some(&backup),
        adopted: None,
    };
    let inputs = inputs::gather(cx, job, request).await?;
    let wait = match driver.restorer() {
        Restorer::Child(restorer) => {
            let child = restorer.restore(cx.api, &inputs, &backup).await?;
            let children = Children::read(cx.api, job, driver, restorer.restore_kind()).await?;
            let clearing = restorer.clearing(cx.api, &inputs, &backup).await?;
            if is_in_place {
                HalfRestored::read(cx, job, &target.qualified()).await?.set(cx, job, None).await?;
                job.claim(&target);
            }
            clear(cx, job, clearing).await?;
            children.launch(cx, job, driver, child, &json!({})).await?
        }
        Restorer::Rebuild(restorer) => {
            let plan = restorer.rebuild(cx.api, &data.bucket, &inputs, &backup).await?;
            let wait =
                rebuild::start(cx, job, driver, restorer.cluster_info(), &inputs, plan).await?;
            job.claim(&target);
            wait
        }
    };
    Err(wait)
}

/// Returns once nothing is in the way of the restore's child.
async fn clear(cx: &Reconciler<'_>, job: &mut Job<'_>, clearing: Clearing) -> Result<()> {
    for release in &clearing.releases {
        helm_release::suspend(cx, &job.object.metadata, release).await?;
    }
    old_volumes::retain(cx, job, &clearing.claims).await?;
    if clearing.wait.is_some() {
        job.state.step = Step::Purging;
    }
    cx.write_all(clearing.writes).await?;
    clearing.wait.map_or(Ok(()), |cause| Err(Stop::Wait(cause)))
}

async fn follow(cx: &Reconciler<'_>, job: &mut Job<'_>, driver: &dyn Driver) -> Result<String> {
    match driver.restorer() {
        Restorer::Rebuild(restorer) => rebuild::follow(cx, job, restorer).await?,
        Restorer::Child(restorer) => {
            let children = Children::read(cx.api, job, driver, restorer.restore_kind()).await?;
            let child = children.require_own()?;
            let reports =
                children.follow(cx.api, job, driver, restorer.restore_progress(child)).await?;
            restorer.confirm(child, &reports)?;
        }
    }
    Ok("the Backup was restored".to_owned())
}

async fn require_newest(
    cx: &Reconciler<'_>,
    data: &BackupData,
    backup: &Record,
    selection: Selection,
) -> Result<()> {
    let in_bucket = match data.driver.finder() {
        Some(finder) => finder.newest_copy(&data.bucket, backup).await?,
        None => Newest::Unknown,
    };
    let others = cx.api.list(&BACKUPS, &backup.namespace, "").await?;
    let others: Vec<_> = others.iter().filter_map(|other| Record::of(other).ok()).collect();
    restore_checks::require_newest(backup, selection, in_bucket, &others)
}

/// Reads the Backup's data, unless this job has already found this very Backup intact.
async fn verify_once(
    cx: &Reconciler<'_>,
    job: &mut Job<'_>,
    data: &BackupData,
    (stored, backup): (&Object, &Record),
    selection: Selection,
) -> Result<()> {
    // The job's spec and the Backup can both be edited while the job waits.
    let version = Some((stored.metadata.uid.to_string(), stored.metadata.generation));
    if job.state.verified == version {
        return Ok(());
    }
    let verification = data.verify(cx.api, backup, Depth::Content(&cx.checksum_read)).await?;
    cx.try_write(verification::update(stored, &verification, None, cx.now)).await?;
    job.conditions.set(VERIFIED, verification.is_intact, &verification.cause, cx.now);
    job.state.verified = version.filter(|_| verification.is_intact == Some(true));
    if verification.is_awaited() {
        return Err(Stop::Wait(verification.cause));
    }
    restore_checks::require_intact(&verification, data.driver, selection)
}
