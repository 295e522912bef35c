//! From a Service's port to its backends and their ports.

use std::net::{IpAddr, Ipv4Addr};

use super::{Landing, Resolved, Resolver, choose_port, ways};
use crate::error::Error;
use crate::objects::{Origin, PortRef, Service, ServicePort};
use crate::party::{Host, Party};
use crate::ports::Port;
use crate::target::Target;
use crate::world::Backed;

/// The endpoint that Cilium lists for an Ingress or Gateway that its own proxy serves.
const CILIUM_PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 192, 192, 192));

impl<'w> Resolver<'w, '_> {
    pub(super) fn service(&self, namespace: &str, name: &str) -> Result<&'w Backed, Error> {
        self.world.service(namespace, name).ok_or_else(|| {
            let wanted = format!("{namespace}/{name}");
            let known = self.world.services().filter(|backed| !backed.assumed);
            let known = known.map(|it| format!("svc/{}/{}", it.service.namespace, it.service.name));
            Error::unknown(format!("the input has no Service {wanted}"), &wanted, known)
        })
    }

    /// The trusted Services that have an address, or a load balancer's host name.
    pub(super) fn services_at(&mut self, front: &str) -> Vec<&'w Backed> {
        let address = front.parse().ok();
        let claims = |Backed { service, .. }: &&Backed| {
            service.fronts.iter().any(|own| own == front)
                || address.is_some_and(|address| service.cluster_addresses.contains(&address))
        };
        let claimants = self.world.services().filter(claims);
        claimants
            .filter(|it| self.admits("Service", &it.service.namespace, &it.service.name))
            .collect()
    }

    /// Services can share an address, each with its own ports.
    pub(super) fn by_services(&mut self, services: &[&'w Backed], to: &Target) -> Resolved<'w> {
        let known: Vec<_> = services.iter().flat_map(|backed| ports_of(&backed.service)).collect();
        let names: Vec<_> = services.iter().map(|backed| backed.service.to_string()).collect();
        let port = choose_port(to, &names.join(" and "), &known, true)?;
        let mut landings = Vec::new();
        for backed in services.iter().filter(|backed| listed(&backed.service, port).is_some()) {
            landings.extend(self.through(backed, port)?);
        }
        Ok((port, ways(landings)))
    }

    pub(super) fn by_service(&mut self, backed: &'w Backed, to: &Target) -> Resolved<'w> {
        let service = &backed.service;
        if service.external_name.is_some() {
            return self.alias(backed, to);
        } else if !service.headless {
            return self.by_services(&[backed], to);
        }
        // Its name gives the pods' own addresses, so nothing translates the port.
        let port = choose_port(to, service, &ports_of(service), false)?;
        if let Some(ServicePort { target: PortRef::Number(target), .. }) = listed(service, port)
            && *target != port.number
        {
            self.notes.push(format!("{service} is headless, so {port} is not sent on to {target}"));
        }
        let unchanged = PortRef::Number(port.number);
        Ok((port, ways(self.backends(backed, port, &unchanged, None)?)))
    }

    pub(super) fn through(
        &mut self,
        backed: &'w Backed,
        port: Port,
    ) -> Result<Vec<Landing<'w>>, Error> {
        let service = &backed.service;
        let listed = listed(service, port).ok_or_else(|| Error::Unknown {
            missing: format!("{service} has no port {port}"),
            nearest: super::list_ports(&ports_of(service)),
        })?;
        self.backends(backed, port, &listed.target, Some(listed))
    }

    fn backends(
        &mut self,
        backed: &'w Backed,
        port: Port,
        target: &PortRef,
        translated_by: Option<&ServicePort>,
    ) -> Result<Vec<Landing<'w>>, Error> {
        let (world, service) = (self.world, &backed.service);
        let is_dns = world.is_dns(service);
        let landing =
            |party, to| Landing { party, port: to, via: Some((service, port)), guessed: false };
        let mut landings = Vec::new();

        for endpoint in backed.pods.iter().map(|&id| &world.endpoints[id]) {
            let is_stand_in = endpoint.pod.origin == Origin::StandIn;
            // A pod that lacks the named port is no backend for it.
            let to = match target {
                PortRef::Number(number) => Some(Port { number: *number, ..port }),
                PortRef::Name(_) if is_stand_in && is_dns => Some(port),
                PortRef::Name(name) => endpoint.pod.port_named(name, port.protocol),
            };
            if is_stand_in && is_dns {
                let labels: Vec<_> =
                    service.selector.iter().map(|(k, v)| format!("{k}={v}")).collect();
                let (namespace, labels) = (&service.namespace, labels.join(","));
                self.notes.push(format!(
                    "the input has no DNS pods; assumed in {namespace}, with {labels}"
                ));
            }
            let guessed = endpoint.pod.is_unseen;
            landings.extend(to.map(|to| Landing { guessed, ..landing(world.party(endpoint), to) }));
        }

        for group in world.listed_endpoints(service).filter(|_| service.selector.is_empty()) {
            if group.addresses == [CILIUM_PROXY] {
                self.doubts.push(format!(
                    "Cilium's own proxy, which serves {service} and is not evaluated"
                ));
                let proxy = Party::named("Cilium's proxy");
                return Ok(vec![Landing { guessed: true, ..landing(proxy, port) }]);
            }
            let to = translated_by.map_or(Some(port), |listed| {
                let same =
                    |(name, to): &&(_, Port)| *name == listed.name && to.protocol == port.protocol;
                group.ports.iter().find(same).map(|&(_, to)| to)
            });
            let Some(to) = to else { continue };
            for party in group.addresses.iter().flat_map(|&address| world.parties_at(address)) {
                if party.pod().is_none_or(|pod| self.admits("Pod", &pod.namespace, &pod.name)) {
                    landings.push(landing(party, to));
                }
            }
        }

        if landings.is_empty() && service.is_api_server() {
            let number = if let PortRef::Number(number) = target { *number } else { 6443 };
            self.notes.push(format!(
                "the input has no address for the API server; assumed on a node, port {number}"
            ));
            let host = Host { runs_api_server: Some(true), ..Host::default() };
            landings.push(landing(Party::Node(host), Port::tcp(number)));
        }
        if landings.is_empty() {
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
            if backed.pods.iter().any(|&id| world.endpoints[id].pod.is_unseen) {
                return Err(Error::NoBackend(missing));
            }
            let pods = backed.pods.iter().flat_map(|&id| &world.endpoints[id].pod.ports);
            let declared: Vec<_> = pods.map(|it| (it.name.as_deref(), it.port)).collect();
            return Err(Error::Unknown { missing, nearest: super::list_ports(&declared) });
        }
        Ok(landings)
    }

    /// A port on a node's address is a Service's node port, a pod's host port, or the node's own.
    pub(super) fn on_node(
        &mut self,
        node: &Party<'w>,
        port: Port,
    ) -> Result<Vec<Landing<'w>>, Error> {
        let world = self.world;
        for backed in world.services() {
            let Service { namespace, name, ports, .. } = &backed.service;
            let is_it = |it: &&ServicePort| {
                (it.node_port, it.port.protocol) == (Some(port.number), port.protocol)
            };
            if let Some(listed) = ports.iter().find(is_it)
                && self.admits("Service", namespace, name)
            {
                return self.through(backed, listed.port);
            }
        }
        for endpoint in world.pods().filter(|it| !it.pod.host_network && !it.pod.finished) {
            let pod = &endpoint.pod;
            let mapped = pod
                .ports
                .iter()
                .find(|it| (it.host_port, it.port.protocol) == (Some(port.number), port.protocol));
            if let Some(mapped) = mapped
                && pod.node.as_deref().is_none_or(|own| Some(own) == node.node())
                && self.admits("Pod", &pod.namespace, &pod.name)
            {
                return Ok(vec![Landing::direct(Party::Pod(endpoint), mapped.port)]);
            }
        }
        Ok(vec![Landing::direct(node.clone(), port)])
    }
}

pub(super) fn listed(service: &Service, port: Port) -> Option<&ServicePort> {
    service.ports.iter().find(|listed| listed.port == port)
}

pub(super) fn ports_of(service: &Service) -> Vec<(Option<&str>, Port)> {
    service.ports.iter().map(|listed| (listed.name.as_deref(), listed.port)).collect()
}
