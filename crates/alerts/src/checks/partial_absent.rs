//! `absent(x{site=~"a|b"})`, which stays quiet until both are gone.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::Label;
use crate::promql::MatchOp;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("partial-absent", Blind);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let mut findings =
        subject.expr.nodes().filter(|_| subject.is_working_alert()).filter_map(|node| {
            let wanted =
                node.argument_of("absent").or_else(|| node.argument_of("absent_over_time"))?;
            let matcher = wanted.selectors().next()?.matchers.iter().find(|matcher| {
                let is_list = matches!(matcher.op, MatchOp::Re(_)) && matcher.value.contains('|');
                is_list && Label::passing(matcher).few().is_some_and(|few| few.len() > 1)
            })?;
            let predicate = format!(
                "stays quiet until every `{}` that it lists is gone; give each its own `absent`",
                matcher.name
            );
            Some(subject.finding(&CHECK, Severity::Advice, node, &predicate))
        });
    Vec::from_iter(findings.next())
}
