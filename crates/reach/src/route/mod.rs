//! Where a target leads: from a name or an address, through Services, Ingresses and Gateways, to pods.
//!
//! A route does not depend on who connects to it, so it is resolved once and asked for many sources.

mod dns;
mod forwarding;
mod gateway;
mod ingress;
mod name;
mod service;
pub(crate) mod target;

use std::net::IpAddr;

use crate::cluster::Cluster;
use crate::cluster::party::Party;
use crate::model::error::Error;
use crate::model::objects::{Entry, ObjectRef, PodChoice, Service};
use crate::model::ports::{Port, PortChoice};
use crate::route::target::{Place, Source, Target};

/// A target, resolved. Ask it with [`Route::judge`] and [`Route::fix`].
pub struct Route<'w> {
    pub(crate) cluster: &'w Cluster,
    pub(crate) target: String,
    /// What the client connects to, which a Service may translate.
    pub(crate) port: Port,
    pub(crate) lookup: Option<Lookup>,
    /// Any one of these may be taken. There is at least one.
    pub(crate) branches: Vec<Branch<'w>>,
    /// What the input leaves open about where the target leads. With any, nothing is `allow`.
    pub(crate) unknowns: Vec<String>,
    pub(crate) notes: Vec<String>,
    ignored_claims: Vec<ObjectRef>,
}

pub(crate) struct Lookup {
    /// In full, as the resolver is asked.
    pub name: String,
    /// Only the cluster's DNS knows it.
    pub in_cluster: bool,
}

#[derive(Clone)]
pub(crate) struct Branch<'w> {
    pub destination: Destination<'w>,
    /// Where a proxy at the destination may send the request next.
    pub onward: Vec<Self>,
    /// Why the proxy sends it nowhere.
    pub refusal: Option<String>,
}

impl<'w> Branch<'w> {
    fn to(destination: Destination<'w>) -> Self {
        Self { destination, onward: Vec::new(), refusal: None }
    }

    /// Goes on from wherever this one ends.
    fn extend(&mut self, onward: &[Self], refusal: Option<&str>) {
        if !self.onward.is_empty() {
            return self.onward.iter_mut().for_each(|next| next.extend(onward, refusal));
        }
        self.refusal = refusal.map(str::to_owned);
        // Judged from the outside, the next hop would meet the wrong rules.
        if !(self.destination.is_assumed && matches!(self.destination.party, Party::Outside(_))) {
            self.onward = onward.to_vec();
        }
    }
}

/// Where a connection arrives, after address translation. This is what policy sees.
#[derive(Clone)]
pub(crate) struct Destination<'w> {
    pub party: Party<'w>,
    pub port: Port,
    /// The Service that it came through, and the port requested there.
    pub via: Option<(&'w Service, Port)>,
    pub entry: Entry,
    /// The node whose node port was dialled.
    pub dialled_node: Option<&'w str>,
    /// The party stands in for what the input does not show: a Service's pods, or a controller.
    pub is_assumed: bool,
}

impl<'w> Destination<'w> {
    pub(crate) fn direct(party: Party<'w>, port: Port) -> Self {
        Self { party, port, via: None, entry: Entry::Direct, dialled_node: None, is_assumed: false }
    }

    pub(crate) fn has_unknown_labels(&self) -> bool {
        self.party.pod().is_some_and(|pod| pod.has_unknown_labels)
    }
}

impl<'w> Route<'w> {
    /// Every hop: the proxy that it comes from, if not from the client, and where it arrives.
    pub(crate) fn hops(&self) -> Vec<(Option<&Destination<'w>>, &Destination<'w>)> {
        let mut pending: Vec<_> = self.branches.iter().map(|branch| (None, branch)).collect();
        let mut hops = Vec::new();
        while let Some((from, Branch { destination, onward, .. })) = pending.pop() {
            hops.push((from, destination));
            pending.extend(onward.iter().map(|next| (Some(destination), next)));
        }
        hops
    }

    /// Objects outside the trusted namespaces that claim the same host or address. They were ignored.
    pub fn ignored_claims(&self) -> &[ObjectRef] {
        &self.ignored_claims
    }
}

