//! Follows a client along a route, and has both sides decide on each link.

use crate::cluster::Cluster;
use crate::cluster::party::{External, Party};
use crate::engine::decide::Decision;
use crate::engine::matching::{Side, as_node};
use crate::engine::unknowns::{Cases, explore};
use crate::model::error::Error;
use crate::model::objects::{Entry, Origin, Resolver, Service};
use crate::model::policy::Direction;
use crate::model::ports::Port;
use crate::model::verdict::{Purpose, Verdict};
use crate::route::target::{Place, Source, Target};
use crate::route::{Branch, Destination, Route};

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
        let cases = explore(|assumed| {
            if itself {
                return [Decision::Itself; 2];
            }
            let [from_node, to_node] = [from, &to.party].map(|end| as_node(cluster, end, assumed));
            let (sender, receiver) =
                (from_node.as_ref().unwrap_or(from), to_node.as_ref().unwrap_or(&to.party));
            let masked = to.masked_client(cluster, from, assumed);
            let [egress, ingress] = Side::both(cluster, sender, receiver);
            let ingress = Side { peer: masked.as_ref().unwrap_or(sender), ..ingress };
            let stop = to.stop(cluster, from, assumed);
            let mut decide =
                |side: Side<'_, 'w>, peer_is_hidden: bool| match (Side { name_was_seen, ..side })
                    .decide(to.port, lookup, assumed)
                {
                    Decision::Dropped if peer_is_hidden => Decision::DroppedAsNode,
                    decision => decision,
                };
            let egress = decide(egress, to_node.is_some());
            [
                egress,
                stop.map_or_else(
                    || decide(ingress, from_node.is_some() || masked.is_some()),
                    Decision::Stopped,
                ),
            ]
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
    /// What a lookup depends on once it has arrived.
    pub unknowns: Vec<String>,
}

impl Lookups<'_> {
    pub(crate) fn verdict(&self) -> Verdict {
        Verdict::either(self.links.iter().map(Link::verdict))
            .max(self.misdirected.unwrap_or(Verdict::Allow))
            .max(if self.unknowns.is_empty() { Verdict::Allow } else { Verdict::Depends })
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
        let mut unknowns = Vec::new();
        let (resolvers, notes, misdirected) = match resolver.unwrap_or(&pod.resolver) {
            Resolver::Cluster => {
                let route = self.dns_route()?;
                if let Some((cache, servers)) = &route.upstream {
                    let mut links =
                        servers.iter().map(|to| Link::new(self, cache, to, None, Some(false)));
                    let is_unsure = links.any(|link| link.verdict() != Verdict::Allow);
                    unknowns.extend(
                        is_unsure.then(|| format!("whether {cache} reaches the cluster's DNS")),
                    );
                }
                (route.servers, route.notes, None)
            }
            Resolver::Node => {
                let resolver =
                    Destination::direct(Party::Outside(External::default()), Port::udp(53));
                (vec![resolver], Vec::new(), Some(Verdict::Deny))
            }
            Resolver::Servers(addresses) => {
                let mut destinations = Vec::new();
                for &address in addresses {
                    let route = self.route(
                        &Source::Address(address),
                        &Target::at_port(Place::Address(address), Port::udp(53)),
                    )?;
                    destinations
                        .extend(route.branches.into_iter().map(|branch| branch.destination));
                }
                let is_cluster_dns = destinations.iter().all(|destination| {
                    destination.via.is_some_and(|(service, _)| self.is_dns(service))
                });
                (destinations, Vec::new(), (!is_cluster_dns).then_some(Verdict::Depends))
            }
        };
        let resolvers = taken(&resolvers, |to| to.is_passed_over(client));
        let links = resolvers.map(|to| Link::new(self, client, to, Some(name), Some(false)));
        Ok(Lookups {
            links: links.collect(),
            notes,
            unknowns,
            misdirected: misdirected.filter(|_| in_cluster),
        })
    }

    /// A namespace's new pod comes first.
    fn clients(&self, source: &Source) -> Result<Vec<Party<'_>>, Error> {
        let new_pod =
            |namespace| Ok(Party::Pod(&self.endpoints[self.namespace(namespace)?.new_pod]));
        Ok(match source {
            Source::Pods { namespace, choice } => self
                .pods_chosen(namespace, choice)?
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

/// The alternatives that are not passed over. If all are, they stay, and each says why it fails.
fn taken<T>(all: &[T], is_passed_over: impl Fn(&T) -> bool) -> impl Iterator<Item = &T> {
    let none_is_left = all.iter().all(&is_passed_over);
    all.iter().filter(move |one| none_is_left || !is_passed_over(one))
}

/// A link, and what follows if a proxy is at its end.
pub(crate) struct Leg<'w> {
    pub link: Link<'w>,
    /// Any one of these may be taken.
    pub onward: Vec<Self>,
    /// Why the proxy sends the request nowhere.
    pub refusal: Option<String>,
}

impl<'w> Leg<'w> {
    fn new(link: Link<'w>, branch: &Branch<'w>) -> Self {
        let proxy = &branch.destination;
        let sender = match proxy.entry {
            Entry::Proxy => {
                Party::Outside(External { role: Some("the load balancer"), ..External::default() })
            }
            _ => proxy.party.clone(),
        };
        let onward = branch.onward.iter().map(|next| {
            let link = Link {
                purpose: Purpose::Backend,
                from_service: proxy.via.map(|(service, _)| service),
                ..Link::new(link.cluster, &sender, &next.destination, None, Some(false))
            };
            Self::new(link, next)
        });
        Self { onward: onward.collect(), link, refusal: branch.refusal.clone() }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let onward = Verdict::either(self.onward.iter().map(Self::verdict));
        Verdict::all_of([self.link.verdict(), onward, Verdict::of(self.refusal.is_none())])
    }

    /// Whether every way from here ends in a proxy's refusal.
    pub(crate) fn is_refused(&self) -> bool {
        self.refusal.is_some()
            || (!self.onward.is_empty() && self.onward.iter().all(Self::is_refused))
    }

    fn collect<'a>(&'a self, all: &mut Vec<&'a Self>) {
        all.push(self);
        self.onward.iter().for_each(|next| next.collect(all));
    }
}

/// Everything that happens when one client connects to the target.
pub(crate) struct Trace<'w> {
    pub client: Party<'w>,
    pub lookups: Lookups<'w>,
    /// Any one of these may be taken.
    pub branches: Vec<Leg<'w>>,
}

