//! Who the tenants are, and which connections between them are meant to be open.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::dns_name::glob_matches;
use crate::model::ports::{Port, PortSet};
use crate::route::Route;

#[derive(Default)]
pub struct Tenancy {
    /// Each tenant's namespace, with those of its ancestors.
    pub tenants: BTreeMap<String, BTreeSet<String>>,
    /// The namespaces that a selector could not be tried on, since the input lacks their labels.
    pub unlabelled: Vec<String>,
    pub exceptions: Vec<Exception>,
    pub shared: Vec<SharedPath>,
}

/// Ports that may be open from some namespaces to others. In a name, `*` stands for any text.
#[derive(Clone, Debug)]
pub struct Exception {
    pub from: String,
    pub to: String,
    pub ports: PortSet,
}

impl Exception {
    pub(super) fn is_from(&self, namespace: &str) -> bool {
        glob_matches(&self.from, namespace)
    }

    pub(super) fn is_to(&self, namespace: &str) -> bool {
        glob_matches(&self.to, namespace)
    }
}

/// One port of one workload, which some namespaces need on their way to a shared service.
pub struct SharedPath {
    pub(super) senders: Arc<BTreeSet<String>>,
    pub(super) workload: String,
    pub(super) port: Port,
}

impl Route<'_> {
    /// The hops that these namespaces' connections take.
    pub fn shared_paths(&self, consumers: &Arc<BTreeSet<String>>) -> Vec<SharedPath> {
        let paths = self.hops().into_iter().filter_map(|(proxy, to)| {
            let senders = match proxy {
                Some(proxy) => Arc::new([proxy.party.pod()?.namespace.clone()].into()),
                None => Arc::clone(consumers),
            };
            Some(SharedPath { senders, workload: to.party.pod()?.workload_label(), port: to.port })
        });
        paths.collect()
    }
}
