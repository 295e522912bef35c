//! The ends that a list of connections names: workloads, address ranges, names and the API server.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use elsa::FrozenMap;

use super::open_ports::OpenPorts;
use crate::cluster::Cluster;
use crate::engine::matching::Side;
use crate::model::address::{AddressRange, Block};
use crate::model::dns_name::NamePattern;
use crate::model::lists::some_of;
use crate::model::policy::{Direction, Peer};
use crate::model::resource::Content;

/// Up to this many receivers of one sender are named one by one.
const MAX_UNGROUPED: usize = 50;
/// Up to this many whole namespaces with the same ports are.
const MAX_NAMESPACES: usize = 10;

/// The receivers of one sender, in order, as indices of peers.
pub(super) type Row<'a> = Vec<(usize, &'a OpenPorts)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum PeerKind {
    /// With the index of its namespace.
    Workload(usize),
    Addresses {
        range: AddressRange,
        sends: bool,
    },
    Name,
    ApiServer,
}

pub(super) struct ListedPeer {
    /// `namespace/name[Kind]`, `first-last[External]`, `name[DNS]` or `kube-apiserver[API]`.
    pub label: String,
    pub kind: PeerKind,
}

/// The peers of one cluster, or of two that are to be compared.
pub struct Peers {
    /// Sorted by label.
    pub(super) list: Vec<ListedPeer>,
    /// Each with the number of its workloads.
    pub(super) namespaces: Vec<(String, usize)>,
    /// The ranges that receive, in order, each with its index in `list`.
    pub(super) receiving: Vec<(AddressRange, usize)>,
    /// By a workload's label, the names that its rules list.
    pub(super) names: HashMap<String, BTreeSet<NamePattern>>,
    /// Each set of ports is kept once, so that equal ones have one address.
    ports: FrozenMap<OpenPorts, Box<OpenPorts>>,
}

pub(super) const API_SERVER: &str = "kube-apiserver[API]";

pub(super) fn name_label(pattern: &NamePattern) -> String {
    format!("{pattern}[DNS]")
}

impl Peers {
    pub fn of(clusters: &[&Cluster]) -> Self {
        let (mut workloads, mut names) = (BTreeMap::new(), HashMap::<_, BTreeSet<_>>::new());
        for &cluster in clusters {
            let is_name = |peer: &Peer| matches!(peer.unconditional(), Peer::Name(_));
            let has_names = cluster
                .policies
                .iter()
                .any(|policy| policy.rules().any(|(_, rule)| rule.peers.iter().any(is_name)));
            for endpoint in cluster.pods() {
                let (label, party) = (endpoint.pod.workload_label(), cluster.party(endpoint));
                for peer in Side::both(cluster, &party, &party)[0]
                    .possible_peers()
                    .take_while(|_| has_names)
                {
                    if let Peer::Name(pattern) = peer.unconditional() {
                        names.entry(label.clone()).or_default().insert(pattern.clone());
                    }
                }
                workloads.insert(label, endpoint.pod.namespace.as_str());
            }
        }
        let (mut namespaces, mut kinds) = (Vec::<(String, usize)>::new(), BTreeMap::new());
        for (label, namespace) in workloads {
            match namespaces.last_mut() {
                Some((last, count)) if last == namespace => *count += 1,
                _ => namespaces.push((namespace.to_owned(), 1)),
            }
            kinds.insert(label, PeerKind::Workload(namespaces.len() - 1));
        }
        kinds.extend(names.values().flatten().map(|pattern| (name_label(pattern), PeerKind::Name)));
        kinds.insert(API_SERVER.to_owned(), PeerKind::ApiServer);

        let blocks = Direction::BOTH.map(|direction| {
            clusters.iter().flat_map(|cluster| blocks(cluster, direction)).collect::<Vec<_>>()
        });
        let has_ipv6 = blocks.iter().flatten().any(|block| block.cidr.addr().is_ipv6());
        let [receiving, sending] = blocks.map(|blocks| {
            let wholes =
                std::iter::once(AddressRange::IPV4).chain(has_ipv6.then_some(AddressRange::IPV6));
            wholes.flat_map(|whole| whole.cut(blocks.iter().copied())).collect::<Vec<_>>()
        });
        let label = |range: AddressRange| format!("{range}[External]");
        for (ranges, sends) in [(&receiving, false), (&sending, true)] {
            kinds.extend(
                ranges.iter().map(|&range| (label(range), PeerKind::Addresses { range, sends })),
            );
        }

        let list = kinds.into_iter().map(|(label, kind)| ListedPeer { label, kind }).collect();
        let mut peers =
            Self { list, namespaces, receiving: Vec::new(), names, ports: FrozenMap::new() };
        peers.receiving =
            receiving.into_iter().map(|range| (range, peers.place(&label(range)))).collect();
        peers
    }

