//! Reduces each Kubernetes object to a [`Resource`], by its kind.

mod gateway;
mod routing;
mod unread;
mod workload;

use std::sync::Arc;

use tenantry_manifests::{Input, Node, Object};

use crate::dialects::{cilium, kubernetes, mesh, unevaluated};
use crate::fields::{Fields, Read, Warnings, problem};
use crate::model::error::Problem;
use crate::model::objects::{ObjectRef, Scope};
use crate::model::resource::{Content, Reduced, Resource};

type Reader = fn(&Node, &ObjectRef, &mut Warnings) -> Read<Content>;

fn reader(source: &Object) -> Option<(Scope, Reader)> {
    use Scope::{Cluster, Namespaced};
    let (group, kind) = (source.group(), source.kind());
    // The group is empty, too, for an object that states no `apiVersion`.
    let built_in = matches!(
        group,
        "" | "apps" | "batch" | "extensions" | "networking.k8s.io" | "discovery.k8s.io"
    );
    let in_cilium = matches!(group, "" | "cilium.io");
    let in_gateway_api = matches!(group, "" | "gateway.networking.k8s.io");
    Some(match kind {
        "Namespace" if built_in => (Cluster, |node, _, _| {
            Ok(Content::Namespace {
                is_terminating: node.at(&["metadata", "deletionTimestamp"]).is_some(),
            })
        }),
        "Node" if built_in => (Cluster, |node, _, _| routing::node(node)),
        "Pod" if built_in => (Namespaced, |node, object, _| workload::pod(node, object)),
        "Deployment"
        | "StatefulSet"
        | "DaemonSet"
        | "ReplicaSet"
        | "ReplicationController"
        | "Job"
        | "CronJob"
            if built_in =>
        {
            (Namespaced, |node, object, _| workload::template(node, object))
        }
        "Rollout" if group == "argoproj.io" => {
            (Namespaced, |node, object, _| workload::template(node, object))
        }
        "Gateway" if in_gateway_api => (Namespaced, |node, _, _| gateway::gateway(node)),
        "GatewayClass" if in_gateway_api => (Cluster, |node, _, _| gateway::class(node)),
        "HTTPRoute" | "GRPCRoute" | "TLSRoute" | "TCPRoute" | "UDPRoute" if in_gateway_api => {
            (Namespaced, |node, object, _| gateway::route(node, object))
        }
        "ReferenceGrant" if in_gateway_api => (Namespaced, |node, _, _| gateway::grant(node)),
        "Service" if built_in => (Namespaced, |node, object, _| routing::service(node, object)),
        "Endpoints" if built_in => (Namespaced, |node, object, _| routing::endpoints(node, object)),
        "EndpointSlice" if built_in => (Namespaced, |node, _, _| routing::endpoint_slice(node)),
        "Ingress" if built_in => (Namespaced, |node, _, _| routing::ingress(node)),
        "IngressClass" if built_in => (Cluster, |node, _, _| routing::ingress_class(node)),
        "NetworkPolicy" if built_in => (Namespaced, kubernetes::read),
        "CiliumNetworkPolicy" if in_cilium => (Namespaced, cilium::read),
        "CiliumClusterwideNetworkPolicy" if in_cilium => (Cluster, cilium::read),
        "CiliumCIDRGroup" if in_cilium => (Cluster, |node, _, _| cilium::block_group(node)),
        "ConfigMap"
            if source.name() == Some("cilium-config")
                && source
                    .namespace()
                    .is_some_and(|name| name == "kube-system" || name.ends_with("cilium")) =>
        {
            (Namespaced, unevaluated::cilium_settings)
        }
        _ if mesh::has(group, kind) => (Namespaced, mesh::read),
        _ => (unevaluated::scope(group, kind)?, unevaluated::read),
    })
}

impl Resource {
    /// `None` for a kind that has no bearing on reachability.
    ///
    /// An invalid policy is no error. It has no effect, as in a cluster, and the cluster warns of it.
    pub fn read(source: &Object) -> Result<Option<Self>, Problem> {
        let (group, kind, node) = (source.group(), source.kind(), source.node());
        let Some((scope, read)) = reader(source) else { return Ok(None) };

        let metadata = node.mapping(&["metadata"])?;
        let text = |key| metadata.map_or(Ok(None), |metadata| metadata.text(key));
        let generated = text("generateName")?.map(|name| name.trim_end_matches('-').to_owned());
        let name = text("name")?.or(generated);
        let namespace = text("namespace")?.unwrap_or_else(|| "default".to_owned());
        let object = ObjectRef {
            kind: kind.to_owned(),
            namespace: (scope == Scope::Namespaced).then_some(namespace),
            name: name.ok_or_else(|| problem(node, format!("a {kind} needs metadata.name")))?,
            location: source.location(),
        };
        let named = |problem: Problem| Problem {
            message: format!("{object}: {}", problem.message),
            ..problem
        };

        let labels =
            metadata.map(|metadata| metadata.labels("labels")).transpose().map_err(named)?;
        let mut warnings = Warnings::default();
        let content = read(node, &object, &mut warnings).map_err(named)?;
        let warnings = warnings.0.into_iter().map(named).collect();
        let (group, labels) = (group.to_owned(), labels.unwrap_or_default());
        Ok(Some(Self(Arc::new(Reduced { group, object, labels, content, warnings }))))
    }

    /// Everything in an input. What could not be read is kept as that, with whatever it may
    /// hold: first the objects, and last one for each that the input has skipped.
    pub fn read_all(input: &Input) -> Vec<Self> {
        let read = |object: Object| {
            reader(&object)?;
            let read = unread::unknown_value(&object).map_or_else(|| Self::read(&object), Err);
            read.unwrap_or_else(|problem| Some(unread::of_object(&object, problem)))
        };
        input
            .objects()
            .filter_map(read)
            .chain(input.skipped.iter().map(unread::of_skipped))
            .collect()
    }

    /// Whether a file's text could hold an object that [`Resource::read`] keeps.
    pub fn may_be_in(text: &str) -> bool {
        const PARTS_OF_KINDS: [&str; 19] = [
            "Namespace",
            "Node",
            "Pod",
            "Deployment",
            "Set",
            "Controller",
            "Job",
            "Service",
            "Endpoint",
            "Ingress",
            "Policy",
            "CIDRGroup",
            "EgressFirewall",
            "Gateway",
            "Route",
            "ReferenceGrant",
            "Rollout",
            ".istio.io",
            "linkerd.io",
        ];
        text.contains("kind")
            && (PARTS_OF_KINDS.iter().any(|part| text.contains(part))
                || text.contains("cilium-config"))
    }
}
