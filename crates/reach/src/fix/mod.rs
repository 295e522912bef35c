//! The narrowest policies that open a path.

mod manifest;
mod selection;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

pub use self::manifest::Manifest;
use crate::answer::{Purpose, RuleRef, Verdict};
use crate::decide::Decision;
use crate::error::Error;
use crate::journey::{Journey, Link};
use crate::objects::Service;
use crate::party::{Host, Outsider, Party};
use crate::policy::Direction;
use crate::ports::Port;
use crate::route::Route;
use crate::selector::Selector;
use crate::settings::Cni;
use crate::target::Source;

/// What it takes to open a path. It has no policy if nothing blocks that an allow rule can open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    cni: Cni,
    /// By namespace and direction, then by the pods that they are for.
    grants: BTreeMap<(String, Direction), BTreeMap<Selector, BTreeSet<Grant>>>,
    obstacles: BTreeSet<String>,
    doubts: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Grant {
    port: Port,
    /// Set for a DNS lookup, which falls back to TCP.
    dns: Option<Dns>,
    peer: Grantee,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Dns {
    Plain,
    /// Through Cilium's proxy, for the names that match.
    Proxied(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Grantee {
    Pods(Selector, BTreeSet<String>),
    Entities(&'static [&'static str]),
    Address(IpAddr),
    Name(String),
}

impl Fix {
    /// What no allow rule can overcome, such as a deny rule. With any, the path stays shut.
    pub fn obstacles(&self) -> impl Iterator<Item = &str> {
        self.obstacles.iter().map(String::as_str)
    }

    /// What the verdict will still depend on once the policies are in place.
    pub fn doubts(&self) -> impl Iterator<Item = &str> {
        self.doubts.iter().map(String::as_str)
    }

    /// The namespaces that get a policy.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.grants.keys().map(|(namespace, _)| namespace.as_str())
    }

    /// Joins the fixes of many sources, so that the backend's namespace gets one policy for all.
    pub fn merge(&mut self, other: Self) {
        for (place, subjects) in other.grants {
            let own = self.grants.entry(place).or_default();
            for (subject, grants) in subjects {
                own.entry(subject).or_default().extend(grants);
            }
        }
        self.obstacles.extend(other.obstacles);
        self.doubts.extend(other.doubts);
    }
}

impl Route<'_> {
    /// Opens only the sides that block, and isolates no pod that was open.
    ///
    /// For a [`Source`] that is a namespace, the policies cover all its pods, whatever their labels.
    pub fn fix(&self, source: &Source) -> Result<Fix, Error> {
        let doubts = self.doubts.iter().cloned().collect();
        let fix = Fix {
            cni: self.world.cni,
            grants: BTreeMap::new(),
            obstacles: BTreeSet::new(),
            doubts,
        };
        let whole_namespace = matches!(source, Source::NewPod(_) | Source::EveryPod(_));
        let mut mender = Mender { route: self, whole_namespace, fix };
        let mut journeys = self.journeys(source)?.into_iter();
        if let Source::EveryPod(_) = source {
            journeys.next().inspect(|newcomer| mender.journey(newcomer));
            // One quarantined pod is no reason to leave the rest of its namespace cut off.
            let for_all = std::mem::take(&mut mender.fix.obstacles);
            journeys.for_each(|journey| mender.journey(&journey));
            let for_some = std::mem::replace(&mut mender.fix.obstacles, for_all);
            mender
                .fix
                .doubts
                .extend(for_some.iter().map(|why| format!("which pod connects: for some, {why}")));
        } else {
            journeys.for_each(|journey| mender.journey(&journey));
        }
        Ok(mender.fix)
    }
}

struct Mender<'a, 'w> {
    route: &'a Route<'w>,
    whole_namespace: bool,
    fix: Fix,
}

