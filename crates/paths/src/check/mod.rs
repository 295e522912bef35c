//! What `tenantry check` finds in a network: tenants that are cut off, faulty policies, and leaks.

mod demand;
mod leaks;
mod places;
mod policies;
#[cfg(test)]
mod tests;

use tenantry_findings::{Check, Finding, Place, Report, Severity, check};
use tenantry_manifests::{Input, Object, SkipReason, Skipped};
use tenantry_reach::{Operators, Problem, Resource, Settings};

pub use self::demand::Demand;
use self::places::Places;
use crate::isolation::IsolationRules;
use crate::survey::decide::Network;

static CUT_OFF: Check = check!("cut-off", Unreachable);
static UNSURE_PATH: Check = check!("unsure-path", Unreachable);
static UNKNOWN_ENDPOINT: Check = check!("unknown-endpoint", Unreachable);
static CLAIMED_ENDPOINT: Check = check!("claimed-endpoint", Unreachable);
static INVALID_SHARED_SERVICE: Check = check!("invalid-shared-service", Syntax);

pub static CHECKS: &[&Check] = &[
    &CUT_OFF,
    &UNSURE_PATH,
    &UNKNOWN_ENDPOINT,
    &CLAIMED_ENDPOINT,
    &INVALID_SHARED_SERVICE,
    &policies::FLAWED_POLICY,
    &policies::UNUSED_POLICY,
    &policies::UNMATCHED_PEER,
    &policies::OR_FOR_AND,
    &policies::UNKNOWN_NAMED_PORT,
    &policies::SERVICE_PORT,
    &policies::EGRESS_WITHOUT_DNS,
    &policies::FQDN_WITHOUT_DNS_RULE,
    &policies::LABEL_NOT_IN_IDENTITY,
    &leaks::TENANT_LEAK,
];

const KIND: &str = "SharedService";

/// Whether a file's text could hold a SharedService or a network policy.
pub fn may_hold_subject(text: &str) -> bool {
    (text.contains(KIND) || text.contains("NetworkPolicy")) && text.contains("kind")
}

/// Whether [`files`] has anything to judge, so that any object may matter.
pub fn has_subject(input: &Input) -> bool {
    input.objects().any(|object| object.kind().ends_with("NetworkPolicy") || is_service(&object))
}

fn is_service(object: &Object) -> bool {
    object.kind() == KIND && matches!(object.group(), "tenantry.io" | "")
}

pub fn services_in(input: &Input) -> Vec<Object> {
    input.objects().filter(is_service).collect()
}

/// Checks the SharedServices and policies of an input, which is taken to be the whole cluster. What
/// the input itself has skipped is for the caller to report.
pub fn files(
    input: &Input,
    settings: Settings,
    isolation: Option<&IsolationRules>,
    report: &mut Report,
) {
    report.findings.extend(input.skipped.iter().filter_map(broken_service));
    let services = services_in(input);
    let demands = Demand::read_all(services.iter().cloned(), report);
    if isolation.is_none() && !has_subject(input) {
        return;
    }
    let resources = Resource::read_all(input);
    let (unread, read): (Vec<_>, Vec<_>) =
        resources.iter().partition(|resource| resource.is_unread());
    let files = read
        .iter()
        .filter(|resource| !demands.is_empty() || resource.is_policy())
        .filter_map(|resource| resource.object().location.as_ref());
    report.coverage.files.extend(files.map(|location| location.file.to_string()));
    // The input's own come last.
    let unread = &unread[..unread.len() - input.skipped.len()];
    let unreadable: Vec<_> =
        unread.iter().flat_map(|resource| resource.warnings()).cloned().collect();

    let network = Network::new(resources, settings);
    for demand in &demands {
        demand.check(&network, report);
    }
    let scope = Scope {
        services: &services,
        has_paths: !demands.is_empty(),
        isolation,
        unreadable: &unreadable,
    };
    scope.check(&network, &Operators::of(input), &Places::in_files(input), report);
}

/// A typing error must not switch the check off and leave the run green.
fn broken_service(skipped: &Skipped) -> Option<Finding> {
    let (SkipReason::Invalid(why), Some(span)) = (&skipped.reason, &skipped.span) else {
        return None;
    };
    let declares = |line: &str| line.contains("kind") && line.contains(KIND);
    span.source.text().lines().any(declares).then(|| {
        let (place, file) = (Place::Text(span.clone()), &skipped.file);
        let message = format!("{file} has a {KIND}, and is not valid YAML: {why}");
        Finding::new(&INVALID_SHARED_SERVICE, Severity::Error, place, file, message)
    })
}

/// What is checked of a network besides its paths.
pub struct Scope<'a> {
    pub services: &'a [Object],
    pub has_paths: bool,
    /// `None` if tenants need not be apart.
    pub isolation: Option<&'a IsolationRules>,
    /// The objects that were left out.
    pub unreadable: &'a [Problem],
}

impl Scope<'_> {
    /// Its custom resources are not listed, so an operator may make pods in any namespace.
    pub fn check_cluster(&self, network: &Network, report: &mut Report) {
        self.check(network, &Operators::Anywhere, &Places::default(), report);
    }

    fn check(
        &self,
        network: &Network,
        operators: &Operators,
        places: &Places<'_>,
        report: &mut Report,
    ) {
        let cluster = network.world();
        policies::check(cluster, operators, self.has_paths, places, report);
        if let Some(rules) = self.isolation {
            leaks::check(cluster, &rules.tenancy(cluster, self.services), places, report);
        }
        for problem in self.unreadable.iter().chain(cluster.unevaluated()) {
            report.skip(places.place(problem.location.as_ref()), &problem.message);
        }
        let what = if self.has_paths {
            "Paths are what network policy allows"
        } else {
            "Network policy was read"
        };
        report
            .coverage
            .notes
            .push(format!("{what}; no packet was sent. {}", cluster.describe_cni()));
    }
}
