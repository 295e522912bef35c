//! A comparison that no possible value passes.

use tenantry_findings::{Check, Finding, check};

use crate::analysis::{Assumption, Assumptions, Cause, Empty, Ranges};
use crate::edit::{Edits, operand, rank_in_percent};
use crate::promql::{Arithmetic, Comparison, Expr, Grouping, Kind, Op};
use crate::quote::{quoted, test_of};
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("impossible-threshold", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.empty_results(&CHECK, explain)
}

pub(super) fn explain(_: &Expr, empty: &Empty<'_>, assumed: Assumptions) -> Option<Explanation> {
    let Cause::OutOfRange { range, .. } = &empty.cause else { return None };
    let has_own_check = empty.is_chained_test() || assumed.has(Assumption::Lookback);
    (!has_own_check).then(|| Explanation { why: why(empty.at, range), fix: fix(empty.at) })
}

pub(super) fn why(comparison: &Expr, range: &Ranges) -> String {
    let Some((tested, ..)) = comparison.binary().and_then(|binary| binary.as_test()) else {
        return format!("the value is always {range}");
    };
    let hint = if is_count(tested) { " (with nothing to count it is empty, not 0)" } else { "" };
    format!(
        "{} is always {range}{hint}, so {} never holds",
        quoted(tested.text()),
        test_of(comparison)
    )
}

fn is_count(expr: &Expr) -> bool {
    expr.aggregate().is_some_and(|aggregate| aggregate.op == "count")
        || expr.argument_of("count_over_time").is_some()
}

fn fix(at: &Expr) -> Option<Edits> {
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
    if let Some(sum) = tested.aggregate().filter(|aggregate| aggregate.op == "sum")
        && sum.inner.binary().is_some_and(|binary| binary.as_test().is_some())
    {
        return Some(Edits::of(sum.op_at.0.clone(), "count"));
    }
    if tested.binary().is_some_and(|binary| binary.op == Op::Arithmetic(Arithmetic::Divide))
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
        return if range.selectors().all(|selector| selector.name().ends_with("_total")) {
            (threshold == 0.0).then(|| Edits::of(binary.op_at.0.clone(), "=="))
        } else {
            let function = if name == "increase" { "delta" } else { "deriv" };
            Some(Edits::of(call.span(), format!("{function}({})", range.text())))
        };
    }
    tested.nodes().find_map(rank_in_percent)
}

/// What `count(...) == 0` was meant to ask. Which of several groups is missing, no fix can tell.
fn absence(at: &Expr, count: &Expr) -> Option<Edits> {
    if let Some(range) = count.argument_of("count_over_time") {
        return Some(Edits::of(at.span(), format!("absent_over_time({})", range.text())));
    }
    let aggregate = count.aggregate()?;
    if aggregate.grouping == Grouping::Only(Vec::new()) {
        return Some(Edits::of(at.span(), format!("absent({})", aggregate.inner.text())));
    }
    let test =
        aggregate.inner.binary().filter(|binary| binary.as_test().is_some() && !binary.is_bool)?;
    Some(Edits::of(aggregate.op_at.0.clone(), "sum").around(test.op_at.0.clone(), "", " bool"))
}
