//! Files, releases and objects that could not be read, reduced to what they may hold.

use std::sync::Arc;

use tenantry_manifests::{Contents, Node, Object, Skipped, Span, is_unknown_value, visible};

use crate::fields::problem;
use crate::model::error::Problem;
use crate::model::objects::ObjectRef;
use crate::model::resource::{Content, Reduced, Resource};
use crate::model::selector::Labels;
use crate::model::unread::{Unread, UnreadPolicies};

/// What these render to is as unknown as they are.
const RENDERED_KINDS: [&str; 4] = ["Kustomization", "HelmRelease", "Application", "ApplicationSet"];

/// These, and routes, make pods or say where a name leads.
const WORKLOAD_KINDS: [&str; 16] = [
    "Pod",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
    "Rollout",
    "Service",
    "Endpoints",
    "EndpointSlice",
    "Ingress",
    "Gateway",
    "ReferenceGrant",
    "Namespace",
];

pub(super) fn of_skipped(skipped: &Skipped) -> Resource {
    let problem = match skipped.span.as_ref().map(Span::start) {
        None => Problem { location: None, message: skipped.to_string() },
        location => Problem { location, message: skipped.reason.to_string() },
    };
    resource(skipped.name(), &skipped.contents, problem)
}

pub(super) fn of_object(object: &Object, problem: Problem) -> Resource {
    let mut texts = Vec::new();
    scalars(object.node(), &mut texts);
    let texts: Vec<_> = texts.into_iter().filter_map(Node::as_str).collect();
    let namespace = object.namespace().unwrap_or("default");
    let contents = Contents {
        kinds: Some(vec![object.kind().to_owned()]),
        namespace: (!is_unknown_value(namespace)).then(|| namespace.to_owned()),
        text: texts.join(" ").into(),
    };
    let name = format!("{} {namespace}/{}", object.kind(), object.name().unwrap_or_default());
    resource(&name, &contents, problem)
}

/// A value that a policy needs and the input does not give. Read as it is written, it would void
/// the policy or select nothing.
pub(super) fn unknown_value(object: &Object) -> Option<Problem> {
    let mut nodes = Vec::new();
    for key in ["spec", "specs"].into_iter().filter(|_| is_policy(object.kind())) {
        object.node().get(key).into_iter().for_each(|spec| scalars(spec, &mut nodes));
    }
    let node = nodes.into_iter().find(|node| node.as_str().is_some_and(is_unknown_value))?;
    let value = node.as_str().filter(|text| text.contains("${")).unwrap_or("an encrypted value");
    let (kind, name) = (object.kind(), object.name().unwrap_or_default());
    Some(problem(node, format!("{kind} {name} is not read: the input does not give {value}")))
}

fn scalars<'a>(node: &'a Node, found: &mut Vec<&'a Node>) {
    for (key, value) in node.entries() {
        // Neither bears on whether a connection opens.
        if !matches!(key.as_str(), Some("description" | "http")) {
            found.push(key);
            scalars(value, found);
        }
    }
    node.items().iter().for_each(|item| scalars(item, found));
    found.extend(node.as_str().map(|_| node));
}

fn is_policy(kind: &str) -> bool {
    kind.ends_with("NetworkPolicy")
        || ["CiliumCIDRGroup", "EgressFirewall", "AuthorizationPolicy", "PeerAuthentication"]
            .contains(&kind)
}

/// Whether it can change a verdict in any namespace. A Namespace's labels can.
fn is_cluster_wide(kind: &str) -> bool {
    let parts = ["Cluster", "Admin", "Global", "CIDRGroup"];
    kind == "Namespace" || (is_policy(kind) && parts.iter().any(|part| kind.contains(part)))
}

fn policies_in(kind: &str) -> UnreadPolicies {
    match kind {
        "NetworkPolicy" => UnreadPolicies::Kubernetes,
        _ if is_policy(kind) || kind == "Namespace" => UnreadPolicies::Denying,
        _ if RENDERED_KINDS.contains(&kind) => UnreadPolicies::Any,
        _ => UnreadPolicies::None,
    }
}

fn resource(
    name: &str,
    Contents { kinds, namespace, text }: &Contents,
    problem: Problem,
) -> Resource {
    let any_kind = |test: &dyn Fn(&str) -> bool| kinds.iter().flatten().any(|kind| test(kind));
    let is_anywhere = any_kind(&|kind| {
        is_cluster_wide(kind) || (RENDERED_KINDS.contains(&kind) && kind != "HelmRelease")
    });
    let has_workloads = any_kind(&|kind| {
        RENDERED_KINDS.contains(&kind) || WORKLOAD_KINDS.contains(&kind) || kind.ends_with("Route")
    });
    let policies = kinds.as_ref().map_or(Some(UnreadPolicies::Any), |kinds| {
        kinds.iter().map(|kind| policies_in(kind)).max()
    });
    let unread = Unread {
        namespace: namespace
            .as_deref()
            .filter(|_| !is_anywhere)
            .map(|name| visible(name).into_owned()),
        policies: policies.unwrap_or(UnreadPolicies::None),
        has_workloads: has_workloads || kinds.is_none(),
        hosts: hosts(text, any_kind(&|kind| kind == "Ingress" || kind.ends_with("Route"))),
    };
    let object = ObjectRef {
        kind: String::new(),
        namespace: None,
        name: visible(name).into_owned(),
        location: problem.location.clone(),
    };
    let problem = Problem { message: visible(&problem.message).into_owned(), ..problem };
    let (group, labels, content) = (String::new(), Labels::new(), Content::Unread(unread));
    Resource(Arc::new(Reduced { group, object, labels, content, warnings: vec![problem] }))
}

/// The words that look like host names. In a route, a variable alone may be one.
fn hosts(text: &str, is_route: bool) -> Vec<String> {
    let mut text = text.to_ascii_lowercase();
    for (start, end) in [("{{", "}}"), ("${", "}"), ("enc[", "]")] {
        let mut parts = text.split(start);
        let first = parts.next().unwrap_or_default();
        let rest = parts.map(|part| part.split_once(end).map_or(part, |(_, after)| after));
        text = std::iter::once(first).chain(rest).collect::<Vec<_>>().join("*");
    }
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-.*/".contains(c));
    // With a slash it is a URL to call, an image or a label's key.
    let is_host = |word: &&str| {
        let has_name = word.contains('.') && word.contains(|c: char| c.is_ascii_alphabetic());
        !word.contains('/') && (has_name || (is_route && word.contains('*')))
    };
    let mut hosts: Vec<_> = words.filter(is_host).map(str::to_owned).collect();
    hosts.sort();
    hosts.dedup();
    hosts
}
