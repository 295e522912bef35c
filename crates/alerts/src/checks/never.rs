//! Why an expression can return nothing, and what was probably meant.

use tenantry_findings::Check;

use super::always::{rank_in_percent, test_of};
use super::edit::{Edits, keeping, operand};
use super::{joins, quoted};
use crate::analysis::{Cause, Dead};
use crate::catalogue::{
    CONTRADICTION, IMPOSSIBLE_JOIN, IMPOSSIBLE_THRESHOLD, LOST_LE, TIMESTAMP_LOOKBACK,
};
use crate::promql::{Arithmetic, Comparison, Expr, Grouping, Kind, Op, duration};

pub(super) fn explain(dead: &Dead<'_>, needs_lookback: bool) -> (&'static Check, String) {
    let at = dead.at;
    match &dead.cause {
        Cause::Unpaired { conflicts, .. } => (&IMPOSSIBLE_JOIN, joins::explain(at, conflicts)),
        Cause::Unselected(conflict) => {
            let (name, had, wanted) = (&conflict.name, &conflict.left, &conflict.right);
            (&CONTRADICTION, format!("the selector wants `{name}` to be {wanted}, but it is {had}"))
        }
        Cause::OutOfRange { .. } if needs_lookback => {
            let why = "a series leaves the result once its last sample is older than the look-back, so `timestamp()` is never that old";
            (&TIMESTAMP_LOOKBACK, why.to_owned())
        }
        Cause::OutOfRange { range, earlier_test, .. } => {
            let Some((tested, ..)) = at.binary().and_then(|binary| binary.as_test()) else {
                return (&IMPOSSIBLE_THRESHOLD, format!("the value is always {range}"));
            };
            let is_chain = earlier_test.is_some_and(|test| std::ptr::eq(test, tested));
            let hint = if is_count(tested) { " (with nothing to count it is empty, not 0)" } else { "" };
            let why = format!("{} is always {range}{hint}, so {} never holds", quoted(tested.text()), test_of(at));
            (if is_chain { &CONTRADICTION } else { &IMPOSSIBLE_THRESHOLD }, why)
        }
        Cause::Contradiction(first, second) if std::ptr::eq(*first, *second) => {
            (&CONTRADICTION, "it compares each series with itself".to_owned())
        }
        Cause::Contradiction(first, second) => {
            let (first, second) = (quoted(first.text()), quoted(second.text()));
            (&CONTRADICTION, format!("{first} and {second} cannot both hold of one series at one time"))
        }
        Cause::AlwaysFound(found) if at.binary().is_some() => {
            (&CONTRADICTION, format!("`unless` removes every series, as {} has a match for each", quoted(found.text())))
        }
        Cause::AlwaysFound(found) => (&CONTRADICTION, format!("{} is never absent", quoted(found.text()))),
        Cause::LostLe => (&LOST_LE, "the buckets have lost their `le` label, and without it `histogram_quantile` returns nothing".to_owned()),
    }
}

fn is_count(expr: &Expr) -> bool {
    expr.aggregate().is_some_and(|it| it.op == "count")
        || expr.argument_of("count_over_time").is_some()
}

/// For a rule on the age of `timestamp()`: seconds of silence after which it was meant to fire.
pub(super) fn silence(dead: &Dead<'_>) -> Option<f64> {
    dead.at.nodes().find_map(|node| node.argument_of("timestamp"))?;
    // However the threshold is spread over units and factors, it is no more than their product.
    let factors = dead.at.nodes().filter_map(|node| match node.kind {
        Kind::Number(factor) if factor.is_normal() => Some(factor.abs().max(1.0)),
        _ => None,
    });
    matches!(dead.cause, Cause::OutOfRange { .. }).then(|| factors.product::<f64>().min(3e7))
}

