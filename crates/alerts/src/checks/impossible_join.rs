//! Binary operators whose sides can never be paired.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::analysis::{Assumptions, Cause, Conflict, Empty, Labels};
use crate::edit::{Edits, keeping, label_list};
use crate::promql::{Binary, Expr, Grouping, Op};
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("impossible-join", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let findings = subject.empty_results(&CHECK, explain);
    if !findings.is_empty() || !subject.is_working_alert() {
        return findings;
    }
    // Where the analysis cannot tell the labels, the server says whether the sides ever paired.
    let unpaired = subject.unpaired_joins().find(|(_, unpaired)| unpaired.since.is_none());
    Vec::from_iter(unpaired.map(|(node, unpaired)| {
        let predicate = format!(
            "has a join that never matches: both sides of `{}` have series on the server, and no two have had the same labels",
            node.operator()
        );
        subject.finding(&CHECK, Severity::Warning, node, &predicate).shown_by(unpaired.query)
    }))
}

pub(super) fn explain(_: &Expr, empty: &Empty<'_>, _: Assumptions) -> Option<Explanation> {
    let Cause::Unpaired { conflicts, left, right } = &empty.cause else { return None };
    let fix = empty.at.binary().and_then(|join| fix(join, conflicts, left, right));
    Some(Explanation { why: why(empty.at, conflicts), fix })
}

fn why(join: &Expr, conflicts: &[Conflict]) -> String {
    let op = join.operator();
    let Some(Conflict { name, left, right }) = conflicts.first() else {
        return format!("the two sides of `{op}` never have the same labels");
    };
    format!(
        "`{op}` pairs series by their labels, but `{name}` is {left} on the left and {right} on the right"
    )
}

/// `on ()` pairs every series with every other, which is meant only where a side has just one.
fn keys<'k>(shared: Vec<&'k str>, sides: [&Labels; 2]) -> Option<Vec<&'k str>> {
    let is_single = |side: &Labels| {
        !side.is_open() && side.names().all(|name| side.get(name).value().is_some())
    };
    (!shared.is_empty() || sides.into_iter().any(is_single)).then_some(shared)
}

fn fix(join: &Binary, conflicts: &[Conflict], left: &Labels, right: &Labels) -> Option<Edits> {
    if join.op == Op::And
        && [&join.left, &join.right].iter().any(|side| side.is_call_of(&["absent"]))
    {
        return Some(Edits::of(join.matching_at.0.clone(), " on ()"));
    }
    let is_conflict = |name: &str| conflicts.iter().any(|conflict| conflict.name == name);
    let named = join.matching.names().iter().map(String::as_str);
    let is_set = matches!(join.op, Op::And | Op::Unless);

    let mut clause = if matches!(join.matching, Grouping::Only(_)) {
        let conflict = conflicts.first()?;
        let lacking = if conflict.left.is_gone() { &join.left } else { &join.right };
        let dropper = lacking
            .nodes()
            .filter_map(Expr::aggregate)
            .find(|aggregate| !aggregate.grouping.keeps(&conflict.name));
        if let Some(dropper) =
            dropper.filter(|_| conflict.left.is_gone() || conflict.right.is_gone())
        {
            return Some(keeping(dropper, &conflict.name));
        }
        let shared: Vec<_> = named.filter(|name| !is_conflict(name)).collect();
        format!(" on {}", label_list(keys(shared, [left, right])?))
    } else if left.is_open() && right.is_open() {
        // Two metrics may differ in further labels, which the text does not show.
        let mut selectors = join.left.selectors().chain(join.right.selectors());
        let first = selectors.next()?;
        if selectors.any(|selector| selector.name != first.name) {
            return None;
        }
        format!(
            " ignoring {}",
            label_list(named.chain(conflicts.iter().map(|conflict| conflict.name.as_str())))
        )
    } else {
        let closed = if left.is_open() { right } else { left };
        let is_shared = |name: &&str| {
            !is_conflict(name)
                && join.matching.keeps(name)
                && left.may_have(name)
                && right.may_have(name)
        };
        let shared: Vec<_> = closed.names().filter(is_shared).collect();
        let has_more = |side: &Labels| {
            side.is_open()
                || side
                    .names()
                    .any(|name| !shared.contains(&name) && side.get(name).value().is_none())
        };
        let group = match (has_more(left), has_more(right)) {
            _ if is_set || join.group.is_some() => "",
            (true, false) => " group_left ()",
            (false, true) => " group_right ()",
            (false, false) => "",
            // Many on both sides: only the author knows which was meant.
            (true, true) => return None,
        };
        format!(" on {}{group}", label_list(keys(shared, [left, right])?))
    };
    if let Some((side, copied)) = &join.group {
        let side = format!("{side:?}").to_lowercase();
        clause = format!("{clause} group_{side} {}", label_list(copied.iter().map(String::as_str)));
    }
    let is_tight = join.matching_at.0.end == join.right.span_with_parentheses().start;
    Some(Edits::of(join.matching_at.0.clone(), clause + if is_tight { " " } else { "" }))
}
