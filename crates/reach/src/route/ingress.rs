//! From an Ingress host to the controller's pods, and on to the backends.

use super::service::{Door, ports_of};
use super::{
    Branch, Destination, Resolved, Resolver, branches, choose_port, keep_best, list_ports,
};
use crate::cluster::ServiceEntry;
use crate::model::error::Error;
use crate::model::objects::{Entry, Ingress, IngressPath, ObjectRef, Origin, Pod, PortRef};
use crate::model::ports::Port;
use crate::model::resource::{Content, Reduced};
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

impl<'w> Resolver<'w, '_> {
    /// `None` if no trusted Ingress has the host.
    pub(super) fn by_ingress(&mut self, host: &str, to: &Target) -> Option<Resolved<'w>> {
        let mut claims = Vec::new();
        for Reduced { object, content, .. } in self.cluster.naming(host) {
            let Content::Ingress(ingress) = content else { continue };
            let namespace = object.namespace.as_deref().unwrap_or_default();
            for path in ingress.paths.iter().filter(|path| covers(&path.host, host)) {
                if self.admits("Ingress", namespace, &object.name) {
                    claims.push(Claim { object, namespace, ingress, path });
                }
            }
        }
        keep_best(&mut claims, |claim| Some(claim.path.host == host));
        keep_best(&mut claims, |claim| claim.path.path.rank(to.path.as_deref()?));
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

        let mut found = Vec::new();
        for claim in claims {
            self.notes.push(format!("{} serves {host}", claim.object));
            let onward = branches(self.backends_of(claim)?);
            let mut controllers = self.controllers(claim.ingress, port, &to)?;
            if controllers.is_empty() {
                let class = claim
                    .ingress
                    .class
                    .as_ref()
                    .map_or(String::new(), |class| format!(" (class {class})"));
                let unknown = format!(
                    "the controller of {}{class}, which is not found in {}",
                    claim.object,
                    self.searched()
                );
                controllers.push(self.unseen_proxy(unknown, host, port));
            }
            for controller in &mut controllers {
                controller.extend(&onward, None);
            }
            found.extend(controllers);
        }
        Ok((port, found))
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
        self.through(entry, Port::tcp(number), Entry::Direct)
    }

    /// By the address in the Ingress's status, or where it has none, by its class.
    fn controllers(
        &mut self,
        ingress: &Ingress,
        port: Port,
        to: &Target,
    ) -> Result<Vec<Branch<'w>>, Error> {
        let addresses = ingress.external_addresses.iter();
        let mut services: Vec<_> =
            addresses.flat_map(|address| self.services_at(address)).collect();
        let by_address = !services.is_empty();
        if !by_address {
            services = Door::outer(self.services_of_class(ingress), port);
        }
        services.sort_by_key(|door| (&door.to.service.namespace, &door.to.service.name));
        services.dedup_by(|one, other| std::ptr::eq(one.to, other.to));
        if services.is_empty() {
            return Ok(Vec::new());
        }
        let (_, mut found) = self.by_services(&services, to)?;
        // A Service with another address than the Ingress: something else may stand in front of it.
        if !by_address
            && !ingress.external_addresses.is_empty()
            && services.iter().all(|door| !door.to.service.external_addresses.is_empty())
        {
            self.unknowns.push(format!(
                "what answers at {}, which is no Service's address",
                ingress.external_addresses.join(" and ")
            ));
            for branch in &mut found {
                branch.destination.is_assumed = true;
            }
        }
        Ok(found)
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
            let services = self.trusted_services().into_iter();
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
}
