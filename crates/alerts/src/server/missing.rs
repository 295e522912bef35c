//! Why a selector has no series on the server, and whether that is a fault. Often it is not: an
//! error counter before the first error, a rare state, and a metric that comes and goes are healthy.

use std::collections::BTreeSet;

use tenantry_findings::Severity;

use super::diagnosis::{
    Diagnosis, Missing, Nearest, What, alternatives, label_with_value, marks_events, required,
    respelt_value,
};
use super::facts::LoadedRule;
use super::names::{self, is_identity_label, is_of_rare_events};
use super::series::SeriesSet;
use super::vanished::vanished;
use super::view::{MetricType, Server};
use crate::promql::{self, Expr, Kind, MatchOp, Matcher, Op, Selector, metric_selector};

const FEW_EVENTS: f64 = 5.0;
const MAX_VALUES_SHOWN: usize = 5;
const FAMILY_SUFFIXES: [&str; 4] = ["_total", "_bucket", "_count", "_sum"];

/// `node` is a selector in `root`, or in a recording rule that `root` reads.
pub(crate) fn find<'a>(server: &Server<'_>, root: &Expr, node: &'a Expr) -> Option<Missing<'a>> {
    let selector = node.selector()?;
    let Some(metric) = selector.name.as_deref() else { return without_name(server, node) };
    if metric.starts_with("ALERTS") {
        return None;
    }
    let current = server.current_series(metric)?;
    if server.has(node)? {
        return None;
    }
    // An index lists series by the block or the day, so also some from before the history.
    let is_listed = server.has_had(node)?;
    let (what, severity, nearest) = if is_listed && server.has_samples(node)? {
        vanished(server, node, selector, current)?
    } else if server.facts.is_too_young() {
        return None;
    } else if server.past_series(metric)?.is_empty() || (is_listed && current.is_empty()) {
        unknown_metric(server, metric, root, node)?
    } else {
        // A label that is wrong explains more than a value that is rare.
        let found = required(selector)
            .filter_map(|matcher| unknown_label_or_value(server, metric, matcher));
        let gravest = found.min_by_key(|(_, severity, _)| std::cmp::Reverse(*severity));
        gravest.or_else(|| never_together(server, selector))?
    };
    Some(Missing { node, what, severity, nearest })
}

/// For `{__name__=~"…"}` or `{job="…"}`, which may read any metric.
fn without_name<'a>(server: &Server<'_>, node: &'a Expr) -> Option<Missing<'a>> {
    if server.exists(node.series_text())? || server.facts.is_too_young() {
        return None;
    }
    let may_be_rare = node.selector()?.matchers.iter().any(|matcher| {
        is_of_rare_events(&matcher.value)
            || matcher.value.starts_with("ALERTS")
            || names::is_state_label(&matcher.name)
    });
    if may_be_rare {
        return None;
    }
    let what = if server.has_returned(node.series_text())? {
        let seen = server.returned(node.series_text()).filter(|seen| seen.has_ended(server.facts));
        What::Vanished(seen?.last_seen, None)
    } else {
        What::Series
    };
    Some(Missing { node, what, severity: Severity::Warning, nearest: None })
}

/// The number above which a selector's value, sum or rate passes the rule's condition.
fn ceiling(root: &Expr, node: &Expr) -> Option<f64> {
    let mut above = std::iter::successors(root.parent_of(node), |node| root.parent_of(node));
    let (_, test, limit) = above.find_map(Expr::binary)?.as_test()?;
    match limit.kind {
        Kind::Number(number) if test.is_upward() => Some(number),
        _ => None,
    }
}

/// As `jobs_total{status="failed"}` for `jobs_failed_total`.
fn as_label_value(server: &Server<'_>, metric: &str, stored: &BTreeSet<String>) -> Option<Nearest> {
    names::words(metric).filter(|word| is_of_rare_events(word)).find_map(|outcome| {
        let rest =
            names::words(metric).filter(|word| *word != outcome).collect::<Vec<_>>().join("_");
        let whole = stored.iter().find(|name| **name == rest || names::is_renaming(&rest, name))?;
        server.past_series(whole)?.labels().find_map(|(label, values)| {
            let value = values
                .iter()
                .find(|value| *value == outcome || names::is_synonym(value, outcome))?;
            Some(Nearest::Renamed(format!("{whole}{{{label}={value:?}}}")))
        })
    })
}

