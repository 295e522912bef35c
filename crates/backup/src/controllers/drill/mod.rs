//! Restores a Backup into a throwaway database, in a namespace that is made for that alone.
//!
//! The request is an annotation on the Backup, and the namespace's name follows from it. So a
//! namespace that no open request accounts for is deleted, whatever has happened in between.

mod network;
mod objects;
mod plan;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tenantry_agent::DrillReport;
use tenantry_controller::kinds::NAMESPACES;
use tenantry_controller::{Key, Object, Write};
use tenantry_gateway::keys::TenantKey;

pub(super) use self::objects::backup_of;
use super::pods;
use super::reconciler::{Reconciler, Requeue};
use super::task::Task;
use crate::api::fields::{Fields, elapsed};
use crate::api::kinds::{BACKUPS, BATCH_JOBS, PODS};
use crate::api::record::{ACCEPTED, DRILL_SECONDS, RESTORABLE, SUSPECT};
use crate::api::request::DRILL;
use crate::api::writes::{create, delete, patch, patch_latest};
use crate::api::{Cause, Reason, Record, Result, Stop, redact};
use crate::storage::gateway_keys::{GatewayKeys, unusable};

const POLL_PERIOD: Duration = Duration::from_secs(1);

/// Whether the Backup restores, if the drill could tell.
type Verdict = (Option<bool>, Cause);

pub(super) async fn reconcile(cx: &Reconciler<'_>, key: &Key) -> Result<Requeue> {
    let stored = cx.api.get(&BACKUPS, &key.namespace, &key.name).await?;
    let stored = stored.filter(|stored| stored.metadata.deletion_timestamp.is_none());
    let request = stored.as_ref().and_then(|stored| Some((stored, DRILL.open(stored)?)));
    let name = request.map(|(stored, token)| objects::namespace_name(stored, token));
    let mut namespaces = cx.api.list(&NAMESPACES, "", &objects::selector(key)).await?;
    namespaces.retain(|namespace| backup_of(namespace).as_ref() == Some(key));
    let (own, others): (Vec<_>, Vec<_>) = namespaces
        .into_iter()
        .partition(|namespace| name.as_deref() == Some(&namespace.metadata.name));
    let mut requeue = None;
    for namespace in &others {
        requeue = requeue.or(remove(cx, namespace).await?);
    }

    let task = Task::Drill(key.clone());
    let Some(((stored, token), name)) = request.zip(name) else {
        cx.slots.borrow_mut().release(&task);
        return Ok(requeue);
    };
    if own.is_empty() && !cx.slots.borrow_mut().request(&task) {
        return Ok(requeue);
    }
    let jobs =
        if own.is_empty() { Vec::new() } else { cx.api.list(&BATCH_JOBS, &name, "").await? };
    let verdict = match advance(cx, stored, &name, own.first(), jobs.first()).await {
        Ok(Some(verdict)) => verdict,
        Ok(None) => return Ok(Some(POLL_PERIOD)),
        Err(Stop::Write(error)) if error.cause.reason == Reason::ChildRefused => {
            not_run(&error.cause.message)
        }
        Err(Stop::Fail(cause)) if cause.reason == Reason::NoDrill => (None, cause),
        Err(Stop::Fail(cause)) => not_run(&cause.message),
        Err(Stop::Wait(cause))
            if ![Reason::ApiError, Reason::PathPending].contains(&cause.reason) =>
        {
            not_run(&cause.message)
        }
        Err(other) => {
            if own.is_empty() {
                cx.slots.borrow_mut().release(&task);
            }
            return Err(other);
        }
    };
    let seconds = jobs.first().map(|job| seconds_taken(job, cx.now));
    cx.write(&answer(stored, token, &verdict, seconds, cx.now)).await?;
    cx.report(&BACKUPS, stored, &verdict.1);
    // The next reconcile finds no request, and cleans up.
    Ok(Some(Duration::ZERO))
}

/// `None` while it runs.
async fn advance(
    cx: &Reconciler<'_>,
    stored: &Object,
    name: &str,
    namespace: Option<&Object>,
    job: Option<&Object>,
) -> Result<Option<Verdict>> {
    if namespace.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some()) {
        return Ok(Some(not_run("its namespace was deleted")));
    }
    if let Some(job) = job {
        let pods = cx.api.list(&PODS, name, "").await?;
        let problem = match pods::problem(&pods) {
            None if pods.is_empty() => pods::refusal(cx.api, job, cx.now).await,
            problem => problem,
        };
        return Ok(conclude(job, pods::reports(&pods).first(), problem.as_deref(), cx.now));
    }

    let drill = plan::read(cx, stored).await?;
    let Some(namespace) = namespace else {
        let body = objects::namespace(&stored.metadata.key());
        return cx
            .write(&create(&NAMESPACES, &Key::new("", name), &body, "for a drill"))
            .await
            .map(|()| None);
    };
    let keys = GatewayKeys::read(cx.platform).await?.ok_or_else(plan::no_gateway)?;
    let key = if let Some(key) = keys.of(name, &namespace.metadata.uid)? {
        key
    } else {
        let key = TenantKey::generate(name, &namespace.metadata.uid, drill.rights.clone());
        let key = key.map_err(|error| unusable(&error))?;
        cx.write(&keys.save(&key)?).await?;
        key
    };
    // The Job comes last, so its pod never runs without the policy.
    for write in objects::contents(name, &drill, &key) {
        if cx.api.get(write.resource, name, &write.key.name).await?.is_none() {
            cx.write(&write).await?;
        }
    }
    Ok(None)
}