impl<'w> Mender<'_, 'w> {
    fn journey(&mut self, journey: &Journey<'w>) {
        let (world, client) = (self.route.world, &journey.client);
        match journey.lookups.misdirected {
            Some(Verdict::Deny) => {
                self.fix
                    .obstacles
                    .insert(format!("by its dnsPolicy, {client} does not ask the cluster's DNS"));
            }
            Some(_) => {
                self.fix.doubts.insert(format!(
                    "whether the name servers of {client} know the cluster's names"
                ));
            }
            None => {}
        }

        let mut needs_proxy = false;
        for (first, onward) in &journey.ways {
            let by_name = matches!(first.to.party, Party::Outside(Outsider { name: Some(_), .. }));
            if by_name && first.to.guessed {
                continue;
            }
            if by_name && world.cni == Cni::Cilium && is_dropped(first, Direction::Egress) {
                // A rule for the name may be there already, and lack only the proxy.
                needs_proxy |= first.name_was_seen != Some(true);
                self.link(&Link::new(world, client, &first.to, None, Some(true)), None);
            } else {
                self.link(first, None);
            }
            for link in onward {
                self.link(link, None);
            }
        }

        let name = self.route.lookup.as_ref().map_or("*", |lookup| &lookup.name);
        for link in &journey.lookups.links {
            // Where lookups are limited to a list, a wider rule would lift the limit.
            let dns =
                if link.decisions(Direction::Egress).any(|it| matches!(it, Decision::Refused(_))) {
                    Dns::Proxied(name.to_owned())
                } else if needs_proxy {
                    Dns::Proxied("*".to_owned())
                } else {
                    Dns::Plain
                };
            self.link(link, Some(&dns));
        }
    }

    fn link(&mut self, link: &Link<'w>, dns: Option<&Dns>) {
        let is_deny = |decision: &Decision<'_>| matches!(decision, Decision::Denied(_));
        let always_denied = link.cases.outcomes().all(|both| both.iter().any(is_deny));
        for decision in link.cases.outcomes().flatten() {
            match *decision {
                Decision::Denied(by) if always_denied => {
                    let rule = RuleRef::from(by);
                    self.fix
                        .obstacles
                        .insert(format!("{rule} denies it, and no allow rule beats a deny"));
                }
                Decision::Denied(by) => {
                    self.fix.doubts.insert(format!("whether {} denies it", RuleRef::from(by)));
                }
                Decision::Unevaluated { policy, .. } => {
                    self.fix.doubts.insert(format!("{}, which is not evaluated", policy.object));
                }
                _ => {}
            }
        }
        if link.to.guessed || !link.cases.complete {
            self.fix.doubts.extend(link.unknowns());
        }
        if always_denied {
            return;
        }
        for direction in Direction::BOTH {
            let proxied = direction == Direction::Egress && matches!(dns, Some(Dns::Proxied(_)));
            if proxied || is_dropped(link, direction) {
                let dns = if proxied { dns.cloned() } else { dns.map(|_| Dns::Plain) };
                self.grant(link, direction, dns);
            }
        }
    }

    fn grant(&mut self, link: &Link<'w>, direction: Direction, dns: Option<Dns>) {
        let side = link.side(direction);
        let [sender, receiver] =
            [Direction::Egress, Direction::Ingress].map(|end| self.pods_at(link, end));
        let (subjects, peers) =
            if direction == Direction::Egress { (sender, receiver) } else { (receiver, sender) };
        let Party::Pod(endpoint) = side.subject else {
            self.fix.doubts.insert(format!("the host policies on {}", side.subject));
            return;
        };
        let peer = match (side.peer, self.fix.cni, side.peer.address()) {
            (Party::Pod(peer), ..) => {
                Grantee::Pods(peers, BTreeSet::from([peer.pod.namespace.clone()]))
            }
            (Party::Node(Host { runs_api_server: Some(true), pod: None, .. }), Cni::Cilium, _) => {
                Grantee::Entities(&["kube-apiserver"])
            }
            (Party::Node(_), Cni::Cilium, _) => Grantee::Entities(&["host", "remote-node"]),
            (_, _, Some(address)) => Grantee::Address(address),
            (Party::Outside(Outsider { name: Some(name), .. }), Cni::Cilium, _) => {
                Grantee::Name(name.clone())
            }
            (peer, ..) => {
                self.fix.obstacles.insert(format!("a rule for {peer} needs its address, which the input lacks: ask again with the address"));
                return;
            }
        };
        let subjects = match self.fix.cni {
            Cni::Cilium => subjects,
            Cni::Kubernetes => selection::already_isolated(subjects, &side),
        };
        let place = self.fix.grants.entry((endpoint.pod.namespace.clone(), direction)).or_default();
        place.entry(subjects).or_default().insert(Grant { port: link.to.port, dns, peer });
    }

    /// Selects, within their namespace, the pods that send (egress) or receive (ingress).
    fn pods_at(&self, link: &Link<'w>, end: Direction) -> Selector {
        let Party::Pod(endpoint) = link.side(end).subject else { return Selector::default() };
        let service = match (end, link.purpose) {
            (Direction::Egress, Purpose::Backend) => link.from_service,
            (Direction::Egress, _) if self.whole_namespace => return Selector::default(),
            (Direction::Egress, _) => None,
            (Direction::Ingress, _) => {
                link.to.via.map(|(service, _)| service).filter(|it| self.has_one_port(it, link))
            }
        };
        let world = self.route.world;
        service
            .and_then(|it| selection::of_service(it, world.cni))
            .unwrap_or_else(|| selection::exactly(endpoint, world))
    }

    /// With a named target port, a Service's pods can listen on different numbers.
    fn has_one_port(&self, service: &Service, link: &Link<'w>) -> bool {
        let landings =
            self.route.ways.iter().flat_map(|way| std::iter::once(&way.landing).chain(&way.onward));
        let dialled = link.to.via.map(|(_, port)| port);
        let mut alike = landings.filter(|it| {
            it.via.is_some_and(|(own, port)| std::ptr::eq(own, service) && Some(port) == dialled)
        });
        alike.all(|landing| landing.port == link.to.port)
    }
}

fn is_dropped(link: &Link<'_>, direction: Direction) -> bool {
    link.decisions(direction).any(|decision| matches!(decision, Decision::Dropped))
}
