//! A matcher on a label that no series of the metric has.

use tenantry_findings::{Check, Finding, check};

use crate::edit::{MatcherPart, in_matcher};
use crate::promql::metric_selector;
use crate::server::diagnosis::{Nearest, What};
use crate::subject::{Explanation, Subject};

pub(super) static CHECK: Check = check!("unknown-label", NeverFires);

pub(super) fn run(subject: &Subject<'_, '_>) -> Vec<Finding> {
    subject.missing_series(&CHECK, |missing| {
        let What::Label(matcher) = missing.what else { return None };
        let metric = missing.node.selector()?.name();
        let hint = match &missing.nearest {
            Some(Nearest::Label(other)) => format!("; `{other}` has that value"),
            Some(nearest) => format!("; the nearest is `{}`", nearest.name()),
            None => String::new(),
        };
        let why = format!("no series of `{metric}` has a label `{}`{hint}", matcher.name);
        let fix = missing.nearest.as_ref().and_then(|nearest| {
            in_matcher(missing.node, matcher, MatcherPart::Label, nearest.name())
        });
        Some((Explanation { why, fix }, metric_selector(metric)))
    })
}
