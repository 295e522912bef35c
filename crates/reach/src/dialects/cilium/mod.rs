//! CiliumNetworkPolicy and CiliumClusterwideNetworkPolicy, validated as the agent does.

mod ports;

use std::net::IpAddr;

use tenantry_manifests::Node;

use crate::fields::{Fields, Read, Warnings, cidr, drop_if_invalid, exceptions, problem};
use crate::model::address::Block;
use crate::model::dns_name::NamePattern;
use crate::model::identity::{CLUSTER_KEY, NAMESPACE_KEY, NAMESPACE_LABEL_PREFIX};
use crate::model::objects::ObjectRef;
use crate::model::policy::{
    Dialect, Direction, Entity, Peer, Policy, Reference, Rule, Section, Subject,
};
use crate::model::resource::Content;
use crate::model::selector::{Key, Selector};

const SPEC_FIELDS: &[&str] = &[
    "endpointSelector",
    "nodeSelector",
    "ingress",
    "ingressDeny",
    "egress",
    "egressDeny",
    "enableDefaultDeny",
    "description",
    "labels",
    "log",
];
const EGRESS_PEERS: &[&str] = &[
    "toEndpoints",
    "toEntities",
    "toCIDR",
    "toCIDRSet",
    "toNodes",
    "toGroups",
    "toServices",
    "toFQDNs",
];
const INGRESS_PEERS: &[&str] =
    &["fromEndpoints", "fromEntities", "fromCIDR", "fromCIDRSet", "fromNodes", "fromGroups"];
/// Any other list of peers means nobody when it is empty.
const IGNORED_IF_EMPTY: &[&str] = &["toFQDNs", "toServices", "toGroups", "fromGroups"];

#[expect(clippy::unnecessary_wraps, reason = "every reader has this signature")]
pub(crate) fn read(node: &Node, object: &ObjectRef, warnings: &mut Warnings) -> Read<Content> {
    let policies = specs(node, object, warnings);
    Ok(drop_if_invalid(policies, "Cilium drops the whole object", warnings))
}

pub(crate) fn block_group(node: &Node) -> Read<Content> {
    let texts = node.mapping(&["spec"])?.map(|spec| spec.texts("externalCIDRs")).transpose()?;
    let nets = texts.iter().flatten().map(|text| cidr(node, text));
    nets.collect::<Read<_>>().map(Content::BlockGroup)
}

fn specs(node: &Node, object: &ObjectRef, warnings: &mut Warnings) -> Read<Vec<Policy>> {
    let single = node.mapping(&["spec"])?.map(|spec| ("spec".to_owned(), spec));
    let listed = node.mappings("specs")?.iter().enumerate();
    let listed = listed.map(|(index, spec)| (format!("specs[{index}]"), spec));
    let mut reader = Reader { object, warnings, needs_node_labels: false, has_requires: false };
    let specs = single.into_iter().chain(listed).map(|(path, spec)| reader.spec(&path, spec));
    let mut policies: Vec<_> = specs.collect::<Read<_>>()?;
    if policies.is_empty() {
        return Err(problem(node, "it has neither spec nor specs"));
    }
    for policy in &mut policies {
        if reader.needs_node_labels {
            policy.conditions.push(format!(
                "Cilium runs with enable-node-selector-labels, without which it drops {object}"
            ));
        }
        // Up to 1.18 these narrow the rules of other policies; from 1.19 the CRD refuses them.
        if reader.has_requires {
            policy.dialect = Dialect::Unevaluated;
        }
    }
    Ok(policies)
}

fn key(written: String) -> Key {
    let name = match written.split_once(':') {
        None => written.as_str(),
        Some(("k8s" | "any", name)) => name,
        Some(("reserved", name)) => return Key::Reserved(name.to_owned()),
        // A source that pods do not have. With its colon, the key matches no label.
        Some(_) => return Key::Label(written),
    };
    match name.strip_prefix(NAMESPACE_LABEL_PREFIX) {
        Some(label) => Key::NamespaceLabel(label.to_owned()),
        None if name == NAMESPACE_KEY => Key::Namespace,
        None => Key::Label(name.to_owned()),
    }
}

/// Takes out what a selector asks of the cluster's name, which no manifest gives, unless Cilium's
/// default name will do. Returns it as conditions.
fn take_cluster_conditions(selector: &mut Selector) -> Vec<String> {
    let on_cluster = selector.0.extract_if(.., |requirement| {
        matches!(&requirement.key, Key::Label(key) if key == CLUSTER_KEY)
            && !requirement.test.passes(Some("default"))
    });
    on_cluster.map(|requirement| format!("this cluster's pods have {requirement}")).collect()
}

struct Reader<'a> {
    object: &'a ObjectRef,
    warnings: &'a mut Warnings,
    needs_node_labels: bool,
    has_requires: bool,
}

