//! One look at one task: decide, fetching what the decision asks for, and then act.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::Either;
use jiff::Timestamp;
use tenantry_controller::{Context, Outcome, Retry, Subject};
use tenantry_paths::Surveys;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use super::Task;
use super::answers::Answers;
use super::bucket::{self, Reading};
use super::metrics::Gauges;
use crate::api::APPLICATION_GROUP;
use crate::jobs::{self, Mode};
use crate::kinds::BACKUP_JOBS;
use crate::pass::{Decision, Effect, Flow, Halt, Pass, Refusal};
use crate::settings::Settings;
use crate::{audit, credentials, plan, retention};

const AFTER_A_WAIT: Duration = Duration::from_secs(10);
const AFTER_A_FAILURE: Duration = Duration::from_mins(5);

pub(super) struct Worker<'a> {
    pub answers: Answers<'a>,
    context: &'a Context,
    settings: &'a Settings,
    gauges: &'a Gauges,
    readings: RefCell<HashMap<Task, Reading>>,
    /// By namespace. A look at a restore has it alone, and looks at backups share it, so two rivals
    /// cannot each find that the other has not started.
    turns: RefCell<HashMap<Arc<str>, Arc<RwLock<()>>>>,
}

type Turn = Either<OwnedRwLockReadGuard<()>, OwnedRwLockWriteGuard<()>>;

enum Setback {
    Write(Box<Refusal>),
    Bucket,
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        context: &'a Context,
        settings: &'a Settings,
        surveys: Option<Surveys>,
        gauges: &'a Gauges,
    ) -> Self {
        let answers =
            Answers { writer: &context.writer, service: settings.service.as_deref().zip(surveys) };
        Self {
            answers,
            context,
            settings,
            gauges,
            readings: RefCell::default(),
            turns: RefCell::default(),
        }
    }

    /// Returns how it went, and when the task wants another look.
    pub(super) async fn work(&self, task: &Task, wanted_by: Option<&Subject>) -> Outcome {
        let _turn = self.turn(task).await;
        let mut pass = Pass::new(self.settings, Timestamp::now());
        let decision = self.decide(&mut pass, task, wanted_by).await;
        let (retry, again) = match self.act(task, &decision).await {
            Ok(()) => return Outcome::DONE.requeue_after(decision.again),
            // The owner is told, and a job's deadline holds for this wait as for any.
            Err(Setback::Write(refusal)) if is_reported(task, &refusal) => {
                let retry = refusal.error.retry;
                pass.refusal = Some(*refusal);
                let decision = self.decide(&mut pass, task, wanted_by).await;
                (self.act(task, &decision).await.map_or(Retry::Soon, |()| retry), decision.again)
            }
            Err(Setback::Write(refusal)) => (refusal.error.retry, None),
            Err(Setback::Bucket) => (Retry::Later, None),
        };
        Outcome::failed(retry).requeue_after(again)
    }

    async fn turn(&self, task: &Task) -> Option<Turn> {
        let Task::Job(mode, key) = task else { return None };
        let lock = {
            let mut turns = self.turns.borrow_mut();
            turns.retain(|_, lock| Arc::strong_count(lock) > 1);
            Arc::clone(turns.entry(key.namespace.clone()).or_default())
        };
        Some(match mode {
            Mode::Backup => Either::Left(lock.read_owned().await),
            Mode::Restore => Either::Right(lock.write_owned().await),
        })
    }

    async fn decide(
        &self,
        pass: &mut Pass<'_>,
        task: &Task,
        wanted_by: Option<&Subject>,
    ) -> Decision {
        let mut reading = self.readings.borrow_mut().remove(task);
        loop {
            match step(pass, task, wanted_by) {
                Ok(()) => {}
                Err(Halt::Ask(question)) => {
                    pass.take();
                    let answer = self.answers.answer(&question, &mut reading).await;
                    pass.learn(*question, answer);
                    continue;
                }
                Err(Halt::Busy(_)) => pass.again(Duration::ZERO),
                Err(Halt::Wait(why)) => {
                    tracing::debug!(?task, reason = why.reason.name(), "{}", why.message);
                    pass.again(AFTER_A_WAIT);
                }
                Err(Halt::Fail(why)) => {
                    tracing::warn!(?task, reason = why.reason.name(), "{}", why.message);
                    pass.again(AFTER_A_FAILURE);
                }
            }
            let decision = pass.take();
            if let Some(reading) = reading.filter(|_| decision.again.is_some()) {
                self.readings.borrow_mut().insert(task.clone(), reading);
            }
            return decision;
        }
    }

    async fn act(&self, task: &Task, decision: &Decision) -> Result<(), Setback> {
        let writer = &self.context.writer;
        for effect in &decision.effects {
            match effect {
                Effect::Write(write) | Effect::Attempt(write) => {
                    // A field that a CRD would prune is a backup that quietly lacks it. Only the
                    // charts' values, of which each version knows others, may be dropped.
                    let is_values = write.resource.group == APPLICATION_GROUP;
                    let sent = if is_values {
                        writer.send(write).await
                    } else {
                        writer.send_strictly(write).await
                    };
                    let Err(error) = sent else { continue };
                    let is_hopeless = error.retry == Retry::Later || error.is_not_found();
                    if !(is_hopeless && matches!(effect, Effect::Attempt(_))) {
                        return Err(Setback::Write(Box::new(Refusal {
                            write: write.clone(),
                            error,
                        })));
                    }
                }
                Effect::Remove(access, key) if writer.is_dry_run() => {
                    tracing::info!(bucket = access.bucket, key, "dry run: would delete");
                }
                Effect::Remove(access, key) => {
                    // The part's own guard looks only between polls, and this cannot be undone.
                    let removal = self.context.fence.guard(bucket::remove(access, key));
                    removal.await.map_err(|_| Setback::Bucket)?;
                    tracing::info!(bucket = access.bucket, key, "deleted");
                }
            }
        }
        decision.notices.iter().for_each(|notice| self.context.events.report(notice.clone()));
        // A job asks for no further look only once it is over, and its last Event says how.
        if let (Task::Job(mode, _), None, Some(last)) =
            (task, decision.again, decision.notices.last())
        {
            self.gauges.ended(*mode, last);
        }
        Ok(())
    }
}

fn is_reported(task: &Task, Refusal { write, error }: &Refusal) -> bool {
    match task {
        Task::Job(mode, _) => write.resource != mode.kind(),
        Task::Plan(_) => error.retry == Retry::Later && *write.resource == *BACKUP_JOBS,
        Task::Credentials(_) => error.retry == Retry::Later,
        Task::Release(_) | Task::Audit(_) | Task::Retention(_) | Task::Discovery => false,
    }
}

fn step(pass: &Pass<'_>, task: &Task, wanted_by: Option<&Subject>) -> Flow<()> {
    match task {
        Task::Job(mode, key) => jobs::decide(pass, *mode, key),
        Task::Plan(key) => plan::decide(pass, key),
        Task::Release(key) => jobs::release::sweep(pass, key),
        Task::Credentials(namespace) => credentials::decide(pass, namespace, wanted_by),
        Task::Audit(key) => audit::decide(pass, key),
        Task::Retention(namespace) => retention::decide(pass, namespace),
        Task::Discovery => Ok(()),
    }
}
