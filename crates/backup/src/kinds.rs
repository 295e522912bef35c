//! The kinds that are read or written here, apart from the drivers' own.

use std::sync::LazyLock;

use kube::core::{ApiResource, GroupVersionKind};

use crate::api::{GROUP, STRATEGY_GROUP};

pub(crate) type Kind = LazyLock<ApiResource>;

pub(crate) static CLASSES: Kind = Kind::new(|| own("BackupClass", "backupclasses"));
pub(crate) static PLANS: Kind = Kind::new(|| own("Plan", "plans"));
pub(crate) static BACKUP_JOBS: Kind = Kind::new(|| own("BackupJob", "backupjobs"));
pub(crate) static BACKUPS: Kind = Kind::new(|| own("Backup", "backups"));
pub(crate) static RESTORE_JOBS: Kind = Kind::new(|| own("RestoreJob", "restorejobs"));

pub(crate) static SECRETS: Kind = Kind::new(|| kind("v1", "Secret", "secrets"));
pub(crate) static PODS: Kind = Kind::new(|| kind("v1", "Pod", "pods"));
pub(crate) static VOLUME_CLAIMS: Kind =
    Kind::new(|| kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims"));
pub(crate) static LEASES: Kind = Kind::new(|| kind("coordination.k8s.io/v1", "Lease", "leases"));
pub(crate) static SHARED_SERVICES: Kind =
    Kind::new(|| kind("tenantry.io/v1alpha1", "SharedService", "sharedservices"));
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
