//! Deletes the Backups that a class no longer keeps, with the objects that they record.

mod rules;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tenantry_controller::Object;

use self::rules::{Candidate, Presence};
use super::reconciler::{Reconciler, Requeue};
use crate::api::class::{self, ClassOptions, Retention};
use crate::api::fields::Fields;
use crate::api::job::{children_of, is_final};
use crate::api::keys::ObjectKey;
use crate::api::kinds::{BACKUPS, CLASSES, RESTORE_JOBS};
use crate::api::writes::delete;
use crate::api::{Reason, Record, Result, Stop};
use crate::backup_data::BackupData;
use crate::drivers::{self, Driver};
use crate::storage::catalogue::{self, Catalogue};
use crate::storage::{Depth, Location};

const PERIOD: Duration = Duration::from_mins(10);
/// For each series. Every deletion brings another reconcile.
const MAX_DELETIONS: usize = 10;

/// The Backups that are counted together: those of one application and class.
struct Series<'a> {
    rules: Retention,
    driver: &'static dyn Driver,
    /// Newest first. Never empty.
    backups: Vec<(&'a Object, Record)>,
}

/// How many Backups record each object.
type References = BTreeMap<String, usize>;

pub(super) async fn reconcile(cx: &Reconciler<'_>, namespace: &str) -> Result<Requeue> {
    let backups = cx.api.list(&BACKUPS, namespace, "").await?;
    let classes = cx.api.list(&CLASSES, "", "").await?;
    let (all_series, references) = group(&backups, &classes);
    for series in &all_series {
        prune(cx, namespace, series, &references).await?;
    }
    Ok((!all_series.is_empty()).then_some(PERIOD))
}

fn group<'a>(backups: &'a [Object], classes: &[Object]) -> (Vec<Series<'a>>, References) {
    let (mut all_series, mut references) = (BTreeMap::new(), References::new());
    for object in backups.iter().filter(|backup| backup.metadata.deletion_timestamp.is_none()) {
        let Ok(backup) = Record::of(object) else { continue };
        let Ok(Some(driver)) = drivers::of(&backup.spec.strategy_ref) else { continue };
        if let Some(key) = only_object(driver.location(&backup).unwrap_or_default()) {
            *references.entry(key.as_str().to_owned()).or_default() += 1;
        }
        let Some((class, parameters)) = class::of_backup(classes, &backup) else { continue };
        // A parameter that cannot be read fails every job of the class, and deletes nothing.
        let rules = ClassOptions::of(&parameters).unwrap_or_default().retention;
        if rules.keep_last.is_some() || rules.max_age.is_some() {
            let series = all_series.entry((backup.spec.application_ref.with_group(), class));
            series
                .or_insert(Series { rules, driver, backups: Vec::new() })
                .backups
                .push((object, backup));
        }
    }
    for series in all_series.values_mut() {
        series.backups.sort_by_key(|(_, backup)| Reverse((backup.recency(), backup.name.clone())));
    }
    (all_series.into_values().collect(), references)
}

