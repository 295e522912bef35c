//! Starts a Plan's BackupJobs on its schedule.

mod decide;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tenantry_controller::{Key, Object, Retry};

use self::decide::{Decision, Observation};
use super::reconciler::{Reconciler, Requeue};
use crate::api::class::{self, ClassOptions};
use crate::api::kinds::{BACKUP_JOBS, BACKUPS, PLANS};
use crate::api::{Cause, PlanSpec, Reason, Result, Stop};
use crate::drivers;

pub(super) async fn reconcile(cx: &Reconciler<'_>, key: &Key) -> Result<Requeue> {
    let plan = cx.api.get(&PLANS, &key.namespace, &key.name).await?;
    let Some(plan) = plan.filter(|plan| plan.metadata.deletion_timestamp.is_none()) else {
        return Ok(None);
    };
    let jobs = cx.api.list(&BACKUP_JOBS, &key.namespace, "").await?;
    let (jitter, problem) = inspect(cx, &plan).await?;
    let mut observation = Observation::new(&plan, jobs, jitter, cx.now);
    observation.problem = problem;
    if observation.unreported_job().is_some() {
        observation.backups = cx.api.list(&BACKUPS, &key.namespace, "").await?;
    }

    let mut decision = observation.decide();
    match cx.write_all(decision.new_job.take()).await {
        // The slot stays due, and is counted as missed if a later one comes first.
        Err(Stop::Write(error)) if error.retry == Retry::Later => {
            let cause = Reason::ChildRefused.because(&error.cause.message);
            apply(cx, &plan, observation.blocked(cause)).await?;
            Err(Stop::Write(error))
        }
        Err(other) => Err(other),
        Ok(()) => apply(cx, &plan, decision).await,
    }
}

async fn apply(cx: &Reconciler<'_>, plan: &Object, decision: Decision) -> Result<Requeue> {
    cx.try_write(decision.old_jobs).await?;
    cx.write_all(decision.updates).await?;
    if let Some(cause) = &decision.warning {
        cx.report(&PLANS, plan, cause);
    }
    Ok(decision.requeue)
}

/// The class's jitter, and what keeps the Plan's jobs from succeeding.
async fn inspect(cx: &Reconciler<'_>, plan: &Object) -> Result<(Duration, Option<Cause>)> {
    let Ok(spec) = plan.decode::<PlanSpec>("spec") else { return Ok((Duration::ZERO, None)) };
    let application = &spec.application_ref;
    let entry = class::entry(cx.api, &spec.backup_class_name, application).await;
    let options = entry.and_then(|entry| {
        drivers::of(&entry.strategy_ref).and(ClassOptions::of(&entry.parameters))
    });
    let jitter = match options {
        Ok(options) => options.jitter,
        Err(stop) if stop.is_api_error() => return Err(stop),
        Err(stop) => return Ok((Duration::ZERO, Some(stop.into_cause()))),
    };
    let problem = match cx.api.application(&plan.metadata.namespace, application).await {
        Ok(Some(_)) => None,
        Ok(None) => Some(
            Reason::ApplicationNotFound
                .because(format!("the application {application} is not found")),
        ),
        Err(stop) => Some(stop.into_cause()),
    };
    Ok((jitter, problem))
}
