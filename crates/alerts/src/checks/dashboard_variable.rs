//! A dashboard's `$variable` in a matcher, which nothing replaces in a rule.

use tenantry_findings::{Check, Finding, check};

use crate::promql::MatchOp;
use crate::quote::matcher_text;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("dashboard-variable", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let findings = subject.expr.matchers().filter_map(|(node, matcher)| {
        let selects =
            matches!(matcher.op, MatchOp::Equal | MatchOp::Re(_)) && !matcher.is_match("");
        (selects && has_variable(&matcher.value)).then_some(())?;
        let why = format!(
            "{} holds a dashboard's variable, and nothing replaces it in a rule",
            matcher_text(node, matcher)
        );
        subject.unmatchable(
            &CHECK,
            (node, matcher),
            &why,
            "no tool replaces it before the rule is loaded",
        )
    });
    findings.collect()
}

/// `$name`, `${name:regex}` or `[[name]]`. Flux and `envsubst` use `${NAME}` and `$NAME`, and
/// `$share/topic` and `Outer$inner` are real values.
fn has_variable(value: &str) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let has_dollar = value.match_indices('$').any(|(offset, _)| {
        let (before, rest) = (&value[..offset], &value[offset + 1..]);
        let is_named = rest.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
            && !rest.trim_start_matches(is_in_name).starts_with('/');
        let has_format = rest.starts_with('{')
            && [":regex}", ":pipe}", ":raw}", ":csv}"].iter().any(|format| rest.contains(format));
        (is_named || has_format)
            && !before.ends_with(|c: char| is_in_name(c) || "$\\".contains(c))
            && !before.contains("{{")
    });
    let bracketed = value.strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]"));
    has_dollar || bracketed.is_some_and(|name| name.chars().all(is_in_name))
}
