//! The connections between tenants, gathered by pair of namespaces.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::Serialize;

use super::tenancy::{SharedPath, Tenancy};
use crate::answer::RuleRef;
use crate::cluster::Cluster;
use crate::cluster::party::Party;
use crate::connections::matrix::Matrix;
use crate::connections::open_ports::OpenPorts;
use crate::engine::decide::Decision;
use crate::model::lists::{distinct, some_of};
use crate::model::policy::Direction;
use crate::model::ports::{Port, PortRange, PortSet};
use crate::model::verdict::Verdict;
use crate::route::Destination;
use crate::trace::Link;

/// How many ways from one tenant to another are spelt out.
const MAX_PASSAGES: usize = 5;
/// For how many ranges of a connection's ports the rules are looked up.
const MAX_RANGES: usize = 8;

/// One tenant can reach another, or may be able to.
#[derive(Serialize)]
pub struct Leak<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub verdict: Verdict,
    #[serde(flatten)]
    pub ports: OpenPorts,
    /// One pair of workloads for each set of rules that lets it through; the sure ones first.
    pub through: Vec<Passage<'a>>,
}

#[derive(Clone, Serialize)]
pub struct Passage<'a> {
    pub from: &'a str,
    pub to: &'a str,
    #[serde(flatten)]
    pub ports: OpenPorts,
    /// The rules that allow it on each side. Empty where no rule is needed.
    pub egress: Vec<RuleRef>,
    pub ingress: Vec<RuleRef>,
}

/// A tenant in which no policy isolates any pod, in one direction or in both.
#[derive(Serialize)]
pub struct Unprotected<'a> {
    pub namespace: &'a str,
    pub directions: Vec<Direction>,
}

/// The workloads of one tenant that are in one group, and alike in what may reach them.
struct Unit<'a> {
    tenant: usize,
    workload: usize,
    shared: Vec<&'a SharedPath>,
}

type Row = Rc<[(usize, OpenPorts)]>;

pub struct Isolation<'a> {
    tenancy: &'a Tenancy,
    tenants: Vec<(&'a str, &'a BTreeSet<String>)>,
    matrix: Matrix<'a>,
    /// For each tenant, its workloads.
    members: Vec<Vec<usize>>,
    /// For each group, its units.
    units: Vec<Vec<Unit<'a>>>,
    /// The rows of the groups that several tenants share.
    rows: RefCell<HashMap<usize, Row>>,
}

impl<'a> Isolation<'a> {
    /// A tenant that has no workload is judged by a new pod without labels.
    pub fn new(cluster: &'a Cluster, tenancy: &'a Tenancy) -> Self {
        let known =
            tenancy.tenants.iter().filter(|(name, _)| cluster.namespaces.contains_key(*name));
        let tenants: Vec<_> = known.map(|(name, ancestors)| (name.as_str(), ancestors)).collect();
        let ids = tenants.iter().flat_map(|&(name, _)| {
            let namespace = &cluster.namespaces[name];
            let mut ids: Vec<_> = namespace
                .pods
                .iter()
                .copied()
                .filter(|&id| !cluster.endpoints[id].pod.finished)
                .collect();
            ids.extend(ids.is_empty().then_some(namespace.new_pod));
            ids.into_iter().chain(namespace.unread_pod)
        });
        let matrix = Matrix::new(cluster, ids);

        let mut shared: HashMap<_, Vec<_>> = HashMap::new();
        tenancy.shared.iter().for_each(|path| shared.entry(&path.workload).or_default().push(path));
        let mut members = vec![Vec::new(); tenants.len()];
        let mut units: Vec<Vec<Unit<'_>>> = matrix.groups.iter().map(|_| Vec::new()).collect();
        for (index, workload) in matrix.workloads.iter().enumerate() {
            let tenant =
                tenants.partition_point(|&(name, _)| name < workload.pod.namespace.as_str());
            let shared = shared.remove(&workload.label).unwrap_or_default();
            let units = &mut units[workload.group];
            if !units.last().is_some_and(|last| {
                last.tenant == tenant && last.shared.is_empty() && shared.is_empty()
            }) {
                units.push(Unit { tenant, workload: index, shared });
            }
            members[tenant].push(index);
        }
        Self { tenancy, tenants, matrix, members, units, rows: RefCell::default() }
    }

    pub fn tenant_count(&self) -> usize {
        self.tenants.len()
    }

    /// The tenants that there may be besides these.
    pub fn gaps(&self) -> Vec<String> {
        let unlabelled = &self.tenancy.unlabelled;
        let unlabelled = (!unlabelled.is_empty()).then(|| {
            format!(
                "the input has no Namespace to say whether these are tenants: {}",
                some_of(unlabelled, unlabelled.len())
            )
        });
        let unread = self
            .matrix
            .cluster
            .unread_that(|unread| unread.has_workloads && unread.namespace.is_none());
        unlabelled
            .into_iter()
            .chain(unread.map(|unread| format!("more tenants may be in {unread}")))
            .collect()
    }

