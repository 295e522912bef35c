//! For a connection that no rule allows: the rule that was probably meant to, and what it lacks.

use std::cmp::Reverse;

use crate::answer::Reason;
use crate::cluster::party::{External, Host, Party};
use crate::engine::decide::PolicyRule;
use crate::engine::matching::Side;
use crate::engine::unknowns::Assumptions;
use crate::model::identity::{Endpoint, cilium_drops};
use crate::model::lists::is_misspelt;
use crate::model::policy::{Entity, Peer, Policy, Ports, Rule, Subject};
use crate::model::ports::{Port, PortRange};
use crate::model::selector::{Key, Requirement, Selector, Test};
use crate::model::settings::Cni;
use crate::route::Destination;

/// What must change for a rule, or a part of one, to fit.
#[derive(Clone, Default)]
struct Distance {
    faults: Vec<String>,
    /// The sum of the costs below.
    cost: usize,
    /// How much of it fits already, which breaks a tie.
    fitting: usize,
}

/// A typing error, or a well-known trap: the rule was meant for this connection.
const SLIP: usize = 1;
/// Another label, namespace, address or port.
const EDIT: usize = 3;
/// Any further off, a rule is about something else.
const MAX_COST: usize = 5;
/// A peer that fits counts for this many labels that do.
const FITTING_PEER: usize = 10;

impl Distance {
    fn fault(text: String, cost: usize) -> Self {
        Self { faults: vec![text], cost, fitting: 0 }
    }

    fn rank(&self) -> (usize, Reverse<usize>) {
        (self.cost, Reverse(self.fitting))
    }

    fn and(mut self, other: Self) -> Self {
        self.faults.extend(other.faults);
        Self { cost: self.cost + other.cost, fitting: self.fitting + other.fitting, ..self }
    }
}

pub(crate) fn nearest_miss<'w>(
    side: &Side<'_, 'w>,
    to: &Destination<'w>,
    assumed: &mut Assumptions,
) -> Option<Reason> {
    let cluster = side.cluster;
    let mut policies: Vec<_> =
        side.possible_policies().map(|policy| (policy, Distance::default())).collect();
    if let Party::Pod(endpoint) = side.subject {
        let neighbours = cluster.namespaces[&endpoint.pod.namespace].policies.iter();
        let others = neighbours
            .filter(|id| !endpoint.policies.contains(id))
            .map(|&id| &cluster.policies[id]);
        policies.extend(
            others.filter_map(|policy| Some((policy, subject_distance(side, policy, endpoint)?))),
        );
    }

    let mut misses = Vec::new();
    for (policy, subject) in policies {
        for rule in policy.section(side.direction).rules.iter().filter(|rule| !rule.denies) {
            let peers = rule.peers.iter().filter_map(|peer| peer_distance(side, peer, to, assumed));
            let nobody = (rule.peers.is_empty() && rule.ports.is_some()).then(|| {
                Distance::fault(
                    "its list of peers is empty, which means nobody".to_owned(),
                    2 * SLIP,
                )
            });
            let Some(peer) = peers.min_by_key(Distance::rank).or(nobody) else { continue };
            let distance = peer.and(port_distance(side, rule, to, assumed)).and(subject.clone());
            if (1..=MAX_COST).contains(&distance.cost) {
                misses.push((PolicyRule { policy, rule }, distance));
            }
        }
    }
    let (by, distance) = misses.into_iter().min_by_key(|(_, distance)| distance.rank())?;
    Some(Reason { text: distance.faults.join("; "), rule: Some(by.into()) })
}

/// For a policy that does not select the pod. `None` if it is plainly another workload's.
fn subject_distance(side: &Side<'_, '_>, policy: &Policy, endpoint: &Endpoint) -> Option<Distance> {
    let Subject::Pods(selector) = &policy.subject else { return None };
    let is_contradicted = selector
        .0
        .iter()
        .any(|wanted| !endpoint.meets(wanted) && endpoint.value(&wanted.key).is_some());
    let has_own_pods = || {
        side.cluster.pods_in(&endpoint.pod.namespace).any(|other| other.is_selected_by(selector))
    };
    if is_contradicted && has_own_pods() {
        return None;
    }
    // Among equals, a policy that selects the pod already comes first.
    let distance = selector_distance(side, "its policy is for pods with", selector, endpoint);
    Some(Distance { cost: distance.cost + SLIP, fitting: 0, ..distance })
}

