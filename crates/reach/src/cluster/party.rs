//! One end of a connection.

use std::fmt;
use std::net::IpAddr;

use crate::cluster::{Cluster, Node};
use crate::model::identity::Endpoint;
use crate::model::objects::{Origin, Pod};
use crate::model::settings::Cni;

#[derive(Clone, Debug)]
pub(crate) enum Party<'w> {
    Pod(&'w Endpoint),
    Node(Host<'w>),
    Outside(External),
}

/// A node, or what shares its network.
#[derive(Clone, Debug, Default)]
pub(crate) struct Host<'w> {
    pub node: Option<&'w str>,
    pub address: Option<IpAddr>,
    pub pod: Option<&'w Pod>,
    /// `None` if the input does not tell whether an API server runs there.
    pub runs_api_server: Option<bool>,
    /// It is the node of the other end, whichever that is.
    pub is_local: bool,
    /// Names a node that is known only by what it does.
    pub role: Option<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct External {
    /// `None` for a host name, since nothing is ever looked up.
    pub address: Option<IpAddr>,
    pub name: Option<String>,
    pub is_api_server: bool,
    /// Names a sender whose address is not known.
    pub role: Option<&'static str>,
}

impl<'w> Party<'w> {
    pub(crate) fn at(address: IpAddr) -> Self {
        Self::Outside(External { address: Some(address), ..External::default() })
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::Outside(External { name: Some(name.to_owned()), ..External::default() })
    }

    pub(crate) fn endpoint(&self) -> Option<&'w Endpoint> {
        match self {
            Self::Pod(endpoint) => Some(endpoint),
            _ => None,
        }
    }

    pub(crate) fn pod(&self) -> Option<&'w Pod> {
        match self {
            Self::Pod(endpoint) => Some(&endpoint.pod),
            Self::Node(host) => host.pod,
            Self::Outside(_) => None,
        }
    }

    pub(crate) fn node(&self) -> Option<&'w str> {
        match self {
            Self::Pod(endpoint) => endpoint.pod.node.as_deref(),
            Self::Node(host) => host.node,
            Self::Outside(_) => None,
        }
    }

    /// The address that a CIDR would be compared with.
    pub(crate) fn address(&self) -> Option<IpAddr> {
        match self {
            Self::Pod(_) => None,
            Self::Node(Host { address, .. }) | Self::Outside(External { address, .. }) => *address,
        }
    }
}

impl fmt::Display for Party<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(pod) = self.pod() {
            return match pod.origin {
                Origin::Placeholder => f.write_str(&pod.name),
                _ => write!(f, "{}/{}", pod.namespace, pod.name),
            };
        }
        match (self, self.address()) {
            (
                Self::Node(Host { role: Some(role), .. })
                | Self::Outside(External { role: Some(role), .. }),
                _,
            ) => f.write_str(role),
            (Self::Node(Host { node: Some(node), .. }), _) => write!(f, "node {node}"),
            (Self::Outside(External { name: Some(name), .. }), _) => f.write_str(name),
            (_, Some(address)) => address.fmt(f),
            (Self::Node(_), None) => f.write_str("the API server"),
            (_, None) => f.write_str("the node's resolver"),
        }
    }
}

impl Cluster {
    /// Under Cilium, a pod on the host network is its node.
    pub(crate) fn party<'w>(&'w self, endpoint: &'w Endpoint) -> Party<'w> {
        if !endpoint.pod.host_network || self.cni == Cni::Kubernetes {
            return Party::Pod(endpoint);
        }
        self.node_of(&endpoint.pod)
    }

    /// Whether some plugins would take a party for its node, and others for a pod.
    pub(crate) fn may_be_its_node(&self, party: &Party<'_>) -> bool {
        !self.settings.like_netpol_analyzer
            && party.endpoint().is_some_and(|endpoint| endpoint.pod.host_network)
    }

    pub(crate) fn node_of<'w>(&'w self, pod: &'w Pod) -> Party<'w> {
        let host = self.host(pod.node.as_deref(), pod.addresses.first().copied());
        Party::Node(Host { pod: Some(pod), ..host })
    }

    /// Indices of the policies that select a party, or for a node, that might.
    pub(crate) fn policies_of<'w>(&'w self, party: &Party<'w>) -> &'w [usize] {
        match party {
            Party::Pod(endpoint) => &endpoint.policies,
            Party::Node(_) => &self.host_policies,
            Party::Outside(_) => &[],
        }
    }

    /// The addresses that a node may have, where the input lists the nodes. An API server that is
    /// only assumed to be on one may have any.
    pub(crate) fn node_addresses(&self, party: &Party<'_>) -> Vec<IpAddr> {
        let Party::Node(host) = party else { return Vec::new() };
        let may_be = |(name, node): &(&String, &Node)| {
            node.labels.is_some()
                && (host.pod.is_some() || host.role.is_some())
                && host.node.is_none_or(|own| own == *name)
        };
        self.nodes
            .iter()
            .filter(may_be)
            .flat_map(|(_, node)| node.addresses.iter().copied())
            .collect()
    }

    /// The pods that have an address, else its node, else the outside.
    pub(crate) fn parties_at(&self, address: IpAddr) -> Vec<Party<'_>> {
        let matches = |endpoint: &&Endpoint| {
            !endpoint.pod.host_network
                && !endpoint.pod.finished
                && endpoint.pod.addresses.contains(&address)
        };
        let pods: Vec<_> = self.pods().filter(matches).map(Party::Pod).collect();
        if !pods.is_empty() {
            return pods;
        }
        let node = self.nodes.iter().find(|(_, node)| node.addresses.contains(&address));
        let node = node.map(|(name, _)| name.as_str());
        let is_api_server = self.api_server_addresses().any(|known| known == address);
        // Where the input lists the nodes, an API server that is on none of them is outside.
        let nodes_are_listed = self.nodes.values().any(|node| node.labels.is_some());
        let on_host_network = || {
            self.pods().any(|endpoint| {
                endpoint.pod.host_network && endpoint.pod.addresses.contains(&address)
            })
        };
        if node.is_some() || (is_api_server && !nodes_are_listed) || on_host_network() {
            return vec![Party::Node(self.host(node, Some(address)))];
        }
        vec![Party::Outside(External {
            address: Some(address),
            is_api_server,
            ..External::default()
        })]
    }

    fn host<'w>(&'w self, node: Option<&'w str>, address: Option<IpAddr>) -> Host<'w> {
        let listed = node.and_then(|name| self.nodes.get(name)).map(|node| &node.addresses);
        let own: Vec<_> = listed.into_iter().flatten().copied().chain(address).collect();
        let api_servers: Vec<_> = self.api_server_addresses().collect();
        let runs_api_server = (!own.is_empty() && !api_servers.is_empty())
            .then(|| own.iter().any(|address| api_servers.contains(address)));
        Host { node, address, runs_api_server, ..Host::default() }
    }

    fn api_server_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let service = self.service("default", "kubernetes").into_iter();
        let listed = service.flat_map(|entry| self.listed_endpoints(&entry.service));
        listed.flat_map(|listed| listed.addresses.iter().copied())
    }
}