/// The pod goes first: with its namespace, the policy could be deleted while it still runs.
async fn remove(cx: &Reconciler<'_>, namespace: &Object) -> Result<Requeue> {
    let (name, summary) = (&namespace.metadata.name, "its drill is over");
    let keys = GatewayKeys::read(cx.platform).await?;
    cx.write_all(keys.and_then(|keys| keys.remove(name))).await?;
    if namespace.metadata.deletion_timestamp.is_some() {
        return Ok(None);
    }
    let jobs = cx.api.list(&BATCH_JOBS, name, "").await?;
    cx.write_all(jobs.iter().map(|job| delete(&BATCH_JOBS, job, summary))).await?;
    let has_ended =
        |pod: &Object| matches!(pod.text("/status/phase"), Some("Succeeded" | "Failed"));
    if !cx.api.list(&PODS, name, "").await?.iter().all(has_ended) {
        return Ok(Some(POLL_PERIOD));
    }
    cx.write(&delete(&NAMESPACES, namespace, summary)).await.map(|()| None)
}

fn not_run(cause: &str) -> Verdict {
    (None, Reason::DrillNotRun.because(format!("the drill could not tell: {cause}")))
}

/// Only the agent's own word makes a Backup good or bad. `None` while there is time for it.
fn conclude(
    job: &Object,
    report: Option<&DrillReport>,
    problem: Option<&str>,
    now: Timestamp,
) -> Option<Verdict> {
    let took = seconds_taken(job, now);
    let limit = job.at("/spec/activeDeadlineSeconds").as_u64().unwrap_or(0);
    let has_ended = job.true_condition("Failed").or(job.true_condition("Complete")).is_some();
    Some(match report {
        Some(DrillReport::Restorable(found)) => {
            (Some(true), Reason::DrillPassed.because(format!("restored in {took}s: {found}")))
        }
        Some(DrillReport::RestoreFailed(cause)) => (
            Some(false),
            Reason::DrillFailed
                .because(format!("the restore failed after {took}s: {}", redact(cause))),
        ),
        Some(DrillReport::CheckFailed(cause)) => {
            let message =
                format!("restored in {took}s, but the class's check failed: {}", redact(cause));
            (Some(false), Reason::DrillCheckFailed.because(message))
        }
        Some(DrillReport::Failed(cause)) => not_run(&redact(cause)),
        None if took >= limit => not_run(&format!(
            "it timed out after {limit}s: {}",
            problem.unwrap_or("it was still running")
        )),
        None if has_ended => not_run(problem.unwrap_or("its pod ended without a report")),
        None => return None,
    })
}

fn seconds_taken(job: &Object, now: Timestamp) -> u64 {
    let began = job.metadata.creation_timestamp.unwrap_or(now);
    elapsed(began, job.time("/status/completionTime").unwrap_or(now)).as_secs()
}

fn answer(
    stored: &Object,
    token: &str,
    (verdict, cause): &Verdict,
    seconds: Option<u64>,
    now: Timestamp,
) -> Write {
    let backup = Record::of(stored).unwrap_or_default();
    let (mut conditions, mut change) =
        (backup.status.conditions.clone(), DRILL.answer(token, *verdict, cause));
    // A drill that could not run takes nothing from an earlier one.
    if verdict.is_some() || backup.is_restorable().is_none() {
        conditions.remove(RESTORABLE);
        conditions.set(RESTORABLE, *verdict, cause, now);
        change["metadata"]["annotations"][DRILL_SECONDS] = json!(seconds.map(|it| it.to_string()));
    }
    if *verdict == Some(false) {
        conditions.set(SUSPECT, Some(true), cause, now);
        // Whoever accepted it did not know this.
        change["metadata"]["annotations"][ACCEPTED] = json!(null);
    }
    change["status"] = json!({"conditions": conditions});
    patch(&BACKUPS, stored, change, &cause.message)
}

/// For a series, newest first: the request for a drill that is due, and when to look again.
pub(super) fn schedule<'a>(
    series: impl Iterator<Item = (&'a Object, &'a Record)> + Clone,
    every: Option<Duration>,
    now: Timestamp,
) -> (Option<Write>, Requeue) {
    let Some(every) = every.filter(|every| !every.is_zero()) else { return (None, None) };
    let asked =
        series.clone().filter_map(|(stored, _)| DRILL.last(stored)?.parse::<Timestamp>().ok());
    let since = asked.filter(|time| *time <= now).max().map_or(every, |last| elapsed(last, now));
    if since < every || series.clone().any(|(stored, _)| DRILL.open(stored).is_some()) {
        return (None, every.checked_sub(since).filter(|rest| !rest.is_zero()));
    }
    let newest = series.into_iter().find(|(_, backup)| backup.is_ready());
    let ask = |(stored, _): (&Object, _)| {
        patch_latest(&BACKUPS, stored.metadata.key(), DRILL.ask(&now.to_string()), "a drill is due")
    };
    (newest.map(ask), Some(every))
}
