//! The state machine that BackupJobs and RestoreJobs share.
//!
//! ```text
//! Pending ──────────────────────────────▶ Running ──────────────▶ Succeeded
//!   class, strategy, credentials, path,     the child, or the        or Failed
//!   template; for a restore, the checks     purge and the rebuild
//! ```
//!
//! Nothing is remembered between passes. Each reads the cluster afresh and finds its child by the
//! job's uid, so the operator may die between any two writes.

pub(crate) mod backup;
pub(crate) mod pods;
pub(crate) mod release;
pub(crate) mod restore;

mod child;
mod rebuild;
mod rivals;
mod run;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::core::ApiResource;
use serde_json::{Value, json};
use tenantry_controller::{Key, Object, Write, duration, names};

pub(crate) use self::restore::Options;
pub(crate) use self::run::Run;
use crate::api::JobStatus;
use crate::drivers::{self, Driver, USUAL_TIMEOUT};
use crate::fields::{Fields, owner};
use crate::kinds::{BACKUP_JOBS, RESTORE_JOBS};
use crate::pass::{Flow, Halt, Pass, patch, set_status};
use crate::reason::{Reason, Why};

pub(crate) const OWNER_NAME: &str = "backups.cozystack.io/owned-by.BackupJobName";
const OWNER_NAMESPACE: &str = "backups.cozystack.io/owned-by.BackupJobNamespace";
/// A name may be used again, and children outlive their jobs.
pub(crate) const JOB_UID: &str = "tenantry.io/job-uid";
/// The condition whose reason is the driver that has been set to work.
const STARTED: &str = "Started";
/// Its message is the timeout, so that a pass which cannot read the class or the child knows it.
const LIMITED: &str = "TimeLimited";
/// `Ready` has Cozystack's reasons, so the cause of a failure is this condition's.
pub(crate) const FAILED: &str = "Failed";
const COZYSTACK_FINALIZERS: [&str; 2] =
    ["backups.cozystack.io/cleanup", "backups.cozystack.io/cleanup-velero"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Mode {
    Backup,
    Restore,
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        ["backup", "restore"][self as usize]
    }

    pub(crate) fn kind(self) -> &'static ApiResource {
        [&*BACKUP_JOBS, &*RESTORE_JOBS][self as usize]
    }
}

pub(crate) fn is_final(job: &Object) -> bool {
    matches!(job.text("/status/phase"), Some("Succeeded" | "Failed"))
}

/// The same on every pass, and another for another job of this name. It leaves room for what the
/// database operators append.
pub(crate) fn child_name(job: &str, uid: &str) -> String {
    format!("{}-{}", names::fit(&job.replace('.', "-"), 36), &names::hash(uid)[..8])
}

/// Cozystack's name for a batch Job, wherever that fits into a label.
pub(crate) fn batch_name(job: &str, mode: &str) -> String {
    names::fit(&format!("{job}-{mode}"), 63)
}

/// Lets go of an object that is being deleted and waits for Cozystack's controller, which is away.
pub(crate) fn let_go(pass: &Pass<'_>, kind: &'static ApiResource, object: &Object) {
    let all = &object.metadata.finalizers;
    let kept: Vec<_> =
        all.iter().filter(|it| !COZYSTACK_FINALIZERS.contains(&it.as_str())).collect();
    if kept.len() < all.len() {
        pass.write(patch(
            kind,
            object,
            json!({"metadata": {"finalizers": kept}}),
            "it is being deleted",
        ));
    }
}

/// How a job that did not halt has ended.
enum End {
    Succeeded(String),
    /// Another controller serves its strategy.
    NotOurs,
}

pub(crate) struct Job {
    pub mode: Mode,
    pub key: Key,
    pub object: Rc<Object>,
    pub started: Timestamp,
    /// The name of a child that Cozystack made for it before the hand-over.
    adopted: OnceCell<String>,
    before: JobStatus,
    status: RefCell<JobStatus>,
    timeout: Cell<Duration>,
    /// What ends the child, should time run out.
    stop: RefCell<Option<Write>>,
}

pub(crate) fn decide(pass: &Pass<'_>, mode: Mode, key: &Key) -> Flow<()> {
    let Some(object) = pass.get(mode.kind(), key)? else { return Ok(()) };
    if object.metadata.deletion_timestamp.is_some() {
        let_go(pass, mode.kind(), &object);
        return Ok(());
    }
    if is_final(&object) {
        return Ok(());
    }
    let before: JobStatus = object.decode("status").unwrap_or_default();
    let timeout = before.conditions.get(LIMITED).and_then(|it| duration::parse(&it.message).ok());
    let job = Job {
        mode,
        key: key.clone(),
        started: before.started_at.unwrap_or(pass.now).min(pass.now),
        status: RefCell::new(before.clone()),
        timeout: Cell::new(timeout.unwrap_or(USUAL_TIMEOUT)),
        adopted: OnceCell::new(),
        stop: RefCell::default(),
        before,
        object,
    };
    let mut result = match mode {
        Mode::Backup => backup::advance(pass, &job),
        Mode::Restore => restore::advance(pass, &job),
    };
    if let Some(refusal) = &pass.refusal
        && !matches!(result, Err(Halt::Ask(_)))
    {
        // What was to follow from that write has not happened.
        pass.take();
        job.status.replace(job.before.clone());
        if !matches!(result, Err(Halt::Fail(_))) {
            result = Err(refusal.halt());
        }
    }
    job.conclude(pass, result)
}

