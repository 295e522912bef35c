//! What BackupJobs and RestoreJobs share: their labels, their children's names, and their options.

use std::time::Duration;

use jiff::Timestamp;
use kube::core::ApiResource;
use serde::Deserialize;
use serde_json::{Value, json};
use tenantry_controller::{Metadata, Object, names};

use super::core::{Phase, RestoreJobSpec};
use super::fields::{Fields, owner, without_nulls};
use super::kinds::{BACKUP_JOBS, RESTORE_JOBS};
use super::reason::{Reason, Result};

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_mins(30);
pub(crate) const OWNER_NAME: &str = "backups.cozystack.io/owned-by.BackupJobName";
pub(crate) const OWNER_NAMESPACE: &str = "backups.cozystack.io/owned-by.BackupJobNamespace";
/// A job's name may be used again, and children outlive their jobs.
pub(crate) const JOB_UID: &str = "tenantry.io/job-uid";
/// On a BackupJob: the application is as it should be, although its last restore did not succeed.
pub(crate) const ACCEPT_STATE: &str = "tenantry.io/accept-current-state";
/// `Ready` has Cozystack's reasons, so the cause of a failure is in this condition.
pub(crate) const FAILED: &str = "Failed";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Mode {
    Backup,
    Restore,
}

impl Mode {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn kind(self) -> &'static ApiResource {
        match self {
            Self::Backup => &BACKUP_JOBS,
            Self::Restore => &RESTORE_JOBS,
        }
    }
}

/// `None` until a controller has seen the job.
pub(crate) fn phase(job: &Object) -> Option<Phase> {
    Phase::deserialize(job.at("/status/phase")).ok()
}

pub(crate) fn is_final(job: &Object) -> bool {
    matches!(phase(job), Some(Phase::Succeeded | Phase::Failed))
}

/// The same on every reconcile, and different for another job of this name. It leaves room for
/// what the database operators append.
pub(crate) fn child_name(job: &str, uid: &str) -> String {
    format!("{}-{}", names::fit(&job.replace('.', "-"), 36), &names::hash(uid)[..8])
}

/// Cozystack's name for a batch Job, wherever that fits into a label.
pub(crate) fn batch_name(job: &str, mode: Mode) -> String {
    names::fit(&format!("{job}-{}", mode.name()), 63)
}

/// A label selector for the children of every job of this name.
pub(crate) fn children_of(job: &str) -> String {
    format!("{OWNER_NAME}={}", names::label_value(job))
}

/// A job, as the parent of its children.
#[derive(Clone, Copy)]
pub(crate) struct Parent<'a> {
    pub mode: Mode,
    pub metadata: &'a Metadata,
}

impl Parent<'_> {
    pub(crate) fn labels(self) -> Value {
        json!({
            OWNER_NAME: names::label_value(&self.metadata.name),
            OWNER_NAMESPACE: self.metadata.namespace,
            JOB_UID: self.metadata.uid,
        })
    }

    pub(crate) fn owner_references(self) -> Value {
        owner(self.mode.kind(), self.metadata)
    }

    /// Whether this job made an object, or Cozystack made it for this job before the hand-over.
    pub(crate) fn has_made(self, child: &Object) -> bool {
        let (own, child) = (self.metadata, &child.metadata);
        match child.labels.get(JOB_UID) {
            Some(uid) => *uid == *own.uid,
            None => {
                child.labels.get(OWNER_NAME) == Some(&own.name)
                    && child.creation_timestamp >= own.creation_timestamp
            }
        }
    }
}

/// A RestoreJob's `spec.options`. A misspelt one is refused: it might be the recovery time.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(crate) struct RestoreOptions {
    restore_timeout_seconds: Option<u32>,
    wal_archive_timeout_seconds: Option<u32>,
    pub recovery_time: Option<Timestamp>,
    /// `recoveryTime` is `latest`.
    #[serde(skip)]
    pub recovers_to_latest: bool,
    pub skip_verification: bool,
    /// A rebuild then keeps no way back to the data that it replaces.
    discard_current_data: bool,
    // Velero's, under Cozystack's names. The last three are true by default.
    pub target_namespace: Option<String>,
    #[serde(rename = "keepOriginalPVC")]
    keep_original_pvc: Option<bool>,
    pub keep_original_ip_and_mac: Option<bool>,
    pub fail_if_target_exists: Option<bool>,
}

impl RestoreOptions {
    pub(crate) fn of(spec: &RestoreJobSpec) -> Result<Self> {
        let mut given = without_nulls(spec.options.as_ref().unwrap_or(&json!({})));
        let recovers_to_latest = given["recoveryTime"] == "latest";
        if given["recoveryTime"] == "" || recovers_to_latest {
            given["recoveryTime"] = Value::Null;
        }
        let options: Self = serde_path_to_error::deserialize(given).map_err(|error| {
            Reason::InvalidSpec.fail(format!("spec.options.{}: {}", error.path(), error.inner()))
        })?;
        Ok(Self { recovers_to_latest, ..options })
    }

    pub(crate) fn keeps_way_back(&self) -> bool {
        !self.discard_current_data && self.keep_original_pvc != Some(false)
    }

    /// The namespace that it restores into, unless that is the job's own.
    pub(crate) fn other_namespace(&self, own: &str) -> Option<&str> {
        self.target_namespace.as_deref().filter(|target| !target.is_empty() && *target != own)
    }

    pub(crate) fn timeout(&self) -> Duration {
        seconds(self.restore_timeout_seconds).unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(crate) fn wal_archive_timeout(&self) -> Duration {
        seconds(self.wal_archive_timeout_seconds).unwrap_or(Duration::from_mins(3))
    }
}

fn seconds(given: Option<u32>) -> Option<Duration> {
    given.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into()))
}