impl Reader<'_> {
    fn spec(&mut self, path: &str, spec: &Node) -> Read<Policy> {
        self.warnings.unknown_fields(spec, SPEC_FIELDS);
        let (subject, conditions) = self.subject(spec)?;
        let default_deny = spec.mapping(&["enableDefaultDeny"])?;
        let mut sections = [Section::default(), Section::default()];
        for (direction, section) in Direction::BOTH.into_iter().zip(&mut sections) {
            for (field, denies) in
                [(direction.to_string(), false), (format!("{direction}Deny"), true)]
            {
                for (index, node) in spec.mappings(&field)?.iter().enumerate() {
                    let path = format!("{path}.{field}[{index}]");
                    section.rules.push(self.rule(node, path, direction, denies)?);
                }
            }
            let wanted =
                default_deny.map_or(Ok(None), |flags| flags.flag(&direction.to_string()))?;
            section.isolates = !section.rules.is_empty() && wanted != Some(false);
        }
        if sections.iter().all(|section| section.rules.is_empty()) {
            return Err(problem(spec, format!("{path} has no ingress or egress rule")));
        }
        let object = self.object.clone();
        Ok(Policy { object, dialect: Dialect::Cilium, subject, conditions, sections })
    }

    fn subject(&mut self, spec: &Node) -> Read<(Subject, Vec<String>)> {
        let namespace = self.object.namespace.as_deref();
        match (spec.mapping(&["endpointSelector"])?, spec.mapping(&["nodeSelector"])?, namespace) {
            (Some(node), None, _) => {
                let mut selector = self.warnings.selector(node, key)?;
                if let Some(namespace) = namespace {
                    // Cilium overwrites this one spelling. Any other stays, and must hold as well.
                    let written =
                        node.labels("matchLabels")?.remove(&format!("k8s:{NAMESPACE_KEY}"));
                    let overwritten = selector.0.iter().position(|requirement| {
                        requirement.key == Key::Namespace
                            && written.is_some()
                            && requirement.test.only_value() == written.as_deref()
                    });
                    if let Some(position) = overwritten {
                        selector.0.remove(position);
                    }
                    selector = selector.within(namespace);
                }
                let conditions = take_cluster_conditions(&mut selector);
                Ok((Subject::Pods(selector), conditions))
            }
            (None, Some(node), None) => {
                let subject = Subject::Nodes(self.warnings.selector(node, key)?);
                Ok((subject, vec!["Cilium's host firewall is on".to_owned()]))
            }
            (None, Some(node), Some(_)) => {
                Err(problem(node, "only a clusterwide policy can have a nodeSelector"))
            }
            _ => Err(problem(spec, "it needs exactly one of endpointSelector and nodeSelector")),
        }
    }

    fn rule(
        &mut self,
        node: &Node,
        path: String,
        direction: Direction,
        denies: bool,
    ) -> Read<Rule> {
        let (peer_fields, requires) = match direction {
            Direction::Egress => (EGRESS_PEERS, "toRequires"),
            Direction::Ingress => (INGRESS_PEERS, "fromRequires"),
        };
        // A deny rule has no field for names or authentication, so the API server prunes them.
        let mut known = [peer_fields, &[requires, "toPorts", "icmps", "authentication"]].concat();
        known.retain(|field| !denies || !matches!(*field, "toFQDNs" | "authentication"));
        self.warnings.unknown_fields(node, &known);
        self.has_requires |= !node.list(requires)?.is_empty();

        let (mut peers, mut kind, mut empty_lists) = (Vec::new(), None, Vec::new());
        for &field in peer_fields.iter().filter(|field| known.contains(field)) {
            if node.list(field)?.is_empty() {
                empty_lists.extend(node.get(field).map(|list| (field, list)));
            } else if let Some(other) = kind.replace(field) {
                return Err(problem(node, format!("{path} combines {other} and {field}")));
            } else {
                peers = self.peers(node, field)?;
            }
        }

        let (port_rules, icmps) = (node.mappings("toPorts")?, node.list("icmps")?);
        if !port_rules.is_empty() && !icmps.is_empty() {
            return Err(problem(node, format!("{path} combines toPorts and icmps")));
        }
        let mut ports = (!port_rules.is_empty() || !icmps.is_empty()).then(Vec::new);
        for port_rule in port_rules {
            ports.get_or_insert_default().extend(self.port_rule(port_rule, direction, denies)?);
        }
        if empty_lists.iter().any(|(field, _)| !IGNORED_IF_EMPTY.contains(field)) {
            peers.clear();
        } else if kind.is_none() && ports.is_some() {
            peers.push(Peer::Anyone);
            for (field, list) in empty_lists {
                let message = format!("{field} is empty, so the rule applies to every peer");
                self.warnings.0.push(problem(list, message));
            }
        }

        let mode = node.at(&["authentication", "mode"]).and_then(Node::as_str).filter(|_| !denies);
        if mode == Some("required") {
            let fact = format!("the mutual authentication that {} requires succeeds", self.object);
            peers = peers.into_iter().map(|peer| peer.provided(fact.clone())).collect();
        }
        Ok(Rule {
            path,
            location: node.location(),
            denies: denies || mode == Some("test-always-fail"),
            peers,
            ports,
        })
    }

    fn peers(&mut self, rule: &Node, field: &str) -> Read<Vec<Peer>> {
        let kind = field.trim_start_matches("from").trim_start_matches("to");
        if let "Entities" | "CIDR" = kind {
            let read = if kind == "CIDR" { address_or_cidr } else { entity };
            let items = rule.list(field)?.iter().zip(rule.texts(field)?);
            return items.map(|(node, text)| read(node, &text)).collect();
        }
        let read = |node: &Node| match kind {
            "Endpoints" => self.endpoints(node),
            "CIDRSet" => self.cidr_set(node),
            "Services" => self.services(node),
            "FQDNs" => self.name_pattern(node).map(Peer::Name),
            "Nodes" => {
                self.needs_node_labels = true;
                self.warnings.selector(node, key).map(Peer::Nodes)
            }
            _ => Ok(Peer::Entity(Entity::World)
                .provided(format!("a cloud group that {} names holds the address", self.object))),
        };
        rule.mappings(field)?.iter().map(read).collect()
    }

    fn endpoints(&mut self, node: &Node) -> Read<Peer> {
        let mut selector = self.warnings.selector(node, key)?;
        if !selector.has_key(|key| matches!(key, Key::Namespace | Key::Reserved(_))) {
            selector = match &self.object.namespace {
                None => selector.within_any_namespace(),
                Some(_) if selector.has_key(|key| matches!(key, Key::NamespaceLabel(_))) => {
                    selector
                }
                Some(namespace) => selector.within(namespace),
            };
        }
        let conditions = take_cluster_conditions(&mut selector);
        Ok(conditions.into_iter().fold(Peer::Selected(selector), Peer::provided))
    }

    fn cidr_set(&mut self, node: &Node) -> Read<Peer> {
        self.warnings
            .unknown_fields(node, &["cidr", "except", "cidrGroupRef", "cidrGroupSelector"]);
        let labels = node.mapping(&["cidrGroupSelector"])?;
        let labels = labels.map(|labels| self.warnings.selector(labels, key)).transpose()?;
        match (node.text("cidr")?, node.text("cidrGroupRef")?, labels) {
            (Some(text), None, None) => {
                let cidr = cidr(node, &text)?;
                Ok(Peer::Block(Block::new(cidr, &exceptions(node, Some(cidr))?)))
            }
            (None, name, labels) if name.is_some() != labels.is_some() => {
                let groups =
                    Reference { namespace: None, name, labels: labels.unwrap_or_default() };
                Ok(Peer::BlockGroups(groups, exceptions(node, None)?))
            }
            _ => Err(problem(
                node,
                "it needs exactly one of cidr, cidrGroupRef and cidrGroupSelector",
            )),
        }
    }

    fn services(&mut self, node: &Node) -> Read<Peer> {
        self.warnings.unknown_fields(node, &["k8sService", "k8sServiceSelector"]);
        let reference = if let Some(by_labels) = node.mapping(&["k8sServiceSelector"])? {
            let labels = by_labels.mapping(&["selector"])?;
            let labels = labels.ok_or_else(|| problem(by_labels, "it needs a selector"))?;
            let labels = self.warnings.selector(labels, key)?;
            Reference { namespace: by_labels.text("namespace")?, name: None, labels }
        } else {
            let by_name = node.mapping(&["k8sService"])?.unwrap_or(node);
            let name = Some(by_name.text("serviceName")?.unwrap_or_default());
            Reference { namespace: by_name.text("namespace")?, name, labels: Selector::default() }
        };
        Ok(Peer::Services(reference))
    }

    fn name_pattern(&mut self, node: &Node) -> Read<NamePattern> {
        self.warnings.unknown_fields(node, &["matchName", "matchPattern"]);
        let (text, signs) = match (node.text("matchName")?, node.text("matchPattern")?) {
            (Some(name), None) => (name, "-_."),
            (None, Some(pattern)) => (pattern, "-_.*"),
            _ => return Err(problem(node, "it needs exactly one of matchName and matchPattern")),
        };
        if let Some(sign) = text.chars().find(|&c| !c.is_ascii_alphanumeric() && !signs.contains(c))
        {
            return Err(problem(node, format!("{sign:?} is not allowed in {text:?}")));
        }
        Ok(NamePattern::new(&text))
    }
}

fn entity(node: &Node, name: &str) -> Read<Peer> {
    Ok(Peer::Entity(match name {
        "all" => return Ok(Peer::Anyone),
        "world" => Entity::World,
        "cluster" | "cluster-mesh" => Entity::Cluster,
        "host" => Entity::Host,
        "remote-node" => Entity::RemoteNode,
        "kube-apiserver" => Entity::ApiServer,
        "ingress" => Entity::CiliumIngress,
        "none" | "health" | "init" | "unmanaged" => Entity::Other,
        _ => return Err(problem(node, format!("{name:?} is not an entity that the CRD accepts"))),
    }))
}

fn address_or_cidr(node: &Node, text: &str) -> Read<Peer> {
    Ok(Peer::Block(match text.parse::<IpAddr>() {
        Ok(address) => address.into(),
        Err(_) => Block::new(cidr(node, text)?, &[]),
    }))
}
