//! The allow rules that a fix adds, before they are written as policies.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::model::policy::Direction;
use crate::model::ports::Port;
use crate::model::selector::Selector;
use crate::model::settings::Cni;

/// What it takes to open a path. It has no policy if nothing blocks that an allow rule can open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    pub(super) cni: Cni,
    /// By namespace and direction, then by the pods that they are for.
    pub(super) grants: BTreeMap<(String, Direction), BTreeMap<Selector, BTreeSet<AllowRule>>>,
    pub(super) obstacles: BTreeSet<String>,
    pub(super) unknowns: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AllowRule {
    pub(super) port: Port,
    /// Set for a DNS lookup, which falls back to TCP.
    pub(super) dns: Option<Dns>,
    pub(super) peer: AllowedPeer,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dns {
    Plain,
    /// Through Cilium's proxy, for the names that match.
    Proxied(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AllowedPeer {
    Pods(Selector, BTreeSet<String>),
    Entities(&'static [&'static str]),
    Address(IpAddr),
    Name(String),
}

impl Fix {
    /// What no allow rule can overcome, such as a deny rule. With any, the path stays blocked.
    pub fn obstacles(&self) -> impl Iterator<Item = &str> {
        self.obstacles.iter().map(String::as_str)
    }

    /// What the verdict will still depend on once the policies are in place.
    pub fn unknowns(&self) -> impl Iterator<Item = &str> {
        self.unknowns.iter().map(String::as_str)
    }

    /// The namespaces that get a policy.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.grants.keys().map(|(namespace, _)| namespace.as_str())
    }

    /// Joins the fixes of many sources, so that the backend's namespace gets one policy for all.
    pub fn merge(&mut self, other: Self) {
        for (place, subjects) in other.grants {
            let own = self.grants.entry(place).or_default();
            for (subject, grants) in subjects {
                own.entry(subject).or_default().extend(grants);
            }
        }
        self.obstacles.extend(other.obstacles);
        self.unknowns.extend(other.unknowns);
    }
}