    /// Sorted by sender, then by receiver. A pair that is absent is apart, related or excepted.
    pub fn leaks(&self) -> impl Iterator<Item = Leak<'_>> {
        (0..self.tenants.len()).flat_map(|tenant| self.leaks_from(tenant))
    }

    pub fn unprotected(&self) -> Vec<Unprotected<'_>> {
        let cluster = self.matrix.cluster;
        let each = self.tenants.iter().zip(&self.members).map(|(&(namespace, _), members)| {
            let pods = members.iter().flat_map(|&member| &self.matrix.workloads[member].variants);
            let policies = pods.filter_map(Party::endpoint).flat_map(|endpoint| &endpoint.policies);
            let is_open = |&direction: &Direction| {
                !policies.clone().any(|&id| cluster.policies[id].section(direction).isolates)
            };
            Unprotected {
                namespace,
                directions: Direction::BOTH.into_iter().filter(is_open).collect(),
            }
        });
        each.filter(|found| !found.directions.is_empty()).collect()
    }

    fn leaks_from(&self, tenant: usize) -> impl Iterator<Item = Leak<'_>> {
        let (name, ancestors) = self.tenants[tenant];
        let is_unrelated = |to: &Unit<'_>| {
            let (other, other_ancestors) = self.tenants[to.tenant];
            to.tenant != tenant && !ancestors.contains(other) && !other_ancestors.contains(name)
        };
        let exceptions: Vec<_> =
            self.tenancy.exceptions.iter().filter(|exception| exception.is_from(name)).collect();
        let mut leaks = BTreeMap::new();
        let mut add = |from: usize, to: &Unit<'_>, workload: usize, ports: &OpenPorts| {
            let other = self.tenants[to.tenant].0;
            let excepted = exceptions.iter().filter(|exception| exception.is_to(other));
            let excepted =
                excepted.fold(PortSet::default(), |all, exception| all.union(&exception.ports));
            let shared = to.shared.iter().filter(|path| path.senders.contains(name));
            let ports = ports.without(
                &shared.fold(excepted, |all, path| all.union(&PortRange::from(path.port).into())),
            );
            if !ports.is_closed() {
                let leak = leaks.entry(to.tenant).or_insert_with(|| Leak {
                    from: name,
                    to: other,
                    verdict: Verdict::Depends,
                    ports: OpenPorts::default(),
                    through: Vec::new(),
                });
                self.widen(leak, from, workload, ports);
            }
        };

        let mut groups = BTreeSet::new();
        for &from in &self.members[tenant] {
            let sender = &self.matrix.workloads[from];
            if !sender.is_special && groups.insert(sender.group) {
                for (group, ports) in &*self.row(sender.group) {
                    self.units[*group]
                        .iter()
                        .filter(|to| is_unrelated(to))
                        .for_each(|to| add(from, to, to.workload, ports));
                }
            }
            for workload in self.matrix.beyond_row(from) {
                // Units are in the order of their first workloads.
                let units = &self.units[self.matrix.workloads[workload].group];
                let to = &units[units.partition_point(|unit| unit.workload <= workload) - 1];
                if is_unrelated(to) {
                    add(from, to, workload, &self.matrix.ports(from, workload));
                }
            }
        }
        leaks.into_values()
    }

    fn row(&self, group: usize) -> Row {
        if self.units[group].len() == 1 {
            return self.matrix.row(group).collect();
        }
        Rc::clone(
            self.rows.borrow_mut().entry(group).or_insert_with(|| self.matrix.row(group).collect()),
        )
    }

    /// Adds a connection between two workloads to the leak between their tenants.
    fn widen<'s>(&'s self, leak: &mut Leak<'s>, from: usize, to: usize, ports: OpenPorts) {
        leak.ports = std::mem::take(&mut leak.ports).joined(&ports);
        leak.verdict = leak.ports.verdict();
        let is_better = |known: &Passage<'_>| ports.verdict() < known.ports.verdict();
        let place = leak.through.iter().position(is_better).unwrap_or(leak.through.len());
        if place == MAX_PASSAGES {
            return;
        }
        let [egress, ingress] = self.rules(from, to, &ports);
        let same = |known: &Passage<'_>| {
            (&known.egress, &known.ingress, known.ports.verdict())
                == (&egress, &ingress, ports.verdict())
        };
        if !leak.through.iter().any(same) {
            let [from, to] = [from, to].map(|index| self.matrix.workloads[index].label.as_str());
            leak.through.insert(place, Passage { from, to, ports, egress, ingress });
            leak.through.truncate(MAX_PASSAGES);
        }
    }

    /// The rules that let the ports through, on egress and on ingress.
    fn rules(&self, from: usize, to: usize, ports: &OpenPorts) -> [Vec<RuleRef>; 2] {
        let cluster = self.matrix.cluster;
        let [sender, receiver] = [from, to].map(|index| &self.matrix.workloads[index].variants[0]);
        if [sender, receiver].iter().all(|end| cluster.policies_of(end).is_empty()) {
            return Default::default();
        }
        let ranges = ports.allow.ranges().chain(ports.depends.ranges()).take(MAX_RANGES);
        let links: Vec<_> = ranges
            .map(|range| {
                let to = Destination::direct(
                    receiver.clone(),
                    Port { number: range.first, protocol: range.protocol },
                );
                Link::new(cluster, sender, &to, None, Some(false))
            })
            .collect();
        Direction::BOTH.map(|direction| {
            distinct(links.iter().flat_map(|link| link.decisions(direction)).filter_map(
                |decision| match decision {
                    Decision::Allowed { by, .. } => Some(RuleRef::from(*by)),
                    _ => None,
                },
            ))
        })
    }
}
