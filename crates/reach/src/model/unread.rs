//! A part of the input that could not be read or rendered, and what it could change.

use crate::model::dns_name::glob_matches;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unread {
    /// `None` if its objects may be in any.
    pub namespace: Option<String>,
    pub policies: UnreadPolicies,
    /// Whether it may make pods, Services or routes.
    pub has_workloads: bool,
    /// The host names that its text mentions, with `*` for what a template leaves open.
    pub hosts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum UnreadPolicies {
    None,
    /// NetworkPolicies, which isolate and allow but cannot deny.
    Kubernetes,
    /// Whichever the cluster's CNI has.
    Any,
    /// Of a kind that can deny.
    Denying,
}

impl Unread {
    pub(crate) fn mentions(&self, host: &str) -> bool {
        self.hosts.iter().any(|pattern| glob_matches(pattern, host))
    }
}
