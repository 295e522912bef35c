//! How far a job has got, and what the operator must still know about it after a restart.
//!
//! It is stored in the job's status, which a tenant cannot write, and which changes together with
//! `status.phase`. An annotation would be neither. Cozystack's status has no field for it, so it
//! takes the condition `State`: the reason is the [`Step`], and the message is the other fields as
//! versioned JSON. The conditions that 0.1 kept its state in are still set, for people to read.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tenantry_controller::{Object, duration};

use super::condition::Conditions;
use super::core::{JobStatus, Reference};
use super::job::DEFAULT_TIMEOUT;

const STATE: &str = "State";
const VERSION: u32 = 1;

pub(crate) const STARTED: &str = "Started";
pub(crate) const TIME_LIMITED: &str = "TimeLimited";
pub(crate) const TARGET_CLAIMED: &str = "TargetClaimed";
pub(crate) const TARGET_PURGED: &str = "TargetPurged";
pub(crate) const APPLICATION_UPDATED: &str = "ApplicationUpdated";

/// ```text
/// Preparing ─┬─▶ Working                                   a child does the work
///            └─▶ Purging ──▶ Recreating ──▶ Recovering     a restore that rebuilds a cluster
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub(crate) enum Step {
    /// Checks and waits. The application's data has not been touched.
    #[default]
    Preparing,
    /// The child exists.
    Working,
    /// The old cluster or virtual machine is being stopped, and its volumes deleted.
    Purging,
    /// They are gone. The new cluster is created, and the application is updated to match it.
    Recreating,
    /// The new cluster loads the backup.
    Recovering,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JobState {
    version: u32,
    #[serde(skip)]
    pub step: Step,
    /// For a reconcile that can read neither the class nor the child.
    pub timeout: Duration,
    /// Set on leaving [`Step::Preparing`]. From then on, class and strategy are not read again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<Work>,
    /// The application that a restore overwrites, as [`Reference::qualified`] gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Since when it waits for its turn. `status.startedAt` moves by that time once it has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_since: Option<Timestamp>,
    /// The uid and generation of the Backup whose data a restore has verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified: Option<(String, Option<i64>)>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Work {
    /// The kind of strategy, which selects the driver.
    pub strategy: String,
    pub started_at: Timestamp,
}

impl JobState {
    pub(crate) fn of(job: &Object) -> Self {
        let conditions = job.decode::<JobStatus>("status").unwrap_or_default().conditions;
        Self::load(&conditions).unwrap_or_else(|| Self::migrate(&conditions))
    }

    pub(crate) fn store(&self, conditions: &mut Conditions, now: Timestamp) {
        let fields = serde_json::json!(self).to_string();
        conditions.set_as(STATE, Some(true), self.step.into(), &fields, now);
    }

    pub(crate) fn is_restoring(&self, application: &Reference) -> bool {
        self.target == Some(application.qualified())
    }

    fn load(conditions: &Conditions) -> Option<Self> {
        let stored = conditions.get(STATE)?;
        let state: Self = serde_json::from_str(&stored.message).ok()?;
        (state.version == VERSION).then_some(Self { step: stored.reason.parse().ok()?, ..state })
    }

    /// For a job that is new, or that tenantry 0.1 started.
    fn migrate(conditions: &Conditions) -> Self {
        let has = |name| conditions.if_true(name).is_some();
        let step = if has(APPLICATION_UPDATED) {
            Step::Recovering
        } else if has(TARGET_PURGED) {
            Step::Recreating
        } else if has("ClusterSpecCaptured") || has("EtcdClusterSpecCaptured") {
            Step::Purging
        } else if has(STARTED) {
            Step::Working
        } else {
            Step::Preparing
        };
        let timeout = conditions.get(TIME_LIMITED).map(|limit| duration::parse(&limit.message));
        Self {
            version: VERSION,
            step,
            timeout: timeout.and_then(Result::ok).unwrap_or(DEFAULT_TIMEOUT),
            work: conditions.if_true(STARTED).map(|started| Work {
                strategy: started.reason.clone(),
                started_at: started.last_transition_time,
            }),
            target: conditions.if_true(TARGET_CLAIMED).map(|claim| claim.message.clone()),
            queued_since: None,
            verified: None,
        }
    }
}