impl<'w> Trace<'w> {
    /// The branches, each followed by all that is onward of it.
    pub(crate) fn legs(&self) -> Vec<&Leg<'w>> {
        let mut all = Vec::new();
        self.branches.iter().for_each(|leg| leg.collect(&mut all));
        all
    }

    pub(crate) fn links(&self) -> impl Iterator<Item = &Link<'w>> {
        self.lookups.links.iter().chain(self.legs().into_iter().map(|leg| &leg.link))
    }

    pub(crate) fn verdict(&self) -> Verdict {
        // A pod whose labels are unknown may not be there at all.
        let is_assumed = self.client.pod().is_some_and(|pod| pod.has_unknown_labels);
        Verdict::all_of([
            self.lookups.verdict(),
            Verdict::either(self.branches.iter().map(Leg::verdict)),
            if is_assumed { Verdict::Depends } else { Verdict::Allow },
        ])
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

    pub(crate) fn trace(
        &self,
        client: Party<'w>,
        resolver: Option<&Resolver>,
    ) -> Result<Trace<'w>, Error> {
        let cluster = self.cluster;
        let is_outside = |party: &Party<'_>| matches!(party, Party::Outside(_));
        if is_outside(&client)
            && self.branches.iter().all(|branch| {
                is_outside(&branch.destination.party)
                    && !branch.destination.is_assumed
                    && branch.onward.is_empty()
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
        let branches = taken(&self.branches, |branch| branch.destination.is_passed_over(&client))
            .map(|branch| {
                Leg::new(
                    Link::new(cluster, &client, &branch.destination, None, name_was_seen),
                    branch,
                )
            });
        Ok(Trace { branches: branches.collect(), client, lookups })
    }
}
