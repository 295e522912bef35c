//! An alert without a comparison, or with one that every value passes.

use tenantry_findings::{Check, Finding, check};

use crate::edit::{Edits, rank_in_percent, regrouped};
use crate::promql::{Comparison, Expr, Op};
use crate::quote::{quoted, test_of};
use crate::subject::{Explanation, Subject};
use crate::verdict::{Always, Reason};

pub(super) static CHECK: Check = check!("no-condition", AlwaysFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.always_fires(&CHECK, |always| {
        let at = always.at;
        let why = match (always.reason, at.binary().and_then(|binary| binary.as_test())) {
            (Reason::TestCannotFail, Some((tested, ..))) => {
                format!("no value of {} can fail {}", quoted(tested.text()), test_of(at))
            }
            (Reason::TestCannotFail, None) => {
                "every value passes one side of `or` or the other".to_owned()
            }
            (Reason::NoTest, _) if std::ptr::eq(at, subject.expr) => {
                "it has no condition, so every series fires, even with a value of 0".to_owned()
            }
            (Reason::NoTest, _) => format!(
                "{} has no condition, as a comparison binds tighter than `or`",
                quoted(at.text())
            ),
            _ => return None,
        };
        Some(Explanation { why, fix: regrouped(subject.expr).or_else(|| with_condition(always)) })
    })
}

fn with_condition(always: &Always<'_>) -> Option<Edits> {
    if let Some(percentile) = always.at.nodes().find_map(rank_in_percent) {
        return Some(percentile);
    }
    let Some(test) = always.branch.always_true_test else {
        let is_rate = |node: &Expr| node.is_call_of(&["rate", "irate", "increase", "changes"]);
        let changes_meaning =
            |node: &Expr| node.binary().is_some() || node.is_call_of(&["histogram_quantile"]);
        let counts_events =
            always.at.nodes().any(is_rate) && !always.at.nodes().any(changes_meaning);
        return counts_events.then(|| Edits::default().around(always.at.span(), "", " > 0"));
    };
    let binary = test.binary()?;
    let op = match binary.op {
        Op::Or => "and",
        Op::Compare(Comparison::AtLeast) => ">",
        Op::Compare(Comparison::AtMost) => "<",
        _ => return None,
    };
    Some(Edits::of(binary.op_at.0.clone(), op))
}
