//! A metric that the server has never had.

use tenantry_findings::{Check, Finding, about, check};

use super::vanished_series::over_history;
use crate::edit::Edits;
use crate::promql::{duration, metric_selector};
use crate::quote::quoted;
use crate::server::diagnosis::{Nearest, What};
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("unknown-metric", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    // Where an exporter or a feature is missing, so are all its metrics. One of them says enough.
    let (mut findings, unexplained): (Vec<_>, Vec<_>) =
        of_each_metric(subject).into_iter().partition(|finding| finding.fix.is_some());
    findings
        .extend(unexplained.into_iter().min_by_key(|finding| std::cmp::Reverse(finding.severity)));
    findings
}

fn of_each_metric(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.missing_series(&CHECK, |missing| {
        let (metric, covered) =
            (missing.node.selector()?.name(), subject.server()?.facts.covered());
        if matches!(missing.what, What::Series) {
            let selector = missing.node.series_text();
            let why = format!(
                "no series has matched {} in the last {}",
                quoted(selector),
                about(covered)
            );
            return Some((
                Explanation { why, fix: None },
                over_history(selector, subject.server()?.facts),
            ));
        }
        let unrecorded = match missing.what {
            What::Metric if metric.contains(':') => ", and no rule here records it",
            What::Metric => "",
            What::Declared => ", although a target declares it; is it dropped by relabelling?",
            What::Unrecorded => ": the rule that should record it is loaded, and returns nothing",
            _ => return None,
        };
        let (hint, fix) = match &missing.nearest {
            Some(Nearest::Respelt(meant)) => (
                format!("; did you mean `{meant}`?"),
                missing.node.span_of_name().map(|name| Edits::of(name, meant)),
            ),
            Some(nearest) => (format!("; the nearest is `{}`", nearest.name()), None),
            None => (String::new(), None),
        };
        let why = format!(
            "the server has had no `{metric}` in the last {}{unrecorded}{hint}",
            about(covered)
        );
        Some((
            Explanation { why, fix },
            format!(
                "count(count_over_time({}[{}]))",
                metric_selector(metric),
                duration::display_whole(covered)
            ),
        ))
    })
}
