//! For a connection that no rule allows: the rule that was probably meant to, and what it lacks.

use std::cmp::Reverse;

use crate::answer::Reason;
use crate::cluster::party::{External, Host, Party};
use crate::engine::decide::PolicyRule;
use crate::engine::matching::Side;
use crate::engine::unknowns::Assumptions;
use crate::model::identity::{Endpoint, cilium_drops};
use crate::model::policy::{Entity, Peer, Policy, Ports, Rule, Subject};
use crate::model::ports::PortRange;
use crate::model::selector::{Key, Requirement, Selector};
use crate::model::settings::Cni;
use crate::route::Destination;

/// How far a rule, or a part of one, is from fitting.
#[derive(Default)]
struct Distance {
    faults: Vec<String>,
    /// How much speaks for this being the rule that was meant.
    similarity: usize,
}

/// The likeness of a peer that fits, or that fails only by a well-known trap.
const INTENDED: usize = 10;
/// Any further off, a rule is about something else.
const MAX_FAULTS: usize = 2;

impl Distance {
    fn fault(text: String, similarity: usize) -> Self {
        Self { faults: vec![text], similarity }
    }

    fn rank(&self) -> (usize, Reverse<usize>) {
        (self.faults.len(), Reverse(self.similarity))
    }
}

pub(crate) fn nearest_miss<'w>(
    side: &Side<'_, 'w>,
    to: &Destination<'w>,
    assumed: &mut Assumptions,
) -> Option<Reason> {
    let cluster = side.cluster;
    let mut policies: Vec<(&Policy, Vec<String>)> =
        side.possible_policies().map(|policy| (policy, Vec::new())).collect();
    if let Party::Pod(endpoint) = side.subject {
        for policy in cluster.namespaces[&endpoint.pod.namespace]
            .policies
            .iter()
            .map(|&id| &cluster.policies[id])
        {
            let Subject::Pods(selector) = &policy.subject else { continue };
            let faults =
                selector_distance(side, "its policy is for pods with", selector, endpoint).faults;
            if !faults.is_empty() {
                policies.push((policy, faults));
            }
        }
    }

    let mut misses = Vec::new();
    for (policy, subject_faults) in policies {
        for rule in policy.section(side.direction).rules.iter().filter(|rule| !rule.denies) {
            let peers = rule.peers.iter().filter_map(|peer| peer_distance(side, peer, to, assumed));
            let nobody = (rule.peers.is_empty() && rule.ports.is_some()).then(|| {
                Distance::fault("its list of peers is empty, which means nobody".to_owned(), 1)
            });
            let Some(mut distance) = peers.min_by_key(Distance::rank).or(nobody) else { continue };
            distance.faults.extend(port_fault(side, rule, to, assumed));
            distance.faults.extend(subject_faults.iter().cloned());
            if distance.faults.len() == 1
                || (distance.faults.len() == MAX_FAULTS && distance.similarity > 0)
            {
                misses.push((PolicyRule { policy, rule }, distance));
            }
        }
    }
    let (by, distance) = misses.into_iter().min_by_key(|(_, distance)| distance.rank())?;
    Some(Reason { text: distance.faults.join("; "), rule: Some(by.into()) })
}

/// `None` for a peer of another sort altogether.
fn peer_distance<'w>(
    side: &Side<'_, 'w>,
    peer: &Peer,
    to: &Destination<'w>,
    assumed: &mut Assumptions,
) -> Option<Distance> {
    if side.is_peer(peer, assumed) {
        return Some(Distance { faults: Vec::new(), similarity: INTENDED });
    }
    let party = side.peer;
    let trap = |text: String| Some(Distance::fault(text, INTENDED));
    if let Some(block) = peer.block() {
        let addresses = party.pod().map_or(&[][..], |pod| &pod.addresses);
        let meant = block.cidr.prefix_len() == 0
            || addresses
                .iter()
                .copied()
                .chain(party.address())
                .any(|address| block.cidr.contains(&address));
        return match party {
            Party::Pod(_) if meant => {
                trap(format!("allows {}, but a CIDR never matches a pod", block.cidr))
            }
            Party::Node(_) if meant && side.cluster.cni == Cni::Cilium => {
                trap(format!("allows {}, but under Cilium a CIDR never matches a node", block.cidr))
            }
            Party::Outside(_) if meant => {
                trap(format!("allows {}, but {party} is among its exceptions", block.cidr))
            }
            Party::Outside(_) => Some(Distance::fault(format!("allows only {}", block.cidr), 0)),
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
                1,
            ))
        }
        (Peer::Entity(Entity::World), Party::Node(_)) => {
            Some(Distance::fault(format!("allows world, but {party} is in the cluster"), 0))
        }
        (Peer::Entity(Entity::CiliumIngress), Party::Pod(_)) => Some(Distance::fault(
            "the entity ingress is Cilium's own proxy, not a controller's pods".to_owned(),
            1,
        )),
        (Peer::Entity(Entity::Host), Party::Node(_)) => {
            trap("the entity host is only the pod's own node".to_owned())
        }
        (Peer::Entity(Entity::RemoteNode), Party::Node(_)) => {
            trap("the entity remote-node leaves out the pod's own node".to_owned())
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
            Some(Distance::fault(format!("allows {pattern}, which does not match {name}"), shared))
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
    // The right key with another value is closer than a key that the pod lacks.
    let same_keys = unmet.iter().filter(|wanted| {
        matches!(wanted.key, Key::Label(_)) && endpoint.value(&wanted.key).is_some()
    });
    // Being in some namespace, which a clusterwide policy implies, makes no pod likelier.
    Distance {
        similarity: 2 * met
            .iter()
            .filter(|wanted| !wanted.implied || wanted.test.only_value().is_some())
            .count()
            + same_keys.count(),
        faults: unmet.into_iter().map(fault).collect(),
    }
}

fn port_fault<'w>(
    side: &Side<'_, 'w>,
    rule: &Rule,
    to: &Destination<'w>,
    assumed: &mut Assumptions,
) -> Option<String> {
    let listed = rule.ports.as_ref()?;
    let ranges: Vec<_> =
        listed.iter().filter_map(|entry| side.range(&entry.ports, assumed)).collect();
    if ranges.iter().any(|range| range.contains(to.port)) {
        return None;
    }
    let wanted = to.port;
    if let Some((_, requested)) =
        to.via.filter(|&(_, requested)| ranges.iter().any(|range| range.contains(requested)))
    {
        let receiver =
            if to.party.pod().is_some() { "the pod".to_owned() } else { to.party.to_string() };
        return Some(format!(
            "allows port {}, but {receiver} listens on {}",
            requested.number, wanted.number
        ));
    }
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
    Some(if shown.is_empty() {
        "it lists no port".to_owned()
    } else {
        format!("allows {}, not {wanted}", shown.join(", "))
    })
}
