//! The narrowest policies that open a path.

mod influence;
mod manifest;
mod rules;
mod selection;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};

pub use self::influence::Influence;
pub use self::manifest::Manifest;
pub use self::rules::Fix;
use self::rules::{AllowRule, AllowedPeer, Dns};
use crate::answer::RuleRef;
use crate::cluster::party::{External, Host, Party};
use crate::engine::decide::Decision;
use crate::model::error::Error;
use crate::model::objects::{PodChoice, Service};
use crate::model::policy::Direction;
use crate::model::selector::Selector;
use crate::model::settings::Cni;
use crate::model::verdict::{Purpose, Verdict};
use crate::route::Route;
use crate::route::target::Source;
use crate::trace::{Leg, Link, Trace};

impl Route<'_> {
    /// Opens only the sides that block, and isolates no pod that was open.
    ///
    /// For a [`Source`] that is a namespace, the policies cover all its pods, whatever their labels.
    pub fn fix(&self, source: &Source) -> Result<Fix, Error> {
        let whole_namespace = matches!(
            source,
            Source::NewPod(_) | Source::EveryPod(_) | Source::Pods { choice: PodChoice::All, .. }
        );
        let mut builder = FixBuilder::new(self, whole_namespace);
        let mut traces = self.traces(source)?.into_iter();
        if let Source::EveryPod(_) = source {
            traces.next().inspect(|new_pod| builder.trace(new_pod));
            // One quarantined pod is no reason to leave the rest of its namespace cut off.
            let for_all = std::mem::take(&mut builder.fix.obstacles);
            traces.for_each(|trace| builder.trace(&trace));
            let for_some = std::mem::replace(&mut builder.fix.obstacles, for_all);
            builder
                .fix
                .unknowns
                .extend(for_some.iter().map(|why| format!("which pod connects: for some, {why}")));
        } else {
            traces.for_each(|trace| builder.trace(&trace));
        }
        Ok(builder.fix)
    }
}

struct FixBuilder<'a, 'w> {
    route: &'a Route<'w>,
    whole_namespace: bool,
    fix: Fix,
}

impl<'a, 'w> FixBuilder<'a, 'w> {
    fn new(route: &'a Route<'w>, whole_namespace: bool) -> Self {
        let fix = Fix {
            cni: route.cluster.cni,
            grants: BTreeMap::new(),
            obstacles: BTreeSet::new(),
            unknowns: route.unknowns.iter().cloned().collect(),
        };
        Self { route, whole_namespace, fix }
    }

