//! A threshold that is out of reach in the metric's unit, and natural in another. An alert that has
//! merely been quiet is healthy, so both the unit and the values must say so.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::edit::Edits;
use crate::promql::{Arithmetic, Expr, Kind, Op};
use crate::quote::{quoted, rounded};
use crate::server::Server;
use crate::server::names::words;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("wrong-unit", NeverFires);

const LATENCY_WORDS: &[&str] = &["latency", "response", "request", "rtt"];
const EXPIRY_WORDS: &[&str] =
    &["expiry", "expiration", "expires", "expire", "remaining", "validity"];
const OUTCOME_WORDS: &[&str] = &["hit", "hits", "success", "successes", "successful", "succeeded"];
/// Such a metric may be a ratio or a percentage.
const SHARE_WORDS: &[&str] = &["utilization", "utilisation", "saturation", "fraction", "usage"];

/// A mix-up of units that a threshold may be.
struct MixUp {
    unit: &'static str,
    taken_for: &'static str,
    /// What brings the threshold into the metric's unit, if that is known.
    factor: Option<f64>,
    /// Whether the least and the greatest value, and the threshold, bear it out.
    fits: fn(f64, f64, f64) -> bool,
}

const PERCENT_FOR_RATIO: MixUp = MixUp {
    unit: "a ratio",
    taken_for: "a percentage",
    factor: Some(0.01),
    fits: |least, most, _| least >= 0.0 && most <= 1.0 && most > 0.0,
};
const RATIO_FOR_PERCENT: MixUp = MixUp {
    unit: "a percentage",
    taken_for: "a ratio",
    factor: Some(100.0),
    fits: |least, _, _| least > 1.0,
};
const MILLISECONDS_FOR_SECONDS: MixUp = MixUp {
    unit: "in seconds",
    taken_for: "in milliseconds",
    factor: Some(0.001),
    fits: |least, most, threshold| {
        least < threshold / 1e3 && most > threshold / 1e5 && most < threshold / 50.0
    },
};
const LARGER_FOR_BYTES: MixUp = MixUp {
    unit: "in bytes",
    taken_for: "in a larger unit",
    factor: None,
    fits: |least, _, threshold| least > threshold * 1e6,
};
const BYTES_FOR_LARGER: MixUp = MixUp {
    unit: "in a larger unit",
    taken_for: "in bytes",
    factor: None,
    fits: |_, most, threshold| most > 0.0 && most < threshold / 500.0,
};
const DAYS_FOR_SECONDS: MixUp = MixUp {
    unit: "in seconds",
    taken_for: "in days",
    factor: Some(86_400.0),
    fits: |least, most, _| least > 86_400.0 && most < 1e9,
};
const SECONDS_FOR_LARGER: MixUp = MixUp {
    unit: "in a larger unit",
    taken_for: "in seconds",
    factor: None,
    fits: |_, most, threshold| most > 0.0 && most < threshold / 60.0,
};
const SECONDS_FOR_TIMESTAMP: MixUp = MixUp {
    unit: "taken of a timestamp in a smaller unit",
    taken_for: "in seconds",
    factor: None,
    fits: |least, most, _| least > 1e11 || most < -1e11,
};

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let server = subject
        .server()
        .filter(|server| subject.is_working_alert() && !server.facts.is_too_young());
    let Some(server) = server else { return Vec::new() };
    let findings = subject.expr.nodes().filter_map(|node| {
        let (tested, test, limit) = node.binary()?.as_test()?;
        let threshold = constant(limit).filter(|_| test.is_upward() || test.is_downward())?;
        let mix_up = suspected(server, tested, threshold, test.is_upward())?;
        subject.replay().filter(|replayed| replayed.firing.times == 0)?;
        let (least, most) = server
            .extremes(tested.text())
            .filter(|(least, most)| (mix_up.fits)(*least, *most, threshold))?;
        let predicate = format!(
            "has a threshold that seems to be {}: {} is {}, and has been between {} and {}",
            mix_up.taken_for,
            quoted(tested.text()),
            mix_up.unit,
            rounded(least),
            rounded(most)
        );
        // Twelve digits drop what binary fractions add, as in 0.07000000000000001.
        let converted = |factor: f64| format!("{:.11e}", threshold * factor).parse::<f64>().ok();
        let fix = mix_up.factor.and_then(converted);
        let fix = fix.map(|threshold| Edits::of(limit.span(), threshold.to_string()));
        Some(
            subject
                .finding(&CHECK, Severity::Warning, limit, &predicate)
                .shown_by(tested.text())
                .with_fix(subject.edited(limit, fix)),
        )
    });
    findings.collect()
}

/// A number, or a product of numbers such as `7 * 86400`.
fn constant(expr: &Expr) -> Option<f64> {
    match &expr.kind {
        Kind::Number(number) => Some(*number),
        _ => operands(expr, Arithmetic::Multiply)
            .and_then(|[left, right]| Some(constant(left)? * constant(right)?)),
    }
}

fn operands(expr: &Expr, op: Arithmetic) -> Option<[&Expr; 2]> {
    expr.binary()
        .filter(|binary| binary.op == Op::Arithmetic(op))
        .map(|binary| [&binary.left, &binary.right])
}

