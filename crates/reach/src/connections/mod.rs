//! Every connection that policy allows, between workloads and to and from the outside.

mod candidates;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use self::candidates::Candidates;
use crate::address::{AddressRange, Block};
use crate::answer::Verdict;
use crate::explain::distinct;
use crate::identity::Endpoint;
use crate::matching::Side;
use crate::objects::Origin;
use crate::party::Party;
use crate::policy::{Direction, Peer};
use crate::ports::{PortRange, PortSet};
use crate::read::Content;
use crate::unknowns::explore;
use crate::world::World;

pub struct Connections {
    /// Sorted by label.
    pub peers: Vec<ListedPeer>,
    /// Sorted by sender, then by receiver. A pair that is absent is blocked on every port.
    pub connections: Vec<Connection>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedPeer {
    /// `namespace/name[Kind]`, `first-last[External]`, `name[DNS]` or `kube-apiserver[API]`.
    pub label: String,
    pub sort: PeerSort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerSort {
    Workload,
    Addresses,
    Name,
    ApiServer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// Places in [`Connections::peers`].
    pub from: usize,
    pub to: usize,
    pub openness: Openness,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Openness {
    pub allow: PortSet,
    /// Ports that the input cannot settle, and why.
    pub depends: PortSet,
    pub depends_on: Vec<String>,
}

impl Openness {
    fn is_shut(&self) -> bool {
        self.allow.is_empty() && self.depends.is_empty()
    }

    /// Of two alternatives, when it is not known which will be taken.
    fn either(mut self, other: Self) -> Self {
        if (&self.allow, &self.depends) != (&other.allow, &other.depends) {
            let possible =
                self.depends.union(&self.allow).union(&other.allow).union(&other.depends);
            self.allow = self.allow.intersection(&other.allow);
            self.depends = possible.without(&self.allow);
            self.depends_on.push("which pods connect".to_owned());
        }
        self.depends_on = distinct(self.depends_on.into_iter().chain(other.depends_on));
        self
    }
}

/// The pods that one label stands for.
#[derive(Default)]
struct Workload<'w> {
    /// Places in the world's endpoints.
    ids: Vec<usize>,
    members: Vec<Party<'w>>,
    /// One of each set of members that differ only in name and node.
    sorts: Vec<Party<'w>>,
    on_host: bool,
}

impl<'w> Workload<'w> {
    fn add(&mut self, id: usize, endpoint: &'w Endpoint, party: Party<'w>) {
        let is_like = |known: &Party<'_>| {
            known.endpoint().is_some_and(|it| {
                it.labels == endpoint.labels && it.pod.ports == endpoint.pod.ports
            })
        };
        self.on_host |= party.endpoint().is_none();
        if party.endpoint().is_none() || !self.sorts.iter().any(is_like) {
            self.ids.push(id);
            self.sorts.push(party.clone());
        }
        self.members.push(party);
    }

    /// Where a pod runs matters only towards a node.
    fn facing(&self, a_node: bool) -> &[Party<'w>] {
        if a_node { &self.members } else { &self.sorts }
    }
}

struct Lister<'w> {
    world: &'w World,
    /// The workloads come first, in the order of `workloads`.
    peers: Vec<ListedPeer>,
    connections: Vec<Connection>,
}

impl World {
    pub fn connections(&self) -> Connections {
        let mut by_label: BTreeMap<String, Workload<'_>> = BTreeMap::new();
        for (id, endpoint) in
            self.endpoints.iter().enumerate().filter(|it| it.1.pod.origin != Origin::StandIn)
        {
            let pod = &endpoint.pod;
            let label = format!("{}/{}[{}]", pod.namespace, pod.workload, pod.workload_kind);
            by_label.entry(label).or_default().add(id, endpoint, self.party(endpoint));
        }
        let (labels, workloads): (Vec<_>, Vec<_>) = by_label.into_iter().unzip();
        let peers = labels.into_iter().map(|label| ListedPeer { label, sort: PeerSort::Workload });
        let mut lister = Lister { world: self, peers: peers.collect(), connections: Vec::new() };
        lister.between(&workloads);
        lister.with_addresses(&workloads, AddressRange::IPV4);
        if Direction::BOTH
            .iter()
            .flat_map(|&it| lister.blocks(it))
            .any(|block| block.cidr.addr().is_ipv6())
        {
            lister.with_addresses(&workloads, AddressRange::IPV6);
        }
        lister.with_names(&workloads);
        lister.with_api_server(&workloads);
        lister.finish()
    }
}

