//! A fix as CiliumNetworkPolicy or NetworkPolicy objects.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde::Serialize;

use super::rules::{AllowRule, AllowedPeer, Dns, Fix};
use crate::cluster::Cluster;
use crate::model::identity::NAMESPACE_KEY;
use crate::model::policy::Direction;
use crate::model::ports::{Port, Protocol};
use crate::model::selector::{Key, NAMESPACE_NAME_LABEL, Requirement, Selector, Test};
use crate::model::settings::Cni;

/// A policy to apply. It serializes to the Kubernetes object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub namespace: String,
    pub name: String,
    pub direction: Direction,
    cni: Cni,
    specs: Vec<Tree>,
}

/// Keeps its keys in the order written, which is the order that people expect in a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Tree {
    Text(String),
    Number(u16),
    False,
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
}

impl Serialize for Tree {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::Number(number) => serializer.serialize_u16(*number),
            Self::False => serializer.serialize_bool(false),
            Self::List(items) => serializer.collect_seq(items),
            Self::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
            }
        }
    }
}

fn text(value: &(impl ToString + ?Sized)) -> Tree {
    Tree::Text(value.to_string())
}

fn list(items: impl IntoIterator<Item = Tree>) -> Tree {
    Tree::List(items.into_iter().collect())
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Tree)>) -> Tree {
    Tree::Map(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

impl Manifest {
    /// Whether applying this would overwrite a policy.
    pub fn would_replace_in(&self, cluster: &Cluster) -> bool {
        cluster.has_policy(&self.namespace, self.kind(), &self.name)
    }

    pub fn kind(&self) -> &'static str {
        match self.cni {
            Cni::Cilium => "CiliumNetworkPolicy",
            Cni::Kubernetes => "NetworkPolicy",
        }
    }
}

impl Serialize for Manifest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let version = if self.cni == Cni::Cilium { "cilium.io/v2" } else { "networking.k8s.io/v1" };
        let metadata = map([("name", text(&self.name)), ("namespace", text(&self.namespace))]);
        let specs = match self.specs.as_slice() {
            [spec] => ("spec", spec.clone()),
            specs => ("specs", list(specs.to_vec())),
        };
        map([
            ("apiVersion", text(version)),
            ("kind", text(self.kind())),
            ("metadata", metadata),
            specs,
        ])
        .serialize(serializer)
    }
}

impl Fix {
    /// One policy for each namespace and direction, in a stable order.
    ///
    /// A NetworkPolicy has a single selector, so where pods are isolated by different selectors it
    /// takes several. Those after the first have `.2`, `.3` and so on added to their name.
    pub fn policies(&self, name: impl Fn(Direction) -> String) -> Vec<Manifest> {
        let mut manifests = Vec::new();
        for ((namespace, direction), subjects) in &self.grants {
            let for_all_pods = subjects.get(&Selector::default());
            let specs = subjects.iter().filter_map(|(subject, grants)| {
                let is_new = |grant: &&AllowRule| {
                    subject.0.is_empty()
                        || for_all_pods.is_none_or(|general| !general.contains(grant))
                };
                let grants = join_namespaces(grants.iter().filter(is_new));
                (!grants.is_empty()).then(|| match self.cni {
                    Cni::Cilium => cilium_spec(subject, *direction, &grants),
                    Cni::Kubernetes => kubernetes_spec(subject, *direction, &grants),
                })
            });
            let objects: Vec<Vec<Tree>> = match self.cni {
                Cni::Cilium => vec![specs.collect()],
                Cni::Kubernetes => specs.map(|spec| vec![spec]).collect(),
            };
            for (number, specs) in (1..).zip(objects) {
                let name = if number == 1 {
                    name(*direction)
                } else {
                    format!("{}.{number}", name(*direction))
                };
                manifests.push(Manifest {
                    namespace: namespace.clone(),
                    name,
                    direction: *direction,
                    cni: self.cni,
                    specs,
                });
            }
        }
        manifests
    }
}

/// Grants that differ only in the peers' namespace become one rule, however many tenants there are.
fn join_namespaces<'a>(sorted: impl Iterator<Item = &'a AllowRule>) -> Vec<AllowRule> {
    let mut joined: Vec<AllowRule> = Vec::new();
    for grant in sorted {
        if let Some(AllowRule { port, dns, peer: AllowedPeer::Pods(pods, namespaces) }) =
            joined.last_mut()
            && let AllowedPeer::Pods(same_pods, more) = &grant.peer
            && (&*port, &*dns, &*pods) == (&grant.port, &grant.dns, same_pods)
        {
            namespaces.extend(more.iter().cloned());
        } else {
            joined.push(grant.clone());
        }
    }
    joined
}

