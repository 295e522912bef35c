//! Follows a client along a route, and has both sides decide on each link.

use crate::cluster::Cluster;
use crate::cluster::party::{External, Party};
use crate::engine::decide::Decision;
use crate::engine::matching::Side;
use crate::engine::unknowns::{Cases, explore};
use crate::model::error::Error;
use crate::model::objects::{Origin, Resolver, Service};
use crate::model::policy::Direction;
use crate::model::ports::Port;
use crate::model::verdict::{Purpose, Verdict};
use crate::route::target::{Source, Target};
use crate::route::{Destination, Route};

/// One connection from one party to another.
pub(crate) struct Link<'w> {
    cluster: &'w Cluster,
    pub purpose: Purpose,
    pub from: Party<'w>,
    /// For a link from an ingress controller, the Service that selects its pods.
    pub from_service: Option<&'w Service>,
    pub to: Destination<'w>,
    pub name_was_seen: Option<bool>,
    /// Egress and ingress are explored together: a flow is denied if every release blocks one or the other.
    pub cases: Cases<[Decision<'w>; 2]>,
}

pub(crate) fn passes(decisions: &[Decision<'_>; 2]) -> bool {
    decisions.iter().all(Decision::passes)
}

impl<'w> Link<'w> {
    /// `lookup` is the name asked for, on a link to a resolver.
    pub(crate) fn new(
        cluster: &'w Cluster,
        from: &Party<'w>,
        to: &Destination<'w>,
        lookup: Option<&str>,
        name_was_seen: Option<bool>,
    ) -> Self {
        // Another replica of a template is another pod, but a live pod's own traffic meets no policy.
        let itself = from
            .pod()
            .zip(to.party.pod())
            .is_some_and(|(from, to)| std::ptr::eq(from, to) && from.origin == Origin::Live);
        let sides = Side::both(cluster, from, &to.party).map(|side| Side { name_was_seen, ..side });
        let cases =
            explore(|assumed| {
                sides.map(|side| {
                    if itself { Decision::Itself } else { side.decide(to.port, lookup, assumed) }
                })
            });
        let purpose = if lookup.is_some() { Purpose::Dns } else { Purpose::Connection };
        Self {
            cluster,
            purpose,
            from: from.clone(),
            from_service: None,
            to: to.clone(),
            name_was_seen,
            cases,
        }
    }

    pub(crate) fn side(&self, direction: Direction) -> Side<'_, 'w> {
        let side = Side::both(self.cluster, &self.from, &self.to.party)[direction as usize];
        Side { name_was_seen: self.name_was_seen, ..side }
    }

    pub(crate) fn decisions(&self, direction: Direction) -> impl Iterator<Item = &Decision<'w>> {
        self.cases.outcomes().map(move |decisions| &decisions[direction as usize])
    }

    pub(crate) fn verdict(&self) -> Verdict {
        // The sender's rules were tried against every label that unseen pods might have.
        let never_leaves = || self.decisions(Direction::Egress).all(|decision| !decision.passes());
        if !self.cases.complete
            || (self.to.is_assumed && !(self.to.has_unknown_labels() && never_leaves()))
        {
            return Verdict::Depends;
        }
        Verdict::either(self.cases.outcomes().map(|decisions| Verdict::of(passes(decisions))))
    }
}

/// A client's lookup of one name.
#[derive(Default)]
pub(crate) struct Lookups<'w> {
    /// One for each resolver that may get it.
    pub links: Vec<Link<'w>>,
    pub notes: Vec<String>,
    /// The name is the cluster's, and the pod does not ask the cluster's DNS.
    pub misdirected: Option<Verdict>,
}

impl Lookups<'_> {
    pub(crate) fn verdict(&self) -> Verdict {
        Verdict::either(self.links.iter().map(Link::verdict))
            .max(self.misdirected.unwrap_or(Verdict::Allow))
    }

    /// Whether Cilium's DNS proxy sees the lookup. `None` if that is unsure.
    pub(crate) fn seen_by_proxy(&self) -> Option<bool> {
        let mut seen = Vec::new();
        for link in &self.links {
            let side = link.side(Direction::Egress);
            seen.extend(
                explore(|assumed| side.proxies_lookups(link.to.port, assumed)).outcomes().copied(),
            );
        }
        let first = seen.first().copied().unwrap_or(false);
        seen.iter().all(|&other| other == first).then_some(first)
    }
}

