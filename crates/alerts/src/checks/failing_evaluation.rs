//! A rule that the server cannot evaluate, most often because a join meets duplicate series.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::evaluated::Evaluated;
use crate::server::joins;

pub(super) static CHECK: Check = check!("failing-evaluation", NeverFires);

/// A rolling update doubles a series for a minute, which fails one stretch of the replay.
const MIN_PERCENT_FOR_WARNING: usize = 20;
const MAX_ERROR_BYTES: usize = 400;

pub(super) fn run(evaluated: &Evaluated<'_>) -> Vec<Finding> {
    let replayed = evaluated.replay.as_ref().and_then(|(_, replayed)| replayed.failure.as_ref());
    let (severity, what, error) =
        match (evaluated.loaded.and_then(|loaded| loaded.error.as_ref()), replayed) {
            (Some(error), _) => {
                (Severity::Error, "failed when the server last evaluated it".to_owned(), error)
            }
            (None, Some(failure)) if failure.is_current => {
                (Severity::Error, "cannot be evaluated on the server".to_owned(), &failure.error)
            }
            (None, Some(failure)) => {
                let severity = if failure.has_lasted || failure.percent >= MIN_PERCENT_FOR_WARNING {
                    Severity::Warning
                } else {
                    Severity::Advice
                };
                (
                    severity,
                    format!(
                        "would have failed at times, and {}% of the history could not be replayed",
                        failure.percent
                    ),
                    &failure.error,
                )
            }
            (None, None) => return Vec::from_iter(latent(evaluated)),
        };
    let shown = &error[..error.floor_char_boundary(MAX_ERROR_BYTES)];
    vec![evaluated.finding(
        &CHECK,
        severity,
        &format!("{what}: {shown}{}", if shown.len() < error.len() { "..." } else { "" }),
    )]
}

fn latent(evaluated: &Evaluated<'_>) -> Option<Finding> {
    evaluated.rule.expr.as_ref()?.nodes().find_map(|node| {
        let query = joins::duplicates(evaluated.server, node)?;
        let predicate = format!(
            "will fail just when it has something to report: `{}` meets several series with the same labels on the side that allows one",
            node.operator()
        );
        let place = evaluated.rule.place_in_expr(node.span());
        Some(evaluated.rule.finding(&CHECK, Severity::Warning, place, &predicate).shown_by(query))
    })
}
