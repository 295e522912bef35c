//! A threshold on the age of `timestamp()` that is longer than the look-back.

use tenantry_findings::{Check, Finding, check};

use crate::analysis::{Assumption, Assumptions, Cause, Empty};
use crate::edit::Edits;
use crate::promql::{self, Expr, Kind, duration};
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("timestamp-lookback", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let mut findings = subject.empty_results(&CHECK, explain);
    // The fix holds only until the last sample leaves its window.
    for finding in &mut findings {
        let is_in_time =
            |fix: &mut String| subject.rule.pending < window_of(fix).unwrap_or_default() / 2.0;
        finding.fix = finding.fix.take_if(is_in_time);
    }
    findings
}

pub(super) fn explain(root: &Expr, empty: &Empty<'_>, assumed: Assumptions) -> Option<Explanation> {
    if !matches!(empty.cause, Cause::OutOfRange { .. }) || !assumed.has(Assumption::Lookback) {
        return None;
    }
    let why = "a series leaves the result once its last sample is older than the look-back, so `timestamp()` is never that old";
    Some(Explanation { why: why.to_owned(), fix: fix(root, empty) })
}

fn window_of(fix: &str) -> Option<f64> {
    promql::parse(fix).ok()?.nodes().find_map(|node| match &node.kind {
        Kind::Subquery(subquery) => Some(subquery.range),
        _ => None,
    })
}

/// Remembers the last timestamp for several times as long as the threshold.
fn fix(root: &Expr, empty: &Empty<'_>) -> Option<Edits> {
    let call = empty.at.nodes().find(|node| node.argument_of("timestamp").is_some())?;
    let window = duration::display((empty.intended_silence()? * 4.0 / 3600.0).ceil() * 3600.0);
    let has_subquery = root.nodes().any(|node| matches!(node.kind, Kind::Subquery(_)));
    (!has_subquery)
        .then(|| Edits::default().around(call.span(), "max_over_time(", &format!("[{window}:1m])")))
}