impl Cluster {
    /// Resolves a target as `from` would, trusting every object in the input.
    pub fn route(&self, from: &Source, to: &Target) -> Result<Route<'_>, Error> {
        Resolver { search: from.namespace(), ..Resolver::new(self, None) }.resolve(to)
    }

    /// Resolves a target so that no other namespace can steer it.
    ///
    /// Only objects in `namespaces` count, and those in the namespace that the target itself names,
    /// as `name.namespace.svc` does. With no namespace, any other host or address is outside the
    /// cluster; with one, it is an error if nothing there serves it.
    pub fn route_within(&self, to: &Target, namespaces: &[&str]) -> Result<Route<'_>, Error> {
        let trusted = namespaces.iter().map(|&name| name.to_owned()).collect();
        Resolver::new(self, Some(trusted)).resolve(to)
    }

    pub(crate) fn api_server_destinations(&self) -> Vec<Destination<'_>> {
        let mut resolver = Resolver::new(self, None);
        let entry = resolver.service("default", "kubernetes");
        entry
            .and_then(|entry| resolver.through(entry, Port::tcp(443), Entry::ClusterIp))
            .unwrap_or_default()
    }
}

struct Resolver<'w, 'a> {
    cluster: &'w Cluster,
    /// `None` trusts every namespace.
    trusted: Option<Vec<String>>,
    /// The client's namespace, in which a name of one label is looked up.
    search: Option<&'a str>,
    lookup: Option<Lookup>,
    unknowns: Vec<String>,
    notes: Vec<String>,
    ignored_claims: Vec<ObjectRef>,
}

/// The port that the client connects to, and where that may lead.
type Resolved<'w> = Result<(Port, Vec<Branch<'w>>), Error>;

fn branches(destinations: Vec<Destination<'_>>) -> Vec<Branch<'_>> {
    destinations.into_iter().map(Branch::to).collect()
}

/// Keeps those that rank highest. If none has a rank, keeps all.
fn keep_best<T, R: Ord>(items: &mut Vec<T>, rank: impl Fn(&T) -> Option<R>) {
    let best = items.iter().map(&rank).max().flatten();
    items.retain(|item| rank(item) == best);
}

impl<'w> Resolver<'w, '_> {
    fn new(cluster: &'w Cluster, trusted: Option<Vec<String>>) -> Self {
        let (unknowns, notes, ignored_claims) = Default::default();
        Self { cluster, trusted, search: None, lookup: None, unknowns, notes, ignored_claims }
    }

    fn resolve(mut self, to: &Target) -> Result<Route<'w>, Error> {
        let (port, branches) = match &to.place {
            Place::Pods { namespace, choice } => self.pods(namespace, choice, to)?,
            Place::Service { namespace, name } => {
                self.trust(namespace);
                self.by_service(self.service(namespace, name)?, to)?
            }
            Place::Address(address) => self.address(*address, to)?,
            Place::Host { name, absolute } => self.host(name, *absolute, to)?,
        };
        let Self { cluster, lookup, unknowns, notes, ignored_claims, .. } = self;
        Ok(Route {
            cluster,
            target: to.place.to_string(),
            port,
            lookup,
            branches,
            unknowns,
            notes,
            ignored_claims,
        })
    }

    fn trust(&mut self, namespace: &str) {
        if let Some(trusted) = &mut self.trusted {
            trusted.push(namespace.to_owned());
        }
    }

    fn trusts(&self, namespace: &str) -> bool {
        self.trusted.as_ref().is_none_or(|trusted| trusted.iter().any(|name| name == namespace))
    }

    /// Whether a claim on the target counts. One that does not is recorded as ignored.
    fn admits(&mut self, kind: &str, namespace: &str, name: &str) -> bool {
        let (kind, name) = (kind.to_owned(), name.to_owned());
        let claim = ObjectRef { kind, namespace: Some(namespace.to_owned()), name, location: None };
        let trusted = self.trusts(namespace);
        if !trusted && !self.ignored_claims.contains(&claim) {
            self.ignored_claims.push(claim);
        }
        trusted
    }

    /// Fails where namespaces were named to serve the target, since none of them does.
    fn outside(&self, party: Party<'w>, to: &Target) -> Resolved<'w> {
        if let Some(trusted @ [_, ..]) = self.trusted.as_deref()
            && !self.lookup.as_ref().is_some_and(|lookup| lookup.in_cluster)
        {
            let ignored_claims: Vec<_> =
                self.ignored_claims.iter().map(ToString::to_string).collect();
            let ignored_claims = if ignored_claims.is_empty() {
                String::new()
            } else {
                format!("; it is claimed by {}, which does not count", ignored_claims.join(", "))
            };
            let missing =
                format!("nothing in {} serves {}{ignored_claims}", trusted.join(" or "), to.place);
            return Err(Error::Unknown { missing, nearest: Vec::new() });
        }
        let port = choose_port(to, &party, &[], false)?;
        Ok((port, branches(vec![Destination::direct(party, port)])))
    }

    fn pods(&mut self, namespace: &str, choice: &PodChoice, to: &Target) -> Resolved<'w> {
        let endpoints = self.cluster.pods_chosen(namespace, choice)?;
        let parties = endpoints.into_iter().map(|endpoint| self.cluster.party(endpoint));
        self.directly(parties.collect(), to)
    }

    fn directly(&mut self, parties: Vec<Party<'w>>, to: &Target) -> Resolved<'w> {
        let declared = parties.iter().filter_map(Party::pod).flat_map(|pod| &pod.ports);
        let declared: Vec<_> =
            declared.map(|declared| (declared.name.as_deref(), declared.port)).collect();
        let port = choose_port(to, &to.place, &declared, false)?;
        if !declared.is_empty() && declared.iter().all(|(_, known)| *known != port) {
            let ports = list_ports(&declared).join(", ");
            self.notes.push(format!("{} does not declare port {port}, only {ports}", to.place));
        }
        let destination = |party| {
            let destination = Destination::direct(party, port);
            Destination { is_assumed: destination.has_unknown_labels(), ..destination }
        };
        Ok((port, branches(parties.into_iter().map(destination).collect())))
    }

    /// `None` if no trusted Gateway or Service has the address or the load balancer's name.
    fn by_external_address(&mut self, address: &str, to: &Target) -> Option<Resolved<'w>> {
        self.by_gateway_address(address, to).or_else(|| {
            let services = self.services_at(address);
            (!services.is_empty()).then(|| self.by_services(&services, to))
        })
    }

    /// Shows the first hop as if the proxy were outside, and makes no verdict of it.
    fn unseen_proxy(&mut self, unknown: String, host: &str, port: Port) -> Branch<'w> {
        self.unknowns.push(unknown);
        Branch::to(Destination {
            is_assumed: true,
            ..Destination::direct(self.asked_for(host), port)
        })
    }

    /// Where objects were looked for, in words that follow "not found in".
    fn searched(&self) -> String {
        self.trusted.as_ref().map_or("the input".to_owned(), |trusted| trusted.join(" or "))
    }

    fn address(&mut self, address: IpAddr, to: &Target) -> Resolved<'w> {
        if let Some(resolved) = self.by_external_address(&address.to_string(), to) {
            return resolved;
        }
        let mut parties = self.cluster.parties_at(address);
        parties.retain(|party| {
            party.pod().is_none_or(|pod| self.admits("Pod", &pod.namespace, &pod.name))
        });
        match parties.first() {
            None => self.outside(Party::at(address), to),
            Some(external @ Party::Outside(_)) => self.outside(external.clone(), to),
            Some(Party::Pod(_)) => self.directly(parties, to),
            Some(node @ Party::Node(_)) => {
                let port = choose_port(to, node, &[], false)?;
                Ok((port, branches(self.on_node(node, port)?)))
            }
        }
    }
}

