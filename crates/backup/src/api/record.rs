//! A Backup, stored or about to be. It lies in a tenant's namespace, so nothing in it is trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_controller::{DecodeError, Object};

use super::condition::Condition;
use super::core::{BackupSpec, BackupStatus};
use super::fields::without_nulls;
use super::keys::{ObjectKey, Prefix};
use super::reason::{Reason, Result};

pub(crate) const READY: &str = "Ready";
pub(crate) const VERIFIED: &str = "Verified";
pub(crate) const CLASS_KEY: &str = "tenantry.io/backup-class";
/// The key that a pod was given. It is dropped once the Backup names the object.
pub(crate) const OFFERED: &str = "tenantry.io/offered-key";

/// The database's image when the Backup was taken, in which a drill restores it.
pub(crate) const IMAGE: &str = "tenantry.io/image";
pub(crate) const RESTORABLE: &str = "Restorable";
/// How long the drill took that [`RESTORABLE`] is about.
pub(crate) const DRILL_SECONDS: &str = "tenantry.io/drill-seconds";
pub(crate) const SUSPECT: &str = "Suspect";

/// With this annotation a Backup does not expire: until the time that it holds, or else for ever.
pub(crate) const HOLD: &str = "tenantry.io/hold";
/// With this annotation, a suspect Backup counts as good.
pub(crate) const ACCEPTED: &str = "tenantry.io/accepted";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub created: Option<Timestamp>,
    /// [`HOLD`] and [`ACCEPTED`], if it has them.
    pub annotations: BTreeMap<String, String>,
    pub spec: BackupSpec,
    pub status: BackupStatus,
}

impl Record {
    pub(crate) fn of(backup: &Object) -> Result<Self, DecodeError> {
        Ok(Self {
            namespace: backup.metadata.namespace.clone(),
            name: backup.metadata.name.clone(),
            created: backup.metadata.creation_timestamp,
            annotations: ([HOLD, ACCEPTED].into_iter())
                .filter_map(|name| {
                    Some((name.to_owned(), backup.metadata.annotation(name)?.to_owned()))
                })
                .collect(),
            spec: backup.decode("spec")?,
            status: backup.decode("status")?,
        })
    }

    /// Its `spec` and `status`.
    pub(crate) fn body(&self) -> Value {
        without_nulls(&json!({"spec": self.spec, "status": self.status}))
    }

    pub(crate) fn prefix(&self) -> Result<Prefix> {
        Prefix::of(&self.namespace, &self.spec.application_ref.name)
    }

    /// An entry of `spec.driverMetadata` that is not empty.
    pub(crate) fn metadata(&self, key: &str) -> Option<&str> {
        self.spec.driver_metadata.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn set_metadata(&mut self, key: &str, value: impl Into<String>) {
        self.spec.driver_metadata.insert(key.to_owned(), value.into());
    }

    pub(crate) fn class(&self) -> Option<&str> {
        self.metadata(CLASS_KEY)
    }

    pub(crate) fn offered_key(&self) -> Result<Option<ObjectKey>> {
        self.metadata(OFFERED).map(|key| self.prefix()?.key(key)).transpose()
    }

    pub(crate) fn uri(&self) -> Option<&str> {
        self.status.artifact.as_ref().map(|artifact| artifact.uri.as_str())
    }

    /// What the driver saved of the application.
    pub(crate) fn saved(&self) -> &Value {
        self.status.underlying_resources.as_ref().unwrap_or(&Value::Null)
    }

    pub(crate) fn verification(&self) -> Option<&Condition> {
        self.status.conditions.get(VERIFIED)
    }

    /// `None` if it is not known whether its data is in the bucket.
    pub(crate) fn is_verified(&self) -> Option<bool> {
        self.verification()?.holds()
    }

    /// Some of its data has not arrived, and may yet.
    pub(crate) fn awaits_data(&self) -> bool {
        self.verification().is_some_and(|found| {
            found.holds().is_none() && found.known_reason() == Some(Reason::ObjectMissing)
        })
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.status.phase.as_deref() == Some(READY)
    }

    /// `None` if no drill has told.
    pub(crate) fn is_restorable(&self) -> Option<bool> {
        self.status.conditions.get(RESTORABLE)?.holds()
    }

    /// The condition that says why it is suspect, unless someone has accepted it.
    pub(crate) fn suspicion(&self) -> Option<&Condition> {
        let conditions = &self.status.conditions;
        let failed_drill = conditions.get(RESTORABLE).filter(|drill| drill.holds() == Some(false));
        conditions.if_true(SUSPECT).or(failed_drill).filter(|_| !self.is_accepted())
    }

    pub(crate) fn is_accepted(&self) -> bool {
        self.annotations.get(ACCEPTED).is_some_and(|value| value != "false")
    }

    pub(crate) fn is_held(&self, now: Timestamp) -> bool {
        let hold = self.annotations.get(HOLD).filter(|value| *value != "false");
        hold.is_some_and(|until| until.parse().ok().is_none_or(|until: Timestamp| now < until))
    }

    /// Ready, and neither damaged nor suspect.
    pub(crate) fn is_good(&self) -> bool {
        self.is_ready() && self.is_verified() != Some(false) && self.suspicion().is_none()
    }

    /// Whether retention may keep it for longer than a tool's own pruning would.
    pub(crate) fn outlives_max_age(&self, now: Timestamp) -> bool {
        self.is_held(now) || self.suspicion().is_some() || self.is_restorable() == Some(true)
    }

    pub(crate) fn size(&self) -> Option<u64> {
        self.status.artifact.as_ref()?.size_bytes.filter(|&size| size > 0)
    }

    pub(crate) fn plan(&self) -> Option<&str> {
        self.spec.plan_ref.as_ref().map(|plan| plan.name.as_str()).filter(|name| !name.is_empty())
    }

    /// Greater for a newer Backup.
    pub(crate) fn recency(&self) -> (Timestamp, Option<Timestamp>) {
        (self.spec.taken_at, self.created)
    }
}
