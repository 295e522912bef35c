//! A comparison with `bool` whose 0 or 1 is never tested.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::Note;
use crate::edit::Edits;
use crate::promql::Expr;
use crate::subject::{Explanation, Subject};
use crate::verdict::Reason;

pub(super) static CHECK: Check = check!("bool-comparison", AlwaysFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let mut findings = subject.for_each_note(|note, _| {
        let Note::IgnoredBool(test) = note else { return None };
        let predicate = "has a comparison without effect: with `bool` it drops no series, and its 0 or 1 is never looked at";
        let finding = subject.finding(&CHECK, Severity::Warning, test, predicate);
        Some(finding.with_fix(subject.edited(test, without_bool(test))))
    });
    findings.extend(subject.always_fires(&CHECK, |always| {
        let Reason::UntestedBool = always.reason else { return None };
        let why = "with `bool` a comparison drops no series, and a value of 0 fires just as 1 does";
        Some(Explanation { why: why.to_owned(), fix: without_bool(always.at) })
    }));
    findings
}

fn without_bool(comparison: &Expr) -> Option<Edits> {
    let binary = comparison.binary()?;
    Some(Edits::of(binary.op_at.0.end..binary.matching_at.0.start, ""))
}