fn suspected(server: &Server<'_>, tested: &Expr, threshold: f64, is_upward: bool) -> Option<MixUp> {
    let is_days = !is_upward && (1.0..=90.0).contains(&threshold);
    match operands(tested, Arithmetic::Subtract)
        .map(|sides| sides.map(|side| side.is_call_of(&["time"])))
    {
        Some([false, true]) if is_days => return Some(DAYS_FOR_SECONDS),
        Some([true, _] | [_, true]) => return Some(SECONDS_FOR_TIMESTAMP),
        _ => {}
    }
    let metric = tested.selectors().next()?.name();
    let is_percentage = |least: f64| is_upward && (least..=100.0).contains(&threshold);
    if let Some(least) = least_percentage(tested, metric) {
        return is_percentage(least).then_some(PERCENT_FOR_RATIO);
    }
    let is_of_distribution = tested.is_call_of(&["histogram_quantile"]) || metric.ends_with("_sum");
    let declared = server
        .metadata(metric)
        .filter(|_| keeps_unit(tested, metric))?
        .first()
        .map_or("", |declared| &declared.unit);
    let is_in = |units: &[&str]| {
        units.contains(&declared) || words(metric).any(|word| units.contains(&word))
    };
    // Whole minutes are what an author who thinks in seconds writes, but not of one request.
    let is_minutes = threshold % 60.0 == 0.0 && threshold % 1000.0 != 0.0;
    let is_milliseconds = threshold >= 100.0
        && (is_in(LATENCY_WORDS) || (!is_minutes && (is_of_distribution || is_in(&["duration"]))));
    let is_named_share = words(metric).last().is_some_and(|last| SHARE_WORDS.contains(&last));
    let suspects = [
        (is_in(&["ratio"]) && is_percentage(2.0), PERCENT_FOR_RATIO),
        (is_named_share && declared.is_empty() && is_percentage(50.0), PERCENT_FOR_RATIO),
        (is_in(&["seconds"]) && is_in(EXPIRY_WORDS) && is_days, DAYS_FOR_SECONDS),
        (
            is_in(&["hours", "days"])
                && is_upward
                && threshold >= 3600.0
                && threshold % 3600.0 == 0.0,
            SECONDS_FOR_LARGER,
        ),
        (
            is_in(&["percent", "percentage"]) && !is_upward && threshold > 0.0 && threshold < 1.0,
            RATIO_FOR_PERCENT,
        ),
        (is_in(&["seconds"]) && is_upward && is_milliseconds, MILLISECONDS_FOR_SECONDS),
        (
            is_in(&["bytes"]) && !is_upward && threshold > 1.0 && threshold < 1000.0,
            LARGER_FOR_BYTES,
        ),
        (
            is_in(&["kilobytes", "kb", "megabytes", "mb", "gigabytes", "gb"])
                && is_upward
                && threshold >= 1e6,
            BYTES_FOR_LARGER,
        ),
    ];
    suspects.into_iter().find_map(|(is_suspect, mix_up)| is_suspect.then_some(mix_up))
}

/// For a share by its form, such as `a / b` or `1 - a / b`: the least threshold that looks like a percentage.
fn least_percentage(tested: &Expr, metric: &str) -> Option<f64> {
    let share = operands(tested, Arithmetic::Subtract)
        .filter(|[one, _]| constant(one) == Some(1.0))
        .map_or(tested, |[_, rest]| rest);
    // Arithmetic with a number may be the conversion.
    if metric.ends_with("_sum")
        || share
            .nodes()
            .filter_map(Expr::binary)
            .any(|binary| binary.left.is_scalar || binary.right.is_scalar)
    {
        return None;
    }
    match operands(share, Arithmetic::Divide) {
        Some([part, whole]) => {
            let (part, whole) = (part.selectors().next()?.name(), whole.selectors().next()?.name());
            let is_related = words(part).any(|word| words(whole).any(|other| other == word));
            // Misses for each hit are odds, which have no limit.
            let is_odds = part != whole && words(whole).any(|word| OUTCOME_WORDS.contains(&word));
            let least = if words(part).last() == words(whole).last() { 5.0 } else { 50.0 };
            (is_related && !is_odds).then_some(least)
        }
        None => (metric.ends_with("cpu_seconds_total")
            && share.nodes().any(|node| node.is_call_of(&["rate", "irate"])))
        .then_some(50.0),
    }
}

/// Whether a value is in its metric's unit: a level, a mean or a quantile, and no total or rate.
fn keeps_unit(tested: &Expr, metric: &str) -> bool {
    let changes_unit = |node: &Expr| {
        node.is_call_of(&[
            "rate",
            "irate",
            "delta",
            "deriv",
            "increase",
            "changes",
            "sum_over_time",
            "count_over_time",
        ]) || node.aggregate().is_some_and(|aggregate| matches!(&*aggregate.op, "sum" | "count"))
    };
    match tested.nodes().filter_map(Expr::binary).count() {
        0 => tested.is_call_of(&["histogram_quantile"]) || !tested.nodes().any(changes_unit),
        1 => {
            metric.ends_with("_sum")
                && operands(tested, Arithmetic::Divide).is_some_and(|[_, count]| !count.is_scalar)
        }
        _ => false,
    }
}
