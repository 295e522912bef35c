//! A constant, such as the fallback in `x or vector(0)`, that passes the condition.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::Note;
use crate::edit::{Edits, operand, operand_with, regrouped};
use crate::promql::Expr;
use crate::quote::{quoted, test_of};
use crate::subject::{Explanation, Subject};
use crate::verdict::{Always, Reason};

pub(super) static CHECK: Check = check!("phantom-series", AlwaysFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let mut findings = subject.for_each_note(|note, _| {
        let Note::Phantom { or, test } = note else { return None };
        let fallback = &or.binary()?.right;
        let predicate = format!(
            "has a condition that always holds: `or` keeps {} beside the real series, and it passes {}",
            quoted(fallback.text()),
            test_of(test)
        );
        let finding = subject.finding(&CHECK, Severity::Warning, fallback, &predicate);
        Some(finding.with_fix(subject.edited(or, fix_one_condition(or, test))))
    });
    findings.extend(subject.always_fires(&CHECK, |always| explain(subject.expr, always)));
    findings
}

fn explain(root: &Expr, always: &Always<'_>) -> Option<Explanation> {
    let constant = quoted(always.at.text());
    let passes = always
        .branch
        .always_true_test
        .map(|test| format!(", and it passes {}", test_of(test)))
        .unwrap_or_default();
    let why = match always.reason {
        Reason::FallbackBesideSeries => format!(
            "{constant} does not have the labels of the real series, so `or` keeps it beside them{passes}"
        ),
        Reason::FallbackWhenEmpty => format!(
            "{constant} stands in whenever the left side is empty{passes}, so there is always a result"
        ),
        Reason::ConstantOperand => format!("{constant} is there whatever the data{passes}"),
        _ => return None,
    };
    Some(Explanation { why, fix: regrouped(root).or_else(|| without_fallback(root, always)) })
}

fn without_fallback(root: &Expr, always: &Always<'_>) -> Option<Edits> {
    let or = always.branch.fallback_of?;
    let whole = operand_with(root, or);
    if always.branch.always_true_test.is_none() || whole.nodes().all(|node| !std::ptr::eq(node, or))
    {
        return Some(Edits::of(or.span(), or.binary()?.left.text()));
    }
    absent_for_fallback(or, whole)
}

fn fix_one_condition(or: &Expr, test: &Expr) -> Option<Edits> {
    test.parent_of(or)?;
    let edits = absent_for_fallback(or, test)?;
    Some(if test.is_parenthesised() { edits } else { edits.around(test.span(), "(", ")") })
}

/// A test of `m or vector(0)` as `absent(m)`, or that test of `m`.
fn absent_for_fallback(or: &Expr, test: &Expr) -> Option<Edits> {
    let real = &or.binary()?.left;
    let absent = format!("absent({}) or (", real.text());
    let is_argument = test.parent_of(or).is_some_and(|parent| parent.binary().is_none());
    let place = if is_argument { or.span() } else { or.span_with_parentheses() };
    Some(Edits::of(place, operand(real)).around(test.span(), &absent, ")"))
}
