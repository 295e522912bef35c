//! Which pods might connect at all, found from the selectors instead of by trying every pair.

use std::collections::HashMap;

use roaring::MultiOps;

use crate::cluster::Cluster;
use crate::cluster::index::{EndpointSet, Index};
use crate::model::identity::Endpoint;
use crate::model::policy::{Dialect, Direction, Entity, Peer, Policy};
use crate::model::selector::Selector;
use crate::model::settings::Cni;

/// The pods that a peer can stand for. Many policies share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PeerGroup<'w> {
    Everyone,
    Selected(&'w Selector),
    Namespace(&'w str),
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
    /// For each endpoint, the audiences that it is in and that some pod admits.
    admitted_as: Vec<Vec<usize>>,
    open_to_all: EndpointSet,
}

impl<'w> Candidates<'w> {
    pub(super) fn new(cluster: &'w Cluster) -> Self {
        let index = Index::new(&cluster.endpoints);
        let everyone: EndpointSet = (0..).take(cluster.endpoints.len()).collect();
        let (mut places, mut members) = (HashMap::new(), Vec::new());
        let mut groups_of = |policy: &'w Policy, direction| {
            let rules = policy.section(direction).rules.iter().filter(|rule| !rule.denies);
            let groups =
                rules.flat_map(|rule| &rule.peers).filter_map(|peer| group(peer, cluster.cni));
            let place = |group| {
                *places.entry(group).or_insert_with(|| {
                    members.push(match group {
                        PeerGroup::Everyone => everyone.clone(),
                        PeerGroup::Selected(selector) => index.select(selector),
                        PeerGroup::Namespace(name) => index.in_namespace(name),
                    });
                    members.len() - 1
                })
            };
            groups.map(place).collect::<Vec<_>>()
        };
        let [allowed_by, admitted_by] = Direction::BOTH.map(|direction| {
            cluster.policies.iter().map(|policy| groups_of(policy, direction)).collect::<Vec<_>>()
        });

        let mut admitters = vec![EndpointSet::new(); members.len()];
        let mut open_to_all = EndpointSet::new();
        for (id, endpoint) in (0..).zip(&cluster.endpoints) {
            if !is_surely_isolated(cluster, endpoint, Direction::Ingress) {
                open_to_all.insert(id);
                continue;
            }
            for &group in endpoint.policies.iter().flat_map(|&policy| &admitted_by[policy]) {
                admitters[group].insert(id);
            }
        }
        let mut admitted_as = vec![Vec::new(); cluster.endpoints.len()];
        for group in (0..members.len()).filter(|&index| !admitters[index].is_empty()) {
            members[group].iter().for_each(|id| admitted_as[id as usize].push(group));
        }
        Self { cluster, everyone, members, allowed_by, admitters, admitted_as, open_to_all }
    }

    /// The pods that the sender's egress might allow and whose ingress might admit it.
    pub(super) fn receivers(&self, sender: usize) -> EndpointSet {
        let endpoint = &self.cluster.endpoints[sender];
        let allowed: Vec<_> = if is_surely_isolated(self.cluster, endpoint, Direction::Egress) {
            let groups = endpoint.policies.iter().flat_map(|&policy| &self.allowed_by[policy]);
            groups.map(|&group| &self.members[group]).collect()
        } else {
            vec![&self.everyone]
        };
        let allowed = allowed.union();
        let admitting = self.admitted_as[sender].iter().map(|&group| &self.admitters[group]);
        admitting.chain([&self.open_to_all]).map(|admitters| admitters & &allowed).union()
    }
}

fn group(peer: &Peer, cni: Cni) -> Option<PeerGroup<'_>> {
    match peer.unconditional() {
        Peer::Anyone | Peer::Entity(Entity::Cluster) => Some(PeerGroup::Everyone),
        Peer::Selected(selector) => Some(PeerGroup::Selected(selector)),
        Peer::IngressBlock(_, namespace) if cni == Cni::Cilium => {
            Some(PeerGroup::Namespace(namespace))
        }
        _ => None,
    }
}

fn is_surely_isolated(cluster: &Cluster, endpoint: &Endpoint, direction: Direction) -> bool {
    let policies = endpoint.policies.iter().map(|&id| &cluster.policies[id]);
    let mut isolating = policies.filter(|policy| policy.section(direction).isolates);
    isolating.clone().all(|policy| policy.dialect != Dialect::Unevaluated)
        && isolating.any(|policy| {
            policy.conditions.is_empty() && policy.dialect != Dialect::UnevaluatedBaseline
        })
}
