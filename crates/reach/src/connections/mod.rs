//! Every connection that policy allows, between workloads and to and from the outside.

mod candidates;
mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use self::candidates::Candidates;
use crate::cluster::Cluster;
use crate::cluster::party::Party;
use crate::engine::matching::Side;
use crate::engine::unknowns::explore;
use crate::model::address::{AddressRange, Block};
use crate::model::identity::Endpoint;
use crate::model::lists::distinct;
use crate::model::objects::Origin;
use crate::model::policy::{Direction, Peer};
use crate::model::ports::{PortRange, PortSet};
use crate::model::resource::Content;
use crate::model::verdict::Verdict;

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
    pub kind: PeerKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerKind {
    Workload,
    Addresses,
    Name,
    ApiServer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Connection {
    /// Indices into [`Connections::peers`].
    pub from: usize,
    pub to: usize,
    pub ports: OpenPorts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct OpenPorts {
    pub allow: PortSet,
    /// Ports that the input cannot settle, and why.
    pub depends: PortSet,
    pub depends_on: Vec<String>,
}

/// A connection with its ends spelt out, as the JSON has it.
#[derive(Serialize)]
pub struct ListedConnection<'a> {
    pub from: &'a str,
    pub to: &'a str,
    #[serde(flatten)]
    pub ports: &'a OpenPorts,
}

impl OpenPorts {
    fn is_closed(&self) -> bool {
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
    /// Indices into the cluster's endpoints.
    ids: Vec<usize>,
    members: Vec<Party<'w>>,
    /// One of each set of members that differ only in name and node.
    variants: Vec<Party<'w>>,
    on_host: bool,
}

impl<'w> Workload<'w> {
    fn add(&mut self, id: usize, endpoint: &'w Endpoint, party: Party<'w>) {
        let is_like = |known: &Party<'_>| {
            known.endpoint().is_some_and(|known| {
                known.labels == endpoint.labels && known.pod.ports == endpoint.pod.ports
            })
        };
        self.on_host |= party.endpoint().is_none();
        if party.endpoint().is_none() || !self.variants.iter().any(is_like) {
            self.ids.push(id);
            self.variants.push(party.clone());
        }
        self.members.push(party);
    }

    /// Where a pod runs matters only towards a node.
    fn facing(&self, a_node: bool) -> &[Party<'w>] {
        if a_node { &self.members } else { &self.variants }
    }
}

struct ListBuilder<'w> {
    cluster: &'w Cluster,
    /// The workloads come first, in the order of `workloads`.
    peers: Vec<ListedPeer>,
    connections: Vec<Connection>,
}

impl Cluster {
    pub fn connections(&self) -> Connections {
        let mut by_label: BTreeMap<String, Workload<'_>> = BTreeMap::new();
        for (id, endpoint) in self
            .endpoints
            .iter()
            .enumerate()
            .filter(|entry| entry.1.pod.origin != Origin::Placeholder)
        {
            let pod = &endpoint.pod;
            let label = format!("{}/{}[{}]", pod.namespace, pod.workload, pod.workload_kind);
            by_label.entry(label).or_default().add(id, endpoint, self.party(endpoint));
        }
        let (labels, workloads): (Vec<_>, Vec<_>) = by_label.into_iter().unzip();
        let peers = labels.into_iter().map(|label| ListedPeer { label, kind: PeerKind::Workload });
        let mut builder =
            ListBuilder { cluster: self, peers: peers.collect(), connections: Vec::new() };
        builder.between(&workloads);
        builder.with_addresses(&workloads, AddressRange::IPV4);
        if Direction::BOTH
            .iter()
            .flat_map(|&direction| builder.blocks(direction))
            .any(|block| block.cidr.addr().is_ipv6())
        {
            builder.with_addresses(&workloads, AddressRange::IPV6);
        }
        builder.with_names(&workloads);
        builder.with_api_server(&workloads);
        builder.finish()
    }
}

impl<'w> ListBuilder<'w> {
    fn add_peer(&mut self, label: String, kind: PeerKind) -> usize {
        self.peers.push(ListedPeer { label, kind });
        self.peers.len() - 1
    }

    fn add(&mut self, from: usize, to: usize, ports: OpenPorts) {
        if !ports.is_closed() {
            self.connections.push(Connection { from, to, ports });
        }
    }

    /// Also those in rules that have no effect, since netpol-analyzer cuts its ranges at them.
    fn blocks(&self, direction: Direction) -> impl Iterator<Item = &'w Block> + use<'w> {
        let as_written = self.cluster.objects().flat_map(|resource| match &resource.content {
            Content::Policies(policies) => policies.as_slice(),
            _ => &[],
        });
        let rules = as_written
            .chain(&self.cluster.policies)
            .flat_map(move |policy| &policy.section(direction).rules);
        rules.flat_map(|rule| &rule.peers).filter_map(Peer::block)
    }

