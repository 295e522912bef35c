//! Thresholds on a counter's lifetime total.

use std::collections::HashSet;

use tenantry_findings::{Finding, Severity};

use super::Subject;
use super::edit::Edits;
use super::verdict::corrected;
use crate::analysis::{Gate, Shape};
use crate::catalogue::RAW_COUNTER;
use crate::promql::{Comparison, Expr};
use crate::rules::Rule;

const OF_COUNTERS: &[&str] =
    &["_total", "_bucket", "_seconds_count", "_seconds_sum", "_bytes_count", "_bytes_sum"];

/// Gauges are named `_total` too, and these words mostly mark one.
const OF_GAUGES: &[&str] = &[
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

/// The metrics that some rule treats as counters.
pub(super) fn rated_metrics(rules: &[Rule]) -> HashSet<&str> {
    let nodes = rules.iter().filter_map(|rule| rule.expr.as_ref()).flat_map(Expr::nodes);
    let ranges =
        nodes.filter_map(|node| node.argument_of("rate").or_else(|| node.argument_of("increase")));
    ranges.filter_map(|range| range.selector()?.name.as_deref()).collect()
}

pub(super) fn raw_counter(
    subject: &Subject<'_, '_>,
    shape: &Shape<'_>,
    rated: &HashSet<&str>,
) -> Option<Finding> {
    let is_counter = |name: &str| {
        let is_event = ["error", "fail", "restart"].iter().any(|word| name.contains(word));
        !name.contains(':')
            && (OF_COUNTERS.iter().any(|suffix| name.ends_with(suffix))
                || (name.ends_with("_count") && (is_event || rated.contains(name))))
    };
    let name_of = |node: &Expr| node.selector().map(|it| it.name().to_owned()).unwrap_or_default();
    // It holds for good once it has held.
    let latches = |gate: &Gate<'_>| {
        gate.test.as_ref().is_some_and(|test| {
            let rises = test.comparison.is_upward()
                || (test.comparison == Comparison::NotEqual && test.threshold == Some(0.0));
            test.is_raw && rises && test.threshold.is_some() && is_counter(&name_of(test.origin))
        })
    };
    let branch =
        shape.branches.iter().find(|it| !it.gates.is_empty() && it.gates.iter().all(latches))?;
    let gate = branch.gates.last()?;
    let counter = gate.test.as_ref()?.origin;
    let name = name_of(counter);

    let seems_gauge =
        !rated.contains(&*name) && name.split('_').any(|word| OF_GAUGES.contains(&word));
    let severity = if seems_gauge { Severity::Advice } else { Severity::Warning };
    let predicate = format!(
        "keeps firing once it has fired: `{name}` counts everything since its process started"
    );
    let mut finding = subject.finding(&RAW_COUNTER, severity, counter, &predicate);
    finding.assumptions.push("it is a counter, as its name says".to_owned());
    let counters = subject.expr.nodes().filter(|node| is_counter(&name_of(node)));
    let edits = windowed(subject.expr, counters, "increase", "15m");
    Some(Finding { fix: corrected(subject.context, subject.expr, edits, true), ..finding })
}

/// Wraps the instant selectors among `nodes` in a function of a range.
pub(super) fn windowed<'e>(
    root: &Expr,
    nodes: impl IntoIterator<Item = &'e Expr>,
    function: &str,
    window: &str,
) -> Option<Edits> {
    let is_instant = |node: &&Expr| {
        node.is_in_rule_of(root) && node.selector().is_some_and(|it| it.range.is_none())
    };
    nodes.into_iter().filter(is_instant).try_fold(None, |edits: Option<Edits>, node| {
        let series = node.selector()?.series.0.clone();
        let edits = edits.unwrap_or_default().around(
            series,
            &format!("{function}("),
            &format!("[{window}]"),
        );
        Some(Some(edits.around(node.span(), "", ")")))
    })?
}
