//! A threshold on a counter's lifetime total.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::Filter;
use crate::edit::windowed;
use crate::promql::{Comparison, Expr};
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("raw-counter", AlwaysFires);

const COUNTER_SUFFIXES: &[&str] =
    &["_total", "_bucket", "_seconds_count", "_seconds_sum", "_bytes_count", "_bytes_sum"];

/// Gauges are named `_total` too, and these words mostly mark one.
const GAUGE_WORDS: &[&str] = &[
    "active",
    "available",
    "capacity",
    "current",
    "free",
    "inflight",
    "offline",
    "online",
    "open",
    "pending",
    "queued",
    "running",
    "unhealthy",
    "used",
];

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    Vec::from_iter(subject.is_working_alert().then(|| find(subject)).flatten())
}

fn find(subject: &Subject<'_, '_>) -> Option<Finding> {
    let (shape, rated) = (&subject.shape, &subject.index.rated_metrics);
    let is_counter = |name: &str| {
        let is_event = ["error", "fail", "restart"].iter().any(|word| name.contains(word));
        !name.contains(':')
            && (COUNTER_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
                || (name.ends_with("_count") && (is_event || rated.contains(name))))
    };
    let name_of = |node: &Expr| {
        node.selector().map(|selector| selector.name().to_owned()).unwrap_or_default()
    };
    // It holds for good once it has held.
    let latches = |filter: &Filter<'_>| {
        filter.test.as_ref().is_some_and(|test| {
            let rises = test.comparison.is_upward()
                || (test.comparison == Comparison::NotEqual && test.threshold == Some(0.0));
            test.is_raw && rises && test.threshold.is_some() && is_counter(&name_of(test.origin))
        })
    };
    let branch = shape
        .branches
        .iter()
        .find(|branch| !branch.filters.is_empty() && branch.filters.iter().all(latches))?;
    let filter = branch.filters.last()?;
    let counter = filter.test.as_ref()?.origin;
    let name = name_of(counter);

    let seems_gauge =
        !rated.contains(&*name) && name.split('_').any(|word| GAUGE_WORDS.contains(&word));
    let severity = if seems_gauge { Severity::Advice } else { Severity::Warning };
    let predicate = format!(
        "keeps firing once it has fired: `{name}` counts everything since its process started"
    );
    let counters = subject.expr.nodes().filter(|node| is_counter(&name_of(node)));
    let fix = subject.edited(subject.expr, windowed(subject.expr, counters, "increase", "15m"));
    let finding = subject.finding(&CHECK, severity, counter, &predicate);
    Some(finding.assuming("it is a counter, as its name says").with_fix(fix))
}
