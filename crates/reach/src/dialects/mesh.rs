//! Service meshes' policies. They are not evaluated: all that is read is whom they may block.

use tenantry_manifests::Node;

use crate::fields::{Fields, Read, Warnings};
use crate::model::objects::ObjectRef;
use crate::model::policy::{Dialect, Direction, Policy, Section, Subject};
use crate::model::resource::Content;
use crate::model::selector::{Key, Selector};

/// A policy here is for every namespace.
const ISTIO_ROOT: &str = "istio-system";

pub(crate) fn has(group: &str, kind: &str) -> bool {
    matches!(
        (group, kind),
        ("security.istio.io", "AuthorizationPolicy" | "PeerAuthentication")
            | ("networking.istio.io", "Sidecar")
            | ("policy.linkerd.io", "Server")
    )
}

pub(crate) fn read(node: &Node, object: &ObjectRef, _: &mut Warnings) -> Read<Content> {
    let spec = node.mapping(&["spec"])?.unwrap_or(node);
    let is =
        |node: &Node, path: &[&str], value| node.at(path).and_then(Node::as_str) == Some(value);
    let (direction, can_block) = match object.kind.as_str() {
        "Sidecar" => {
            (Direction::Egress, is(spec, &["outboundTrafficPolicy", "mode"], "REGISTRY_ONLY"))
        }
        "PeerAuthentication" => {
            let mut ports = spec.get("portLevelMtls").into_iter().flat_map(Node::entries);
            let on_a_port = ports.any(|(_, port)| is(port, &["mode"], "STRICT"));
            (Direction::Ingress, on_a_port || is(spec, &["mtls", "mode"], "STRICT"))
        }
        _ => (Direction::Ingress, !is(spec, &["action"], "AUDIT")),
    };
    // What cannot be read is taken to select everything.
    let mut selector =
        match (spec.get("workloadSelector"), spec.get("selector").or(spec.get("podSelector"))) {
            (Some(workloads), _) => {
                Selector::of_labels(&workloads.labels("labels").unwrap_or_default())
            }
            (None, Some(pods)) => {
                Warnings::default().selector(pods, Key::Label).unwrap_or_default()
            }
            (None, None) => Selector::default(),
        };
    if object.namespace_name() != ISTIO_ROOT {
        selector = selector.within(object.namespace_name());
    }
    let policy = Policy {
        object: object.clone(),
        dialect: Dialect::Mesh,
        subject: Subject::Pods(selector),
        conditions: Vec::new(),
        sections: Direction::BOTH
            .map(|own| Section { isolates: own == direction, rules: Vec::new() }),
    };
    Ok(Content::Policies(can_block.then_some(policy).into_iter().collect()))
}
