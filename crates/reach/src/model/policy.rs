//! Every kind of policy, in the one form that the engine evaluates.

use serde::Serialize;
use tenantry_manifests::Location;

use crate::model::address::Block;
use crate::model::dns_name::NamePattern;
use crate::model::objects::ObjectRef;
use crate::model::ports::{PortRange, Protocol};
use crate::model::selector::Selector;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Egress,
    Ingress,
}

impl Direction {
    /// In the order that a packet meets them.
    pub(crate) const BOTH: [Self; 2] = [Self::Egress, Self::Ingress];
}

/// A policy object, or one of the `specs` of a Cilium policy.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Policy {
    pub object: ObjectRef,
    pub dialect: Dialect,
    pub subject: Subject,
    /// Facts outside the input that must hold for the policy to apply, each worded to follow "whether".
    pub conditions: Vec<String>,
    /// Indexed by [`Direction`].
    pub sections: [Section; 2],
}

impl Policy {
    /// One that has no rules, and may have a say in both directions for these pods.
    pub(crate) fn stand_in(object: ObjectRef, dialect: Dialect, pods: Selector) -> Self {
        let sections = Direction::BOTH.map(|_| Section { isolates: true, rules: Vec::new() });
        Self { object, dialect, subject: Subject::Pods(pods), conditions: Vec::new(), sections }
    }

    pub(crate) fn is_evaluated(&self) -> bool {
        matches!(self.dialect, Dialect::Kubernetes | Dialect::Cilium)
    }

    /// Names a policy that is not evaluated, in words that follow "depends on".
    pub(crate) fn as_unknown(&self) -> String {
        match self.dialect {
            Dialect::Unread { .. } => {
                format!("a policy in {}, which is not read", self.object.name)
            }
            _ => format!("{}, which is not evaluated", self.object),
        }
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = (Direction, &Rule)> {
        Direction::BOTH.into_iter().flat_map(|direction| {
            self.section(direction).rules.iter().map(move |rule| (direction, rule))
        })
    }

    pub(crate) fn section(&self, direction: Direction) -> &Section {
        &self.sections[direction as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Kubernetes,
    Cilium,
    /// Not evaluated, and able to overrule any other policy in the directions that it `isolates`.
    Unevaluated,
    /// Not evaluated, and consulted only where no other policy isolates.
    UnevaluatedBaseline,
    /// A service mesh's. Not evaluated; it may block TCP, and opens nothing.
    Mesh,
    /// Stands for whatever is in a part of the input that was not read. Its object's name says which.
    Unread {
        may_deny: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Subject {
    Pods(Selector),
    Nodes(Selector),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Section {
    /// What no rule allows is dropped.
    pub isolates: bool,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    /// As in `spec.egress[2]`.
    pub path: String,
    pub location: Option<Location>,
    pub denies: bool,
    /// Any one of them. Empty is nobody.
    pub peers: Vec<Peer>,
    /// `None` is every port.
    pub ports: Option<Vec<PortRule>>,
}

impl Rule {
    /// The names among its ports.
    pub(crate) fn port_names(&self) -> impl Iterator<Item = &str> {
        self.ports.iter().flatten().filter_map(|entry| match &entry.ports {
            Ports::Named(name, _) => Some(name.as_str()),
            Ports::Range(_) => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Peer {
    Anyone,
    Selected(Selector),
    Entity(Entity),
    Block(Block),
    /// An `ipBlock` on ingress, and the policy's namespace: Cilium 1.19 admits all its pods too.
    IngressBlock(Block, String),
    Name(NamePattern),
    Nodes(Selector),
    /// Replaced by what it names when the cluster is built.
    Services(Reference),
    /// Replaced by what it names when the cluster is built.
    BlockGroups(Reference, Vec<ipnet::IpNet>),
    /// The peer counts only if a fact outside the input holds.
    Provided(Box<Peer>, String),
}

impl Peer {
    pub(crate) fn provided(self, condition: String) -> Self {
        Self::Provided(Box::new(self), condition)
    }

    pub(crate) fn unconditional(&self) -> &Self {
        match self {
            Self::Provided(peer, _) => peer.unconditional(),
            peer => peer,
        }
    }

    pub(crate) fn block(&self) -> Option<&Block> {
        match self.unconditional() {
            Self::Block(block) | Self::IngressBlock(block, _) => Some(block),
            _ => None,
        }
    }
}

/// Other objects, by name or by labels. Without a namespace, in any.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reference {
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub labels: Selector,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entity {
    World,
    Cluster,
    Host,
    RemoteNode,
    ApiServer,
    /// Cilium's own Envoy, which is not an ingress controller's pods.
    CiliumIngress,
    /// `none`, and the identities that no object in the input has: `health`, `init`, `unmanaged`.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PortRule {
    pub ports: Ports,
    pub limit: Option<Limit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ports {
    Range(PortRange),
    Named(String, Protocol),
}

/// What a proxy lets through once the connection is open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Limit {
    Lookups(Vec<NamePattern>),
    /// Worded to follow "only some".
    Other(&'static str),
}