impl<'w> Lister<'w> {
    fn add_peer(&mut self, label: String, sort: PeerSort) -> usize {
        self.peers.push(ListedPeer { label, sort });
        self.peers.len() - 1
    }

    fn add(&mut self, from: usize, to: usize, openness: Openness) {
        if !openness.is_shut() {
            self.connections.push(Connection { from, to, openness });
        }
    }

    /// Also those in rules that have no effect, since netpol-analyzer cuts its ranges at them.
    fn blocks(&self, direction: Direction) -> impl Iterator<Item = &'w Block> + use<'w> {
        let as_written = self.world.objects().flat_map(|resource| match &resource.content {
            Content::Policies(policies) => policies.as_slice(),
            _ => &[],
        });
        let rules =
            as_written.chain(&self.world.policies).flat_map(move |it| &it.section(direction).rules);
        rules.flat_map(|rule| &rule.peers).filter_map(Peer::block)
    }

    fn openness(&self, senders: &[Party<'w>], receivers: &[Party<'w>]) -> Openness {
        let pairs = senders.iter().flat_map(|from| receivers.iter().map(move |to| (from, to)));
        let each =
            pairs.map(|(from, to)| open_ports(Side::both(self.world, from, to), &PortSet::all()));
        each.reduce(Openness::either).unwrap_or_default()
    }

