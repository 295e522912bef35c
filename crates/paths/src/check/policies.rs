//! Faults in network policies, as findings.

use tenantry_findings::{Check, Finding, Report, Severity, check};
use tenantry_manifests::Location;
use tenantry_reach::{Cluster, FaultKind, ObjectRef, Operators};

use super::places::Places;

pub(super) static FLAWED_POLICY: Check = check!("flawed-policy", Policy);
pub(super) static UNUSED_POLICY: Check = check!("unused-policy", Policy);
pub(super) static UNMATCHED_PEER: Check = check!("unmatched-peer", Policy);
pub(super) static OR_FOR_AND: Check = check!("or-for-and", Policy);
pub(super) static UNKNOWN_NAMED_PORT: Check = check!("unknown-named-port", Policy);
pub(super) static SERVICE_PORT: Check = check!("service-port", Policy);
pub(super) static EGRESS_WITHOUT_DNS: Check = check!("egress-without-dns", Policy);
pub(super) static FQDN_WITHOUT_DNS_RULE: Check = check!("fqdn-without-dns-rule", Policy);
pub(super) static LABEL_NOT_IN_IDENTITY: Check = check!("label-not-in-identity", Policy);

fn check_of(kind: FaultKind) -> &'static Check {
    match kind {
        FaultKind::UnusedPolicy => &UNUSED_POLICY,
        FaultKind::UnmatchedPeer => &UNMATCHED_PEER,
        FaultKind::OrForAnd => &OR_FOR_AND,
        FaultKind::UnknownNamedPort => &UNKNOWN_NAMED_PORT,
        FaultKind::ServicePort => &SERVICE_PORT,
        FaultKind::EgressWithoutDns => &EGRESS_WITHOUT_DNS,
        FaultKind::FqdnWithoutDnsRule => &FQDN_WITHOUT_DNS_RULE,
        FaultKind::LabelNotInIdentity => &LABEL_NOT_IN_IDENTITY,
    }
}

/// Other objects that are defined twice matter only where a path may go through them.
pub(super) fn check(
    cluster: &Cluster,
    operators: &Operators,
    has_paths: bool,
    places: &Places<'_>,
    report: &mut Report,
) {
    let finding = |check, object: &ObjectRef, location: Option<&Location>, message: &str| {
        let place = places.place(location);
        let scope = place.span().cloned();
        Finding::new(check, Severity::Warning, place, &object.key(), message.to_owned())
            .in_scope(scope.as_ref())
    };
    let flaws = cluster
        .flaws()
        .iter()
        .filter(|(object, _)| has_paths || object.kind.ends_with("NetworkPolicy"));
    report.findings.extend(flaws.map(|(object, flaw)| {
        finding(&FLAWED_POLICY, object, flaw.location.as_ref(), &flaw.message)
    }));
    let faults = cluster.faults(operators).into_iter();
    report.findings.extend(faults.map(|fault| {
        finding(check_of(fault.kind), &fault.policy, fault.location.as_ref(), &fault.message)
    }));
    if let count @ 1.. = cluster.policy_count() {
        report.count_checked("policies", count);
    }
}