pub(super) fn correction(root: &Expr, dead: &Dead<'_>) -> Option<Edits> {
    let at = Some(dead.at).filter(|at| at.is_in_rule_of(root))?;
    match &dead.cause {
        Cause::Unpaired { conflicts, left, right } => {
            joins::correction(at.binary()?, conflicts, left, right)
        }
        Cause::OutOfRange { .. } => match silence(dead) {
            Some(seconds) => {
                let call = at.nodes().find(|node| node.argument_of("timestamp").is_some())?;
                let is_plain = root.nodes().all(|node| !matches!(node.kind, Kind::Subquery(_)));
                let window = duration::display((seconds * 4.0 / 3600.0).ceil() * 3600.0);
                is_plain.then(|| {
                    Edits::default().around(
                        call.span(),
                        "max_over_time(",
                        &format!("[{window}:1m])"),
                    )
                })
            }
            None => threshold_correction(at),
        },
        Cause::Contradiction(..) => {
            let and = at
                .binary()
                .filter(|it| it.op == Op::And && it.right.argument_of("absent").is_none())?;
            if and.left.selectors().chain(and.right.selectors()).next().is_some()
                && !and.matching.keeps_all()
            {
                return None;
            }
            let edits = Edits::of(and.op_at.0.clone(), "or");
            let is_apart = at.is_parenthesised() || std::ptr::eq(at, root);
            Some(if is_apart { edits } else { edits.around(at.span(), "(", ")") })
        }
        Cause::LostLe => {
            let dropper =
                at.nodes().filter_map(Expr::aggregate).find(|it| !it.grouping.keeps("le"))?;
            Some(keeping(dropper, "le"))
        }
        Cause::Unselected(_) | Cause::AlwaysFound(_) => None,
    }
}

fn threshold_correction(at: &Expr) -> Option<Edits> {
    let binary = at.binary()?;
    let (tested, test, threshold) = binary.as_test()?;
    let Kind::Number(threshold) = threshold.kind else { return None };
    let asks_for_none = match test {
        Comparison::Equal | Comparison::AtMost => threshold == 0.0,
        Comparison::Less => threshold > 0.0 && threshold <= 1.0,
        _ => false,
    };
    if asks_for_none && is_count(tested) {
        return absence(at, tested);
    }
    if let Some(sum) = tested.aggregate().filter(|it| it.op == "sum")
        && sum.inner.binary().is_some_and(|it| it.as_test().is_some())
    {
        return Some(Edits::of(sum.op_at.0.clone(), "count"));
    }
    if tested.binary().is_some_and(|it| it.op == Op::Arithmetic(Arithmetic::Divide))
        && test.is_upward()
        && threshold > 1.0
    {
        return Some(Edits::of(
            tested.span_with_parentheses(),
            format!("100 * {}", operand(tested)),
        ));
    }
    if test == Comparison::Less && threshold <= 0.0 {
        let (call, name, range) = tested.nodes().find_map(|node| match &node.kind {
            Kind::Call(name @ ("rate" | "irate" | "increase"), arguments) => {
                Some((node, *name, arguments.first()?))
            }
            _ => None,
        })?;
        // A counter stands still. What can fall is a gauge.
        return if range.selectors().all(|it| it.name().ends_with("_total")) {
            (threshold == 0.0).then(|| Edits::of(binary.op_at.0.clone(), "=="))
        } else {
            let function = if name == "increase" { "delta" } else { "deriv" };
            Some(Edits::of(call.span(), format!("{function}({})", range.text())))
        };
    }
    tested.nodes().find_map(rank_in_percent)
}

/// What `count(...) == 0` was meant to ask.
fn absence(at: &Expr, count: &Expr) -> Option<Edits> {
    if let Some(range) = count.argument_of("count_over_time") {
        return Some(Edits::of(at.span(), format!("absent_over_time({})", range.text())));
    }
    let aggregate = count.aggregate()?;
    let inner = &aggregate.inner;
    if aggregate.grouping == Grouping::Only(Vec::new()) {
        return Some(Edits::of(at.span(), format!("absent({})", inner.text())));
    }
    let sum = Edits::of(aggregate.op_at.0.clone(), "sum");
    match (&inner.kind, inner.binary().filter(|it| it.as_test().is_some() && !it.is_bool)) {
        (_, Some(test)) => Some(sum.around(test.op_at.0.clone(), "", " bool")),
        (Kind::Selector(selector), _) if selector.name().ends_with("_info") => {
            let (head, tail) =
                (count.span().start..inner.span().end, inner.span().end..count.span().end);
            let earlier = format!("{} offset 1h{}", at.slice(head), at.slice(tail));
            Some(Edits::of(at.span(), format!("({earlier} unless {})", count.text())))
        }
        _ => Some(sum),
    }
}
