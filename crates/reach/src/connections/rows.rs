//! For one sender, every peer that it can connect to.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::matrix::{Matrix, Workload};
use super::open_ports::OpenPorts;
use super::peers::{API_SERVER, PeerKind, Peers, Row, name_label};
use crate::cluster::Cluster;
use crate::cluster::addresses::AddressClasses;
use crate::cluster::party::Party;
use crate::model::address::{AddressRange, Space};
use crate::model::objects::Origin;
use crate::model::policy::Direction;
use crate::model::ports::{PortRange, PortSet};
use crate::model::verdict::Verdict;
use crate::route::Destination;

/// How many entries of rows are kept for the next sender of the same group.
const MAX_CACHED: usize = 1 << 20;

/// The ports between one group and each class of addresses.
struct WithAddresses<'a> {
    classes: &'a AddressClasses,
    ports: Vec<Option<&'a OpenPorts>>,
}

pub(super) struct Rows<'a> {
    pub peers: &'a Peers,
    matrix: Matrix<'a>,
    /// For each workload, its index among the peers.
    places: Vec<usize>,
    api_server: Vec<Destination<'a>>,
    /// By group, with the number of entries in all.
    cached: RefCell<(HashMap<usize, Rc<Row<'a>>>, usize)>,
    /// For IPv4 and IPv6, what each group admits.
    admitted: [OnceCell<Vec<WithAddresses<'a>>>; 2],
}

impl<'a> Rows<'a> {
    pub(super) fn new(cluster: &'a Cluster, peers: &'a Peers) -> Self {
        let ids = (0..cluster.endpoints.len())
            .filter(|&id| cluster.endpoints[id].pod.origin != Origin::Placeholder);
        let matrix = Matrix::new(cluster, ids);
        Self {
            peers,
            places: matrix.workloads.iter().map(|workload| peers.place(&workload.label)).collect(),
            matrix,
            api_server: cluster.api_server_destinations(),
            cached: RefCell::default(),
            admitted: Default::default(),
        }
    }

    /// Empty for a peer that sends nothing, or that this cluster does not have.
    pub(super) fn of(&self, peer: usize) -> Row<'a> {
        let mut row = match (&self.peers.list[peer].kind, self.places.binary_search(&peer)) {
            (_, Ok(workload)) => self.of_workload(workload),
            (PeerKind::Addresses { range, sends: true }, _) => self.of_addresses(*range),
            _ => Row::new(),
        };
        row.sort_by_key(|&(to, _)| to);
        if let Ok(itself) = row.binary_search_by_key(&peer, |&(to, _)| to) {
            row.remove(itself);
        }
        row
    }

    fn of_workload(&self, from: usize) -> Row<'a> {
        let (peers, workload) = (self.peers, &self.matrix.workloads[from]);
        let mut row = Row::clone(&self.of_group(workload.group));
        let mut add = |to, ports| row.extend(peers.keep(ports).map(|ports| (to, ports)));
        for to in self.matrix.beyond_row(from) {
            add(self.places[to], self.matrix.ports(from, to));
        }
        for pattern in peers.names.get(&workload.label).into_iter().flatten() {
            let each =
                workload.variants.iter().map(|client| self.by_name(client, &pattern.example()));
            add(
                peers.place(&name_label(pattern)),
                each.reduce(OpenPorts::either).unwrap_or_default(),
            );
        }
        let each = workload.members.iter().flat_map(|client| {
            self.api_server.iter().map(move |to| {
                self.matrix.cluster.open_ports(
                    client,
                    &to.party,
                    &PortRange::from(to.port).into(),
                    Some(false),
                )
            })
        });
        add(peers.place(API_SERVER), each.reduce(OpenPorts::either).unwrap_or_default());
        row
    }

    /// What all workloads of a group have in common: the other groups, and the addresses.
    fn of_group(&self, group: usize) -> Rc<Row<'a>> {
        let (cached, size) = &mut *self.cached.borrow_mut();
        if let Some(row) = cached.get(&group) {
            return Rc::clone(row);
        }
        let (peers, sender, mut row) = (self.peers, self.matrix.example(group), Row::new());
        if !sender.is_special {
            for (to, ports) in
                self.matrix.row(group).filter_map(|(to, ports)| Some((to, peers.keep(ports)?)))
            {
                row.extend(
                    self.matrix.groups[to].iter().map(|&member| (self.places[member], ports)),
                );
            }
        }
        let has_ipv6 = peers.receiving.last().is_some_and(|(range, _)| range.first.is_ipv6());
        for space in std::iter::once(Space::Ipv4).chain(has_ipv6.then_some(Space::Ipv6)) {
            // The list cuts the addresses at every policy's edges, but a workload is judged only at its own.
            let WithAddresses { classes, ports } =
                self.with_addresses(sender, Direction::Egress, space);
            for (range, ports) in
                classes.ranges.iter().filter_map(|&(range, class)| Some((range, ports[class]?)))
            {
                let start = peers.receiving.partition_point(|(piece, _)| piece.first < range.first);
                let pieces = peers.receiving[start..]
                    .iter()
                    .take_while(|(piece, _)| piece.first <= range.last);
                row.extend(pieces.map(|&(_, place)| (place, ports)));
            }
        }
        row.sort_unstable_by_key(|&(to, _)| to);

        if *size > MAX_CACHED {
            cached.clear();
            *size = 0;
        }
        *size += row.len();
        Rc::clone(cached.entry(group).or_insert(Rc::new(row)))
    }

    fn of_addresses(&self, range: AddressRange) -> Row<'a> {
        let admitted = self.admitted[usize::from(range.first.is_ipv6())].get_or_init(|| {
            let examples = (0..self.matrix.groups.len()).map(|group| self.matrix.example(group));
            examples
                .map(|receiver| {
                    self.with_addresses(receiver, Direction::Ingress, Space::of(range.first))
                })
                .collect()
        });
        let mut row = Row::new();
        for (members, WithAddresses { classes, ports }) in self.matrix.groups.iter().zip(admitted) {
            if let Some(ports) = classes.class_of(range.first).and_then(|class| ports[class]) {
                row.extend(members.iter().map(|&member| (self.places[member], ports)));
            }
        }
        row
    }

    fn with_addresses(
        &self,
        workload: &Workload<'a>,
        direction: Direction,
        space: Space,
    ) -> WithAddresses<'a> {
        let (cluster, pods) = (self.matrix.cluster, &workload.variants);
        let mut policies: Vec<_> =
            pods.iter().flat_map(|party| cluster.policies_of(party)).copied().collect();
        policies.sort_unstable();
        policies.dedup();
        let classes = cluster.address_classes(&policies, direction, space);
        let ports = classes.examples.iter().map(|&address| {
            let outside = [Party::at(address)];
            self.peers.keep(match direction {
                Direction::Egress => cluster.ports_between(pods, &outside),
                Direction::Ingress => cluster.ports_between(&outside, pods),
            })
        });
        WithAddresses { classes, ports: ports.collect() }
    }

    fn by_name(&self, client: &Party<'a>, name: &str) -> OpenPorts {
        let cluster = self.matrix.cluster;
        let lookups = cluster.look_up(client, None, name, false);
        let (verdict, name_was_seen) = lookups.map_or((Verdict::Depends, None), |lookups| {
            (lookups.verdict(), lookups.seen_by_proxy())
        });
        let ports = cluster.open_ports(client, &Party::named(name), &PortSet::all(), name_was_seen);
        match verdict {
            Verdict::Allow => ports,
            Verdict::Depends => ports.unsure("the DNS lookup"),
            Verdict::Deny => OpenPorts::default(),
        }
    }
}
