//! Which pods might connect at all, found from the selectors instead of by trying every pair.

use std::collections::HashMap;
use std::net::IpAddr;

use roaring::MultiOps;

use crate::cluster::Cluster;
use crate::cluster::index::{EndpointSet, Index};
use crate::model::address::{Block, Space};
use crate::model::identity::Endpoint;
use crate::model::policy::{Dialect, Direction, Entity, Peer};
use crate::model::selector::Selector;
use crate::model::settings::Cni;

/// The pods that a peer can stand for. Many policies share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Audience<'w> {
    Everyone,
    Selected(&'w Selector),
    Namespace(&'w str),
    Addressed(&'w Block),
}

/// It may name a pair that turns out to be blocked, but never misses one that is open.
pub(super) struct Candidates<'w> {
    cluster: &'w Cluster,
    everyone: EndpointSet,
    /// For each audience, its pods.
    members: Vec<EndpointSet>,
    /// For each policy, the audiences that its egress rules allow.
    allowed_by: Vec<Vec<usize>>,
    /// For each audience, the pods that have an ingress rule for it.
    admitters: Vec<EndpointSet>,
    /// For each endpoint, the audiences that it is in.
    audiences: Vec<Vec<usize>>,
    open_to_all: EndpointSet,
}

impl<'w> Candidates<'w> {
    pub(super) fn new(cluster: &'w Cluster) -> Self {
        let (index, addresses) = (Index::new(&cluster.endpoints), Addresses::new(cluster));
        let everyone: EndpointSet = (0..).take(cluster.endpoints.len()).collect();
        let (mut places, mut members) = (HashMap::new(), Vec::new());
        let mut by_rules = [(); 2].map(|()| vec![Vec::new(); cluster.policies.len()]);
        for (id, policy) in cluster.policies.iter().enumerate() {
            for (direction, rule) in policy.rules() {
                for audience in rule.peers.iter().filter_map(|peer| audience(peer, cluster)) {
                    let place = *places.entry(audience).or_insert_with(|| {
                        members.push(match audience {
                            Audience::Everyone => everyone.clone(),
                            Audience::Selected(selector) => index.select(selector),
                            Audience::Namespace(name) => index.in_namespace(name),
                            Audience::Addressed(block) => addresses.maybe_in(block),
                        });
                        members.len() - 1
                    });
                    if !rule.denies && !members[place].is_empty() {
                        by_rules[direction as usize][id].push(place);
                    }
                }
            }
        }
        let [allowed_by, admitted_by] = by_rules;

        let mut admitters = vec![EndpointSet::new(); members.len()];
        let mut open_to_all = EndpointSet::new();
        for (id, endpoint) in (0..).zip(&cluster.endpoints) {
            if !is_surely_isolated(cluster, endpoint, Direction::Ingress) {
                open_to_all.insert(id);
                continue;
            }
            for &audience in endpoint.policies.iter().flat_map(|&policy| &admitted_by[policy]) {
                admitters[audience].insert(id);
            }
        }
        let mut audiences = vec![Vec::new(); cluster.endpoints.len()];
        for (audience, pods) in members.iter().enumerate() {
            pods.iter().for_each(|id| audiences[id as usize].push(audience));
        }
        Self { cluster, everyone, members, allowed_by, admitters, audiences, open_to_all }
    }

    /// Two endpoints that are in the same audiences are alike to every rule's peers.
    pub(super) fn audiences_of(&self, endpoint: usize) -> &[usize] {
        &self.audiences[endpoint]
    }

    /// Of some pods, those that the sender's egress might allow and whose ingress might admit it.
    pub(super) fn receivers(&self, sender: usize, among: &EndpointSet) -> EndpointSet {
        let endpoint = &self.cluster.endpoints[sender];
        let allowed: Vec<_> = if is_surely_isolated(self.cluster, endpoint, Direction::Egress) {
            let audiences = endpoint.policies.iter().flat_map(|&policy| &self.allowed_by[policy]);
            audiences.map(|&audience| &self.members[audience]).collect()
        } else {
            vec![&self.everyone]
        };
        let allowed = allowed.union() & among;
        let admitting = self.audiences[sender].iter().map(|&audience| &self.admitters[audience]);
        admitting.chain([&self.open_to_all]).map(|admitters| admitters & &allowed).union()
    }
}

/// The pods by their addresses.
struct Addresses {
    known: Vec<(IpAddr, u32)>,
    unknown: EndpointSet,
}

impl Addresses {
    fn new(cluster: &Cluster) -> Self {
        let (mut known, mut unknown) = (Vec::new(), EndpointSet::new());
        for (id, endpoint) in (0..).zip(&cluster.endpoints) {
            known.extend(endpoint.pod.addresses.iter().map(|&address| (address, id)));
            if endpoint.pod.addresses.is_empty() {
                unknown.insert(id);
            }
        }
        known.sort_unstable();
        Self { known, unknown }
    }

    fn maybe_in(&self, block: &Block) -> EndpointSet {
        let mut pods =
            if Space::Private.overlaps(block) { self.unknown.clone() } else { EndpointSet::new() };
        for range in block.ranges() {
            let start = self.known.partition_point(|&(address, _)| address < range.first);
            let inside =
                self.known[start..].iter().take_while(|&&(address, _)| address <= range.last);
            pods.extend(inside.map(|&(_, id)| id));
        }
        pods
    }
}

fn audience<'w>(peer: &'w Peer, cluster: &Cluster) -> Option<Audience<'w>> {
    match (peer.unconditional(), cluster.cni) {
        (Peer::Anyone | Peer::Entity(Entity::Cluster), _) => Some(Audience::Everyone),
        (Peer::Selected(selector), _) => Some(Audience::Selected(selector)),
        (Peer::IngressBlock(_, namespace), Cni::Cilium) => Some(Audience::Namespace(namespace)),
        (peer, Cni::Kubernetes) if !cluster.settings.like_netpol_analyzer => {
            peer.block().map(Audience::Addressed)
        }
        _ => None,
    }
}

fn is_surely_isolated(cluster: &Cluster, endpoint: &Endpoint, direction: Direction) -> bool {
    let policies = endpoint.policies.iter().map(|&id| &cluster.policies[id]);
    let mut isolating = policies.filter(|policy| policy.section(direction).isolates);
    let may_open = |dialect| matches!(dialect, Dialect::Unevaluated | Dialect::Unread { .. });
    !isolating.clone().any(|policy| may_open(policy.dialect))
        && isolating.any(|policy| policy.conditions.is_empty() && policy.is_evaluated())
}
