//! Pods may connect to something, and cannot look its name up.

use super::survey::{Examined, Fault, FaultKind};
use crate::cluster::party::Party;
use crate::engine::decide::Decision;
use crate::engine::matching::Side;
use crate::model::identity::Endpoint;
use crate::model::objects::{Origin, Resolver};
use crate::model::policy::{Direction, Entity, Peer, Ports, Rule};
use crate::model::ports::Port;
use crate::model::selector::Key;
use crate::model::verdict::Verdict;

pub(super) fn check(policy: &Examined<'_>) -> Vec<Fault> {
    let fault = || {
        let rule = policy
            .allow_rules(Direction::Egress)
            .find(|rule| rule.peers.iter().any(|peer| goes_by_name(policy, peer)))?;
        let pod = &distinct_clients(policy).find(|endpoint| lacks_dns(policy, endpoint))?.pod;
        let what = format!(
            "lets {}/{} connect, but no rule lets it reach the cluster's DNS on 53/UDP, so it can look no name up",
            pod.namespace, pod.workload
        );
        Some(policy.fault(FaultKind::EgressWithoutDns, Some(rule), &what))
    };
    fault().into_iter().collect()
}

/// Of the pods that ask the cluster's DNS, one for each run of those that have the same policies.
pub(super) fn distinct_clients<'w>(policy: &Examined<'w>) -> impl Iterator<Item = &'w Endpoint> {
    let mut pods = policy.pods.clone();
    pods.retain(|endpoint| {
        endpoint.pod.resolver == Resolver::Cluster
            && !endpoint.pod.host_network
            && !endpoint.pod.finished
    });
    pods.dedup_by(|one, other| one.policies == other.policies);
    pods.into_iter()
}

/// Whether clients usually find such a peer by a name. A few fixed addresses need none.
fn goes_by_name(policy: &Examined<'_>, peer: &Peer) -> bool {
    match peer {
        Peer::Anyone | Peer::Name(_) | Peer::Entity(Entity::World | Entity::Cluster) => true,
        Peer::Block(block) => block.cidr.prefix_len() == 0,
        Peer::Selected(selector) => {
            let pods = policy.survey.pods(selector);
            pods.is_empty()
                || pods.iter().any(|endpoint| policy.survey.services_of(endpoint).next().is_some())
        }
        _ => false,
    }
}

fn lacks_dns(policy: &Examined<'_>, endpoint: &Endpoint) -> bool {
    let (cluster, client) = (policy.survey.cluster, Party::Pod(endpoint));
    let Ok(lookups) = cluster.look_up(&client, None, "example.org", false) else { return false };
    let is_dropped = lookups
        .links
        .iter()
        .flat_map(|link| link.decisions(Direction::Egress))
        .all(|decision| matches!(decision, Decision::Dropped));
    // Where the input lacks the DNS, a rule for its port may know better where it is.
    let is_assumed = lookups
        .links
        .iter()
        .all(|link| link.to.party.pod().is_some_and(|pod| pod.origin == Origin::Placeholder));
    let policies = Side::both(cluster, &client, &client)[0].possible_policies();
    let mut rules = policies.flat_map(|policy| &policy.section(Direction::Egress).rules);
    is_dropped && lookups.verdict() == Verdict::Deny && !(is_assumed && rules.any(may_be_for_dns))
}

fn may_be_for_dns(rule: &Rule) -> bool {
    let is_dns = |ports: &Ports| match ports {
        Ports::Range(range) => [53, 5353].iter().any(|&number| range.contains(Port::udp(number))),
        Ports::Named(name, _) => name.starts_with("dns"),
    };
    let leaves_namespace = |peer: &Peer| match peer.unconditional() {
        Peer::Selected(selector) => !selector.0.iter().any(|wanted| {
            wanted.implied && wanted.key == Key::Namespace && wanted.test.only_value().is_some()
        }),
        _ => true,
    };
    let names_system = |peer: &Peer| match peer {
        Peer::Selected(selector) => {
            selector
                .split()
                .1
                .0
                .iter()
                .any(|wanted| wanted.test.only_value() == Some("kube-system"))
                && selector.split().0.0.is_empty()
        }
        _ => false,
    };
    match &rule.ports {
        _ if rule.denies => false,
        Some(listed) => {
            listed.iter().any(|entry| is_dns(&entry.ports))
                && rule.peers.iter().any(leaves_namespace)
        }
        None => rule.peers.iter().any(names_system),
    }
}
