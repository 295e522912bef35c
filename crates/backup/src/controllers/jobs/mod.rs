//! BackupJobs and RestoreJobs.
//!
//! ```text
//! Pending ──────────────────────────────▶ Running ──────────────▶ Succeeded
//!   class, strategy, credentials, path,     the child, or the        or Failed
//!   template; for a restore, the checks     purge and the rebuild
//! ```
//!
//! Nothing is kept in memory between reconciles. Each one reads the job's stored state and finds its
//! child by the job's uid, so the operator may be killed between any two writes.

mod backup;
mod child;
mod conflicts;
mod connect;
mod encoding;
mod half_restored;
mod inputs;
mod job;
mod old_volumes;
mod rebuild;
mod restore;
mod restore_checks;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tenantry_controller::Key;

pub(super) use self::conflicts::Locks;
use self::half_restored::HalfRestored;
use self::job::Job;
use super::helm_release;
use super::metrics::Gauges;
use super::reconciler::{Reconciler, Requeue};
use crate::api::job::{Mode, is_final};
use crate::api::job_state::Step;
use crate::api::{Phase, Reason, Result};
use crate::controllers::task::Task;

/// A job is woken when it gets a slot, so this only bounds the cost of a fault.
const QUEUED_POLL_PERIOD: Duration = Duration::from_mins(5);
/// A job that waits for one of these keeps its slot: it is at work, or about to be.
const KEEPS_SLOT: [Reason; 4] =
    [Reason::Queued, Reason::Verifying, Reason::PathPending, Reason::ApiError];

pub(super) async fn reconcile(
    cx: &Reconciler<'_>,
    gauges: &Gauges,
    mode: Mode,
    key: &Key,
) -> Result<Requeue> {
    let release = || cx.slots.borrow_mut().release(&Task::Job(mode, key.clone()));
    let object = cx.api.get(mode.kind(), &key.namespace, &key.name).await?;
    let object = match object {
        Some(object) if object.metadata.deletion_timestamp.is_some() => {
            release();
            return cx.remove_finalizers(mode.kind(), &object).await.map(|()| None);
        }
        Some(object) if !is_final(&object) => object,
        _ => {
            release();
            return Ok(None);
        }
    };

    let mut job = Job::new(mode, &object, cx.now);
    let result = match mode {
        Mode::Backup => Box::pin(backup::advance(cx, &mut job)).await,
        Mode::Restore => Box::pin(restore::advance(cx, &mut job)).await.map(Some),
    };
    let Some(result) = result.transpose() else {
        release();
        return Ok(None);
    };
    let (phase, cause) = job.conclude(result);
    let requeue = job
        .requeue(phase)
        .map(|period| if cause.reason == Reason::Queued { QUEUED_POLL_PERIOD } else { period });
    if phase == Phase::Pending && !KEEPS_SLOT.contains(&cause.reason) {
        job.set_queued(false);
        release();
    }

    if cause.reason == Reason::DeadlineExceeded {
        cx.try_write(job.stop_child.take()).await?;
    }
    if requeue.is_none() && mode == Mode::Restore {
        settle_target(cx, &job, phase).await?;
        helm_release::resume_for(cx, &object.metadata).await?;
    }
    cx.write_all(job.into_status_write(phase, &cause)).await?;
    if requeue.is_none() {
        release();
        cx.report(mode.kind(), &object, &cause);
        gauges.count_job(mode, phase, cause.reason);
    }
    Ok(requeue)
}

/// Stops as busy until it is the job's turn.
fn take_slot(cx: &Reconciler<'_>, job: &mut Job<'_>) -> Result<()> {
    let has_slot = cx.slots.borrow_mut().request(&Task::Job(job.mode, job.object.metadata.key()));
    job.set_queued(!has_slot);
    if has_slot {
        return Ok(());
    }
    Err(Reason::Queued.busy("it waits for its turn, which does not use up its time"))
}

/// Records whether a restore that has ended leaves its target half restored.
async fn settle_target(cx: &Reconciler<'_>, job: &Job<'_>, phase: Phase) -> Result<()> {
    let Some(target) = &job.state.target else { return Ok(()) };
    let record = HalfRestored::read(cx, job, target).await?;
    match (phase, job.state.step) {
        (Phase::Succeeded, _) => record.clear(cx).await,
        (_, Step::Preparing) if record.is_of(job) => record.clear(cx).await,
        (_, Step::Preparing) => Ok(()),
        _ => record.set(cx, job, None).await,
    }
}
