//! The `backups.cozystack.io` kinds.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::condition::Conditions;
use super::kinds::APPLICATION_GROUP;

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Reference {
    /// For an application, the default is apps.cozystack.io, and core is the core group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_group: Option<String>,
    pub kind: String,
    pub name: String,
}

impl Reference {
    /// An application's group.
    pub(crate) fn group(&self) -> &str {
        application_group(self.api_group.as_deref())
    }

    /// With the default group filled in, so that references to one application compare equal.
    pub(crate) fn with_group(&self) -> Self {
        Self { api_group: Some(self.group().to_owned()), ..self.clone() }
    }

    /// As `Kind.group/name`.
    pub(crate) fn qualified(&self) -> String {
        format!("{}.{}/{}", self.kind, self.group(), self.name)
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (self.group(), &self.kind, &self.name) == (other.group(), &other.kind, &other.name)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

fn application_group(written: Option<&str>) -> &str {
    written.filter(|group| !group.is_empty()).unwrap_or(APPLICATION_GROUP)
}

/// An object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct Named {
    #[serde(default)]
    pub name: String,
}

/// A strategy for each kind of application.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "backups.cozystack.io", version = "v1alpha1", kind = "BackupClass")]
#[kube(doc = "What tenants name to get a backup.", status = "PlanStatus")]
pub(crate) struct BackupClassSpec {
    /// The first entry for an application's group and kind is used.
    pub strategies: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub application: ApplicationKind,
    /// A strategy, which has no namespace.
    pub strategy_ref: Reference,
    /// The template's .Parameters. Those under tenantry.io/ set deadlines and retention.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApplicationKind {
    /// The default is apps.cozystack.io.
    pub api_group: Option<String>,
    pub kind: String,
}

impl ApplicationKind {
    pub(crate) fn group(&self) -> &str {
        application_group(self.api_group.as_deref())
    }
}

/// What to back up, and when.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "backups.cozystack.io", version = "v1alpha1", kind = "Plan", namespaced)]
#[kube(doc = "Makes BackupJobs on a schedule.", status = "PlanStatus")]
#[kube(selectable = ".spec.applicationRef.apiGroup", selectable = ".spec.applicationRef.kind")]
#[kube(selectable = ".spec.applicationRef.name")]
#[serde(rename_all = "camelCase")]
pub(crate) struct PlanSpec {
    /// An application in the same namespace.
    pub application_ref: Reference,
    pub backup_class_name: String,
    pub schedule: Timetable,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub(crate) struct Timetable {
    /// Only cron, which is the default.
    pub r#type: Option<String>,
    /// Five fields, or @daily and the like. In UTC, unless it starts with CRON_TZ=ZONE.
    pub cron: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub(crate) struct PlanStatus {
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

/// What to back up.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "backups.cozystack.io", version = "v1alpha1", kind = "BackupJob", namespaced)]
#[kube(doc = "One attempt at a backup. Success leaves a Backup of the same name.")]
#[kube(status = "BackupJobStatus")]
#[kube(selectable = ".spec.applicationRef.apiGroup", selectable = ".spec.applicationRef.kind")]
#[kube(selectable = ".spec.applicationRef.name")]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackupJobSpec {
    /// An application in the same namespace.
    pub application_ref: Reference,
    #[schemars(length(min = 1))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "backupClassName is immutable"}
    ]))]
    pub backup_class_name: String,
    /// The Plan that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_ref: Option<Named>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackupJobStatus {
    #[serde(flatten)]
    job: JobStatus,
    backup_ref: Option<Named>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct JobStatus {
    /// Pending, Running, Succeeded or Failed. The last two are final.
    #[schemars(with = "Option<String>")]
    pub phase: Option<Phase>,
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub completed_at: Option<Timestamp>,
    /// What it waits for, or how it ended.
    pub message: Option<String>,
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
pub(crate) enum Phase {
    Running,
    Succeeded,
    Failed,
    /// Also any phase that only another controller knows.
    #[serde(other)]
    Pending,
}

/// What was backed up, how and when.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(group = "backups.cozystack.io", version = "v1alpha1", kind = "Backup", namespaced)]
#[kube(doc = "A backup that was taken. It outlives its job and its Plan.")]
#[kube(status = "BackupStatus")]
#[kube(selectable = ".spec.applicationRef.apiGroup", selectable = ".spec.applicationRef.kind")]
#[kube(selectable = ".spec.applicationRef.name")]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackupSpec {
    /// An application in the same namespace.
    pub application_ref: Reference,
    /// A strategy, which has no namespace.
    pub strategy_ref: Reference,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub taken_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_ref: Option<Named>,
    /// What the driver needs for a restore.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub driver_metadata: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackupStatus {
    /// Pending, Ready or Failed.
    pub phase: Option<String>,
    pub artifact: Option<Artifact>,
    /// What the driver saved of the application.
    #[schemars(with = "Option<Anything>")]
    pub underlying_resources: Option<Value>,
    /// Verified says what was found in the bucket, Restorable what a drill found, and Suspect whether it counts.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Artifact {
    pub uri: String,
    #[schemars(with = "Option<i64>")]
    pub size_bytes: Option<u64>,
    /// ALGORITHM:HEX.
    pub checksum: Option<String>,
}

/// Which Backup to restore, and onto what.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "backups.cozystack.io", version = "v1alpha1", kind = "RestoreJob", namespaced)]
#[kube(doc = "One attempt at a restore. It replaces the target's data.", status = "JobStatus")]
#[serde(rename_all = "camelCase")]
pub(crate) struct RestoreJobSpec {
    pub backup_ref: Named,
    /// The default, field by field, is the application that was backed up.
    pub target_application_ref: Option<Reference>,
    /// Such as restoreTimeoutSeconds, skipVerification and recoveryTime.
    #[schemars(with = "Option<Anything>")]
    pub options: Option<Value>,
}

/// An object whose fields the API server keeps unchecked.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Anything(pub Map<String, Value>);

impl JsonSchema for Anything {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Anything".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