async fn prune(
    cx: &Reconciler<'_>,
    namespace: &str,
    series: &Series<'_>,
    references: &References,
) -> Result<()> {
    let Series { rules, driver, ref backups } = *series;
    let candidate = |(_, backup): &(_, Record)| Candidate {
        taken_at: backup.spec.taken_at,
        is_checkable: !matches!(driver.location(backup), Ok(None))
            || backup.is_verified() == Some(true),
        presence: Presence::NotCounted,
    };
    let mut candidates: Vec<_> = backups.iter().map(candidate).collect();
    if !rules::may_expire(rules, &candidates, cx.now) {
        return Ok(());
    }

    let data = BackupData::open(cx.platform, driver, &backups[0].1).await?;
    let mut present = 0;
    for (candidate, (object, backup)) in candidates.iter_mut().zip(backups) {
        if !rules::needs_check(rules, present, candidate, cx.now) {
            break;
        }
        if backup.is_good() {
            candidate.presence = presence(cx, &data, object, backup).await?;
        }
        match candidate.presence {
            Presence::InBucket => present += 1,
            Presence::Unknown => break,
            Presence::NothingRecorded | Presence::NotCounted => {}
        }
    }

    let restores = cx.api.list(&RESTORE_JOBS, namespace, "").await?;
    let running = restores.iter().filter(|job| !is_final(job));
    let in_use: BTreeSet<_> = running.filter_map(|job| job.text("/spec/backupRef/name")).collect();
    let mut deleted = 0;
    for index in rules::expired(rules, &candidates, cx.now) {
        let (object, backup) = &backups[index];
        if deleted == MAX_DELETIONS || in_use.contains(&*backup.name) {
            continue;
        }
        match expire(cx, &data, (object, backup), references, rules.is_dry_run).await {
            Ok(()) => deleted += usize::from(!rules.is_dry_run),
            Err(Stop::Fail(cause)) => {
                let message = format!("it has expired, but is kept: {}", cause.message);
                cx.report(&BACKUPS, object, &cause.reason.because(message));
            }
            Err(other) => return Err(other),
        }
    }
    Ok(())
}

/// Asks the bucket, and reports a Backup that it does not confirm.
async fn presence(
    cx: &Reconciler<'_>,
    data: &BackupData,
    object: &Object,
    backup: &Record,
) -> Result<Presence> {
    let verification = data.verify(backup, Depth::Presence).await?;
    let cause = verification.cause;
    Ok(match verification.is_intact {
        Some(true) => Presence::InBucket,
        None if cause.reason == Reason::NothingRecorded => Presence::NothingRecorded,
        Some(false) => {
            cx.report(&BACKUPS, object, &cause);
            Presence::NotCounted
        }
        None => {
            let message = format!("retention is held up: {}", cause.message);
            cx.report(&BACKUPS, object, &cause.reason.because(message));
            Presence::Unknown
        }
    })
}

fn only_object(location: Option<Location>) -> Option<ObjectKey> {
    location.filter(Location::is_one_object).map(|location| location.key)
}

/// The entry goes first and the Backup last, so a crash leaves neither an entry without its data
/// nor data that nothing records.
async fn expire(
    cx: &Reconciler<'_>,
    data: &BackupData,
    (object, backup): (&Object, &Record),
    references: &References,
    is_dry_run: bool,
) -> Result<()> {
    // An object that another Backup records as well must stay.
    let key =
        only_object(data.location(backup)?).filter(|key| references.get(key.as_str()) == Some(&1));
    let what = match &key {
        Some(key) => format!("the Backup and {}", key.as_str()),
        None => "the Backup alone".to_owned(),
    };
    if is_dry_run {
        cx.report(
            &BACKUPS,
            object,
            &Reason::WouldExpire.because(format!("retention would delete {what}")),
        );
        return Ok(());
    }

    let info = data.driver.info();
    // A batch Job is deleted with its BackupJob.
    let children = if info.uses_operator() {
        cx.api.list(info.children, &backup.namespace, &children_of(&backup.name)).await?
    } else {
        Vec::new()
    };
    if key.is_some() {
        data.bucket.access().map_err(Stop::Fail)?;
    }
    match Catalogue::open(cx.platform, &backup.namespace).await {
        Ok(Some(all)) => {
            cx.change_bucket("delete", &catalogue::key(backup), all.remove(backup)).await?;
        }
        // It can then have no entry.
        Ok(None) | Err(Stop::Fail(_)) => {}
        Err(other) => return Err(other),
    }
    if let Some(key) = key {
        cx.change_bucket("delete", key.as_str(), data.bucket.delete(&key)).await?;
    }
    cx.try_write(
        children.iter().map(|child| delete(info.children, child, "its Backup has expired")),
    )
    .await?;
    cx.write(&delete(&BACKUPS, object, "it has expired")).await?;
    cx.report(&BACKUPS, object, &Reason::Expired.because(format!("retention has deleted {what}")));
    Ok(())
}