impl Cluster {
    /// `resolver` is used in place of the one that the client's `dnsPolicy` gives.
    pub(crate) fn look_up<'w>(
        &'w self,
        client: &Party<'w>,
        resolver: Option<&Resolver>,
        name: &str,
        in_cluster: bool,
    ) -> Result<Lookups<'w>, Error> {
        let Some(pod) = client.pod() else { return Ok(Lookups::default()) };
        let (resolvers, notes, misdirected) = match resolver.unwrap_or(&pod.resolver) {
            Resolver::Cluster => {
                let (destinations, notes) = self.dns_destinations()?;
                (destinations, notes, None)
            }
            Resolver::Node => {
                let resolver =
                    Destination::direct(Party::Outside(External::default()), Port::udp(53));
                (vec![resolver], Vec::new(), Some(Verdict::Deny))
            }
            Resolver::Servers(addresses) => {
                let mut destinations = Vec::new();
                for &address in addresses {
                    let route =
                        self.route(&Source::Address(address), &Target::at(address, Port::udp(53)))?;
                    destinations
                        .extend(route.branches.into_iter().map(|branch| branch.destination));
                }
                let is_cluster_dns = destinations.iter().all(|destination| {
                    destination.via.is_some_and(|(service, _)| self.is_dns(service))
                });
                (destinations, Vec::new(), (!is_cluster_dns).then_some(Verdict::Depends))
            }
        };
        let links = resolvers.iter().map(|to| Link::new(self, client, to, Some(name), Some(false)));
        Ok(Lookups {
            links: links.collect(),
            notes,
            misdirected: misdirected.filter(|_| in_cluster),
        })
    }

    /// A namespace's new pod comes first.
    fn clients(&self, source: &Source) -> Result<Vec<Party<'_>>, Error> {
        let new_pod =
            |namespace| Ok(Party::Pod(&self.endpoints[self.namespace(namespace)?.new_pod]));
        Ok(match source {
            Source::Pods { namespace, name } => self
                .pods_named(namespace, name)?
                .into_iter()
                .map(|endpoint| self.party(endpoint))
                .collect(),
            Source::NewPod(namespace) => vec![new_pod(namespace)?],
            Source::EveryPod(namespace) => {
                let pods = self
                    .pods_in(namespace)
                    .filter(|endpoint| !endpoint.pod.host_network && !endpoint.pod.finished);
                std::iter::once(new_pod(namespace)?).chain(pods.map(Party::Pod)).collect()
            }
            Source::Address(address) => self.parties_at(*address),
        })
    }
}

/// Everything that happens when one client connects to the target.
pub(crate) struct Trace<'w> {
    pub client: Party<'w>,
    pub lookups: Lookups<'w>,
    /// For each way: the client's own link, and the links onward from an ingress controller.
    pub branches: Vec<(Link<'w>, Vec<Link<'w>>)>,
}

impl<'w> Trace<'w> {
    pub(crate) fn links(&self) -> impl Iterator<Item = &Link<'w>> {
        let branches =
            self.branches.iter().flat_map(|(first, onward)| std::iter::once(first).chain(onward));
        self.lookups.links.iter().chain(branches)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let branch = |(first, onward): &(Link<'_>, Vec<Link<'_>>)| {
            first.verdict().max(Verdict::either(onward.iter().map(Link::verdict)))
        };
        self.lookups.verdict().max(Verdict::either(self.branches.iter().map(branch)))
    }
}

impl<'w> Route<'w> {
    pub(crate) fn traces(&self, source: &Source) -> Result<Vec<Trace<'w>>, Error> {
        let resolver = matches!(source, Source::EveryPod(_)).then_some(&Resolver::Cluster);
        self.cluster
            .clients(source)?
            .into_iter()
            .map(|client| self.trace(client, resolver))
            .collect()
    }

    fn trace(&self, client: Party<'w>, resolver: Option<&Resolver>) -> Result<Trace<'w>, Error> {
        let cluster = self.cluster;
        let is_outside = |party: &Party<'_>| matches!(party, Party::Outside(_));
        if is_outside(&client)
            && self.branches.iter().all(|branch| {
                is_outside(&branch.destination.party) && !branch.destination.is_assumed
            })
        {
            return Err(Error::Unanswerable(format!(
                "neither {client} nor {} is in the cluster",
                self.target
            )));
        }
        let lookups = match &self.lookup {
            Some(lookup) => cluster.look_up(&client, resolver, &lookup.name, lookup.in_cluster)?,
            None => Lookups::default(),
        };
        let name_was_seen = lookups.seen_by_proxy();
        let branches = self.branches.iter().map(|branch| {
            let onward = branch.onward.iter().map(|backend| Link {
                purpose: Purpose::Backend,
                from_service: branch.destination.via.map(|(service, _)| service),
                ..Link::new(cluster, &branch.destination.party, backend, None, Some(false))
            });
            (
                Link::new(cluster, &client, &branch.destination, None, name_was_seen),
                onward.collect(),
            )
        });
        Ok(Trace { branches: branches.collect(), client, lookups })
    }
}