    fn trace(&mut self, trace: &Trace<'w>) {
        let (cluster, client) = (self.route.cluster, &trace.client);
        match trace.lookups.misdirected {
            Some(Verdict::Deny) => {
                self.fix
                    .obstacles
                    .insert(format!("by its dnsPolicy, {client} does not ask the cluster's DNS"));
            }
            Some(_) => {
                self.fix.unknowns.insert(format!(
                    "whether the name servers of {client} know the cluster's names"
                ));
            }
            None => {}
        }

        let mut needs_proxy = false;
        self.fix.unknowns.extend(trace.lookups.unknowns.iter().cloned());
        let legs = trace.legs();
        let refusals = legs.iter().filter_map(|leg| leg.refusal.as_ref());
        if trace.branches.iter().all(Leg::is_refused) {
            self.fix.obstacles.extend(refusals.cloned());
        } else {
            self.fix
                .unknowns
                .extend(refusals.map(|why| format!("which backend gets the request: {why}")));
        }
        for first in trace.branches.iter().map(|leg| &leg.link) {
            let by_name = matches!(first.to.party, Party::Outside(External { name: Some(_), .. }));
            if by_name && first.to.is_assumed {
                continue;
            }
            if by_name && cluster.cni == Cni::Cilium && is_dropped(first, Direction::Egress) {
                // A rule for the name may be there already, and lack only the proxy.
                needs_proxy |= first.name_was_seen != Some(true);
                self.link(&Link::new(cluster, client, &first.to, None, Some(true)), None);
            } else {
                self.link(first, None);
            }
        }
        for leg in legs.iter().filter(|leg| leg.link.purpose == Purpose::Backend) {
            self.link(&leg.link, None);
        }

        let name = self.route.lookup.as_ref().map_or("*", |lookup| &lookup.name);
        for link in &trace.lookups.links {
            // Where lookups are limited to a list, a wider rule would lift the limit.
            let dns = if link
                .decisions(Direction::Egress)
                .any(|decision| matches!(decision, Decision::Refused(_)))
            {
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
        let is_deny = |decision: &Decision<'_>| {
            matches!(decision, Decision::Denied(_) | Decision::Stopped(_))
        };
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
                    self.fix.unknowns.insert(format!("whether {} denies it", RuleRef::from(by)));
                }
                Decision::Unevaluated { policy, .. } => {
                    self.fix.unknowns.insert(policy.as_unknown());
                }
                Decision::Stopped(stop) if always_denied => {
                    self.fix.obstacles.insert(stop.to_string());
                }
                Decision::Stopped(_) | Decision::DroppedAsNode => {
                    self.fix.unknowns.extend(link.unknowns());
                }
                _ => {}
            }
        }
        if link.to.is_assumed || !link.cases.complete {
            self.fix.unknowns.extend(link.unknowns());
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
            self.fix.unknowns.insert(format!("the host policies on {}", side.subject));
            return;
        };
        let peer = match (side.peer, self.fix.cni, side.peer.address()) {
            (Party::Pod(peer), ..) => {
                AllowedPeer::Pods(peers, BTreeSet::from([peer.pod.namespace.clone()]))
            }
            (Party::Node(Host { runs_api_server: Some(true), pod: None, .. }), Cni::Cilium, _) => {
                AllowedPeer::Entities(&["kube-apiserver"])
            }
            (Party::Node(_), Cni::Cilium, _) => AllowedPeer::Entities(&["host", "remote-node"]),
            (Party::Outside(External { role: Some(role), .. }), ..) => {
                self.fix.obstacles.insert(format!("a rule for {role} needs the addresses that it sends from, which the input lacks"));
                return;
            }
            (_, _, Some(address)) => AllowedPeer::Address(address),
            (Party::Outside(External { name: Some(name), .. }), Cni::Cilium, _) => {
                AllowedPeer::Name(name.clone())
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
        place.entry(subjects).or_default().insert(AllowRule { port: link.to.port, dns, peer });
    }

    /// Selects, within their namespace, the pods that send (egress) or receive (ingress).
    fn pods_at(&self, link: &Link<'w>, end: Direction) -> Selector {
        let Party::Pod(endpoint) = link.side(end).subject else { return Selector::default() };
        let service = match (end, link.purpose) {
            (Direction::Egress, Purpose::Backend) => link.from_service,
            (Direction::Egress, _) if self.whole_namespace => return Selector::default(),
            (Direction::Egress, _) => None,
            (Direction::Ingress, _) => link
                .to
                .via
                .map(|(service, _)| service)
                .filter(|service| self.has_one_port(service, link)),
        };
        let cluster = self.route.cluster;
        service
            .and_then(|service| selection::of_service(service, cluster.cni))
            .unwrap_or_else(|| selection::exactly(endpoint, cluster))
    }

    /// With a named target port, a Service's pods can listen on different numbers.
    fn has_one_port(&self, service: &Service, link: &Link<'w>) -> bool {
        let destinations =
            self.route.hops().into_iter().map(|(_, to)| to).filter(|to| to.party.pod().is_some());
        let requested = link.to.via.map(|(_, port)| port);
        let mut alike = destinations.filter(|destination| {
            destination
                .via
                .is_some_and(|(own, port)| std::ptr::eq(own, service) && Some(port) == requested)
        });
        alike.all(|destination| destination.port == link.to.port)
    }
}

fn is_dropped(link: &Link<'_>, direction: Direction) -> bool {
    link.decisions(direction).any(|decision| matches!(decision, Decision::Dropped))
}
