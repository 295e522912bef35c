//! The open ports between all workloads, worked out once for each pair of groups.
//!
//! Workloads that no policy can tell apart form a group. A cluster without policies has one.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::candidates::Candidates;
use super::open_ports::OpenPorts;
use crate::cluster::Cluster;
use crate::cluster::index::EndpointSet;
use crate::cluster::party::Party;
use crate::model::identity::Endpoint;
use crate::model::objects::Pod;
use crate::model::policy::Rule;
use crate::model::ports::Port;

/// The pods that one label stands for.
pub(crate) struct Workload<'w> {
    pub label: String,
    /// The first of them.
    pub pod: &'w Pod,
    pub members: Vec<Party<'w>>,
    /// One of each set of members that policy cannot tell apart.
    pub variants: Vec<Party<'w>>,
    /// The indices of the variants among the cluster's endpoints.
    ids: Vec<usize>,
    /// It is on the host network, or its labels are unknown. No selector speaks for it, so it is
    /// tried against every other workload, and has a group to itself.
    pub is_special: bool,
    pub group: usize,
}

/// All that policy can see of a pod, as the subject or as the peer of another pod.
#[derive(PartialEq, Eq, Hash)]
struct Traits<'a> {
    policies: &'a [usize],
    audiences: &'a [usize],
    named_ports: Vec<(&'a str, Port)>,
    has_ipv4: bool,
    has_address: bool,
}

pub(crate) struct Matrix<'w> {
    pub cluster: &'w Cluster,
    /// Sorted by label.
    pub workloads: Vec<Workload<'w>>,
    /// The workloads of each group. The first stands for all.
    pub groups: Vec<Vec<usize>>,
    pub specials: Vec<usize>,
    candidates: Candidates<'w>,
    /// The variants of the workloads that stand for a group, and the group of each.
    examples: EndpointSet,
    group_of: HashMap<u32, usize>,
}

impl<'w> Matrix<'w> {
    /// `ids` are the endpoints to take, as indices into the cluster's list.
    pub(crate) fn new(cluster: &'w Cluster, ids: impl Iterator<Item = usize>) -> Self {
        let candidates = Candidates::new(cluster);
        let mut by_label: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for id in ids {
            by_label.entry(cluster.endpoints[id].pod.workload_label()).or_default().push(id);
        }
        let rules = cluster.policies.iter().flat_map(|policy| policy.rules().map(|(_, rule)| rule));
        let port_names: HashSet<_> = rules.flat_map(Rule::port_names).collect();

        let (mut kinds, mut known) = (HashMap::new(), HashMap::new());
        let (mut workloads, mut groups) = (Vec::new(), Vec::<Vec<_>>::new());
        for (label, mut ids) in by_label {
            let endpoint = |id: usize| &cluster.endpoints[id];
            let members: Vec<_> = ids.iter().map(|&id| cluster.party(endpoint(id))).collect();
            let is_special = ids
                .iter()
                .any(|&id| endpoint(id).pod.host_network || endpoint(id).pod.has_unknown_labels);
            let mut own_kinds = Vec::new();
            ids.retain(|&id| {
                let next = kinds.len();
                let kind = *kinds
                    .entry(traits(endpoint(id), candidates.audiences_of(id), &port_names))
                    .or_insert(next);
                let is_new = !own_kinds.contains(&kind);
                own_kinds.extend(is_new.then_some(kind));
                is_new || is_special
            });
            own_kinds.sort_unstable();
            let group = *known
                .entry((own_kinds, is_special.then_some(workloads.len())))
                .or_insert_with(|| {
                    groups.push(Vec::new());
                    groups.len() - 1
                });
            groups[group].push(workloads.len());
            let variants = ids.iter().map(|&id| cluster.party(endpoint(id))).collect();
            workloads.push(Workload {
                label,
                pod: &endpoint(ids[0]).pod,
                members,
                variants,
                ids,
                is_special,
                group,
            });
        }

        let ordinary =
            groups.iter().map(|members| &workloads[members[0]]).filter(|first| !first.is_special);
        let examples = ordinary.flat_map(|first| {
            first.ids.iter().filter_map(|&id| Some((u32::try_from(id).ok()?, first.group)))
        });
        let group_of: HashMap<_, _> = examples.collect();
        Self {
            cluster,
            specials: (0..workloads.len()).filter(|&index| workloads[index].is_special).collect(),
            examples: group_of.keys().copied().collect(),
            group_of,
            workloads,
            groups,
            candidates,
        }
    }

    pub(crate) fn example(&self, group: usize) -> &Workload<'w> {
        &self.workloads[self.groups[group][0]]
    }

    /// The ordinary groups that an ordinary group can connect to.
    pub(crate) fn row(&self, group: usize) -> impl Iterator<Item = (usize, OpenPorts)> {
        let sender = self.example(group);
        let ids = sender.ids.iter().flat_map(|&id| self.candidates.receivers(id, &self.examples));
        let mut receivers: Vec<_> = ids.map(|id| self.group_of[&id]).collect();
        receivers.sort_unstable();
        receivers.dedup();
        let each = receivers.into_iter().map(|to| {
            (to, self.cluster.ports_between(&sender.variants, &self.example(to).variants))
        });
        each.filter(|(_, ports)| !ports.is_closed())
    }

    /// The workloads that [`Matrix::row`] leaves out for a sender.
    pub(crate) fn beyond_row(&self, from: usize) -> Vec<usize> {
        let mut others = if self.workloads[from].is_special {
            (0..self.workloads.len()).collect()
        } else {
            self.specials.clone()
        };
        others.retain(|&to| to != from);
        others
    }

    /// Between any two workloads.
    pub(crate) fn ports(&self, from: usize, to: usize) -> OpenPorts {
        let ends = [from, to].map(|index| &self.workloads[index]);
        // Where a pod runs matters only towards a node.
        let [senders, receivers] = [(ends[0], ends[1]), (ends[1], ends[0])]
            .map(|(own, other)| if other.pod.host_network { &own.members } else { &own.variants });
        let ports = self.cluster.ports_between(senders, receivers);
        match ends.into_iter().find(|end| end.pod.has_unknown_labels) {
            Some(unseen) => ports.unsure(&format!("whether there is {}", unseen.label)),
            None => ports,
        }
    }
}

fn traits<'a>(
    endpoint: &'a Endpoint,
    audiences: &'a [usize],
    port_names: &HashSet<&str>,
) -> Traits<'a> {
    let pod = &endpoint.pod;
    let named =
        pod.ports.iter().filter_map(|declared| Some((declared.name.as_deref()?, declared.port)));
    Traits {
        policies: &endpoint.policies,
        audiences,
        named_ports: named.filter(|(name, _)| port_names.contains(name)).collect(),
        has_ipv4: pod.addresses.iter().any(std::net::IpAddr::is_ipv4),
        has_address: !pod.addresses.is_empty(),
    }
}