/// `None` for a peer of another sort altogether.
fn peer_distance<'w>(
    side: &Side<'_, 'w>,
    peer: &Peer,
    to: &Destination<'w>,
    assumed: &mut Assumptions,
) -> Option<Distance> {
    if side.is_peer(peer, assumed) {
        return Some(Distance { fitting: FITTING_PEER, ..Distance::default() });
    }
    let party = side.peer;
    let trap = |text: String| Some(Distance::fault(text, SLIP));
    if let Some(block) = peer.block() {
        let addresses = party.pod().map_or(&[][..], |pod| &pod.addresses);
        let meant = block.cidr.prefix_len() == 0
            || addresses
                .iter()
                .copied()
                .chain(party.address())
                .any(|address| block.cidr.contains(&address));
        return match party {
            Party::Pod(_) if meant && side.cluster.cni == Cni::Cilium => {
                let text =
                    format!("allows {}, but under Cilium a CIDR never matches a pod", block.cidr);
                Some(Distance::fault(text, EDIT))
            }
            Party::Pod(_) if meant => {
                let text =
                    format!("allows {}, but only a selector is sure to match a pod", block.cidr);
                Some(Distance::fault(text, EDIT))
            }
            Party::Node(_) if meant && side.cluster.cni == Cni::Cilium => {
                trap(format!("allows {}, but under Cilium a CIDR never matches a node", block.cidr))
            }
            Party::Outside(_) if meant => {
                trap(format!("allows {}, but {party} is among its exceptions", block.cidr))
            }
            Party::Outside(_) => Some(Distance::fault(format!("allows only {}", block.cidr), EDIT)),
            _ => None,
        };
    }
    match (peer.unconditional(), party) {
        (Peer::Selected(selector), Party::Pod(endpoint)) => {
            Some(selector_distance(side, "wants", selector, endpoint))
        }
        (Peer::Selected(selector), Party::Node(Host { pod: Some(pod), .. })) => {
            let own_labels = selector.0.iter().filter(|wanted| matches!(wanted.key, Key::Label(_)));
            let text = format!(
                "{party} is on the host network, so it counts as its node and no label selects it"
            );
            trap(text)
                .filter(|_| Selector(own_labels.cloned().collect()).matches_labels(&pod.labels))
        }
        (Peer::Entity(Entity::World), Party::Pod(_)) => {
            let (service, _) = to.via.filter(|(service, _)| {
                service.load_balancer || !service.external_addresses.is_empty()
            })?;
            Some(Distance::fault(
                format!(
                    "allows world, but even at the outside address of {service}, policy sees the pod"
                ),
                EDIT + SLIP,
            ))
        }
        (Peer::Entity(Entity::World), Party::Node(_)) => {
            Some(Distance::fault(format!("allows world, but {party} is in the cluster"), EDIT))
        }
        (Peer::Entity(Entity::CiliumIngress), Party::Pod(_)) => Some(Distance::fault(
            "the entity ingress is Cilium's own proxy, not a controller's pods".to_owned(),
            EDIT,
        )),
        (Peer::Entity(Entity::Host), Party::Node(_)) => {
            trap("the entity host is only the pod's own node".to_owned())
        }
        (Peer::Entity(Entity::RemoteNode), Party::Node(_)) => {
            trap("the entity remote-node leaves out the pod's own node".to_owned())
        }
        (Peer::Name(pattern), Party::Outside(External { name: Some(name), .. }))
            if pattern.matches(name) && !side.name_matches(pattern, name, assumed) =>
        {
            trap(format!("allows {pattern}, but before Cilium 1.19 its ** is one label"))
        }
        (Peer::Name(pattern), Party::Outside(External { name: Some(name), .. }))
            if pattern.matches(name) =>
        {
            trap(format!(
                "allows {pattern}, but the lookup passes no rule with rules.dns, so Cilium never learns the address"
            ))
        }
        (Peer::Name(pattern), Party::Outside(External { name: Some(name), .. })) => {
            let text = pattern.to_string();
            let shared = text.rsplit('.').zip(name.rsplit('.')).take_while(|(a, b)| a == b).count();
            let cost = if shared >= 2 { 2 * SLIP } else { EDIT };
            Some(Distance {
                fitting: shared,
                ..Distance::fault(format!("allows {pattern}, which does not match {name}"), cost)
            })
        }
        _ => None,
    }
}

