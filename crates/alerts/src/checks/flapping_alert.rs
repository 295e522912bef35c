//! An alert that would have fired and resolved many times in one day.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::evaluated::Evaluated;
use crate::promql::duration;

pub(super) static CHECK: Check = check!("flapping-alert", Flapping);

pub(super) fn run(evaluated: &Evaluated<'_>) -> Vec<Finding> {
    let replayed = evaluated
        .replay
        .as_ref()
        .map(|(_, replayed)| *replayed)
        .filter(|_| !evaluated.server.facts.is_too_young());
    let Some((flaps, hold)) =
        replayed.and_then(|replayed| Some((replayed.flaps?, replayed.calming_hold)))
    else {
        return Vec::new();
    };
    let hint = hold.map(|hold| {
        format!("; with `keep_firing_for: {}` it would not have", duration::display_whole(hold))
    });
    let predicate = format!(
        "flaps: one series would have fired and resolved {flaps} times within a day{}",
        hint.unwrap_or_default()
    );
    vec![evaluated.finding(&CHECK, Severity::Warning, &predicate)]
}
