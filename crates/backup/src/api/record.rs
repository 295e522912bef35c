//! A Backup, stored or about to be. It lies in a tenant's namespace, so nothing in it is trusted.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tenantry_controller::{DecodeError, Object};

use super::condition::Condition;
use super::core::{BackupSpec, BackupStatus};
use super::fields::without_nulls;
use super::keys::{ObjectKey, Prefix};
use super::reason::Result;

pub(crate) const READY: &str = "Ready";
pub(crate) const VERIFIED: &str = "Verified";
pub(crate) const CLASS_KEY: &str = "tenantry.io/backup-class";
/// The key that a pod was given. It is dropped once the Backup names the object.
pub(crate) const OFFERED: &str = "tenantry.io/offered-key";

/// A new value of this annotation asks the operator to read the whole object.
pub(crate) const VERIFY_REQUEST: &str = "tenantry.io/verify";
/// The last request that was answered, then the answer's status, reason and message, with spaces.
pub(crate) const VERIFY_ANSWER: &str = "tenantry.io/verified";

/// The request to verify a Backup that has no answer yet.
pub(crate) fn open_request(backup: &Object) -> Option<&str> {
    let token = |annotation| backup.metadata.annotation(annotation)?.split(' ').next();
    token(VERIFY_REQUEST).filter(|&request| Some(request) != token(VERIFY_ANSWER))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub created: Option<Timestamp>,
    pub spec: BackupSpec,
    pub status: BackupStatus,
}

impl Record {
    pub(crate) fn of(backup: &Object) -> Result<Self, DecodeError> {
        Ok(Self {
            namespace: backup.metadata.namespace.clone(),
            name: backup.metadata.name.clone(),
            created: backup.metadata.creation_timestamp,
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

    pub(crate) fn is_ready(&self) -> bool {
        self.status.phase.as_deref() == Some(READY)
    }

    /// Ready, and not known to be damaged.
    pub(crate) fn is_good(&self) -> bool {
        self.is_ready() && self.is_verified() != Some(false)
    }

    /// Greater for a newer Backup.
    pub(crate) fn recency(&self) -> (Timestamp, Option<Timestamp>) {
        (self.spec.taken_at, self.created)
    }
}
