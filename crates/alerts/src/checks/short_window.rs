//! A window that holds one sample, under a function that needs two.

use tenantry_findings::{Check, Engine, Finding, PrometheusVersion, Severity, check};

use crate::edit::{Edits, windowed};
use crate::promql::{Expr, Kind, Subquery, duration::display};
use crate::settings::ASSUMES_VERSION_3;
use crate::subject::{Effect, Subject};

pub(super) static CHECK: Check = check!("short-window", NeverFires);

const NEED_TWO_SAMPLES: &[&str] =
    &["rate", "irate", "increase", "delta", "idelta", "deriv", "predict_linear"];
/// With one sample these give 0.
const COUNT_CHANGES: &[&str] = &["changes", "resets"];
/// Up to so many times the seconds between samples, a window often holds only one.
const MIN_SPACINGS_FOR_TWO: f64 = 1.9;

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    // VictoriaMetrics also takes the sample before the window.
    let nodes = subject.expr.nodes().filter(|_| subject.rule.engine == Engine::Prometheus);
    let findings = nodes.filter_map(|node| {
        let Kind::Call(function, arguments) = &node.kind else {
            return beyond_lookback(subject, node);
        };
        if function.ends_with("_over_time") {
            return often_empty(subject, arguments.last()?);
        }
        let window = arguments
            .first()
            .filter(|_| NEED_TWO_SAMPLES.contains(function) || COUNT_CHANGES.contains(function))?;
        match &window.kind {
            Kind::Subquery(subquery) => of_subquery(subject, function, window, subquery),
            _ => of_scrapes(subject, function, window),
        }
    });
    findings.collect()
}

fn of_subquery(
    subject: &Subject<'_, '_>,
    function: &str,
    window: &Expr,
    subquery: &Subquery,
) -> Option<Finding> {
    let step = subquery.step.or(subject.rule.interval)?;
    // Prometheus 3 leaves out the point at the window's very start.
    let depends_on_version = subquery.range >= step;
    if subquery.range > step
        || (depends_on_version && !subject.rule.is_on(PrometheusVersion::Three))
    {
        return None;
    }
    let selectors: Vec<_> = window.nodes().filter(|node| node.selector().is_some()).collect();
    let why = format!(
        "a window of {} in steps of {} holds one point, and `{function}` needs two",
        display(subquery.range),
        display(step)
    );
    let finding = subject.finding(
        &CHECK,
        Severity::Warning,
        window,
        &format!("{}: {why}", subject.effect_of_lacking(&selectors)),
    );
    let finding = finding.with_fix(subject.edited(window, widened(window, 2.0 * step)));
    Some(if depends_on_version { finding.assuming(ASSUMES_VERSION_3) } else { finding })
}

fn of_scrapes(subject: &Subject<'_, '_>, function: &str, window: &Expr) -> Option<Finding> {
    let selector = window.selector()?;
    let range = selector.range?;
    let spacings = subject.server()?.spacings(selector, range / MIN_SPACINGS_FOR_TWO)?;
    let longest = spacings
        .iter()
        .copied()
        .reduce(f64::max)
        .filter(|longest| range < MIN_SPACINGS_FOR_TWO * longest)?;
    let samples =
        format!("its samples are {} apart, so a window of {}", display(longest), display(range));
    // Scrapes jitter by a few milliseconds.
    let is_hopeless = |spacing: &f64| range <= 1.02 * spacing;
    let (severity, predicate) = if spacings.iter().all(is_hopeless) {
        let effect = subject.effect_of_lacking(&[window]);
        (effect.severity(), format!("{effect}: {samples} holds one, and `{function}` needs two"))
    } else if is_hopeless(&longest) {
        (
            Severity::Warning,
            format!("overlooks one of its jobs: {samples} holds one, and `{function}` needs two"),
        )
    } else {
        (
            Severity::Warning,
            format!(
                "misses evaluations: {samples} often holds only one, and `{function}` needs two"
            ),
        )
    };
    Some(too_short(subject, window, longest, severity, &predicate))
}

/// A window that is shorter than the time between samples, under a function that needs only one.
fn often_empty(subject: &Subject<'_, '_>, window: &Expr) -> Option<Finding> {
    let selector = window.selector()?;
    let range = selector.range?;
    let longest = subject
        .server()?
        .spacings(selector, range)?
        .into_iter()
        .reduce(f64::max)
        .filter(|longest| range < 0.98 * longest)?;
    let predicate = format!(
        "misses evaluations: its samples are {} apart, so a window of {} often holds none",
        display(longest),
        display(range)
    );
    Some(too_short(subject, window, longest, Severity::Warning, &predicate))
}

/// Without a window of its own, a selector has the look-back. Each gap starts the alert's `for` again.
fn beyond_lookback(subject: &Subject<'_, '_>, node: &Expr) -> Option<Finding> {
    let (rule, lookback) = (subject.rule, subject.context.lookback);
    let selector =
        node.selector().filter(|selector| selector.range.is_none() && rule.pending >= lookback)?;
    let spacings = subject.server()?.spacings(selector, lookback)?;
    let shortest =
        spacings.into_iter().reduce(f64::min).filter(|shortest| *shortest > 1.2 * lookback)?;
    let is_in_subquery = subject.expr.nodes().any(|other| match &other.kind {
        Kind::Subquery(subquery) => subquery.inner.nodes().any(|inner| std::ptr::eq(inner, node)),
        _ => false,
    });
    if is_in_subquery
        || subject.effect_of_lacking(&[node]) != Effect::NeverFires
        || subject.replay()?.firing.times > 0
    {
        return None;
    }
    let predicate = format!(
        "can never fire: its samples are {} apart and each lasts for {}, so `for: {}` keeps starting again",
        display(shortest),
        display(lookback),
        display(rule.pending)
    );
    let fix = windowed(subject.expr, [node], "last_over_time", &display(2.0 * shortest));
    let finding = subject.finding(&CHECK, Severity::Warning, node, &predicate);
    let query = format!("{}[{}]", node.series_text(), display(4.0 * shortest));
    Some(finding.shown_by(query).with_fix(subject.edited(node, fix)))
}

fn too_short(
    subject: &Subject<'_, '_>,
    window: &Expr,
    spacing: f64,
    severity: Severity,
    predicate: &str,
) -> Finding {
    let finding = subject
        .finding(&CHECK, severity, window, predicate)
        .shown_by(format!("count_over_time({})", window.text()));
    finding.with_fix(subject.edited(window, widened(window, 4.0 * spacing)))
}

/// Replaces the duration in the window's last brackets.
fn widened(window: &Expr, seconds: f64) -> Option<Edits> {
    let (text, start) = (window.text(), window.span().start);
    let open = text.rfind('[')? + 1;
    Some(Edits::of(start + open..start + open + text[open..].find([':', ']'])?, display(seconds)))
}
