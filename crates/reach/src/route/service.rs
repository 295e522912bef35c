//! From a Service's port to its backends and their ports.

use std::net::{IpAddr, Ipv4Addr};

use super::{Branch, Destination, Resolved, Resolver, branches, choose_port, keep_best};
use crate::cluster::ServiceEntry;
use crate::cluster::filed::Filed;
use crate::cluster::party::{External, Host, Party};
use crate::model::error::{Error, nearest};
use crate::model::lists::distinct;
use crate::model::objects::{Entry, ExternalAddress, Origin, PortRef, Service, ServicePort};
use crate::model::ports::Port;
use crate::model::resource::Content;
use crate::model::selector::list_labels;
use crate::route::target::Target;

/// The endpoint that Cilium lists for an Ingress or Gateway that its own proxy serves.
const CILIUM_PROXY: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 192, 192, 192));

/// A Service, and the address at which it is entered.
#[derive(Clone, Copy)]
pub(super) struct Door<'w> {
    pub to: &'w ServiceEntry,
    /// `None` for its ClusterIP, and for a load balancer that has no address yet.
    address: Option<&'w ExternalAddress>,
    entry: Entry,
}

impl<'w> Door<'w> {
    fn inner(to: &'w ServiceEntry) -> Self {
        Self { to, address: None, entry: Entry::ClusterIp }
    }

    /// Of a proxy's Services, those that its clients use. Its webhook and metrics have some too.
    pub(super) fn outer(mut services: Vec<&'w ServiceEntry>, port: Port) -> Vec<Self> {
        services.retain(|entry| listed(&entry.service, port).is_some());
        let door = |to: &'w ServiceEntry| match to.service.external_addresses.first() {
            Some(address) => Self { to, address: Some(address), entry: address.entry },
            None if to.service.load_balancer => Self { to, address: None, entry: Entry::Balancer },
            None => Self { to, address: None, entry: Entry::Direct },
        };
        let mut doors = services.into_iter().map(door).collect();
        keep_best(&mut doors, |door: &Self| Some(door.entry != Entry::Direct));
        doors
    }
}

impl<'w> Resolver<'w, '_> {
    pub(super) fn service(&self, namespace: &str, name: &str) -> Result<&'w ServiceEntry, Error> {
        let cluster = self.cluster;
        cluster.service(namespace, name).ok_or_else(|| {
            let wanted = format!("{namespace}/{name}");
            let near = cluster.namespaces_like(namespace).into_iter().flat_map(|near| {
                let services =
                    cluster.namespaces[near].services.values().filter(|entry| !entry.assumed);
                let names = nearest(name, services.map(|entry| entry.service.name.as_str()));
                names.into_iter().map(move |name| format!("svc/{near}/{name}"))
            });
            let homes =
                cluster.namespaces.iter().filter(|(_, home)| home.services.contains_key(name));
            let elsewhere = homes.take(3).map(|(home, _)| format!("svc/{home}/{name}"));
            let missing = format!("the input has no Service {wanted}");
            cluster.or_unread(namespace, Error::unknown(missing, &wanted, near.chain(elsewhere)))
        })
    }

    pub(super) fn trusted_services(&self) -> Vec<&'w ServiceEntry> {
        let Some(trusted) = &self.trusted else { return self.cluster.services().collect() };
        let namespaces =
            distinct(trusted).into_iter().filter_map(|name| self.cluster.namespaces.get(name));
        namespaces.flat_map(|namespace| namespace.services.values()).collect()
    }

    /// The trusted Services that have an address, or a load balancer's host name.
    pub(super) fn services_at(&mut self, wanted: &str) -> Vec<Door<'w>> {
        let cluster = self.cluster;
        let claimants = cluster.filed(&Filed::Address(wanted.to_owned())).filter_map(|found| {
            match &found.content {
                Content::Service(service) => cluster.service(&service.namespace, &service.name),
                _ => None,
            }
        });
        let door = |to: &'w ServiceEntry| {
            let address = to.service.external_addresses.iter().find(|own| own.text == wanted);
            Door { to, address, entry: address.map_or(Entry::ClusterIp, |address| address.entry) }
        };
        claimants
            .filter(|entry| self.admits("Service", &entry.service.namespace, &entry.service.name))
            .map(door)
            .collect()
    }

    /// Services can share an address, each with its own ports.
    pub(super) fn by_services(&mut self, doors: &[Door<'w>], to: &Target) -> Resolved<'w> {
        let known: Vec<_> = doors.iter().flat_map(|door| ports_of(&door.to.service)).collect();
        let names: Vec<_> = doors.iter().map(|door| door.to.service.to_string()).collect();
        let port = choose_port(to, &names.join(" and "), &known, true)?;
        let mut found = Vec::new();
        for door in doors.iter().filter(|door| listed(&door.to.service, port).is_some()) {
            let Some(balancer) = door.address.filter(|_| door.entry == Entry::Proxy) else {
                found.extend(branches(self.through(door.to, port, door.entry)?));
                continue;
            };
            let (service, text) = (&door.to.service, &balancer.text);
            self.notes
                .push(format!("the load balancer of {service} is a proxy outside the cluster"));
            let party = match (text.parse(), &self.lookup) {
                (Ok(address), lookup) => Party::Outside(External {
                    address: Some(address),
                    name: lookup.as_ref().map(|lookup| lookup.name.clone()),
                    ..External::default()
                }),
                (Err(_), _) => self.asked_for(text),
            };
            let via = Some((service, port));
            let destination =
                Destination { via, entry: Entry::Proxy, ..Destination::direct(party, port) };
            let onward = branches(self.through(door.to, port, Entry::BehindProxy)?);
            found.push(Branch { onward, ..Branch::to(destination) });
        }
        Ok((port, found))
    }

    pub(super) fn by_service(&mut self, entry: &'w ServiceEntry, to: &Target) -> Resolved<'w> {
        let service = &entry.service;
        if service.external_name.is_some() {
            return self.alias(entry, to);
        } else if !service.headless {
            return self.by_services(&[Door::inner(entry)], to);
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
        entered: Entry,
    ) -> Result<Vec<Destination<'w>>, Error> {
        let service = &entry.service;
        let listed = listed(service, port).ok_or_else(|| Error::Unknown {
            missing: format!("{service} has no port {port}"),
            nearest: super::list_ports(&ports_of(service)),
        })?;
        let backends = self.backends(entry, port, &listed.target, Some(listed))?.into_iter();
        Ok(backends.map(|backend| Destination { entry: entered, ..backend }).collect())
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
            via: Some((service, port)),
            ..Destination::direct(party, to)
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
                let (namespace, labels) = (&service.namespace, list_labels(&service.selector));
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
                return Err(cluster.or_unread(&service.namespace, Error::NoBackend(missing)));
            }
            let pods = entry.pods.iter().flat_map(|&id| &cluster.endpoints[id].pod.ports);
            let declared: Vec<_> =
                pods.map(|declared| (declared.name.as_deref(), declared.port)).collect();
            let nearest = super::list_ports(&declared);
            return Err(cluster.or_unread(&service.namespace, Error::Unknown { missing, nearest }));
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
                let backends = self.through(entry, listed.port, Entry::NodePort)?.into_iter();
                return Ok(backends
                    .map(|backend| Destination { dialled_node: node.node(), ..backend })
                    .collect());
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
