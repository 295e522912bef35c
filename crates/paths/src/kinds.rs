//! The kinds that reachability depends on, and how to get them from a cluster.

use std::sync::LazyLock;

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use tenantry_controller::connect::Client;
use tenantry_controller::{ListError, Need, WatchSpec};
use tenantry_manifests::Object;
use tenantry_reach::{Problem, Resource};

use crate::api::SharedService;

pub static SHARED_SERVICES: LazyLock<ApiResource> =
    LazyLock::new(|| ApiResource::erase::<SharedService>(&()));

/// `charts/tenantry/rbac/paths.yaml` must allow each of these.
pub(crate) static NETWORK: LazyLock<Vec<ApiResource>> = LazyLock::new(|| {
    resources(&[
        ("", "v1", &["Namespace", "Node", "Pod", "Service"]),
        ("discovery.k8s.io", "v1", &["EndpointSlice"]),
        ("networking.k8s.io", "v1", &["Ingress", "IngressClass", "NetworkPolicy"]),
        (
            "cilium.io",
            "v2",
            &["CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy", "CiliumCIDRGroup"],
        ),
        ("cilium.io", "v2alpha1", &["CiliumCIDRGroup"]),
        (
            "gateway.networking.k8s.io",
            "v1",
            &["GatewayClass", "Gateway", "HTTPRoute", "GRPCRoute", "TLSRoute"],
        ),
        ("gateway.networking.k8s.io", "v1beta1", &["ReferenceGrant"]),
        ("gateway.networking.k8s.io", "v1alpha2", &["TLSRoute", "TCPRoute", "UDPRoute"]),
        // The rest are not evaluated, but what they may affect must not pass for open.
        (
            "policy.networking.k8s.io",
            "v1alpha1",
            &["AdminNetworkPolicy", "BaselineAdminNetworkPolicy"],
        ),
        ("policy.networking.k8s.io", "v1alpha2", &["ClusterNetworkPolicy"]),
        ("crd.projectcalico.org", "v1", &["NetworkPolicy", "GlobalNetworkPolicy"]),
        ("crd.antrea.io", "v1beta1", &["NetworkPolicy", "ClusterNetworkPolicy"]),
        ("networking.gke.io", "v1alpha1", &["FQDNNetworkPolicy"]),
        ("k8s.ovn.org", "v1", &["EgressFirewall"]),
        ("security.istio.io", "v1beta1", &["AuthorizationPolicy", "PeerAuthentication"]),
        ("networking.istio.io", "v1beta1", &["Sidecar"]),
        ("policy.linkerd.io", "v1beta3", &["Server"]),
    ])
});

