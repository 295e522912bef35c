//! An `unless` or `absent` that looks for something that can never exist.

use tenantry_findings::{Check, Finding, Severity, check};

use super::{contradiction, impossible_join, impossible_threshold, lost_le, timestamp_lookback};
use crate::analysis::Note;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("idle-exception", AlwaysFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let causes = [
        impossible_join::explain,
        impossible_threshold::explain,
        contradiction::explain,
        lost_le::explain,
        timestamp_lookback::explain,
    ];
    subject.for_each_note(|note, assumed| {
        let Note::NeverFound(empty) = note else { return None };
        let cause = causes.iter().find_map(|explain| explain(subject.expr, empty, assumed))?;
        let predicate = format!("has an exception that never applies: {}", cause.why);
        let finding = subject.finding(&CHECK, Severity::Warning, empty.at, &predicate);
        Some(finding.with_fix(subject.edited(empty.at, cause.fix)))
    })
}
