//! A fallback without labels, which pairs with nothing on the other side of a join.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::{Assumption, EXTERNAL_LABELS, Note};
use crate::edit::{Edits, operand};
use crate::promql::{Expr, Kind, Op};
use crate::quote::quoted;
use crate::subject::Subject;

pub(super) static CHECK: Check = check!("unmatched-fallback", Blind);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.for_each_note(|note, assumed| {
        let Note::UnmatchedFallback { or, join, conflict } = note else { return None };
        let fallback = &or.binary()?.right;
        let predicate = format!(
            "gets no help from its fallback: {} has no `{}` label, so it pairs with nothing on the other side of `{}`",
            quoted(fallback.text()),
            conflict.name,
            join.slice(join.binary()?.op_at.0.clone())
        );
        // Published rules group by `cluster` for those who have it, and most do not.
        let is_optional = EXTERNAL_LABELS.contains(&&*conflict.name) && assumed.has(Assumption::NamedLabels);
        let severity = if is_optional { Severity::Advice } else { Severity::Warning };
        let finding = subject.finding(&CHECK, severity, fallback, &predicate);
        Some(finding.with_fix(subject.edited(or, labelled_fallback(or, join))))
    })
}

/// A constant with the labels of the other side: `0 * other`.
fn labelled_fallback(or_node: &Expr, join: &Expr) -> Option<Edits> {
    let (or, join) = (or_node.binary()?, join.binary()?);
    let Kind::Number(value) = or.right.argument_of("vector")?.kind else { return None };
    let other = match [&join.left, &join.right].map(|side| std::ptr::eq(side, or_node)) {
        [true, _] => &join.right,
        [_, true] => &join.left,
        _ => return None,
    };
    // The other side's own fallback is no source of labels.
    let is_fallback = |side: &Expr| {
        side.argument_of("vector").is_some()
            || side.binary().is_some_and(|binary| binary.left.kind == Kind::Number(0.0))
    };
    let other = other
        .binary()
        .filter(|binary| binary.op == Op::Or && is_fallback(&binary.right))
        .map_or(other, |binary| &binary.left);
    let plus = if value == 0.0 { String::new() } else { format!(" + {value}") };
    let after_or = or.op_at.0.end..or_node.span().end;
    join.matching.keeps_all().then(|| Edits::of(after_or, format!(" 0 * {}{plus}", operand(other))))
}
