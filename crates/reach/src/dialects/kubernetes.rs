//! Kubernetes NetworkPolicy.

use tenantry_manifests::Node;

use crate::fields::{Fields, Read, Warnings, cidr, drop_if_invalid, exceptions, problem};
use crate::model::address::Block;
use crate::model::objects::ObjectRef;
use crate::model::policy::{
    Dialect, Direction, Peer, Policy, PortRule, Ports, Rule, Section, Subject,
};
use crate::model::ports::{PortRange, is_port_name};
use crate::model::resource::Content;
use crate::model::selector::{Key, Selector};

#[expect(clippy::unnecessary_wraps, reason = "every reader has this signature")]
pub(crate) fn read(node: &Node, object: &ObjectRef, warnings: &mut Warnings) -> Read<Content> {
    let policy = policy(node, object, warnings).map(|policy| vec![policy]);
    Ok(drop_if_invalid(policy, "the API server refuses it", warnings))
}

fn policy(node: &Node, object: &ObjectRef, warnings: &mut Warnings) -> Read<Policy> {
    let namespace = object.namespace_name();
    let mut subject = Selector::default();
    let mut sections = [Section::default(), Section::default()];
    let mut types = Vec::new();
    if let Some(spec) = node.mapping(&["spec"])? {
        warnings.unknown_fields(spec, &["podSelector", "policyTypes", "ingress", "egress"]);
        if let Some(selector) = spec.mapping(&["podSelector"])? {
            subject = warnings.selector(selector, Key::Label)?;
        }
        types = spec.texts("policyTypes")?;
        if let Some(other) = types.iter().find(|name| *name != "Ingress" && *name != "Egress") {
            return Err(problem(
                spec,
                format!("the policy type {other:?} is not Ingress or Egress"),
            ));
        }
        for (direction, section) in Direction::BOTH.into_iter().zip(&mut sections) {
            for (index, node) in spec.mappings(&direction.to_string())?.iter().enumerate() {
                section.rules.push(rule(node, direction, index, namespace, warnings)?);
            }
        }
    }

    let [egress, ingress] = &mut sections;
    let named = |wanted: &str| types.iter().any(|name| name == wanted);
    ingress.isolates = types.is_empty() || named("Ingress");
    egress.isolates = if types.is_empty() { !egress.rules.is_empty() } else { named("Egress") };
    Ok(Policy {
        object: object.clone(),
        dialect: Dialect::Kubernetes,
        subject: Subject::Pods(subject.within(namespace)),
        conditions: Vec::new(),
        sections,
    })
}

fn rule(
    node: &Node,
    direction: Direction,
    index: usize,
    namespace: &str,
    warnings: &mut Warnings,
) -> Read<Rule> {
    let peers_key = if direction == Direction::Egress { "to" } else { "from" };
    warnings.unknown_fields(node, &[peers_key, "ports"]);
    let peers = node.mappings(peers_key)?.iter();
    let peers: Vec<_> =
        peers.map(|node| peer(node, direction, namespace, warnings)).collect::<Read<_>>()?;
    let ports = node.mappings("ports")?.iter();
    let ports: Vec<_> = ports.map(|node| port(node, warnings)).collect::<Read<_>>()?;
    Ok(Rule {
        path: format!("spec.{direction}[{index}]"),
        location: node.location(),
        denies: false,
        peers: if peers.is_empty() { vec![Peer::Anyone] } else { peers },
        ports: (!ports.is_empty()).then_some(ports),
    })
}

fn peer(node: &Node, direction: Direction, namespace: &str, warnings: &mut Warnings) -> Read<Peer> {
    warnings.unknown_fields(node, &["podSelector", "namespaceSelector", "ipBlock"]);
    let mut selector = |field, key: fn(String) -> Key| {
        node.mapping(&[field])?.map(|selector| warnings.selector(selector, key)).transpose()
    };
    let pods = selector("podSelector", Key::Label)?;
    let namespaces = selector("namespaceSelector", Key::NamespaceLabel)?;
    match (node.mapping(&["ipBlock"])?, namespaces, pods) {
        (None, None, Some(pods)) => Ok(Peer::Selected(pods.within(namespace))),
        (None, Some(mut selector), pods) => {
            if selector.0.is_empty() {
                selector = selector.within_any_namespace();
            }
            selector.0.extend(pods.unwrap_or_default().0);
            Ok(Peer::Selected(selector))
        }
        (Some(block), None, None) => {
            warnings.unknown_fields(block, &["cidr", "except"]);
            let cidr = cidr(block, &block.text("cidr")?.unwrap_or_default())?;
            let block = Block::new(cidr, &exceptions(block, Some(cidr))?);
            Ok(match direction {
                Direction::Egress => Peer::Block(block),
                Direction::Ingress => Peer::IngressBlock(block, namespace.to_owned()),
            })
        }
        (Some(_), ..) => Err(problem(node, "a peer cannot have both an ipBlock and a selector")),
        (None, None, None) => Err(problem(node, "a peer needs a selector or an ipBlock")),
    }
}

fn port(node: &Node, warnings: &mut Warnings) -> Read<PortRule> {
    warnings.unknown_fields(node, &["port", "endPort", "protocol"]);
    let protocol = node.protocol()?;
    let ports = match (node.text("port")?, node.port("endPort")?) {
        (None, None) => Ports::Range(PortRange::whole(protocol)),
        (Some(name), None) if is_port_name(&name) => Ports::Named(name, protocol),
        (_, end) => match node.port("port")? {
            Some(first @ 1..) if end.is_none_or(|last| last >= first) => {
                Ports::Range(PortRange { protocol, first, last: end.unwrap_or(first) })
            }
            _ => return Err(problem(node, "port must be at least 1, and no more than endPort")),
        },
    };
    Ok(PortRule { ports, limit: None })
}