    /// The index of a label that the list has.
    pub(super) fn place(&self, label: &str) -> usize {
        self.list.partition_point(|peer| peer.label.as_str() < label)
    }

    pub fn workload_count(&self) -> usize {
        self.namespaces.iter().map(|(_, count)| count).sum()
    }

    /// `None` if no port is open.
    pub(super) fn keep(&self, ports: OpenPorts) -> Option<&OpenPorts> {
        (!ports.is_closed()).then(|| {
            self.ports
                .get(&ports)
                .unwrap_or_else(|| self.ports.insert(ports.clone(), Box::new(ports)))
        })
    }

    /// A row for people to read: a long one names whole namespaces in place of their workloads.
    pub(super) fn abridged<'a>(
        &'a self,
        from: usize,
        row: &Row<'a>,
    ) -> Vec<(Cow<'a, str>, &'a OpenPorts)> {
        let named = |&(to, ports): &(usize, &'a OpenPorts)| {
            (Cow::Borrowed(self.list[to].label.as_str()), ports)
        };
        if row.len() <= MAX_UNGROUPED {
            return row.iter().map(named).collect();
        }
        let namespace_of = |peer: usize| match self.list[peer].kind {
            PeerKind::Workload(namespace) => Some(namespace),
            _ => None,
        };
        let (mut wholes, mut lines) = (Vec::<(&OpenPorts, Vec<usize>)>::new(), Vec::new());
        for run in row.chunk_by(|one, other| namespace_of(one.0) == namespace_of(other.0)) {
            let (first, ports) = run[0];
            let whole = namespace_of(first).filter(|&namespace| {
                let others = self.namespaces[namespace].1
                    - usize::from(namespace_of(from) == Some(namespace));
                run.len() == others && run.iter().all(|(_, own)| std::ptr::eq(*own, ports))
            });
            match (whole, wholes.iter_mut().find(|(known, _)| std::ptr::eq(*known, ports))) {
                (None, _) => lines.extend(run.iter().map(named)),
                (Some(namespace), Some((_, namespaces))) => namespaces.push(namespace),
                (Some(namespace), None) => wholes.push((ports, vec![namespace])),
            }
        }
        let mut grouped = Vec::new();
        for (ports, namespaces) in wholes {
            let name = |namespace: usize| &self.namespaces[namespace].0;
            if namespaces.len() <= MAX_NAMESPACES {
                grouped.extend(
                    namespaces
                        .iter()
                        .map(|&namespace| (format!("{}/*", name(namespace)).into(), ports)),
                );
                continue;
            }
            let is_alone = |namespace| {
                namespace_of(from) == Some(namespace) && self.namespaces[namespace].1 == 1
            };
            let mut listed = namespaces.iter().copied().peekable();
            let others = (0..self.namespaces.len()).filter(|&namespace| {
                listed.next_if_eq(&namespace).is_none() && !is_alone(namespace)
            });
            let others: Vec<_> = others.collect();
            let text = match others.len() {
                0 => "every other workload".to_owned(),
                count if count < namespaces.len() => format!(
                    "every workload outside {}",
                    some_of(others.into_iter().map(name), count)
                ),
                _ => format!(
                    "every workload in {}",
                    some_of(namespaces.iter().copied().map(name), namespaces.len())
                ),
            };
            grouped.push((text.into(), ports));
        }
        grouped.extend(lines);
        grouped
    }
}

/// Also those in rules that have no effect, since netpol-analyzer cuts its ranges at them.
fn blocks(cluster: &Cluster, direction: Direction) -> impl Iterator<Item = &Block> {
    let as_written = cluster.objects().flat_map(|resource| match &resource.content {
        Content::Policies(policies) => policies.as_slice(),
        _ => &[],
    });
    let rules = as_written
        .chain(&cluster.policies)
        .flat_map(move |policy| &policy.section(direction).rules);
    rules.flat_map(|rule| &rule.peers).filter_map(Peer::block)
}
