//! From an Ingress host to the controller's pods, and on to the backends.

use super::service::{listed, ports_of};
use super::{Branch, Destination, Resolved, Resolver, choose_port, list_ports};
use crate::cluster::ServiceEntry;
use crate::cluster::party::Party;
use crate::model::error::Error;
use crate::model::objects::{Ingress, IngressPath, ObjectRef, Origin, Pod, PortRef};
use crate::model::ports::Port;
use crate::route::target::Target;

/// One path of one Ingress.
#[derive(Clone, Copy)]
struct Claim<'w> {
    object: &'w ObjectRef,
    namespace: &'w str,
    ingress: &'w Ingress,
    path: &'w IngressPath,
}

fn covers(pattern: &str, host: &str) -> bool {
    match pattern.strip_prefix("*.") {
        Some(parent) => host.split_once('.').is_some_and(|(_, rest)| rest == parent),
        None => pattern == host,
    }
}

/// Keeps those that rank highest. If none has a rank, keeps all.
fn keep_best<T, R: Ord>(items: &mut Vec<T>, rank: impl Fn(&T) -> Option<R>) {
    let best = items.iter().map(&rank).max().flatten();
    items.retain(|item| rank(item) == best);
}

impl IngressPath {
    fn rank(&self, path: &str) -> Option<(usize, bool)> {
        let prefix = self.path.trim_end_matches('/');
        let below = |rest: &str| rest.is_empty() || rest.starts_with('/');
        let fits = if self.exact {
            self.path == path
        } else {
            path.strip_prefix(prefix).is_some_and(below)
        };
        fits.then_some((prefix.len(), self.exact))
    }
}

