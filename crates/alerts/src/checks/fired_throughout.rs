//! An alert that would have been firing for all of the server's history.

use tenantry_findings::{Check, Class, Finding, Severity, about, check};

use crate::evaluated::Evaluated;
use crate::promql::{Expr, Kind, duration, metric_selector};
use crate::quote::{quoted, rounded};
use crate::server::Server;
use crate::server::missing::may_be_sparse;
use crate::server::names::words;
use crate::verdict::is_dead_mans_switch;

pub(super) static CHECK: Check = check!("fired-throughout", AlwaysFires);

/// A new metric's alert may fire for so long while its subject is being set up.
const MIN_SECONDS: i64 = 86_400;

/// A metric's unit, the unit that a threshold is often written in by mistake, and their ratio.
const MIX_UPS: [(&str, &str, f64); 7] = [
    ("milliseconds", "seconds", 1e3),
    ("ms", "seconds", 1e3),
    ("microseconds", "seconds", 1e6),
    ("nanoseconds", "seconds", 1e9),
    ("percent", "a ratio", 100.0),
    ("ratio", "percent", 0.01),
    ("bytes", "gigabytes", 1e9),
];

pub(super) fn run(evaluated: &Evaluated<'_>) -> Vec<Finding> {
    Vec::from_iter(find(evaluated))
}

fn find(evaluated: &Evaluated<'_>) -> Option<Finding> {
    let (rule, server, (_, replayed)) =
        (evaluated.rule, evaluated.server, evaluated.replay.as_ref()?);
    let is_explained = evaluated
        .findings
        .iter()
        .any(|other| other.check.class == Class::AlwaysFires && other.severity > Severity::Advice);
    // Alerts without a severity only inhibit others, or show that the pipeline works.
    let is_meant = rule.labels.iter().any(|(name, value)| name == "severity" && value == "none")
        || rule.expr.as_ref().is_some_and(|expr| is_dead_mans_switch(&rule.name, expr));
    if is_explained || is_meant || server.facts.is_too_young() {
        return None;
    }
    let pending = duration::whole_seconds(rule.pending);
    let period = if replayed.fired_throughout(pending) {
        format!("for all of the last {}", about(replayed.firing.of_seconds))
    } else {
        since_its_metric_appeared(server, rule.expr.as_ref()?, replayed.ongoing + pending)?
    };
    let cause = rule.expr.as_ref().and_then(|expr| cause(server, expr)).unwrap_or_default();
    Some(evaluated.finding(
        &CHECK,
        Severity::Warning,
        &format!("would have been firing {period}{cause}"),
    ))
}

/// For a metric that is younger than the history. The condition has held for `held` seconds.
fn since_its_metric_appeared(server: &Server<'_>, expr: &Expr, held: i64) -> Option<String> {
    let (tested, ..) = expr
        .binary()?
        .as_test()
        .filter(|(tested, ..)| held >= MIN_SECONDS && !may_be_sparse(tested))?;
    let metric = tested.selectors().next()?.name.as_ref()?;
    let first_seen = server.presence(&metric_selector(metric))?.first_seen;
    // A constant may mark a state, and exist only while that lasts.
    let is_measure = || server.extremes(tested.text()).is_some_and(|(least, most)| least < most);
    (server.facts.end - first_seen <= held + held / 20 && is_measure())
        .then(|| format!("ever since `{metric}` appeared {}", server.facts.when(first_seen)))
}

/// Where the values lie, and whether the threshold would be right in another unit.
fn cause(server: &Server<'_>, expr: &Expr) -> Option<String> {
    let (tested, test, limit) = expr.binary()?.as_test()?;
    let Kind::Number(threshold) = limit.kind else { return None };
    let (least, most) = server.extremes(tested.text())?;
    let metric = tested.selectors().next()?.name();
    let declared = server.metadata(metric)?.first().map_or("", |declared| &declared.unit);
    let mix_up = MIX_UPS.iter().find(|(unit, _, factor)| {
        let is_calm_at_times =
            if test.is_upward() { least < threshold * factor } else { most > threshold * factor };
        (declared == *unit || words(metric).any(|word| word == *unit)) && is_calm_at_times
    });
    let hint = mix_up.map(|(unit, other, factor)| {
        format!(
            "; its unit is {unit}, so if the threshold is in {other}, write {}",
            rounded(threshold * factor)
        )
    });
    Some(format!(
        ": {} has been between {} and {}{}",
        quoted(tested.text()),
        rounded(least),
        rounded(most),
        hint.unwrap_or_default()
    ))
}
