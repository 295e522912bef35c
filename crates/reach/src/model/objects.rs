//! What the engine keeps of the objects that are not policies.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use serde::Serialize;
use serde::ser::SerializeMap;
use tenantry_manifests::Location;

use crate::model::ports::{Port, Protocol};
use crate::model::selector::{Labels, list_labels};

/// Names an object, and says where it was written if it came from a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectRef {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub location: Option<Location>,
}

impl ObjectRef {
    /// ` (file:line)`, or nothing for an object from a cluster.
    pub(crate) fn place(&self) -> String {
        self.location.as_ref().map_or(String::new(), |location| format!(" ({location})"))
    }

    /// `namespace/name`, or the name of a cluster-scoped object.
    pub fn key(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{namespace}/{}", self.name),
            None => self.name.clone(),
        }
    }

    /// Empty for a cluster-scoped object.
    pub(crate) fn namespace_name(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

impl Serialize for ObjectRef {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(5))?;
        map.serialize_entry("kind", &self.kind)?;
        map.serialize_entry("namespace", &self.namespace)?;
        map.serialize_entry("name", &self.name)?;
        map.serialize_entry("file", &self.location.as_ref().map(|at| &*at.file))?;
        map.serialize_entry("line", &self.location.as_ref().map(|at| at.line))?;
        map.end()
    }
}

/// A pod, or the pods that a workload's template will make.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(crate) struct Pod {
    pub origin: Origin,
    pub namespace: String,
    pub name: String,
    /// The workload that connection lists name it by: its controller, else itself.
    pub workload_kind: String,
    pub workload: String,
    pub labels: Labels,
    /// Those of the object that a template is in. Its pods do not get them.
    pub workload_labels: Labels,
    pub account: String,
    pub ports: Vec<ContainerPort>,
    pub addresses: Vec<IpAddr>,
    pub hostname: Option<String>,
    pub node: Option<String>,
    pub host_network: bool,
    /// It has run to its end, so it backs no Service and its address may be another's.
    pub finished: bool,
    /// It stands in for the pods of a Service that has none, which may have more labels than these.
    pub has_unknown_labels: bool,
    pub resolver: Resolver,
    /// The Ingress classes and controller names that its command line claims.
    pub serves_ingress: Vec<String>,
    /// The addresses at which it answers lookups on its node, if it is NodeLocal DNSCache.
    pub caches_dns_at: Vec<IpAddr>,
    /// It is the template of a DaemonSet that no node keeps away.
    pub runs_on_every_node: bool,
}

/// Which pods of a namespace one end of a question is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodChoice {
    /// A pod or a workload. `name[Kind]` says which is meant.
    Named(String),
    /// Every pod and workload.
    All,
    /// A new pod with these labels.
    New(Labels),
}

impl fmt::Display for PodChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::All => f.write_str("*"),
            Self::New(labels) => f.write_str(&list_labels(labels)),
        }
    }
}

/// Stands for a label value that is chosen when the pod is made. No selector can spell it.
pub(crate) const VALUE_NOT_YET_KNOWN: &str = "<generated>";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    Live,
    Template,
    /// Made up for a question: a namespace's next pod, or the backend of a Service that has none.
    #[default]
    Placeholder,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Resolver {
    #[default]
    Cluster,
    /// The node's, at an address that the input does not give.
    Node,
    Servers(Vec<IpAddr>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ContainerPort {
    pub name: Option<String>,
    pub port: Port,
    pub host_port: Option<u16>,
}

impl Pod {
    /// As connection lists name it: `namespace/name[Kind]`.
    pub(crate) fn workload_label(&self) -> String {
        match self.origin {
            Origin::Placeholder => self.name.clone(),
            _ => format!("{}/{}[{}]", self.namespace, self.workload, self.workload_kind),
        }
    }

    pub(crate) fn port_named(&self, name: &str, protocol: Protocol) -> Option<Port> {
        let mut ports = self.ports.iter().filter(|declared| declared.port.protocol == protocol);
        ports.find(|declared| declared.name.as_deref() == Some(name)).map(|declared| declared.port)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub(crate) struct Service {
    pub namespace: String,
    pub name: String,
    /// Empty if its endpoints are kept by hand.
    pub selector: Labels,
    pub ports: Vec<ServicePort>,
    pub headless: bool,
    pub load_balancer: bool,
    pub external_name: Option<String>,
    pub cluster_addresses: Vec<IpAddr>,
    pub external_addresses: Vec<ExternalAddress>,
    /// `internalTrafficPolicy: Local`.
    pub is_internally_local: bool,
    /// `externalTrafficPolicy: Local`.
    pub is_externally_local: bool,
    /// Who may use its load balancer. Empty is everybody.
    pub source_ranges: Vec<IpNet>,
}

impl Service {
    /// It goes by the pod's own labels, also those that Cilium drops.
    pub(crate) fn selects(&self, pod: &Pod) -> bool {
        !pod.finished
            && !self.selector.is_empty()
            && self.selector.iter().all(|(key, value)| pod.labels.get(key) == Some(value))
    }
}

/// An address or host name that a Service has outside the cluster.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ExternalAddress {
    pub text: String,
    pub entry: Entry,
}

/// How a connection enters a Service, which decides what happens to it before policy sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    /// The sender dials the pod itself, as a proxy or the client of a headless Service does.
    Direct,
    ClusterIp,
    NodePort,
    ExternalIp,
    /// A load balancer's address, which nodes translate themselves.
    Balancer,
    /// A load balancer outside the cluster, which ends the connection and opens another.
    Proxy,
    /// That other connection.
    BehindProxy,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Service {}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ServicePort {
    pub name: Option<String>,
    pub port: Port,
    pub target: PortRef,
    pub node_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PortRef {
    Number(u16),
    Name(String),
}

/// Part of an EndpointSlice or of an Endpoints object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListedEndpoints {
    pub service: String,
    pub addresses: Vec<IpAddr>,
    pub ports: Vec<(Option<String>, Port)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ingress {
    pub class: Option<String>,
    pub paths: Vec<IngressPath>,
    pub tls_hosts: Vec<String>,
    /// The addresses and host names in its status.
    pub external_addresses: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IngressPath {
    pub host: String,
    pub path: PathMatch,
    /// `None` for a backend that is no Service.
    pub backend: Option<(String, PortRef)>,
}

/// The default is every path.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PathMatch {
    pub text: String,
    pub exact: bool,
}

impl PathMatch {
    /// How well it fits a path; more is better.
    pub(crate) fn rank(&self, path: &str) -> Option<(usize, bool)> {
        let prefix = self.text.trim_end_matches('/');
        let below = |rest: &str| rest.is_empty() || rest.starts_with('/');
        let fits = if self.exact {
            self.text == path
        } else {
            path.strip_prefix(prefix).is_some_and(below)
        };
        fits.then_some((prefix.len(), self.exact))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IngressClass {
    pub controller: Option<String>,
    pub is_default: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Cluster,
    Namespaced,
}
