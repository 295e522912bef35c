//! `up{job="api-.*"}`: a regular expression after `=`, which compares it letter for letter.

use promql_parser::label::MatchOp;
use tenantry_findings::{Check, Finding, Severity, check};

use crate::subject::Subject;

pub(super) static CHECK: Check = check!("literal-pattern", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let is_pattern = |value: &str| value.contains(".*") || value.contains(".+");
    let mut matchers = subject.expr.selectors().flat_map(|selector| &selector.matchers);
    let found = matchers.find(|matcher| matcher.op == MatchOp::Equal && is_pattern(&matcher.value));
    Vec::from_iter(found.map(|matcher| {
        let predicate = format!(
            "compares `{}` with a regular expression letter for letter; write `=~` to match it",
            matcher.name
        );
        subject.finding(&CHECK, Severity::Warning, subject.expr, &predicate)
    }))
}
