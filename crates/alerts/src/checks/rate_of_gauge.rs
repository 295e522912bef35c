//! `rate` or `increase` of a metric that falls as well as rises.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::promql::{Expr, Kind, duration};
use crate::server::MetricType;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("rate-of-gauge", NeverFires);

/// Fewer falls may be the restarts of a counter.
const MIN_FALLS_OF_GAUGE: f64 = 3.0;
const MIN_FALLS_OF_UNTYPED: f64 = 20.0;

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.expr.nodes().filter_map(|node| find(subject, node)).collect()
}

fn find(subject: &Subject<'_, '_>, call: &Expr) -> Option<Finding> {
    let server = subject.server()?;
    let Kind::Call(function @ ("rate" | "irate" | "increase"), arguments) = &call.kind else {
        return None;
    };
    let window = arguments.first()?;
    let metric = window.selector()?.name.as_deref()?;
    let is_named_counter =
        ["_total", "_count", "_sum", "_bucket"].iter().any(|suffix| metric.ends_with(suffix));
    // Exporters also declare counters as gauges, so the series must bear the type out.
    let (min_falls, declared) = match server.metric_type(metric)? {
        MetricType::Gauge if is_named_counter => (MIN_FALLS_OF_GAUGE, "is a gauge, and "),
        MetricType::Gauge => (1.0, "is a gauge, and "),
        MetricType::Unknown if !is_named_counter => (MIN_FALLS_OF_UNTYPED, ""),
        MetricType::Unknown | MetricType::Counter => return None,
    };
    let (trend, series) = server
        .trend(window)
        .filter(|(trend, _)| trend.falls_often() && trend.falls >= min_falls)?;
    let predicate = format!(
        "computes a meaningless `{function}`: `{metric}` {declared}fell in {} of its {} changes, \
         and each fall is taken for a counter's reset; use `avg_over_time` for its level, or `deriv` for its slope",
        trend.falls, trend.changes
    );
    let query = format!("resets({series}[{}])", duration::display_whole(server.facts.covered()));
    Some(subject.finding(&CHECK, Severity::Warning, call, &predicate).shown_by(query))
}
