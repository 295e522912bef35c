//! What the engine keeps of Gateway API's objects.

use crate::model::objects::PathMatch;
use crate::model::ports::Port;
use crate::model::selector::Selector;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Gateway {
    pub class: String,
    pub listeners: Vec<Listener>,
    /// The addresses and host names in its spec and status.
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Listener {
    pub name: String,
    pub port: Port,
    /// `HTTP`, `HTTPS`, `TLS`, `TCP` or `UDP`.
    pub protocol: String,
    pub hostname: Option<String>,
    /// The namespaces whose routes it takes, by their labels. `None` is its own alone.
    pub namespaces: Option<Selector>,
    /// The kinds of route that it takes.
    pub kinds: Vec<String>,
}

/// An HTTPRoute, GRPCRoute, TLSRoute, TCPRoute or UDPRoute.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GatewayRoute {
    pub parents: Vec<ObjectLink>,
    pub hostnames: Vec<String>,
    pub rules: Vec<RouteRule>,
}

/// A `parentRef` or a `backendRef`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObjectLink {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub section: Option<String>,
    pub port: Option<u16>,
}

/// One match of one rule.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RouteRule {
    pub path: PathMatch,
    /// It also asks for a header, a method or a pattern, which a question does not give.
    pub is_conditional: bool,
    /// Without those of weight 0.
    pub backends: Vec<ObjectLink>,
    /// A filter may answer in place of a backend, as a redirect does.
    pub has_own_answer: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ReferenceGrant {
    /// The kind and namespace of the routes that may refer.
    pub from: Vec<(String, String)>,
    /// The Services that they may refer to. `None` is all.
    pub services: Vec<Option<String>>,
}

/// How well a pattern fits a host; more is better. Unlike an Ingress's, its `*.` spans labels.
pub(crate) fn host_rank(pattern: &str, host: &str) -> Option<usize> {
    match pattern.strip_prefix('*') {
        Some(suffix) => host.ends_with(suffix).then_some(suffix.len()),
        None => (pattern == host).then_some(usize::MAX),
    }
}
