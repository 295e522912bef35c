//! `le="1"` or `quantile="1"`, which Prometheus 3 stores as `"1.0"`.

use tenantry_findings::{Check, Finding, PrometheusVersion, check};

use crate::analysis::Label;
use crate::edit::{MatcherPart, in_matcher};
use crate::promql::MatchOp;
use crate::quote::matcher_text;
use crate::settings::ASSUMES_VERSION_3;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("integer-bound", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let matchers = subject.expr.matchers().filter(|_| subject.rule.is_on(PrometheusVersion::Three));
    let findings =
        matchers.filter_map(|(node, matcher)| {
            let selector = node.selector()?;
            let is_bound =
                (matcher.name == "le" && selector.is_of_buckets()) || matcher.name == "quantile";
            // A recording rule may set the label to anything, and a server shows what is stored.
            if !is_bound
                || selector.name().contains(':')
                || subject.server().is_some_and(|server| server.trusts_labels.get())
            {
                return None;
            }
            let label = Label::passing(matcher);
            let stored: Vec<_> =
                label.few()?.iter().map(|value| as_stored(value)).collect::<Option<_>>()?;
            if stored.iter().any(|value| matcher.is_match(value)) {
                return None;
            }
            let why = format!(
                "Prometheus 3 stores this bound as {:?}, so {} matches nothing",
                stored.first()?,
                matcher_text(node, matcher)
            );
            let finding = subject.unmatchable(&CHECK, (node, matcher), &why, ASSUMES_VERSION_3)?;
            let value = if matcher.op == MatchOp::Equal {
                stored.concat()
            } else {
                stored.join("|").replace('.', "\\.").replace('+', "\\+")
            };
            Some(finding.with_fix(
                subject.edited(node, in_matcher(node, matcher, MatcherPart::Value, &value)),
            ))
        });
    findings.collect()
}

/// Go's shortest form of the number, with `.0` after a whole one.
fn as_stored(bound: &str) -> Option<String> {
    let number = bound.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e')?;
    let exponent: i32 = exponent.parse().ok()?;
    Some(if (-4..6).contains(&exponent) {
        format!("{number:?}")
    } else {
        format!("{digits}e{exponent:+03}")
    })
}
