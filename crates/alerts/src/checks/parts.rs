//! Parts of a rule that do nothing, or not what they seem to, while the rest still works.

use tenantry_findings::{Finding, Severity};

use super::edit::{Edits, operand};
use super::verdict::corrected;
use super::{Subject, always, counters, never, quoted};
use crate::analysis::{Assumption, EXTERNAL_LABELS, Note};
use crate::catalogue::{
    BOOL_COMPARISON, IDLE_EXCEPTION, PHANTOM_SERIES, RAW_BUCKETS, UNMATCHED_FALLBACK,
};
use crate::promql::{Expr, Kind, Op};

/// The rest would only repeat the point, and each costs several analyses.
const MOST_NOTES: usize = 8;

pub(super) fn find<'a>(
    subject: &Subject<'a, '_>,
    notes: &[Note<'a>],
    is_judged: bool,
) -> Vec<Finding> {
    // A verdict on the whole rule has already accounted for its dead parts.
    let notes = notes.iter().filter(|note| !is_judged || matches!(note, Note::RawBuckets(_)));
    // A rule's fallbacks fail for one reason, and one correction mends them all.
    let is_fallback = |note: &&Note<'_>| matches!(note, Note::UnmatchedFallback { .. });
    let notes =
        notes.clone().find(is_fallback).into_iter().chain(notes.filter(|it| !is_fallback(it)));
    let findings = notes.take(MOST_NOTES).filter_map(|note| {
        // What is wrong inside a recording rule is reported there.
        let at = place_of(note)
            .filter(|at| at.is_in_rule_of(subject.expr) || matches!(note, Note::RawBuckets(_)))?;
        let is_same = |other: &Note<'a>| {
            std::mem::discriminant(other) == std::mem::discriminant(note)
                && place_of(other).is_some_and(|it| std::ptr::eq(it, at))
        };
        let (least, assumed) = subject.least_assumed(None, |assumed| {
            subject.analyse(assumed).notes.into_iter().find(is_same).map(Some)
        });
        let note = least.as_ref().unwrap_or(note);
        let mut finding = finding(subject, note, assumed.has(Assumption::Lookback))?;
        // Published rules group by `cluster` for those who have it, and most do not.
        if matches!(note, Note::UnmatchedFallback { conflict, .. } if EXTERNAL_LABELS.contains(&&*conflict.name))
            && assumed.has(Assumption::NamedLabels)
        {
            finding.severity = Severity::Advice;
        }
        Some(subject.qualified(finding, assumed))
    });
    findings.collect()
}

fn place_of<'a>(note: &Note<'a>) -> Option<&'a Expr> {
    match note {
        Note::DeadPart(dead) | Note::NeverFound(dead) => Some(dead.at),
        Note::UnmatchedFallback { or: at, .. }
        | Note::Phantom { or: at, .. }
        | Note::RawBuckets(at)
        | Note::IgnoredBool(at) => Some(at),
        Note::Unprovable => None,
    }
}

fn finding(subject: &Subject<'_, '_>, note: &Note<'_>, needs_lookback: bool) -> Option<Finding> {
    let (check, at, predicate) = match note {
        Note::DeadPart(dead) => {
            let (check, why) = never::explain(dead, needs_lookback);
            (check, dead.at, format!("has a part that returns nothing: {why}"))
        }
        Note::NeverFound(dead) => {
            let (_, why) = never::explain(dead, needs_lookback);
            (&IDLE_EXCEPTION, dead.at, format!("has an exception that never applies: {why}"))
        }
        Note::UnmatchedFallback { or, join, conflict } => {
            let fallback = &or.binary()?.right;
            let predicate = format!(
                "gets no help from its fallback: {} has no `{}` label, so it pairs with nothing \
                 on the other side of `{}`",
                quoted(fallback.text()),
                conflict.name,
                join.slice(join.binary()?.op_at.0.clone())
            );
            (&UNMATCHED_FALLBACK, fallback, predicate)
        }
        Note::Phantom { or, test } => {
            let fallback = &or.binary()?.right;
            let predicate = format!(
                "has a condition that always holds: `or` keeps {} beside the real series, and it \
                 passes {}",
                quoted(fallback.text()),
                always::test_of(test)
            );
            (&PHANTOM_SERIES, fallback, predicate)
        }
        Note::RawBuckets(buckets) if subject.rule.is_alert => {
            let predicate = "takes a quantile of all that was ever observed, so one slow spell \
                keeps it firing and a new one hardly shows";
            (&RAW_BUCKETS, *buckets, predicate.to_owned())
        }
        Note::IgnoredBool(test) => {
            let predicate = "has a comparison without effect: with `bool` it drops no series, and \
                its 0 or 1 is never looked at";
            (&BOOL_COMPARISON, *test, predicate.to_owned())
        }
        Note::RawBuckets(_) | Note::Unprovable => return None,
    };
    let edits = correction(subject.expr, note);
    let fix = corrected(subject.context, subject.expr, edits, subject.rule.is_alert);
    Some(Finding { fix, ..subject.finding(check, Severity::Warning, at, &predicate) })
}

pub(super) fn correction(root: &Expr, note: &Note<'_>) -> Option<Edits> {
    place_of(note).filter(|at| at.is_in_rule_of(root))?;
    match note {
        Note::DeadPart(dead) | Note::NeverFound(dead) => never::correction(root, dead),
        Note::UnmatchedFallback { or, join, .. } => labelled_fallback(or, join),
        Note::Phantom { or, test } => {
            test.parent_of(or)?;
            let edits = always::absent_for_fallback(or, test)?;
            Some(if test.is_parenthesised() { edits } else { edits.around(test.span(), "(", ")") })
        }
        Note::RawBuckets(buckets) => counters::windowed(root, [*buckets], "rate", "5m"),
        Note::IgnoredBool(test) => always::without_bool(test),
        Note::Unprovable => None,
    }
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
            || side.binary().is_some_and(|it| it.left.kind == Kind::Number(0.0))
    };
    let other = other
        .binary()
        .filter(|it| it.op == Op::Or && is_fallback(&it.right))
        .map_or(other, |it| &it.left);
    let plus = if value == 0.0 { String::new() } else { format!(" + {value}") };
    let after_or = or.op_at.0.end..or_node.span().end;
    join.matching.keeps_all().then(|| Edits::of(after_or, format!(" 0 * {}{plus}", operand(other))))
}
