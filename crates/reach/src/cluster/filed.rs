//! An index of the objects that say where a name leads, so that no question scans them all.

use std::collections::{HashMap, HashSet};

use crate::model::resource::{Content, Resource};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filed {
    /// The Ingresses, routes and Gateways that have this host name or pattern.
    Host(String),
    /// The Services and Gateways that have this address, or a load balancer of this name.
    Address(String),
    /// The Gateway of this namespace and name.
    Gateway(String, String),
    /// The routes without host names that ask for that Gateway.
    CatchAll(String, String),
    /// The ReferenceGrants of a namespace.
    Grants(String),
    /// IngressClasses and GatewayClasses.
    Class,
}

pub(super) fn file(resources: &[Resource]) -> HashMap<Filed, Vec<Resource>> {
    let mut filed: HashMap<_, Vec<_>> = HashMap::new();
    for resource in resources {
        for key in keys(resource) {
            filed.entry(key).or_default().push(resource.clone());
        }
    }
    filed
}

fn keys(resource: &Resource) -> HashSet<Filed> {
    let namespace = || resource.object().namespace_name().to_owned();
    match &resource.0.content {
        Content::Service(service) => {
            let outside = service.external_addresses.iter().map(|address| address.text.clone());
            let inside = service.cluster_addresses.iter().map(ToString::to_string);
            outside.chain(inside).map(Filed::Address).collect()
        }
        Content::Ingress(ingress) => {
            ingress.paths.iter().map(|path| Filed::Host(path.host.clone())).collect()
        }
        Content::Gateway(gateway) => {
            let hosts = gateway.listeners.iter().filter_map(|listener| listener.hostname.clone());
            let addresses = gateway.addresses.iter().cloned().map(Filed::Address);
            let own = Filed::Gateway(namespace(), resource.object().name.clone());
            hosts.map(Filed::Host).chain(addresses).chain([own]).collect()
        }
        Content::GatewayRoute(route) if route.hostnames.is_empty() => {
            let parents = route.parents.iter();
            parents
                .map(|parent| Filed::CatchAll(parent.namespace.clone(), parent.name.clone()))
                .collect()
        }
        Content::GatewayRoute(route) => route.hostnames.iter().cloned().map(Filed::Host).collect(),
        Content::ReferenceGrant(_) => HashSet::from([Filed::Grants(namespace())]),
        Content::IngressClass(_) | Content::GatewayClass(_) => HashSet::from([Filed::Class]),
        _ => HashSet::new(),
    }
}
