//! A `!=` or `!~` that excludes nothing, so that the alert fires for what it was meant to spare.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::edit::{MatcherPart, in_matcher, label_list};
use crate::promql::{Expr, MatchOp, Matcher, looks_like_pattern, metric_selector};
use crate::quote::matcher_text;
use crate::server::SeriesSet;
use crate::server::diagnosis::respelt_value;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("idle-exclusion", AlwaysFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let exclusions = subject
        .expr
        .matchers()
        .filter(|(_, matcher)| matches!(matcher.op, MatchOp::NotEqual | MatchOp::NotRe(_)));
    exclusions.filter_map(|(node, matcher)| find(subject, node, matcher)).collect()
}

fn find(subject: &Subject<'_, '_>, node: &Expr, matcher: &Matcher) -> Option<Finding> {
    let finding = |why: &str, fix| {
        let predicate = format!("excludes nothing with {}: {why}", matcher_text(node, matcher));
        subject
            .finding_at_matcher(&CHECK, Severity::Warning, (node, matcher), &predicate)
            .with_fix(subject.edited(node, fix))
    };
    let (metric, is_literal) = (node.selector()?.name(), matcher.op == MatchOp::NotEqual);
    let server = subject.server().filter(|server| server.trusts_labels.get() && !metric.is_empty());
    let excludes_some = |values: &[&str]| values.iter().any(|value| !matcher.is_match(value));
    let current = server
        .and_then(|server| server.current_series(metric))
        .map(|series| series.values_of(&matcher.name))
        .unwrap_or_default();
    if excludes_some(&current) {
        return None;
    }
    if is_literal && looks_like_pattern(&matcher.value) {
        let why = "`!=` takes the pattern for the label's very value, and a regular expression needs `!~`";
        return Some(finding(why, in_matcher(node, matcher, MatcherPart::Operator, "!~")));
    }
    let (label, why, fix) = if let Some(meant) = respelt_value(matcher, &current) {
        let fix = in_matcher(node, matcher, MatcherPart::Value, meant).filter(|_| is_literal);
        (&*matcher.name, format!("the server's series have {meant:?}"), fix)
    } else {
        let other = label_with_excluded_value(server?.current_series(metric)?, matcher)
            .filter(|_| current.is_empty())?;
        let why = format!("the server's series have no such label, and `{other}` has that value");
        (other, why, in_matcher(node, matcher, MatcherPart::Label, other))
    };
    if excludes_some(&server?.label_values(metric, &matcher.name)?) {
        return None;
    }
    let query = format!("count by {} ({})", label_list([label]), metric_selector(metric));
    // A similar value may be another thing, so it is a fault only if the alert has fired.
    let severity = if subject.rule.is_alert && subject.replay()?.firing.times == 0 {
        Severity::Advice
    } else {
        Severity::Warning
    };
    Some(finding(&why, fix).shown_by(query).at_most(severity))
}

fn label_with_excluded_value<'s>(series: &'s SeriesSet, matcher: &Matcher) -> Option<&'s str> {
    // `!=""` and `!~".+"` name no value, and a number may be anything's.
    let is_particular = matcher.is_match("") && matcher.is_match("\u{1}");
    let is_excluded = |value: &String| !matcher.is_match(value) && value.parse::<f64>().is_err();
    let holder =
        series.labels().find(|(_, values)| is_particular && values.iter().any(is_excluded));
    holder.map(|(label, _)| label)
}
