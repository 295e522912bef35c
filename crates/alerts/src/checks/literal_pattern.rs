//! A regular expression after `=`, which compares it letter for letter.

use tenantry_findings::{Check, Finding, check};

use crate::edit::{MatcherPart, in_matcher};
use crate::promql::{MatchOp, looks_like_pattern};
use crate::quote::matcher_text;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("literal-pattern", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let suspects = subject
        .expr
        .matchers()
        .filter(|(_, matcher)| matcher.op == MatchOp::Equal && looks_like_pattern(&matcher.value));
    let findings =
        suspects.filter_map(|(node, matcher)| {
            let why = format!(
                "{} takes the pattern for the label's very value; a regular expression needs `=~`",
                matcher_text(node, matcher)
            );
            let finding = subject.unmatchable(
                &CHECK,
                (node, matcher),
                &why,
                "no label has that text for its value",
            )?;
            Some(finding.with_fix(
                subject.edited(node, in_matcher(node, matcher, MatcherPart::Operator, "=~")),
            ))
        });
    findings.collect()
}