impl<'w> Resolver<'w, '_> {
    /// `None` if no trusted Ingress has the host.
    pub(super) fn by_ingress(&mut self, host: &str, to: &Target) -> Option<Resolved<'w>> {
        let mut claims = Vec::new();
        for (object, ingress) in self.cluster.ingresses() {
            let namespace = object.namespace.as_deref().unwrap_or_default();
            for path in ingress.paths.iter().filter(|path| covers(&path.host, host)) {
                if self.admits("Ingress", namespace, &object.name) {
                    claims.push(Claim { object, namespace, ingress, path });
                }
            }
        }
        keep_best(&mut claims, |claim| Some(claim.path.host == host));
        keep_best(&mut claims, |claim| claim.path.rank(to.path.as_deref()?));
        (!claims.is_empty()).then(|| self.follow(&claims, host, to))
    }

    fn follow(&mut self, claims: &[Claim<'w>], host: &str, to: &Target) -> Resolved<'w> {
        let mut tls_hosts = claims.iter().flat_map(|claim| &claim.ingress.tls_hosts);
        let usual =
            Port::tcp(if tls_hosts.any(|pattern| covers(pattern, host)) { 443 } else { 80 });
        let to = Target { default_port: to.default_port.or(Some(usual)), ..to.clone() };
        let port = choose_port(
            &to,
            &host,
            &[(Some("http"), Port::tcp(80)), (Some("https"), Port::tcp(443))],
            false,
        )?;

        let mut branches = Vec::new();
        for claim in claims {
            self.notes.push(format!("{} serves {host}", claim.object));
            let onward = self.backends_of(claim)?;
            let controllers = self.controllers(claim.ingress, port, &to)?;
            if controllers.is_empty() {
                branches.push(Branch {
                    destination: self.unknown_controller(claim, host, port),
                    onward: Vec::new(),
                });
            }
            for destination in controllers {
                // Judged from the outside, the next hop would meet the wrong rules.
                let is_unknown =
                    destination.is_assumed && matches!(destination.party, Party::Outside(_));
                let onward = if is_unknown { Vec::new() } else { onward.clone() };
                branches.push(Branch { destination, onward });
            }
        }
        Ok((port, branches))
    }

    fn backends_of(&mut self, claim: &Claim<'w>) -> Result<Vec<Destination<'w>>, Error> {
        let Some((name, port)) = &claim.path.backend else {
            self.unknowns
                .push(format!("where {} sends the request, which is to no Service", claim.object));
            return Ok(Vec::new());
        };
        let entry = self.service(claim.namespace, name)?;
        let service = &entry.service;
        if let Some(alias) = &service.external_name {
            self.unknowns
                .push(format!("whether the controller of {} can reach {alias}", claim.object));
            return Ok(Vec::new());
        }
        let number = match port {
            PortRef::Number(number) => *number,
            PortRef::Name(name) => {
                let named = service.ports.iter().find(|listed| listed.name.as_ref() == Some(name));
                let unknown = || Error::Unknown {
                    missing: format!(
                        "{service} has no port {name}, which {} asks for",
                        claim.object
                    ),
                    nearest: list_ports(&ports_of(service)),
                };
                named.ok_or_else(unknown)?.port.number
            }
        };
        self.through(entry, Port::tcp(number))
    }

    /// By the address in the Ingress's status, or where it has none, by its class.
    fn controllers(
        &mut self,
        ingress: &Ingress,
        port: Port,
        to: &Target,
    ) -> Result<Vec<Destination<'w>>, Error> {
        let mut services: Vec<_> = ingress
            .external_addresses
            .iter()
            .flat_map(|external_address| self.services_at(external_address))
            .collect();
        let by_address = !services.is_empty();
        if !by_address {
            services = self.services_of_class(ingress);
            // The controller's webhook and metrics have Services too.
            services.retain(|entry| listed(&entry.service, port).is_some());
            keep_best(&mut services, |entry| {
                Some(entry.service.load_balancer || !entry.service.external_addresses.is_empty())
            });
        }
        services.sort_by_key(|entry| (&entry.service.namespace, &entry.service.name));
        services.dedup_by(|one, other| std::ptr::eq(*one, *other));
        if services.is_empty() {
            return Ok(Vec::new());
        }
        let mut destinations: Vec<_> = self
            .by_services(&services, to)?
            .1
            .into_iter()
            .map(|branch| branch.destination)
            .collect();
        // A Service with another address than the Ingress: something else may stand in front of it.
        if !by_address
            && !ingress.external_addresses.is_empty()
            && services.iter().all(|entry| !entry.service.external_addresses.is_empty())
        {
            self.unknowns.push(format!(
                "what answers at {}, which is no Service's address",
                ingress.external_addresses.join(" and ")
            ));
            for destination in &mut destinations {
                destination.is_assumed = true;
            }
        }
        Ok(destinations)
    }

    fn services_of_class(&self, ingress: &Ingress) -> Vec<&'w ServiceEntry> {
        const CHART_LABELS: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/instance"];
        let class = self.cluster.ingress_classes().find(|(resource, class)| match &ingress.class {
            Some(name) => resource.object.name == *name,
            None => class.is_default,
        });
        let name = ingress.class.as_ref().or(class.map(|(resource, _)| &resource.object.name));
        let controller = class.and_then(|(_, class)| class.controller.as_ref());
        let with_pod = |wanted: &dyn Fn(&Pod) -> bool| {
            let services =
                self.cluster.services().filter(|entry| self.trusts(&entry.service.namespace));
            let has_one = |entry: &&ServiceEntry| {
                let mut pods = entry.pods.iter().map(|&id| &self.cluster.endpoints[id].pod);
                pods.any(|pod| pod.origin != Origin::Placeholder && wanted(pod))
            };
            Some(services.filter(has_one).collect::<Vec<_>>()).filter(|found| !found.is_empty())
        };
        let claims = |value: Option<&String>| {
            with_pod(&|pod| pod.serves_ingress.iter().any(|class| Some(class) == value))
        };
        // A chart gives its IngressClass and its controller the same labels.
        let from_same_chart = || {
            let labels = &class?.0.labels;
            with_pod(&|pod| {
                CHART_LABELS
                    .iter()
                    .all(|&key| labels.contains_key(key) && labels.get(key) == pod.labels.get(key))
            })
        };
        claims(name).or_else(from_same_chart).or_else(|| claims(controller)).unwrap_or_default()
    }

    /// Shows the first hop as if the controller were outside, and makes no verdict of it.
    fn unknown_controller(&mut self, claim: &Claim<'w>, host: &str, port: Port) -> Destination<'w> {
        let class =
            claim.ingress.class.as_ref().map_or(String::new(), |class| format!(" (class {class})"));
        let place =
            self.trusted.as_ref().map_or("the input".to_owned(), |trusted| trusted.join(" or "));
        self.unknowns.push(format!(
            "the controller of {}{class}, which is not found in {place}",
            claim.object
        ));
        let party: Party<'w> = self.asked_for(host);
        Destination { is_assumed: true, ..Destination::direct(party, port) }
    }
}
