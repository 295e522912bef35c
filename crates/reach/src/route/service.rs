//! From a Service's port to its backends and their ports.

use std::net::{IpAddr, Ipv4Addr};

use super::{Destination, Resolved, Resolver, branches, choose_port};
use crate::cluster::ServiceEntry;
use crate::cluster::party::{Host, Party};
use crate::model::error::Error;
use crate::model::objects::{Origin, PortRef, Service, ServicePort};
use crate::model::ports::Port;
use crate::route::target::Target;

/// The endpoint that Cilium lists for an Ingress or Gateway that its own proxy serves.
const CILIUM_PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 192, 192, 192));

impl<'w> Resolver<'w, '_> {
    pub(super) fn service(&self, namespace: &str, name: &str) -> Result<&'w ServiceEntry, Error> {
        self.cluster.service(namespace, name).ok_or_else(|| {
            let wanted = format!("{namespace}/{name}");
            let known = self.cluster.services().filter(|entry| !entry.assumed);
            let known = known
                .map(|entry| format!("svc/{}/{}", entry.service.namespace, entry.service.name));
            Error::unknown(format!("the input has no Service {wanted}"), &wanted, known)
        })
    }

    /// The trusted Services that have an address, or a load balancer's host name.
    pub(super) fn services_at(&mut self, external_address: &str) -> Vec<&'w ServiceEntry> {
        let address = external_address.parse().ok();
        let claims = |ServiceEntry { service, .. }: &&ServiceEntry| {
            service.external_addresses.iter().any(|own| own == external_address)
                || address.is_some_and(|address| service.cluster_addresses.contains(&address))
        };
        let claimants = self.cluster.services().filter(claims);
        claimants
            .filter(|entry| self.admits("Service", &entry.service.namespace, &entry.service.name))
            .collect()
    }

    /// Services can share an address, each with its own ports.
    pub(super) fn by_services(
        &mut self,
        services: &[&'w ServiceEntry],
        to: &Target,
    ) -> Resolved<'w> {
        let known: Vec<_> = services.iter().flat_map(|entry| ports_of(&entry.service)).collect();
        let names: Vec<_> = services.iter().map(|entry| entry.service.to_string()).collect();
        let port = choose_port(to, &names.join(" and "), &known, true)?;
        let mut destinations = Vec::new();
        for entry in services.iter().filter(|entry| listed(&entry.service, port).is_some()) {
            destinations.extend(self.through(entry, port)?);
        }
        Ok((port, branches(destinations)))
    }

    pub(super) fn by_service(&mut self, entry: &'w ServiceEntry, to: &Target) -> Resolved<'w> {
        let service = &entry.service;
        if service.external_name.is_some() {
            return self.alias(entry, to);
        } else if !service.headless {
            return self.by_services(&[entry], to);
        }
        // Its name gives the pods' own addresses, so nothing translates the port.
        let port = choose_port(to, service, &ports_of(service), false)?;
        if let Some(ServicePort { target: PortRef::Number(target), .. }) = listed(service, port)
            && *target != port.number
        {
            self.notes.push(format!("{service} is headless, so {port} is not sent on to {target}"));
        }
        let unchanged = PortRef::Number(port.number);
        Ok((port, branches(self.backends(entry, port, &unchanged, None)?)))
    }

    pub(super) fn through(
        &mut self,
        entry: &'w ServiceEntry,
        port: Port,
    ) -> Result<Vec<Destination<'w>>, Error> {
        let service = &entry.service;
        let listed = listed(service, port).ok_or_else(|| Error::Unknown {
            missing: format!("{service} has no port {port}"),
            nearest: super::list_ports(&ports_of(service)),
        })?;
        self.backends(entry, port, &listed.target, Some(listed))
    }

    fn backends(
        &mut self,
        entry: &'w ServiceEntry,
        port: Port,
        target: &PortRef,
        translated_by: Option<&ServicePort>,
    ) -> Result<Vec<Destination<'w>>, Error> {
        let (cluster, service) = (self.cluster, &entry.service);
        let is_dns = cluster.is_dns(service);
        let destination = |party, to| Destination {
            party,
            port: to,
            via: Some((service, port)),
            is_assumed: false,
        };
        let mut destinations = Vec::new();

        for endpoint in entry.pods.iter().map(|&id| &cluster.endpoints[id]) {
            let is_placeholder = endpoint.pod.origin == Origin::Placeholder;
            // A pod that lacks the named port is no backend for it.
            let to = match target {
                PortRef::Number(number) => Some(Port { number: *number, ..port }),
                PortRef::Name(_) if is_placeholder && is_dns => Some(port),
                PortRef::Name(name) => endpoint.pod.port_named(name, port.protocol),
            };
            if is_placeholder && is_dns {
                let labels: Vec<_> =
                    service.selector.iter().map(|(k, v)| format!("{k}={v}")).collect();
                let (namespace, labels) = (&service.namespace, labels.join(","));
                self.notes.push(format!(
                    "the input has no DNS pods; assumed in {namespace}, with {labels}"
                ));
            }
            let is_assumed = endpoint.pod.has_unknown_labels;
            destinations.extend(
                to.map(|to| Destination { is_assumed, ..destination(cluster.party(endpoint), to) }),
            );
        }

        for group in cluster.listed_endpoints(service).filter(|_| service.selector.is_empty()) {
            if group.addresses == [CILIUM_PROXY] {
                self.unknowns.push(format!(
                    "Cilium's own proxy, which serves {service} and is not evaluated"
                ));
                let proxy = Party::named("Cilium's proxy");
                return Ok(vec![Destination { is_assumed: true, ..destination(proxy, port) }]);
            }
            let to = translated_by.map_or(Some(port), |listed| {
                let same =
                    |(name, to): &&(_, Port)| *name == listed.name && to.protocol == port.protocol;
                group.ports.iter().find(same).map(|&(_, to)| to)
            });
            let Some(to) = to else { continue };
            for party in group.addresses.iter().flat_map(|&address| cluster.parties_at(address)) {
                if party.pod().is_none_or(|pod| self.admits("Pod", &pod.namespace, &pod.name)) {
                    destinations.push(destination(party, to));
                }
            }
        }

        if destinations.is_empty() && service.is_api_server() {
            let number = if let PortRef::Number(number) = target { *number } else { 6443 };
            self.notes.push(format!(
                "the input has no address for the API server; assumed on a node, port {number}"
            ));
            let host = Host { runs_api_server: Some(true), ..Host::default() };
            destinations.push(destination(Party::Node(host), Port::tcp(number)));
        }
        if destinations.is_empty() {
            let missing = match target {
                PortRef::Name(name) if !service.selector.is_empty() => {
                    format!(
                        "{service} sends {port} to the port named {name}, which no pod of it in the input declares"
                    )
                }
                _ => format!(
                    "{service} has no selector, and the input has no endpoint for its port {port}"
                ),
            };
            if entry.pods.iter().any(|&id| cluster.endpoints[id].pod.has_unknown_labels) {
                return Err(Error::NoBackend(missing));
            }
            let pods = entry.pods.iter().flat_map(|&id| &cluster.endpoints[id].pod.ports);
            let declared: Vec<_> =
                pods.map(|declared| (declared.name.as_deref(), declared.port)).collect();
            return Err(Error::Unknown { missing, nearest: super::list_ports(&declared) });
        }
        Ok(destinations)
    }

    /// A port on a node's address is a Service's node port, a pod's host port, or the node's own.
    pub(super) fn on_node(
        &mut self,
        node: &Party<'w>,
        port: Port,
    ) -> Result<Vec<Destination<'w>>, Error> {
        let cluster = self.cluster;
        for entry in cluster.services() {
            let Service { namespace, name, ports, .. } = &entry.service;
            let matches = |listed: &&ServicePort| {
                (listed.node_port, listed.port.protocol) == (Some(port.number), port.protocol)
            };
            if let Some(listed) = ports.iter().find(matches)
                && self.admits("Service", namespace, name)
            {
                return self.through(entry, listed.port);
            }
        }
        for endpoint in
            cluster.pods().filter(|endpoint| !endpoint.pod.host_network && !endpoint.pod.finished)
        {
            let pod = &endpoint.pod;
            let mapped = pod.ports.iter().find(|declared| {
                (declared.host_port, declared.port.protocol) == (Some(port.number), port.protocol)
            });
            if let Some(mapped) = mapped
                && pod.node.as_deref().is_none_or(|own| Some(own) == node.node())
                && self.admits("Pod", &pod.namespace, &pod.name)
            {
                return Ok(vec![Destination::direct(Party::Pod(endpoint), mapped.port)]);
            }
        }
        Ok(vec![Destination::direct(node.clone(), port)])
    }
}

pub(super) fn listed(service: &Service, port: Port) -> Option<&ServicePort> {
    service.ports.iter().find(|listed| listed.port == port)
}

pub(super) fn ports_of(service: &Service) -> Vec<(Option<&str>, Port)> {
    service.ports.iter().map(|listed| (listed.name.as_deref(), listed.port)).collect()
}
