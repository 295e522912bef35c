//! A `toFQDNs` rule matches nothing, since Cilium never sees the lookup of the name.

use super::egress_without_dns::distinct_clients;
use super::survey::{Examined, Fault, FaultKind};
use crate::cluster::party::Party;
use crate::engine::decide::Decision;
use crate::model::dns_name::NamePattern;
use crate::model::identity::Endpoint;
use crate::model::policy::{Direction, Limit, Peer, Policy};

/// How many names of one rule are tried.
const MAX_NAMES: usize = 64;

pub(super) fn check(policy: &Examined<'_>) -> Vec<Fault> {
    let faults = policy.allow_rules(Direction::Egress).filter_map(|rule| {
        let mut patterns =
            rule.peers.iter().take(MAX_NAMES).filter_map(|peer| match peer.unconditional() {
                Peer::Name(pattern) => Some(pattern),
                _ => None,
            });
        let what = patterns.find_map(|pattern| {
            distinct_clients(policy).find_map(|client| unseen(policy, pattern, client))
        })?;
        Some(policy.fault(FaultKind::FqdnWithoutDnsRule, Some(rule), &what))
    });
    faults.collect()
}

fn unseen(policy: &Examined<'_>, pattern: &NamePattern, client: &Endpoint) -> Option<String> {
    let (cluster, name) =
        (policy.survey.cluster, format!("{}/{}", client.pod.namespace, client.pod.workload));
    let policies = || client.policies.iter().map(|&id| &cluster.policies[id]);
    if !policies().all(Policy::is_evaluated) {
        return None;
    }
    let mut ports = policies()
        .flat_map(|policy| &policy.section(Direction::Egress).rules)
        .flat_map(|rule| rule.ports.iter().flatten());
    if !ports.any(|entry| matches!(entry.limit, Some(Limit::Lookups(_)))) {
        return Some(format!(
            "allows {pattern}, but no policy for {name} has rules.dns, so Cilium never learns its address"
        ));
    }
    // A narrower DNS rule may cover the names that are used.
    let host = Some(pattern.to_string()).filter(|host| !host.contains('*'))?;
    let lookups = cluster.look_up(&Party::Pod(client), None, &host, false).ok()?;
    let mut decisions = lookups.links.iter().flat_map(|link| link.decisions(Direction::Egress));
    decisions.all(|decision| matches!(decision, Decision::Refused(_))).then(|| {
        format!("allows {pattern}, but the rules.dns for {name} refuse the lookup of that name")
    })
}
