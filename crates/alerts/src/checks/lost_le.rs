//! `histogram_quantile` of buckets whose `le` label an aggregation has dropped.

use tenantry_findings::{Check, Finding, check};

use crate::analysis::{Assumptions, Cause, Empty};
use crate::edit::keeping;
use crate::promql::Expr;
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("lost-le", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.empty_results(&CHECK, explain)
}

pub(super) fn explain(_: &Expr, empty: &Empty<'_>, _: Assumptions) -> Option<Explanation> {
    let Cause::LostLe = empty.cause else { return None };
    let mut aggregates = empty.at.nodes().filter_map(Expr::aggregate);
    let dropper = aggregates.find(|aggregate| !aggregate.grouping.keeps("le"));
    let why = "the buckets have lost their `le` label, and without it `histogram_quantile` returns nothing";
    Some(Explanation { why: why.to_owned(), fix: dropper.map(|dropper| keeping(dropper, "le")) })
}