/// The port that the target means among those `known`. With `only_known`, no other will do.
fn choose_port(
    to: &Target,
    owner: &dyn std::fmt::Display,
    known: &[(Option<&str>, Port)],
    only_known: bool,
) -> Result<Port, Error> {
    let choice = to.port.clone().or(to.default_port.map(PortChoice::Number));
    let found = match &choice {
        Some(PortChoice::Number(port)) => {
            Some(*port).filter(|port| !only_known || known.iter().any(|(_, known)| known == port))
        }
        Some(PortChoice::Name(name, protocol)) => known.iter().find_map(|&(known, port)| {
            (known == Some(name) && protocol.is_none_or(|protocol| protocol == port.protocol))
                .then_some(port)
        }),
        None => known
            .first()
            .map(|known| known.1)
            .filter(|&first| known.iter().all(|known| known.1 == first)),
    };
    found.ok_or_else(|| match (choice, list_ports(known)) {
        (Some(port), nearest) => {
            Error::Unknown { missing: format!("{owner} has no port {port}"), nearest }
        }
        (None, ports) if ports.is_empty() => Error::Unanswerable(format!("name a port of {owner}")),
        (None, ports) => {
            Error::Unanswerable(format!("name a port of {owner}: {}", ports.join(", ")))
        }
    })
}

fn list_ports(known: &[(Option<&str>, Port)]) -> Vec<String> {
    let mut known = known.to_vec();
    known.sort_by_key(|&(_, port)| port);
    known.dedup_by_key(|&mut (_, port)| port);
    let show = |(name, port): &(Option<&str>, Port)| match name {
        Some(name) => format!("{port} ({name})"),
        None => port.to_string(),
    };
    known.iter().map(show).collect()
}
