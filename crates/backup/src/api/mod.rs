//! Cozystack's backup kinds, what tenantry stores in them, and reads from the API server.

pub(crate) mod class;
pub(crate) mod fields;
pub(crate) mod job;
pub(crate) mod job_state;
pub(crate) mod keys;
pub(crate) mod kinds;
pub(crate) mod passwords;
pub(crate) mod plan;
pub(crate) mod policy;
pub(crate) mod reader;
pub(crate) mod record;
pub(crate) mod request;
pub(crate) mod saved_cluster;
pub(crate) mod schedule;
pub(crate) mod strategies;
pub(crate) mod template;
pub(crate) mod writes;

mod columns;
mod condition;
mod core;
mod reason;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub(crate) use self::condition::{Condition, Conditions};
pub use self::core::Reference;
pub(crate) use self::core::{
    Artifact, BackupJobSpec, BackupSpec, BackupStatus, Entry, JobStatus, Phase, PlanSpec,
    PlanStatus, RestoreJobSpec,
};
pub(crate) use self::reader::Reader;
pub(crate) use self::reason::{Cause, Reason, Result, Stop, WriteError, redact};
pub(crate) use self::record::Record;

pub(crate) fn crds(
    served_strategies: impl Iterator<Item = CustomResourceDefinition>,
) -> Vec<CustomResourceDefinition> {
    let mut backup = core::Backup::crd();
    // Its status is written with the object.
    backup.spec.versions.iter_mut().for_each(|version| version.subresources = None);
    let mut crds = vec![
        core::BackupClass::crd(),
        core::Plan::crd(),
        core::BackupJob::crd(),
        backup,
        core::RestoreJob::crd(),
    ];
    crds.extend(served_strategies);
    crds.iter_mut().for_each(columns::add);
    let versions = crds.iter_mut().flat_map(|crd| &mut crd.spec.versions);
    let schemas = versions.filter_map(|version| version.schema.as_mut());
    for schema in schemas.filter_map(|schema| schema.open_api_v3_schema.as_mut()) {
        // Cozystack's CRDs take an object without a spec, so stored ones may lack it.
        schema.required = None;
    }
    crds.push(policy::BackupPolicy::crd());
    crds
}