    fn ports(&self, senders: &[Party<'w>], receivers: &[Party<'w>]) -> OpenPorts {
        let pairs = senders.iter().flat_map(|from| receivers.iter().map(move |to| (from, to)));
        let each =
            pairs.map(|(from, to)| open_ports(Side::both(self.cluster, from, to), &PortSet::all()));
        each.reduce(OpenPorts::either).unwrap_or_default()
    }

    fn between(&mut self, workloads: &[Workload<'w>]) {
        let candidates = Candidates::new(self.cluster);
        let mut workload_of = vec![None; self.cluster.endpoints.len()];
        for (place, workload) in workloads.iter().enumerate() {
            workload.ids.iter().for_each(|&id| workload_of[id] = Some(place));
        }
        // No selector speaks for a node, so pairs with one are always tried.
        let on_hosts: Vec<_> =
            (0..workloads.len()).filter(|&index| workloads[index].on_host).collect();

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
                    self.ports(sender.facing(receiver.on_host), receiver.facing(sender.on_host)),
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
                    let ports = match direction {
                        Direction::Egress => self.ports(&workload.variants, &outside),
                        Direction::Ingress => self.ports(&outside, &workload.variants),
                    };
                    let start = listed.partition_point(|piece| piece.first < range.first);
                    let pieces =
                        listed[start..].iter().take_while(|piece| piece.first <= range.last);
                    for piece in pieces.take_while(|_| !ports.is_closed()) {
                        let peer = *places.entry((piece.first, piece.last)).or_insert_with(|| {
                            self.add_peer(format!("{piece}[External]"), PeerKind::Addresses)
                        });
                        let (from, to) = if direction == Direction::Egress {
                            (place, peer)
                        } else {
                            (peer, place)
                        };
                        self.add(from, to, ports.clone());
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
        let cluster = self.cluster;
        workload.variants.iter().flat_map(move |party| {
            Side::both(cluster, party, party)[direction as usize].possible_peers()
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
                    workload.variants.iter().map(|client| self.by_name(client, &pattern.example()));
                let ports = each.reduce(OpenPorts::either).unwrap_or_default();
                let to = *places
                    .entry(pattern)
                    .or_insert_with(|| self.add_peer(format!("{pattern}[DNS]"), PeerKind::Name));
                self.add(from, to, ports);
            }
        }
    }

    fn by_name(&self, client: &Party<'w>, name: &str) -> OpenPorts {
        let lookups = self.cluster.look_up(client, None, name, false);
        let (verdict, name_was_seen) = lookups.map_or((Verdict::Depends, None), |lookups| {
            (lookups.verdict(), lookups.seen_by_proxy())
        });
        let outside = Party::named(name);
        let sides =
            Side::both(self.cluster, client, &outside).map(|side| Side { name_was_seen, ..side });
        let mut ports = open_ports(
            sides,
            &if verdict == Verdict::Deny { PortSet::default() } else { PortSet::all() },
        );
        if verdict == Verdict::Depends {
            ports.depends = std::mem::take(&mut ports.allow).union(&ports.depends);
            ports.depends_on.push("the DNS lookup".to_owned());
        }
        ports
    }

    fn with_api_server(&mut self, workloads: &[Workload<'w>]) {
        let destinations = self.cluster.api_server_destinations();
        let to = self.add_peer("kube-apiserver[API]".to_owned(), PeerKind::ApiServer);
        for (from, workload) in workloads.iter().enumerate() {
            let cluster = self.cluster;
            let each = workload.members.iter().flat_map(|client| {
                destinations.iter().map(move |destination| {
                    open_ports(
                        Side::both(cluster, client, &destination.party),
                        &PortRange::from(destination.port).into(),
                    )
                })
            });
            self.add(from, to, each.reduce(OpenPorts::either).unwrap_or_default());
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
fn open_ports(sides: [Side<'_, '_>; 2], among: &PortSet) -> OpenPorts {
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
        return OpenPorts { allow: sure, ..OpenPorts::default() };
    }
    let depends_on = cases.depends_on(|one, other| !other.clone().without(one).is_empty());
    if !cases.complete {
        return OpenPorts { allow: PortSet::default(), depends: among.clone(), depends_on };
    }
    let possible = cases.outcomes().fold(PortSet::default(), PortSet::union);
    OpenPorts { depends: possible.without(&sure), allow: sure, depends_on }
}
