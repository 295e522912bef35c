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
mod inputs;
mod job;
mod old_volumes;
mod pods;
mod rebuild;
mod restore;
mod restore_checks;
#[cfg(test)]
mod tests;

use tenantry_controller::Key;

pub(super) use self::conflicts::Locks;
use self::job::Job;
use super::helm_release;
use super::metrics::Gauges;
use super::reconciler::{Reconciler, Requeue};
use crate::api::job::{Mode, is_final};
use crate::api::{Reason, Result};

pub(super) async fn reconcile(
    cx: &Reconciler<'_>,
    gauges: &Gauges,
    mode: Mode,
    key: &Key,
) -> Result<Requeue> {
    let Some(object) = cx.api.get(mode.kind(), &key.namespace, &key.name).await? else {
        return Ok(None);
    };
    if object.metadata.deletion_timestamp.is_some() {
        return cx.remove_finalizers(mode.kind(), &object).await.map(|()| None);
    }
    if is_final(&object) {
        return Ok(None);
    }

    let mut job = Job::new(mode, &object, cx.now);
    let result = match mode {
        Mode::Backup => Box::pin(backup::advance(cx, &mut job)).await,
        Mode::Restore => Box::pin(restore::advance(cx, &mut job)).await.map(Some),
    };
    let Some(result) = result.transpose() else { return Ok(None) };
    let (phase, cause) = job.conclude(result);
    let requeue = job.requeue(phase);

    if cause.reason == Reason::DeadlineExceeded {
        cx.try_write(job.stop_child.take()).await?;
    }
    if requeue.is_none() && mode == Mode::Restore {
        helm_release::resume_for(cx, &object.metadata).await?;
    }
    cx.write_all(job.into_status_write(phase, &cause)).await?;
    if requeue.is_none() {
        cx.report(mode.kind(), &object, &cause);
        gauges.count_job(mode, phase, cause.reason);
    }
    Ok(requeue)
}
