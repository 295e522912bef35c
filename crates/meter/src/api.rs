//! The `cozystack.io` kinds, in Cozystack's shapes, and the other kinds that the meter reads.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{ApiResource, GroupVersionKind};
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenantry_controller::Quantity;
use tenantry_controller::kinds::Kind;
pub(crate) use tenantry_controller::kinds::{NAMESPACES, PODS, SERVICES, VOLUME_CLAIMS};

pub(crate) static MONITORS: Kind = Kind::new(|| ApiResource::erase::<WorkloadMonitor>(&()));
pub static WORKLOADS: Kind = Kind::new(|| ApiResource::erase::<Workload>(&()));
pub(crate) static BUCKET_CLAIMS: Kind = Kind::new(|| {
    ApiResource::from_gvk(&GroupVersionKind::gvk("objectstorage.k8s.io", "v1alpha1", "BucketClaim"))
});
pub(crate) static ADDRESS_POOLS: Kind = Kind::new(|| {
    ApiResource::from_gvk(&GroupVersionKind::gvk("metallb.io", "v1beta1", "IPAddressPool"))
});
pub(crate) static DEVICE_CLAIMS: Kind = Kind::new(|| {
    ApiResource::from_gvk(&GroupVersionKind::gvk("resource.k8s.io", "v1", "ResourceClaim"))
});

/// Labels under this prefix say how a Workload is billed, so only a monitor may set them.
pub(crate) const RESERVED_LABELS: &str = "workloads.cozystack.io/";
pub(crate) const MONITOR_LABEL: &str = "workloads.cozystack.io/monitor";
/// Annotations under this prefix are the meter's; it leaves all others alone.
pub(crate) const OWN_ANNOTATIONS: &str = "tenantry.io/";

/// Which objects are metered, and as what.
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "cozystack.io",
    version = "v1alpha1",
    kind = "WorkloadMonitor",
    doc = "Selects pods, volume claims, LoadBalancer Services and bucket claims in its namespace. Each gets a Workload.",
    namespaced,
    status = "MonitorStatus",
    printcolumn = r#"{"name": "Kind", "type": "string", "jsonPath": ".spec.kind"}"#,
    printcolumn = r#"{"name": "Type", "type": "string", "jsonPath": ".spec.type"}"#,
    printcolumn = r#"{"name": "Version", "type": "string", "jsonPath": ".spec.version"}"#,
    printcolumn = r#"{"name": "Replicas", "type": "integer", "jsonPath": ".spec.replicas"}"#,
    printcolumn = r#"{"name": "MinReplicas", "type": "integer", "jsonPath": ".spec.minReplicas"}"#,
    printcolumn = r#"{"name": "Available", "type": "integer", "jsonPath": ".status.availableReplicas"}"#,
    printcolumn = r#"{"name": "Observed", "type": "integer", "jsonPath": ".status.observedReplicas"}"#,
    printcolumn = r#"{"name": "Operational", "type": "boolean", "jsonPath": ".status.operational"}"#
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MonitorSpec {
    /// The labels that an object must have. An empty selector takes whatever no other monitor does.
    pub selector: BTreeMap<String, String>,
    /// The application, such as postgres. Copied to each Workload.
    pub kind: Option<String>,
    /// The role within the application, such as replica. Copied to each Workload.
    pub r#type: Option<String>,
    /// The application's version, for display.
    pub version: Option<String>,
    /// How many pods are wanted, for display.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// With fewer ready pods than this, the monitor is not operational.
    #[schemars(range(min = 0))]
    pub min_replicas: Option<i32>,
}

/// The selected pods' health.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MonitorStatus {
    /// How many pods the selector matches.
    pub observed_replicas: Option<i32>,
    /// How many of them are ready.
    pub available_replicas: Option<i32>,
    /// False only while fewer pods are ready than spec.minReplicas.
    pub operational: Option<bool>,
}

/// A Workload has no spec, but the derive wants one; [`crds`] takes it out again.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "cozystack.io",
    version = "v1alpha1",
    kind = "Workload",
    doc = "What one pod, volume claim, LoadBalancer Service or bucket claim holds now. Written by the meter.",
    namespaced,
    status = "WorkloadStatus",
    printcolumn = r#"{"name": "Kind", "type": "string", "jsonPath": ".status.kind"}"#,
    printcolumn = r#"{"name": "Type", "type": "string", "jsonPath": ".status.type"}"#,
    printcolumn = r#"{"name": "CPU", "type": "string", "jsonPath": ".status.resources.cpu"}"#,
    printcolumn = r#"{"name": "Memory", "type": "string", "jsonPath": ".status.resources.memory"}"#,
    printcolumn = r#"{"name": "Operational", "type": "boolean", "jsonPath": ".status.operational"}"#
)]
pub(crate) struct NoSpec {}

/// What the object holds, and as what it is billed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub(crate) struct WorkloadStatus {
    /// The monitor's spec.kind.
    pub kind: String,
    /// The monitor's spec.type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<String>,
    /// Amounts by resource. One that is unknown is absent, never 0.
    pub resources: BTreeMap<String, Quantity>,
    /// Whether the pod is ready, the claim is bound or provisioned, or the Service has an address.
    pub operational: Option<bool>,
}

pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut workload = Workload::crd();
    for version in &mut workload.spec.versions {
        // Its status is written with the object.
        version.subresources = None;
        if let Some(schema) = version.schema.as_mut().and_then(|s| s.open_api_v3_schema.as_mut()) {
            schema.required = None;
            schema.properties.iter_mut().for_each(|fields| drop(fields.remove("spec")));
        }
    }
    let mut monitor = WorkloadMonitor::crd();
    for version in &mut monitor.spec.versions {
        if let Some(schema) = version.schema.as_mut().and_then(|s| s.open_api_v3_schema.as_mut()) {
            // Cozystack's CRD takes a monitor without a spec, so stored ones may lack it.
            schema.required = None;
        }
    }
    vec![monitor, workload]
}
