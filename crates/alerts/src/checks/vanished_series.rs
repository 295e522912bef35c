//! Series that the server used to have, and has no more.

use tenantry_findings::{Check, Finding, Severity, check};

use crate::edit::{Edits, MatcherPart, in_matcher};
use crate::promql::duration;
use crate::quote::quoted;
use crate::server::Facts;
use crate::server::diagnosis::{Nearest, What};
use crate::server::names::{is_in_another_unit, names_the_same_thing};
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("vanished-series", Blind);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    of_selectors(subject).into_iter().chain(of_join(subject)).collect()
}

fn of_selectors(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.missing_series(&CHECK, |missing| {
        let What::Vanished(last_seen, matcher) = missing.what else { return None };
        let (node, facts) = (missing.node, subject.server()?.facts);
        let (hint, fix) = match (&missing.nearest, matcher) {
            (Some(Nearest::Renamed(new)), None) => {
                let name = node.span_of_name().filter(|name| {
                    let old = node.slice(name.clone());
                    names_the_same_thing(old, new) && !is_in_another_unit(old, new)
                });
                (format!(", when `{new}` appeared"), name.map(|name| Edits::of(name, new)))
            }
            (Some(Nearest::Label(other)), Some(matcher)) => (
                format!("; `{other}` now has that value"),
                in_matcher(node, matcher, MatcherPart::Label, other),
            ),
            (Some(nearest), Some(matcher)) => (
                format!("; `{}` is now {:?}", matcher.name, nearest.name()),
                in_matcher(node, matcher, MatcherPart::Value, nearest.name()),
            ),
            (Some(nearest), None) => {
                (format!("; the nearest that exists is `{}`", nearest.name()), None)
            }
            (None, _) => (String::new(), None),
        };
        let why =
            format!("{} vanished {}{hint}", quoted(node.series_text()), facts.when(last_seen));
        Some((Explanation { why, fix }, over_history(node.series_text(), facts)))
    })
}

/// Both sides are still there, but the labels of one have changed.
fn of_join(subject: &Subject<'_, '_>) -> Option<Finding> {
    let facts = subject.server()?.facts;
    subject.unpaired_joins().find_map(|(node, unpaired)| {
        let predicate = format!(
            "has a join that stopped matching {}: both sides of `{}` still have series, but no two have the same labels",
            facts.when(unpaired.since?),
            node.operator()
        );
        let finding = subject.finding(&CHECK, Severity::Error, node, &predicate);
        Some(finding.shown_by(over_history(&unpaired.query, facts)))
    })
}

pub(super) fn over_history(query: &str, facts: &Facts) -> String {
    let [range, step] =
        [facts.covered(), (facts.covered() / 168).max(1)].map(duration::display_whole);
    format!("count({query})[{range}:{step}]")
}