impl Job {
    pub(crate) fn labels(&self) -> Value {
        json!({
            OWNER_NAME: names::label_value(&self.key.name),
            OWNER_NAMESPACE: self.key.namespace,
            JOB_UID: self.object.metadata.uid,
        })
    }

    pub(crate) fn as_owner(&self) -> Value {
        owner(self.mode.kind(), &self.object)
    }

    pub(crate) fn child_name(&self) -> String {
        let own = || child_name(&self.key.name, &self.object.metadata.uid);
        self.adopted.get().cloned().unwrap_or_else(own)
    }

    /// Whether this job made an object; or Cozystack did for it, before the hand-over.
    pub(crate) fn is_parent_of(&self, child: &Object) -> bool {
        let (own, child) = (&self.object.metadata, &child.metadata);
        child.labels.get(JOB_UID).map_or_else(
            || {
                child.labels.get(OWNER_NAME) == Some(&own.name)
                    && child.creation_timestamp >= own.creation_timestamp
            },
            |uid| *uid == *own.uid,
        )
    }

    fn spec<T: serde::de::DeserializeOwned>(&self) -> Flow<T> {
        self.object.decode("spec").map_err(|error| Reason::InvalidSpec.fail(error.to_string()))
    }

    /// The driver that has been set to work. From then on, class and strategy are not read again.
    fn driver(&self) -> Option<&'static dyn Driver> {
        drivers::named(&self.before.conditions.holding(STARTED)?.reason)
    }

    /// A restore's work gets the whole time again: cut short, it would leave the target half gone.
    fn is_late(&self, pass: &Pass<'_>) -> bool {
        let status = self.status.borrow();
        let work = status.conditions.holding(STARTED).filter(|_| self.mode == Mode::Restore);
        pass.since(work.map_or(self.started, |it| it.last_transition_time)) >= self.timeout.get()
    }

    /// A job whose time is up must not begin what it would not see through.
    fn require_time(&self, pass: &Pass<'_>) -> Flow<()> {
        if self.is_late(pass) && self.adopted.get().is_none() {
            Err(Reason::InProgress.wait("nothing was started"))
        } else {
            Ok(())
        }
    }

    fn mark(&self, pass: &Pass<'_>, condition: &str, reason: &str, message: &str) {
        self.status.borrow_mut().conditions.set_as(
            condition,
            Some(true),
            reason,
            message,
            pass.now,
        );
    }

    fn conclude(&self, pass: &Pass<'_>, result: Flow<End>) -> Flow<()> {
        let waited = pass.since(self.started);
        let limit = SignedDuration::try_from(self.timeout.get()).unwrap_or_default();
        let (holds, why) = match result {
            Ok(End::NotOurs) => return Ok(()),
            Ok(End::Succeeded(message)) => (
                Some(true),
                [Reason::BackupCompleted, Reason::RestoreCompleted][self.mode as usize]
                    .because(message),
            ),
            Err(Halt::Fail(why)) => (Some(false), why),
            Err(Halt::Wait(why)) if self.is_late(pass) => {
                pass.attempt(self.stop.take());
                (
                    Some(false),
                    Reason::DeadlineExceeded
                        .because(format!("timed out after {limit:#}: {}", why.message)),
                )
            }
            Err(Halt::Wait(why) | Halt::Busy(why)) => {
                self.mark(pass, LIMITED, "Timeout", &format!("{limit:#}"));
                // Quick at first, when somebody is watching, and then sparing.
                pass.again((waited / 8).clamp(Duration::from_millis(400), Duration::from_secs(10)));
                (None, why)
            }
            Err(ask @ Halt::Ask(_)) => return Err(ask),
        };
        if holds.is_some() {
            if self.mode == Mode::Restore {
                release::resume_for(pass, self)?;
            }
            pass.report(self.mode.kind(), &self.object, &why);
        }
        self.write_status(pass, holds, &why);
        Ok(())
    }

    fn write_status(&self, pass: &Pass<'_>, has_succeeded: Option<bool>, why: &Why) {
        let mut status = self.status.take();
        let phase = match has_succeeded {
            Some(true) => "Succeeded",
            Some(false) => "Failed",
            None if status.conditions.holding(STARTED).is_some() => "Running",
            None => "Pending",
        };
        (status.phase, status.message) = (Some(phase.to_owned()), Some(why.message.clone()));
        (status.started_at, status.completed_at) =
            (Some(self.started), has_succeeded.map(|_| pass.now));
        if has_succeeded == Some(false) {
            let reason = [Reason::BackupFailed, Reason::RestoreFailed][self.mode as usize];
            status.conditions.set("Ready", Some(false), &reason.because(&why.message), pass.now);
            status.conditions.set(FAILED, Some(true), why, pass.now);
        } else {
            status.conditions.set("Ready", Some(has_succeeded.is_some()), why, pass.now);
        }
        if status != self.before {
            let mut body = json!(status);
            if has_succeeded == Some(true) && self.mode == Mode::Backup {
                body["backupRef"] = json!({"name": self.key.name});
            }
            pass.write(set_status(
                self.mode.kind(),
                &self.object,
                &body,
                &format!("{phase}: {}", why.message),
            ));
        }
    }
}