fn selector_distance(
    side: &Side<'_, '_>,
    verb: &str,
    selector: &Selector,
    endpoint: &Endpoint,
) -> Distance {
    let (met, unmet): (Vec<_>, Vec<_>) =
        selector.0.iter().partition(|wanted| endpoint.meets(wanted));
    let pod = &endpoint.pod;
    let fault = |wanted: &Requirement| {
        let instead = match (&wanted.key, endpoint.value(&wanted.key)) {
            (Key::Namespace, _) if wanted.implied => {
                return format!(
                    "names no namespace, so it means its own, but the pod is in {}",
                    pod.namespace
                );
            }
            (Key::Namespace, _) => format!("the pod is in {}", pod.namespace),
            (Key::NamespaceLabel(key), Some(value)) => {
                format!("{} has {key}={value}", pod.namespace)
            }
            (Key::NamespaceLabel(_), None) if !side.cluster.namespaces[&pod.namespace].declared => {
                format!("the input has no Namespace {} to give its labels", pod.namespace)
            }
            (Key::NamespaceLabel(_), None) => format!("{} has no such label", pod.namespace),
            (Key::Label(key), Some(value)) => format!("the pod has {key}={value}"),
            (Key::Label(key), None) if cilium_drops(key) && pod.labels.contains_key(key) => {
                "Cilium leaves that label out of a pod's identity".to_owned()
            }
            (Key::Label(_) | Key::Reserved(_), _) => "the pod has no such label".to_owned(),
        };
        format!("{verb} {wanted}, but {instead}")
    };
    let fitting = met.iter().filter(|wanted| !wanted.implied).count();
    // Of two rules for such pods in the wrong namespace, the one that names a namespace was meant.
    let names_namespace =
        fitting > 0 && unmet.iter().any(|wanted| wanted.key == Key::Namespace && !wanted.implied);
    let cost = |wanted: &Requirement| match (&wanted.key, &wanted.test, endpoint.value(&wanted.key))
    {
        (Key::Namespace, ..) if fitting > 0 => 2 * SLIP,
        // With no label to go by, a rule for its own namespace is just that.
        (Key::Namespace, ..) if wanted.implied => EDIT + SLIP,
        (Key::Label(key), _, None) if cilium_drops(key) && pod.labels.contains_key(key) => SLIP,
        (_, Test::In(values), Some(own)) if values.iter().any(|value| is_misspelt(value, own)) => {
            2 * SLIP
        }
        _ => EDIT,
    };
    Distance {
        cost: unmet.iter().map(|wanted| cost(wanted)).sum(),
        fitting: fitting + usize::from(names_namespace),
        faults: unmet.into_iter().map(fault).collect(),
    }
}

fn port_distance<'w>(
    side: &Side<'_, 'w>,
    rule: &Rule,
    to: &Destination<'w>,
    assumed: &mut Assumptions,
) -> Distance {
    let Some(listed) = &rule.ports else { return Distance::default() };
    let ranges: Vec<_> =
        listed.iter().filter_map(|entry| side.range(&entry.ports, assumed)).collect();
    let allows = |port: Port| ranges.iter().any(|range| range.contains(port));
    let wanted = to.port;
    if allows(wanted) {
        return Distance { fitting: 1, ..Distance::default() };
    } else if let Some((_, requested)) = to.via.filter(|&(_, requested)| allows(requested)) {
        let receiver =
            if to.party.pod().is_some() { "the pod".to_owned() } else { to.party.to_string() };
        let text = format!(
            "allows port {}, but {receiver} listens on {}",
            requested.number, wanted.number
        );
        return Distance::fault(text, SLIP);
    }
    let has_the_number =
        ranges.iter().any(|range| allows(Port { protocol: range.protocol, ..wanted }));
    let cost = if has_the_number || ranges.is_empty() { SLIP } else { EDIT };
    let show = |ports: &Ports, assumed: &mut Assumptions| match (ports, side.range(ports, assumed))
    {
        (Ports::Named(name, _), None) => {
            format!("the port named {name} (which stands for none here)")
        }
        (Ports::Named(name, _), Some(range)) => format!("the port named {name} ({})", range.first),
        (Ports::Range(PortRange { protocol, first, last }), _) if first == last => {
            format!("{first}/{protocol}")
        }
        (Ports::Range(PortRange { protocol, first, last }), _) => {
            format!("{first}-{last}/{protocol}")
        }
    };
    let mut shown: Vec<_> = listed.iter().map(|entry| show(&entry.ports, assumed)).collect();
    shown.dedup();
    let text = if shown.is_empty() {
        "it lists no port".to_owned()
    } else {
        format!("allows {}, not {wanted}", shown.join(", "))
    };
    Distance::fault(text, cost)
}
