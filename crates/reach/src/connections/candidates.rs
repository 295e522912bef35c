//! Which pods might connect at all, found from the selectors instead of by trying every pair.

use std::collections::HashMap;

use roaring::MultiOps;

use crate::identity::Endpoint;
use crate::index::{EndpointSet, Index};
use crate::policy::{Dialect, Direction, Entity, Peer, Policy};
use crate::selector::Selector;
use crate::settings::Cni;
use crate::world::World;

/// The pods that a peer can stand for. Many policies share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Audience<'w> {
    Everyone,
    Selected(&'w Selector),
    Namespace(&'w str),
}

/// It may name a pair that turns out to be blocked, but never misses one that is open.
pub(super) struct Candidates<'w> {
    world: &'w World,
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
    pub(super) fn new(world: &'w World) -> Self {
        let index = Index::new(&world.endpoints);
        let everyone: EndpointSet = (0..).take(world.endpoints.len()).collect();
        let (mut places, mut members) = (HashMap::new(), Vec::new());
        let mut audiences_of = |policy: &'w Policy, direction| {
            let rules = policy.section(direction).rules.iter().filter(|rule| !rule.denies);
            let audiences =
                rules.flat_map(|rule| &rule.peers).filter_map(|peer| audience(peer, world.cni));
            let place = |audience| {
                *places.entry(audience).or_insert_with(|| {
                    members.push(match audience {
                        Audience::Everyone => everyone.clone(),
                        Audience::Selected(selector) => index.select(selector),
                        Audience::Namespace(name) => index.in_namespace(name),
                    });
                    members.len() - 1
                })
            };
            audiences.map(place).collect::<Vec<_>>()
        };
        let [allowed_by, admitted_by] = Direction::BOTH.map(|direction| {
            world.policies.iter().map(|it| audiences_of(it, direction)).collect::<Vec<_>>()
        });

        let mut admitters = vec![EndpointSet::new(); members.len()];
        let mut open_to_all = EndpointSet::new();
        for (id, endpoint) in (0..).zip(&world.endpoints) {
            if !is_surely_isolated(world, endpoint, Direction::Ingress) {
                open_to_all.insert(id);
                continue;
            }
            for &audience in endpoint.policies.iter().flat_map(|&policy| &admitted_by[policy]) {
                admitters[audience].insert(id);
            }
        }
        let mut admitted_as = vec![Vec::new(); world.endpoints.len()];
        for audience in (0..members.len()).filter(|&it| !admitters[it].is_empty()) {
            members[audience].iter().for_each(|id| admitted_as[id as usize].push(audience));
        }
        Self { world, everyone, members, allowed_by, admitters, admitted_as, open_to_all }
    }

    /// The pods that the sender's egress might allow and whose ingress might admit it.
    pub(super) fn receivers(&self, sender: usize) -> EndpointSet {
        let endpoint = &self.world.endpoints[sender];
        let allowed: Vec<_> = if is_surely_isolated(self.world, endpoint, Direction::Egress) {
            let audiences = endpoint.policies.iter().flat_map(|&policy| &self.allowed_by[policy]);
            audiences.map(|&audience| &self.members[audience]).collect()
        } else {
            vec![&self.everyone]
        };
        let allowed = allowed.union();
        let admitting = self.admitted_as[sender].iter().map(|&audience| &self.admitters[audience]);
        admitting.chain([&self.open_to_all]).map(|admitters| admitters & &allowed).union()
    }
}

fn audience(peer: &Peer, cni: Cni) -> Option<Audience<'_>> {
    match peer.unconditional() {
        Peer::Anyone | Peer::Entity(Entity::Cluster) => Some(Audience::Everyone),
        Peer::Selected(selector) => Some(Audience::Selected(selector)),
        Peer::IngressBlock(_, namespace) if cni == Cni::Cilium => {
            Some(Audience::Namespace(namespace))
        }
        _ => None,
    }
}

fn is_surely_isolated(world: &World, endpoint: &Endpoint, direction: Direction) -> bool {
    let policies = endpoint.policies.iter().map(|&id| &world.policies[id]);
    let mut isolating = policies.filter(|policy| policy.section(direction).isolates);
    isolating.clone().all(|policy| policy.dialect != Dialect::Unevaluated)
        && isolating
            .any(|it| it.conditions.is_empty() && it.dialect != Dialect::UnevaluatedBaseline)
}
