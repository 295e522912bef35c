//! A job during one reconcile: its state, its deadline and its next status. There is no I/O here.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::core::ApiResource;
use serde::de::DeserializeOwned;
use serde_json::json;
use tenantry_controller::{Object, Write};

use crate::api::fields::elapsed;
use crate::api::job::{FAILED, Mode, Parent};
use crate::api::job_state::{JobState, STARTED, Step, TARGET_CLAIMED, TIME_LIMITED, Work};
use crate::api::writes::set_status;
use crate::api::{Cause, Conditions, JobStatus, Phase, Reason, Reference, Result, Stop};
use crate::drivers::{self, Driver};

const MIN_POLL_PERIOD: Duration = Duration::from_millis(400);
const MAX_POLL_PERIOD: Duration = Duration::from_secs(10);

pub(super) struct Job<'a> {
    pub mode: Mode,
    pub object: &'a Object,
    pub started: Timestamp,
    pub now: Timestamp,
    pub state: JobState,
    pub conditions: Conditions,
    /// The write that ends the running child, should the job time out.
    pub stop_child: Option<Write>,
    stored: JobStatus,
}

impl<'a> Job<'a> {
    pub(super) fn new(mode: Mode, object: &'a Object, now: Timestamp) -> Self {
        let stored: JobStatus = object.decode("status").unwrap_or_default();
        Self {
            mode,
            object,
            started: stored.started_at.unwrap_or(now).min(now),
            now,
            state: JobState::of(object),
            conditions: stored.conditions.clone(),
            stop_child: None,
            stored,
        }
    }

    pub(super) fn namespace(&self) -> &'a str {
        &self.object.metadata.namespace
    }

    pub(super) fn name(&self) -> &'a str {
        &self.object.metadata.name
    }

    pub(super) fn as_parent(&self) -> Parent<'a> {
        Parent { mode: self.mode, metadata: &self.object.metadata }
    }

    pub(super) fn spec<T: DeserializeOwned>(&self) -> Result<T> {
        self.object.decode("spec").map_err(|error| Reason::InvalidSpec.fail(error.to_string()))
    }

    /// `None` until the work has started.
    pub(super) fn driver(&self) -> Option<&'static dyn Driver> {
        drivers::for_kind(&self.state.work.as_ref()?.strategy)
    }

    /// Records that the work has started, on the child or cluster of this kind and name.
    pub(super) fn start(
        &mut self,
        step: Step,
        driver: &dyn Driver,
        kind: &ApiResource,
        name: &str,
    ) {
        let strategy = &driver.info().strategies.kind;
        self.state.step = step;
        self.state
            .work
            .get_or_insert_with(|| Work { strategy: strategy.clone(), started_at: self.now });
        self.set_condition(STARTED, strategy, &format!("{}.{}/{name}", kind.kind, kind.group));
    }

    /// Time in the queue moves the job's start.
    pub(super) fn set_queued(&mut self, is_queued: bool) {
        if is_queued {
            self.state.queued_since.get_or_insert(self.now);
        } else if let Some(since) = self.state.queued_since.take() {
            self.started = self
                .started
                .checked_add(elapsed(since, self.now))
                .unwrap_or(self.now)
                .min(self.now);
        }
    }

    /// From now on, other jobs for this application wait.
    pub(super) fn claim(&mut self, target: &Reference) {
        self.state.target = Some(target.qualified());
        self.set_condition(TARGET_CLAIMED, Reason::RestoreInProgress.name(), &target.qualified());
    }

    pub(super) fn set_condition(&mut self, name: &str, reason: &str, message: &str) {
        self.conditions.set_as(name, Some(true), reason, message, self.now);
    }

    /// A restore's work gets the whole timeout again: cut short, it would leave the target half gone.
    pub(super) fn is_late(&self) -> bool {
        let work = self.state.work.as_ref().filter(|_| self.mode == Mode::Restore);
        elapsed(
            work.map_or(self.started, |work| work.started_at),
            self.state.queued_since.unwrap_or(self.now),
        ) >= self.state.timeout
    }

    /// A job whose time is up must not begin what it could not finish.
    pub(super) fn require_time(&self) -> Result<()> {
        if self.is_late() { Err(Reason::InProgress.wait("nothing was started")) } else { Ok(()) }
    }

    /// The phase that follows from a reconcile's result, which is a message if the job has succeeded.
    pub(super) fn conclude(&self, result: Result<String>) -> (Phase, Cause) {
        let unfinished =
            if self.state.step == Step::Preparing { Phase::Pending } else { Phase::Running };
        match result {
            Ok(message) if self.mode == Mode::Backup => {
                (Phase::Succeeded, Reason::BackupCompleted.because(message))
            }
            Ok(message) => (Phase::Succeeded, Reason::RestoreCompleted.because(message)),
            Err(Stop::Fail(cause)) => (Phase::Failed, cause),
            Err(Stop::Write(error)) if error.is_invalid => (Phase::Failed, error.cause),
            Err(Stop::Busy(cause)) => (unfinished, cause),
            Err(wait) if self.is_late() => {
                let message = format!(
                    "timed out after {}: {}",
                    self.timeout_text(),
                    wait.into_cause().message
                );
                (Phase::Failed, Reason::DeadlineExceeded.because(message))
            }
            Err(wait) => (unfinished, wait.into_cause()),
        }
    }

    /// Soon at first, when somebody is watching, and then less often. `None` once it has ended.
    pub(super) fn requeue(&self, phase: Phase) -> Option<Duration> {
        let period = (elapsed(self.started, self.now) / 8).clamp(MIN_POLL_PERIOD, MAX_POLL_PERIOD);
        matches!(phase, Phase::Pending | Phase::Running).then_some(period)
    }

    /// `None` if the stored status already says this.
    pub(super) fn into_status_write(mut self, phase: Phase, cause: &Cause) -> Option<Write> {
        let (now, is_final) = (self.now, self.requeue(phase).is_none());
        if !is_final {
            self.set_condition(TIME_LIMITED, "Timeout", &self.timeout_text());
        }
        if phase == Phase::Failed {
            let reason = if self.mode == Mode::Backup {
                Reason::BackupFailed
            } else {
                Reason::RestoreFailed
            };
            self.conditions.set("Ready", Some(false), &reason.because(&cause.message), now);
            self.conditions.set(FAILED, Some(true), cause, now);
        } else {
            self.conditions.set("Ready", Some(is_final), cause, now);
        }
        self.state.store(&mut self.conditions, now);
        let status = JobStatus {
            phase: Some(phase),
            started_at: Some(self.started),
            completed_at: is_final.then_some(now),
            message: Some(cause.message.clone()),
            conditions: self.conditions,
        };
        let mut body = json!(status);
        if (phase, self.mode) == (Phase::Succeeded, Mode::Backup) {
            body["backupRef"] = json!({"name": self.object.metadata.name});
        }
        let summary = format!("{phase}: {}", cause.message);
        (status != self.stored).then(|| set_status(self.mode.kind(), self.object, &body, &summary))
    }

    fn timeout_text(&self) -> String {
        format!("{:#}", SignedDuration::try_from(self.state.timeout).unwrap_or_default())
    }
}
