//! Surveys as findings of `tenantry check`.

mod demand;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use tenantry_findings::{Check, Finding, NotChecked, Place, Report, Severity, check};
use tenantry_manifests::{Input, Object, SkipReason, Skipped, Span};
use tenantry_reach::{Problem, Resource, Settings};

pub use self::demand::Demand;
use crate::survey::decide::Network;

static CUT_OFF: Check = check!("cut-off", Unreachable);
static UNSURE_PATH: Check = check!("unsure-path", Unreachable);
static UNKNOWN_ENDPOINT: Check = check!("unknown-endpoint", Unreachable);
static CLAIMED_ENDPOINT: Check = check!("claimed-endpoint", Unreachable);
static INVALID_SHARED_SERVICE: Check = check!("invalid-shared-service", Syntax);
static FLAWED_POLICY: Check = check!("flawed-policy", Syntax);

pub static CHECKS: &[&Check] = &[
    &CUT_OFF,
    &UNSURE_PATH,
    &UNKNOWN_ENDPOINT,
    &CLAIMED_ENDPOINT,
    &INVALID_SHARED_SERVICE,
    &FLAWED_POLICY,
];

const KIND: &str = "SharedService";

/// Whether a file's text could hold a SharedService.
pub fn may_hold_service(text: &str) -> bool {
    text.contains(KIND) && text.contains("kind")
}

/// Whether [`files`] will judge paths, and so needs every file that [`Resource::may_be_in`] accepts.
pub fn has_service(input: &Input) -> bool {
    services(input).next().is_some()
}

fn services(input: &Input) -> impl Iterator<Item = Object> {
    input.objects().filter(|it| it.kind() == KIND && matches!(it.group(), "tenantry.io" | ""))
}

/// Checks every SharedService in an input, which is taken to be the whole cluster.
pub fn files(input: &Input, settings: Settings, report: &mut Report) {
    report.findings.extend(input.skipped.iter().filter_map(broken_service));
    let demands = Demand::read_all(services(input), report);
    if demands.is_empty() {
        return;
    }
    let (mut resources, mut unreadable) = (Vec::new(), Vec::new());
    for object in input.objects() {
        match Resource::read(&object) {
            Ok(resource) => resources.extend(resource),
            Err(problem) => unreadable.push(problem),
        }
    }
    let files = resources.iter().filter_map(|it| it.object().location.as_ref());
    report.coverage.files.extend(files.map(|location| location.file.to_string()));

    let network = Network::new(resources, settings);
    let first = report.findings.len();
    for demand in &demands {
        demand.check(&network, report);
    }
    if !input.skipped.is_empty() || !unreadable.is_empty() {
        for finding in &mut report.findings[first..] {
            finding.assumptions.push("what was not checked has no bearing on the path".to_owned());
        }
    }
    account_for(&network, &unreadable, |problem| line_of(problem, input), report);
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

/// Reports how a network was judged: under which CNI, and what of it is flawed or was left out.
pub fn account_for(
    network: &Network,
    unreadable: &[Problem],
    span_of: impl Fn(&Problem) -> Option<Span>,
    report: &mut Report,
) {
    let world = network.world();
    let place = |problem| span_of(problem).map_or(Place::Named("cluster".to_owned()), Place::Text);
    for flaw in world.flaws() {
        let (place, message) = (place(flaw), flaw.message.clone());
        let (subject, scope) = (place.file().to_owned(), place.span().cloned());
        let finding = Finding::new(&FLAWED_POLICY, Severity::Warning, place, &subject, message);
        report.findings.push(finding.in_scope(scope.as_ref()));
    }
    let left_out = unreadable.iter().chain(world.unevaluated());
    let left_out = left_out.map(|it| NotChecked { place: place(it), reason: it.message.clone() });
    report.coverage.skipped.extend(left_out);
    report.coverage.notes.push(format!(
        "Paths are what network policy allows; no packet was sent. {}",
        world.describe_cni()
    ));
}

/// From a problem's place to the end of that line.
fn line_of(problem: &Problem, input: &Input) -> Option<Span> {
    let at = problem.location.as_ref()?;
    let source = &input.files.iter().find(|file| file.source.name() == &*at.file)?.source;
    let line = source.line_range(at.line);
    let (offset, _) = source.line(at.line).char_indices().nth(at.column - 1).unwrap_or_default();
    Some(Span { source: Arc::clone(source), bytes: line.start + offset..line.end })
}
