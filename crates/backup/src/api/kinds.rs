//! The kinds that are read or written here, apart from the drivers' own.

use kube::core::{ApiResource, GroupVersionKind};
pub(crate) use tenantry_controller::kinds::{Kind, LEASES, PODS, SECRETS, VOLUME_CLAIMS};
pub(crate) use tenantry_paths::SHARED_SERVICES;

pub(crate) const GROUP: &str = "backups.cozystack.io";
pub(crate) const STRATEGY_GROUP: &str = "strategy.backups.cozystack.io";
pub(crate) const APPLICATION_GROUP: &str = "apps.cozystack.io";

pub(crate) static CLASSES: Kind = Kind::new(|| own("BackupClass", "backupclasses"));
pub(crate) static PLANS: Kind = Kind::new(|| own("Plan", "plans"));
pub(crate) static BACKUP_JOBS: Kind = Kind::new(|| own("BackupJob", "backupjobs"));
pub(crate) static BACKUPS: Kind = Kind::new(|| own("Backup", "backups"));
pub(crate) static RESTORE_JOBS: Kind = Kind::new(|| own("RestoreJob", "restorejobs"));

pub(crate) static POLICIES: Kind =
    Kind::new(|| kind("tenantry.io/v1alpha1", "BackupPolicy", "backuppolicies"));

pub(crate) static BATCH_JOBS: Kind = Kind::new(|| kind("batch/v1", "Job", "jobs"));
pub(crate) static HELM_RELEASES: Kind =
    Kind::new(|| kind("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases"));

pub(crate) fn kind(api_version: &str, kind: &str, plural: &str) -> ApiResource {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

pub(crate) fn strategy(name: &str, plural: &str) -> ApiResource {
    kind(&format!("{STRATEGY_GROUP}/v1alpha1"), name, plural)
}

fn own(name: &str, plural: &str) -> ApiResource {
    kind(&format!("{GROUP}/v1alpha1"), name, plural)
}
