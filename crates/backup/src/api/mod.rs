//! Cozystack's backup kinds, in its shapes.

mod condition;
mod core;
mod strategies;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub(crate) use self::condition::{Condition, Conditions};
pub use self::core::Reference;
pub(crate) use self::core::{
    Artifact, BackupClassSpec, BackupJobSpec, BackupSpec, BackupStatus, Entry, JobStatus, PlanSpec,
    PlanStatus, RestoreJobSpec,
};

pub(crate) const GROUP: &str = "backups.cozystack.io";
pub(crate) const STRATEGY_GROUP: &str = "strategy.backups.cozystack.io";
pub(crate) const APPLICATION_GROUP: &str = "apps.cozystack.io";

pub fn crds() -> Vec<CustomResourceDefinition> {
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
    crds.extend(strategies::crds());
    let versions = crds.iter_mut().flat_map(|crd| &mut crd.spec.versions);
    for schema in versions.filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut()) {
        // Cozystack's CRDs take an object without a spec, so stored ones may lack it.
        schema.required = None;
    }
    crds
}