fn selector(requirements: &[Requirement]) -> Tree {
    let (mut labels, mut expressions) = (BTreeMap::new(), Vec::new());
    for Requirement { key, test, .. } in requirements {
        let (Key::Label(key) | Key::NamespaceLabel(key) | Key::Reserved(key)) = key else {
            continue;
        };
        let (operator, values) = match (test, test.only_value()) {
            (_, Some(value)) if !labels.contains_key(key.as_str()) => {
                labels.insert(key.as_str(), text(value));
                continue;
            }
            (Test::In(values), _) => ("In", Some(values)),
            (Test::NotIn(values), _) => ("NotIn", Some(values)),
            (Test::Exists, _) => ("Exists", None),
            (Test::DoesNotExist, _) => ("DoesNotExist", None),
        };
        let values = values.map(|values| ("values", list(values.iter().map(text))));
        expressions.push(map([("key", text(key)), ("operator", text(operator))]
            .into_iter()
            .chain(values)));
    }
    let labels = (!labels.is_empty()).then(|| ("matchLabels", map(labels)));
    let expressions = (!expressions.is_empty()).then(|| ("matchExpressions", list(expressions)));
    map(labels.into_iter().chain(expressions))
}

fn among(key: &str, namespaces: &BTreeSet<String>) -> Requirement {
    Requirement::new(Key::Label(key.to_owned()), Test::In(namespaces.iter().cloned().collect()))
}

fn ports(grant: &AllowRule, number: impl Fn(u16) -> Tree) -> Tree {
    let over_tcp = grant.dns.as_ref().map(|_| Port { protocol: Protocol::Tcp, ..grant.port });
    let entry =
        |port: Port| map([("port", number(port.number)), ("protocol", text(&port.protocol))]);
    list(std::iter::once(grant.port).chain(over_tcp).map(entry))
}

fn peer_word(direction: Direction) -> &'static str {
    if direction == Direction::Egress { "to" } else { "from" }
}

fn cilium_spec(subject: &Selector, direction: Direction, grants: &[AllowRule]) -> Tree {
    let rule = |grant: &AllowRule| {
        let (kind, peers) = match &grant.peer {
            AllowedPeer::Pods(pods, namespaces) => {
                let namespaces = among(&format!("k8s:{NAMESPACE_KEY}"), namespaces);
                ("Endpoints", list([selector(&[pods.0.as_slice(), &[namespaces]].concat())]))
            }
            AllowedPeer::Entities(entities) => ("Entities", list(entities.iter().map(text))),
            AllowedPeer::Address(address) => ("CIDR", list([text(&IpNet::from(*address))])),
            AllowedPeer::Name(name) => ("FQDNs", list([map([("matchName", text(name))])])),
        };
        let mut to_ports = vec![("ports", ports(grant, |number| text(&number)))];
        if let Some(Dns::Proxied(names)) = &grant.dns {
            let field = if names.contains('*') { "matchPattern" } else { "matchName" };
            to_ports.push(("rules", map([("dns", list([map([(field, text(names))])]))])));
        }
        map([
            (format!("{}{kind}", peer_word(direction)).as_str(), peers),
            ("toPorts", list([map(to_ports)])),
        ])
    };
    map([
        ("endpointSelector", selector(&subject.0)),
        ("enableDefaultDeny", map([("egress", Tree::False), ("ingress", Tree::False)])),
        (direction.to_string().as_str(), list(grants.iter().map(rule))),
    ])
}

fn kubernetes_spec(subject: &Selector, direction: Direction, grants: &[AllowRule]) -> Tree {
    let rule = |grant: &AllowRule| {
        let peer = match &grant.peer {
            AllowedPeer::Pods(pods, namespaces) => {
                let namespaces = selector(&[among(NAMESPACE_NAME_LABEL, namespaces)]);
                map([("namespaceSelector", namespaces), ("podSelector", selector(&pods.0))])
            }
            AllowedPeer::Address(address) => {
                map([("ipBlock", map([("cidr", text(&IpNet::from(*address)))]))])
            }
            // These are granted only under Cilium.
            AllowedPeer::Entities(_) | AllowedPeer::Name(_) => return None,
        };
        Some(map([(peer_word(direction), list([peer])), ("ports", ports(grant, Tree::Number))]))
    };
    map([
        ("podSelector", selector(&subject.0)),
        (
            "policyTypes",
            list([text(if direction == Direction::Egress { "Egress" } else { "Ingress" })]),
        ),
        (direction.to_string().as_str(), list(grants.iter().filter_map(rule))),
    ])
}
