//! Two conditions or matchers that exclude each other.

use tenantry_findings::{Check, Finding, check};

use crate::analysis::{Assumption, Assumptions, Cause, Empty};
use crate::edit::Edits;
use crate::promql::{Expr, Op};
use crate::quote::quoted;
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("contradiction", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.empty_results(&CHECK, explain)
}

pub(super) fn explain(root: &Expr, empty: &Empty<'_>, assumed: Assumptions) -> Option<Explanation> {
    let why = match &empty.cause {
        Cause::Unselected(conflict) => {
            let (name, had, wanted) = (&conflict.name, &conflict.left, &conflict.right);
            format!("the selector wants `{name}` to be {wanted}, but it is {had}")
        }
        Cause::OutOfRange { range, .. }
            if empty.is_chained_test() && !assumed.has(Assumption::Lookback) =>
        {
            super::impossible_threshold::why(empty.at, range)
        }
        Cause::Contradiction(first, second) if std::ptr::eq(*first, *second) => {
            "it compares each series with itself".to_owned()
        }
        Cause::Contradiction(first, second) => {
            let (first, second) = (quoted(first.text()), quoted(second.text()));
            format!("{first} and {second} cannot both hold of one series at one time")
        }
        Cause::AlwaysFound(found) if empty.at.binary().is_some() => {
            format!(
                "`unless` removes every series, as {} has a match for each",
                quoted(found.text())
            )
        }
        Cause::AlwaysFound(found) => format!("{} is never absent", quoted(found.text())),
        _ => return None,
    };
    let has_two_conditions = matches!(empty.cause, Cause::Contradiction(..));
    Some(Explanation { why, fix: or_for_and(root, empty.at).filter(|_| has_two_conditions) })
}

fn or_for_and(root: &Expr, at: &Expr) -> Option<Edits> {
    let and = at.binary().filter(|binary| binary.op == Op::And)?;
    if and.right.argument_of("absent").is_some()
        || (at.selectors().next().is_some() && !and.matching.keeps_all())
    {
        return None;
    }
    let edits = Edits::of(and.op_at.0.clone(), "or");
    let is_apart = at.is_parenthesised() || std::ptr::eq(at, root);
    Some(if is_apart { edits } else { edits.around(at.span(), "(", ")") })
}
