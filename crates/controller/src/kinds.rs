//! The kinds that several parts use, and the label on what tenantry makes.

use std::sync::LazyLock;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use kube::core::ApiResource;

pub type Kind = LazyLock<ApiResource>;

pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "tenantry");

/// On the namespace of a restore drill, whose Backup it is. That namespace is no tenant.
pub const DRILL_OF: &str = "tenantry.io/drill-of";
/// How the name of such a namespace begins.
pub const DRILL_PREFIX: &str = "tenantry-drill-";

/// On a probe's pod, its Job's name.
pub const PROBE_OF: &str = "tenantry.io/probe";
/// From a probe's creation, pulling the image included.
pub const PROBE_DEADLINE: Duration = Duration::from_mins(1);

pub static CONFIG_MAPS: Kind = Kind::new(|| ApiResource::erase::<core::ConfigMap>(&()));
pub static EVENTS: Kind = Kind::new(|| ApiResource::erase::<core::Event>(&()));
pub static LEASES: Kind = Kind::new(|| ApiResource::erase::<Lease>(&()));
pub static NAMESPACES: Kind = Kind::new(|| ApiResource::erase::<core::Namespace>(&()));
pub static PODS: Kind = Kind::new(|| ApiResource::erase::<core::Pod>(&()));
pub static SECRETS: Kind = Kind::new(|| ApiResource::erase::<core::Secret>(&()));
pub static SERVICES: Kind = Kind::new(|| ApiResource::erase::<core::Service>(&()));
pub static VOLUME_CLAIMS: Kind =
    Kind::new(|| ApiResource::erase::<core::PersistentVolumeClaim>(&()));
