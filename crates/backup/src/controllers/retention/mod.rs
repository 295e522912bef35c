//! Looks after a namespace's Backups: marks the suspect ones, asks for drills that are due, and
//! deletes those that the rules no longer keep.

mod expiry;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tenantry_controller::Object;

use self::expiry::Expiry;
use self::rules::{Candidate, Presence, Selection};
use super::reconciler::{Reconciler, Requeue};
use super::{drill, suspects, verification};
use crate::api::class::{ClassOptions, Parameters, Retention, Rules};
use crate::api::fields::Fields;
use crate::api::kinds::BACKUPS;
use crate::api::record::SUSPECT;
use crate::api::template::render_partly;
use crate::api::writes::patch;
use crate::api::{Reason, Record, Reference, Result, Stop};
use crate::backup_data::BackupData;
use crate::drivers::{self, Driver};
use crate::storage::Depth;

const PERIOD: Duration = Duration::from_mins(10);

struct Stored {
    object: Object,
    backup: Record,
    driver: &'static dyn Driver,
}

pub(super) async fn reconcile(cx: &Reconciler<'_>, namespace: &str) -> Result<Requeue> {
    let mut all = cx.api.list_some(&BACKUPS, namespace, "", read).await?;
    if all.is_empty() {
        return Ok(None);
    }
    all.sort_by_key(|stored| (stored.backup.recency(), stored.backup.name.clone()));
    let rules = Rules::read(cx.api).await?;
    let min_size = |backup: &Record| rules.options(backup).unwrap_or_default().min_size_percent();
    let verdicts = suspects::judge_sizes(all.iter().map(|stored| &stored.backup), min_size);
    for (index, (is_suspect, cause)) in &verdicts {
        all[*index].backup.status.conditions.set(SUSPECT, Some(*is_suspect), cause, cx.now);
    }

    let mut all_series: BTreeMap<_, Vec<&Stored>> = BTreeMap::new();
    for stored in all.iter().rev() {
        let class = rules.parameters(&stored.backup).map(|(class, _)| class);
        let id = (series_of(&stored.backup), class, &stored.backup.spec.strategy_ref);
        all_series.entry(id).or_default().push(stored);
    }
    let (mut expiry, mut result, mut requeue) = (Expiry::new(cx, &all), Ok(()), PERIOD);
    let mut drills = Vec::new();
    for series in all_series.values() {
        // A parameter that cannot be read fails every job of the class, and deletes nothing.
        let Some((_, parameters)) = rules.parameters(&series[0].backup) else { continue };
        let Ok(options) = ClassOptions::of(&parameters) else { continue };
        // One application's trouble must not hold up the others.
        result = result.and(prune(cx, &mut expiry, series, options.retention, &parameters).await);
        let backups = series.iter().map(|stored| (&stored.object, &stored.backup));
        let (request, due_in) = drill::schedule(backups, options.drill.every, cx.now);
        drills.extend(request);
        requeue = requeue.min(due_in.unwrap_or(PERIOD));
    }

    for (index, (is_suspect, cause)) in verdicts {
        let Stored { object, backup, .. } = &all[index];
        if !expiry.has_deleted(backup) {
            let change = json!({"status": {"conditions": backup.status.conditions}});
            cx.try_write([patch(&BACKUPS, object, change, &cause.message)]).await?;
            if is_suspect {
                cx.report(&BACKUPS, object, &cause);
            }
        }
    }
    cx.try_write(drills).await?;
    result.map(|()| Some(requeue))
}

fn read(object: Object) -> Option<Stored> {
    let backup =
        Record::of(&object).ok().filter(|_| object.metadata.deletion_timestamp.is_none())?;
    let driver = drivers::of(&backup.spec.strategy_ref).ok()??;
    Some(Stored { object, backup, driver })
}

/// Each Plan's Backups are counted apart, and so are those that no Plan made.
fn series_of(backup: &Record) -> (Reference, Option<&str>) {
    (backup.spec.application_ref.with_group(), backup.plan())
}

fn candidate(backup: &Record, is_checkable: bool, now: Timestamp) -> Candidate {
    Candidate {
        taken_at: backup.spec.taken_at,
        is_checkable,
        is_good: backup.is_good(),
        is_suspect: backup.suspicion().is_some(),
        is_held: backup.is_held(now),
        is_drilled: backup.is_restorable() == Some(true),
    }
}

