//! A threshold on a counter's lifetime total.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::Filter;
use crate::edit::windowed;
use crate::promql::{Comparison, Expr, duration};
use crate::server::{MetricType, Trend};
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

/// What fills up, or ages, rises steadily too.
const GAUGE_UNITS: &[&str] =
    &["bytes", "ratio", "percent", "seconds", "celsius", "length", "size", "depth", "lag", "age"];

/// Why a metric is taken for a counter, the surest last.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Evidence {
    /// Its name says both.
    Mixed,
    Name,
    /// It has no type, and on the server it has only ever risen.
    History,
    /// It is part of a histogram, or another rule takes its rate.
    Use,
    Declared,
}

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    Vec::from_iter(subject.is_working_alert().then(|| find(subject)).flatten())
}

fn find(subject: &Subject<'_, '_>) -> Option<Finding> {
    // It holds for good once it has held.
    let latches = |filter: &Filter<'_>| {
        let test = filter.test.as_ref()?;
        let rises = test.comparison.is_upward()
            || (test.comparison == Comparison::NotEqual && test.threshold == Some(0.0));
        (test.is_raw && rises && test.threshold.is_some())
            .then(|| evidence(subject, test.origin))?
    };
    let branch = subject.shape.branches.iter().find(|branch| {
        !branch.filters.is_empty() && branch.filters.iter().all(|filter| latches(filter).is_some())
    })?;
    let counter = branch.filters.last()?.test.as_ref()?.origin;
    let (name, evidence_of_counter) = (counter.selector()?.name(), evidence(subject, counter)?);

    let severity =
        if evidence_of_counter == Evidence::Mixed { Severity::Advice } else { Severity::Warning };
    let predicate = format!(
        "keeps firing once it has fired: `{name}` counts everything since its process started"
    );
    let finding = subject.finding(&CHECK, severity, counter, &predicate);
    let finding = match (evidence_of_counter, subject.server()) {
        (Evidence::Declared | Evidence::History, Some(server)) => finding.shown_by(format!(
            "resets({}[{}])",
            counter.series_text(),
            duration::display_whole(server.facts.covered())
        )),
        _ => finding,
    };
    let finding = match evidence_of_counter {
        Evidence::Declared => finding,
        Evidence::History => finding.assuming("it is a counter, as it has only ever risen"),
        _ => finding.assuming("it is a counter, as its name says; if so, test its `increase`"),
    };
    // On a gauge, `increase` would resolve the alert while the fault lasts.
    let counters: Vec<_> =
        subject.expr.nodes().filter_map(|node| Some((node, evidence(subject, node)?))).collect();
    let is_safe = counters.iter().all(|(_, evidence)| *evidence >= Evidence::Use);
    let edits =
        windowed(subject.expr, counters.into_iter().map(|(node, _)| node), "increase", "15m");
    Some(finding.with_fix(subject.edited(subject.expr, edits.filter(|_| is_safe))))
}

/// `None` if the node is not a counter's selector.
fn evidence(subject: &Subject<'_, '_>, node: &Expr) -> Option<Evidence> {
    let name = node.selector()?.name.as_deref().filter(|name| !name.contains(':'))?;
    let by_text = by_text(name, subject.index.rated_metrics.contains(name));
    let Some((server, declared)) =
        subject.server().and_then(|server| Some((server, server.metric_type(name)?)))
    else {
        return by_text;
    };
    let trend = || server.trend(node).map(|(trend, _)| trend);
    match declared {
        MetricType::Gauge => None,
        // Exporters also declare gauges as counters.
        MetricType::Counter => (!trend()
            .is_some_and(|trend| trend.falls_often() && trend.falls >= 3.0))
        .then_some(Evidence::Declared),
        MetricType::Unknown if by_text.is_some() => {
            if trend().is_some_and(Trend::falls_often) {
                Some(Evidence::Mixed)
            } else {
                by_text
            }
        }
        MetricType::Unknown => {
            let has_unit = name
                .split('_')
                .any(|word| GAUGE_UNITS.contains(&word) || GAUGE_WORDS.contains(&word));
            let is_stuck = !has_unit
                && !server.facts.is_too_young()
                && subject.replay()?.ongoing > server.facts.covered() / 10;
            (is_stuck && trend().is_some_and(|trend| trend.falls == 0.0 && trend.changes >= 10.0))
                .then_some(Evidence::History)
        }
    }
}

fn by_text(name: &str, is_rated: bool) -> Option<Evidence> {
    let is_event = ["error", "fail", "restart"].iter().any(|word| name.contains(word));
    let is_named = COUNTER_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    if !(is_named || (name.ends_with("_count") && (is_event || is_rated))) {
        None
    } else if is_rated || (is_named && !name.ends_with("_total")) {
        Some(Evidence::Use)
    } else if name.split('_').any(|word| GAUGE_WORDS.contains(&word)) {
        Some(Evidence::Mixed)
    } else {
        Some(Evidence::Name)
    }
}