fn unknown_metric(
    server: &Server<'_>,
    metric: &str,
    root: &Expr,
    node: &Expr,
) -> Option<Diagnosis<'static>> {
    let (stored, declared) = (server.metric_names(), server.declared_names());
    let (stored, declared) = (stored?, declared?);
    if let Some(rules) = server.facts.loaded_rules.get(metric) {
        let severity = rules.iter().map(|rule| idle_recording(server, rule)).min()??;
        return Some((What::Unrecorded, severity, None));
    }
    // As `x_bucket` of a summary, or `x` for `x_total`.
    let family =
        FAMILY_SUFFIXES.iter().find_map(|suffix| metric.strip_suffix(suffix)).unwrap_or(metric);
    let mut members =
        FAMILY_SUFFIXES.iter().map(|suffix| format!("{family}{suffix}")).chain([family.to_owned()]);
    if !server.metadata(metric)?.is_empty() {
        return match members.find(|member| member != metric && stored.contains(member)) {
            Some(member) => Some((What::Metric, Severity::Error, Some(Nearest::Similar(member)))),
            None => {
                (!is_of_rare_events(metric)).then_some((What::Declared, Severity::Advice, None))
            }
        };
    }
    let all = stored.iter().map(String::as_str).chain(declared);
    let find = |is_near: fn(&str, &str) -> bool| {
        all.clone().find(|name| is_near(metric, name)).map(str::to_owned)
    };
    let same = find(names::is_misspelling)
        .map(Nearest::Respelt)
        .or_else(|| find(names::is_renaming).map(Nearest::Renamed))
        .or_else(|| as_label_value(server, metric, stored));
    // What is worth an alert the first few times is rare, and a level that must pass 100 is not.
    let ceiling = ceiling(root, node);
    let is_counted = root.parent_of(node).is_some_and(|parent| parent.is_call_of(&["increase"]));
    let few = if is_counted { FEW_EVENTS } else { 0.0 };
    let is_rare = if names::counts_events(metric) {
        is_of_rare_events(metric) || ceiling.is_some_and(|ceiling| (0.0..=few).contains(&ceiling))
    } else {
        is_of_rare_events(metric) && ceiling.is_none_or(|ceiling| ceiling <= 1.0)
    };
    let has_exporter =
        all.clone().any(|name| names::words(name).next() == names::words(metric).next());
    let is_recorded = metric.contains(':');
    let severity = match (is_rare, has_exporter) {
        _ if same.is_some() || (is_recorded && !server.facts.loaded_rules.is_empty()) => {
            Severity::Error
        }
        _ if is_recorded => Severity::Warning,
        (true, true) => Severity::Advice,
        // An exporter leaves out what its machine lacks, and a counter may be all that it has.
        (false, true) | (true, false) => Severity::Warning,
        (false, false) => Severity::Error,
    };
    let related = all.filter(|name| names::shares_subject(metric, name));
    let similar = || Some(Nearest::Similar((*names::similar(metric, related).first()?).to_owned()));
    Some((What::Metric, severity, same.or_else(similar)))
}

/// How sure it is that a loaded rule, which has recorded nothing, never will.
fn idle_recording(server: &Server<'_>, rule: &LoadedRule) -> Option<Severity> {
    if rule.error.is_some() {
        return Some(Severity::Error);
    }
    let expr = promql::parse(&rule.query).ok()?;
    let is_scraped = |node: &&Expr| {
        node.selector()
            .is_some_and(|selector| !server.facts.loaded_rules.contains_key(selector.name()))
    };
    let mut missing = expr.nodes().filter(is_scraped).filter_map(|node| find(server, &expr, node));
    let is_faulty =
        missing.any(|missing| missing.severity > Severity::Advice) || !may_be_sparse(&expr);
    // It may have been loaded a moment ago.
    (is_faulty && !server.has_returned(&rule.query)?).then_some(Severity::Warning)
}

/// Whether an expression may return something only while something is wrong.
pub(crate) fn may_be_sparse(expr: &Expr) -> bool {
    let is_of_state =
        |(_, matcher): (_, &Matcher)| !matcher.is_match("") && !is_identity_label(&matcher.name);
    may_be_sparse_by_form(expr) || expr.matchers().any(is_of_state)
}

/// The same, whatever its matchers select.
pub(super) fn may_be_sparse_by_form(expr: &Expr) -> bool {
    expr.nodes().any(|node| match &node.kind {
        Kind::Selector(selector) => {
            is_of_rare_events(selector.name()) || selector.name().starts_with("ALERTS")
        }
        Kind::Binary(binary) => !matches!(binary.op, Op::Arithmetic(_)),
        Kind::Aggregate(aggregate) => aggregate.parameter.is_some(),
        _ => node.is_call_of(&["absent", "absent_over_time"]),
    })
}