/// `series` is newest first.
async fn prune(
    cx: &Reconciler<'_>,
    expiry: &mut Expiry<'_>,
    series: &[&Stored],
    rules: Retention,
    parameters: &Parameters,
) -> Result<()> {
    let rules = agree_with_tool(cx, series, rules, parameters).await?;
    let candidate = |Stored { backup, driver, .. }: &&Stored| {
        let has_location = !matches!(driver.location(backup), Ok(None));
        candidate(backup, has_location || backup.is_verified() == Some(true), cx.now)
    };
    let candidates: Vec<_> = series.iter().map(candidate).collect();
    if !rules.is_on() || !Selection::may_expire(rules, &candidates, cx.now) {
        return Ok(());
    }

    let data = BackupData::open(cx.platform, series[0].driver, &series[0].backup).await?;
    let (mut selection, mut expired) = (Selection::new(rules, cx.now), Vec::new());
    for (stored, candidate) in series.iter().zip(&candidates) {
        let mut found = Presence::NotAsked;
        if selection.needs_check(candidate) {
            let Some(answer) = presence(cx, &data, stored).await? else { return Ok(()) };
            found = answer;
        }
        if !selection.keeps(candidate, found) {
            expired.push(*stored);
        }
    }
    let mut result = Ok(());
    for stored in expired.into_iter().rev() {
        match expiry.expire(&data, stored, rules.is_dry_run).await {
            Err(Stop::Fail(cause)) => {
                let message = format!("it has expired, but is kept: {}", cause.message);
                cx.report(&BACKUPS, &stored.object, &cause.reason.because(message));
            }
            Err(Stop::Wait(cause)) if cause.reason == Reason::InProgress => {
                result = Err(Stop::Wait(cause));
            }
            other => other?,
        }
    }
    result
}

/// A tool that prunes by itself is stopped where tenantry must keep more than it would. Without
/// rules of the class's, the tool's own age is the rule, so that no Backup outlives its data.
async fn agree_with_tool(
    cx: &Reconciler<'_>,
    series: &[&Stored],
    rules: Retention,
    parameters: &Parameters,
) -> Result<Retention> {
    let Stored { backup: newest, driver, .. } = series[0];
    let Some(pruner) = driver.pruner() else { return Ok(rules) };
    if rules.is_on() || series.iter().any(|stored| stored.backup.outlives_max_age(cx.now)) {
        let mut stopped = BTreeSet::new();
        for stored in series {
            // A Backup that is not this namespace's own is reported by its verification.
            let mut writes = pruner
                .stop_pruning(cx.api, &stored.backup)
                .await
                .or_else(|stop| if stop.is_api_error() { Err(stop) } else { Ok(Vec::new()) })?;
            writes.retain(|write| stopped.insert(write.key.clone()));
            cx.try_write(writes).await?;
        }
    }
    if rules.is_on() {
        return Ok(rules);
    }
    let strategy = cx.api.get(driver.info().strategies, "", &newest.spec.strategy_ref.name).await?;
    let values = json!({"Parameters": parameters});
    let template = strategy.map(|strategy| render_partly(strategy.at("/spec/template"), &values));
    Ok(Retention { max_age: template.and_then(|template| pruner.own_max_age(&template)), ..rules })
}

/// Asks the bucket, and reports a Backup that it does not confirm. `None` without an answer.
async fn presence(
    cx: &Reconciler<'_>,
    data: &BackupData,
    stored: &Stored,
) -> Result<Option<Presence>> {
    let Stored { object, backup, .. } = stored;
    let found = data.verify(cx.api, backup, Depth::Presence).await?;
    Ok(match found.is_intact {
        Some(true) => Some(Presence::InBucket),
        None if found.cause.reason == Reason::NothingRecorded => Some(Presence::NothingRecorded),
        Some(false) => {
            cx.try_write(verification::update(object, &found, None, cx.now)).await?;
            cx.report(&BACKUPS, object, &found.cause);
            Some(Presence::Missing)
        }
        None => {
            let message = format!("retention is held up: {}", found.cause.message);
            cx.report(&BACKUPS, object, &found.cause.reason.because(message));
            None
        }
    })
}