/// A question may name one. The operator does without: it has their pods.
static WORKLOADS: LazyLock<Vec<ApiResource>> = LazyLock::new(|| {
    resources(&[
        ("", "v1", &["ReplicationController"]),
        ("apps", "v1", &["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]),
        ("batch", "v1", &["Job", "CronJob"]),
    ])
});

fn resources(groups: &[(&str, &str, &[&str])]) -> Vec<ApiResource> {
    let kinds = groups.iter().flat_map(|&(group, version, kinds)| {
        kinds.iter().map(move |kind| GroupVersionKind::gvk(group, version, kind))
    });
    kinds.map(|kind| ApiResource::from_gvk(&kind)).collect()
}

pub(crate) fn watch_spec(resource: &'static ApiResource) -> WatchSpec {
    const BUILT_IN: [&str; 5] = ["", "apps", "batch", "discovery.k8s.io", "networking.k8s.io"];
    // Those of Services with a selector change all the time, and add nothing to the pods.
    const NOT_FROM_SELECTORS: &str =
        "endpointslice.kubernetes.io/managed-by!=endpointslice-controller.k8s.io";
    let need = if BUILT_IN.contains(&resource.group.as_str()) {
        Need::Required
    } else {
        Need::IfInstalled
    };
    let label_selector = (resource.kind == "EndpointSlice").then(|| NOT_FROM_SELECTORS.to_owned());
    WatchSpec { label_selector, ..WatchSpec::all(resource, need) }
}

/// The object as a manifest has it, with the metadata that bears on reachability.
pub(crate) fn manifest(object: tenantry_controller::Object) -> Value {
    let tenantry_controller::Object { metadata, fields } = object;
    let labels: serde_json::Map<_, _> =
        metadata.labels.iter().map(|(key, value)| (key.to_owned(), json!(value))).collect();
    let mut manifest = Value::Object(fields);
    manifest["metadata"] = json!({
        "name": metadata.name,
        "namespace": metadata.namespace,
        "labels": labels,
        "annotations": metadata.annotations,
        "ownerReferences": metadata.owner_references,
        "finalizers": metadata.finalizers,
        "deletionTimestamp": metadata.deletion_timestamp,
    });
    manifest
}

fn typed(resource: &ApiResource, manifest: &Value) -> Object {
    Object::from_json(&resource.api_version, &resource.kind, manifest)
}

pub(crate) fn reduce(
    resource: &ApiResource,
    manifest: &Value,
) -> Result<Option<Resource>, Problem> {
    Resource::read(&typed(resource, manifest))
}

/// What a cluster held when it was listed.
#[derive(Default)]
pub struct Snapshot {
    pub resources: Vec<Resource>,
    /// Objects that were left out. None is a policy, so a tenant's bad object spoils no verdict.
    pub unreadable: Vec<Problem>,
}

impl Snapshot {
    /// False if the cluster is sure to have no policy that is evaluated.
    pub async fn may_have_policies(client: &Client) -> bool {
        let is_evaluated = |resource: &&ApiResource| {
            ["networking.k8s.io", "cilium.io"].contains(&resource.group.as_str())
                && resource.kind.ends_with("Policy")
        };
        for resource in NETWORK.iter().filter(is_evaluated) {
            let mut has_one = false;
            if tenantry_controller::list(client, &watch_spec(resource), |_| has_one = true)
                .await
                .is_err()
                || has_one
            {
                return true;
            }
        }
        false
    }

    /// Only lists. A kind that is installed and may not be read is an error.
    pub async fn take(client: &Client) -> Result<Self, ListError> {
        let mut snapshot = Self::default();
        for resource in NETWORK.iter().chain(&*WORKLOADS) {
            let is_workload = WORKLOADS.contains(resource);
            tenantry_controller::list(client, &watch_spec(resource), |object| {
                // A Deployment stands for its ReplicaSets, and a CronJob for its Jobs.
                let mut owners = object.metadata.owner_references.iter();
                if is_workload
                    && owners.any(|owner| ["Deployment", "CronJob"].contains(&owner.kind.as_str()))
                {
                    return;
                }
                match reduce(resource, &manifest(object)) {
                    Ok(reduced) => snapshot.resources.extend(reduced),
                    Err(problem) => snapshot.unreadable.push(problem),
                }
            })
            .await?;
        }
        Ok(snapshot)
    }
}

/// A cluster's SharedServices, for [`crate::check::Demand::read_all`].
pub async fn shared_services(client: &Client) -> Result<Vec<Object>, ListError> {
    let mut services = Vec::new();
    let spec = WatchSpec::all(&SHARED_SERVICES, Need::IfInstalled);
    tenantry_controller::list(client, &spec, |object| {
        services.push(typed(&SHARED_SERVICES, &manifest(object)));
    })
    .await?;
    Ok(services)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_engine_reads_every_kind_that_is_fetched() {
        for resource in NETWORK.iter().chain(&*WORKLOADS) {
            let reduced = reduce(resource, &json!({"metadata": {"name": "x"}}));
            assert!(matches!(reduced, Ok(Some(_))), "{resource:?}");
        }
    }
}