fn unknown_label_or_value<'a>(
    server: &Server<'_>,
    metric: &str,
    matcher: &'a Matcher,
) -> Option<Diagnosis<'a>> {
    let (label, series) = (matcher.name.as_str(), server.past_series(metric)?);
    let values = server.label_values(metric, label)?;
    if values.iter().any(|value| matcher.is_match(value)) {
        return None;
    }
    let elsewhere = label_with_value(series, matcher).map(|label| Nearest::Label(label.to_owned()));
    if values.is_empty() {
        let is_rare = elsewhere.is_none() && names::is_failure_label(label);
        let nearest = elsewhere.or_else(|| nearest_label(series, label));
        let severity = if nearest.is_some() { Severity::Error } else { Severity::Warning };
        return (!is_rare).then_some((What::Label(matcher), severity, nearest));
    }
    let respelt = respelt_value(matcher, &values);
    let is_sparse = || is_sparse(server, metric);
    let is_unknown_job = label == "job" && {
        let jobs = server.label_values("up", "job")?;
        !jobs.is_empty() && !jobs.iter().any(|job| matcher.is_match(job))
    };
    let is_odd = || alternatives(matcher).all(|wanted| names::is_in_another_style(wanted, &values));
    // `=~"/api"` is written in the belief that a pattern may match a part of the value.
    let is_literal_pattern = matches!(matcher.op, MatchOp::Re(_))
        && matcher.value.chars().all(|c| c.is_alphanumeric() || "/_-: ".contains(c));
    let longer = values.iter().find(|value| is_literal_pattern && value.contains(&matcher.value));
    let synonym = values
        .iter()
        .find(|value| alternatives(matcher).any(|wanted| names::is_synonym(wanted, value)));
    // A counter gains a series at its first event, but a gauge has one for each thing that exists.
    let is_of_thing = names::is_thing_label(metric, label)
        && !is_of_rare_events(&matcher.value)
        && server.metric_type(metric)? == MetricType::Gauge;
    let severity = if label == "job" && !is_unknown_job && is_sparse() {
        return None;
    } else if respelt.is_some() || is_unknown_job || matches!(label, "le" | "quantile") {
        Severity::Error
    } else if ((is_identity_label(label) || is_of_thing) && !is_sparse())
        || synonym.is_some()
        || is_odd()
        || longer.is_some()
        || (elsewhere.is_some() && matcher.value.parse::<f64>().is_err())
    {
        Severity::Warning
    } else {
        return None;
    };
    let some = values.iter().take(MAX_VALUES_SHOWN).map(|value| (*value).to_owned()).collect();
    Some((
        What::Value(matcher, some),
        severity,
        respelt
            .map(|value| Nearest::Respelt(value.to_owned()))
            .or(elsewhere)
            .or(synonym.map(|value| Nearest::Similar((*value).to_owned())))
            .or(longer.map(|value| Nearest::Longer((*value).to_owned()))),
    ))
}

/// Whether a metric has series only where something went wrong. Its name alone does not settle
/// that: every container has a count of restarts, mostly at 0.
fn is_sparse(server: &Server<'_>, metric: &str) -> bool {
    is_of_rare_events(metric)
        && (metric.ends_with("_bucket")
            || server
                .extremes(&metric_selector(metric))
                .is_none_or(|extremes| marks_events(metric, extremes)))
}

/// Where one job's series lack a label that another's have, or two names of places exclude each other.
fn never_together<'a>(server: &Server<'_>, selector: &'a Selector) -> Option<Diagnosis<'a>> {
    let series = server.past_series(selector.name())?;
    let (mut given, others): (Vec<_>, Vec<_>) =
        required(selector).partition(|matcher| is_identity_label(&matcher.name));
    let passes_none = |matchers: &[&Matcher]| series.matching(matchers.iter().copied()).is_empty();
    let conflict = (1..=given.len()).find(|count| passes_none(&given[..*count]));
    let suspects = match conflict {
        Some(_) if is_sparse(server, selector.name()) => return None,
        Some(count) => given.drain(count - 1..).take(1).collect(),
        None => others,
    };
    let rows = series.matching(given.iter().copied());
    suspects.into_iter().filter(|_| series.is_complete && !given.is_empty()).find_map(|matcher| {
        let values = rows.iter().map(|row| series.value(*row, &matcher.name));
        let values: BTreeSet<_> = values.filter(|value| !value.is_empty()).collect();
        let is_fault =
            conflict.is_some() || (values.is_empty() && !names::is_failure_label(&matcher.name));
        let values = values.into_iter().take(MAX_VALUES_SHOWN).map(str::to_owned).collect();
        is_fault.then(|| {
            (What::Apart { matcher, given: given.clone(), values }, Severity::Warning, None)
        })
    })
}

fn nearest_label(series: &SeriesSet, wanted: &str) -> Option<Nearest> {
    let labels = || series.labels().map(|(name, _)| name);
    let nearest = labels()
        .find(|name| names::is_misspelling(wanted, name))
        .or_else(|| names::similar(wanted, labels()).first().copied());
    nearest.map(|name| Nearest::Similar(name.to_owned()))
}
