//! Which metrics endpoint knows a namespace's buckets.

use std::collections::HashMap;
use std::sync::Arc;

use tenantry_controller::ancestry::ancestor;
use tenantry_controller::{Change, Object, Reduce, names};
use tenantry_net::BaseUrl;

use super::size::Cause;

pub(super) const PLACEHOLDER: &str = "{namespace}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// The namespace has not been seen yet.
    Undecided,
    To(Endpoint),
    Nowhere(Cause),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Endpoint {
    pub url: BaseUrl,
    /// Whether whoever pays for the bucket may be able to write to it.
    pub is_tenants: bool,
}

/// The namespaces that host a tenant's monitoring and its SeaweedFS, by its own labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stacks {
    monitoring: Option<String>,
    seaweedfs: Option<String>,
    has_parent: bool,
}

impl Reduce for Stacks {
    fn reduce(namespace: Object) -> Self {
        // A label value may hold dots, and would then name some other host in the URL.
        let label =
            |key| namespace.metadata.labels.get(key).filter(|value| names::is_dns_label(value));
        Self {
            monitoring: label("namespace.cozystack.io/monitoring").map(str::to_owned),
            seaweedfs: label("namespace.cozystack.io/seaweedfs").map(str::to_owned),
            has_parent: (namespace.metadata.labels.iter().filter_map(|(key, _)| ancestor(key)))
                .any(|name| *name != *namespace.metadata.name),
        }
    }
}

pub(crate) enum Routing {
    Fixed(BaseUrl),
    Discovered(Discovery),
}

pub(crate) struct Discovery {
    pattern: String,
    namespaces: HashMap<Arc<str>, Stacks>,
    listed: bool,
    failing: bool,
}

impl Routing {
    pub(crate) fn discovered(pattern: String) -> Self {
        Self::Discovered(Discovery {
            pattern,
            namespaces: HashMap::new(),
            listed: false,
            failing: false,
        })
    }

    /// Returns whether a route may have changed.
    pub(crate) fn apply(&mut self, change: Change<Stacks>) -> bool {
        let Self::Discovered(discovery) = self else { return false };
        match change {
            Change::Applied(key, stacks) => {
                return discovery.namespaces.insert(key.name, stacks.clone()) != Some(stacks);
            }
            Change::Deleted(key) => drop(discovery.namespaces.remove(&key.name)),
            Change::Synced => (discovery.listed, discovery.failing) = (true, false),
            Change::Stale => discovery.failing = true,
        }
        true
    }

    pub(crate) fn route(&self, namespace: &str) -> Route {
        match self {
            Self::Fixed(endpoint) => {
                Route::To(Endpoint { url: endpoint.clone(), is_tenants: false })
            }
            Self::Discovered(discovery) => discovery.route(namespace),
        }
    }
}

impl Discovery {
    fn route(&self, namespace: &str) -> Route {
        let Some(tenant) = self.namespaces.get(namespace).filter(|_| self.listed) else {
            return if self.failing {
                Route::Nowhere(Cause::NamespaceUnreadable)
            } else {
                Route::Undecided
            };
        };
        // The sizes are in the stack that scrapes SeaweedFS, which need not be the tenant's own.
        let stack = match &tenant.seaweedfs {
            None => tenant.monitoring.as_ref(),
            Some(host) => (self.namespaces.get(host.as_str()))
                .and_then(|host| host.monitoring.as_ref())
                // The root tenant may lack the label that its children have.
                .or(tenant.monitoring.as_ref().filter(|&stack| stack == host)),
        };
        let url =
            stack.and_then(|stack| BaseUrl::parse(&self.pattern.replace(PLACEHOLDER, stack)).ok());
        // The root of the tree is the platform's. Any other parent is a tenant, who may pay for its children.
        let is_tenants = stack.is_some_and(|stack| {
            stack == namespace
                || self.namespaces.get(stack.as_str()).is_some_and(|host| host.has_parent)
        });
        url.map_or(Route::Nowhere(Cause::NoEndpoint), |(url, _)| {
            Route::To(Endpoint { url, is_tenants })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tenantry_controller::Key;

    use super::*;

    #[test]
    fn the_stack_that_monitors_seaweedfs_is_asked() {
        let mut routing = Routing::discovered("http://vm.{namespace}.svc".to_owned());
        let table = [
            ("root", "root", "root", Some("root")),
            ("own-monitoring", "own-monitoring", "root", Some("root")),
            ("own-seaweedfs", "root", "own-seaweedfs", Some("root")),
            ("own-both", "own-both", "own-both", Some("own-both")),
            ("no-seaweedfs", "root", "", Some("root")),
            ("bare", "", "", None),
            ("child-of-bare", "bare", "bare", Some("bare")),
            ("monitored-child-of-bare", "monitored-child-of-bare", "bare", None),
            ("steering", "other.example", "", None),
        ];
        for (name, monitoring, seaweedfs, _) in table {
            let labels = json!({
                "namespace.cozystack.io/monitoring": monitoring,
                "namespace.cozystack.io/seaweedfs": seaweedfs,
            });
            let object = serde_json::from_value(json!({"metadata": {"labels": labels}})).unwrap();
            routing.apply(Change::Applied(Key::new("", name), Stacks::reduce(object)));
        }
        assert_eq!(routing.route("root"), Route::Undecided, "its host may not be listed yet");
        routing.apply(Change::Synced);
        routing.apply(Change::Stale);
        for (name, _, _, stack) in table {
            let url =
                stack.map(|stack| BaseUrl::parse(&format!("http://vm.{stack}.svc")).unwrap().0);
            assert_eq!(
                routing.route(name),
                url.map_or(Route::Nowhere(Cause::NoEndpoint), |url| Route::To(Endpoint {
                    url,
                    is_tenants: stack == Some(name)
                })),
                "{name}"
            );
        }
        assert_eq!(routing.route("unseen"), Route::Nowhere(Cause::NamespaceUnreadable));
    }
}