    fn between(&mut self, workloads: &[Workload<'w>]) {
        let candidates = Candidates::new(self.world);
        let mut workload_of = vec![None; self.world.endpoints.len()];
        for (place, workload) in workloads.iter().enumerate() {
            workload.ids.iter().for_each(|&id| workload_of[id] = Some(place));
        }
        // No selector speaks for a node, so pairs with one are always tried.
        let on_hosts: Vec<_> = (0..workloads.len()).filter(|&it| workloads[it].on_host).collect();

        for (from, sender) in workloads.iter().enumerate() {
            let mut receivers: Vec<_> = if sender.on_host {
                (0..workloads.len()).collect()
            } else {
                let ids = sender.ids.iter().flat_map(|&id| candidates.receivers(id));
                ids.filter_map(|id| workload_of[id as usize])
                    .chain(on_hosts.iter().copied())
                    .collect()
            };
            receivers.sort_unstable();
            receivers.dedup();
            for to in receivers.into_iter().filter(|&to| to != from) {
                let receiver = &workloads[to];
                self.add(
                    from,
                    to,
                    self.openness(sender.facing(receiver.on_host), receiver.facing(sender.on_host)),
                );
            }
        }
    }

    /// The list cuts the addresses at every policy's edges, but a workload is judged only at its own.
    fn with_addresses(&mut self, workloads: &[Workload<'w>], whole: AddressRange) {
        let mut places = HashMap::new();
        for direction in Direction::BOTH {
            let listed = whole.cut(self.blocks(direction));
            for (place, workload) in workloads.iter().enumerate() {
                for range in whole.cut(self.peers_of(workload, direction).filter_map(Peer::block)) {
                    let outside = [Party::at(range.first)];
                    let openness = match direction {
                        Direction::Egress => self.openness(&workload.sorts, &outside),
                        Direction::Ingress => self.openness(&outside, &workload.sorts),
                    };
                    let start = listed.partition_point(|it| it.first < range.first);
                    let pieces = listed[start..].iter().take_while(|it| it.first <= range.last);
                    for piece in pieces.take_while(|_| !openness.is_shut()) {
                        let peer = *places.entry((piece.first, piece.last)).or_insert_with(|| {
                            self.add_peer(format!("{piece}[External]"), PeerSort::Addresses)
                        });
                        let (from, to) = if direction == Direction::Egress {
                            (place, peer)
                        } else {
                            (peer, place)
                        };
                        self.add(from, to, openness.clone());
                    }
                }
            }
        }
    }

    fn peers_of(
        &self,
        workload: &Workload<'w>,
        direction: Direction,
    ) -> impl Iterator<Item = &'w Peer> {
        let world = self.world;
        workload.sorts.iter().flat_map(move |party| {
            Side::both(world, party, party)[direction as usize].possible_peers()
        })
    }

    fn with_names(&mut self, workloads: &[Workload<'w>]) {
        let mut places = BTreeMap::new();
        for (from, workload) in workloads.iter().enumerate() {
            let patterns =
                self.peers_of(workload, Direction::Egress).filter_map(|peer| match peer {
                    Peer::Name(pattern) => Some(pattern),
                    _ => None,
                });
            for pattern in patterns.collect::<BTreeSet<_>>() {
                let each =
                    workload.sorts.iter().map(|client| self.by_name(client, &pattern.example()));
                let openness = each.reduce(Openness::either).unwrap_or_default();
                let to = *places
                    .entry(pattern)
                    .or_insert_with(|| self.add_peer(format!("{pattern}[DNS]"), PeerSort::Name));
                self.add(from, to, openness);
            }
        }
    }

    fn by_name(&self, client: &Party<'w>, name: &str) -> Openness {
        let lookups = self.world.look_up(client, None, name, false);
        let (verdict, name_was_seen) =
            lookups.map_or((Verdict::Depends, None), |it| (it.verdict(), it.seen_by_proxy()));
        let outside = Party::named(name);
        let sides =
            Side::both(self.world, client, &outside).map(|side| Side { name_was_seen, ..side });
        let mut openness = open_ports(
            sides,
            &if verdict == Verdict::Deny { PortSet::default() } else { PortSet::all() },
        );
        if verdict == Verdict::Depends {
            openness.depends = std::mem::take(&mut openness.allow).union(&openness.depends);
            openness.depends_on.push("the DNS lookup".to_owned());
        }
        openness
    }

    fn with_api_server(&mut self, workloads: &[Workload<'w>]) {
        let landings = self.world.api_server_landings();
        let to = self.add_peer("kube-apiserver[API]".to_owned(), PeerSort::ApiServer);
        for (from, workload) in workloads.iter().enumerate() {
            let world = self.world;
            let each = workload.members.iter().flat_map(|client| {
                landings.iter().map(move |it| {
                    open_ports(
                        Side::both(world, client, &it.party),
                        &PortRange::from(it.port).into(),
                    )
                })
            });
            self.add(from, to, each.reduce(Openness::either).unwrap_or_default());
        }
    }

    fn finish(self) -> Connections {
        let mut peers: Vec<_> = self.peers.into_iter().enumerate().collect();
        peers.sort_by(|one, other| one.1.label.cmp(&other.1.label));
        let mut new_place = vec![0; peers.len()];
        for (new, (old, _)) in peers.iter().enumerate() {
            new_place[*old] = new;
        }
        let mut connections = self.connections;
        for connection in &mut connections {
            (connection.from, connection.to) =
                (new_place[connection.from], new_place[connection.to]);
        }
        connections.sort_by_key(|connection| (connection.from, connection.to));
        Connections { peers: peers.into_iter().map(|(_, peer)| peer).collect(), connections }
    }
}

/// Which ports `among` those given both sides let pass.
fn open_ports(sides: [Side<'_, '_>; 2], among: &PortSet) -> Openness {
    let cases = explore(|assumed| {
        let allowed = sides[0].open_ports(assumed).intersection(among);
        if allowed.is_empty() {
            allowed
        } else {
            sides[1].open_ports(assumed).intersection(&allowed)
        }
    });
    let sure =
        cases.outcomes().cloned().reduce(|one, other| one.intersection(&other)).unwrap_or_default();
    if cases.complete && cases.outcomes().all(|ports| *ports == sure) {
        return Openness { allow: sure, ..Openness::default() };
    }
    let depends_on = cases.depends_on(|one, other| !other.clone().without(one).is_empty());
    if !cases.complete {
        return Openness { allow: PortSet::default(), depends: among.clone(), depends_on };
    }
    let possible = cases.outcomes().fold(PortSet::default(), PortSet::union);
    Openness { depends: possible.without(&sure), allow: sure, depends_on }
}
